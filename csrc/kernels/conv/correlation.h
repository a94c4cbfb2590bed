// The two jobs that every convolution comes down to, and the algorithms that do them.
#pragma once

#include <span>

#include "kernels/chain/norm.h"
#include "kernels/conv/blocks.h"
#include "kernels/entries.h"
#include "kernels/gemm/tile.h"
#include "runtime/parallel.h"

namespace rl::RL_ISA {

// How channels connect. Depthwise counts as one group with one input per output lane.
struct Wiring {
  Index groups = 1;
  Index inputs = 0;  // per group
  Index outputs = 0;
  bool depthwise = false;

  static Wiring of(Index inputs, Index outputs, Index groups) {
    if (groups > 1 && inputs == groups && outputs == groups) return {1, 1, outputs, true};
    return {groups, inputs / groups, outputs / groups, false};
  }
};

// Per group, panels whose rows are (tap, input channel) and whose columns are output channels.
struct PackedWeights {
  const float* data = nullptr;
  Panels panels;
  Index first_row = 0;

  // The float after the last panel says whether all are below kLargestSafe.
  [[nodiscard]] bool is_tame(Index groups) const { return data[groups * panels.size()] != 0; }
  [[nodiscard]] const float* at(Index group, Index panel, Index row) const {
    return data + group * panels.size() + panels.offset(panel, first_row + row);
  }
};

// `tap_order[t]` is where the weight's tap t goes. With `backward`, inputs and outputs change places,
// and `wiring` is that of the backward direction.
Buffer pack_weights(const float* weight, const Wiring& wiring, std::span<const Index> tap_order,
                    bool backward);

// The forward pass, or one phase of the input's gradient.
struct Correlation {
  Source source;
  Wiring wiring;
  PackedWeights weights;
  Images result;            // may be strided
  bool accumulate = false;  // add to what the result holds; the epilogue is then empty
  Epilogue epilogue;
  double* moments = nullptr;  // optional (2, O), of a dense result
  WeightForms* forms = nullptr;
  float range = kActivationRange;
};

// The weight's gradient, as (groups, inputs x taps, outputs in whole vectors): one task's part of it.
struct GradientShare {
  Index group = 0;
  Range inputs;
  Range outputs;
  Range blocks;
  float* result = nullptr;  // at the first of these inputs and outputs
  Index row_stride = 0;
};

struct WeightGradient {
  Source source;
  Wiring wiring;
  Images grad;  // by the output, dense
};

// Looks ahead over the memory between the corners of `pixels`, as far as they lie inside the images.
inline Lookahead lookahead(const Images& images, const Block& pixels, Index tiles) {
  if (pixels.size() == 0 || (pixels.rows.size() > 1 && 2 * pixels.columns.size() < images.width)) return {};
  const auto at = [&](Index image, Index row, Index column) {
    return images.at(image, std::clamp<Index>(row, 0, images.height - 1),
                     std::clamp<Index>(column, 0, images.width - 1));
  };
  return {at(pixels.images.begin, pixels.rows.begin, pixels.columns.begin),
          at(pixels.images.end - 1, pixels.rows.end - 1, pixels.columns.end - 1) + images.channels, tiles};
}

// The input and the output of the next block of output pixels, unless they are small enough to be in cache.
inline std::array<Lookahead, 2> next_block_ahead(const Correlation& job, const Block& next, Index tiles) {
  if (job.source.images.size() + job.result.size() <= 2 * kCachedFloats) return {};
  return {lookahead(job.source.images, job.source.footprint(next), tiles),
          lookahead(job.result, next, tiles)};
}

// One way to convolve.
struct Algorithm {
  // Estimates, from shapes alone. `cycles` is zero where the algorithm does not apply.
  Index (*cycles)(const Source& source, const Wiring& wiring, const Images& result);
  void (*correlate)(const Correlation& job);
  // Both null where the weight's gradient is left to im2col.
  Blocks (*gradient_blocks)(const WeightGradient& job, Index inputs, Index outputs);
  // False if the data do not suit the algorithm.
  bool (*gradient_share)(const WeightGradient& job, const Blocks& blocks, const GradientShare& share);
  // How many channels it makes of each input channel; null for one.
  Index (*parts)(const Source& source) = nullptr;
};

extern const Algorithm kIm2col;
extern const Algorithm kDepthwise;
std::span<const Algorithm> winograd_algorithms();

// The other way to the input's gradient, for shapes that correlation serves badly.
Index col2im_cycles(const Conv& conv);
void col2im_input_grad(const Conv& conv, float* input_grad, bool accumulate);

// And to an unstrided forward pass with a dense result, and fewer outputs per group than lanes.
Index col2im_cycles(const Correlation& job);
void col2im_correlate(const Correlation& job);

// Calls `compute(block number, panels)` so that all blocks and panels are covered. `pixels(block)` gives the
// output pixels of a block, whose moments are gathered while they are in cache.
template <class Pixels, class Compute>
void for_each_block(const Correlation& job, const Blocks& blocks, Index cycles, Pixels pixels,
                    Compute compute) {
  const Index panels = job.wiring.groups * job.weights.panels.count();
  const Index count = blocks.count();
  const Images& result = job.result;
  if (count >= kTasks && job.moments != nullptr) {
    Moments moments(count, result.channels);
    parallel_for(count, cycles, [&](Index task) {
      compute(task, Range{0, panels});
      const Block done = pixels(blocks[task]);
      const Index rows = done.columns.size() < result.width ? done.rows.size() : 1;
      for (Index row = 0; row < rows; ++row) {
        moments.gather(task, row == 0,
                       result.at(done.images.begin, done.rows.begin + row, done.columns.begin),
                       done.size() / rows);
      }
    });
    moments.finish(result, job.moments);
    return;
  }
  const Pieces groups = Pieces::into(panels, ceil_div(threads_for(cycles), count));
  parallel_for(groups.count() * count, cycles,
               [&](Index task) { compute(task % count, groups[task / count]); });
  if (job.moments != nullptr) channel_moments(result, job.moments);
}

}  // namespace rl::RL_ISA
