// What softmax and cross-entropy share.
#pragma once

#include <cmath>
#include <limits>

#include "kernels/tuning.h"
#include "runtime/parallel.h"

namespace rl::RL_ISA {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// The sum of `term(i, lanes)` over the vectors of a row.
template <class Term>
RL_INLINE float row_sum(Index count, Term term) {
  Vec sum(0.0F);
  for_each_vector(count, [&](Index i, auto lanes) { sum += keep_first(term(i, lanes), lanes); });
  return xsimd::reduce_add(sum);
}

struct Exponentials {
  float largest;
  float sum;  // of exp(x - largest)
};

// Writes exp(x - largest) to `result` unless that is null.
RL_INLINE Exponentials exponentiate(const float* x, Index count, float* result) {
  Vec best(-kInfinity);
  for_each_vector(count, [&](Index i, auto lanes) {
    best = xsimd::max(best, keep_first(load(x + i, lanes), lanes, -kInfinity));
  });
  const float largest = xsimd::reduce_max(best);
  return {largest, row_sum(count, [&](Index i, auto lanes) {
            const Vec value = xsimd::exp(load(x + i, lanes) - largest);
            if (result != nullptr) store(result + i, value, lanes);
            return value;
          })};
}

inline Index row_cycles(const Matrix& x) { return x.rows * (20 * ceil_div(x.columns, kLanes) + 60); }
inline Pieces row_pieces(const Matrix& x) { return Pieces::of(x.rows, kSpan / 8 / (x.columns + kLanes)); }

}  // namespace rl::RL_ISA
