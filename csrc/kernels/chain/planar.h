// The chains that work on (N, C, H, W) memory as it lies. `ChainForward::planar` says which.
#pragma once

#include "kernels/api.h"

namespace rl::RL_ISA {

void planar_forward(const ChainForward& args);
void planar_pool_backward(const ChainBackward& args);

}  // namespace rl::RL_ISA
