// Plain descriptions of memory. They own nothing, and strides count floats.
#pragma once

#include <algorithm>
#include <cstdint>

namespace rl {

using Index = std::int64_t;

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

struct Range {
  Index begin = 0;
  Index end = 0;
  [[nodiscard]] Index size() const { return end - begin; }
};

// [0, total) cut into equal pieces, but for a shorter last one.
struct Pieces {
  Index total = 0;
  Index size = 1;

  // Pieces of about `wanted`, evened out, each a multiple of `unit`.
  static Pieces of(Index total, Index wanted, Index unit = 1) {
    const Index count = ceil_div(total, round_up(std::max<Index>(wanted, 1), unit));
    return into(total, count, unit);
  }
  // At most `count` pieces.
  static Pieces into(Index total, Index count, Index unit = 1) {
    return {total, std::max(unit, round_up(ceil_div(total, std::max<Index>(count, 1)), unit))};
  }
  [[nodiscard]] Index count() const { return ceil_div(total, size); }
  Range operator[](Index i) const { return {i * size, std::min(total, (i + 1) * size)}; }
};

struct Matrix {
  const float* data = nullptr;
  Index rows = 0;
  Index columns = 0;
  Index row_stride = 0;
  Index column_stride = 1;

  [[nodiscard]] const float* at(Index row, Index column) const {
    return data + row * row_stride + column * column_stride;
  }
  [[nodiscard]] Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  [[nodiscard]] Matrix part(Range row, Range column) const {
    return {at(row.begin, column.begin), row.size(), column.size(), row_stride, column_stride};
  }
};

// A batch of channels-last images. The channels of a pixel are always adjacent.
struct Images {
  float* data = nullptr;
  Index count = 0;
  Index height = 0;
  Index width = 0;
  Index channels = 0;
  Index image_stride = 0;
  Index row_stride = 0;
  Index pixel_stride = 0;

  static Images dense(float* data, Index count, Index height, Index width, Index channels) {
    return {data, count, height, width, channels, height * width * channels, width * channels, channels};
  }
  [[nodiscard]] Index offset(Index image, Index row, Index column) const {
    return image * image_stride + row * row_stride + column * pixel_stride;
  }
  [[nodiscard]] float* at(Index image, Index row, Index column) const {
    return data + offset(image, row, column);
  }
  [[nodiscard]] Index pixels() const { return count * height * width; }
  [[nodiscard]] Index size() const { return pixels() * channels; }
  [[nodiscard]] Images part(Range images) const {
    Images view = *this;
    view.data = at(images.begin, 0, 0);
    view.count = images.size();
    return view;
  }
};

}  // namespace rl
