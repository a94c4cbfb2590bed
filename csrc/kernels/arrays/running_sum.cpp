// Running sums along one axis, in float64. The loops are plain, for the compiler to vectorise.
#include "kernels/entries.h"
#include "kernels/lines.h"

namespace rl::RL_ISA {
namespace {

// The most sums of one task; they stay in the level-1 cache.
constexpr Index kMostSums = 256;

// Short rows, turned so that each has a lane.
RL_INLINE void sum_in_lanes(const float* __restrict source, float* __restrict result, Index length) {
  double sums[kLanes] = {};
  for (Index row = 0; row < length * kLanes; row += kLanes) {
    for (Index i = 0; i < kLanes; ++i) result[row + i] = static_cast<float>(sums[i] += source[row + i]);
  }
}

RL_INLINE void sum_down(const float* source, float* result, const Lines& lines, Index width) {
  double sums[kMostSums];
  std::fill_n(sums, width, 0.0);
  for (Index row = 0; row < lines.length * lines.inner; row += lines.inner) {
    for (Index i = 0; i < width; ++i) result[row + i] = static_cast<float>(sums[i] += source[row + i]);
  }
}

}  // namespace

void running_sum(const Lines& lines, const float* source, float* result) {
  if (lines.size() == 0) return;
  if (lines.inner == 1 && lines.length <= kShortLine) {
    for_all_lines(lines, {source, nullptr, result}, Denormals::kKeep,
                  [](const auto rows, Index, const LineArrays arrays) {
                    sum_in_lanes(arrays.first, arrays.result, rows.length);
                  });
    return;
  }
  const Pieces columns = Pieces::of(lines.inner, kMostSums, kMostLanes);
  const Pieces groups =
      Pieces::of(lines.outer, pass_span(lines.size()) / 4 / (lines.length * columns[0].size()));
  const Index cycles = lines.inner < kLanes ? 2 * lines.size() : 2 * stream_cycles(lines.size());
  parallel_for(groups.count() * columns.count(), cycles, [&](Index task) {
    const Denormals kept(Denormals::kKeep);
    const Range group = groups[task / columns.count()];
    const Range column = columns[task % columns.count()];
    for (Index line = group.begin; line < group.end; ++line) {
      const Index start = line * lines.length * lines.inner + column.begin;
      if (lines.inner > 1) {
        sum_down(source + start, result + start, lines, column.size());
        continue;
      }
      double sum = 0;
      for (Index i = start; i < start + lines.length; ++i) result[i] = static_cast<float>(sum += source[i]);
    }
  });
}

}  // namespace rl::RL_ISA
