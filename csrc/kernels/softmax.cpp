#include "kernels/softmax.h"

#include "kernels/entries.h"

namespace rl::RL_ISA {

void softmax_forward(const Lines& lines, const float* x, bool log, float* result) {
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
