// Elementwise formulas over strided arrays. Each block of elements is made dense, goes through all
// steps while it is in cache, and is put in its place.
#include <algorithm>

#include "kernels/arrays/moves.h"
#include "kernels/arrays/steps.h"
#include "kernels/entries.h"
#include "kernels/tuning.h"
#include "runtime/parallel.h"

namespace rl::RL_ISA {
namespace {

// A copy that only swaps the two fastest axes.
bool try_transpose(const Formula& formula) {
  if (!formula.steps.empty() || formula.result.element != Element::kFloat32 || formula.axes < 2) return false;
  Formula swapped = formula;
  Strided source = formula.inputs[0];
  std::swap(swapped.shape[0], swapped.shape[1]);
  std::swap(source.strides[0], source.strides[1]);
  if (!is_dense(swapped, source) || !is_dense(formula, formula.result)) return false;
  Index count = 1;
  for (int axis = 2; axis < formula.axes; ++axis) count *= formula.shape[axis];
  transpose(reinterpret_cast<const float*>(source.data), reinterpret_cast<float*>(formula.result.data), count,
            formula.shape[0], formula.shape[1]);
  return true;
}

// A stretch is the fewest of the fastest axes that hold kShortestStretch elements. Blocks stay inside one,
// so an operand needs to be regular only that far.
struct Stretch {
  int axes = 0;
  Index size = 1;
  Index period = 1;  // its size without the last axis

  explicit Stretch(const Formula& formula) {
    while (axes == 0 || (axes < formula.axes && size < kShortestStretch))
      period = std::exchange(size, size * formula.shape[axes++]);
  }
};

// How an operand's part of a stretch gets to be dense.
enum class Access : std::uint8_t {
  kInPlace,
  kRepeated,  // one period and a block are written out, and serve until the stretch's values change
  kCopied,    // block by block
};

Access access_to(const Formula& formula, const Strided& array, const Stretch& stretch) {
  if (is_dense(formula, array, stretch.axes)) return Access::kInPlace;
  return array.strides[stretch.axes - 1] == 0 ? Access::kRepeated : Access::kCopied;
}

class Evaluation {
 public:
  explicit Evaluation(const Formula& formula)
      : formula_(formula),
        stretch_(formula),
        inputs_(std::ssize(formula.inputs)),
        last_(inputs_ + std::ssize(formula.steps) - 1),
        result_in_place_(last_ >= inputs_ && is_dense(formula, formula.result, stretch_.axes)) {
    for (Index i = 0; i < inputs_; ++i) access_[i] = access_to(formula, formula.inputs[i], stretch_);
    for (std::size_t i = 0; i < formula.steps.size(); ++i) loops_[i] = loop_for(formula.steps[i]);
  }

  void run(Range span) const {
    // Off a round stride, for the cache.
    const Index room = round_up(kFormulaBlock + stretch_.period, kMostLanes) * Index{sizeof(double)} + 64;
    const Scratch<char> memory((last_ + 1) * room);
    std::array<char*, kMostInputs> starts{};
    std::array<char*, kMostInputs + kMostSteps> values;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (Index first = span.begin / stretch_.size * stretch_.size; first < span.end; first += stretch_.size) {
      const PerAxis at = coordinates_of(formula_, first);
      for (Index i = 0; i < inputs_; ++i) {
        char* start = address_of(formula_, formula_.inputs[i], at);
        if (std::exchange(starts[i], start) == start || access_[i] != Access::kRepeated) continue;
        read_block(formula_, formula_.inputs[i],
                   {first, first + std::min(stretch_.size, stretch_.period + kFormulaBlock)},
                   memory.data() + i * room);
      }
      char* const result = address_of(formula_, formula_.result, at);
      const Index end = std::min(first + stretch_.size, span.end);
      for (Index begin = std::max(first, span.begin); begin < end; begin += kFormulaBlock) {
        const Range range{begin, std::min(begin + kFormulaBlock, end)};
        for (Index i = 0; i <= last_; ++i) values[i] = memory.data() + i * room;
        for (Index i = 0; i < inputs_; ++i) {
          const Index size = size_of(formula_.inputs[i].element);
          if (access_[i] == Access::kInPlace) {
            values[i] = starts[i] + (begin - first) * size;
          } else if (access_[i] == Access::kCopied) {
            read_block(formula_, formula_.inputs[i], range, values[i]);
          } else if (stretch_.period > 1) {
            values[i] += (begin - first) % stretch_.period * size;
          }
        }
        if (result_in_place_) values[last_] = result + (begin - first) * size_of(formula_.result.element);
        run_steps(values.data(), range.size());
        if (!result_in_place_) write_block(formula_, range, values[last_]);
      }
    }
  }

 private:
  // `values` has the block of each input, then of each step.
  void run_steps(char* const* values, Index count) const {
    for (Index i = inputs_; i <= last_; ++i) {
      const Step& step = formula_.steps[i - inputs_];
      std::array operands = {values[step.arguments[0]], values[step.arguments[1]], values[step.arguments[2]],
                             values[i]};
      operands[step.argument_count] = values[i];
      loops_[i - inputs_](step, operands.data(), count);
    }
  }

  const Formula& formula_;
  Stretch stretch_;
  Index inputs_;
  Index last_;
  bool result_in_place_;
  std::array<Access, kMostInputs> access_{};
  std::array<StepLoop, kMostSteps> loops_{};
};

// One step of arithmetic between dense floats and a value per row, which then needs no repeating.
struct RowLoop {
  const Strided* dense;
  const Strided* column;
  ByRows run;
};

std::optional<RowLoop> row_loop_for(const Formula& formula) {
  if (formula.steps.size() != 1 || formula.shape[0] < kLanes || !is_dense(formula, formula.result)) return {};
  const Step& step = formula.steps[0];
  if (step.kind > Step::kMinimum || step.result != Element::kFloat32) return {};
  for (const int side : {1, 0}) {
    const Strided& dense = formula.inputs[step.arguments[1 - side]];
    const Strided& column = formula.inputs[step.arguments[side]];
    if (is_dense(formula, dense) && column.strides[0] == 0)
      return RowLoop{&dense, &column, by_rows(step.kind, side == 0)};
  }
  return {};
}

void run_by_rows(const Formula& formula, const RowLoop& loop, Range span) {
  const float* dense = reinterpret_cast<const float*>(loop.dense->data) + span.begin;
  float* result = reinterpret_cast<float*>(formula.result.data) + span.begin;
  const Index down = loop.column->strides[1] / Index{sizeof(float)};
  for_each_rectangle(formula, *loop.column, span,
                     [&](const char* corner, Index done, Index rows, Index count) {
                       loop.run({dense + done, rows, count, count}, reinterpret_cast<const float*>(corner),
                                down, result + done);
                     });
}

Index cycles_of(const Formula& formula, Index size) {
  Index widest = 0;
  auto work = static_cast<Index>(static_cast<double>(size) * formula.step_cycles);
  const auto count_moves = [&](const Strided& array) {
    widest = std::max(widest, size_of(array.element));
    if (array.strides == PerAxis{} || is_dense(formula, array)) return;
    work += kStreamCycles * size / formula.shape[0] +
            (std::abs(array.strides[0]) > size_of(array.element) ? size : 0);
  };
  count_moves(formula.result);
  std::ranges::for_each(formula.inputs, count_moves);
  return std::max(work, pass_cycles(size * widest / Index{sizeof(float)}));
}

// One step needs no blocks if its arrays are dense or, for arithmetic, constant.
bool is_direct(const Formula& formula) {
  return formula.steps.size() == 1 && is_dense(formula, formula.result) &&
         std::ranges::all_of(formula.inputs, [&](const Strided& input) {
           return is_dense(formula, input) ||
                  (input.strides == PerAxis{} && formula.steps[0].is_arithmetic());
         });
}

void run_directly(const Formula& formula, Range span) {
  Step step = formula.steps[0];
  const auto start_of = [&](const Strided& array) { return array.data + span.begin * array.strides[0]; };
  std::array<char*, 4> operands{};
  for (int i = 0; i < step.argument_count; ++i) {
    const Strided& input = formula.inputs[step.arguments[i]];
    step.constant[i] = input.strides[0] == 0;
    operands[i] = start_of(input);
  }
  operands[step.argument_count] = start_of(formula.result);
  loop_for(step)(step, operands.data(), span.size());
}

}  // namespace

void evaluate(const Formula& given) {
  Formula formula = given;
  const std::optional<Step> fused = as_one_step(given.steps, static_cast<int>(given.inputs.size()));
  if (fused) formula.steps = {&*fused, 1};
  Index size = 1;
  for (int axis = 0; axis < formula.axes; ++axis) size *= formula.shape[axis];
  if (size == 0 || try_transpose(formula)) return;
  const Index cycles = cycles_of(formula, size);
  const Index threads = threads_for(cycles);
  const Pieces spans =
      Pieces::into(size, threads == 1 ? 1 : round_up(ceil_div(size, kLongestSpan), threads), 4 * kMostLanes);
  parallel_pass(spans.count(), cycles, [&](Index task) {
    const Denormals kept(Denormals::kKeep);
    const Index offset = spans[task].begin * size_of(formula.result.element);
    if (formula.steps.empty() && is_dense(formula, formula.result)) {
      read_block(formula, formula.inputs[0], spans[task], formula.result.data + offset);
    } else if (formula.steps.empty() && is_dense(formula, formula.inputs[0])) {
      write_block(formula, spans[task], formula.inputs[0].data + offset);
    } else if (is_direct(formula)) {
      run_directly(formula, spans[task]);
    } else if (const std::optional<RowLoop> row_loop = row_loop_for(formula)) {
      run_by_rows(formula, *row_loop, spans[task]);
    } else {
      Evaluation(formula).run(spans[task]);
    }
  });
}

}  // namespace rl::RL_ISA
