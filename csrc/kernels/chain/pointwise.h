// The elementwise stages on one run of values, forward and backward.
#pragma once

#include "kernels/api.h"

namespace rl::RL_ISA {

// `count` adjacent values, of which the first is number `start` of the tensor. That decides its
// channel, its residual and its dropout mask.
struct Run {
  const float* source = nullptr;
  Index start = 0;
  Index count = 0;
};

void pointwise_forward(const Pointwise& stages, const Run& run, float* result);

// With g the gradient by the activation's input and d = source - centre, each optional:
struct PointwiseGradients {
  float* inner = nullptr;   // g
  float* source = nullptr;  // g * scale + d * slope + offset
  float* sums = nullptr;    // (2, C): the sums of g and of g * d; the run starts with a pixel
  // Batch statistics depend on the source, which gives these two rows, laid out as those of a Norm.
  const float* slope = nullptr;
  const float* offset = nullptr;
};

// A null `grad` is all zeros.
void pointwise_backward(const Pointwise& stages, const Run& run, const float* grad,
                        const PointwiseGradients& results);

// Estimated cycles for `count` values.
Index pointwise_cycles(const Pointwise& stages, Index count);

}  // namespace rl::RL_ISA
