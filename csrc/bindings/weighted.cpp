// Matrix products, the linear layer and convolution.
#include <atomic>
#include <memory>

#include "bindings/stages.h"

namespace rl::bindings {
namespace {

std::atomic<ConvAlgorithm> chosen_algorithm = ConvAlgorithm::kAuto;

// Views of one storage share its cache, so the cache knows whose forms it holds.
class WeightCache {
 public:
  static std::shared_ptr<WeightForms> forms_of(py::handle cache, py::handle weight, const Conv& conv) {
    if (cache.is_none()) return nullptr;
    if (!py::isinstance<WeightCache>(cache)) throw py::type_error("expected a WeightCache or None");
    auto& self = cache.cast<WeightCache&>();
    const py::array array = as_array(weight);
    Identity identity{&kernels(),  array.data(),     array.dtype().num(),
                      conv.groups, conv.rows.stride, conv.columns.stride,
                      {}};
    for (py::ssize_t axis = 0; axis < array.ndim(); ++axis)
      identity.axes.at(axis) = {array.shape()[axis], array.strides()[axis]};
    if (!self.forms_ || self.identity_ != identity) {
      self.identity_ = identity;
      self.forms_ = std::make_shared<WeightForms>();
    }
    return self.forms_;
  }

 private:
  struct Identity {
    const Kernels* kernels;
    const void* data;
    int dtype;
    Index groups, row_stride, column_stride;
    std::array<std::pair<Index, Index>, 4> axes;
    bool operator==(const Identity&) const = default;
  };

  Identity identity_{};
  std::shared_ptr<WeightForms> forms_;
};

// (..., K) as rows of K, where it lies if the GEMM reads that well.
struct Rows {
  Floats array;
  Matrix matrix;

  explicit Rows(const Floats& values) {
    const Shape shape = values.shape();
    const bool strided = shape.size() == 2 && (values.stride(0) == 1 || values.stride(1) == 1);
    array = strided ? values : values.as(Layout::kRowMajor);
    Index rows = 1;
    for (const py::ssize_t size : shape.first(shape.size() - 1)) rows *= size;
    matrix = {array.data(), rows, shape.back(), strided ? array.stride(0) : shape.back(),
              strided ? array.stride(1) : 1};
    if (matrix.columns == 1) matrix.column_stride = 1;
    if (matrix.rows == 1 && matrix.column_stride != 1) matrix.row_stride = 1;
  }
};

Index product_size(const Matrix& a, const Matrix& b) {
  return a.rows * b.columns * (1 + a.columns / 64) + a.columns * b.columns;
}

py::object matmul(py::handle a_array, py::handle b_array) {
  const Floats a = Floats::from(a_array);
  const Floats b = Floats::from(b_array);
  const std::size_t rank = a.shape().size();
  if (rank < 2 || rank > 3 || b.shape().size() != rank || a.shape().back() != b.shape()[rank - 2] ||
      (rank == 3 && a.shape()[0] != b.shape()[0])) {
    throw py::value_error("matmul: shapes " + text(a.shape()) + " and " + text(b.shape()) +
                          " cannot be multiplied");
  }
  Sizes shape = Sizes::of(a.shape());
  shape.sizes[rank - 1] = b.shape().back();
  const Floats result = Floats::empty(shape);
  const auto matrix = [&](const Floats& x, Index i) {
    return Matrix{x.data() + i * x.stride(0), x.shape()[rank - 2], x.shape().back(), x.stride(rank - 2),
                  x.stride(rank - 1)};
  };
  const Index count = result.size() == 0 ? 0 : (rank == 3 ? a.shape()[0] : 1);
  const Index each = count == 0 ? 0 : product_size(matrix(a, 0), matrix(b, 0));
  const Pieces pieces = Pieces::into(count, count < 16 ? 1 : 64);
  run(count * each, [&](const Kernels& k) {
    parallel_for(pieces.count(), count * (each + 200), [&](Index task) {
      for (Index i = pieces[task].begin; i < pieces[task].end; ++i) {
        k.gemm({.a = matrix(a, i), .b = matrix(b, i), .result = result.data() + i * (result.size() / count)});
      }
    });
  });
  return result.object();
}

Shape shape_of(py::handle array) {
  return {as_array(array).shape(), static_cast<std::size_t>(as_array(array).ndim())};
}

std::vector<py::ssize_t> linear_shape(py::handle x_array, py::handle weight_array, py::handle bias) {
  const Shape x = shape_of(x_array);
  const Shape weight = shape_of(weight_array);
  if (weight.size() != 2)
    throw py::value_error("the weight must be (out_features, in_features), got shape " + text(weight));
  if (x.empty() || x.back() != weight[1]) {
    throw py::value_error("got an input of shape " + text(x) + ", expected (..., " +
                          std::to_string(weight[1]) + ")");
  }
  if (!bias.is_none() && !same(shape_of(bias), weight.first(1))) {
    throw py::value_error("the bias has shape " + text(shape_of(bias)) + ", expected " +
                          text(weight.first(1)));
  }
  std::vector<py::ssize_t> shape(x.begin(), x.end());
  shape.back() = weight[0];
  return shape;
}

py::object linear_forward(py::handle x_array, py::handle weight_array, py::handle bias_array,
                          py::handle after, py::handle cache) {
  const auto shape = linear_shape(x_array, weight_array, bias_array);
  if (shape.size() != 2 && !after.is_none())
    throw py::value_error("stages follow a linear layer only on (N, features)");
  const Floats result = Floats::empty(shape);
  const Rows x(Floats::from(x_array));
  const Rows weight(Floats::from(weight_array));
  const Floats bias = bias_array.is_none() ? Floats() : Floats::dense(bias_array);
  const Stages stages(after, shape, Layout::kRowMajor);
  const auto forms = WeightCache::forms_of(cache, weight_array, {});
  const Gemm args{x.matrix,    weight.matrix.transposed(), result.data(),
                  bias.data(), stages.chain.pointwise,     forms.get()};
  run(product_size(args.a, args.b), [&](const Kernels& k) { k.gemm(args); });
  return result.object();
}

py::tuple linear_backward(py::handle x_array, py::handle weight_array, py::handle grad_array,
                          const py::sequence& need_list) {
  const auto needs = to_needs<3>(need_list);
  const Rows grad(
      Floats::shaped(grad_array, linear_shape(x_array, weight_array, py::none()), "the gradient"));
  const Rows x(Floats::from(x_array));
  const Rows weight(Floats::from(weight_array));
  const Floats x_grad = Floats::empty_if(needs[0], x.array.shape());
  const Floats weight_grad = Floats::empty_if(needs[1], weight.array.shape());
  const Floats bias_grad = Floats::empty_if(needs[2], weight.array.shape().first(1));
  run(product_size(grad.matrix, weight.matrix), [&](const Kernels& k) {
    if (x_grad) k.gemm({grad.matrix, weight.matrix, x_grad.data()});
    if (weight_grad) k.gemm({grad.matrix.transposed(), x.matrix, weight_grad.data()});
    if (bias_grad)
      k.channel_sums(Images::dense(grad.array.data(), grad.matrix.rows, 1, 1, grad.matrix.columns),
                     bias_grad.data());
  });
  return py::make_tuple(x_grad.object(), weight_grad.object(), bias_grad.object());
}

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

// What the forward and backward calls share.
struct ConvCall {
  Conv conv;
  Sizes output;
  Floats x;
  Floats weight;
  Stages before;

  ConvCall(py::handle x_array, py::handle weight_array, py::handle geometry, py::handle before_stages)
      : output(read_geometry(shape_of(x_array), shape_of(weight_array), geometry, conv)),
        x(Floats::dense(x_array, Layout::kChannelsLast)),
        weight(Floats::dense(weight_array)),
        before(before_stages, x.shape(), Layout::kChannelsLast) {
    conv.input = x.images();
    conv.weight = weight.data();
    conv.before = before.chain.pointwise;
    conv.algorithm = chosen_algorithm;
    if (before.pools() || conv.before.residual != nullptr || conv.before.dropout.active) {
      throw py::value_error("only batch norm and an activation can come before a convolution");
    }
    double values = 1;
    for (const py::ssize_t size : Shape(output))
      values *= static_cast<double>(std::max<py::ssize_t>(size, 1));
    if (values > 0x1p44) throw std::bad_alloc();
    conv.output = images_of(nullptr, output);
  }

  [[nodiscard]] Index values() const {
    return conv.output.size() * (1 + weight.size() / conv.output.channels / 64) + weight.size();
  }

  py::object forward(py::handle weight_array, py::handle bias_array, py::handle after_stages,
                     py::handle cache, double* moments) const {
    const Floats bias = Floats::optional(bias_array, weight.shape().first(1), "the bias");
    const Stages after(after_stages, output, Layout::kChannelsLast);
    const Floats result = Floats::empty(after.result_shape(), Layout::kChannelsLast);
    const auto forms = WeightCache::forms_of(cache, weight_array, conv);
    const ConvForward args{conv, bias.data(), after.chain, result.images(), moments, forms.get()};
    run(values(), [&](const Kernels& k) { k.conv_forward(args); });
    return result.object();
  }
};

py::tuple conv_backward(py::handle x, py::handle weight, py::handle geometry, py::handle before,
                        py::handle grad_array, const py::sequence& need_list, py::handle total_array) {
  const auto needs = to_needs<3>(need_list);
  ConvCall call(x, weight, geometry, before);
  const Floats grad = Floats::shaped(grad_array, call.output, "the gradient", Layout::kChannelsLast);
  call.conv.output = grad.images();
  const Floats total = total_array.is_none() ? Floats() : Floats::from(total_array);
  const bool accumulates = needs[0] && total && total.object().is(total_array) && total.writable() &&
                           total.is(Layout::kChannelsLast) && same(total.shape(), call.x.shape());
  const Floats x_grad =
      accumulates ? total : Floats::empty_if(needs[0], call.x.shape(), Layout::kChannelsLast);
  const Floats weight_grad = Floats::empty_if(needs[1], call.weight.shape());
  const Floats bias_grad = Floats::empty_if(needs[2], call.weight.shape().first(1));
  run(call.values(), [&](const Kernels& k) {
    if (bias_grad) k.channel_sums(call.conv.output, bias_grad.data());
    if (weight_grad) k.conv_weight_grad(call.conv, weight_grad.data());
    if (x_grad) k.conv_input_grad(call.conv, x_grad.data(), accumulates);  // last, as the next layer reads it
  });
  return py::make_tuple(x_grad.object(), weight_grad.object(), bias_grad.object());
}

void use_convolution(const std::string& name) {
  constexpr std::array<std::string_view, 3> kNames = {"auto", "im2col", "winograd"};
  const auto found = std::ranges::find(kNames, name);
  if (found == kNames.end()) throw py::value_error("no convolution algorithm '" + name + "'");
  chosen_algorithm = static_cast<ConvAlgorithm>(found - kNames.begin());
}

}  // namespace

void bind_weighted(py::module_& module) {
  py::class_<WeightCache>(module, "WeightCache").def(py::init<>());
  module.def("use_convolution", use_convolution);
  module.def("matmul", matmul);
  module.def("linear_shape", [](py::handle x, py::handle weight, py::handle bias) {
    return to_tuple(linear_shape(x, weight, bias));
  });
  module.def("linear_forward", linear_forward);
  module.def("linear_backward", linear_backward);
  module.def("conv_shape", [](py::handle x, py::handle weight, py::handle bias, py::handle geometry) {
    Conv conv;
    const Sizes output = read_geometry(Sizes::from_tuple(x), Sizes::from_tuple(weight), geometry, conv);
    const Shape channels = Shape(output).subspan(1, 1);
    if (!bias.is_none() && !same(Sizes::from_tuple(bias), channels)) {
      throw py::value_error("the bias has shape " + text(Sizes::from_tuple(bias)) + ", expected " +
                            text(channels));
    }
    return to_tuple(output);
  });
  module.def("conv_forward", [](py::handle x, py::handle weight, py::handle bias, py::handle geometry,
                                py::handle before, py::handle after, py::handle cache) {
    return ConvCall(x, weight, geometry, before).forward(weight, bias, after, cache, nullptr);
  });
  module.def("conv_forward_with_moments", [](py::handle x, py::handle weight, py::handle bias,
                                             py::handle geometry, py::handle before, py::handle cache) {
    const ConvCall call(x, weight, geometry, before);
    py::array_t<double> moments({Index{2}, call.conv.output.channels});
    return py::make_tuple(call.forward(weight, bias, py::none(), cache, moments.mutable_data()), moments);
  });
  module.def("conv_backward", conv_backward);
}

}  // namespace rl::bindings
