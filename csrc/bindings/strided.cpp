// Elementwise formulas and copies.
#include "bindings/strided.h"

#include <numpy/ndarraytypes.h>
#include <numpy/ufuncobject.h>

#include <numeric>

namespace rl::bindings {
namespace {

constexpr std::array<int, 5> kTypeNumbers = {NPY_BOOL, NPY_UINT8, NPY_INT64, NPY_FLOAT32, NPY_FLOAT64};

Element require_element(py::handle dtype) {
  const auto element = py::isinstance<py::dtype>(dtype) ? element_of(dtype.cast<py::dtype>()) : std::nullopt;
  if (!element) throw py::type_error("expected the dtype bool, uint8, int64, float32 or float64");
  return *element;
}

// NumPy's own inner loop for these element types, of which the last is the result's.
void find_loop(py::handle function, std::span<const Element> elements, Step& step) {
  if (!py::isinstance(function, py::module_::import("numpy").attr("ufunc")))
    throw py::type_error("expected a ufunc");
  const auto& ufunc = *reinterpret_cast<const PyUFuncObject*>(function.ptr());
  // The power of integers reports a negative exponent through Python, which no other thread can do.
  const bool may_raise = std::string_view(ufunc.name) == "power" && elements.back() < Element::kFloat32;
  const bool suits = ufunc.core_enabled == 0 && ufunc.nout == 1 &&
                     std::cmp_equal(ufunc.nargs, elements.size()) && !may_raise;
  for (Index i = 0; suits && i < ufunc.ntypes; ++i) {
    const std::span types(ufunc.types + i * ufunc.nargs, elements.size());
    if (ufunc.functions[i] != nullptr && std::ranges::equal(types, elements, [](char type, Element element) {
          return type == kTypeNumbers[static_cast<int>(element)];
        })) {
      step.loop = ufunc.functions[i];
      step.context = ufunc.data != nullptr ? ufunc.data[i] : nullptr;
      if (elements.back() >= Element::kFloat32 && elements.front() == elements.back()) {
        step.kind = static_cast<Step::Kind>(std::ranges::find(Step::kArithmetic, ufunc.name) -
                                            Step::kArithmetic.begin());
      }
      return;
    }
  }
  throw py::type_error(std::string(ufunc.name) + " has no loop for these dtypes");
}

// The checked steps of a formula.
struct Program {
  std::vector<Element> elements;  // of the inputs, then of the steps
  std::vector<Step> steps;
  double cycles;
  py::tuple functions;  // which own the loops

  Program(const py::tuple& inputs, py::tuple step_tuples, double step_cycles)
      : cycles(std::clamp(step_cycles, 0.0, 1e3)), functions(std::move(step_tuples)) {
    if (inputs.empty() || inputs.size() > kMostInputs || functions.size() > kMostSteps ||
        (functions.empty() && inputs.size() > 1) || std::isnan(cycles)) {
      throw py::value_error("a formula has too few or too many inputs or steps");
    }
    for (const py::handle dtype : inputs) elements.push_back(require_element(dtype));
    for (const py::handle step : functions) add(as_tuple(step, 3, "a step"));
  }

  void add(const py::tuple& fields) {
    Step step{.result = require_element(item(fields, 2))};
    std::vector<Element> used;
    for (const py::handle number : item(fields, 1)) {
      if (used.size() == step.arguments.size()) throw py::value_error("a step has at most 3 arguments");
      const Index argument = in_range(number, 0, static_cast<Index>(elements.size()) - 1, "an argument");
      step.argument_elements[step.argument_count] = elements[argument];
      step.arguments[step.argument_count++] = static_cast<int>(argument);
      used.push_back(elements[argument]);
    }
    if (py::isinstance<py::str>(item(fields, 0))) {
      const bool converts =
          named<bool, 2>(item(fields, 0).cast<std::string>(), {"select", "convert"}, "step");
      const bool fits = converts
                            ? used.size() == 1 && (step.result >= Element::kFloat32 ||
                                                   (step.result == Element::kInt64 && size_of(used[0]) == 1))
                            : used == std::vector{Element::kBool, step.result, step.result};
      if (!fits) throw py::type_error("a step cannot take these dtypes");
      step.kind = converts ? Step::kConvert : Step::kSelect;
    } else {
      used.push_back(step.result);
      find_loop(item(fields, 0), used, step);
    }
    steps.push_back(step);
    elements.push_back(step.result);
  }
};

// The bytes from an array's lowest address to past its highest.
std::pair<const char*, const char*> extent_of(const py::array& array) {
  const char* low = static_cast<const char*>(array.data());
  const char* high = low + array.itemsize();
  for (py::ssize_t axis = 0; axis < array.ndim(); ++axis) {
    const py::ssize_t reach = (array.shape()[axis] - 1) * array.strides()[axis];
    (reach < 0 ? low : high) += reach;
  }
  return {low, high};
}

// Lays the operands over the result's axes in its memory order, merging the axes that all run on along.
// False if the result overlaps an input, or itself, in a way that the kernel cannot follow.
bool evaluate_into(const py::array& result, std::span<const py::array> arrays, std::span<const Step> steps,
                   double cycles) {
  if (result.size() == 0) return true;
  const std::size_t count = arrays.size();
  std::array<Strided, kMostInputs + 1> operands;
  const auto array_at = [&](std::size_t i) -> const py::array& { return i < count ? arrays[i] : result; };
  for (std::size_t i = 0; i <= count; ++i) {
    operands[i] = {static_cast<char*>(const_cast<void*>(array_at(i).data())),
                   element_of(array_at(i).dtype()).value_or(Element{})};
  }
  Formula formula{
      .axes = 0, .shape = {1}, .inputs = {operands.data(), count}, .steps = steps, .step_cycles = cycles};
  const AxisOrder order = AxisOrder::of(result);
  for (const int axis : std::span(order.axes.data(), order.count)) {
    if (result.shape()[axis] == 1) continue;
    if (result.strides()[axis] == 0) return false;
    const int at = formula.axes;
    bool merges = at > 0;
    for (std::size_t i = 0; i <= count; ++i) {
      const py::ssize_t own = axis - result.ndim() + array_at(i).ndim();
      PerAxis& strides = operands[i].strides;
      strides[at] = own >= 0 && array_at(i).shape()[own] > 1 ? array_at(i).strides()[own] : 0;
      merges = merges && strides[at] == strides[at - 1] * formula.shape[at - 1];
    }
    if (merges) {
      formula.shape[at - 1] *= result.shape()[axis];
      for (Strided& operand : operands) operand.strides[at] = 0;
    } else {
      formula.shape[formula.axes++] = result.shape()[axis];
    }
  }
  formula.axes = std::max(formula.axes, 1);
  formula.result = operands[count];
  const auto [low, high] = extent_of(result);
  for (std::size_t i = 0; i < count; ++i) {
    const auto [other_low, other_high] = extent_of(arrays[i]);
    const bool identical = operands[i].data == formula.result.data &&
                           operands[i].strides == formula.result.strides &&
                           operands[i].element == formula.result.element;
    if (low < other_high && other_low < high && !identical) return false;
  }
  run(result.size(), [&](const Kernels& k) { k.evaluate(formula); });
  return true;
}

// Widens `shape`, whose last `count` places are in use, to take `array` too. False if they do not broadcast.
bool broadcast(const py::array& array, std::array<py::ssize_t, kMostAxes>& shape, py::ssize_t& count) {
  count = std::max(count, array.ndim());
  for (py::ssize_t axis = 0; axis < array.ndim(); ++axis) {
    py::ssize_t& size = shape[kMostAxes - array.ndim() + axis];
    if (size == 1) size = array.shape()[axis];
    if (array.shape()[axis] != size && array.shape()[axis] != 1) return false;
  }
  return true;
}

py::object evaluate(const Program& program, const py::tuple& operands, py::handle out) {
  const std::size_t count = operands.size();
  if (count + program.steps.size() != program.elements.size())
    throw py::value_error("the formula takes another number of inputs");
  std::vector<py::array> arrays;
  arrays.reserve(count);
  std::array<py::ssize_t, kMostAxes> sizes{};
  sizes.fill(1);
  py::ssize_t rank = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const py::array& array = arrays.emplace_back(as_array(item(operands, static_cast<Index>(i))));
    if (!is_plain(array) || element_of(array.dtype()) != program.elements[i] ||
        !broadcast(array, sizes, rank))
      return py::none();
  }
  if (!out.is_none()) {
    const py::array result = as_array(out);
    const bool done = is_plain(result) && result.writeable() &&
                      element_of(result.dtype()) == program.elements.back() &&
                      broadcast(result, sizes, rank) && same(shape_of(result), Shape(sizes).last(rank)) &&
                      evaluate_into(result, arrays, program.steps, program.cycles);
    return done ? py::object(result) : py::none();
  }
  // The result is laid out as the first input that repeats nothing.
  const Shape shape = Shape(sizes).last(rank);
  const auto model = std::ranges::find_if(arrays, [&](const py::array& array) {
    return same(shape_of(array), shape) && std::ranges::count(Shape(array.strides(), rank), 0) == 0;
  });
  py::array result = empty_array(shape, program.elements.back(),
                                 model == arrays.end() ? AxisOrder::row_major(rank) : AxisOrder::of(*model));
  evaluate_into(result, arrays, program.steps, program.cycles);
  return result;
}

py::object empty(const py::tuple& size_tuple, const py::dtype& dtype, py::handle model) {
  const auto element = element_of(dtype);
  if (!element || size_tuple.size() > kMostAxes)
    return py::module_::import("numpy").attr("empty")(size_tuple, dtype);
  std::vector<py::ssize_t> shape;
  for (const py::handle size : size_tuple) shape.push_back(in_range(size, 0, PY_SSIZE_T_MAX, "a size"));
  const bool follows = !model.is_none() && shape_of(model).size() == shape.size();
  return empty_array(shape, *element,
                     follows ? AxisOrder::of(as_array(model)) : AxisOrder::row_major(shape.size()));
}

}  // namespace

std::optional<Element> element_of(const py::dtype& dtype) {
  const auto* const found = std::ranges::find(kTypeNumbers.data(), kTypeNumbers.data() + kTypeNumbers.size(),
                                              dtype.num() == NPY_LONGLONG ? NPY_INT64 : dtype.num());
  const auto number = static_cast<std::size_t>(found - kTypeNumbers.data());
  if (number == kTypeNumbers.size() || dtype.byteorder() == NPY_OPPBYTE) return std::nullopt;
  return static_cast<Element>(number);
}

py::dtype dtype_of(Element element) { return py::dtype(kTypeNumbers[static_cast<int>(element)]); }

AxisOrder AxisOrder::row_major(std::size_t count) {
  AxisOrder order{.count = static_cast<int>(count)};
  for (int i = 0; i < order.count; ++i) order.axes[i] = order.count - 1 - i;
  return order;
}

AxisOrder AxisOrder::of(const py::array& array) {
  AxisOrder order = row_major(array.ndim());
  const bool repeats = std::ranges::count(Shape(array.strides(), array.ndim()), 0) > 0;
  if ((array.flags() & py::array::c_style) != 0 || repeats) return order;
  const auto step = [&](int axis) { return std::abs(array.strides()[axis]); };
  std::stable_sort(order.axes.begin(), order.axes.begin() + order.count,
                   [&](int a, int b) { return step(a) < step(b); });
  return order;
}

bool is_plain(const py::array& array) {
  return element_of(array.dtype()) && array.ndim() <= kMostAxes && (array.flags() & NPY_ARRAY_ALIGNED) != 0;
}

py::array empty_array(Shape shape, Element element, const AxisOrder& order) {
  if (room_for(shape) > 0x1p59) throw std::bad_alloc();
  std::array<py::ssize_t, kMostAxes> strides{};
  py::ssize_t bytes = size_of(element);
  for (const int axis : std::span(order.axes.data(), order.count)) {
    strides[axis] = bytes;
    bytes *= shape[axis];
  }
  return pooled_array(dtype_of(element), shape, strides.data(), bytes);
}

void copy_array(const py::array& from, const py::array& to) {
  if (!is_plain(from)) {
    to[py::ellipsis()] = from;
    return;
  }
  const Step conversion{.kind = Step::kConvert,
                        .result = element_of(to.dtype()).value_or(Element{}),
                        .argument_count = 1,
                        .argument_elements = {element_of(from.dtype()).value_or(Element{})}};
  evaluate_into(to, {&from, 1}, {&conversion, element_of(from.dtype()) == conversion.result ? 0U : 1U}, 0);
}

py::array dense_array(const py::array& array, const AxisOrder& order) {
  bool dense = true;
  py::ssize_t bytes = array.itemsize();
  for (const int axis : std::span(order.axes.data(), order.count)) {
    dense = dense && (array.shape()[axis] <= 1 || array.strides()[axis] == bytes);
    bytes *= array.shape()[axis];
  }
  if (dense) return array;
  py::array copy = empty_array(shape_of(array), element_of(array.dtype()).value_or(Element{}), order);
  copy_array(array, copy);
  return copy;
}

void bind_formulas(py::module_& module) {
  py::class_<Program>(module, "Program").def(py::init<const py::tuple&, py::tuple, double>());
  module.def("evaluate", evaluate);
  module.def("empty", empty);
}

}  // namespace rl::bindings
