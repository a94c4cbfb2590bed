// Elementwise formulas over strided arrays. Each block of elements is made dense, goes through all
// steps while it is in cache, and is put in its place.
#include <algorithm>

#include "kernels/arrays/elements.h"
#include "kernels/entries.h"
#include "kernels/tuning.h"
#include "runtime/parallel.h"

namespace rl::RL_ISA {
namespace {

// Calls `visit(data, done, count)` for each run of `range` along the fastest axis.
template <class Visit>
RL_INLINE void for_each_run(const Formula& formula, const Strided& array, Range range, Visit visit) {
  const PerAxis shape = formula.shape;
  const PerAxis strides = array.strides;
  PerAxis at{};
  char* line = array.data;
  Index skipped = range.begin % shape[0];
  for (Index axis = 1, rest = range.begin / shape[0]; rest > 0; rest /= shape[axis++]) {
    at[axis] = rest % shape[axis];
    line += at[axis] * strides[axis];
  }
  Index row = at[1];
  for (Index done = 0;; skipped = 0) {
    const Index count = std::min(shape[0] - skipped, range.size() - done);
    visit(line + skipped * strides[0], done, count);
    done += count;
    if (done == range.size()) return;
    if (++row < shape[1]) {
      line += strides[1];
      continue;
    }
    line -= (shape[1] - 1) * strides[1];
    row = 0;
    int axis = 2;
    for (; ++at[axis] == shape[axis]; at[axis++] = 0) line -= (shape[axis] - 1) * strides[axis];
    line += strides[axis];
  }
}

template <class T>
RL_INLINE void fill_run(T value, T* to, Index count) {
  if constexpr (std::is_same_v<T, float>) {
    for_each_vector(count, [&](Index i, auto lanes) { store(to + i, Vec(value), lanes); });
  } else {
    std::fill_n(to, count, value);
  }
}

template <class T>
RL_FLATTEN void read(const Formula& formula, const Strided& array, Range range, T* block) {
  const Index step = array.strides[0] / Index{sizeof(T)};
  const auto each = [&](auto move) {
    for_each_run(formula, array, range, [&](const char* data, Index done, Index count) {
      move(reinterpret_cast<const T*>(data), block + done, count);
    });
  };
  if (step == 1) {
    each([](const T* from, T* to, Index count) { copy_elements(from, to, count); });
  } else if (step == 0) {
    each([](const T* from, T* to, Index count) { fill_run(*from, to, count); });
  } else if (step == -1) {
    each([](const T* from, T* __restrict to, Index count) {
      std::reverse_copy(from + 1 - count, from + 1, to);
    });
  } else {
    each([step](const T* from, T* to, Index count) {
      for (Index i = 0; i < count; ++i) to[i] = from[i * step];
    });
  }
}

template <class T>
RL_FLATTEN void write(const Formula& formula, Range range, const T* block) {
  const Index step = formula.result.strides[0] / Index{sizeof(T)};
  for_each_run(formula, formula.result, range, [&](char* data, Index done, Index count) {
    T* to = reinterpret_cast<T*>(data);
    if (step == 1) {
      copy_elements(block + done, to, count);
    } else {
      for (Index i = 0; i < count; ++i) to[i * step] = block[done + i];
    }
  });
}

template <class T>
void select(const std::uint8_t* condition, const T* yes, const T* no, T* result, Index count) {
  using Word = std::conditional_t<std::is_same_v<T, float>, std::int32_t, T>;
  for (Index i = 0; i < count; ++i) {
    const auto mask = static_cast<Word>(condition[i] != 0 ? -1 : 0);  // a branch would be mispredicted
    result[i] = std::bit_cast<T>(
        static_cast<Word>((std::bit_cast<Word>(yes[i]) & mask) | (std::bit_cast<Word>(no[i]) & ~mask)));
  }
}

// Where the current block of an input or a step lies.
struct Value {
  char* data;
  Element element;
};

void run_step(const Step& step, const Value* values, char* result, Index count) {
  std::array<char*, 4> operands{};
  std::array<std::ptrdiff_t, 4> strides{};
  for (int i = 0; i <= step.argument_count; ++i) {
    const Value value = i < step.argument_count ? values[step.arguments[i]] : Value{result, step.result};
    operands[i] = value.data;
    strides[i] = size_of(value.element);
  }
  if (step.kind == Step::kLoop) {
    const std::ptrdiff_t length = count;
    step.loop(operands.data(), &length, strides.data(), step.context);
  } else if (step.kind == Step::kSelect) {
    with_size(strides[1], [&]<class T>(T) {
      const auto typed = [&](int i) { return reinterpret_cast<T*>(operands[i]); };
      select(reinterpret_cast<const std::uint8_t*>(operands[0]), typed(1), typed(2), typed(3), count);
    });
  } else {
    with_type(values[step.arguments[0]].element, [&]<class From>(From) {
      with_type(step.result, [&]<class To>(To) {
        if constexpr (std::is_floating_point_v<To> || sizeof(From) == 1) {
          const auto* from = reinterpret_cast<const From*>(operands[0]);
          std::transform(from, from + count, reinterpret_cast<To*>(result),
                         [](From x) { return static_cast<To>(x); });
        }
      });
    });
  }
}

enum class Access : std::uint8_t { kDense, kConstant, kStrided };

Access access_to(const Formula& formula, const Strided& array) {
  bool dense = true;
  Index expected = size_of(array.element);
  for (int axis = 0; axis < formula.axes; expected *= formula.shape[axis++])
    dense &= array.strides[axis] == expected;
  if (dense) return Access::kDense;
  return array.strides == PerAxis{} ? Access::kConstant : Access::kStrided;
}

// A copy that only swaps the two fastest axes.
bool try_transpose(const Formula& formula) {
  if (!formula.steps.empty() || formula.result.element != Element::kFloat32 || formula.axes < 2) return false;
  Formula swapped = formula;
  Strided source = formula.inputs[0];
  std::swap(swapped.shape[0], swapped.shape[1]);
  std::swap(source.strides[0], source.strides[1]);
  if (access_to(swapped, source) != Access::kDense || access_to(formula, formula.result) != Access::kDense)
    return false;
  Index count = 1;
  for (int axis = 2; axis < formula.axes; ++axis) count *= formula.shape[axis];
  transpose(reinterpret_cast<const float*>(source.data), reinterpret_cast<float*>(formula.result.data), count,
            formula.shape[0], formula.shape[1]);
  return true;
}

void evaluate_span(const Formula& formula, Range span) {
  constexpr Index kBlockBytes = kFormulaBlock * sizeof(double) + 64;  // off a round stride, for the cache
  const auto inputs = static_cast<Index>(formula.inputs.size());
  const Index last = inputs + static_cast<Index>(formula.steps.size()) - 1;
  const Scratch<char> blocks((last + 1) * kBlockBytes);
  const bool dense_result = access_to(formula, formula.result) == Access::kDense;
  std::array<Access, kMostInputs> access{};
  for (Index i = 0; i < inputs; ++i) access[i] = access_to(formula, formula.inputs[i]);
  std::array<Value, kMostInputs + kMostSteps> values;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const Index block = last == 0 && dense_result ? span.size() : kFormulaBlock;
  // Blocks end with the runs of a long fastest axis, along which an input can then be read where it lies.
  const Index run =
      formula.axes > 1 && formula.shape[0] >= kFormulaBlock / 8 && last > 0 ? formula.shape[0] : 0;
  for (Range range{span.begin, span.begin}; range.end < span.end;) {
    const Index begin = range.end;
    range = {begin, std::min({begin + block, span.end, run > 0 ? (begin / run + 1) * run : span.end})};
    const auto in_place = [&](const Strided& array) { return array.data + begin * size_of(array.element); };
    for (Index i = 0; i <= last; ++i) {
      const bool is_result = i == last && dense_result;
      char* data = is_result ? in_place(formula.result) : blocks.data() + i * kBlockBytes;
      if (i >= inputs) {
        const Step& step = formula.steps[i - inputs];
        run_step(step, values.data(), data, range.size());
        values[i] = {data, step.result};
        continue;
      }
      const Strided& input = formula.inputs[i];
      if (access[i] == Access::kDense && !is_result) {
        data = in_place(input);
      } else if (run > 0 && input.strides[0] == size_of(input.element)) {
        for_each_run(formula, input, range, [&](char* start, Index, Index) { data = start; });
      } else if (access[i] == Access::kConstant && begin == span.begin) {
        with_size(size_of(input.element), [&]<class T>(T) {
          fill_run(*reinterpret_cast<T*>(input.data), reinterpret_cast<T*>(data),
                   std::min(block, span.size()));
        });
      } else if (access[i] != Access::kConstant) {
        with_size(size_of(input.element),
                  [&]<class T>(T) { read(formula, input, range, reinterpret_cast<T*>(data)); });
      }
      values[i] = {data, input.element};
    }
    if (dense_result) continue;
    with_size(size_of(formula.result.element),
              [&]<class T>(T) { write(formula, range, reinterpret_cast<T*>(values[last].data)); });
  }
}

}  // namespace

void evaluate(const Formula& formula) {
  Index size = 1;
  for (int axis = 0; axis < formula.axes; ++axis) size *= formula.shape[axis];
  if (size == 0 || try_transpose(formula)) return;
  Index cycles = static_cast<Index>(static_cast<double>(size) * formula.step_cycles);
  const auto count_moves = [&](const Strided& array) {
    const Access access = access_to(formula, array);
    if (access != Access::kConstant) cycles += stream_cycles(size * size_of(array.element) / 8);
    if (access != Access::kStrided) return;
    cycles += 2 * kStreamCycles * size / formula.shape[0] +
              (std::abs(array.strides[0]) > size_of(array.element) ? size : 0);
  };
  count_moves(formula.result);
  std::ranges::for_each(formula.inputs, count_moves);
  const Index shares =
      threads_for(cycles) == 1 ? 1 : std::max<Index>(Index{2} * threads_for(cycles), size / (4 * kSpan));
  const Pieces spans = Pieces::into(size, shares, 4 * kMostLanes);
  parallel_for(spans.count(), cycles, [&](Index task) {
    const Denormals kept(Denormals::kKeep);
    evaluate_span(formula, spans[task]);
  });
}

}  // namespace rl::RL_ISA
