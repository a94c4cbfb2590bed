#include "bindings/arrays.h"

#include <chrono>
#include <cstring>
#include <new>
#include <thread>

#include "bindings/strided.h"

namespace rl::bindings {
namespace {

// The axis that is `position` places from the fastest-moving one.
std::size_t axis_at(std::size_t position, std::size_t count, Layout layout) {
  if (layout == Layout::kRowMajor || count < 3 || count > 4) return count - 1 - position;
  if (position == 0) return 1;
  return position == count - 1 ? 0 : count - position;
}

bool is_float32(py::handle value) {
  if (!py::isinstance<py::array>(value)) return false;
  const auto array = py::reinterpret_borrow<py::array>(value);
  return element_of(array.dtype()) == Element::kFloat32 &&
         (array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_) != 0;
}

py::array tracked_view(py::handle value) {
  // NumPy makes a view of a view refer to the first owner, unless a base that is no array is in the way.
  const py::array array = as_array(value);
  const Shape shape(array.shape(), array.ndim());
  py::array view(array.dtype(), shape, Shape(array.strides(), shape.size()), array.data(),
                 py::make_tuple(array));
  if (!array.writeable()) view.attr("setflags")(false);
  return view;
}

}  // namespace

Sizes Sizes::of(Shape shape) {
  Sizes result{.count = shape.size()};
  if (shape.size() > result.sizes.size())
    throw py::value_error("expected at most 4 dimensions, got shape " + text(shape));
  std::ranges::copy(shape, result.sizes.begin());
  return result;
}

Sizes Sizes::from_tuple(py::handle tuple) {
  if (!py::isinstance<py::tuple>(tuple)) throw py::type_error("a shape must be a tuple");
  Sizes result;
  for (const py::handle size : tuple) {
    if (result.count == result.sizes.size())
      throw py::value_error("expected at most 4 dimensions, got shape " + std::string(py::str(tuple)));
    result.sizes[result.count++] = in_range(size, 0, Index{1} << 48, "a size");
  }
  return result;
}

py::tuple to_tuple(Shape shape) {
  py::tuple tuple(shape.size());
  for (std::size_t i = 0; i < shape.size(); ++i) tuple[i] = shape[i];
  return tuple;
}

std::string text(Shape shape) { return py::str(to_tuple(shape)); }

bool same(Shape a, Shape b) { return std::ranges::equal(a, b); }

Shape shape_of(py::handle value) {
  const py::array array = as_array(value);
  return {array.shape(), static_cast<std::size_t>(array.ndim())};
}

double room_for(Shape shape) {
  double values = 1;
  for (const py::ssize_t size : shape) values *= static_cast<double>(std::max<py::ssize_t>(size, 1));
  return values;
}

Images images_of(float* data, Shape shape) {
  if (shape.size() < 2 || shape.size() > 4)
    throw py::value_error("expected (N, C), (N, C, W) or (N, C, H, W), got shape " + text(shape));
  return Images::dense(data, shape[0], shape.size() == 4 ? shape[2] : 1, shape.size() > 2 ? shape.back() : 1,
                       shape[1]);
}

Floats::Floats(py::array array)
    : array_(std::move(array)),
      data_(static_cast<float*>(const_cast<void*>(array_.data()))),
      shape_(array_.shape(), array_.ndim()),
      size_(array_.size()) {}

Floats Floats::from(py::handle value) {
  if (is_float32(value)) return Floats(py::reinterpret_borrow<py::array>(value));
  const py::array array = as_array(value);
  if (std::strchr("biuf", array.dtype().kind()) == nullptr) {
    throw py::type_error("expected real numbers, got an array of " + std::string(py::str(array.dtype())));
  }
  const Floats converted = empty(Shape(array.shape(), array.ndim()));
  copy_array(array, converted.array_);
  return converted;
}

Floats Floats::shaped(py::handle value, Shape shape, const char* what, Layout layout) {
  const py::array array = as_array(value);
  const Shape actual(array.shape(), array.ndim());
  if (!same(actual, shape))
    throw py::value_error(std::string(what) + " has shape " + text(actual) + ", expected " + text(shape));
  return dense(value, layout);
}

Floats Floats::empty(Shape shape, Layout layout) {
  if (room_for(shape) > 0x1p60) throw std::bad_alloc();
  const Scratch<py::ssize_t> strides(std::ssize(shape));
  py::ssize_t bytes = sizeof(float);
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const std::size_t axis = axis_at(i, shape.size(), layout);
    strides[static_cast<Index>(axis)] = bytes;
    bytes *= shape[axis];
  }
  return Floats(pooled_array(py::dtype::of<float>(), shape, strides.data(), bytes));
}

bool Floats::is(Layout layout) const {
  Index expected = 1;
  for (std::size_t i = 0; i < shape_.size() && size_ > 0; ++i) {
    const std::size_t axis = axis_at(i, shape_.size(), layout);
    if (shape_[axis] > 1 && stride(axis) != expected) return false;
    expected *= shape_[axis];
  }
  return true;
}

Floats Floats::copy(Layout layout) const {
  const Floats result = empty(shape_, layout);
  copy_array(array_, result.array_);
  return result;
}

Updated::Updated(py::handle target, Shape shape, const char* what)
    : target_(py::reinterpret_borrow<py::object>(target)), values_(Floats::optional(target, shape, what)) {
  if (values_ && !as_array(target).writeable()) throw py::value_error(std::string(what) + " is read-only");
}

void Updated::write_back() const {
  if (!values_.object().is(target_)) target_[py::ellipsis()] = values_.object();
}

py::array pooled_array(py::dtype dtype, Shape shape, const py::ssize_t* strides, Index bytes) {
  void* memory = pool_acquire(bytes);
  py::capsule owner(memory, nullptr,
                    [](PyObject* capsule) { pool_release(PyCapsule_GetPointer(capsule, nullptr)); });
  // py::array's own constructor copies the shape and the strides to the heap first.
  const auto& api = py::detail::npy_api::get();
  auto array = py::reinterpret_steal<py::array>(api.PyArray_NewFromDescr_(
      api.PyArray_Type_, dtype.release().ptr(), static_cast<int>(shape.size()), shape.data(), strides, memory,
      py::detail::npy_api::NPY_ARRAY_WRITEABLE_, nullptr));
  if (!array || api.PyArray_SetBaseObject_(array.ptr(), owner.release().ptr()) != 0)
    throw py::error_already_set();
  return array;
}

py::array as_array(py::handle value) {
  if (!py::isinstance<py::array>(value))
    throw py::type_error(std::string("expected a NumPy array, got ") + Py_TYPE(value.ptr())->tp_name);
  return py::reinterpret_borrow<py::array>(value);
}

py::array to_integers(py::handle value, const char* what) {
  const py::array given = as_array(value);
  if (std::strchr("biu", given.dtype().kind()) == nullptr) {
    throw py::type_error(std::string(what) + " must be integers, got " + std::string(py::str(given.dtype())));
  }
  return py::array_t<std::int64_t, py::array::c_style | py::array::forcecast |
                                       py::detail::npy_api::NPY_ARRAY_ALIGNED_>(given);
}

py::tuple as_tuple(py::handle value, std::size_t length, const char* what) {
  if (!py::isinstance<py::tuple>(value) || py::len(value) != length) {
    throw py::type_error(std::string(what) + " must be a tuple of " + std::to_string(length));
  }
  return py::reinterpret_borrow<py::tuple>(value);
}

Index to_index(py::handle value) {
  const Index result = PyNumber_AsSsize_t(value.ptr(), PyExc_ValueError);
  if (result == -1 && PyErr_Occurred() != nullptr) throw py::error_already_set();
  return result;
}

double to_double(py::handle value) {
  const double result = PyFloat_AsDouble(value.ptr());
  if (result == -1 && PyErr_Occurred() != nullptr) throw py::error_already_set();
  return result;
}

bool to_bool(py::handle value) {
  const int result = PyObject_IsTrue(value.ptr());
  if (result < 0) throw py::error_already_set();
  return result != 0;
}

Index in_range(py::handle value, Index lowest, Index highest, const char* what) {
  const Index result = to_index(value);
  if (result < lowest || result > highest) {
    throw py::value_error(std::string(what) + " must be from " + std::to_string(lowest) + " to " +
                          std::to_string(highest) + ", got " + std::to_string(result));
  }
  return result;
}

void regain_gil(PyThreadState* state) {
  // While Python shuts down, it ends a daemon thread here by unwinding its stack, which would free
  // Python objects without the GIL. Such a thread sleeps until the process is gone instead.
  struct SleepIfUnwound {
    bool unwound = true;
    ~SleepIfUnwound() {
      while (unwound) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } guard;
  PyEval_RestoreThread(state);
  guard.unwound = false;
}

void bind_arrays(py::module_& module) {
  module.def("tracked_view", tracked_view);
  module.def("channels_last", [](py::handle x, bool copy) {
    const Floats values = Floats::from(x);
    return (copy ? values.copy(Layout::kChannelsLast) : values.as(Layout::kChannelsLast)).object();
  });
}

}  // namespace rl::bindings
