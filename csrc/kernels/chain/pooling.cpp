#include "kernels/chain/pooling.h"

#include <limits>

#include "kernels/chain/channels.h"

namespace rl::RL_ISA {
namespace {

void place_windows(const Pooling& pooling, const Axis& axis, Index size, Index count, Window* windows) {
  for (Index i = 0; i < count; ++i) {
    if (pooling.kind == Pooling::kAdaptiveAverage) {
      const Index first = i * size / count;
      const Index length = ceil_div((i + 1) * size, count) - first;
      windows[i] = {first, length, length};
      continue;
    }
    const Index start = i * axis.stride - axis.padding;
    const Range taps = axis.taps_inside(start, size);
    const Index inside = std::max<Index>(taps.size(), 0);
    const Index padded = std::min(axis.kernel, size + axis.padding - start);
    windows[i] = {inside > 0 ? start + taps.begin * axis.dilation : 0, inside,
                  pooling.count_padding ? padded : inside};
  }
}

// Calls `body(rows, columns)`, with the usual window sizes as constants so that its loops unroll.
template <class Body>
RL_INLINE void with_counts(const Window& row, const Window& column, Body body) {
  constexpr std::integral_constant<Index, 2> kTwo;
  constexpr std::integral_constant<Index, 3> kThree;
  if (row.count == 2 && column.count == 2) {
    body(kTwo, kTwo);
  } else if (row.count == 3 && column.count == 3) {
    body(kThree, kThree);
  } else {
    body(row.count, column.count);
  }
}

// Adds `factor * pixel` to `count` adjacent pixels, in whole vectors whatever the number of channels.
void add_to_each_pixel(const float* pixel, Index channels, float factor, Index count, float* target) {
  const Scratch<> repeated(channels + kLanes);
  for (Index c = 0; c < channels + kLanes; ++c)
    repeated[c] = c < channels ? pixel[c] * factor : repeated[c - channels];
  Cursor channel(channels);
  for_each_vector(count * channels, [&](Index i, auto lanes) {
    store(target + i, load(target + i, lanes) + load(repeated.data() + channel.next()), lanes);
  });
}

RL_INLINE Vec larger_or_nan(Vec best, Vec value) {
  return xsimd::select((value > best) | xsimd::isnan(value), value, best);
}

}  // namespace

void max_pool_plane(const Pooling& pooling, const Images& source, const Images& result, Index plane,
                    Range rows) {
  constexpr float kNothing = -std::numeric_limits<float>::infinity();
  const Axis down = pooling.rows;
  const Axis across = pooling.columns;
  const Index starts = (result.width - 1) * across.stride + 1;
  const Index length = std::max(starts + across.reach(), across.padding + source.width) + kLanes;
  const Scratch<> memory(length);
  float* const line = memory.data();
  for (Index y = rows.begin; y < rows.end; ++y) {
    const Index top = y * down.stride - down.padding;
    const Range taps = down.taps_inside(top, source.height);
    const float* image = source.data + plane * source.height * source.width;
    std::fill_n(line, across.padding, kNothing);
    for_each_vector(source.width, [&](Index x, auto lanes) {
      Vec best(kNothing);
      for (Index i = taps.begin; i < taps.end; ++i)
        best = larger_or_nan(best, load(image + (top + i * down.dilation) * source.width + x, lanes));
      store(line + across.padding + x, best);
    });
    std::fill(line + across.padding + source.width, line + length, kNothing);
    float* to = result.data + (plane * result.height + y) * result.width;
    for_each_vector(starts, [&](Index x, auto lanes) {
      Vec best = load(line + x);
      for (Index j = 1; j < across.kernel; ++j)
        best = larger_or_nan(best, load(line + x + j * across.dilation));
      store((across.stride == 1 ? to : line) + x, best, lanes);
    });
    for (Index x = 0; across.stride > 1 && x < result.width; ++x) to[x] = line[x * across.stride];
  }
}

PoolingWindows::PoolingWindows(const Pooling& pooling, const Images& source, const Images& result)
    : pooling_(pooling), source_(source), result_(result), rows_(result.height), columns_(result.width) {
  place_windows(pooling, pooling.rows, source.height, result.height, rows_.data());
  place_windows(pooling, pooling.columns, source.width, result.width, columns_.data());
}

Range PoolingWindows::source_rows(Range result_rows) const {
  const Window& last = rows_[result_rows.end - 1];
  return {rows_[result_rows.begin].first, last.first + last.count};
}

Range PoolingWindows::result_rows(Range source_rows) const {
  if (pooling_.kind == Pooling::kAdaptiveAverage) {
    return {source_rows.begin * result_.height / source_.height,
            ceil_div(source_rows.end * result_.height, source_.height)};
  }
  const Axis& axis = pooling_.rows;
  const Index lowest_start = std::max<Index>(source_rows.begin + axis.padding - axis.reach() + 1, 0);
  return {ceil_div(lowest_start, axis.stride),
          std::min(result_.height, ceil_div(source_rows.end + axis.padding, axis.stride))};
}

float PoolingWindows::share(const Window& row, const Window& column) const {
  return 1.0F / static_cast<float>(pooling_.divisor != 0 ? pooling_.divisor : row.weight * column.weight);
}

RL_FLATTEN void PoolingWindows::find_winners(const float* source, const Norm& norm, Range rows,
                                             float* result_band) const {
  const Index channels = source_.channels;
  const Index width = result_.width;
  const Index down = pooling_.rows.dilation * source_.row_stride;
  const Index across = pooling_.columns.dilation * channels;
  const Scratch<> sign_memory(channels + kLanes);
  float* signs = sign_memory.data();
  for_each_vector(channels, [&](Index c, auto) {
    const Vec scale = norm ? load(norm.row(Norm::kScale) + c) : Vec(1.0F);
    store(signs + c,
          xsimd::select(scale < 0.0F, Vec(-1.0F), xsimd::select(scale > 0.0F, Vec(1.0F), Vec(0.0F))));
  });
  const Window* columns = columns_.data();
  for (Index y = rows.begin; y < rows.end; ++y) {
    const Window row = rows_[y];
    const float* top = source + row.first * source_.row_stride;
    for (Index x = 0; x < width; ++x, result_band += channels) {
      const float* corner = top + columns[x].first * channels;
      with_counts(row, columns[x], [&](auto height, auto length) {
        for_each_vector(channels, [&](Index c, auto lanes) {
          // Dilation can leave a window with nothing but padding.
          Vec winner = height > 0 && length > 0 ? load(corner + c, lanes)
                                                : Vec(-std::numeric_limits<float>::infinity());
          const Vec sign = load(signs + c);
          Vec best = winner * sign;
          for (Index i = 0; i < height; ++i) {
            for (Index j = 0; j < length; ++j) {
              if (i + j == 0) continue;
              const Vec value = load(corner + i * down + j * across + c, lanes);
              const Vec key = value * sign;
              const Mask wins = (key > best) | xsimd::isnan(key);
              best = xsimd::select(wins, key, best);
              winner = xsimd::select(wins, value, winner);
            }
          }
          store(result_band + c, winner, lanes);
        });
      });
    }
  }
}

RL_FLATTEN void PoolingWindows::average(const float* source_band, Range rows, float* result_band) const {
  constexpr Index kRun = 256;  // short sums keep the rounding of a large window small
  const Index channels = source_.channels;
  const Index row_stride = source_.row_stride;
  const Index width = result_.width;
  const Window* columns = columns_.data();
  for (Index y = rows.begin; y < rows.end; ++y) {
    const Window row = rows_[y];
    const float* top = source_band + (row.first - rows_[rows.begin].first) * row_stride;
    for (Index x = 0; x < width; ++x, result_band += channels) {
      const float* corner = top + columns[x].first * channels;
      const float factor = share(row, columns[x]);
      with_counts(row, columns[x], [&](auto height, auto length) {
        for_each_vector(channels, [&](Index c, auto lanes) {
          Vec total(0.0F);
          for (Index i = 0; i < height; ++i) {
            for (Index start = 0; start < length; start += kRun) {
              Vec sum(0.0F);
              for (Index j = start; j < std::min<Index>(start + kRun, length); ++j)
                sum += load(corner + i * row_stride + j * channels + c, lanes);
              total += sum;
            }
          }
          store(result_band + c, total * factor, lanes);
        });
      });
    }
  }
}

RL_FLATTEN void PoolingWindows::spread_to_winners(const float* source, const float* winners,
                                                  const float* grad, Range rows, float* band) const {
  const Index channels = source_.channels;
  const Index row_stride = source_.row_stride;
  const Index row_dilation = pooling_.rows.dilation;
  const Index across = pooling_.columns.dilation * channels;
  const Index width = result_.width;
  const Window* columns = columns_.data();
  const Index whole = channels / kLanes * kLanes;
  const Range readers = result_rows(rows);
  for (Index y = readers.begin; y < readers.end; ++y) {
    const Window row = rows_[y];
    // A pixel's last, partial vector overlaps the next pixel's first, which would have to wait for its store.
    for (const Range part : {Range{0, whole}, Range{whole, channels}}) {
      if (part.size() == 0) continue;
      for (Index x = 0; x < width; ++x) {
        const Index pooled = (y * width + x) * channels;
        const Index corner = columns[x].first * channels;
        with_counts(row, columns[x], [&](auto height, auto length) {
          for_each_vector(part.size(), [&](Index along, auto lanes) {
            const Index c = part.begin + along;
            // The winner is the first with its very bits, which also finds a NaN. Once found, a lane has
            // nothing left to give.
            const auto winner = xsimd::bitwise_cast<std::int32_t>(load(winners + pooled + c, lanes));
            Vec left = load(grad + pooled + c, lanes);
            for (Index i = 0; i < height; ++i) {
              const Index at = row.first + i * row_dilation;
              if (at >= rows.end) break;
              for (Index j = 0; j < length; ++j) {
                const Index offset = corner + j * across + c;
                const auto value =
                    xsimd::bitwise_cast<std::int32_t>(load(source + at * row_stride + offset, lanes));
                const Mask found = xsimd::batch_bool_cast<float>(value == winner);
                if (at >= rows.begin) {
                  float* target = band + (at - rows.begin) * row_stride + offset;
                  const Vec so_far = load(target, lanes);
                  store(target, xsimd::select(found, so_far + left, so_far), lanes);
                }
                left = xsimd::select(found, Vec(0.0F), left);
              }
            }
          });
        });
      }
    }
  }
}

RL_FLATTEN void PoolingWindows::spread_evenly(const float* grad, Range rows, float* band) const {
  const Index channels = source_.channels;
  const Range readers = result_rows(rows);
  // One row of windows gives the same to each source row that it covers.
  const Index length = source_.row_stride;
  const Scratch<> given(length + kLanes);
  const bool overlaps = pooling_.kind == Pooling::kAdaptiveAverage
                            ? source_.width % result_.width != 0
                            : pooling_.columns.kernel > pooling_.columns.stride;
  for (Index y = readers.begin; y < readers.end; ++y) {
    const Window row = rows_[y];
    clear(given.data(), length);
    for (Index x = 0; x < result_.width; ++x) {
      const Window column = columns_[x];
      const float factor = share(row, column);
      if (channels % kLanes != 0 && column.count >= kLanes) {
        add_to_each_pixel(grad + result_.offset(0, y, x), channels, factor, column.count,
                          given.data() + column.first * channels);
        continue;
      }
      for_each_vector(channels, [&](Index c, auto lanes) {
        const Vec part = load(grad + result_.offset(0, y, x) + c, lanes) * factor;
        float* target = given.data() + column.first * channels + c;
        for (Index j = 0; j < column.count; ++j, target += channels) {
          store(target, overlaps ? load(target, lanes) + part : part, lanes);
        }
      });
    }
    for (Index at = std::max(row.first, rows.begin); at < std::min(row.first + row.count, rows.end); ++at) {
      float* target = band + (at - rows.begin) * length;
      const float* part = given.data();
      for_each_vector(length, [&](Index i, auto lanes) {
        store(target + i, load(target + i, lanes) + load(part + i, lanes), lanes);
      });
    }
  }
}

}  // namespace rl::RL_ISA
