// rushlight._native. Its contract is python/rushlight/_native.pyi.
#include "bindings/strided.h"

namespace rl::bindings {
namespace {

constexpr Index kMostThreads = 1024;

py::object warp(py::handle image_array, py::handle transform_array, py::handle height, py::handle width,
                py::handle scale_array, py::handle shift_array) {
  constexpr Index kLongestSide = 40'000;  // pixel numbers are 32-bit
  const bool bytes = py::isinstance<py::array_t<std::uint8_t>>(image_array);
  const py::array images = as_array(bytes ? image_array : Floats::from(image_array).object());
  const Shape shape(images.shape(), images.ndim());
  if (shape.size() != 4 || std::max(shape[2], shape[3]) > kLongestSide) {
    throw py::value_error("expected images (N, C, H, W) with sides of at most 40000, got shape " +
                          text(shape));
  }
  const Floats transforms = Floats::shaped(transform_array, Sizes{{shape[0], 2, 3}, 3}, "transforms");
  const Floats scale = Floats::shaped(scale_array, shape.subspan(1, 1), "scale");
  const Floats shift = Floats::shaped(shift_array, shape.subspan(1, 1), "shift");
  const Sizes size{{shape[0], shape[1], in_range(height, 1, kLongestSide, "the height"),
                    in_range(width, 1, kLongestSide, "the width")},
                   4};
  const Floats result = Floats::empty(size, Layout::kChannelsLast);
  Warp args{images.data(),     bytes,        shape[2],     shape[3],       {},
            transforms.data(), scale.data(), shift.data(), result.images()};
  for (std::size_t axis = 0; axis < 4; ++axis)
    args.strides[axis] = images.strides()[axis] / images.itemsize();
  run(result.size(), [&](const Kernels& k) { k.warp(args); });
  return result.object();
}

py::object draw(std::string_view name, std::uint64_t key, py::handle count) {
  const auto distribution = named<Distribution, 2>(name, {"uniform", "normal"}, "distribution");
  const Floats result = Floats::empty(Sizes{{in_range(count, 0, PY_SSIZE_T_MAX, "the count")}, 1});
  run(result.size(), [&](const Kernels& k) {
    k.draw(distribution, key, {result.data(), static_cast<std::size_t>(result.size())});
  });
  return result.object();
}

py::array permutation(std::uint64_t key, py::handle count) {
  py::array result = empty_array(Sizes{{in_range(count, 0, PY_SSIZE_T_MAX, "the count")}, 1}, Element::kInt64,
                                 AxisOrder::row_major(1));
  const std::span values(static_cast<std::int64_t*>(result.mutable_data()), result.size());
  run(result.size(), [&](const Kernels& k) { k.permutation(key, values); });
  return result;
}

void bind_runtime(py::module_& module) {
  module.def("instruction_set", [] { return kernels().instruction_set; });
  module.def("instruction_sets", [] {
    py::list names;
    for (const Kernels* table : available_kernels()) names.append(table->instruction_set);
    return names;
  });
  module.def("use_instruction_set", use_kernels);
  module.def("get_num_threads", thread_count);
  module.def("set_num_threads", [](py::handle count) {
    set_thread_count(static_cast<int>(in_range(count, 1, kMostThreads, "set_num_threads: the count")));
  });
  module.def("pool_statistics", [] {
    const PoolStatistics now = pool_statistics();
    return py::dict(py::arg("allocations") = now.allocations, py::arg("in_use") = now.in_use,
                    py::arg("idle") = now.idle);
  });
}

}  // namespace
}  // namespace rl::bindings

PYBIND11_MODULE(_native, module) {
  using namespace rl::bindings;
  rl::kernels();  // a bad RUSHLIGHT_ISA fails the import
  rl::thread_count();
  py::register_local_exception_translator(
      [](std::exception_ptr error) {  // NOLINT(performance-unnecessary-value-param)
        try {
          if (error) std::rethrow_exception(error);
        } catch (const std::bad_alloc&) {
          py::set_error(PyExc_MemoryError, "not enough memory for this result; try a smaller batch or shape");
        }
      });
  bind_runtime(module);
  bind_arrays(module);
  bind_formulas(module);
  bind_axes(module);
  bind_linear(module);
  bind_convolution(module);
  bind_chain(module);
  bind_losses(module);
  bind_optimizers(module);
  module.def("warp", warp);
  module.def("draw", draw);
  module.def("permutation", permutation);
}
