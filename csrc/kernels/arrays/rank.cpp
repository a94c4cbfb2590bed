// The positions that sort an array along one axis.
#include <algorithm>

#include "kernels/entries.h"
#include "kernels/lines.h"
#include "runtime/parallel.h"

namespace rl::RL_ISA {
namespace {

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

constexpr Index kMostSideBySide = 3 * kLanes;
static_assert(kMostSideBySide <= kShortLine);

// Short lines, one in each lane: a value's place is the number of those that come before it.
void count_side_by_side(const Rank& args) {
  const Lines lines = args.lines;
  const std::uint32_t flip = (args.descending ? ~0U : 0) ^ 1U << 31;  // and so to signed order
  for_all_lines(
      lines, {args.source, nullptr, nullptr}, Denormals::kKeep,
      [&](const auto bundle, Index first, const LineArrays arrays) {
        SignedBits keys[kMostSideBySide];
        for (Index i = 0; i < lines.length; ++i) {
          float values[kLanes];
          std::uint32_t bits[kLanes];
          store(values, load(arrays.first + i * bundle.stride, bundle.width));
          for (Index lane = 0; lane < kLanes; ++lane) bits[lane] = sort_key(values[lane]) ^ flip;
          keys[i] = xsimd::bitwise_cast<std::int32_t>(Bits::load_unaligned(bits));
        }
        const Index column = lines.inner == 1 ? 0 : first % lines.inner;
        std::int64_t* const result = args.result + (first - column) * args.count + column;
        const Index apart = lines.inner == 1 ? args.count : 1;
        std::int64_t unwanted = 0;
        for (Index i = 0; i < lines.length; ++i) {
          SignedBits before(static_cast<std::int32_t>(i));
          for (Index j = 0; j < i; ++j) before = xsimd::decr_if(before, keys[j] > keys[i]);
          for (Index j = i + 1; j < lines.length; ++j) before = xsimd::incr_if(before, keys[j] < keys[i]);
          std::int32_t places[kLanes];
          before.store_unaligned(places);
          for (Index lane = 0; lane < bundle.width; ++lane)
            *(places[lane] < args.count ? result + lane * apart + places[lane] * lines.inner : &unwanted) = i;
        }
      });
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
  if (lines.length <= std::min(kMostSideBySide, kMostInserted * args.count)) {
    count_side_by_side(args);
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
