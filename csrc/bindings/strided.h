// NumPy arrays of several element types, with any strides.
#pragma once

#include <optional>

#include "bindings/arrays.h"

namespace rl::bindings {

// Empty for a dtype that the kernels do not know.
std::optional<Element> element_of(const py::dtype& dtype);
py::dtype dtype_of(Element element);

// The axes of an array in memory order, fastest first.
struct AxisOrder {
  std::array<int, kMostAxes> axes{};
  int count = 0;

  static AxisOrder row_major(std::size_t count);
  static AxisOrder of(const py::array& array);
};

// Whether the kernels can work on it: a known element type, aligned, and at most kMostAxes axes.
bool is_plain(const py::array& array);

py::array empty_array(Shape shape, Element element, const AxisOrder& order);

// `to` is new, has the shape of `from`, and holds floats or the same element type.
void copy_array(const py::array& from, const py::array& to);

// A plain array itself if its memory is dense in this order, else a copy that is.
py::array dense_array(const py::array& array, const AxisOrder& order);

}  // namespace rl::bindings
