// Visiting the lines along one axis of an array with full vectors, however short they are.
#pragma once

#include <limits>

#include "kernels/array_api.h"
#include "kernels/transpose.h"
#include "kernels/tuning.h"
#include "runtime/parallel.h"
#include "runtime/pool.h"

namespace rl::RL_ISA {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// One line, with the lanes along it. What belongs to the line stands in every lane.
struct OneLine {
  static constexpr Index width = 1;
  static constexpr Index stride = 1;
  Index length;

  // Calls `visit(position, lanes)`; the vector lies at `position * stride`.
  template <class Visit>
  RL_INLINE void for_each(Visit visit) const {
    for_each_vector(length, visit);
  }
  static RL_INLINE Vec per_position(const float* values, Index lanes) { return load(values, lanes); }
  static RL_INLINE Vec positions(Index first) {
    return xsimd::to_float(xsimd::bitwise_cast<std::int32_t>(lane_numbers())) + static_cast<float>(first);
  }
  static RL_INLINE Vec per_line(const float* values) { return {*values}; }
  static RL_INLINE Vec only_inside(Vec values, Index lanes, float rest) {
    return keep_first(values, lanes, rest);
  }
  static RL_INLINE Vec sum(Vec partial) { return {xsimd::reduce_add(partial)}; }
  static RL_INLINE Vec largest(Vec partial) { return {xsimd::reduce_max(partial)}; }
};

// `width` lines side by side, one in each lane.
struct LineBundle {
  Index width;
  Index stride;
  Index length;

  template <class Visit>
  RL_INLINE void for_each(Visit visit) const {
    for (Index i = 0; i < length; ++i) visit(i, width);
  }
  static RL_INLINE Vec per_position(const float* values, Index) { return {*values}; }
  static RL_INLINE Vec positions(Index first) { return {static_cast<float>(first)}; }
  static RL_INLINE Vec per_line(const float* values) { return load(values); }
  static RL_INLINE Vec only_inside(Vec values, Index, float) { return values; }
  static RL_INLINE Vec sum(Vec partial) { return partial; }
  static RL_INLINE Vec largest(Vec partial) { return partial; }
};

// The sum of `term(position, lanes)` along each line. Short runs keep the rounding of a long line small.
template <class Line, class Term>
RL_INLINE Vec line_sum(const Line& line, Term term) {
  constexpr Index kRun = 64;
  Vec total(0.0F);
  Vec run(0.0F);
  Index terms = 0;
  line.for_each([&](Index i, auto lanes) {
    run += Line::only_inside(term(i, lanes), lanes, 0);
    if (++terms % kRun == 0) total += std::exchange(run, Vec(0.0F));
  });
  return Line::sum(total + run);
}

// The largest of each line. With a NaN, it is any of the line's values.
template <class Line>
RL_INLINE Vec line_largest(const Line& line, const float* x) {
  Vec best(-kInfinity);
  line.for_each([&](Index i, auto lanes) {
    best = xsimd::max(best, Line::only_inside(load(x + i * line.stride, lanes), lanes, -kInfinity));
  });
  return Line::largest(best);
}

// Arrays of one shape; the last two may be null.
struct LineArrays {
  const float* first;
  const float* second;
  float* result;

  [[nodiscard]] LineArrays from(Index offset) const {
    return {first + offset, second != nullptr ? second + offset : nullptr,
            result != nullptr ? result + offset : nullptr};
  }
};

inline Index line_cycles(const Lines& lines) {
  return 20 * lines.size() / kLanes + 8 * lines.outer * lines.inner;
}
inline Pieces line_pieces(const Lines& lines) {
  const Index floats = std::clamp(lines.size() / (2 * kTasks), kSpan / 8, 2 * kSpan);
  return Pieces::of(lines.outer * lines.inner, floats / std::max<Index>(lines.length, 1),
                    lines.inner > 1 || lines.length <= kShortLine ? kLanes : 1);
}

// Transposes a dense matrix of which one side is kLanes, and the other at most kShuffledLine.
class Shuffler {
 public:
  Shuffler(Index rows, Index columns) : count_(rows * columns / kLanes) {
    for (Index row = 0; row < rows && count_ <= kShuffledLine; ++row) {
      for (Index column = 0; column < columns; ++column)
        sources_[column * rows + row] = static_cast<std::uint32_t>(row * columns + column);
    }
  }

  RL_INLINE void transpose(const float* from, float* to) const {
    for (Index i = 0; i < count_; ++i) {
      const Bits sources = Bits::load_unaligned(sources_.data() + i * kLanes);
      const Bits lanes = sources & Bits(kLanes - 1);
      Vec picked = xsimd::swizzle(load(from), lanes);
      for (Index j = 1; j < count_; ++j) {
        const auto is_there =
            xsimd::bitwise_cast<std::int32_t>(sources) >= static_cast<std::int32_t>(j * kLanes);
        picked = xsimd::select(xsimd::batch_bool_cast<float>(is_there),
                               xsimd::swizzle(load(from + j * kLanes), lanes), picked);
      }
      store(to + i * kLanes, picked);
    }
  }

 private:
  Index count_;  // of vectors
  std::array<std::uint32_t, kShuffledLine * kLanes> sources_{};
};

// Calls `body(line, number of its first line, arrays from there on)` so that these lines are covered.
template <class Body>
RL_INLINE void for_each_line(const Lines& lines, Range numbers, const LineArrays& arrays, Body body) {
  const Index length = lines.length;
  if (lines.inner == 1 && length > (arrays.second != nullptr ? kShortPairedLine : kShortLine)) {
    for (Index i = numbers.begin; i < numbers.end; ++i) body(OneLine{length}, i, arrays.from(i * length));
    return;
  }
  // Short rows are turned, so that they too stand side by side.
  const bool turns = lines.inner == 1;
  const Scratch<> memory(turns ? 3 * length * kLanes : 0);
  float* const turned = memory.data();
  const Shuffler into_lanes(kLanes, turns ? length : 0);
  const Shuffler into_rows(turns ? length : 0, kLanes);
  for (Index i = numbers.begin, width = 0; i < numbers.end; i += width) {
    const Index column = turns ? 0 : i % lines.inner;
    width = std::min({kLanes, numbers.end - i, turns ? kLanes : lines.inner - column});
    const LineArrays own = arrays.from((i - column) * length + column);
    const bool shuffles = turns && length <= kShuffledLine && width == kLanes;
    const auto turn = [&](const float* rows, Index place) -> const float* {
      if (rows == nullptr) return nullptr;
      float* const lanes = turned + place * length * kLanes;
      if (shuffles) {
        into_lanes.transpose(rows, lanes);
      } else {
        transpose_into({rows, width, length, length}, lanes, kLanes);
      }
      return lanes;
    };
    body(LineBundle{width, turns ? kLanes : lines.inner, length}, i,
         turns ? LineArrays{turn(own.first, 1), turn(own.second, 2), own.result != nullptr ? turned : nullptr}
               : own);
    if (!turns || own.result == nullptr) continue;
    if (shuffles) {
      into_rows.transpose(turned, own.result);
    } else {
      transpose_into({turned, length, width, kLanes}, own.result, length);
    }
  }
}

template <class Body>
void for_all_lines(const Lines& lines, const LineArrays& arrays, Denormals::Mode mode, Body body) {
  if (lines.size() == 0) return;
  const Pieces pieces = line_pieces(lines);
  parallel_for(pieces.count(), line_cycles(lines), [&](Index task) RL_FLATTEN {
    const Denormals denormals(mode);
    for_each_line(lines, pieces[task], arrays, body);
  });
}

}  // namespace rl::RL_ISA
