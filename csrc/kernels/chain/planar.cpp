#include "kernels/chain/planar.h"

#include <limits>

#include "kernels/chain/activation.h"
#include "kernels/chain/pointwise.h"
#include "kernels/chain/pooling.h"
#include "kernels/transpose.h"
#include "kernels/tuning.h"
#include "runtime/parallel.h"

namespace rl::RL_ISA {
namespace {

template <Activation Kind>
RL_FLATTEN void normalise_planes(const ChainForward& args, Range planes, Range part) {
  const Norm norm = args.chain.pointwise.norm;
  const Vec slope(args.chain.pointwise.slope);
  const Index area = args.source.height * args.source.width;
  Index channel = planes.begin % norm.channels;
  for (Index start = planes.begin * area + part.begin; start < planes.end * area; start += area) {
    const Vec centre(norm.row(Norm::kCentre)[channel]);
    const Vec scale(norm.row(Norm::kScale)[channel]);
    const Vec shift(norm.row(Norm::kShift)[channel]);
    const float* from = args.source.data + start;
    float* to = args.result.data + start;
    for_each_vector(part.size(), [&](Index i, auto lanes) {
      store(to + i, activate<Kind>(xsimd::fma(load(from + i, lanes) - centre, scale, shift), slope), lanes);
    });
    channel = channel + 1 < norm.channels ? channel + 1 : 0;
  }
}

void planar_norm(const ChainForward& args) {
  const Images& source = args.source;
  const Pointwise& stages = args.chain.pointwise;
  const Index area = source.height * source.width;
  const Pieces planes = Pieces::of(source.count * source.channels, pass_span(source.size()) / area);
  const Pieces parts = Pieces::of(area, pass_span(source.size()), kMostLanes);
  parallel_pass(planes.count() * parts.count(), pointwise_cycles(stages, source.size()), [&](Index task) {
    with_activation(stages.activation, [&](auto kind) {
      normalise_planes<kind()>(args, planes[task / parts.count()], parts[task % parts.count()]);
    });
  });
}

RL_INLINE Vec larger_or_nan(Vec best, Vec value) {
  return xsimd::select((value > best) | xsimd::isnan(value), value, best);
}

// to[i] = the larger of from[2 i] and from[2 i + 1]. They may start at the same place.
RL_INLINE void halve(const float* from, float* to, Index count) {
  for_each_vector(count, [&](Index i, auto lanes) {
    const Vec first = load(from + 2 * i, 2 * lanes);
    const Vec second = 2 * lanes > kLanes ? load(from + 2 * i + kLanes, 2 * lanes - kLanes) : first;
    store(to + i, larger_or_nan(every_other<0>(first, second), every_other<1>(first, second)), lanes);
  });
}

// The maxima of `count` windows along a padded row. `line` has room for the row, and may be it.
RL_INLINE void max_pool_row(Axis across, const float* row, float* line, float* to, Index count) {
  const auto starts = [&] { return (count - 1) * across.stride + 1; };
  while (across.dilation == 1 && across.kernel % 2 == 0 && across.stride % 2 == 0) {
    across = {across.kernel / 2, across.stride / 2};
    const bool is_last = across.kernel * across.stride == 1;
    halve(std::exchange(row, line), is_last ? to : line, starts() + across.kernel - 1);
    if (is_last) return;
  }
  // The lanes take the windows at every column, of which the stride then keeps some.
  for_each_vector(starts(), [&](Index x, auto lanes) {
    Vec best = load(row + x, lanes);
    for (Index j = 1; j < across.kernel; ++j)
      best = larger_or_nan(best, load(row + x + j * across.dilation, lanes));
    store((across.stride == 1 ? to : line) + x, best, lanes);
  });
  const auto keep_every = [&](auto stride) {
    for (Index x = 0; x < count; ++x) to[x] = line[x * stride];
  };
  if (across.stride == 2) {
    keep_every(std::integral_constant<Index, 2>{});  // which the compiler makes vector shuffles of
  } else if (across.stride > 2) {
    keep_every(across.stride);
  }
}

// Some result rows of one plane: first down the columns, then along the row.
RL_FLATTEN void max_pool_plane(const ChainForward& args, Index plane, Range rows) {
  constexpr float kNothing = -std::numeric_limits<float>::infinity();
  const Axis down = args.chain.pooling.rows;
  const Axis across = args.chain.pooling.columns;
  const Index width = args.source.width;
  const Index count = args.result.width;
  const Index length = std::max((count - 1) * across.stride + across.reach(), across.padding + width);
  const Scratch<> memory(length + kLanes);
  float* const line = memory.data();
  const float* image = args.source.data + plane * args.source.height * width;
  for (Index y = rows.begin; y < rows.end; ++y) {
    const Index top = y * down.stride - down.padding;
    const Range taps = down.taps_inside(top, args.source.height);
    const auto row_at = [&](Index tap) { return image + (top + tap * down.dilation) * width; };
    const bool is_ready = taps.size() == 1 && length == width;
    if (!is_ready) {
      std::fill_n(line, across.padding, kNothing);
      for_each_vector(width, [&](Index x, auto lanes) {
        Vec best(kNothing);
        for (Index i = taps.begin; i < taps.end; ++i) best = larger_or_nan(best, load(row_at(i) + x, lanes));
        store(line + across.padding + x, best);
      });
      std::fill(line + across.padding + width, line + length, kNothing);
    }
    max_pool_row(across, is_ready ? row_at(taps.begin) : line, line,
                 args.result.data + (plane * args.result.height + y) * count, count);
  }
}

void max_pool_along_rows(ChainForward args) {
  if (Axis& down = args.chain.pooling.rows; args.source.height == 1 && down.padding == 0) {
    // Signals are the rows of one plane.
    down = {};
    for (Images* images : {&args.source, &args.result})
      *images = Images::dense(images->data, 1, images->count * images->channels, images->width, 1);
  }
  const Index area = args.source.height * args.source.width;
  const Pieces planes = Pieces::of(args.source.count * args.source.channels, kSpan / area);
  const Pieces rows = Pieces::into(args.result.height, area / kSpan);
  parallel_for(planes.count() * rows.count(), 3 * stream_cycles(args.source.size()) + args.result.size(),
               [&](Index task) {
                 const Range own = planes[task / rows.count()];
                 for (Index plane = own.begin; plane < own.end; ++plane)
                   max_pool_plane(args, plane, rows[task % rows.count()]);
               });
}

// Pooling with a plane in each lane. A task transposes a band of some planes into the cache, where they
// are the channels of one image. A band is whole rows or, in a signal, part of the only row.
class Bundles {
 public:
  Bundles(const Pooling& pooling, const Images& source, const Images& result)
      : pooling_(pooling),
        down_(PoolingAxis::down(pooling, source, result)),
        across_(PoolingAxis::across(pooling, source, result)),
        is_signal_(source.height == 1 && result.height == 1),
        planes_(Pieces::of(source.count * source.channels, kLanes)),
        // Padding lanes keeps the stores of neighbouring pixels apart, but would multiply a lone plane.
        lanes_(4 * planes_.size < kLanes ? planes_.size : kLanes),
        source_step_(is_signal_ ? 1 : source.width),
        result_step_(is_signal_ ? 1 : result.width) {}

  void forward(const float* source, float* result) const {
    for_each_band(axis().count, axis().adaptive ? 1 : ceil_div(axis().axis.reach(), axis().axis.stride),
                  [&](Range planes, Range results) {
                    const Crop crop{axis(), axis().sources(results), results};
                    const Scratch<> sources(room(crop.sources, source_step_));
                    const Scratch<> pooled(room(results, result_step_));
                    turn(source_part(source, planes, crop.sources), sources.data());
                    const PoolingWindows windows = windows_of(crop);
                    if (pooling_.kind == Pooling::kMax) {
                      windows.find_winners(sources.data(), {}, rows_of(results), pooled.data());
                    } else {
                      windows.average(sources.data(), rows_of(results), pooled.data());
                    }
                    turn_back(pooled.data(), result_part(result, planes, results));
                  });
  }

  // The winners are found again, which costs less than keeping them and transposing them twice.
  void backward(const float* source, const float* grad, float* source_grad) const {
    const bool finds_winners = pooling_.kind == Pooling::kMax;
    for_each_band(axis().size, finds_winners ? axis().axis.reach() : 1, [&](Range planes, Range own) {
      Crop crop{axis(), own, axis().results(own)};
      if (finds_winners && crop.results.size() > 0) {
        const Range read = axis().sources(crop.results);
        crop.sources = {std::min(own.begin, read.begin), std::max(own.end, read.end)};
      }
      const Scratch<> grads(room(crop.results, result_step_));
      const Scratch<> spread(room(crop.sources, source_step_));
      turn(result_part(grad, planes, crop.results), grads.data());
      clear(spread.data(), room(crop.sources, source_step_));
      const PoolingWindows windows = windows_of(crop);
      const Range readers = rows_of(crop.results);
      if (finds_winners) {
        const Scratch<> sources(room(crop.sources, source_step_));
        const Scratch<> winners(room(crop.results, result_step_));
        turn(source_part(source, planes, crop.sources), sources.data());
        windows.find_winners(sources.data(), {}, readers, winners.data());
        windows.spread_to_winners(sources.data(), winners.data(), grads.data(), readers,
                                  rows_of(crop.sources), spread.data());
      } else {
        windows.spread_evenly(grads.data(), readers, rows_of(crop.sources), spread.data());
      }
      turn_back(spread.data() + room({crop.sources.begin, own.begin}, source_step_),
                source_part(source_grad, planes, own));
    });
  }

 private:
  [[nodiscard]] const PoolingAxis& axis() const { return is_signal_ ? across_ : down_; }
  [[nodiscard]] Range rows_of(Range band) const { return {0, is_signal_ ? 1 : band.size()}; }
  [[nodiscard]] Index room(Range band, Index step) const { return band.size() * step * lanes_; }

  [[nodiscard]] PoolingWindows windows_of(const Crop& crop) const {
    return {pooling_, is_signal_ ? Crop{down_} : crop, is_signal_ ? crop : Crop{across_}, lanes_};
  }

  // (planes, pixels of the band)
  static Matrix part(const float* data, Range planes, Range band, Index length, Index step) {
    return Matrix{data, 0, 0, length * step}.part(planes, {band.begin * step, band.end * step});
  }
  [[nodiscard]] Matrix source_part(const float* data, Range planes, Range band) const {
    return part(data, planes, band, axis().size, source_step_);
  }
  [[nodiscard]] Matrix result_part(const float* data, Range planes, Range band) const {
    return part(data, planes, band, axis().count, result_step_);
  }

  void turn(const Matrix& planes, float* pixels) const {
    if (lanes_ < kLanes) {
      transpose_into(planes, pixels, lanes_);
      return;
    }
    read_transposed(planes,
                    [=](Index pixel, Index, Vec values, auto) { store(pixels + pixel * kLanes, values); });
  }
  void turn_back(const float* pixels, const Matrix& planes) const {
    transpose_into({pixels, planes.columns, planes.rows, lanes_}, const_cast<float*>(planes.data),
                   planes.row_stride);
  }

  // Cuts `length` into bands of at least `shortest`, and calls `visit(planes, band)`.
  template <class Visit>
  void for_each_band(Index length, Index shortest, Visit visit) const {
    const Index pixels = std::max(down_.size * across_.size, down_.count * across_.count);
    const Pieces bands =
        Pieces::into(length, std::min(pixels * lanes_ / (kSpan / 2), length / (4 * shortest - 3)));
    const Index count = planes_.count() * bands.count();
    const Pieces tasks = Pieces::of(count, kSpan * bands.count() / (pixels * lanes_));
    parallel_for(tasks.count(), 3 * stream_cycles(planes_.count() * pixels * kLanes), [&](Index task) {
      for (Index i = tasks[task].begin; i < tasks[task].end; ++i)
        visit(planes_[i / bands.count()], bands[i % bands.count()]);
    });
  }

  const Pooling& pooling_;
  PoolingAxis down_;
  PoolingAxis across_;
  bool is_signal_;
  Pieces planes_;
  Index lanes_;
  Index source_step_;  // pixels per position along the banded axis
  Index result_step_;
};

}  // namespace

void planar_forward(const ChainForward& args) {
  const Pooling& pooling = args.chain.pooling;
  const Images& source = args.source;
  if (pooling.kind == Pooling::kNone) {
    planar_norm(args);
  } else if (pooling.kind == Pooling::kMax && source.width >= std::max(4 * kLanes, pooling.columns.reach())) {
    max_pool_along_rows(args);
  } else {
    Bundles(pooling, source, args.result).forward(source.data, args.result.data);
  }
}

void planar_pool_backward(const ChainBackward& args) {
  if (args.source_grad == nullptr) return;
  Bundles(args.chain.pooling, args.source, args.grad)
      .backward(args.source.data, args.grad.data, args.source_grad);
}

}  // namespace rl::RL_ISA
