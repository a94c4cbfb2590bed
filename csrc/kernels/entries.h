// The entry points of one instruction set; `Kernels` in api.h documents them.
#pragma once

#include "kernels/api.h"

namespace rl::RL_ISA {

void transpose(const float* from, float* to, Index count, Index rows, Index columns);
void gemm(const Gemm& args);
void conv_forward(std::span<const ConvForward> layers);
void conv_input_grad(const Conv& conv, float* input_grad, bool accumulate);
void conv_weight_grad(const Conv& conv, float* weight_grad);
void channel_sums(const Images& source, float* sums);
void channel_moments(const Images& source, double* moments);
void norm_coefficients(const NormUpdate& args);
void chain_forward(const ChainForward& args);
void chain_backward(const ChainBackward& args);
void softmax_forward(const Lines& lines, const float* x, bool log, float* result);
void softmax_backward(const Lines& lines, const float* result, const float* grad, bool log, float* x_grad);
double pointwise_loss(const PointwiseLoss& args);
double class_loss(const ClassLoss& args);
void optimizer_step(const OptimizerStep& args);
void warp(const Warp& args);
void evaluate(const Formula& formula);
void reduce(const Reduce& args);
void running_sum(const Lines& lines, const float* source, float* result);
void join(const Join& args);
bool take(const Take& args, const void* source, void* result);
bool take_backward(const Take& args, const float* grad, float* source_grad);
void rank(const Rank& args);
void draw(Distribution distribution, std::uint64_t key, std::span<float> result);
void permutation(std::uint64_t key, std::span<std::int64_t> result);

}  // namespace rl::RL_ISA
