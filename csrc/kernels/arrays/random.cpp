// Counter-based random numbers: any thread can compute any part of a draw.
#include <numbers>

#include "kernels/entries.h"
#include "kernels/tuning.h"
#include "runtime/parallel.h"

namespace rl::RL_ISA {
namespace {

// Output number `counter` of SplitMix64 started at `key`.
RL_INLINE std::uint64_t random_bits(std::uint64_t key, Index counter) {
  std::uint64_t bits = key + static_cast<std::uint64_t>(counter) * 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31);
}

// Values come in groups of this many, two from each counter, whatever the vector width.
constexpr Index kGroup = 2 * kMostLanes;

RL_INLINE void draw_group(Distribution distribution, std::uint64_t key, Index group, float* values) {
  const bool normal = distribution == Distribution::kNormal;
  const int dropped = normal ? 1 : 8;  // 24 bits fill a float below 1, and more reach further into the tails
  const float unit = normal ? 0x1p-31F : 0x1p-24F;
  for (Index i = 0; i < kMostLanes; ++i) {
    const std::uint64_t bits = random_bits(key, group * kMostLanes + i);
    values[i] = static_cast<float>(static_cast<std::int32_t>(bits >> 32 >> dropped)) * unit;
    values[kMostLanes + i] =
        static_cast<float>(static_cast<std::int32_t>((bits & 0xFFFFFFFFU) >> dropped)) * unit;
  }
  for (Index i = 0; normal && i < kMostLanes; i += kLanes) {  // the Box-Muller transform
    const Vec radius = xsimd::sqrt(-2.0F * xsimd::log(load(values + i) + unit / 2));
    const auto [sine, cosine] =
        xsimd::sincos((load(values + kMostLanes + i) - 0.5F) * (2 * std::numbers::pi_v<float>));
    store(values + i, radius * cosine);
    store(values + kMostLanes + i, radius * sine);
  }
}

}  // namespace

void draw(Distribution distribution, std::uint64_t key, std::span<float> result) {
  const auto size = static_cast<Index>(result.size());
  const Pieces spans = Pieces::of(size, kSpan / 4, kGroup);
  parallel_for(spans.count(), distribution == Distribution::kNormal ? 4 * size : size,
               [&](Index task) RL_FLATTEN {
                 for (Index start = spans[task].begin; start < spans[task].end; start += kGroup) {
                   std::array<float, kGroup> values;  // NOLINT(cppcoreguidelines-pro-type-member-init)
                   draw_group(distribution, key, start / kGroup, values.data());
                   copy(values.data(), result.data() + start, std::min(kGroup, size - start));
                 }
               });
}

// Fisher and Yates's shuffle, growing from the front.
void permutation(std::uint64_t key, std::span<std::int64_t> result) {
  for (Index i = 0; i < static_cast<Index>(result.size()); ++i) {
    const double fraction = static_cast<double>(static_cast<Index>(random_bits(key, i) >> 11)) * 0x1p-53;
    result[i] = i;
    std::swap(result[i], result[std::min(i, static_cast<Index>(fraction * static_cast<double>(i + 1)))]);
  }
}

}  // namespace rl::RL_ISA
