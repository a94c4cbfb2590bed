#pragma once

#include "kernels/api.h"

namespace rl::RL_ISA {

// The mean and variance of each channel, gathered from runs of pixels while they are in cache.
class Moments {
 public:
  Moments(Index runs, Index channels);

  // Each run is given by one thread, in one or more pieces.
  void gather(Index run, bool first_piece, const float* values, Index pixels);

  // moments: (2, C). `source` holds all the runs.
  void finish(const Images& source, double* moments) const;

 private:
  Index runs_;
  Index channels_;
  Buffer partial_;  // (runs, 3, C): a pivot, and the sums of the differences from it and of their squares
  Scratch<Index> pixels_;
};

}  // namespace rl::RL_ISA
