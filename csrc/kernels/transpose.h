#pragma once

#include "kernels/simd.h"

namespace rl::RL_ISA {

// Reads a matrix whose columns are adjacent, and calls `put(column, row, values, lanes)` with the
// `lanes` values of a column from `row` on. The other lanes are zero.
template <class Put>
RL_FLATTEN void read_transposed(const Matrix& from, Put put) {
  for_each_vector(from.rows, [&](Index row, auto rows) {
    for_each_vector(from.columns, [&](Index column, auto columns) {
      const float* corner = from.data + row * from.row_stride + column;
      Vec square[kLanes];
      RL_UNROLL
      for (Index i = 0; i < kLanes; ++i)
        square[i] = i < rows ? load(corner + i * from.row_stride, columns) : Vec(0.0F);
      transpose_square(square);
      RL_UNROLL
      for (Index i = 0; i < kLanes; ++i) {
        if (i < columns) put(column + i, row, square[i], rows);
      }
    });
  });
}

// to[column * stride + row] = from[row, column]
void transpose_into(const Matrix& from, float* to, Index stride);

}  // namespace rl::RL_ISA
