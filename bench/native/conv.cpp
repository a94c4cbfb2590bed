// Convolutions and their gradients, named by N x H x W x C x O. Weights are packed in every call, as
// they are in training.
#include "harness.h"

namespace rl::bench {
namespace {

struct Layer {
  const char* name;
  Index batch, size, channels, outputs;
  Axis axis;
  Index groups = 1;
  bool has_winograd = true;
};

constexpr Layer kLayers[] = {
    {"3x3", 32, 32, 16, 16, {3, 1, 1}},
    {"3x3", 32, 16, 64, 64, {3, 1, 1}},
    {"3x3", 16, 8, 256, 256, {3, 1, 1}},
    {"3x3", 31, 15, 21, 37, {3, 1, 1}},
    {"5x5", 32, 14, 32, 32, {5, 1, 2}},
    {"3x3_stride2", 32, 32, 32, 64, {3, 2, 1}},
    {"4x4_stride2", 32, 32, 32, 64, {4, 2, 1}},
    {"1x1", 32, 16, 64, 128, {1, 1, 0}, 1, false},
    {"depthwise", 32, 16, 128, 128, {3, 1, 1}, 128, false},
    {"depthwise_stride2", 32, 32, 64, 64, {3, 2, 1}, 64, false},
    {"first_3x3", 32, 32, 3, 32, {3, 1, 1}, 1, false},
    {"first_5x5", 64, 28, 1, 6, {5, 1, 2}, 1, false},
};

// Each pass reads two of the input, the output and the weight, and writes the third.
using Pass = void (*)(const Conv& conv, float* weight);

void forward(const Conv& conv, float* /*weight*/) {
  const ConvForward layer{.conv = conv, .result = conv.output};
  kernels().conv_forward({&layer, 1});
}

void input_grad(const Conv& conv, float* /*weight*/) {
  kernels().conv_input_grad(conv, conv.input.data, false);
}

void weight_grad(const Conv& conv, float* weight) { kernels().conv_weight_grad(conv, weight); }

float naive_value(const Conv& conv, Index image, Index row, Index column, Index output) {
  const Index inputs = conv.input.channels / conv.groups;
  const Index first_input = output / (conv.output.channels / conv.groups) * inputs;
  const Index top = row * conv.rows.stride - conv.rows.padding;
  const Index left = column * conv.columns.stride - conv.columns.padding;
  const Range down = conv.rows.taps_inside(top, conv.input.height);
  const Range across = conv.columns.taps_inside(left, conv.input.width);
  const Index taps = conv.rows.kernel * conv.columns.kernel;
  float sum = 0;
  for (Index y = down.begin; y < down.end; ++y) {
    for (Index x = across.begin; x < across.end; ++x) {
      const float* pixel =
          conv.input.at(image, top + y * conv.rows.dilation, left + x * conv.columns.dilation);
      const float* weight = conv.weight + output * inputs * taps + y * conv.columns.kernel + x;
      for (Index c = 0; c < inputs; ++c) sum += pixel[first_input + c] * weight[c * taps];
    }
  }
  return sum;
}

void naive_forward(const Conv& conv, float* /*weight*/) {
  const Images& out = conv.output;
  for (Index image = 0; image < out.count; ++image) {
    for (Index row = 0; row < out.height; ++row) {
      for (Index column = 0; column < out.width; ++column) {
        for (Index output = 0; output < out.channels; ++output)
          out.at(image, row, column)[output] = naive_value(conv, image, row, column, output);
      }
    }
  }
}

void add_pass(const Layer& layer, const std::string& variant, Pass pass, ConvAlgorithm algorithm,
              Library library = Library::kRushlight) {
  const auto setup = [=](Workload& work) -> Call {
    const Axis& axis = layer.axis;
    const Index size = (layer.size + 2 * axis.padding - axis.reach()) / axis.stride + 1;
    const Index depth = layer.channels / layer.groups * axis.kernel * axis.kernel;
    const Images in = work.input(Images::dense(nullptr, layer.batch, layer.size, layer.size, layer.channels));
    const Images out = work.input(Images::dense(nullptr, layer.batch, size, size, layer.outputs));
    float* weight = work.input(layer.outputs * depth);
    work.flops = 2 * out.size() * depth;
    const Conv conv{in, out, weight, axis, axis, layer.groups, {}, algorithm};
    return [=] { pass(conv, weight); };
  };
  const std::string shape = shape_name({layer.batch, layer.size, layer.size, layer.channels, layer.outputs});
  add(std::string("conv/") + layer.name + "/" + shape + "/" + variant, setup, library);
}

void add_algorithms(const Layer& layer, const std::string& name, Pass pass) {
  add_pass(layer, name + "/auto", pass, ConvAlgorithm::kAuto);
  if (!layer.has_winograd) return;
  add_pass(layer, name + "/im2col", pass, ConvAlgorithm::kIm2col);
  add_pass(layer, name + "/winograd", pass, ConvAlgorithm::kWinograd);
}

}  // namespace

void add_conv_cases() {
  for (const Layer& layer : kLayers) {
    add_algorithms(layer, "forward", forward);
    add_algorithms(layer, "input_grad", input_grad);
    add_algorithms(layer, "weight_grad", weight_grad);
    Layer one_image = layer;  // the naive loop gains nothing from a batch, and would take long over it
    one_image.batch = 1;
    add_pass(one_image, "forward/naive", naive_forward, ConvAlgorithm::kAuto, Library::kNaive);
  }
}

}  // namespace rl::bench
