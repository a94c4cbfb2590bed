// Sums, extremes and running sums along one axis. The loops are plain, for the compiler to vectorise.
#include <cmath>
#include <limits>

#include "kernels/arrays/elements.h"
#include "kernels/entries.h"
#include "kernels/transpose.h"
#include "kernels/tuning.h"
#include "runtime/parallel.h"

namespace rl::RL_ISA {
namespace {

// Totals that are gathered side by side, so that no addition waits for the one before.
constexpr Index kChains = 64;
// Rows that a total takes in before it is stored again.
constexpr Index kRows = 4;
// The most totals of one task; they stay in the level-1 cache.
constexpr Index kMostTotals = 1024;

template <Reduce::Kind Kind, class T>
struct Rule {
  static constexpr bool kAdds = Kind <= Reduce::kSumOfSquares;
  using Total = std::conditional_t<kAdds, double, T>;
  static constexpr Total kInfinity = std::numeric_limits<Total>::infinity();
  static constexpr Total kStart = kAdds ? 0 : (Kind == Reduce::kLargest ? -kInfinity : kInfinity);

  static RL_INLINE Total merge(Total total, Total value) {
    if constexpr (kAdds) return total + value;
    return ((Kind == Reduce::kLargest ? value > total : value < total) | std::isnan(value)) ? value : total;
  }
  static RL_INLINE Total add(Total total, Total value) {
    return merge(total, Kind == Reduce::kSumOfSquares ? value * value : value);
  }

  template <Index Rows>
  static RL_INLINE void add_rows(Total* __restrict totals, const T* values, Index count, Index stride) {
    for (Index i = 0; i < count; ++i) {
      Total total = totals[i];
      for (Index row = 0; row < Rows; ++row) total = add(total, values[row * stride + i]);
      totals[i] = total;
    }
  }

  // Gathers whole rows of `Width` from `done` on, and gives their total.
  template <Index Width>
  static RL_INLINE Total of_rows(const T* values, Index count, Index& done) {
    std::array<Total, Width> totals;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    totals.fill(kStart);
    for (; done + Width <= count; done += Width) add_rows<1>(totals.data(), values + done, Width, 0);
    RL_UNROLL
    for (Index half = Width / 2; half > 0; half /= 2) {
      for (Index i = 0; i < half; ++i) totals[i] = merge(totals[i], totals[i + half]);
    }
    return totals[0];
  }

  static RL_INLINE Total of_adjacent(const T* values, Index count) {
    Index done = 0;
    Total total = count >= 4 * kChains ? of_rows<kChains>(values, count, done) : kStart;
    if (count - done >= kMostLanes) total = merge(total, of_rows<kMostLanes>(values, count, done));
    for (; done < count; ++done) total = add(total, values[done]);
    return total;
  }

  // `length` rows of `width` values, `stride` apart. Short adjacent rows are taken several at a time.
  static RL_INLINE void of_columns(const T* values, Index length, Index width, Index stride, Total* totals) {
    const Index joined = width == stride && width < kChains && length >= kChains ? kMostLanes : 1;
    std::fill_n(totals, joined * width, kStart);
    Index done = 0;
    for (; done + kRows * joined <= length; done += kRows * joined)
      add_rows<kRows>(totals, values + done * stride, joined * width, joined * stride);
    for (; done < length; done += joined)
      add_rows<1>(totals, values + done * stride, std::min(joined, length - done) * width, 0);
    for (Index row = 1; row < joined; ++row) {
      for (Index i = 0; i < width; ++i) totals[i] = merge(totals[i], totals[row * width + i]);
    }
  }
};

template <class Total>
RL_INLINE void put(const Reduce& args, const Total* totals, Index start, Index count) {
  with_float(args.result_element, [&]<class Result>(Result) {
    Result* result = static_cast<Result*>(args.result) + start;
    const double divisor = args.divisor;
    for (Index i = 0; i < count; ++i)
      result[i] = static_cast<Result>(divisor == 1 ? totals[i] : totals[i] / divisor);
  });
}

// Each line is cut into `parts`, whose results lie side by side: (outer, parts, inner).
template <Reduce::Kind Kind, class T>
void reduce_parts(const Reduce& args, const Pieces& parts) {
  using Gather = Rule<Kind, T>;
  const Lines lines = args.lines;
  const Index part_count = std::max<Index>(parts.count(), 1);
  const Pieces columns = Pieces::of(lines.inner, kMostTotals, kMostLanes);
  const Pieces groups =
      Pieces::of(lines.outer * part_count, std::min(kMostTotals, kSpan / (parts.size * columns[0].size())));
  const Index cycles = stream_cycles(lines.size()) + lines.outer * (lines.inner == 1 ? 20 : 8 * lines.length);
  parallel_for(groups.count() * columns.count(), cycles, [&](Index task) RL_FLATTEN {
    const Denormals kept(Denormals::kKeep);
    const Range group = groups[task / columns.count()];
    const Range column = columns[task % columns.count()];
    const Scratch<typename Gather::Total> totals(kMostTotals);
    if constexpr (std::is_same_v<T, float>) {
      if (lines.inner == 1 && part_count == 1 && lines.length <= kShortLine) {
        const Scratch<> turned(lines.length * (group.size() + kLanes));
        const float* rows = static_cast<const float*>(args.source) + group.begin * lines.length;
        transpose_into({rows, group.size(), lines.length, lines.length}, turned.data(),
                       group.size() + kLanes);
        Gather::of_columns(turned.data(), lines.length, group.size(), group.size() + kLanes, totals.data());
        put(args, totals.data(), group.begin, group.size());
        return;
      }
    }
    for (Index i = group.begin; i < group.end; ++i) {
      const Range part = part_count == 1 ? Range{0, lines.length} : parts[i % part_count];
      const Index line = part_count == 1 ? i : i / part_count;
      const T* values = static_cast<const T*>(args.source) +
                        (line * lines.length + part.begin) * lines.inner + column.begin;
      if (lines.inner == 1) {
        totals[i - group.begin] = Gather::of_adjacent(values, part.size());
      } else {
        Gather::of_columns(values, part.size(), column.size(), lines.inner, totals.data());
        put(args, totals.data(), i * lines.inner + column.begin, column.size());
      }
    }
    if (lines.inner == 1) put(args, totals.data(), group.begin, group.size());
  });
}

void reduce_parts(const Reduce& args, const Pieces& parts) {
  with_float(args.source_element, [&]<class T>(T) {
    constexpr std::array kByKind = {reduce_parts<Reduce::kSum, T>, reduce_parts<Reduce::kSumOfSquares, T>,
                                    reduce_parts<Reduce::kLargest, T>, reduce_parts<Reduce::kSmallest, T>};
    kByKind[args.kind](args, parts);
  });
}

}  // namespace

void reduce(const Reduce& args) {
  const Lines lines = args.lines;
  if (lines.outer * lines.inner == 0) return;
  // Where few results come from long lines, the lines are cut, by shape alone.
  const Index tasks = lines.outer * ceil_div(lines.inner, kMostTotals);
  const Pieces parts = Pieces::into(
      lines.length, std::min({kTasks / tasks, lines.size() / tasks / kSpan, lines.length / kChains}),
      kMostLanes);
  if (parts.count() <= 1) {
    reduce_parts(args, parts);
    return;
  }
  const Scratch<double> partial(lines.outer * parts.count() * lines.inner);
  reduce_parts({args.kind, lines, args.source, partial.data(), args.source_element, Element::kFloat64},
               parts);
  reduce_parts({args.kind == Reduce::kSumOfSquares ? Reduce::kSum : args.kind,
                {lines.outer, parts.count(), lines.inner},
                partial.data(),
                args.result,
                Element::kFloat64,
                args.result_element,
                args.divisor},
               Pieces::into(parts.count(), 1));
}

void running_sum(const Lines& lines, const float* source, float* result) {
  if (lines.size() == 0) return;
  const Pieces columns = Pieces::of(lines.inner, kMostTotals / 4, kMostLanes);
  const Pieces groups = Pieces::of(lines.outer, kSpan / 4 / (lines.length * columns[0].size()));
  parallel_for(groups.count() * columns.count(),
               lines.inner < kLanes ? 2 * lines.size() : 2 * stream_cycles(lines.size()), [&](Index task) {
                 const Denormals kept(Denormals::kKeep);
                 const Range group = groups[task / columns.count()];
                 const Range column = columns[task % columns.count()];
                 const Scratch<double> sums(column.size());
                 for (Index line = group.begin; line < group.end; ++line) {
                   const Index start = line * lines.length * lines.inner + column.begin;
                   const Index end = start + lines.length * lines.inner;
                   if (lines.inner == 1) {
                     double sum = 0;
                     for (Index i = start; i < end; ++i) result[i] = static_cast<float>(sum += source[i]);
                     continue;
                   }
                   std::fill_n(sums.data(), column.size(), 0.0);
                   for (Index row = start; row < end; row += lines.inner) {
                     for (Index i = 0; i < column.size(); ++i)
                       result[row + i] = static_cast<float>(sums[i] += source[row + i]);
                   }
                 }
               });
}

}  // namespace rl::RL_ISA
