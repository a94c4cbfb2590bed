// The one matrix product. Linear layers, im2col, Winograd and depthwise convolution all end here.
#pragma once

#include "kernels/gemm/epilogue.h"
#include "kernels/tuning.h"

namespace rl::RL_ISA {

// Memory that is wanted next, fetched a few lines with each register tile. Arithmetic leaves the memory
// system idle, while the passes before and after it would only wait.
class Lookahead {
 public:
  Lookahead() = default;
  Lookahead(const float* begin, const float* end, Index tiles)
      : next_(begin),
        end_(end),
        per_tile_(kMostLanes * std::min(kMostPrefetches, ceil_div(end - begin, kMostLanes * tiles))) {}

  RL_INLINE void step() {
    const float* line = next_;
    next_ += std::min(per_tile_, end_ - next_);
    for (; line < next_; line += kMostLanes) prefetch(line);
  }

 private:
  const float* next_ = nullptr;
  const float* end_ = nullptr;
  Index per_tile_ = 0;
};

// About how many register tiles a product has.
constexpr Index register_tiles(Index rows, Index columns) {
  return ceil_div(rows, 8) * ceil_div(columns, kPanel);
}

// C[m, n] = sum over k of A[m, k] B[k, n], for one panel of columns.
//
// A is addressed by two tables of offsets. That describes a matrix, its transpose, and also the patch
// matrix of a convolution (rows are pixels, steps are taps and channels), so A is never packed.
struct Product {
  Index rows = 0;
  Index columns = 0;  // at most kPanel
  Index depth = 0;

  const float* a = nullptr;  // A[m, k] = a[a_rows[m] + a_steps[k]]
  const Index* a_rows = nullptr;
  const Index* a_steps = nullptr;
  bool lanewise = false;  // each column has its own A, at `a + n`: depthwise convolution

  const float* b = nullptr;  // B[k, n] = b[k * b_step + n], readable to whole vectors, as a lanewise A is
  Index b_step = 0;

  float* c = nullptr;  // C[m, n] = c[c_rows[m] + n]
  const Index* c_rows = nullptr;
  bool accumulate = false;  // add what C holds, before the epilogue
  Epilogue epilogue;

  std::array<Lookahead, 2>* ahead = nullptr;
};

void multiply(const Product& product);

// The offsets 0, stride, 2 stride, ...
class EvenOffsets : public Scratch<Index> {
 public:
  EvenOffsets(Index count, Index stride) : Scratch<Index>(count) {
    Index* offsets = data();
    for (Index i = 0; i < count; ++i) offsets[i] = i * stride;
  }
};

// Columns cut into panels of even width, since a tile of one vector is bound by its loads.
inline Pieces panel_columns(Index columns) {
  return columns <= kPanel ? Pieces{columns, kPanel} : Pieces::of(columns, kPanel, kLanes);
}

// The columns of B as packed panels: each is (depth, its width in whole vectors), padded with zeros.
struct Panels {
  Index depth = 0;
  Index columns = 0;
  Pieces pieces = panel_columns(columns);
  Index panels = columns <= kPanel ? 1 : pieces.count();

  [[nodiscard]] Index count() const { return panels; }
  [[nodiscard]] Index size() const { return depth * round_up(columns, kLanes); }
  [[nodiscard]] Range range(Index panel) const { return pieces[panel]; }
  [[nodiscard]] Index step(Index panel) const { return round_up(range(panel).size(), kLanes); }
  [[nodiscard]] Index offset(Index panel, Index k = 0) const {
    return range(panel).begin * depth + k * step(panel);
  }
};

// Packs a matrix of at most kPanel columns, with any strides.
void pack_panel(const Matrix& b, float* panel);

}  // namespace rl::RL_ISA
