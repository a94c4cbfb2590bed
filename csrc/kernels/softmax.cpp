#include "kernels/softmax.h"

#include "kernels/entries.h"

namespace rl::RL_ISA {

void softmax_forward(const Matrix& x, bool log, float* result) {
  const Pieces pieces = row_pieces(x);
  parallel_for(pieces.count(), row_cycles(x), [&](Index task) RL_FLATTEN {
    for (Index row = pieces[task].begin; row < pieces[task].end; ++row) {
      const float* from = x.at(row, 0);
      float* to = result + row * x.columns;
      const Exponentials all = exponentiate(from, x.columns, log ? nullptr : to);
      const float constant = log ? std::log(all.sum) : 1 / all.sum;
      for_each_vector(x.columns, [&](Index i, auto lanes) {
        store(to + i, log ? load(from + i, lanes) - all.largest - constant : load(to + i, lanes) * constant,
              lanes);
      });
    }
  });
}

void softmax_backward(const Matrix& result, const float* grad, bool log, float* x_grad) {
  const Pieces pieces = row_pieces(result);
  parallel_for(pieces.count(), row_cycles(result), [&](Index task) RL_FLATTEN {
    for (Index row = pieces[task].begin; row < pieces[task].end; ++row) {
      const float* y = result.at(row, 0);
      const float* g = grad + row * result.columns;
      const float sum = row_sum(result.columns, [&](Index i, auto lanes) {
        return log ? load(g + i, lanes) : load(g + i, lanes) * load(y + i, lanes);
      });
      for_each_vector(result.columns, [&](Index i, auto lanes) {
        const Vec value = load(y + i, lanes);
        const Vec upstream = load(g + i, lanes);
        store(x_grad + row * result.columns + i,
              log ? upstream - xsimd::exp(value) * sum : value * (upstream - sum), lanes);
      });
    }
  });
}

}  // namespace rl::RL_ISA
