// Reading an array at given positions along one axis, and finding the positions that sort it.
#include <algorithm>

#include "kernels/arrays/elements.h"
#include "kernels/entries.h"
#include "kernels/lines.h"
#include "runtime/parallel.h"

namespace rl::RL_ISA {
namespace {

// Calls `move(source offset, result offset, count)` for these of the result's (outer x count) rows.
template <class Move>
RL_INLINE void for_each_pick(const Take args, Range rows, Range columns, Move move) {
  const Lines lines = args.lines;
  const auto position = [&](Index i) {
    const Index index = args.indices[i];  // checked already, but another thread may have changed it
    return static_cast<Index>(
        std::min<std::uint64_t>(index < 0 ? index + lines.length : index, lines.length - 1));
  };
  Index line = rows.begin / args.count * lines.length;
  Index k = rows.begin % args.count;
  for (Index row = rows.begin; row < rows.end; ++row) {
    if (lines.inner == 1) {
      move(line + position(args.shared_indices ? k : row), row, std::integral_constant<Index, 1>{});
    } else if (args.shared_indices) {
      move((line + position(k)) * lines.inner + columns.begin, row * lines.inner + columns.begin,
           columns.size());
    } else {
      for (Index i = columns.begin; i < columns.end; ++i) {
        move((line + position(row * lines.inner + i)) * lines.inner + i, row * lines.inner + i,
             std::integral_constant<Index, 1>{});
      }
    }
    if (++k == args.count) {
      k = 0;
      line += lines.length;
    }
  }
}

Index take_cycles(const Take& args) {
  const Index rows = args.lines.outer * args.count;
  return args.shared_indices ? rows * kStreamCycles + stream_cycles(rows * args.lines.inner)
                             : rows * args.lines.inner * kStreamCycles;
}

// Integers that order as the floats do, with both zeros equal and every NaN last.
RL_INLINE std::uint32_t sort_key(float value) {
  constexpr std::uint32_t kSign = 1U << 31;
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & ~kSign;
  const std::uint32_t negative = 0U - (bits >> 31);
  return (kSign + ((magnitude ^ negative) - negative)) | (magnitude > 0x7F800000U ? ~0U : 0U);
}

// A value's key, above its position. `flip` is all ones for descending order.
void make_keys(const float* values, Index count, Index stride, std::uint32_t flip,
               std::uint64_t* __restrict keys) {
  for (Index i = 0; i < count; ++i) keys[i] = std::uint64_t{sort_key(values[i * stride]) ^ flip} << 32 | i;
}

// Sorts by the upper halves, a byte at a time, and gives whichever buffer then holds the keys.
std::uint64_t* radix_sort(std::uint64_t* keys, std::uint64_t* spare, Index count) {
  for (int shift = 32; shift < 64; shift += 8) {
    std::array<std::uint32_t, 256> starts{};
    for (Index i = 0; i < count; ++i) ++starts[keys[i] >> shift & 255];
    std::uint32_t total = 0;
    for (std::uint32_t& start : starts) start = std::exchange(total, total + start);
    for (Index i = 0; i < count; ++i) spare[starts[keys[i] >> shift & 255]++] = keys[i];
    std::swap(keys, spare);
  }
  return keys;
}

// Brings the `wanted` smallest to the front, in order. Comparisons are cheap and wrong branches dear.
void sort_first(std::uint64_t* keys, Index count, Index wanted) {
  for (Index i = 1; i < count; ++i) {
    if (i >= 8 * wanted) {  // from here on, few get in
      i = std::find_if(keys + i, keys + count,
                       [worst = keys[wanted - 1]](std::uint64_t key) { return key < worst; }) -
          keys;
      if (i == count) return;
    }
    std::uint64_t key = keys[i];
    for (Index j = 0; j < std::min(i, wanted); ++j)
      key = std::max(key, std::exchange(keys[j], std::min(key, keys[j])));
    keys[i] = key;
  }
}

// Quadratic, but all in vectors and with no branch.
std::uint64_t* sort_by_counting(const std::uint64_t* keys, std::uint64_t* sorted, Index count) {
  for (Index i = 0; i < count; ++i) {
    Index smaller = 0;
    for (Index j = 0; j < round_up(count, kLanes); ++j) smaller += keys[j] < keys[i] ? 1 : 0;
    sorted[smaller] = keys[i];
  }
  return sorted;
}

// Positions are floats here, and negative so that the first is the largest.
void first_largest(const Rank& args) {
  for_all_lines(
      args.lines, {args.source, nullptr, nullptr}, Denormals::kKeep,
      [&]<class Line>(const Line line, Index first, const LineArrays arrays) {
        const Vec largest = line_largest(line, arrays.first);
        Vec winner(-kInfinity);
        Vec first_nan(-kInfinity);
        line.for_each([&](Index i, auto lanes) {
          const Vec value = load(arrays.first + i * line.stride, lanes);
          const Vec position = Line::only_inside(-Line::positions(i), lanes, -kInfinity);
          winner = xsimd::select(value == largest, xsimd::max(winner, position), winner);
          first_nan = xsimd::select(xsimd::isnan(value), xsimd::max(first_nan, position), first_nan);
        });
        first_nan = Line::largest(first_nan);
        float found[kLanes];
        store(found, xsimd::max(xsimd::select(first_nan > -kInfinity, first_nan, Line::largest(winner)),
                                Vec(1 - static_cast<float>(line.length))));
        for (Index i = 0; i < line.width; ++i) args.result[first + i] = static_cast<Index>(-found[i]);
      });
}

}  // namespace

void take(const Take& args, const void* source, void* result) {
  if (args.lines.inner == 0) return;
  const Pieces rows = Pieces::of(args.lines.outer * args.count, kSpan / (args.lines.inner + kLanes));
  with_size(args.element_size, [&]<class T>(T) {
    parallel_for(rows.count(), take_cycles(args), [&](Index task) RL_FLATTEN {
      for_each_pick(args, rows[task], {0, args.lines.inner},
                    [from = static_cast<const T*>(source), to = static_cast<T*>(result)](Index at, Index into,
                                                                                         auto count) {
                      if (count == 1) {
                        to[into] = from[at];
                      } else {
                        copy_elements(from + at, to + into, count);
                      }
                    });
    });
  });
}

void take_backward(const Take& args, const float* grad, float* source_grad) {
  if (args.count * args.lines.inner == 0) return;
  // A position may come twice, so no two tasks share a line.
  const Index threads = threads_for(take_cycles(args));
  const Pieces lines = Pieces::into(args.lines.outer, threads);
  const Pieces columns =
      Pieces::into(args.lines.inner, threads / std::max<Index>(lines.count(), 1), 4 * kMostLanes);
  parallel_for(lines.count() * columns.count(), take_cycles(args), [&](Index task) RL_FLATTEN {
    const Denormals kept(Denormals::kKeep);
    const Range own = lines[task / columns.count()];
    for_each_pick(args, {own.begin * args.count, own.end * args.count}, columns[task % columns.count()],
                  [=](Index at, Index from, auto count) {
                    for (Index i = 0; i < count; ++i) source_grad[at + i] += grad[from + i];
                  });
  });
}

void rank(const Rank& args) {
  // Up to these sizes, insertion and counting beat four passes over 256 counters.
  constexpr Index kMostInserted = 8;
  constexpr Index kMostCounted = 8 * kLanes;
  const Lines lines = args.lines;
  if (args.count == 0) return;
  if (args.count == 1 && args.descending && lines.length <= 1 << 24) {
    first_largest(args);
    return;
  }
  const Pieces groups = Pieces::of(lines.outer * lines.inner, kSpan / 16 / lines.length);
  parallel_for(groups.count(), lines.size() * std::min<Index>(2 + args.count, 20),
               [&args, lines, groups](Index task) {
                 const Scratch<std::uint64_t> memory(2 * lines.length + kLanes);
                 std::uint64_t* spare = memory.data() + lines.length + kLanes;
                 std::fill(spare - kLanes, spare, ~std::uint64_t{0});
                 const std::uint32_t flip = args.descending ? ~0U : 0;
                 for (Index number = groups[task].begin; number < groups[task].end; ++number) {
                   const Index line = lines.inner == 1 ? number : number / lines.inner;
                   const Index column = number - line * lines.inner;
                   const float* values = args.source + line * lines.length * lines.inner + column;
                   std::uint64_t* keys = memory.data();
                   make_keys(values, lines.length, lines.inner, flip, keys);
                   if (args.count <= kMostInserted) {
                     sort_first(keys, lines.length, args.count);
                   } else {
                     keys = lines.length <= kMostCounted ? sort_by_counting(keys, spare, lines.length)
                                                         : radix_sort(keys, spare, lines.length);
                   }
                   std::int64_t* result = args.result + line * args.count * lines.inner + column;
                   for (Index i = 0; i < args.count; ++i)
                     result[i * lines.inner] = static_cast<std::uint32_t>(keys[i]);
                 }
               });
}

}  // namespace rl::RL_ISA
