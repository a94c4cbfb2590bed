#include "kernels/softmax.h"

#include "kernels/entries.h"

namespace rl::RL_ISA {
namespace {

// A logarithm costs as much as a row of moderate length, so kLanes rows share one.
RL_FLATTEN void log_softmax_rows(const float* x, Index length, Range rows, float* result) {
  for_each_vector(rows.size(), [&](Index first, auto count) {
    const Index start = (rows.begin + first) * length;
    float largest[kLanes];
    float logs[kLanes] = {};
    for (Index i = 0; i < count; ++i) {
      const Exponentials all = exponentiate(OneLine{length}, x + start + i * length, nullptr);
      largest[i] = all.largest.first();
      logs[i] = all.sum.first();
    }
    store(logs, xsimd::log(load(logs)));
    for (Index i = 0, row = start; i < count; ++i, row += length) {
      for_each_vector(length, [&](Index j, auto lanes) {
        store(result + row + j, load(x + row + j, lanes) - largest[i] - logs[i], lanes);
      });
    }
  });
}

}  // namespace

void softmax_forward(const Lines& lines, const float* x, bool log, float* result) {
  if (log && lines.inner == 1 && lines.length > kShortLine) {
    const Pieces rows = line_pieces(lines);
    parallel_for(rows.count(), line_cycles(lines),
                 [&](Index task) { log_softmax_rows(x, lines.length, rows[task], result); });
    return;
  }
  for_all_lines(lines, {x, nullptr, result}, Denormals::kFlush,
                [log](const auto line, Index, const LineArrays arrays) {
                  const Exponentials all = exponentiate(line, arrays.first, log ? nullptr : arrays.result);
                  const Vec constant = log ? xsimd::log(all.sum) : 1.0F / all.sum;
                  line.for_each([&](Index i, auto lanes) {
                    float* to = arrays.result + i * line.stride;
                    store(to,
                          log ? load(arrays.first + i * line.stride, lanes) - all.largest - constant
                              : load(to, lanes) * constant,
                          lanes);
                  });
                });
}

void softmax_backward(const Lines& lines, const float* result, const float* grad, bool log, float* x_grad) {
  for_all_lines(lines, {result, grad, x_grad}, Denormals::kFlush,
                [log](const auto line, Index, const LineArrays arrays) {
                  const auto value = [&](Index i, auto lanes) {
                    return load(arrays.first + i * line.stride, lanes);
                  };
                  const auto upstream = [&](Index i, auto lanes) {
                    return load(arrays.second + i * line.stride, lanes);
                  };
                  const Vec sum = line_sum(line, [&](Index i, auto lanes) {
                    return log ? upstream(i, lanes) : upstream(i, lanes) * value(i, lanes);
                  });
                  line.for_each([&](Index i, auto lanes) {
                    store(arrays.result + i * line.stride,
                          log ? upstream(i, lanes) - xsimd::exp(value(i, lanes)) * sum
                              : value(i, lanes) * (upstream(i, lanes) - sum),
                          lanes);
                  });
                });
}

}  // namespace rl::RL_ISA
