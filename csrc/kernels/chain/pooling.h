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

// The maxima in some result rows of one plane, with both arrays (N, C, H, W) in memory. The lanes run
// along a row, over the windows at every column, of which the stride then keeps some.
void max_pool_plane(const Pooling& pooling, const Images& source, const Images& result, Index plane,
                    Range rows);

class PoolingWindows {
 public:
  PoolingWindows(const Pooling& pooling, const Images& source, const Images& result);

  // The source rows that these result rows read, and the result rows that read these source rows.
  [[nodiscard]] Range source_rows(Range result_rows) const;
  [[nodiscard]] Range result_rows(Range source_rows) const;

  // The pointers below are to row 0 of an image, unless they are called `band`: those start at the
  // first row of the range that goes with them.

  // The source's value where `value * norm's scale` is largest; the first of equals, or a NaN.
  void find_winners(const float* source, const Norm& norm, Range rows, float* result_band) const;
  void average(const float* source_band, Range rows, float* result_band) const;

  // Both add into these rows of the source's gradient.
  void spread_to_winners(const float* source, const float* winners, const float* grad, Range rows,
                         float* band) const;
  void spread_evenly(const float* grad, Range rows, float* band) const;

 private:
  [[nodiscard]] float share(const Window& row, const Window& column) const;

  Pooling pooling_;
  Images source_;
  Images result_;
  Scratch<Window> rows_;
  Scratch<Window> columns_;
};

}  // namespace rl::RL_ISA
