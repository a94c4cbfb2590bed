#include "kernels/gemm/tile.h"

#include <utility>

#include "kernels/transpose.h"

namespace rl::RL_ISA {
namespace {

// Computes register tiles of Rows x Vectors from row `begin` up to `end`.
template <int Rows, int Vectors, bool Lanewise>
RL_FLATTEN void multiply_tiles(const Product& p, Index begin, Index end) {
  for (Index row = begin; row < end; row += Rows) {
    const float* a[Rows];
    Vec sums[Vectors][Rows];
    RL_UNROLL
    for (int i = 0; i < Rows; ++i) {
      a[i] = p.a + p.a_rows[row + i];
      RL_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[v][i] = Vec(0.0F);
    }
    const float* b = p.b;
    const Index b_step = p.b_step;
    const Index* const last = p.a_steps + p.depth;
    for (const Index* step = p.a_steps; step != last; ++step, b += b_step) {
      const Index k = *step;
      Vec b_row[Vectors];
      RL_UNROLL
      for (int v = 0; v < Vectors; ++v) b_row[v] = load(b + v * kLanes);
      RL_UNROLL
      for (int i = 0; i < Rows; ++i) {
        RL_UNROLL
        for (int v = 0; v < Vectors; ++v) {
          sums[v][i] = xsimd::fma(Lanewise ? load(a[i] + k + v * kLanes) : Vec(a[i][k]), b_row[v], sums[v][i]);
        }
      }
    }
    float* const c = p.c;
    Index c_rows[Rows];
    RL_UNROLL
    for (int i = 0; i < Rows; ++i) c_rows[i] = p.c_rows[row + i];
    RL_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Index lanes = v + 1 < Vectors ? kLanes : p.columns - v * kLanes;
      if (p.accumulate) {
        RL_UNROLL
        for (int i = 0; i < Rows; ++i) sums[v][i] += load(c + c_rows[i] + v * kLanes, lanes);
      }
      p.epilogue.finish(sums[v], Rows, c, c_rows, v * kLanes, lanes);
    }
  }
}

template <int Vectors, bool Lanewise>
void multiply_rows(const Product& p) {
  constexpr int kRows = tile_rows(Vectors);
  constexpr auto kByRows = []<int... Fewer>(std::integer_sequence<int, Fewer...>) {
    return std::array{multiply_tiles<Fewer + 1, Vectors, Lanewise>...};
  }(std::make_integer_sequence<int, kRows>{});
  // A tile of very few rows waits on its own additions, so a short tail is shared with the tile before.
  Index tail = p.rows % kRows;
  if (tail != 0 && 2 * tail < kRows && p.rows > kRows) tail += kRows;
  Index row = p.rows - tail;
  if (row > 0) multiply_tiles<kRows, Vectors, Lanewise>(p, 0, row);
  while (row < p.rows) {
    const Index rows = p.rows - row > kRows ? tail / 2 : p.rows - row;
    kByRows[rows - 1](p, row, row + rows);
    row += rows;
  }
}

}  // namespace

void multiply(const Product& product) {
  if (product.lanewise) {
    // No value of A is used twice, so a wide tile would gain nothing.
    for (Index column = 0; column < product.columns; column += kLanes) {
      Product narrow = product;
      narrow.columns = product.columns - column;
      narrow.a += column;
      narrow.b += column;
      narrow.c += column;
      narrow.epilogue = product.epilogue.at(column, column);
      multiply_rows<1, true>(narrow);
    }
    return;
  }
  static constexpr auto kByVectors = []<int... Fewer>(std::integer_sequence<int, Fewer...>) {
    return std::array{multiply_rows<Fewer + 1, false>...};
  }(std::make_integer_sequence<int, kTileVectors>{});
  kByVectors[(product.columns - 1) / kLanes](product);
}

void pack_panel(const Matrix& b, float* panel) {
  const Index step = round_up(b.columns, kLanes);
  if (b.column_stride == 1 || b.columns == 1) {
    for (Index k = 0; k < b.rows; ++k) {
      const float* row = b.at(k, 0);
      for_each_vector(b.columns, [&](Index n, auto lanes) { store(panel + k * step + n, load(row + n, lanes)); });
    }
  } else if (b.row_stride == 1) {
    read_transposed(b.transposed(), [=](Index k, Index n, Vec values, auto) { store(panel + k * step + n, values); });
  } else {
    for (Index k = 0; k < b.rows; ++k) {
      for (Index n = 0; n < step; ++n) panel[k * step + n] = n < b.columns ? *b.at(k, n) : 0;
    }
  }
}

}  // namespace rl::RL_ISA
