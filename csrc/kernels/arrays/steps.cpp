#include "kernels/arrays/steps.h"

#include <algorithm>

#include "kernels/arrays/elements.h"

namespace rl::RL_ISA {
namespace {

// On vectors and on single values, with NumPy's rules for NaN.
template <Step::Kind Kind, class V>
RL_INLINE V calculate(V a, V b, V c = {}) {
  if constexpr (Kind == Step::kMultiplyAdd) return a * b + c;
  if constexpr (Kind == Step::kClip) return calculate<Step::kMinimum>(calculate<Step::kMaximum>(a, b), c);
  if constexpr (Kind == Step::kAdd) return a + b;
  if constexpr (Kind == Step::kSubtract) return a - b;
  if constexpr (Kind == Step::kMultiply) return a * b;
  if constexpr (Kind == Step::kDivide) return a / b;
  if constexpr (Kind == Step::kMaximum) return xsimd::select((a > b) || xsimd::isnan(a), a, b);
  if constexpr (Kind == Step::kMinimum) return xsimd::select((a < b) || xsimd::isnan(a), a, b);
  if constexpr (Kind == Step::kNegative) return a * V(-1);  // xsimd's own gives zero no sign
  if constexpr (Kind == Step::kAbsolute) return xsimd::abs(a);
  return xsimd::select(a > V(0), V(1), xsimd::select(a < V(0), V(-1), xsimd::abs(a)));
}

template <Step::Kind Kind, class T>
RL_FLATTEN void arithmetic(const Step& step, char** operands, Index count) {
  using Batch = xsimd::batch<T, Arch>;
  constexpr Index kSize = Batch::size;
  // A constant is read over and over from one vector of it.
  struct Argument {
    const T* values;
    Index mask;
  };
  T repeated[3][kSize];
  const auto argument = [&](int which) -> Argument {
    const T* values = reinterpret_cast<T*>(operands[which]);
    if (!step.constant[which]) return {values, -1};
    Batch(*values).store_unaligned(repeated[which]);
    return {repeated[which], 0};
  };
  const Argument a = argument(0);
  const Argument b = argument(step.argument_count / 2);
  const Argument c = argument(step.argument_count - 1);
  T* result = reinterpret_cast<T*>(operands[step.argument_count]);
  Index i = 0;
  if (a.mask != 0 && b.mask == 0 && c.mask == 0) {  // the usual case, with the numbers in registers
    const Batch second(*b.values);
    const Batch third(*c.values);
    for (; i + kSize <= count; i += kSize)
      calculate<Kind>(Batch::load_unaligned(a.values + i), second, third).store_unaligned(result + i);
  }
  for (; i + kSize <= count; i += kSize) {
    const auto at = [i](Argument x) { return Batch::load_unaligned(x.values + (i & x.mask)); };
    calculate<Kind>(at(a), at(b), at(c)).store_unaligned(result + i);
  }
  for (; i < count; ++i)
    result[i] = calculate<Kind>(a.values[i & a.mask], b.values[i & b.mask], c.values[i & c.mask]);
}

template <Step::Kind Kind, bool ValuesFirst>
RL_FLATTEN void arithmetic_by_rows(const Matrix& rows, const float* values, Index step, float* result) {
  const Index count = rows.columns;
  const float* from = rows.data;
  for (Index left = rows.rows; left > 0; --left, from += count, result += count, values += step) {
    const Vec value(*values);
    // Pieces end where the result's vectors do, since a store across two cache lines costs twice as much.
    const auto past =
        static_cast<Index>(reinterpret_cast<std::uintptr_t>(result) % sizeof(Vec) / sizeof(float));
    const auto compute = [&](Index i, auto lanes) {
      const Vec own = load(from + i, lanes);
      store(result + i, ValuesFirst ? calculate<Kind>(value, own) : calculate<Kind>(own, value), lanes);
    };
    const Index start = count >= 8 * kLanes ? (kLanes - past) % kLanes : 0;
    if (start > 0) compute(0, start);
    for_each_vector(count - start, [&](Index i, auto lanes) { compute(start + i, lanes); });
  }
}

template <class T>
void select(const Step&, char** operands, Index count) {
  using Word = std::conditional_t<std::is_same_v<T, float>, std::int32_t, T>;
  const auto* condition = reinterpret_cast<std::uint8_t*>(operands[0]);
  const T* yes = reinterpret_cast<T*>(operands[1]);
  const T* no = reinterpret_cast<T*>(operands[2]);
  T* result = reinterpret_cast<T*>(operands[3]);
  for (Index i = 0; i < count; ++i) {
    const auto mask = static_cast<Word>(condition[i] != 0 ? -1 : 0);  // a branch would be mispredicted
    result[i] = std::bit_cast<T>(
        static_cast<Word>((std::bit_cast<Word>(yes[i]) & mask) | (std::bit_cast<Word>(no[i]) & ~mask)));
  }
}

template <class From, class To>
void convert(const Step&, char** operands, Index count) {
  const From* from = reinterpret_cast<From*>(operands[0]);
  std::transform(from, from + count, reinterpret_cast<To*>(operands[1]),
                 [](From x) { return static_cast<To>(x); });
}

void call_numpy(const Step& step, char** operands, Index count) {
  std::array<std::ptrdiff_t, 4> strides{};
  for (int i = 0; i < step.argument_count; ++i) strides[i] = size_of(step.argument_elements[i]);
  strides[step.argument_count] = size_of(step.result);
  const std::ptrdiff_t length = count;
  step.loop(operands, &length, strides.data(), step.context);
}

}  // namespace

StepLoop loop_for(const Step& step) {
  StepLoop loop = call_numpy;
  if (step.kind == Step::kSelect) {
    with_size(size_of(step.result), [&]<class T>(T) { loop = select<T>; });
  } else if (step.kind == Step::kConvert) {
    with_type(step.argument_elements[0], [&]<class From>(From) {
      with_type(step.result, [&]<class To>(To) {
        if constexpr (std::is_floating_point_v<To> || sizeof(From) == 1) loop = convert<From, To>;
      });
    });
  } else if (step.kind != Step::kLoop) {
    with_float(step.result, [&]<class T>(T) {
      static constexpr auto kByKind = []<std::size_t... Kinds>(std::index_sequence<Kinds...>) {
        return std::array{arithmetic<static_cast<Step::Kind>(Kinds), T>...};
      }(std::make_index_sequence<Step::kArithmetic.size()>{});
      if (step.kind < Step::kLoop) {
        loop = kByKind[step.kind];
      } else {
        loop = step.kind == Step::kClip ? arithmetic<Step::kClip, T> : arithmetic<Step::kMultiplyAdd, T>;
      }
    });
  }
  return loop;
}

std::optional<Step> as_one_step(std::span<const Step> steps, int inputs) {
  if (steps.size() != 2) return {};
  const auto are = [&](Step::Kind first, Step::Kind second) {
    return steps[0].kind == first && steps[1].kind == second;
  };
  const auto [low, high] = std::minmax(steps[1].arguments[0], steps[1].arguments[1]);
  const bool clips = are(Step::kMaximum, Step::kMinimum);
  if (low >= inputs || high != inputs || !(clips || are(Step::kMultiply, Step::kAdd))) return {};
  return Step{clips ? Step::kClip : Step::kMultiplyAdd,
              steps[1].result,
              3,
              {steps[0].arguments[0], steps[0].arguments[1], low}};
}

ByRows by_rows(Step::Kind kind, bool values_first) {
  static constexpr auto kByKind = []<std::size_t... Kinds>(std::index_sequence<Kinds...>) {
    return std::array{std::array{arithmetic_by_rows<static_cast<Step::Kind>(Kinds), false>,
                                 arithmetic_by_rows<static_cast<Step::Kind>(Kinds), true>}...};
  }(std::make_index_sequence<Step::kMinimum + 1>{});
  return kByKind[kind][values_first ? 1 : 0];
}

}  // namespace rl::RL_ISA
