// Kernels that pass over their arrays once: transposes, softmax, losses, optimizers and augmentation.
#include <cmath>

#include "harness.h"

namespace rl::bench {
namespace {

constexpr Index kCount = Index{1} << 20;

void add_transpose(Index count, Index rows, Index columns) {
  add("transpose/" + shape_name({count, rows, columns}), [=](Workload& work) -> Call {
    const float* from = work.input(count * rows * columns);
    float* to = work.output(count * rows * columns);
    return [=] { kernels().transpose(from, to, count, rows, columns); };
  });
}

void add_softmax(const std::string& name, bool log, Index rows, Index classes) {
  const std::string prefix = name + "/" + shape_name({rows, classes});
  add(prefix + "/forward", [=](Workload& work) -> Call {
    const float* x = work.input(rows * classes);
    float* result = work.output(rows * classes);
    return [=] { kernels().softmax_forward({rows, classes}, x, log, result); };
  });
  add(prefix + "/backward", [=](Workload& work) -> Call {
    const float* result = work.input(rows * classes, log ? -8 : 0, log ? 0 : 1);
    const float* grad = work.input(rows * classes);
    float* x_grad = work.output(rows * classes);
    return [=] { kernels().softmax_backward({rows, classes}, result, grad, log, x_grad); };
  });
}

void add_cross_entropy(Index rows, Index classes) {
  add("loss/cross_entropy/" + shape_name({rows, classes}), [=](Workload& work) -> Call {
    const float* x = work.input(rows * classes);
    float* grad = work.output(rows * classes);
    std::vector<std::int64_t> labels(rows);
    for (Index row = 0; row < rows; ++row) labels[row] = row % classes;
    return [=] {
      kernels().class_loss({.lines = {rows, classes}, .x = x, .labels = labels.data(), .grad = grad});
    };
  });
}

void add_pointwise_loss(const std::string& name, Loss kind) {
  add("loss/" + name + "/" + shape_name({kCount}), [=](Workload& work) -> Call {
    const PointwiseLoss args{.kind = kind,
                             .count = kCount,
                             .x = work.input(kCount, 0, 1),
                             .target = work.input(kCount, 0, 1),
                             .grad = work.output(kCount)};
    return [=] { kernels().pointwise_loss(args); };
  });
}

void add_optimizer(const std::string& name, OptimizerStep::Rule rule, int states) {
  add("optimizer/" + name + "/" + shape_name({kCount}), [=](Workload& work) -> Call {
    OptimizerSlot slot{kCount, work.updated(kCount), work.input(kCount), 100};
    for (int i = 0; i < states; ++i) slot.state[i] = work.updated(kCount, 0, 1);
    return [=] {
      kernels().optimizer_step({.rule = rule,
                                .rate = 1e-3,
                                .momentum = 0.9,
                                .square_decay = 0.999,
                                .eps = 1e-8,
                                .slots = {&slot, 1}});
    };
  });
}

// A rotation about the centre; at an angle of zero, no pixel is interpolated.
void add_warp(const std::string& name, float angle, Index count, Index side, Index channels) {
  add("warp/" + name + "/" + shape_name({count, channels, side, side}), [=](Workload& work) -> Call {
    const Images result = work.output(Images::dense(nullptr, count, side, side, channels));
    const float centre = static_cast<float>(side - 1) / 2;
    const float cos = std::cos(angle);
    const float sin = std::sin(angle);
    const std::array transform{cos, -sin, centre * (1 - cos + sin), sin, cos, centre * (1 - cos - sin)};
    float* transforms = work.input(6 * count);
    for (Index image = 0; image < count; ++image) std::ranges::copy(transform, transforms + 6 * image);
    const Warp args{.source = work.input(result.size()),
                    .height = side,
                    .width = side,
                    .strides = {result.image_stride, side * side, side, 1},
                    .transforms = transforms,
                    .scale = work.input(channels),
                    .shift = work.input(channels),
                    .result = result};
    return [=] { kernels().warp(args); };
  });
}

}  // namespace

void add_streaming_cases() {
  add_transpose(1, 1024, 1024);
  add_transpose(64, 64, 256);
  add_transpose(256, 3, 1024);
  for (const auto& [rows, classes] : {std::pair{4096, 10}, {256, 1000}}) {
    add_softmax("softmax", false, rows, classes);
    add_softmax("log_softmax", true, rows, classes);
    add_cross_entropy(rows, classes);
  }
  add_pointwise_loss("bce_with_logits", Loss::kBceWithLogits);
  add_pointwise_loss("bce", Loss::kBce);
  add_pointwise_loss("squared", Loss::kSquared);
  add_pointwise_loss("absolute", Loss::kAbsolute);
  add_optimizer("sgd", OptimizerStep::kSgd, 0);
  add_optimizer("sgd_momentum", OptimizerStep::kSgd, 1);
  add_optimizer("adam", OptimizerStep::kAdam, 2);
  add_optimizer("rmsprop", OptimizerStep::kRmsprop, 1);
  add_warp("copy", 0, 128, 32, 3);
  add_warp("rotation", 0.2F, 128, 32, 3);
}

}  // namespace rl::bench
