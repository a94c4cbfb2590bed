// One step of a formula, on one block of dense elements.
#pragma once

#include <optional>

#include "kernels/array_api.h"

namespace rl::RL_ISA {

// `operands` are the step's arguments, then its result, which may be one of them.
using StepLoop = void (*)(const Step& step, char** operands, Index count);

StepLoop loop_for(const Step& step);

// The single step that does the work of a whole formula of two, if there is one. Apart, the first would
// only read memory and the second only write it.
std::optional<Step> as_one_step(std::span<const Step> steps, int inputs);

// Arithmetic of two arguments: dense rows and, for each, one value `step` after the one before.
using ByRows = void (*)(const Matrix& rows, const float* values, Index step, float* result);

ByRows by_rows(Step::Kind kind, bool values_first);

}  // namespace rl::RL_ISA
