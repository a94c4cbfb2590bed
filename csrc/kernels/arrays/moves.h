// Finding the elements of a formula's arrays, and moving them to and from dense blocks. Ranges count the
// elements with the fastest axis first.
#pragma once

#include "kernels/array_api.h"
#include "kernels/simd.h"

namespace rl::RL_ISA {

// Along this many of the fastest axes.
inline bool is_dense(const Formula& formula, const Strided& array, int axes) {
  Index expected = size_of(array.element);
  for (int axis = 0; axis < axes; expected *= formula.shape[axis++]) {
    if (array.strides[axis] != expected) return false;
  }
  return true;
}

inline bool is_dense(const Formula& formula, const Strided& array) {
  return is_dense(formula, array, formula.axes);
}

inline PerAxis coordinates_of(const Formula& formula, Index element) {
  PerAxis at{};
  for (int axis = 0; element > 0; element /= formula.shape[axis++]) at[axis] = element % formula.shape[axis];
  return at;
}

inline char* address_of(const Formula& formula, const Strided& array, const PerAxis& at) {
  char* address = array.data;
  for (int axis = 0; axis < formula.axes; ++axis) address += at[axis] * array.strides[axis];
  return address;
}

// Cuts `range` into rectangles of the two fastest axes, and calls `visit(corner, done, rows, count)`.
template <class Visit>
RL_INLINE void for_each_rectangle(const Formula& formula, const Strided& array, Range range, Visit visit) {
  const PerAxis& shape = formula.shape;
  PerAxis at = coordinates_of(formula, range.begin);
  for (Index done = 0; done < range.size();) {
    const Index left = range.size() - done;
    const Index count = std::min(shape[0] - at[0], left);
    Index rows = count < shape[0] || formula.axes == 1 ? 1 : shape[1] - at[1];
    if (rows * count > left) rows = left / count;
    visit(address_of(formula, array, at), done, rows, count);
    done += rows * count;
    at[0] = 0;
    at[1] += rows;
    for (int axis = 1; axis + 1 < formula.axes && at[axis] == shape[axis]; ++at[++axis]) at[axis] = 0;
  }
}

void read_block(const Formula& formula, const Strided& array, Range range, char* block);
// Into the formula's result.
void write_block(const Formula& formula, Range range, const char* block);

}  // namespace rl::RL_ISA
