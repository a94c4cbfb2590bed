// What softmax and cross-entropy share.
#pragma once

#include "kernels/lines.h"

namespace rl::RL_ISA {

struct Exponentials {
  Vec largest;
  Vec sum;  // of exp(x - largest)
};

// Writes exp(x - largest) to `result` unless that is null.
template <class Line>
RL_INLINE Exponentials exponentiate(const Line& line, const float* x, float* result) {
  const Vec largest = line_largest(line, x);
  return {largest, line_sum(line, [&](Index i, auto lanes) {
            const Vec value = xsimd::exp(load(x + i * line.stride, lanes) - largest);
            if (result != nullptr) store(result + i * line.stride, value, lanes);
            return value;
          })};
}

}  // namespace rl::RL_ISA
