// Cuts a product of two strided matrices into panels and tasks.
#include "kernels/entries.h"
#include "kernels/gemm/tile.h"
#include "runtime/parallel.h"

namespace rl::RL_ISA {
namespace {

Index product_cycles(const Matrix& a, const Matrix& b) {
  return a.rows * a.columns * ceil_div(b.columns, kLanes) / 2 +
         stream_cycles((a.rows + b.columns) * a.columns + a.rows * b.columns) / 2;
}

// A product with very few columns would leave the lanes of a panel empty, and one with very few rows
// would spend its time packing. Both are dot products of `many` rows with `few`, with lanes along the
// depth. The result of rows i and j goes to result[i * many_stride + j * few_stride].
RL_FLATTEN void dot_products(const Matrix& many, const Matrix& few, float* result, Index many_stride,
                             Index few_stride) {
  constexpr Index kRows = std::min<Index>(8, kLanes);
  const Pieces pieces = Pieces::of(many.rows, pass_span(many.rows * many.columns) / many.columns, kRows);
  const auto take_rows = [=](Index task) RL_FLATTEN {
    const Range range = pieces[task];
    for (Index row = range.begin; row < range.end; row += kRows) {
      const Index count = std::min(kRows, range.end - row);
      const float* rows[kRows];
      for (Index i = 0; i < kRows; ++i) rows[i] = many.at(row + std::min(i, count - 1), 0);
      for (Index j = 0; j < few.rows; ++j) {
        const float* other = few.at(j, 0);
        double totals[kRows] = {};  // of spans, so that rounding does not grow with the depth
        for (Index start = 0; start < many.columns; start += kSpan) {
          Vec sums[kRows];
          RL_UNROLL
          for (Vec& sum : sums) sum = Vec(0.0F);
          for_each_vector(std::min(kSpan, many.columns - start), [&](Index k, auto lanes) {
            const Vec factor = load(other + start + k, lanes);
            RL_UNROLL
            for (Index i = 0; i < kRows; ++i)
              sums[i] = xsimd::fma(load(rows[i] + start + k, lanes), factor, sums[i]);
          });
          float spans[kLanes];
          store(spans, lane_sums(sums));
          for (Index i = 0; i < kRows; ++i) totals[i] += spans[i];
        }
        for (Index i = 0; i < count; ++i)
          result[(row + i) * many_stride + j * few_stride] = static_cast<float>(totals[i]);
      }
    }
  };
  parallel_pass(pieces.count(), few.rows * stream_cycles(many.rows * (many.columns + kLanes)), take_rows);
}

// With very few rows and B's columns adjacent, each row of the result is a weighted sum of B's rows,
// which stream past a few at a time.
void weighted_rows(const Matrix& a, const Matrix& b, float* result) {
  constexpr Index kRows = 8;
  const Index cycles = a.rows * stream_cycles(b.rows * b.columns);
  const Pieces pieces =
      Pieces::into(b.columns, std::max<Index>(threads_for(cycles), a.rows * b.columns / kSpan), kLanes);
  parallel_for(pieces.count(), cycles, [&](Index task) RL_FLATTEN {
    const Range columns = pieces[task];
    const auto add_rows = [&]<class Rows>(Index k, Rows) {
      for (Index row = 0; row < a.rows; ++row) {
        float* to = result + row * b.columns + columns.begin;
        const float* from = b.at(k, columns.begin);
        const Index stride = b.row_stride;
        Vec factors[Rows::value];
        for (Index i = 0; i < Rows::value; ++i) factors[i] = Vec(*a.at(row, k + i));
        for_each_vector(columns.size(), [&](Index n, auto lanes) {
          Vec sum = load(from + n, lanes) * factors[0];
          RL_UNROLL
          for (Index i = 1; i < Rows::value; ++i)
            sum = xsimd::fma(load(from + i * stride + n, lanes), factors[i], sum);
          store(to + n, k > 0 ? load(to + n, lanes) + sum : sum, lanes);
        });
      }
    };
    Index k = 0;
    for (; k + kRows <= b.rows; k += kRows) add_rows(k, std::integral_constant<Index, kRows>{});
    for (; k < b.rows; ++k) add_rows(k, std::integral_constant<Index, 1>{});
  });
}

Buffer pack_all(const Matrix& b) {
  const Panels panels{b.rows, b.columns};
  Buffer packed(panels.size());
  parallel_for(panels.count(), 2 * stream_cycles(panels.size()), [&](Index panel) {
    pack_panel(b.part({0, b.rows}, panels.range(panel)), packed.data() + panels.offset(panel));
  });
  return packed;
}

// `packed` is null, or all of B.
void panel_products(const Matrix& a, const Matrix& b, const float* packed, float* result,
                    const Epilogue& epilogue) {
  const Panels panels{b.rows, b.columns};
  const Index cycles = product_cycles(a, b);
  const Index threads = threads_for(cycles);
  const bool streams = packed == nullptr && b.column_stride == 1 && a.rows <= kUnpackedRows;
  const bool already_a_panel = b.column_stride == 1 && b.row_stride <= 2 * kPanel;
  const Pieces depths = streams && !already_a_panel ? Pieces::of(b.rows, kStreamDepth)
                                                    : Pieces::of(b.rows, kPanelDepth, kLanes);
  const Pieces panel_groups =
      Pieces::into(panels.count(), streams || threads == 1 ? threads : panels.count());
  // Neighbouring tasks, which one core runs, share the larger operand. With B packed ahead they share
  // rows where there are enough, since the layers before and after have those on the same core.
  const bool by_rows = a.rows > b.columns || (packed != nullptr && a.rows >= threads * kBlockRows / 4);
  const Index row_tasks = ceil_div(a.rows, kBlockRows);
  const Pieces row_blocks = Pieces::into(
      a.rows,
      by_rows ? round_up(row_tasks, threads) : std::max(row_tasks, ceil_div(threads, panel_groups.count())),
      2);
  const EvenOffsets a_rows(row_blocks.size, a.row_stride);
  const EvenOffsets a_steps(depths.size, a.column_stride);
  const EvenOffsets c_rows(row_blocks.size, b.columns);
  parallel_for(row_blocks.count() * panel_groups.count(), cycles, [&](Index task) {
    const Range rows = row_blocks[by_rows ? task / panel_groups.count() : task % row_blocks.count()];
    const Range group = panel_groups[by_rows ? task % panel_groups.count() : task / row_blocks.count()];
    const Scratch<> own_panel(packed == nullptr ? depths.size * kPanel : 0);
    Product product{
        .rows = rows.size(), .a_rows = a_rows.data(), .a_steps = a_steps.data(), .c_rows = c_rows.data()};
    for (Index block = 0; block < depths.count(); ++block) {
      const Range depth = depths[block];
      product.depth = depth.size();
      product.a = a.at(rows.begin, depth.begin);
      product.accumulate = block > 0;
      for (Index panel = group.begin; panel < group.end; ++panel) {
        const Range columns = panels.range(panel);
        product.columns = columns.size();
        product.b_step = panels.step(panel);
        if (packed != nullptr) {
          product.b = packed + panels.offset(panel, depth.begin);
        } else if ((streams || already_a_panel) && columns.size() % kLanes == 0) {
          product.b = b.at(depth.begin, columns.begin);
          product.b_step = b.row_stride;
        } else {
          pack_panel(b.part(depth, columns), own_panel.data());
          product.b = own_panel.data();
        }
        const Index offset = rows.begin * b.columns + columns.begin;
        product.c = result + offset;
        if (depth.end == b.rows) product.epilogue = epilogue.at(offset, columns.begin);
        multiply(product);
      }
    }
  });
}

// A small result of a very deep product has too few panels to share out, so the depth is cut instead.
void deep_product(const Matrix& a, const Matrix& b, float* result) {
  const Index size = a.rows * b.columns;
  const Pieces depths = Pieces::into(b.rows, std::max(kTasks, b.rows / (256 * kPanelDepth)), kPanelDepth);
  const Buffer partial(depths.count() * size);
  parallel_for(depths.count(), product_cycles(a, b), [&](Index task) {
    const Range depth = depths[task];
    panel_products(a.part({0, a.rows}, depth), b.part(depth, {0, b.columns}), nullptr,
                   partial.data() + task * size, {});
  });
  for_each_vector(size, [&](Index i, auto lanes) {
    Vec sum(0.0F);
    for (Index task = 0; task < depths.count(); ++task) sum += load(partial.data() + task * size + i, lanes);
    store(result + i, sum, lanes);
  });
}

void product_with_epilogue(const Gemm& args, const Epilogue& epilogue) {
  const Matrix& a = args.a;
  const Matrix& b = args.b;
  const bool along_depth = a.column_stride == 1 && b.row_stride == 1 && b.rows >= kLanes;
  if (b.rows == 0) {
    clear(args.result, a.rows * b.columns);
  } else if (along_depth && b.columns <= kDotColumns) {
    dot_products(a, b.transposed(), args.result, b.columns, 1);
  } else if (along_depth && a.rows <= kDotColumns) {
    dot_products(b.transposed(), a, args.result, 1, b.columns);
  } else if (b.rows >= 4 * kPanelDepth && a.rows * b.columns <= kPanel * kPanel) {
    deep_product(a, b, args.result);
  } else if (a.rows <= kDotColumns && b.column_stride == 1 && b.columns >= 2 * kPanel) {
    weighted_rows(a, b, args.result);
  } else {
    Buffer own;
    const float* packed = nullptr;
    if (args.forms != nullptr) {
      packed = args.forms->get(0, [&] { return pack_all(b); });
    } else if (a.rows > 4 * kBlockRows) {
      own = pack_all(b);
      packed = own.data();
    }
    panel_products(a, b, packed, args.result, epilogue);
    return;
  }
  finish_in_place(args.result, a.rows, b.columns, epilogue);
}

}  // namespace

void gemm(const Gemm& args) {
  if (args.a.rows == 0 || args.b.columns == 0) return;
  const FoldedStages stages(args.bias, args.after, args.b.columns);
  product_with_epilogue(args, stages.epilogue);
  if (!stages.rest.empty()) {
    const Images result = Images::dense(args.result, args.a.rows, 1, 1, args.b.columns);
    chain_forward({.chain = {.pointwise = stages.rest}, .source = result, .result = result});
  }
}

}  // namespace rl::RL_ISA
