#include "kernels/transpose.h"

#include "kernels/entries.h"
#include "kernels/tuning.h"
#include "runtime/parallel.h"

namespace rl::RL_ISA {
namespace {

// Colour planes into pixels. With a constant count, the compiler makes vector shuffles of it.
template <int Planes>
void interleave(const Matrix& from, float* __restrict to) {
  const float* __restrict data = from.data;
  for (Index i = 0; i < from.columns; ++i) {
    for (int plane = 0; plane < Planes; ++plane) to[i * Planes + plane] = data[plane * from.row_stride + i];
  }
}

}  // namespace

void transpose_into(const Matrix& from, float* to, Index stride) {
  if (stride == from.rows && from.rows <= 4) {
    constexpr std::array kByPlanes = {interleave<0>, interleave<1>, interleave<2>, interleave<3>,
                                      interleave<4>};
    kByPlanes[from.rows](from, to);
    return;
  }
  read_transposed(from, [=](Index column, Index row, Vec values, auto lanes) {
    store(to + column * stride + row, values, lanes);
  });
}

void transpose(const float* from, float* to, Index count, Index rows, Index columns) {
  const Index size = rows * columns;
  if (size == 0) return;
  constexpr Index kSide = 128;  // a square of kSpan elements
  const Pieces row_pieces = Pieces::of(rows, std::max(kSide, kSpan / columns), kLanes);
  const Pieces column_pieces = Pieces::of(columns, std::max(kSide, kSpan / rows), kLanes);
  const Pieces matrices = Pieces::of(count, kSpan / size);
  const Index per_matrix = row_pieces.count() * column_pieces.count();
  parallel_for(matrices.count() * per_matrix, 2 * stream_cycles(count * size), [&](Index task) {
    const Range row = row_pieces[task % row_pieces.count()];
    const Range column = column_pieces[task % per_matrix / row_pieces.count()];
    const Range batch = matrices[task / per_matrix];
    for (Index i = batch.begin; i < batch.end; ++i) {
      const Matrix whole{from + i * size, rows, columns, columns};
      transpose_into(whole.part(row, column), to + i * size + column.begin * rows + row.begin, rows);
    }
  });
}

}  // namespace rl::RL_ISA
