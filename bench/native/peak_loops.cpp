// Compiled once per instruction set, with the kernels' flags. Everything is inlined, so that the
// linker finds no wide copy of a function that narrower code shares.
#include "peak_loops.h"

#include "kernels/simd.h"

namespace rl::RL_ISA {
namespace {

// Enough independent sums to hide the latency. With the factor, they fit SSE2's and AVX2's 16 registers.
constexpr Index kSums = XSIMD_WITH_NEON64 ? 16 : 14;

RL_FLATTEN float multiply_add(Index rounds, float factor) {
  const Vec factors(factor);
  Vec sums[kSums];
  RL_UNROLL
  for (Index i = 0; i < kSums; ++i) sums[i] = Vec(static_cast<float>(i));
  for (Index round = 0; round < rounds; ++round) {
    RL_UNROLL
    for (Vec& sum : sums) sum = xsimd::fma(sum, factors, factors);
  }
  Vec total(0.0F);
  RL_UNROLL
  for (const Vec& sum : sums) total += sum;
  return xsimd::reduce_add(total);
}

RL_FLATTEN void copy_floats(const float* from, float* to, Index count) { copy(from, to, count); }

}  // namespace

extern const bench::PeakLoops peak_loops;
constinit const bench::PeakLoops peak_loops = {2 * kSums * kLanes, multiply_add, copy_floats};

}  // namespace rl::RL_ISA
