// Turns a convolution and its gradients into correlations, and picks the algorithm for each.
#include <atomic>
#include <numeric>

#include "kernels/conv/correlation.h"
#include "kernels/transpose.h"

namespace rl::RL_ISA {
namespace {

const Algorithm& choose(ConvAlgorithm wanted, const Source& source, const Wiring& wiring,
                        const Images& result) {
  const Algorithm* best = &kIm2col;
  if (wanted == ConvAlgorithm::kIm2col) return *best;
  if (kDepthwise.cycles(source, wiring, result) > 0) return kDepthwise;
  Index fewest = wanted == ConvAlgorithm::kWinograd ? std::numeric_limits<Index>::max()
                                                    : kIm2col.cycles(source, wiring, result);
  for (const Algorithm& algorithm : winograd_algorithms()) {
    const Index cycles = algorithm.cycles(source, wiring, result);
    if (cycles > 0 && cycles < fewest) {
      best = &algorithm;
      fewest = cycles;
    }
  }
  return *best;
}

const Algorithm& choose(ConvAlgorithm wanted, const Correlation& job) {
  return job.weights.is_tame(job.wiring.groups) ? choose(wanted, job.source, job.wiring, job.result)
                                                : kIm2col;
}

// An infinite weight has to meet the padding, which col2im leaves out.
bool col2im_beats(const Algorithm& other, const Correlation& job) {
  const Wiring& wiring = job.wiring;
  return wiring.outputs < kLanes && !wiring.depthwise &&
         job.source.rows.stride * job.source.columns.stride == 1 && job.source.taps() > 1 &&
         job.source.images.size() > 0 && job.weights.is_tame(wiring.groups) &&
         col2im_cycles(job) < other.cycles(job.source, wiring, job.result);
}

Source source_of(const Conv& conv) { return {conv.input, conv.before, conv.rows, conv.columns}; }

void forward_layer(const ConvForward& args) {
  const Conv& conv = args.conv;
  const FoldedStages stages(args.bias, args.after.pointwise, conv.output.channels);
  Correlation job{.source = source_of(conv),
                  .wiring = Wiring::of(conv.input.channels, conv.output.channels, conv.groups),
                  .result = conv.output,
                  .epilogue = stages.epilogue,
                  .moments = args.moments,
                  .forms = args.forms};
  const auto pack = [&] {
    const EvenOffsets tap_order(job.source.taps(), 1);
    return pack_weights(conv.weight, job.wiring,
                        {tap_order.data(), static_cast<std::size_t>(job.source.taps())}, false);
  };
  const Buffer packed = args.forms == nullptr ? pack() : Buffer();
  job.weights = {args.forms == nullptr ? packed.data() : args.forms->get(0, pack),
                 {job.source.taps() * job.wiring.inputs, job.wiring.outputs}};
  const bool pools = args.after.pooling.kind != Pooling::kNone;
  const Scratch<> unpooled(pools ? conv.output.size() : 0);
  job.result.data = pools ? unpooled.data() : args.result.data;
  const Algorithm& best = choose(conv.algorithm, job);
  (conv.algorithm == ConvAlgorithm::kAuto && col2im_beats(best, job) ? col2im_correlate
                                                                     : best.correlate)(job);
  if (pools || !stages.rest.empty())
    chain_forward({{stages.rest, args.after.pooling}, job.result, args.result});
}

// Takes these images through all layers.
void forward_images(std::span<const ConvForward> layers, Range images, WeightForms* spare_forms) {
  Index largest = 0;
  for (const ConvForward& layer : layers.first(layers.size() - 1))
    largest = std::max(largest, layer.result.image_stride);
  const Scratch<> even(images.size() * largest);
  const Scratch<> odd(layers.size() > 2 ? images.size() * largest : 0);
  Images input = layers.front().conv.input.part(images);
  for (std::size_t i = 0; i < layers.size(); ++i) {
    ConvForward part = layers[i];
    part.conv.input = input;
    part.conv.output.count = part.result.count = images.size();
    part.result.data =
        i + 1 == layers.size() ? part.result.at(images.begin, 0, 0) : (i % 2 == 0 ? even : odd).data();
    if (const float*& residual = part.after.pointwise.residual; residual != nullptr)
      residual += images.begin * part.result.image_stride;
    if (part.forms == nullptr && spare_forms != nullptr) part.forms = spare_forms + i;
    forward_layer(part);
    input = part.result;
  }
}

// Along one axis, the input pixels `first`, `first + stride`, ... get their gradient from an unstrided
// correlation of the output's gradient with every so many taps, in reverse.
struct Phase {
  Index pixels = 0;
  Axis axis{.kernel = 0};
  Index last_tap = 0;
  Index tap_step = 1;

  Phase(const Axis& forward, Index size, Index first)
      : pixels(std::max<Index>(ceil_div(size - first, forward.stride), 0)) {
    const Index common = std::gcd(forward.stride, forward.dilation);
    tap_step = forward.stride / common;
    axis.dilation = forward.dilation / common;
    for (Index tap = forward.kernel - 1; tap >= std::max<Index>(forward.kernel - tap_step, 0); --tap) {
      const Index offset = first + forward.padding - tap * forward.dilation;
      if (offset % forward.stride != 0) continue;
      last_tap = tap;
      axis.kernel = tap / tap_step + 1;
      axis.padding = -offset / forward.stride;
    }
  }

  // The forward kernel's tap for this phase's tap i.
  [[nodiscard]] Index tap(Index i) const { return last_tap - i * tap_step; }
};

// Adds up the partial gradients in order, and writes them as (O, C / groups, KH, KW).
void finish_weight_grad(float* partials, Index count, const Wiring& wiring, Index rows, float* weight_grad) {
  const Index stride = round_up(wiring.outputs, kLanes);
  const Index size = wiring.groups * rows * stride;
  const Pieces pieces = Pieces::of(rows, kSpan / (stride * count), kLanes);
  parallel_for(wiring.groups * pieces.count(), stream_cycles(size * (count + 1)), [&](Index task) {
    const Index group = task / pieces.count();
    const Range piece = pieces[task % pieces.count()];
    float* total = partials + (group * rows + piece.begin) * stride;
    for (Index i = 1; i < count; ++i) {
      const float* partial = total + i * size;
      for (Index row = 0; row < piece.size() * stride; row += stride) {
        for_each_vector(wiring.outputs, [&](Index c, auto lanes) {
          store(total + row + c, load(total + row + c, lanes) + load(partial + row + c, lanes));
        });
      }
    }
    transpose_into({total, piece.size(), wiring.outputs, stride},
                   weight_grad + group * wiring.outputs * rows + piece.begin, rows);
  });
}

// Tasks split the channels first. Only where that gives too few do they split the batch too, each
// share of it with a partial gradient of its own.
bool try_weight_grad(const Algorithm& algorithm, const WeightGradient& job, float* weight_grad) {
  const Wiring& wiring = job.wiring;
  const Index per_input = algorithm.parts != nullptr ? algorithm.parts(job.source) : 1;
  const Pieces inputs = Pieces::of(wiring.inputs, kGradientChannels / per_input, kLanes);
  const Pieces outputs =
      Pieces::of(wiring.outputs, wiring.depthwise ? 4 * kGradientChannels : kGradientChannels, kLanes);
  const Blocks blocks = algorithm.gradient_blocks(job, inputs[0].size(), outputs[0].size());
  const Index cycles = algorithm.cycles(job.source, wiring, job.grad);
  const Index parts = wiring.groups * inputs.count() * outputs.count();
  const Pieces shares = Pieces::into(
      blocks.count(), std::min(ceil_div(kTasks, parts), ceil_div(cycles, kSmallestParallelWork)));
  const Index rows = wiring.inputs * job.source.taps();
  const Index stride = round_up(wiring.outputs, kLanes);
  const Buffer partials(shares.count() * wiring.groups * rows * stride);
  std::atomic<bool> suits = true;
  parallel_for(shares.count() * parts, cycles, [&](Index task) {
    const Index matrix = task / (inputs.count() * outputs.count());  // (share, group)
    GradientShare share{matrix % wiring.groups, inputs[task / outputs.count() % inputs.count()],
                        outputs[task % outputs.count()], shares[matrix / wiring.groups]};
    share.result = partials.data() + (matrix * rows + share.inputs.begin * job.source.taps()) * stride +
                   share.outputs.begin;
    share.row_stride = stride;
    if (suits && !algorithm.gradient_share(job, blocks, share)) suits = false;
  });
  if (suits) finish_weight_grad(partials.data(), shares.count(), wiring, rows, weight_grad);
  return suits;
}

}  // namespace

void conv_forward(std::span<const ConvForward> layers) {
  const ConvForward& last = layers.back();
  const Index count = last.result.count;
  if (count == 0) {
    if (last.moments != nullptr) channel_moments(last.result, last.moments);
    return;
  }
  // A few images at a time go through all layers and their pooling, so that nothing between leaves the cache.
  Index largest = 1;
  Index fewest_pixels = kSpan;
  Index cycles = 0;
  for (const ConvForward& layer : layers) {
    const Images& output = layer.conv.output;
    largest = std::max({largest, output.image_stride, layer.result.image_stride});
    fewest_pixels = std::min(fewest_pixels, output.height * output.width);
    cycles +=
        kIm2col.cycles(source_of(layer.conv),
                       Wiring::of(layer.conv.input.channels, output.channels, layer.conv.groups), output);
  }
  const bool has_intermediates = layers.size() > 1 || last.after.pooling.kind != Pooling::kNone;
  if (!has_intermediates || count < kTasks || largest > kCachedFloats ||
      last.after.pointwise.dropout.active) {
    forward_images(layers, {0, count}, nullptr);
    return;
  }
  const Index enough = ceil_div(kFewestTiles * 16, fewest_pixels);  // to pay for streaming the weights
  const Pieces groups = Pieces::of(count, std::min({enough, count / kTasks, kCachedFloats / largest}));
  std::vector<WeightForms> spare_forms(layers.size());
  parallel_for(groups.count(), cycles,
               [&](Index task) { forward_images(layers, groups[task], spare_forms.data()); });
}

void conv_input_grad(const Conv& conv, float* input_grad, bool accumulate) {
  if (conv.input.size() == 0) return;
  const Index taps = conv.rows.kernel * conv.columns.kernel;
  const Wiring wiring = Wiring::of(conv.output.channels, conv.input.channels, conv.groups);
  const Panels panels{taps * wiring.inputs, wiring.outputs};
  std::vector<Correlation> jobs;  // one per phase that has taps
  // Taps are packed phase by phase. Those of a phase with no pixels go last.
  std::vector<Index> tap_order(taps, taps - 1);
  Index position = 0;
  Index covered = 0;
  Index cycles = 0;
  for (Index y = 0; y < std::min(conv.rows.stride, conv.input.height); ++y) {
    const Phase down(conv.rows, conv.input.height, y);
    for (Index x = 0; x < std::min(conv.columns.stride, conv.input.width) && down.axis.kernel > 0; ++x) {
      const Phase across(conv.columns, conv.input.width, x);
      if (across.axis.kernel == 0) continue;
      Images result = conv.input;
      result.data = input_grad + result.offset(0, y, x);
      result.height = down.pixels;
      result.width = across.pixels;
      result.row_stride *= conv.rows.stride;
      result.pixel_stride *= conv.columns.stride;
      const Source source{conv.output, {}, down.axis, across.axis};
      jobs.push_back({.source = source,
                      .wiring = wiring,
                      .weights = {nullptr, panels, position * wiring.inputs},
                      .result = result,
                      .accumulate = accumulate,
                      .range = kGradientRange});
      for (Index tap = 0; tap < source.taps(); ++tap) {
        tap_order[down.tap(tap / across.axis.kernel) * conv.columns.kernel +
                  across.tap(tap % across.axis.kernel)] = position++;
      }
      covered += result.pixels();
      cycles += choose(conv.algorithm, source, wiring, result).cycles(source, wiring, result);
    }
  }
  if (conv.algorithm == ConvAlgorithm::kAuto && col2im_cycles(conv) < cycles) {
    col2im_input_grad(conv, input_grad, accumulate);
    return;
  }
  if (covered < conv.input.pixels() && !accumulate) {
    const Pieces spans{conv.input.size(), kSpan};
    parallel_for(spans.count(), stream_cycles(spans.total),
                 [&](Index i) { clear(input_grad + spans[i].begin, spans[i].size()); });
  }
  const Buffer packed = pack_weights(conv.weight, wiring, tap_order, true);
  for (Correlation& job : jobs) {
    job.weights.data = packed.data();
    choose(conv.algorithm, job).correlate(job);
  }
}

void conv_weight_grad(const Conv& conv, float* weight_grad) {
  const WeightGradient job{source_of(conv),
                           Wiring::of(conv.input.channels, conv.output.channels, conv.groups), conv.output};
  if (conv.output.size() == 0) {
    clear(weight_grad, conv.output.channels * job.wiring.inputs * job.source.taps());
    return;
  }
  const Algorithm& best = choose(conv.algorithm, job.source, job.wiring, job.grad);
  if (best.gradient_share == nullptr || !try_weight_grad(best, job, weight_grad))
    try_weight_grad(kIm2col, job, weight_grad);
}

}  // namespace rl::RL_ISA
