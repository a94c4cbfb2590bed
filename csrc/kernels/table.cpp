#include "kernels/entries.h"

namespace rl::RL_ISA {

extern const Kernels table;
constinit const Kernels table = {
    .instruction_set = RL_ISA_NAME,
    .transpose = transpose,
    .gemm = gemm,
    .conv_forward = conv_forward,
    .conv_input_grad = conv_input_grad,
    .conv_weight_grad = conv_weight_grad,
    .channel_sums = channel_sums,
    .channel_moments = channel_moments,
    .norm_coefficients = norm_coefficients,
    .chain_forward = chain_forward,
    .chain_backward = chain_backward,
    .softmax_forward = softmax_forward,
    .softmax_backward = softmax_backward,
    .pointwise_loss = pointwise_loss,
    .class_loss = class_loss,
    .optimizer_step = optimizer_step,
    .warp = warp,
    .evaluate = evaluate,
    .reduce = reduce,
    .running_sum = running_sum,
    .join = join,
    .take = take,
    .take_backward = take_backward,
    .rank = rank,
    .draw = draw,
    .permutation = permutation,
};

}  // namespace rl::RL_ISA
