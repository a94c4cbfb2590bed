#include "kernels/chain/pooling.h"

#include <limits>

#include "kernels/chain/channels.h"

namespace rl::RL_ISA {
namespace {

RL_FLATTEN void place_windows(const Crop& crop, Window* windows) {
  const Range sources = crop.sources;
  const Axis axis = crop.whole.axis;
  const Index last_whole = crop.whole.adaptive ? -1 : sources.size() - axis.reach();
  for (Index i = crop.results.begin, end_of_results = crop.results.end; i < end_of_results; ++i) {
    if (const Index start = i * axis.stride - axis.padding - sources.begin;
        start >= 0 && start <= last_whole) {
      *windows++ = {start, axis.kernel, axis.kernel};
      continue;
    }
    const Window window = crop.whole.window(i);
    const Index first = std::clamp(window.first, sources.begin, sources.end);
    const Index end = std::clamp(window.first + window.count, first, sources.end);
    *windows++ = {first - sources.begin, end - first, window.weight};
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
  } else if (row.count == 1) {
    body(std::integral_constant<Index, 1>{}, column.count);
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

}  // namespace

Window PoolingAxis::window(Index i) const {
  if (adaptive) {
    const Range pixels = sources({i, i + 1});
    return {pixels.begin, pixels.size(), pixels.size()};
  }
  const Index start = i * axis.stride - axis.padding;
  const Range taps = axis.taps_inside(start, size);
  const Index inside = std::max<Index>(taps.size(), 0);
  const Index padded = std::min(axis.kernel, size + axis.padding - start);
  return {inside > 0 ? start + taps.begin * axis.dilation : 0, inside, count_padding ? padded : inside};
}

Range PoolingAxis::sources(Range results) const {
  if (adaptive) return {results.begin * size / count, ceil_div(results.end * size, count)};
  return {std::max<Index>(results.begin * axis.stride - axis.padding, 0),
          std::min(size, (results.end - 1) * axis.stride - axis.padding + axis.reach())};
}

Range PoolingAxis::results(Range sources) const {
  if (adaptive) return {sources.begin * count / size, ceil_div(sources.end * count, size)};
  const Index lowest_start = std::max<Index>(sources.begin + axis.padding - axis.reach() + 1, 0);
  const Index end = std::min(count, ceil_div(sources.end + axis.padding, axis.stride));
  return {std::min(end, ceil_div(lowest_start, axis.stride)), end};
}

PoolingWindows::PoolingWindows(const Pooling& pooling, const Crop& down, const Crop& across, Index channels)
    : pooling_(pooling),
      source_(Images::dense(nullptr, 1, down.sources.size(), across.sources.size(), channels)),
      result_(Images::dense(nullptr, 1, down.results.size(), across.results.size(), channels)),
      rows_(result_.height),
      columns_(result_.width),
      columns_overlap_(across.whole.adaptive ? across.whole.size % across.whole.count != 0
                                             : pooling.columns.kernel > pooling.columns.stride) {
  place_windows(down, rows_.data());
  place_windows(across, columns_.data());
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
                                                  const float* grad, Range readers, Range rows,
                                                  float* band) const {
  const Index channels = source_.channels;
  const Index row_stride = source_.row_stride;
  const Index row_dilation = pooling_.rows.dilation;
  const Index across = pooling_.columns.dilation * channels;
  const Index width = result_.width;
  const Window* columns = columns_.data();
  const Index whole = channels / kLanes * kLanes;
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

RL_FLATTEN void PoolingWindows::spread_evenly(const float* grad, Range readers, Range rows,
                                              float* band) const {
  const Index channels = source_.channels;
  // One row of windows gives the same to each source row that it covers.
  const Index length = source_.row_stride;
  const Scratch<> given(length + kLanes);
  const bool overlaps = columns_overlap_;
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
