// Winograd's transforms over blocks of tiles, for one pair of one-dimensional transforms.
//
// A strided convolution is a sum of unstrided ones over the phases of its input, and a large kernel is a
// sum of small pieces over shifted inputs. Both count as further channels: (row part, column part, channel).
//
// With dilation, a tile takes every so many pixels. The tiles that interleave make one cell, and a `Block`
// of tiles counts cells.
#pragma once

#include "kernels/conv/correlation.h"
#include "kernels/conv/toom_cook.h"

namespace rl::RL_ISA {

// One matrix per interpolation point. They stand a cache line off a round stride, or the values of one
// tile would all compete for one set of the cache.
struct Planes {
  float* data = nullptr;
  Index row_stride = 0;
  Index plane_stride = 0;

  static Planes layout(Index rows, Index columns) {
    const Index row_stride = round_up(columns, kLanes);
    return {nullptr, row_stride, round_up(rows * row_stride + kLanes, 2 * kMostLanes) + kMostLanes};
  }
  [[nodiscard]] Planes on(float* memory) const { return {memory, row_stride, plane_stride}; }
  [[nodiscard]] float* at(Index plane, Index row = 0) const {
    return data + plane * plane_stride + row * row_stride;
  }
};

// A kernel along one axis, as small unstrided kernels of `taps` each: (piece, phase).
struct KernelParts {
  Axis axis;
  Index taps;
  Index piece_length = taps * axis.stride;
  Index pieces = ceil_div(axis.kernel, piece_length);

  [[nodiscard]] Index count() const { return pieces * axis.stride; }
  // Where a part's tap stands in the whole kernel, which may be past its end.
  [[nodiscard]] Index tap(Index part, Index i) const {
    return part / axis.stride * piece_length + part % axis.stride + i * axis.stride;
  }
};

// How far apart the pixels of a tile are.
struct Spacing {
  Index down;
  Index across;

  explicit Spacing(const Source& source)
      : down(source.rows.kernel > 1 ? source.rows.dilation : 1),
        across(source.columns.kernel > 1 ? source.columns.dilation : 1) {}
  [[nodiscard]] Index tiles(Index cells) const { return cells * down * across; }
};

// The transforms of one variant, so that the loops around them are compiled once.
struct Tiling {
  Index outputs_down;  // of a tile
  Index outputs_across;
  Index taps_down;  // of one part of the kernel
  Index taps_across;
  Index infinity_down;  // which of the points is infinity
  Index infinity_across;

  // (tile, parts x channels) of a staged block of tiles.
  void (*transform_input)(const Source& source, const Images& staged, const Block& tiles, const Planes& to);
  // (parts x channels, outputs) for some input channels of one panel.
  void (*transform_weights)(const Correlation& job, Index panel, Range inputs, const Planes& to);
  // From (tile, outputs) to the result, through the epilogue.
  void (*transform_output)(const Correlation& job, const Planes& from, const Block& tiles, Range outputs);
  // The transposes of the last two.
  void (*transform_output_grad)(const WeightGradient& job, const Block& tiles, Range outputs,
                                const Planes& to);
  void (*transform_weight_grad)(const Source& source, const Planes& from, const GradientShare& share);

  [[nodiscard]] KernelParts down(const Source& source) const { return {source.rows, taps_down}; }
  [[nodiscard]] KernelParts across(const Source& source) const { return {source.columns, taps_across}; }
  [[nodiscard]] Index parts(const Source& source) const {
    return down(source).count() * across(source).count();
  }
  [[nodiscard]] Index planes() const {
    return (outputs_down + taps_down - 1) * (outputs_across + taps_across - 1);
  }
};

constexpr int kMostPlanes = 36;
constexpr int kTilingCount = 6;
extern const std::array<Tiling, kTilingCount> kTilings;

}  // namespace rl::RL_ISA
