#include "kernels/conv/blocks.h"

#include <new>

#include "kernels/chain/pointwise.h"

namespace rl::RL_ISA {
namespace {

// The part of `range` that lies in [0, size), counted from the start of `range`.
Range inside(Range range, Index size) {
  return {std::clamp<Index>(-range.begin, 0, range.size()),
          std::clamp<Index>(size - range.begin, 0, range.size())};
}

Index checked_size(const Block& block, Index channels) {
  const auto side = [](Range range) { return static_cast<double>(range.size()); };
  if (side(block.images) * side(block.rows) * side(block.columns) * static_cast<double>(channels) > 0x1p44)
    throw std::bad_alloc();
  return block.size() * channels;
}

RL_INLINE bool any_above(const float* pixel, Index channels, float threshold) {
  for (Index c = 0; c < channels; c += kLanes) {
    if (xsimd::any(xsimd::abs(load(pixel + c, channels - c)) > threshold)) return true;
  }
  return false;
}

// The fewest pixels of a row that a window sees: anywhere, and where it starts or ends in the padding.
struct LeastSeen {
  Index anywhere;
  Index at_start;
  Index at_end;
};

// Whether a window may see, of (pixels, channels), only pixels that are at most `threshold`.
RL_INLINE bool has_small_run(const Matrix& line, LeastSeen least, float threshold) {
  const auto above = [&](Index pixel, float limit) {
    return any_above(line.at(pixel, 0), line.columns, limit);
  };
  Range small;
  const auto is_in_run = [&](Index pixel, Index length) {
    if (above(pixel, threshold)) return false;
    small = {pixel, pixel + 1};
    while (small.begin > 0 && !above(small.begin - 1, threshold)) --small.begin;
    while (small.end < line.rows && !above(small.end, threshold)) ++small.end;
    // Exact zeros have no scale of their own: they are safe unless the rest is huge.
    for (Index i = small.begin; i < small.end && small.size() >= length; ++i) {
      if (threshold > 1 || above(i, 0)) return true;
    }
    return false;
  };
  const Index length = std::min(least.anywhere, line.rows);
  if (least.at_end < length && is_in_run(line.rows - 1, least.at_end)) return true;
  if (least.at_start < length && is_in_run(0, least.at_start)) return true;
  small = {};
  // Any run of that length has one of these.
  for (Index pixel = length - 1; pixel < line.rows; pixel = std::max(pixel, small.end) + length) {
    if (is_in_run(pixel, length)) return true;
  }
  return false;
}

}  // namespace

Blocks direct_blocks(const Source& source, const Images& output, Index inputs, Index outputs, Index weights) {
  const Index floats_per_pixel = inputs * source.rows.stride * source.columns.stride + outputs;
  // Weights that stay in cache need no long block to pay for them; the borders of a block still cost.
  const Index fewest = weights > kSpan
                           ? kFewestPixels
                           : std::min(kFewestPixels, kDirectBlockFloats / 4 / floats_per_pixel + 1);
  const Index rows = source.rows.reach() > source.rows.stride && output.height > 1
                         ? std::min(output.height, 4 * source.rows.dilation)
                         : 0;
  const Index wanted = std::max(kDirectBlockFloats / floats_per_pixel,
                                std::min(rows * output.width, 4 * kDirectBlockFloats / floats_per_pixel));
  return {output.count, output.height, output.width, wanted, fewest};
}

Stage::Stage(const Block& largest, Index channels) : memory_(checked_size(largest, channels) + kLanes) {
  images_ = layout(largest, channels);
  images_.data = memory_.data();
}

RL_FLATTEN void Stage::load(const Source& source, const Block& pixels, Index first_channel) {
  const Images& from = source.images;
  const Index channels = images_.channels;
  const Range rows = inside(pixels.rows, from.height);
  const Range columns = inside(pixels.columns, from.width);
  const Index run = channels == from.channels ? columns.size() : 1;  // pixels that are adjacent in both
  const bool plain = source.before.empty();
  for (Index image = 0; image < pixels.images.size(); ++image) {
    for (Index row = 0; row < pixels.rows.size(); ++row) {
      float* to = images_.at(image, row, 0);
      if (row < rows.begin || row >= rows.end) {
        clear(to, images_.row_stride);
        continue;
      }
      clear(to, columns.begin * channels);
      for (Index column = columns.begin; column < columns.end; column += run) {
        const float* values =
            from.at(pixels.images.begin + image, pixels.rows.begin + row, pixels.columns.begin + column) +
            first_channel;
        if (plain) {
          copy(values, to + column * channels, run * channels);
        } else {
          pointwise_forward(source.before, {values, first_channel, run * channels}, to + column * channels);
        }
      }
      clear(to + columns.end * channels, (images_.width - columns.end) * channels);
    }
  }
}

RL_FLATTEN bool Stage::is_tame(const Source& source, const Block& pixels, Index output_width,
                               float range) const {
  const Range rows = inside(pixels.rows, source.images.height);
  const Range columns = inside(pixels.columns, source.images.width);
  const Index channels = images_.channels;
  const Axis& across = source.columns;
  const Index step = across.kernel > 1 ? across.dilation : 1;
  // A window is small only if a row of it is, and at the border a part of that row is padding.
  const auto seen_with = [&](Index padding) {
    return std::max<Index>(across.kernel - ceil_div(std::max<Index>(padding, 0), step), 1);
  };
  const Index last_end = (output_width - 1) * across.stride - across.padding + across.reach();
  const LeastSeen least{across.kernel - across.kernel / 2, seen_with(-pixels.columns.begin),
                        seen_with(std::min(pixels.columns.end, last_end) - source.images.width)};
  for (Index image = 0; image < pixels.images.size(); ++image) {
    const float largest =
        largest_magnitude(images_.at(image, rows.begin, 0), rows.size() * images_.row_stride);
    if (!(largest < kLargestSafe)) return false;
    const float threshold = largest * range;
    for (Index first = columns.begin; first < std::min(columns.begin + step, columns.end); ++first) {
      const Index count = ceil_div(columns.end - first, step);
      for (Index row = rows.begin; row < rows.end; ++row) {
        const Matrix line{images_.at(image, row, first), count, channels, step * channels};
        if (has_small_run(line, least, threshold)) return false;
      }
    }
  }
  return true;
}

}  // namespace rl::RL_ISA
