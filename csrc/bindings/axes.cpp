// Operations along axes: reductions, running sums, joining, indexing and ranking.
#include <numeric>

#include "bindings/strided.h"

namespace rl::bindings {
namespace {

py::array plain(py::handle value, Element lowest, Element highest) {
  py::array array = as_array(value);
  const auto element = element_of(array.dtype());
  if (!is_plain(array) || element < lowest || element > highest) {
    throw py::type_error("cannot take an array of " + std::string(py::str(array.dtype())) + " and shape " +
                         text(shape_of(array)));
  }
  return array;
}

py::array row_major(const py::array& array) { return dense_array(array, AxisOrder::row_major(array.ndim())); }

Lines lines_of(Shape shape, Index axis) {
  const auto product = [](Shape part) {
    return std::accumulate(part.begin(), part.end(), Index{1}, std::multiplies());
  };
  return {product(shape.first(axis)), shape[axis], product(shape.subspan(axis + 1))};
}

py::array with_length(Shape shape, Index axis, Index length, Element element) {
  std::vector<py::ssize_t> sizes(shape.begin(), shape.end());
  sizes[axis] = length;
  return empty_array(sizes, element, AxisOrder::row_major(sizes.size()));
}

py::array reduce(std::string_view name, py::handle source_array, const py::tuple& axes, double divisor,
                 bool wide) {
  auto kind = named<Reduce::Kind, 4>(name, {"sum", "sum_of_squares", "amax", "amin"}, "reduction");
  const py::array given = plain(source_array, Element::kFloat32, Element::kFloat64);
  const AxisOrder order = AxisOrder::of(given);
  const Element element = wide || given.itemsize() == 8 ? Element::kFloat64 : Element::kFloat32;
  std::array<bool, kMostAxes> wanted{};
  for (const py::handle axis : axes) wanted[in_range(axis, 0, given.ndim() - 1, "an axis")] = true;
  std::vector<py::ssize_t> shape(given.shape(), given.shape() + given.ndim());
  py::array values = dense_array(given, order);
  // One pass takes the axes that are adjacent in memory, starting with the fastest.
  for (bool more = true; more; kind = kind == Reduce::kSumOfSquares ? Reduce::kSum : kind) {
    more = false;
    Lines lines;
    for (const int axis : std::span(order.axes.data(), order.count)) {
      if (wanted[axis] && lines.outer == 1) {
        lines.length *= std::exchange(shape[axis], 1);
      } else {
        (lines.length == 1 ? lines.inner : lines.outer) *= shape[axis];
        more = more || (wanted[axis] && shape[axis] != 1);
      }
    }
    py::array result = empty_array(shape, more ? Element::kFloat64 : element, order);
    const Reduce args{kind,
                      lines,
                      values.data(),
                      result.mutable_data(),
                      values.itemsize() == 8 ? Element::kFloat64 : Element::kFloat32,
                      more ? Element::kFloat64 : element,
                      more ? 1 : divisor};
    run(lines.size(), [&](const Kernels& k) { k.reduce(args); });
    values = std::move(result);
  }
  return values;
}

py::object running_sum(py::handle source_array, py::handle axis) {
  const Floats source = Floats::dense(source_array);
  const Lines lines = lines_of(source.shape(), in_range(axis, 0, std::ssize(source.shape()) - 1, "the axis"));
  const Floats result = Floats::empty(source.shape());
  run(source.size(), [&](const Kernels& k) { k.running_sum(lines, source.data(), result.data()); });
  return result.object();
}

// None unless they are plain, of one dtype, and equal in shape but along `axis`.
py::object join(const py::tuple& arrays, py::handle axis_number, bool new_axis, bool as_first) {
  if (arrays.empty()) throw py::value_error("there is nothing to join");
  const py::array first = as_array(item(arrays, 0));
  const Index axis = in_range(axis_number, 0, first.ndim() - (new_axis ? 0 : 1), "the axis");
  const auto element = element_of(first.dtype());
  if (!element || first.ndim() + (new_axis ? 1 : 0) > kMostAxes) return py::none();
  const AxisOrder order = as_first && !new_axis ? AxisOrder::of(first) : AxisOrder::row_major(first.ndim());
  const Shape before = shape_of(first).first(axis);
  const Shape after = shape_of(first).subspan(axis + (new_axis ? 0 : 1));
  Index rows = 1;
  for (int i = order.count - 1; i >= 0 && order.axes[i] != axis; --i) rows *= first.shape()[order.axes[i]];
  std::vector<py::array> held;
  std::vector<Join::Part> parts;
  held.reserve(arrays.size());
  parts.reserve(arrays.size());
  Index length = 0;
  Index width = 0;
  for (const py::handle each : arrays) {
    const py::array array = as_array(each);
    if (!is_plain(array) || element_of(array.dtype()) != element || array.ndim() != first.ndim() ||
        !same(shape_of(array).first(axis), before) || !same(shape_of(array).last(after.size()), after))
      return py::none();
    const Index own = new_axis ? 1 : array.shape()[axis];
    if (own > PY_SSIZE_T_MAX - length) throw std::bad_alloc();
    length += own;
    const py::array& dense = held.emplace_back(dense_array(array, order));
    const Index start = std::exchange(width, width + dense.nbytes() / std::max<Index>(rows, 1));
    parts.push_back({static_cast<const char*>(dense.data()), {start, width}});
  }
  std::vector<py::ssize_t> shape(before.begin(), before.end());
  shape.push_back(length);
  shape.insert(shape.end(), after.begin(), after.end());
  py::array result = empty_array(shape, *element, new_axis ? AxisOrder::row_major(shape.size()) : order);
  const Join args{parts, rows, static_cast<char*>(result.mutable_data())};
  run(result.size(), [&](const Kernels& k) { k.join(args); });
  return result;
}

// Of a dense int64 array.
std::optional<Index> first_outside(const py::array& integers, Range range) {
  const std::span values(static_cast<const std::int64_t*>(integers.data()), integers.size());
  // Negative where a value is outside. With no comparison and no exit, the compiler vectorises the loop.
  const auto gaps = [=](std::uint64_t value) { return (value - range.begin) | (range.end - 1 - value); };
  std::uint64_t signs = 0;
  for (const std::int64_t value : values) signs |= gaps(value);
  for (std::size_t i = 0; signs >> 63 != 0 && i < values.size(); ++i) {
    if (values[i] < range.begin || values[i] >= range.end) return values[i];
  }
  return std::nullopt;
}

// Indices along one axis of a shape: (K,) for all lines, or the shape's own but for that axis.
struct Picks {
  py::array indices;
  Index axis;
  Take args;

  Picks(Shape shape, py::handle index_array, py::handle axis_number, bool wraps)
      : indices(to_integers(index_array, "indices")),
        axis(in_range(axis_number, 0, std::ssize(shape) - 1, "the axis")) {
    const Shape own = shape_of(indices);
    const bool shared = own.size() == 1;
    if (!shared && (own.size() != shape.size() || !same(own.first(axis), shape.first(axis)) ||
                    !same(own.subspan(axis + 1), shape.subspan(axis + 1)))) {
      throw py::value_error("indices of shape " + text(own) + " do not fit shape " + text(shape));
    }
    args = {.lines = lines_of(shape, axis),
            .indices = static_cast<const std::int64_t*>(indices.data()),
            .count = own[shared ? 0 : axis],
            .shared_indices = shared,
            .wraps = wraps};
  }

  // Runs a kernel on this many values. It checks the indices as it goes, if it has anything to read.
  template <class Work>
  void checked(Index values, const Work& work) const {
    bool inside = false;
    if (args.lines.size() > 0) run(values, [&](const Kernels& k) { inside = work(k); });
    if (inside) return;
    const Index length = args.lines.length;
    if (const auto index = first_outside(indices, {args.wraps ? -length : 0, length})) {
      throw py::index_error("index " + std::to_string(*index) + " is out of range for a dimension of size " +
                            std::to_string(length));
    }
  }
};

py::array take(py::handle source_array, py::handle indices, py::handle axis, bool wraps) {
  const py::array source = row_major(plain(source_array, Element::kBool, Element::kFloat64));
  Picks picks(shape_of(source), indices, axis, wraps);
  picks.args.element_size = source.itemsize();
  py::array result = with_length(shape_of(source), picks.axis, picks.args.count,
                                 element_of(source.dtype()).value_or(Element{}));
  void* data = result.mutable_data();
  picks.checked(result.size(), [&](const Kernels& k) { return k.take(picks.args, source.data(), data); });
  return result;
}

void take_backward(py::handle total_array, py::handle indices, py::handle axis, py::handle grad_array) {
  const Updated total(total_array, shape_of(total_array), "the total");
  const Picks picks(shape_of(total_array), indices, axis, true);
  std::vector<py::ssize_t> shape(shape_of(total_array).begin(), shape_of(total_array).end());
  shape[picks.axis] = picks.args.count;
  const Floats grad = Floats::shaped(grad_array, shape, "the gradient");
  picks.checked(grad.size(),
                [&](const Kernels& k) { return k.take_backward(picks.args, grad.data(), total.data()); });
  total.write_back();
}

py::array rank(py::handle source_array, py::handle axis_number, bool descending, py::handle count) {
  const py::array source = row_major(plain(source_array, Element::kFloat32, Element::kFloat32));
  const Index axis = in_range(axis_number, 0, source.ndim() - 1, "the axis");
  const Lines lines = lines_of(shape_of(source), axis);
  if (lines.length >= Index{1} << 32) throw py::value_error("cannot sort 2^32 values or more along one axis");
  py::array result =
      with_length(shape_of(source), axis, in_range(count, 0, lines.length, "the count"), Element::kInt64);
  const Rank args{lines, static_cast<const float*>(source.data()), descending, result.shape()[axis],
                  static_cast<std::int64_t*>(result.mutable_data())};
  run(8 * source.size(), [&](const Kernels& k) { k.rank(args); });
  return result;
}

}  // namespace

void bind_axes(py::module_& module) {
  module.def("is_plain", [](py::handle x) { return is_plain(as_array(x)); });
  module.def("first_outside", [](py::handle integers, py::handle size) -> py::object {
    const auto found =
        first_outside(to_integers(integers, "indices"), {0, std::max<Index>(to_index(size), 0)});
    return found ? py::object(py::int_(*found)) : py::none();
  });
  module.def("reduce", reduce);
  module.def("running_sum", running_sum);
  module.def("join", join);
  module.def("take", take);
  module.def("take_backward", take_backward);
  module.def("rank", rank);
}

}  // namespace rl::bindings
