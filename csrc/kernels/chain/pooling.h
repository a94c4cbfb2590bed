// Pooling and its gradient, on some rows of one image.
#pragma once

#include "kernels/api.h"

namespace rl::RL_ISA {

// The part of one window, along one axis, that lies inside the image.
struct Window {
  Index first;
  Index count;
  Index weight;  // what an average divides by, along this axis
};

// Where the windows lie along the height or the width.
struct PoolingAxis {
  Axis axis;
  bool adaptive;
  bool count_padding;
  Index size;   // of the source
  Index count;  // of the result

  static PoolingAxis down(const Pooling& pooling, const Images& source, const Images& result) {
    return {pooling.rows, pooling.kind == Pooling::kAdaptiveAverage, pooling.count_padding, source.height,
            result.height};
  }
  static PoolingAxis across(const Pooling& pooling, const Images& source, const Images& result) {
    return {pooling.columns, pooling.kind == Pooling::kAdaptiveAverage, pooling.count_padding, source.width,
            result.width};
  }

  [[nodiscard]] Window window(Index i) const;
  // What these results read, and the results that read these sources.
  [[nodiscard]] Range sources(Range results) const;
  [[nodiscard]] Range results(Range sources) const;
};

// Some results along one axis, and the sources that they are given. Only an average's may be cut short.
struct Crop {
  PoolingAxis whole;
  Range sources{0, whole.size};
  Range results{0, whole.count};
};

// Pooling between dense channels-last images that hold just these crops.
class PoolingWindows {
 public:
  PoolingWindows(const Pooling& pooling, const Crop& down, const Crop& across, Index channels);

  // The pointers below are to row 0 of an image, unless they are called `band`: those start at the
  // first row of the range that goes with them.

  // The source's value where `value * norm's scale` is largest; the first of equals, or a NaN.
  void find_winners(const float* source, const Norm& norm, Range rows, float* result_band) const;
  void average(const float* source_band, Range rows, float* result_band) const;

  // Both add into these rows of the source's gradient, from the result rows that read them.
  void spread_to_winners(const float* source, const float* winners, const float* grad, Range readers,
                         Range rows, float* band) const;
  void spread_evenly(const float* grad, Range readers, Range rows, float* band) const;

 private:
  [[nodiscard]] float share(const Window& row, const Window& column) const;

  Pooling pooling_;
  Images source_;
  Images result_;
  Scratch<Window> rows_;
  Scratch<Window> columns_;
  bool columns_overlap_;
};

}  // namespace rl::RL_ISA
