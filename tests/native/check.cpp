// Compares the main kernels, on every instruction set of this CPU, with plain loops in double.
// It needs no Python, so it also runs cross-compiled. The thorough tests are in tests/kernels.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <exception>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "kernels/api.h"

namespace rl {
namespace {

using Floats = std::vector<float>;
using Doubles = std::vector<double>;

// Of the largest expected value. Winograd, the least exact, stays near 5e-6.
constexpr double kTolerance = 2e-5;

// An element that a kernel skips then fails its check.
Floats unwritten(Index count) {
  Floats values(count, std::numeric_limits<float>::quiet_NaN());
  return values;
}

// Calls `visit(image, row, column, channel)` for each element, in memory order.
template <class Visit>
void for_each_element(const Images& images, const Visit& visit) {
  for (Index i = 0; i < images.size(); ++i) {
    const Index pixel = i / images.channels;
    const Index line = pixel / images.width;
    visit(line / images.height, line % images.height, pixel % images.width, i % images.channels);
  }
}

Images holding(Images shape, Floats& values) {
  shape.data = values.data();
  return shape;
}

struct ConvCase {
  Index channels, outputs, kernel, stride, padding, dilation, groups;
};

class Checker {
 public:
  explicit Checker(const Kernels& table) : kernels_(table) {}

  // Returns the number of failures.
  int run() {
    for (const Index rows : {1, 7, 70}) {
      for (const Index columns : {1, 10, 83}) {
        gemm(rows, 301, columns, false);
        gemm(rows, 19, columns, true);
      }
    }
    for (const ConvAlgorithm algorithm : {ConvAlgorithm::kIm2col, ConvAlgorithm::kWinograd}) {
      convolution({17, 21, 3, 1, 1, 1, 1}, algorithm);
      convolution({1, 6, 5, 1, 2, 1, 1}, algorithm);
      convolution({8, 18, 4, 2, 1, 1, 1}, algorithm);
      convolution({9, 33, 1, 1, 0, 1, 1}, algorithm);
      convolution({6, 10, 3, 2, 2, 2, 2}, algorithm);
      convolution({19, 19, 3, 1, 1, 1, 19}, algorithm);
    }
    for (const Index channels : {1, 3, 17}) {
      norm_relu_pool(channels, Pooling::kMax);
      norm_relu_pool(channels, Pooling::kAverage);
    }
    logistic_loss(37);
    cross_entropy(23, 3);
    cross_entropy(5, 37);
    std::printf("%s: %d of %d checks failed\n", std::string(kernels_.instruction_set).c_str(), failures_,
                checks_);
    return failures_;
  }

 private:
  Floats random(Index count) {
    Floats values(count);
    std::ranges::generate(values, [&] { return std::uniform_real_distribution<float>(-1, 1)(engine_); });
    return values;
  }

  void expect(const std::string& what, const Floats& got, const Doubles& wanted) {
    ++checks_;
    double largest = 1;
    for (const double value : wanted) largest = std::max(largest, std::abs(value));
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (std::abs(got[i] - wanted[i]) <= kTolerance * largest) continue;
      std::printf("%s: element %zu is %g, not %g\n", what.c_str(), i, got[i], wanted[i]);
      ++failures_;
      return;
    }
  }

  void gemm(Index rows, Index depth, Index columns, bool transposed) {
    const Floats left = random(rows * depth);
    const Floats right = random(depth * columns);
    const Floats bias = random(columns);
    const auto matrix = [&](const Floats& values, Index height, Index width) {
      return transposed ? Matrix{values.data(), height, width, 1, height}
                        : Matrix{values.data(), height, width, width, 1};
    };
    Floats result = unwritten(rows * columns);
    const Gemm args{matrix(left, rows, depth), matrix(right, depth, columns), result.data(), bias.data()};
    kernels_.gemm(args);

    Doubles wanted(result.size());
    for (Index i = 0; i < rows * columns; ++i) {
      wanted[i] = bias[i % columns];
      for (Index k = 0; k < depth; ++k)
        wanted[i] += double{*args.a.at(i / columns, k)} * *args.b.at(k, i % columns);
    }
    expect("gemm " + std::to_string(rows) + "x" + std::to_string(depth) + "x" + std::to_string(columns),
           result, wanted);
  }

  void convolution(const ConvCase& test, ConvAlgorithm algorithm) {
    const Axis axis{test.kernel, test.stride, test.padding, test.dilation};
    const auto output_size = [&](Index size) {
      return (size + 2 * axis.padding - axis.reach()) / axis.stride + 1;
    };
    const Images in = Images::dense(nullptr, 3, 11, 14, test.channels);
    const Images out = Images::dense(nullptr, 3, output_size(in.height), output_size(in.width), test.outputs);
    const Index per_group = test.channels / test.groups;
    const Index taps = test.kernel * test.kernel;
    Floats x = random(in.size());
    Floats grad = random(out.size());
    const Floats weight = random(test.outputs * per_group * taps);
    const Floats bias = random(test.outputs);

    Floats y = unwritten(out.size());
    Floats x_grad = unwritten(in.size());
    Floats weight_grad = unwritten(test.outputs * per_group * taps);
    const Conv conv{holding(in, x), holding(out, grad), weight.data(), axis, axis, test.groups, {},
                    algorithm};
    const ConvForward layer{.conv = conv, .bias = bias.data(), .result = holding(out, y)};
    kernels_.conv_forward({&layer, 1});
    kernels_.conv_input_grad(conv, x_grad.data(), false);
    kernels_.conv_weight_grad(conv, weight_grad.data());

    Doubles wanted_y(y.size());
    Doubles wanted_x_grad(x.size());
    Doubles wanted_weight_grad(weight.size());
    for_each_element(out, [&](Index image, Index row, Index column, Index output) {
      const Index to = out.offset(image, row, column) + output;
      const Index first_channel = output / (test.outputs / test.groups) * per_group;
      wanted_y[to] = bias[output];
      for (Index i = 0; i < per_group * taps; ++i) {
        const Index r = row * axis.stride - axis.padding + i % taps / axis.kernel * axis.dilation;
        const Index c = column * axis.stride - axis.padding + i % axis.kernel * axis.dilation;
        if (r < 0 || r >= in.height || c < 0 || c >= in.width) continue;
        const Index from = in.offset(image, r, c) + first_channel + i / taps;
        const Index tap = output * per_group * taps + i;
        wanted_y[to] += double{x[from]} * weight[tap];
        wanted_x_grad[from] += double{grad[to]} * weight[tap];
        wanted_weight_grad[tap] += double{grad[to]} * x[from];
      }
    });
    const std::string what = std::string(algorithm == ConvAlgorithm::kWinograd ? "winograd " : "im2col ") +
                             std::to_string(test.channels) + " to " + std::to_string(test.outputs);
    expect(what, y, wanted_y);
    expect(what + ", input gradient", x_grad, wanted_x_grad);
    expect(what + ", weight gradient", weight_grad, wanted_weight_grad);
  }

  // Batch norm in training, ReLU and a 2x2 pool, as one pass each way.
  void norm_relu_pool(Index channels, Pooling::Kind kind) {
    constexpr double kEps = 1e-5;
    const Images in = Images::dense(nullptr, 3, 6, 11, channels);
    const Images out = Images::dense(nullptr, 3, 3, 5, channels);
    Floats x = random(in.size());
    Floats grad = random(out.size());
    const Floats weight = random(channels);
    const Floats bias = random(channels);

    Doubles moments(2 * channels);
    Floats coefficients = unwritten(Norm::kRows * Norm::row_length(channels));
    Floats y = unwritten(out.size());
    Floats winners = unwritten(out.size());
    Floats x_grad = unwritten(in.size());
    Floats weight_grad = unwritten(channels);
    Floats bias_grad = unwritten(channels);
    kernels_.channel_moments(holding(in, x), moments.data());
    kernels_.norm_coefficients({.channels = channels,
                                .count = in.pixels(),
                                .moments = moments.data(),
                                .weight = weight.data(),
                                .bias = bias.data(),
                                .eps = kEps,
                                .coefficients = coefficients.data()});
    const Chain chain{{.norm = {coefficients.data(), channels, true}, .activation = Activation::kRelu},
                      {kind, {2, 2}, {2, 2}}};
    float* kept = kind == Pooling::kMax ? winners.data() : nullptr;
    kernels_.chain_forward({chain, holding(in, x), holding(out, y), kept});
    kernels_.chain_backward({chain, holding(in, x), holding(out, grad), kept, x_grad.data(), nullptr,
                             weight_grad.data(), bias_grad.data()});

    const auto count = static_cast<double>(in.pixels());
    Doubles mean(channels);
    Doubles variance(channels, kEps);
    for (Index i = 0; i < in.size(); ++i) mean[i % channels] += x[i] / count;
    for (Index i = 0; i < in.size(); ++i)
      variance[i % channels] += std::pow(x[i] - mean[i % channels], 2) / count;
    const auto normal = [&](Index i) {
      return (x[i] - mean[i % channels]) / std::sqrt(variance[i % channels]);
    };
    const auto active = [&](Index i) {
      return std::max(normal(i) * weight[i % channels] + bias[i % channels], 0.0);
    };

    Doubles wanted_y(y.size());
    Doubles wanted_x_grad(x.size());  // at first, by the batch norm's result
    Doubles wanted_weight_grad(channels);
    Doubles wanted_bias_grad(channels);
    for_each_element(out, [&](Index image, Index row, Index column, Index channel) {
      const Index to = out.offset(image, row, column) + channel;
      const Index corner = in.offset(image, 2 * row, 2 * column) + channel;
      std::vector<Index> cells = {corner, corner + channels, corner + in.row_stride,
                                  corner + in.row_stride + channels};
      if (kind == Pooling::kMax) cells = {*std::ranges::max_element(cells, {}, active)};
      const double share = 1 / static_cast<double>(cells.size());
      for (const Index cell : cells) {
        wanted_y[to] += share * active(cell);
        wanted_x_grad[cell] = active(cell) > 0 ? share * grad[to] : 0;
        wanted_weight_grad[channel] += wanted_x_grad[cell] * normal(cell);
        wanted_bias_grad[channel] += wanted_x_grad[cell];
      }
    });
    for (Index i = 0; i < in.size(); ++i) {
      const Index c = i % channels;
      const double through_moments = (wanted_bias_grad[c] + normal(i) * wanted_weight_grad[c]) / count;
      wanted_x_grad[i] = (wanted_x_grad[i] - through_moments) * weight[c] / std::sqrt(variance[c]);
    }
    const std::string what =
        std::string(kind == Pooling::kMax ? "max" : "average") + " chain of " + std::to_string(channels);
    expect(what, y, wanted_y);
    expect(what + ", input gradient", x_grad, wanted_x_grad);
    expect(what + ", weight gradient", weight_grad, wanted_weight_grad);
    expect(what + ", bias gradient", bias_grad, wanted_bias_grad);
  }

  void logistic_loss(Index count) {
    Floats x = random(count);
    Floats target = random(count);
    for (float& logit : x) logit *= 8;
    for (float& value : target) value = std::abs(value);
    Floats grad = unwritten(count);
    const double total = kernels_.pointwise_loss({.kind = Loss::kBceWithLogits,
                                                  .count = count,
                                                  .x = x.data(),
                                                  .target = target.data(),
                                                  .grad = grad.data()});

    double wanted_total = 0;
    Doubles wanted_grad(count);
    for (Index i = 0; i < count; ++i) {
      const double p = 1 / (1 + std::exp(-double{x[i]}));
      wanted_total -= target[i] * std::log(p) + (1 - target[i]) * std::log(1 - p);
      wanted_grad[i] = p - target[i];
    }
    expect("logistic loss", {static_cast<float>(total)}, {wanted_total});
    expect("logistic loss, gradient", grad, wanted_grad);
  }

  void cross_entropy(Index rows, Index classes) {
    const Floats x = random(rows * classes);
    std::vector<std::int64_t> labels(rows);
    std::ranges::generate(labels, [&] { return static_cast<Index>(engine_()) % classes; });
    Floats grad = unwritten(rows * classes);
    const double total = kernels_.class_loss(
        {.lines = {rows, classes}, .x = x.data(), .labels = labels.data(), .grad = grad.data()});

    double wanted_total = 0;
    Doubles wanted_grad(x.size());
    for (Index row = 0; row < rows; ++row) {
      const Index first = row * classes;
      double sum = 0;
      for (Index i = first; i < first + classes; ++i) sum += std::exp(double{x[i]});
      for (Index i = first; i < first + classes; ++i) wanted_grad[i] = std::exp(double{x[i]}) / sum;
      wanted_grad[first + labels[row]] -= 1;
      wanted_total += std::log(sum) - x[first + labels[row]];
    }
    expect("cross-entropy", {static_cast<float>(total)}, {wanted_total});
    expect("cross-entropy, gradient", grad, wanted_grad);
  }

  const Kernels& kernels_;
  std::mt19937 engine_{0};  // NOLINT(bugprone-random-generator-seed): the checks must repeat
  int checks_ = 0;
  int failures_ = 0;
};

}  // namespace
}  // namespace rl

int main() try {
  int failures = 0;
  for (const rl::Kernels* table : rl::available_kernels()) failures += rl::Checker(*table).run();
  return failures == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::printf("error: %s\n", error.what());
  return 1;
}
