#include "kernels/gemm/tile.h"

#include <utility>

#include "kernels/transpose.h"

namespace rl::RL_ISA {
namespace {

// The register tile of Rows x Vectors at `row`. It is a call of its own because compilers, given the
// loop around it too, keep so many addresses alive that they spill.
template <int Rows, int Vectors, bool Lanewise>
RL_FLATTEN RL_NOINLINE void multiply_tile(const Product& p, Index row) {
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
  const Index* step = p.a_steps;
  const Index* const last = step + p.depth;
  do {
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
    b += b_step;
  } while (++step != last);

  const Index* c_rows = p.c_rows + row;
  const auto finish = [&](auto last_lanes) {
    if (p.accumulate) add_tile(sums, Rows, p.c, c_rows, last_lanes);
    p.epilogue.finish(sums, Rows, p.c, c_rows, 0, last_lanes);
  };
  if (p.columns == Vectors * kLanes) {
    finish(AllLanes{});
  } else {
    finish(p.columns - (Vectors - 1) * kLanes);
  }
}

template <int Vectors, bool Lanewise>
void multiply_rows(const Product& p) {
  constexpr int kRows = tile_rows(Vectors);
  static constexpr auto kByRows = []<int... Fewer>(std::integer_sequence<int, Fewer...>) {
    return std::array{multiply_tile<Fewer + 1, Vectors, Lanewise>...};
  }(std::make_integer_sequence<int, kRows>{});
  for (Index row = 0; row < p.rows;) {
    if (p.ahead != nullptr) {
      for (Lookahead& stream : *p.ahead) stream.step();
    }
    const Index left = p.rows - row;
    if (2 * left >= Index{3} * kRows) {
      multiply_tile<kRows, Vectors, Lanewise>(p, row);
      row += kRows;
      continue;
    }
    // A tile of very few rows waits on its own additions, so the last two share a short tail.
    const Index rows = left > kRows ? left / 2 : left;
    kByRows[rows - 1](p, row);
    row += rows;
  }
}

}  // namespace

void multiply(const Product& product) {
  static constexpr auto kByVectors = []<int... Fewer>(std::integer_sequence<int, Fewer...>) {
    return std::array{std::array{multiply_rows<Fewer + 1, false>, multiply_rows<Fewer + 1, true>}...};
  }(std::make_integer_sequence<int, kTileVectors>{});
  kByVectors[(product.columns - 1) / kLanes][product.lanewise ? 1 : 0](product);
}

void pack_panel(const Matrix& b, float* panel) {
  const Index step = round_up(b.columns, kLanes);
  if (b.column_stride == 1 || b.columns == 1) {
    for (Index k = 0; k < b.rows; ++k) {
      const float* row = b.at(k, 0);
      for_each_vector(b.columns,
                      [&](Index n, auto lanes) { store(panel + k * step + n, load(row + n, lanes)); });
    }
  } else if (b.row_stride == 1) {
    read_transposed(b.transposed(),
                    [=](Index k, Index n, Vec values, auto) { store(panel + k * step + n, values); });
  } else {
    for (Index k = 0; k < b.rows; ++k) {
      for (Index n = 0; n < step; ++n) panel[k * step + n] = n < b.columns ? *b.at(k, n) : 0;
    }
  }
}

}  // namespace rl::RL_ISA
