// Batch norm, activations, dropout and pooling, alone and fused, and the statistics that feed them.
#include "harness.h"

namespace rl::bench {
namespace {

constexpr Index kBatch = 32;
constexpr Index kSide = 32;
constexpr Index kChannels = 32;

struct Stages {
  const char* name;
  bool norm = false;
  bool residual = false;
  Activation activation = Activation::kIdentity;
  Dropout dropout;
  Pooling pooling;
  Index result_side = kSide;
};

constexpr Dropout kDropHalf{true, 0.5, 2, 1};
constexpr Pooling kMax2x2{Pooling::kMax, {2, 2}, {2, 2}};

constexpr Stages kChains[] = {
    {.name = "relu", .activation = Activation::kRelu},
    {.name = "leaky_relu", .activation = Activation::kLeakyRelu},
    {.name = "sigmoid", .activation = Activation::kSigmoid},
    {.name = "tanh", .activation = Activation::kTanh},
    {.name = "gelu", .activation = Activation::kGelu},
    {.name = "gelu_tanh", .activation = Activation::kGeluTanh},
    {.name = "silu", .activation = Activation::kSilu},
    {.name = "dropout", .dropout = kDropHalf},
    {.name = "max_pool_2x2", .pooling = kMax2x2, .result_side = kSide / 2},
    {.name = "max_pool_3x3", .pooling = {Pooling::kMax, {3, 2, 1}, {3, 2, 1}}, .result_side = kSide / 2},
    {.name = "average_pool_2x2", .pooling = {Pooling::kAverage, {2, 2}, {2, 2}}, .result_side = kSide / 2},
    {.name = "global_average_pool", .pooling = {Pooling::kAdaptiveAverage}, .result_side = 1},
    {.name = "norm", .norm = true},
    {.name = "norm_relu", .norm = true, .activation = Activation::kRelu},
    {.name = "norm_add_relu", .norm = true, .residual = true, .activation = Activation::kRelu},
    {.name = "norm_relu_dropout", .norm = true, .activation = Activation::kRelu, .dropout = kDropHalf},
    {.name = "norm_relu_max_pool",
     .norm = true,
     .activation = Activation::kRelu,
     .pooling = kMax2x2,
     .result_side = kSide / 2},
};

Images square_images(Index side) { return Images::dense(nullptr, kBatch, side, side, kChannels); }

// By running statistics.
NormUpdate norm_update(Workload& work) {
  return {.channels = kChannels,
          .running_mean = work.input(kChannels, -0.1F, 0.1F),
          .running_var = work.input(kChannels, 0.5F, 1),
          .weight = work.input(kChannels),
          .bias = work.input(kChannels),
          .eps = 1e-5,
          .coefficients = work.output(Norm::kRows * Norm::row_length(kChannels))};
}

ChainForward forward_arguments(Workload& work, const Stages& stages) {
  ChainForward args{
      {{.activation = stages.activation, .slope = 0.01F, .dropout = stages.dropout}, stages.pooling},
      work.input(square_images(kSide)),
      work.output(square_images(stages.result_side))};
  if (stages.norm) {
    const NormUpdate update = norm_update(work);
    kernels().norm_coefficients(update);
    args.chain.pointwise.norm = {update.coefficients, kChannels, true};
  }
  if (stages.residual) args.chain.pointwise.residual = work.input(args.source.size());
  if (stages.pooling.kind == Pooling::kMax) args.winners = work.output(args.result.size());
  return args;
}

Call forward(Workload& work, const Stages& stages) {
  return [args = forward_arguments(work, stages)] { kernels().chain_forward(args); };
}

Call backward(Workload& work, const Stages& stages) {
  const ChainForward first = forward_arguments(work, stages);
  kernels().chain_forward(first);  // finds the winners; its result stands in for the gradient
  const Index size = first.source.size();
  const bool reads_source =
      stages.norm || stages.activation != Activation::kIdentity || first.winners != nullptr;
  if (!reads_source) work.bytes -= size * Index{sizeof(float)};
  const auto output_if = [&](bool wanted, Index count) { return wanted ? work.output(count) : nullptr; };
  const ChainBackward args{.chain = first.chain,
                           .source = first.source,
                           .grad = first.result,
                           .winners = first.winners,
                           .source_grad = work.output(size),
                           .residual_grad = output_if(stages.residual, size),
                           .weight_grad = output_if(stages.norm, kChannels),
                           .bias_grad = output_if(stages.norm, kChannels)};
  return [=] { kernels().chain_backward(args); };
}

}  // namespace

void add_chain_cases() {
  const std::string shape = shape_name({kBatch, kSide, kSide, kChannels});
  for (const Stages& stages : kChains) {
    const std::string name = std::string("chain/") + stages.name + "/" + shape;
    add(name + "/forward", [&stages](Workload& work) { return forward(work, stages); });
    add(name + "/backward", [&stages](Workload& work) { return backward(work, stages); });
  }
  add("channel_sums/" + shape, [](Workload& work) -> Call {
    const Images source = work.input(square_images(kSide));
    float* sums = work.output(kChannels);
    return [=] { kernels().channel_sums(source, sums); };
  });
  add("channel_moments/" + shape, [](Workload& work) -> Call {
    const Images source = work.input(square_images(kSide));
    std::array<double, 2 * kChannels> moments{};
    return [=]() mutable { kernels().channel_moments(source, moments.data()); };
  });
  add("norm_coefficients/" + shape_name({kChannels}), [](Workload& work) -> Call {
    return [update = norm_update(work)] { kernels().norm_coefficients(update); };
  });
}

}  // namespace rl::bench
