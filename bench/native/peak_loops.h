// The inner loops that find the machine's limits. Each instruction set has its own.
#pragma once

#include "runtime/views.h"

namespace rl::bench {

struct PeakLoops {
  Index flops_per_round;
  // The result depends on every operation, so that the compiler keeps them all.
  float (*multiply_add)(Index rounds, float factor);
  void (*copy)(const float* from, float* to, Index count);
};

}  // namespace rl::bench
