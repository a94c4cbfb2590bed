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

  // Calls `visit(image, row, column)` with the first pixel of each tile, counted from the block's corner.
  template <class Visit>
  static RL_INLINE void for_each_corner(const Block& cells, Spacing spacing, Visit visit) {
    for (Index image = 0; image < cells.images.size(); ++image) {
      for (Index top = 0, phase = 0; top < cells.rows.size() * kRows * spacing.down;) {
        for (Index left = 0, other = 0; left < cells.columns.size() * kColumns * spacing.across;) {
          visit(image, top + phase, left + other);
          if (++other == spacing.across) left += kColumns * std::exchange(other, 0);
        }
        if (++phase == spacing.down) top += kRows * std::exchange(phase, 0);
      }
    }
  }

  static RL_FLATTEN void input(const Source& source, const Images& staged, const Block& tiles,
                               const Planes& to) {
    const KernelParts rows{source.rows, Down::kTaps};
    const KernelParts columns{source.columns, Across::kTaps};
    const Spacing spacing(source);
    const Index row_step = source.rows.stride * staged.row_stride;
    const Index run_length = source.columns.stride * staged.channels;  // a pixel of each column phase
    const Index down = row_step * spacing.down;
    const Index across = run_length * spacing.across;
    const Index plane_stride = to.plane_stride;
    const Index runs = rows.count() * columns.pieces;
    const Scratch<Index> starts(runs);
    for (Index run = 0; run < runs; ++run) {
      starts[run] = staged.offset(0, rows.tap(run / columns.pieces, 0) * spacing.down,
                                  run % columns.pieces * columns.piece_length * spacing.across);
    }
    float* row = to.data;
    for_each_corner(tiles, spacing, [&](Index image, Index y, Index x) {
      const float* corner = staged.data + image * staged.image_stride + y * row_step + x * run_length;
      // A last vector may run over; what it writes is overwritten next, or lies in the padding.
      for (Index run = 0; run < runs; ++run) {
        for (Index c = 0; c < run_length; c += kLanes) {
          transform_grid<kHeight, kWidth, kHeight, kWidth>(
              from_grid(corner + starts[run] + c, down, across),
              [](const Vec* from, Vec* points) { Down::project(from, points); },
              [](const Vec* from, Vec* points) { Across::project(from, points); },
              into_planes(row + run * run_length + c, plane_stride));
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
  static RL_INLINE void for_each_tile(const Images& images, const Block& tiles, Spacing spacing,
                                      Visit visit) {
    const auto inside = [](Index pixels, Index step) {
      return step == 1 ? pixels : ceil_div(std::max<Index>(pixels, 0), step);
    };
    Index tile = 0;
    for_each_corner(tiles, spacing, [&](Index image, Index y, Index x) {
      const Index top = tiles.rows.begin * kRows * spacing.down + y;
      const Index left = tiles.columns.begin * kColumns * spacing.across + x;
      visit(tile++, images.offset(tiles.images.begin + image, top, left),
            inside(images.height - top, spacing.down), inside(images.width - left, spacing.across));
    });
  }

  static RL_FLATTEN void output(const Correlation& job, const Planes& from, const Block& tiles,
                                Range outputs) {
    const Images result = job.result;
    Epilogue epilogue = job.epilogue;
    if (job.accumulate) epilogue.residual = result.data;
    const Index plane_stride = from.plane_stride;
    const Spacing spacing(job.source);
    const Index down = result.row_stride * spacing.down;
    const Index across = result.pixel_stride * spacing.across;
    for_each_tile(result, tiles, spacing, [&](Index tile, Index corner, Index rows, Index columns) {
      const auto finish = [&](Index c, auto lanes, auto whole) {
        Index line = corner;
        gather<kRows, kColumns>(from_grid(from.at(0, tile) + c, kWidth * plane_stride, plane_stride),
                                [&](int i, const Vec* row) {
                                  if (!whole && i >= rows) return;
                                  Index pixel = advance(line, down);
                                  Index pixels[kColumns];
                                  Vec values[1][kColumns];
                                  for_each_in(values, [&](int, int j, Vec& value) {
                                    value = row[j];
                                    pixels[j] = advance(pixel, across);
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

  static RL_FLATTEN void output_grad(const WeightGradient& job, const Block& tiles, Range outputs,
                                     const Planes& to) {
    const Images view = job.grad;
    const Spacing spacing(job.source);
    const Index down = view.row_stride * spacing.down;
    const Index across = view.pixel_stride * spacing.across;
    for_each_tile(view, tiles, spacing, [&](Index tile, Index corner, Index rows, Index columns) {
      const float* values = view.data + outputs.begin;
      for_each_vector(outputs.size(), [&](Index c, auto lanes) {
        Index column = corner + c;
        Index next = 0;
        evaluate<kRows, kColumns>(
            [&](int i, int j) {
              if (i == 0) next = advance(column, across);
              const Index at = advance(next, down);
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
