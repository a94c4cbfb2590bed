// Sums and extremes along one axis.
#include <cmath>
#include <limits>
#include <numeric>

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
constexpr Index kRows = 8;
// The most totals of one task; they stay in the level-1 cache.
constexpr Index kMostTotals = 4096;
// From here on, threads share out the columns, and no sum is cut.
constexpr Index kWideRow = 1024;

template <Reduce::Kind Kind, class T>
struct Rule {
  static constexpr bool kAdds = Kind <= Reduce::kSumOfSquares;
  using Total = std::conditional_t<kAdds, double, T>;
  static constexpr Total kInfinity = std::numeric_limits<Total>::infinity();
  static constexpr Total kStart = kAdds ? 0 : (Kind == Reduce::kLargest ? -kInfinity : kInfinity);

  // On single values and on vectors.
  template <class V>
  static RL_INLINE V merge(V total, V value) {
    if constexpr (kAdds) return total + value;
    return xsimd::select((Kind == Reduce::kLargest ? value > total : value < total) | xsimd::isnan(value),
                         value, total);
  }
  template <class V>
  static RL_INLINE V add(V total, V value) {
    return merge(total, Kind == Reduce::kSumOfSquares ? value * value : value);
  }

  using Totals = xsimd::batch<Total, Arch>;
  static constexpr Index kSize = Totals::size;

  static RL_INLINE Totals terms_at(const T* values) {
    Totals value;
    if constexpr (std::is_same_v<T, Total>) {
      value = Totals::load_unaligned(values);
    } else {
      value = load_widened(values);
    }
    return Kind == Reduce::kSumOfSquares ? value * value : value;
  }

  template <Index Rows>
  static RL_INLINE void add_rows(Total* __restrict totals, const T* values, Index count, Index stride) {
    Index i = 0;
    for (; i + kSize <= count; i += kSize) {
      Totals total = Totals::load_unaligned(totals + i);
      RL_UNROLL
      for (Index row = 0; row < Rows; ++row) total = merge(total, terms_at(values + row * stride + i));
      total.store_unaligned(totals + i);
    }
    for (; i < count; ++i) {
      for (Index row = 0; row < Rows; ++row) totals[i] = add<Total>(totals[i], values[row * stride + i]);
    }
  }

  static RL_INLINE Total of_lanes(Totals totals) {
    if constexpr (kAdds) return xsimd::reduce_add(totals);
    if (xsimd::any(xsimd::isnan(totals))) return std::numeric_limits<Total>::quiet_NaN();
    return Kind == Reduce::kLargest ? xsimd::reduce_max(totals) : xsimd::reduce_min(totals);
  }

  // The total of each of `count` adjacent rows.
  static RL_NOINLINE RL_FLATTEN void of_rows(const T* values, Index count, Index length, Total* totals) {
    if (length < kSize) {
      for (Index row = 0; row < count; ++row, values += length)
        totals[row] = std::accumulate(values, values + length, kStart, add<Total>);
      return;
    }
    // A row's first vector gives only what the whole ones after it leave over.
    const Index head = (length - 1) % kSize + 1;
    Total numbers[kSize];
    std::iota(numbers, numbers + kSize, Total{0});
    const auto in_head = Totals::load_unaligned(numbers) < static_cast<Total>(head);
    for (Index row = 0; row < count; ++row, values += length) {
      Totals total = xsimd::select(in_head, terms_at(values), Totals(kStart));
      const T* next = values + head;
      const auto pair = [&](Index i) {
        return merge(terms_at(next + i * kSize), terms_at(next + (i + 1) * kSize));
      };
      for (Index left = (length - head) / (4 * kSize); left > 0; --left, next += 4 * kSize)
        total = merge(total, merge(pair(0), pair(2)));
      for (; next < values + length; next += kSize) total = merge(total, terms_at(next));
      totals[row] = of_lanes(total);
    }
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
  const Index cycles = pass_cycles(lines.size()) + lines.outer * (lines.inner == 1 ? 20 : 8 * lines.length);
  const Index shares = lines.inner < kWideRow ? 1 : ceil_div(threads_for(cycles), lines.outer);
  const Pieces columns =
      Pieces::into(lines.inner, round_up(ceil_div(lines.inner, kMostTotals), shares), kMostLanes);
  const Pieces groups =
      Pieces::of(lines.outer * part_count,
                 std::min(kMostTotals, pass_span(lines.size()) / (parts.size * columns[0].size())));
  parallel_pass(groups.count() * columns.count(), cycles, [&](Index task) RL_FLATTEN {
    const Denormals kept(Denormals::kKeep);
    const Range group = groups[task / columns.count()];
    const Range column = columns[task % columns.count()];
    const Scratch<typename Gather::Total> totals(kMostTotals);
    if constexpr (std::is_same_v<T, float>) {
      if (lines.inner == 1 && part_count == 1 && lines.length < kLanes) {
        const Scratch<> turned(lines.length * (group.size() + kLanes));
        const float* rows = static_cast<const float*>(args.source) + group.begin * lines.length;
        transpose_into({rows, group.size(), lines.length, lines.length}, turned.data(),
                       group.size() + kLanes);
        Gather::of_columns(turned.data(), lines.length, group.size(), group.size() + kLanes, totals.data());
        put(args, totals.data(), group.begin, group.size());
        return;
      }
    }
    if (lines.inner == 1 && part_count == 1) {
      Gather::of_rows(static_cast<const T*>(args.source) + group.begin * lines.length, group.size(),
                      lines.length, totals.data());
      put(args, totals.data(), group.begin, group.size());
      return;
    }
    for (Index i = group.begin; i < group.end; ++i) {
      const Range part = part_count == 1 ? Range{0, lines.length} : parts[i % part_count];
      const Index line = part_count == 1 ? i : i / part_count;
      const T* values = static_cast<const T*>(args.source) +
                        (line * lines.length + part.begin) * lines.inner + column.begin;
      if (lines.inner == 1) {
        Gather::of_rows(values, 1, part.size(), &totals[i - group.begin]);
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
  const Index tasks = lines.inner < kWideRow ? lines.outer : kTasks;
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

}  // namespace rl::RL_ISA
