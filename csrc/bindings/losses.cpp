// Softmax and the losses.
#include "bindings/arrays.h"

namespace rl::bindings {
namespace {

enum class Reduction : std::uint8_t { kNone, kMean, kSum };

Reduction to_reduction(std::string_view name) {
  return named<Reduction, 3>(name, {"none", "mean", "sum"}, "reduction; use 'none', 'mean' or 'sum'");
}

py::tuple reduced(const Floats& losses, double value, const Floats& grad) {
  if (losses) return py::make_tuple(losses.object(), grad.object());
  const Floats scalar = Floats::empty({});
  *scalar.data() = static_cast<float>(value);
  return py::make_tuple(scalar.object(), grad.object());
}

// The lines along an axis of a dense array, in the order of its memory.
Lines lines_along(const Floats& x, Index axis) {
  if (axis < 0 || axis >= std::ssize(x.shape()))
    throw py::value_error("shape " + text(x.shape()) + " has no axis " + std::to_string(axis));
  const Index length = x.shape()[axis];
  if (x.size() == 0) return {0, length, 1};
  const Index inner = length > 1 ? x.stride(axis) : 1;
  return {x.size() / (length * inner), length, inner};
}

py::object softmax_forward(py::handle x_array, Index axis, bool log) {
  const Floats x = Floats::dense_as_it_lies(x_array);
  const Lines lines = lines_along(x, axis);
  const Floats result = Floats::empty(x.shape(), x.nearest_layout());
  run(x.size(), [&](const Kernels& k) { k.softmax_forward(lines, x.data(), log, result.data()); });
  return result.object();
}

py::object softmax_backward(py::handle result_array, py::handle grad_array, Index axis, bool log) {
  const Floats result = Floats::dense_as_it_lies(result_array);
  const Lines lines = lines_along(result, axis);
  const Floats grad = Floats::shaped(grad_array, result.shape(), "the gradient", result.nearest_layout());
  const Floats x_grad = Floats::empty(result.shape(), result.nearest_layout());
  run(result.size(),
      [&](const Kernels& k) { k.softmax_backward(lines, result.data(), grad.data(), log, x_grad.data()); });
  return x_grad.object();
}

void check_probabilities(const Floats& values, const char* what, bool allow_nan) {
  const auto outside = [=](float value) {
    return (value < 0) | (value > 1) | (!allow_nan & (value != value));
  };
  const std::span<const float> all(values.data(), values.size());
  int any = 0;  // a loop with no exit, which the compiler vectorises
  for (const float value : all) any |= outside(value);
  if (any != 0) {
    throw py::value_error(std::string(what) + " must be from 0 to 1, got " +
                          std::string(py::str("{:.7g}").format(*std::ranges::find_if(all, outside))));
  }
}

py::tuple pointwise_loss(std::string_view kind_name, py::handle x_array, py::handle target_array,
                         py::handle weight_array, py::handle pos_weight_array,
                         std::string_view reduction_name, bool with_grad) {
  const auto kind = named<Loss, 4>(kind_name, {"bce_with_logits", "bce", "mse", "l1"}, "loss");
  const Reduction reduction = to_reduction(reduction_name);
  const Floats x = Floats::dense_as_it_lies(x_array);
  const Layout layout = x.nearest_layout();
  const Floats target = Floats::shaped(target_array, x.shape(), "the target", layout);
  const Floats weight = Floats::optional(weight_array, x.shape(), "weight", layout);
  const Floats pos_weight = Floats::optional(pos_weight_array, x.shape(), "pos_weight", layout);
  if (kind <= Loss::kBce) check_probabilities(target, "targets", false);
  if (kind == Loss::kBce) check_probabilities(x, "inputs", true);
  const Floats losses = Floats::empty_if(reduction == Reduction::kNone, x.shape(), layout);
  const Floats grad = Floats::empty_if(with_grad, x.shape(), layout);
  const double scale = reduction == Reduction::kMean ? 1 / static_cast<double>(x.size()) : 1;
  double sum = 0;
  run(x.size(), [&](const Kernels& k) {
    sum = k.pointwise_loss({kind, x.size(), x.data(), target.data(), weight.data(), pos_weight.data(),
                            losses.data(), grad.data(), static_cast<float>(scale)});
  });
  return reduced(losses, sum * scale, grad);
}

py::tuple class_loss(py::handle x_array, py::handle label_array, py::handle weight_array, py::handle ignored,
                     double smoothing, bool softmax, std::string_view reduction_name, bool with_grad) {
  const Reduction reduction = to_reduction(reduction_name);
  const Index ignore_index = to_index(ignored);
  const Floats x = Floats::dense_as_it_lies(x_array);
  const py::array given = to_integers(label_array, "class labels");
  const Shape positions = shape_of(given);
  if (positions.empty() || x.shape().size() != positions.size() + 1 || x.shape()[0] != positions[0] ||
      !same(x.shape().subspan(2), positions.subspan(1))) {
    throw py::value_error("expected scores (N, C, d...) and labels (N, d...), got " + text(x.shape()) +
                          " and " + text(positions));
  }
  if (!(smoothing >= 0 && smoothing <= (softmax ? 1 : 0)))
    throw py::value_error("label_smoothing must be from 0 to 1, and needs softmax");
  const std::span labels(static_cast<const std::int64_t*>(given.data()), given.size());
  const Index classes = x.shape()[1];
  if (classes == 0 && !labels.empty())
    throw py::value_error("scores of shape " + text(x.shape()) + " have no classes");
  const Floats weight = Floats::optional(weight_array, x.shape().subspan(1, 1), "the class weight");
  Index counted = 0;
  double summed_weight = 0;
  for (const std::int64_t label : labels) {
    if (label == ignore_index) continue;
    if (label < 0 || label >= classes) {
      throw py::value_error("class label " + std::to_string(label) + " is out of range for " +
                            std::to_string(classes) + " classes");
    }
    ++counted;
    if (weight) summed_weight += weight.data()[label];
  }
  const double total_weight = weight ? summed_weight : static_cast<double>(counted);
  const Floats losses = Floats::empty_if(reduction == Reduction::kNone, positions);
  const Floats grad = Floats::empty_if(with_grad, x.shape(), x.nearest_layout());
  const double scale = reduction == Reduction::kMean ? 1 / total_weight : 1;
  const ClassLoss args{lines_along(x, 1), x.data(),
                       labels.data(),     ignore_index,
                       softmax,           static_cast<float>(smoothing),
                       weight.data(),     losses.data(),
                       grad.data(),       static_cast<float>(scale)};
  double sum = 0;
  run(x.size(), [&](const Kernels& k) { sum = k.class_loss(args); });
  return reduced(losses, sum * scale, grad);
}

}  // namespace

void bind_losses(py::module_& module) {
  module.def("softmax_forward", softmax_forward);
  module.def("softmax_backward", softmax_backward);
  module.def("pointwise_loss", pointwise_loss);
  module.def("class_loss", class_loss);
}

}  // namespace rl::bindings
