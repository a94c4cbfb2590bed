#include "bindings/arrays.h"

namespace rl::bindings {
namespace {

struct Rule {
  OptimizerStep step;
  std::size_t states;    // arrays in a slot
  std::size_t required;  // of those
};

Rule read_rule(std::string_view name, py::handle settings) {
  const py::tuple fields = as_tuple(settings, name == "adam" ? 7 : 6, "the settings");
  const auto number = [&](Index i) { return to_double(item(fields, i)); };
  OptimizerStep step{.rate = number(0), .weight_decay = number(1), .maximize = to_bool(item(fields, 2))};
  if (name == "sgd") {
    step.momentum = number(3);
    step.dampening = number(4);
    step.nesterov = to_bool(item(fields, 5));
    return {step, 1, 0};
  }
  if (name == "adam") {
    step.rule = OptimizerStep::kAdam;
    step.momentum = number(3);
    step.square_decay = number(4);
    step.eps = number(5);
    step.decoupled_decay = to_bool(item(fields, 6));
    return {step, 3, 2};
  }
  if (name != "rmsprop") throw py::value_error("no optimizer rule '" + std::string(name) + "'");
  step.rule = OptimizerStep::kRmsprop;
  step.square_decay = number(3);
  step.eps = number(4);
  step.momentum = number(5);
  return {step, 3, 1};
}

// Everything is checked before anything changes.
void optimizer_step(std::string_view name, py::handle settings, const py::list& slot_list) {
  Rule rule = read_rule(name, settings);
  const std::size_t count = slot_list.size();
  std::vector<OptimizerSlot> slots;
  std::vector<Floats> grads;
  std::vector<Updated> updated;
  std::vector<float*> counters;
  slots.reserve(count);
  grads.reserve(count);
  updated.reserve(count * (2 + rule.states));
  counters.reserve(count);
  Index values = 0;
  for (const py::handle entry : slot_list) {
    const py::tuple fields = as_tuple(entry, 3 + rule.states, "a slot");
    const py::array parameter = as_array(item(fields, 0));
    const Shape shape(parameter.shape(), parameter.ndim());
    OptimizerSlot& slot = slots.emplace_back();
    slot.size = parameter.size();
    slot.grad = grads.emplace_back(Floats::shaped(item(fields, 1), shape, "a gradient")).data();
    slot.parameter = updated.emplace_back(parameter, shape, "a parameter").data();
    for (std::size_t i = 0; i < rule.states; ++i) {
      const py::handle state = item(fields, static_cast<Index>(3 + i));
      if (state.is_none() && i < rule.required) throw py::value_error("the optimizer's state is incomplete");
      if (!state.is_none())
        slot.state[i] = updated.emplace_back(state, shape, "the optimizer's state").data();
    }
    if (rule.required > 0) {
      const py::array step = as_array(item(fields, 2));
      if (step.size() != 1) throw py::value_error("the step count must be one number");
      counters.push_back(
          updated.emplace_back(step, Shape(step.shape(), step.ndim()), "the step count").data());
      slot.step = *counters.back() + 1.0;
    }
    values += slot.size;
  }
  rule.step.slots = slots;
  run(values, [&](const Kernels& k) { k.optimizer_step(rule.step); });
  for (float* counter : counters) *counter += 1;
  for (const Updated& array : updated) array.write_back();
}

}  // namespace

void bind_optimizers(py::module_& module) { module.def("optimizer_step", optimizer_step); }

}  // namespace rl::bindings
