// Batch norm, residual add, activations, pooling and dropout.
#include "bindings/stages.h"

namespace rl::bindings {
namespace {

// Reads a `Pool` tuple, and gives the result's shape.
Sizes read_pooling(py::handle window, Shape source, Pooling& pooling) {
  const py::tuple fields = as_tuple(window, 12, "a pooling window");
  if (source.size() < 3 || source.size() > 4 || std::ranges::count(source.subspan(1), 0) > 0) {
    throw py::value_error("pooling needs (N, C, W) or (N, C, H, W) with only N empty, got shape " +
                          text(source));
  }
  pooling.kind =
      static_cast<Pooling::Kind>(in_range(item(fields, 0), 0, Pooling::kNone - 1, "the kind of pooling"));
  pooling.count_padding = to_bool(item(fields, 10));
  pooling.divisor = to_index(item(fields, 11));
  const bool ceil_mode = to_bool(item(fields, 9));
  const auto read_axis = [&](Index which, Index size, Axis& axis) {
    const Index kernel = in_range(item(fields, 1 + which), 1, 128 * kLargestStep,
                                  pooling.kind == Pooling::kAdaptiveAverage ? "output_size" : "kernel_size");
    if (pooling.kind == Pooling::kAdaptiveAverage) return kernel;
    axis = {
        kernel, in_range(item(fields, 3 + which), 1, 128 * kLargestStep, "stride"),
        in_range(item(fields, 5 + which), 0, kernel / 2, "padding, at most half of kernel_size,"),
        in_range(item(fields, 7 + which), 1, pooling.kind == Pooling::kMax ? kLargestStep : 1, "dilation")};
    const Index room = size + 2 * axis.padding - axis.reach() + (ceil_mode ? axis.stride - 1 : 0);
    if (room < 0) {
      throw py::value_error("a window of " + std::to_string(axis.reach()) +
                            " does not fit an input of shape " + text(source) + " with padding " +
                            std::to_string(axis.padding));
    }
    const Index count = room / axis.stride + 1;
    return (count - 1) * axis.stride >= size + axis.padding ? count - 1
                                                            : count;  // no window starts in the padding
  };
  Sizes result = Sizes::of(source);
  result.sizes[source.size() - 1] = read_axis(1, source.back(), pooling.columns);
  if (source.size() == 4) result.sizes[2] = read_axis(0, source[2], pooling.rows);
  return result;
}

Dropout read_dropout(py::handle mask) {
  const py::tuple fields = as_tuple(mask, 3, "a dropout mask");
  const double probability = to_double(item(fields, 0));
  if (!(probability >= 0 && probability <= 1))
    throw py::value_error("the dropout probability must be from 0 to 1");
  const std::uint64_t key = PyLong_AsUnsignedLongLongMask(item(fields, 2).ptr());
  if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  return {true, probability, static_cast<float>(to_double(item(fields, 1))), key};
}

Sizes norm_shape(Index channels) { return {{Norm::kRows, Norm::row_length(channels)}, 2}; }

// Whether an (N, C, H, W) array from outside can do without the change of layout, and still fill vectors.
bool stays_planar(const Floats& source, const Stages& stages) {
  const Chain& chain = stages.chain;
  if (!source.is(Layout::kRowMajor) || source.shape().size() < 3) return false;
  if (stages.pools())
    return chain.pointwise.empty() && (source.shape()[1] == 1 || !source.is(Layout::kChannelsLast));
  return !source.is(Layout::kChannelsLast) && chain.pointwise.norm && chain.pointwise.residual == nullptr &&
         !chain.pointwise.dropout.active && source.stride(1) >= kMostLanes;
}

py::tuple chain_forward(py::handle source_array, py::handle stage_tuple, bool keep_winners) {
  const Floats given = Floats::from(source_array);
  const Stages stages(stage_tuple, given.shape(), given.nearest_layout());
  const bool planar = stays_planar(given, stages);
  const Layout layout = planar ? Layout::kRowMajor : stages.layout();
  const Floats source = given.as(layout);
  const Floats result = Floats::empty(stages.result_shape(), layout);
  const Floats winners = Floats::empty_if(
      keep_winners && !planar && stages.chain.pooling.kind == Pooling::kMax, result.shape(), stages.layout());
  const ChainForward args{stages.chain, stages.view(source), stages.view(result), winners.data(), planar};
  run(source.size(), [&](const Kernels& k) { k.chain_forward(args); });
  return py::make_tuple(result.object(), winners.object());
}

py::tuple chain_backward(py::handle source_array, py::handle stage_tuple, py::handle winner_array,
                         py::handle grad_array, const py::sequence& need_list, bool overwrite) {
  const auto needs = to_needs<4>(need_list);
  const Floats given = Floats::from(source_array);
  const Stages stages(stage_tuple, given.shape(), given.nearest_layout());
  // With few channels, the gradient of overlapping windows would wait for the store to the pixel before.
  const Pooling& pooling = stages.chain.pooling;
  const bool is_thin = pooling.kind == Pooling::kMax && pooling.columns.kernel > pooling.columns.stride &&
                       stages.chain.pointwise.empty() && given.shape()[1] <= kMostLanes / 2;
  const bool planar = is_thin || (stages.pools() && stays_planar(given, stages));
  const Layout layout = planar ? Layout::kRowMajor : stages.layout();
  const Pointwise& pointwise = stages.chain.pointwise;
  const Floats source = given.as(layout);
  const Floats grad = Floats::shaped(grad_array, stages.result_shape(), "the gradient", layout);
  const Floats winners = stages.chain.pooling.kind == Pooling::kMax && !planar
                             ? Floats::shaped(winner_array, grad.shape(), "winners", layout)
                             : Floats();
  bool reusable = !stages.pools() && ((overwrite && grad.writable()) || !grad.object().is(grad_array));
  const auto result_if = [&](bool wanted) {
    return wanted && std::exchange(reusable, false) ? grad : Floats::empty_if(wanted, source.shape(), layout);
  };
  const Floats residual_grad = result_if(needs[3] && pointwise.residual != nullptr);
  const Floats source_grad = result_if(needs[0]);
  const Sizes channels{{pointwise.norm.channels}, 1};
  const Floats weight_grad = Floats::empty_if(needs[1] && pointwise.norm, channels);
  const Floats bias_grad = Floats::empty_if(needs[2] && pointwise.norm, channels);
  const ChainBackward args{stages.chain,       stages.view(source), stages.view(grad),
                           winners.data(),     source_grad.data(),  residual_grad.data(),
                           weight_grad.data(), bias_grad.data(),    planar};
  run(source.size(), [&](const Kernels& k) { k.chain_backward(args); });
  return py::make_tuple(source_grad.object(), weight_grad.object(), bias_grad.object(),
                        residual_grad.object());
}

py::array_t<double> moments(py::handle x) {
  const Floats source = Floats::dense(x, Layout::kChannelsLast);
  const Images images = source.images();
  py::array_t<double> result({Index{2}, images.channels});
  double* data = result.mutable_data();
  run(source.size(), [&](const Kernels& k) { k.channel_moments(images, data); });
  return result;
}

py::object norm_coefficients(py::handle shape_tuple, py::handle moment_array, py::handle running_mean,
                             py::handle running_var, py::handle weight_array, py::handle bias_array,
                             double momentum, double eps) {
  const Sizes shape = Sizes::from_tuple(shape_tuple);
  if (room_for(shape) > 0x1p60) throw py::value_error("batch norm of shape " + text(shape) + " is too large");
  const Images images = images_of(nullptr, shape);
  const bool training = !moment_array.is_none();
  if (images.channels == 0)
    throw py::value_error("batch norm needs at least one channel, got shape " + text(shape));
  if (training && images.pixels() == 1) {
    throw py::value_error("batch norm needs more than one value per channel in training, got shape " +
                          text(shape));
  }
  if (running_mean.is_none() != running_var.is_none() || (!training && running_mean.is_none())) {
    throw py::value_error("batch norm needs both running_mean and running_var, or in training neither");
  }
  const Sizes channels{{images.channels}, 1};
  const Floats weight = Floats::optional(weight_array, channels, "batch norm's weight");
  const Floats bias = Floats::optional(bias_array, channels, "batch norm's bias");
  NormUpdate args{.channels = images.channels,
                  .count = images.pixels(),
                  .weight = weight.data(),
                  .bias = bias.data(),
                  .momentum = momentum,
                  .eps = eps};
  const auto compute = [&](const auto& mean, const auto& variance) {
    const Floats result = Floats::empty(norm_shape(images.channels));
    args.running_mean = mean.data();
    args.running_var = variance.data();
    args.coefficients = result.data();
    run(args.channels, [&](const Kernels& k) { k.norm_coefficients(args); });
    return result.object();
  };
  if (!training)
    return compute(Floats::shaped(running_mean, channels, "running_mean"),
                   Floats::shaped(running_var, channels, "running_var"));
  const py::array_t<double, py::array::c_style> given(as_array(moment_array));
  if (given.size() != 2 * images.channels ||
      reinterpret_cast<std::uintptr_t>(py::array(given).data()) % alignof(double) != 0) {
    throw py::value_error("the moments must be an aligned (2, C)");
  }
  args.moments = given.data();
  const Updated mean(running_mean, channels, "running_mean");
  const Updated variance(running_var, channels, "running_var");
  py::object result = compute(mean, variance);
  mean.write_back();
  variance.write_back();
  return result;
}

}  // namespace

Stages::Stages(py::handle stages, Shape source, Layout layout) : source_(source), layout_(layout) {
  if (stages.is_none()) return;
  const py::tuple fields = as_tuple(stages, 7, "stages");
  Pointwise& pointwise = chain.pointwise;
  if (!item(fields, 0).is_none()) {
    const Index channels = images_of(nullptr, source).channels;
    if (channels == 0) throw py::value_error("batch norm needs at least one channel");
    norm_ = Floats::shaped(item(fields, 0), norm_shape(channels), "batch norm's coefficients");
    pointwise.norm = {norm_.data(), channels, to_bool(item(fields, 1))};
  }
  pointwise.activation = static_cast<Activation>(
      in_range(item(fields, 3), 0, static_cast<Index>(Activation::kSilu), "the activation"));
  pointwise.slope = static_cast<float>(to_double(item(fields, 4)));
  if (!item(fields, 5).is_none()) pooled_ = read_pooling(item(fields, 5), source, chain.pooling);
  if (!item(fields, 6).is_none()) pointwise.dropout = read_dropout(item(fields, 6));
  if (pointwise.norm || pools() || pointwise.dropout.active) layout_ = Layout::kChannelsLast;
  residual_ = Floats::optional(item(fields, 2), source, "the residual", layout_);
  pointwise.residual = residual_.data();
  if (pools() && (residual_ || pointwise.dropout.active))
    throw py::value_error("pooling cannot share a pass with a residual or dropout");
}

void bind_chain(py::module_& module) {
  module.def("chain_forward", chain_forward);
  module.def("chain_backward", chain_backward);
  module.def("moments", moments);
  module.def("norm_coefficients", norm_coefficients);
  module.def("pool_shape", [](py::handle shape, py::handle window) {
    Pooling pooling;
    return to_tuple(read_pooling(window, Sizes::from_tuple(shape), pooling));
  });
}

}  // namespace rl::bindings
