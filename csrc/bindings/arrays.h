// NumPy arrays as the kernels need them: aligned float32 in a known layout.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <array>
#include <exception>
#include <span>
#include <string>

#include "kernels/api.h"
#include "runtime/parallel.h"

namespace rl::bindings {

namespace py = pybind11;

using Shape = std::span<const py::ssize_t>;

// Channels-last is the same as row-major but for (N, C, W) and (N, C, H, W).
enum class Layout : std::uint8_t { kRowMajor, kChannelsLast };

// A shape of at most four sizes that owns them.
struct Sizes {
  std::array<py::ssize_t, 4> sizes{};
  std::size_t count = 0;

  static Sizes of(Shape shape);
  static Sizes from_tuple(py::handle tuple);
  operator Shape() const { return {sizes.data(), count}; }  // NOLINT(google-explicit-constructor)
};

py::tuple to_tuple(Shape shape);
std::string text(Shape shape);
bool same(Shape a, Shape b);
Shape shape_of(py::handle array);

// The number of values, with empty axes counted as 1, in a type that cannot overflow.
double room_for(Shape shape);

// (N, C), (N, C, W) or (N, C, H, W) as dense channels-last images.
Images images_of(float* data, Shape shape);

// A float32 array, or None.
class Floats {
 public:
  Floats() = default;
  // Takes any real dtype and any strides, and copies only if the type or the alignment needs it.
  static Floats from(py::handle value);
  static Floats dense(py::handle value, Layout layout = Layout::kRowMajor) { return from(value).as(layout); }
  // Dense in its `nearest_layout`.
  static Floats dense_as_it_lies(py::handle value) {
    const Floats given = from(value);
    return given.as(given.nearest_layout());
  }
  // A dense array of exactly this shape; `what` names it in the error.
  static Floats shaped(py::handle value, Shape shape, const char* what, Layout layout = Layout::kRowMajor);
  static Floats optional(py::handle value, Shape shape, const char* what, Layout layout = Layout::kRowMajor) {
    return value.is_none() ? Floats() : shaped(value, shape, what, layout);
  }
  static Floats empty(Shape shape, Layout layout = Layout::kRowMajor);
  static Floats empty_if(bool wanted, Shape shape, Layout layout = Layout::kRowMajor) {
    return wanted ? empty(shape, layout) : Floats();
  }

  [[nodiscard]] bool is(Layout layout) const;
  [[nodiscard]] Floats as(Layout layout) const { return is(layout) ? *this : copy(layout); }
  [[nodiscard]] Floats copy(Layout layout) const;
  // The layout that costs no copy, if either does.
  [[nodiscard]] Layout nearest_layout() const {
    return is(Layout::kChannelsLast) ? Layout::kChannelsLast : Layout::kRowMajor;
  }

  explicit operator bool() const { return static_cast<bool>(array_); }
  [[nodiscard]] float* data() const { return data_; }
  [[nodiscard]] Shape shape() const { return shape_; }
  [[nodiscard]] Index size() const { return size_; }
  [[nodiscard]] Index stride(std::size_t axis) const { return array_.strides()[axis] / Index{sizeof(float)}; }
  [[nodiscard]] bool writable() const { return array_.writeable(); }
  [[nodiscard]] Images images() const { return images_of(data_, shape_); }
  [[nodiscard]] py::object object() const { return array_ ? py::object(array_) : py::none(); }

 private:
  explicit Floats(py::array array);

  py::array array_ = py::reinterpret_steal<py::array>(py::handle());
  float* data_ = nullptr;
  Shape shape_;
  Index size_ = 0;
};

// An array that a kernel updates in place: itself if it is dense float32, else a copy to write back.
class Updated {
 public:
  Updated(py::handle target, Shape shape, const char* what);
  [[nodiscard]] float* data() const { return values_.data(); }
  void write_back() const;

 private:
  py::object target_;
  Floats values_;
};

// An array over `bytes` from the pool, which get back there when it dies.
py::array pooled_array(py::dtype dtype, Shape shape, const py::ssize_t* strides, Index bytes);

py::array as_array(py::handle value);
// Any integers or booleans as a dense int64 array; `what` names them in the error.
py::array to_integers(py::handle value, const char* what);
py::tuple as_tuple(py::handle value, std::size_t length, const char* what);

inline py::handle item(const py::tuple& tuple, Index i) { return PyTuple_GET_ITEM(tuple.ptr(), i); }
Index to_index(py::handle value);
double to_double(py::handle value);
bool to_bool(py::handle value);
Index in_range(py::handle value, Index lowest, Index highest, const char* what);

template <class Enum, std::size_t Count>
Enum named(std::string_view name, const std::array<std::string_view, Count>& names, const char* what) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw py::value_error("'" + std::string(name) + "' is not a valid " + what);
  return static_cast<Enum>(found - names.begin());
}

// Which of an operation's inputs need a gradient.
template <std::size_t Count>
std::array<bool, Count> to_needs(const py::sequence& needs) {
  std::array<bool, Count> flags{};
  for (std::size_t i = 0; i < Count; ++i) flags[i] = to_bool(needs[i]);
  return flags;
}

void regain_gil(PyThreadState* state);

// Runs kernels on about this many values. Short work keeps the GIL, which is slow to win back.
template <class Work>
void run(Index values, const Work& work) {
  PyThreadState* released = values > 20'000 ? PyEval_SaveThread() : nullptr;
  std::exception_ptr error;
  try {
    const Denormals flushed(Denormals::kFlush);
    work(kernels());
  } catch (...) {
    error = std::current_exception();
  }
  if (released != nullptr) regain_gil(released);
  if (error) std::rethrow_exception(error);
}

void bind_linear(py::module_& module);
void bind_convolution(py::module_& module);
void bind_chain(py::module_& module);
void bind_losses(py::module_& module);
void bind_optimizers(py::module_& module);
void bind_arrays(py::module_& module);
void bind_formulas(py::module_& module);
void bind_axes(py::module_& module);

}  // namespace rl::bindings
