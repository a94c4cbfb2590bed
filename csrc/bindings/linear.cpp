// Matrix products and the linear layer.
#include "bindings/stages.h"
#include "bindings/weight_cache.h"

namespace rl::bindings {
namespace {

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

}  // namespace

void bind_linear(py::module_& module) {
  py::class_<WeightCache>(module, "WeightCache").def(py::init<>());
  module.def("matmul", matmul);
  module.def("linear_shape", [](py::handle x, py::handle weight, py::handle bias) {
    return to_tuple(linear_shape(x, weight, bias));
  });
  module.def("linear_forward", linear_forward);
  module.def("linear_backward", linear_backward);
}

}  // namespace rl::bindings
