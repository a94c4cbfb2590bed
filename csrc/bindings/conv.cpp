// Convolution.
#include <atomic>
#include <deque>

#include "bindings/stages.h"
#include "bindings/weight_cache.h"

namespace rl::bindings {
namespace {

std::atomic<ConvAlgorithm> chosen_algorithm = ConvAlgorithm::kAuto;

// Reads a `Geometry` tuple into `conv`, and gives the output's shape.
Sizes read_geometry(Shape x, Shape weight, py::handle geometry, Conv& conv) {
  const py::tuple fields = as_tuple(geometry, 9, "a geometry");
  if (weight.size() < 3 || weight.size() > 4 || std::ranges::count(weight, 0) > 0) {
    throw py::value_error(
        "the weight must be (out_channels, in_channels / groups, kernel sizes), none empty, got shape " +
        text(weight));
  }
  conv.groups = in_range(item(fields, 8), 1, kLargestStep, "groups");
  if (weight[0] % conv.groups != 0) {
    throw py::value_error(std::to_string(weight[0]) + " output channels are not divisible by " +
                          std::to_string(conv.groups) + " groups");
  }
  if (std::ranges::max(weight) > 128 * kLargestStep)
    throw py::value_error("a weight of shape " + text(weight) + " is too large");
  if (x.size() != weight.size() || x[1] != weight[1] * conv.groups) {
    throw py::value_error("got an input of shape " + text(x) + ", expected (N, " +
                          std::to_string(weight[1] * conv.groups) +
                          (weight.size() == 4 ? ", H, W)" : ", W)"));
  }
  const auto read_axis = [&](Index which, Index size, Index kernel, Axis& axis) {
    axis = {kernel, in_range(item(fields, which), 1, kLargestStep, "stride"),
            in_range(item(fields, 2 + which), 0, kLargestStep, "padding"),
            in_range(item(fields, 6 + which), 1, kLargestStep, "dilation")};
    const Index padded = size + axis.padding + in_range(item(fields, 4 + which), 0, kLargestStep, "padding");
    if (size == 0 || padded < axis.reach()) {
      throw py::value_error("a kernel of size " + text(weight.subspan(2)) + " with dilation " +
                            std::to_string(axis.dilation) + " does not fit an input of shape " + text(x) +
                            " with padding " + std::to_string(axis.padding));
    }
    return (padded - axis.reach()) / axis.stride + 1;
  };
  Sizes output = Sizes::of(x);
  output.sizes[1] = weight[0];
  output.sizes[x.size() - 1] = read_axis(1, x.back(), weight.back(), conv.columns);
  if (x.size() == 4) output.sizes[2] = read_axis(0, x[2], weight[2], conv.rows);
  return output;
}

// A checked convolution of an input of this shape, and the arrays that it points into.
struct Layer {
  Conv conv;
  Sizes output;
  Floats weight;
  Stages before;

  Layer(Shape x, py::handle weight_array, py::handle geometry, py::handle before_stages)
      : output(read_geometry(x, shape_of(weight_array), geometry, conv)),
        weight(Floats::dense(weight_array)),
        before(before_stages, x, Layout::kChannelsLast) {
    conv.weight = weight.data();
    conv.before = before.chain.pointwise;
    conv.algorithm = chosen_algorithm;
    if (before.pools() || conv.before.residual != nullptr || conv.before.dropout.active) {
      throw py::value_error("only batch norm and an activation can come before a convolution");
    }
    if (room_for(output) > 0x1p44) throw std::bad_alloc();
    conv.input = images_of(nullptr, x);
    conv.output = images_of(nullptr, output);
  }

  [[nodiscard]] Index values() const {
    return conv.output.size() * (1 + weight.size() / conv.output.channels / 64) + weight.size();
  }
};

struct ForwardLayer : Layer {
  Floats bias;
  Stages after;
  std::shared_ptr<WeightForms> forms;

  ForwardLayer(Shape x, py::handle weight_array, py::handle bias_array, py::handle geometry,
               py::handle before_stages, py::handle after_stages, py::handle cache)
      : Layer(x, weight_array, geometry, before_stages),
        bias(Floats::optional(bias_array, weight.shape().first(1), "the bias")),
        after(after_stages, output, Layout::kChannelsLast),
        forms(WeightCache::forms_of(cache, weight_array, conv)) {
    if (room_for(after.result_shape()) > 0x1p44) throw std::bad_alloc();
  }

  [[nodiscard]] ConvForward arguments(double* moments = nullptr) const {
    return {conv, bias.data(), after.chain, images_of(nullptr, after.result_shape()), moments, forms.get()};
  }
};

py::object run_forward(py::handle x_array, std::span<ConvForward> layers, Shape result_shape, Index values) {
  const Floats x = Floats::dense(x_array, Layout::kChannelsLast);
  const Floats result = Floats::empty(result_shape, Layout::kChannelsLast);
  layers.front().conv.input.data = x.data();
  layers.back().result.data = result.data();
  run(values, [&](const Kernels& k) { k.conv_forward(layers); });
  return result.object();
}

py::object conv_forward(py::handle x, py::handle weight, py::handle bias, py::handle geometry,
                        py::handle before, py::handle after, py::handle cache) {
  const ForwardLayer layer(shape_of(x), weight, bias, geometry, before, after, cache);
  std::array args = {layer.arguments()};
  return run_forward(x, args, layer.after.result_shape(), layer.values());
}

py::tuple conv_forward_with_moments(py::handle x, py::handle weight, py::handle bias, py::handle geometry,
                                    py::handle before, py::handle cache) {
  const ForwardLayer layer(shape_of(x), weight, bias, geometry, before, py::none(), cache);
  py::array_t<double> moments({Index{2}, layer.conv.output.channels});
  std::array args = {layer.arguments(moments.mutable_data())};
  return py::make_tuple(run_forward(x, args, layer.output, layer.values()), moments);
}

py::object conv_sequence(py::handle x, const py::list& layer_list) {
  if (layer_list.empty()) throw py::value_error("a sequence of convolutions cannot be empty");
  std::deque<ForwardLayer> layers;  // each refers to its own shapes, so none may move
  std::vector<ConvForward> args;
  Shape shape = shape_of(x);
  Index values = 0;
  for (const py::handle entry : layer_list) {
    if (!args.empty() &&
        (args.back().after.pointwise.residual != nullptr || args.back().after.pointwise.dropout.active)) {
      throw py::value_error("only the last convolution of a sequence can have a residual or dropout");
    }
    const py::tuple fields = as_tuple(entry, 6, "a convolution");
    const ForwardLayer& layer = layers.emplace_back(shape, item(fields, 0), item(fields, 1), item(fields, 2),
                                                    item(fields, 3), item(fields, 4), item(fields, 5));
    args.push_back(layer.arguments());
    shape = layer.after.result_shape();
    values += layer.values();
  }
  return run_forward(x, args, shape, values);
}

py::tuple conv_backward(py::handle x_array, py::handle weight, py::handle geometry, py::handle before,
                        py::handle grad_array, const py::sequence& need_list, py::handle total_array) {
  const auto needs = to_needs<3>(need_list);
  Layer layer(shape_of(x_array), weight, geometry, before);
  const Floats grad = Floats::shaped(grad_array, layer.output, "the gradient", Layout::kChannelsLast);
  const Floats x = Floats::dense(x_array, Layout::kChannelsLast);
  layer.conv.input.data = x.data();
  layer.conv.output.data = grad.data();
  const Floats total = total_array.is_none() ? Floats() : Floats::from(total_array);
  const bool accumulates = needs[0] && total && total.object().is(total_array) && total.writable() &&
                           total.is(Layout::kChannelsLast) && same(total.shape(), x.shape());
  const Floats x_grad = accumulates ? total : Floats::empty_if(needs[0], x.shape(), Layout::kChannelsLast);
  const Floats weight_grad = Floats::empty_if(needs[1], layer.weight.shape());
  const Floats bias_grad = Floats::empty_if(needs[2], layer.weight.shape().first(1));
  run(layer.values(), [&](const Kernels& k) {
    if (bias_grad) k.channel_sums(layer.conv.output, bias_grad.data());
    if (weight_grad) k.conv_weight_grad(layer.conv, weight_grad.data());
    if (x_grad)
      k.conv_input_grad(layer.conv, x_grad.data(), accumulates);  // last, as the next layer reads it
  });
  return py::make_tuple(x_grad.object(), weight_grad.object(), bias_grad.object());
}

py::tuple conv_shape(py::handle x, py::handle weight, py::handle bias, py::handle geometry) {
  Conv conv;
  const Sizes output = read_geometry(Sizes::from_tuple(x), Sizes::from_tuple(weight), geometry, conv);
  const Shape channels = Shape(output).subspan(1, 1);
  if (!bias.is_none() && !same(Sizes::from_tuple(bias), channels)) {
    throw py::value_error("the bias has shape " + text(Sizes::from_tuple(bias)) + ", expected " +
                          text(channels));
  }
  return to_tuple(output);
}

void use_convolution(std::string_view name) {
  chosen_algorithm = named<ConvAlgorithm, 3>(name, {"auto", "im2col", "winograd"}, "convolution algorithm");
}

}  // namespace

void bind_convolution(py::module_& module) {
  module.def("use_convolution", use_convolution);
  module.def("conv_shape", conv_shape);
  module.def("conv_forward", conv_forward);
  module.def("conv_forward_with_moments", conv_forward_with_moments);
  module.def("conv_sequence", conv_sequence);
  module.def("conv_backward", conv_backward);
}

}  // namespace rl::bindings
