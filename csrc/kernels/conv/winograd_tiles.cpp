#include "kernels/conv/winograd_tiles.h"

namespace rl::RL_ISA {
namespace {

template <class Down, class Across>
struct Transforms {
  static constexpr int kHeight = Down::kPoints;
  static constexpr int kWidth = Across::kPoints;
  static_assert(kHeight * kWidth <= kMostPlanes);
  static constexpr int kRows = Down::kOutputs;
  static constexpr int kColumns = Across::kOutputs;

  template <int Height, int Width, class Get, class Put>
  static RL_INLINE void evaluate(Get get, Put put) {
    transform_grid<Height, Width, kHeight, kWidth>(
        get, [](const Vec* from, Vec* to) { Down::template evaluate<Height>(from, to); },
        [](const Vec* from, Vec* to) { Across::template evaluate<Width>(from, to); }, put);
  }

  template <int Height, int Width, class Get, class Put>
  static RL_INLINE void gather(Get get, Put put) {
    transform_grid<kHeight, kWidth, Height, Width>(
        get, [](const Vec* from, Vec* to) { Down::template gather<Height>(from, to); },
        [](const Vec* from, Vec* to) { Across::template gather<Width>(from, to); }, put);
  }

  static RL_INLINE Vec scale(int i, int j) { return {Down::kScale[i] * Across::kScale[j]}; }

  // Stores rows of points into consecutive planes.
  static RL_INLINE auto into_planes(float* first, Index plane_stride) {
    return [=](int, const Vec* points) mutable {
      RL_UNROLL
      for (int j = 0; j < kWidth; ++j) store(advance(first, plane_stride), points[j]);
    };
  }

  // Loads a grid column by column, as `transform_grid` asks for it.
  static RL_INLINE auto from_grid(const float* corner, Index down, Index across) {
    return [=, next = corner](int i, int) mutable {
      if (i == 0) next = advance(corner, across);
      return load(advance(next, down));
    };
  }

  // Calls `visit(part, taps)`, where `taps[i][j]` is the whole kernel's tap for that of the part, or -1.
  template <class Visit>
  static RL_INLINE void for_each_part(const Source& source, Visit visit) {
    const Axis& rows = source.rows;
    const Axis& columns = source.columns;
    const KernelParts down{rows, Down::kTaps};
    const KernelParts across{columns, Across::kTaps};
    for (Index part = 0; part < down.count() * across.count(); ++part) {
      Index taps[Down::kTaps][Across::kTaps];
      for (int i = 0; i < Down::kTaps; ++i) {
        for (int j = 0; j < Across::kTaps; ++j) {
          const Index y = down.tap(part / across.count(), i);
          const Index x = across.tap(part % across.count(), j);
          taps[i][j] = y < rows.kernel && x < columns.kernel ? y * columns.kernel + x : -1;
        }
      }
      visit(part, taps);
    }
  }

  static RL_FLATTEN void input(const Source& source, const Images& staged, const Block& tiles,
                               const Planes& to) {
    const KernelParts rows{source.rows, Down::kTaps};
    const KernelParts columns{source.columns, Across::kTaps};
    const Index down = source.rows.stride * staged.row_stride;
    const Index across = source.columns.stride * staged.channels;  // also the column phases' channels
    const Index plane_stride = to.plane_stride;
    const Index runs = rows.count() * columns.pieces;
    const Scratch<Index> starts(runs);
    for (Index run = 0; run < runs; ++run)
      starts[run] =
          staged.offset(0, rows.tap(run / columns.pieces, 0), run % columns.pieces * columns.piece_length);
    float* row = to.data;
    tiles.for_each([&](Index image, Index y, Index x) {
      const float* corner =
          staged.data + image * staged.image_stride + y * kRows * down + x * kColumns * across;
      // A last vector may run over; what it writes is overwritten next, or lies in the padding.
      for (Index run = 0; run < runs; ++run) {
        for (Index c = 0; c < across; c += kLanes) {
          transform_grid<kHeight, kWidth, kHeight, kWidth>(
              from_grid(corner + starts[run] + c, down, across),
              [](const Vec* from, Vec* points) { Down::project(from, points); },
              [](const Vec* from, Vec* points) { Across::project(from, points); },
              into_planes(row + run * across + c, plane_stride));
        }
      }
      row += to.row_stride;
    });
  }

  static RL_FLATTEN void weights(const Correlation& job, Index panel, Range inputs, const Planes& to) {
    const Index step = job.weights.panels.step(panel);
    const Index tap_stride = job.wiring.inputs * step;
    const float* packed = job.weights.at(0, panel, 0);
    for_each_part(job.source, [&](Index part, const auto& taps) {
      for (Index at = inputs.begin * step; at < inputs.end * step; at += kLanes) {
        auto put = into_planes(to.data + part * tap_stride + at, to.plane_stride);
        evaluate<Down::kTaps, Across::kTaps>(
            [&](int i, int j) {
              return taps[i][j] < 0 ? Vec(0.0F) : load(packed + taps[i][j] * tap_stride + at);
            },
            [&](int i, Vec* points) {
              RL_UNROLL
              for (int j = 0; j < kWidth; ++j) points[j] *= scale(i, j);
              put(i, points);
            });
      }
    });
  }

  // Calls `visit(tile, corner, rows, columns)`, with the offset and the size of each tile inside `images`.
  template <class Visit>
  static RL_INLINE void for_each_tile(const Images& images, const Block& tiles, Visit visit) {
    Index tile = 0;
    tiles.for_each([&](Index image, Index y, Index x) {
      const Index top = (tiles.rows.begin + y) * kRows;
      const Index left = (tiles.columns.begin + x) * kColumns;
      visit(tile++, images.offset(tiles.images.begin + image, top, left), images.height - top,
            images.width - left);
    });
  }

  static RL_FLATTEN void output(const Correlation& job, const Planes& from, const Block& tiles,
                                Range outputs) {
    const Images result = job.result;
    Epilogue epilogue = job.epilogue;
    if (job.accumulate) epilogue.residual = result.data;
    const Index plane_stride = from.plane_stride;
    for_each_tile(result, tiles, [&](Index tile, Index corner, Index rows, Index columns) {
      const auto finish = [&](Index c, auto lanes, auto whole) {
        Index line = corner;
        gather<kRows, kColumns>(from_grid(from.at(0, tile) + c, kWidth * plane_stride, plane_stride),
                                [&](int i, const Vec* row) {
                                  if (!whole && i >= rows) return;
                                  Index pixel = advance(line, result.row_stride);
                                  Index pixels[kColumns];
                                  Vec values[1][kColumns];
                                  for_each_in(values, [&](int, int j, Vec& value) {
                                    value = row[j];
                                    pixels[j] = advance(pixel, result.pixel_stride);
                                  });
                                  epilogue.finish(values, whole ? kColumns : columns, result.data, pixels,
                                                  outputs.begin + c, lanes);
                                });
      };
      for (Index c = 0; c < outputs.size(); c += kLanes) {
        if (rows >= kRows && columns >= kColumns && c + kLanes <= outputs.size()) {
          finish(c, AllLanes{}, std::true_type{});
        } else {
          finish(c, outputs.size() - c, std::false_type{});
        }
      }
    });
  }

  static RL_FLATTEN void output_grad(const Images& grad, const Block& tiles, Range outputs,
                                     const Planes& to) {
    const Images view = grad;
    for_each_tile(view, tiles, [&](Index tile, Index corner, Index rows, Index columns) {
      const float* values = view.data + corner + outputs.begin;
      for_each_vector(outputs.size(), [&](Index c, auto lanes) {
        Index column = c;
        Index next = 0;
        evaluate<kRows, kColumns>(
            [&](int i, int j) {
              if (i == 0) next = advance(column, view.pixel_stride);
              const Index at = advance(next, view.row_stride);
              return i < rows && j < columns ? load(values + at, lanes) : Vec(0.0F);
            },
            into_planes(to.at(0, tile) + c, to.plane_stride));
      });
    });
  }

  static RL_FLATTEN void weight_grad(const Source& source, const Planes& from, const GradientShare& share) {
    for_each_part(source, [&](Index part, const auto& taps) {
      for (Index input = 0; input < share.inputs.size(); ++input) {
        const float* points = from.at(0, part * share.inputs.size() + input);
        float* filter = share.result + input * source.taps() * share.row_stride;
        for (Index c = 0; c < share.outputs.size(); c += kLanes) {
          auto point = from_grid(points + c, kWidth * from.plane_stride, from.plane_stride);
          gather<Down::kTaps, Across::kTaps>([&](int i, int j) { return point(i, j) * scale(i, j); },
                                             [&](int i, const Vec* values) {
                                               RL_UNROLL
                                               for (int j = 0; j < Across::kTaps; ++j) {
                                                 if (taps[i][j] >= 0)
                                                   store(filter + taps[i][j] * share.row_stride + c,
                                                         values[j]);
                                               }
                                             });
        }
      }
    });
  }

  static constexpr Tiling kTiling = {kRows,           kColumns,          Down::kTaps, Across::kTaps,
                                     Down::kInfinity, Across::kInfinity, input,       weights,
                                     output,          output_grad,       weight_grad};
};

template <int M, int R>
constexpr Tiling kSquare = Transforms<ToomCook<M, R>, ToomCook<M, R>>::kTiling;

}  // namespace

constinit const std::array<Tiling, kTilingCount> kTilings = {
    kSquare<4, 3>,                                        // 3x3; 5x5 and 6x6 at stride 2; 9x9 in pieces
    kSquare<2, 3>,                                        // the same on tiny images
    kSquare<4, 2>,                                        // 3x3 and 4x4 at stride 2
    kSquare<3, 4>,                                        // 4x4; 7x7 and 8x8 at stride 2 or in pieces
    kSquare<2, 5>,                                        // 5x5
    Transforms<ToomCook<1, 1>, ToomCook<4, 3>>::kTiling,  // signals
};

}  // namespace rl::RL_ISA
