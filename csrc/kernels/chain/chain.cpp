// Batch norm -> residual -> activation -> pooling or dropout, in as few passes over memory as can be.
#include <optional>

#include "kernels/chain/channels.h"
#include "kernels/chain/planar.h"
#include "kernels/chain/pointwise.h"
#include "kernels/chain/pooling.h"
#include "kernels/entries.h"
#include "runtime/parallel.h"

namespace rl::RL_ISA {
namespace {

// Tasks of several small images, or of some rows of a large one.
class Bands {
 public:
  Bands(const Images& images, Index floats_per_image, Index fewest_rows = 1)
      : images_(Pieces::of(images.count, kSpan / floats_per_image)),
        rows_(Pieces::into(images.height,
                           std::min(ceil_div(floats_per_image, 2 * kSpan), images.height / fewest_rows), 2)) {
  }

  [[nodiscard]] Index count() const { return images_.count() * rows_.count(); }
  [[nodiscard]] Range images(Index task) const { return images_[task / rows_.count()]; }
  [[nodiscard]] Range rows(Index task) const { return rows_[task % rows_.count()]; }

 private:
  Pieces images_;
  Pieces rows_;
};

Run run_of(const Images& source, Range pixels) {
  const Index start = pixels.begin * source.channels;
  return {source.data + start, start, pixels.size() * source.channels};
}

Run run_of(const Images& source, Index image, Range rows) {
  return {source.at(image, rows.begin, 0), 0, rows.size() * source.row_stride};
}

template <class T>
T* shifted(T* pointer, Index offset) {
  return pointer != nullptr ? pointer + offset : nullptr;
}

PoolingWindows whole_windows(const Pooling& pooling, const Images& source, const Images& result) {
  return {pooling,
          {PoolingAxis::down(pooling, source, result)},
          {PoolingAxis::across(pooling, source, result)},
          source.channels};
}

void pooled_forward(const ChainForward& args) {
  const Pointwise& stages = args.chain.pointwise;
  const Images& source = args.source;
  const Pooling& pooling = args.chain.pooling;
  const PoolingAxis down = PoolingAxis::down(pooling, source, args.result);
  const PoolingWindows windows = whole_windows(pooling, source, args.result);
  const Bands bands(args.result, std::max(source.image_stride, args.result.image_stride));
  parallel_for(bands.count(), 2 * pointwise_cycles(stages, source.size() + source.pixels() * kLanes),
               [&](Index task) {
                 const Range rows = bands.rows(task);
                 for (Index image = bands.images(task).begin; image < bands.images(task).end; ++image) {
                   const Index offset = args.result.offset(image, rows.begin, 0);
                   float* result = args.result.data + offset;
                   if (pooling.kind == Pooling::kMax) {
                     float* winners = args.winners != nullptr ? args.winners + offset : result;
                     windows.find_winners(source.at(image, 0, 0), stages.norm, rows, winners);
                     if (winners != result || !stages.empty()) {
                       pointwise_forward(stages, {winners, 0, rows.size() * args.result.row_stride}, result);
                     }
                     continue;
                   }
                   const Run run = run_of(source, image, down.sources(rows));
                   const Scratch<> activated(stages.empty() ? 0 : run.count);
                   if (!stages.empty()) pointwise_forward(stages, run, activated.data());
                   windows.average(stages.empty() ? run.source : activated.data(), rows, result);
                 }
               });
}

// The gradient's way back through one chain. With batch statistics the source's gradient needs sums
// over the whole batch, so there are two passes; otherwise the first does everything.
class Backward {
 public:
  explicit Backward(const ChainBackward& args)
      : args_(args),
        stages_(args.chain.pointwise),
        source_(args.source),
        two_passes_(stages_.norm.batch_statistics && args.source_grad != nullptr),
        sums_needed_(two_passes_ || args.weight_grad != nullptr || args.bias_grad != nullptr),
        cycles_(2 * pointwise_cycles(stages_, source_.size())),
        correction_(2 * Norm::row_length(source_.channels)) {}

  void unpooled() {
    if (!two_passes_) {
      first_pass(source_, args_.grad.data, {.inner = args_.residual_grad, .source = args_.source_grad});
      return;
    }
    // A cheap activation is computed again, which saves writing its gradient.
    const bool cheap = stages_.activation <= Activation::kLeakyRelu && stages_.residual == nullptr &&
                       !stages_.dropout.active;
    float* inner = args_.residual_grad != nullptr || cheap ? args_.residual_grad : args_.source_grad;
    first_pass(source_, args_.grad.data, {.inner = inner});
    second_pass(inner != nullptr ? Pointwise{.norm = stages_.norm} : stages_,
                inner != nullptr ? inner : args_.grad.data);
  }

  // The stages act on the winners alone, so the first pass is as small as the result.
  void max_pooled() {
    Images winners = args_.grad;
    winners.data = const_cast<float*>(args_.winners);
    const Buffer scaled(stages_.empty() ? 0 : winners.size());
    if (!stages_.empty()) first_pass(winners, args_.grad.data, {.source = scaled.data()});
    if (args_.source_grad == nullptr) return;
    const float* grad = stages_.empty() ? args_.grad.data : scaled.data();
    const PoolingWindows windows = whole_windows(args_.chain.pooling, source_, args_.grad);
    const Axis& down = args_.chain.pooling.rows;
    const Bands bands(source_, source_.image_stride, down.reach());  // a window is searched from its top
    // Both steps run on a few rows at a time, while those are in the nearest cache.
    const Index strip = round_up(
        std::max({kSpan / 8 / source_.row_stride, 2 * down.reach() - down.stride, Index{1}}), down.stride);
    parallel_for(bands.count(), cycles_ + stream_cycles(source_.pixels() * kLanes), [&](Index task) {
      for (Index image = bands.images(task).begin; image < bands.images(task).end; ++image)
        for (Index top = bands.rows(task).begin; top < bands.rows(task).end; top += strip) {
          const Range rows{top, std::min(top + strip, bands.rows(task).end)};
          float* band = args_.source_grad + source_.offset(image, rows.begin, 0);
          const Run run = run_of(source_, image, rows);
          if (two_passes_) {
            pointwise_backward({.norm = stages_.norm}, run, nullptr, corrected(band));
          } else {
            clear(band, run.count);
          }
          const Index pooled = image * winners.image_stride;
          windows.spread_to_winners(source_.at(image, 0, 0), winners.data + pooled, grad + pooled,
                                    readers_of(rows), rows, band);
        }
    });
  }

  void average_pooled() {
    const PoolingWindows windows = whole_windows(args_.chain.pooling, source_, args_.grad);
    const Bands bands(source_, source_.image_stride);
    const PartialSums sums(sums_needed_ ? bands.count() : 0, source_.channels);
    parallel_for(bands.count(), cycles_ + stream_cycles(source_.pixels() * kLanes), [&](Index task) {
      const Range images = bands.images(task);
      const Range rows = bands.rows(task);
      Run run = run_of(source_, images.begin, rows);
      run.count *= images.size();
      const Scratch<> spread(run.count);
      float* result = shifted(args_.source_grad, run.source - source_.data);
      float* band = result != nullptr ? result : spread.data();
      clear(band, run.count);
      for (Index i = 0; i < images.size(); ++i) {
        windows.spread_evenly(args_.grad.at(images.begin + i, 0, 0), readers_of(rows), rows,
                              band + i * source_.image_stride);
      }
      if (stages_.empty()) return;
      pointwise_backward(stages_, run, band,
                         {.inner = two_passes_ ? result : nullptr,
                          .source = two_passes_ ? nullptr : result,
                          .sums = sums_needed_ ? sums.of(task) : nullptr});
    });
    if (sums_needed_) use_sums(sums);
    if (two_passes_) second_pass({.norm = stages_.norm}, args_.source_grad);
  }

 private:
  [[nodiscard]] Range readers_of(Range rows) const {
    return PoolingAxis::down(args_.chain.pooling, source_, args_.grad).results(rows);
  }

  void first_pass(const Images& source, const float* grad, const PointwiseGradients& results) {
    const Pieces spans = pixel_spans(source);
    const PartialSums sums(sums_needed_ ? spans.count() : 0, source.channels);
    parallel_for(spans.count(), 2 * pointwise_cycles(stages_, source.size()), [&](Index task) {
      const Run run = run_of(source, spans[task]);
      pointwise_backward(stages_, run, grad + run.start,
                         {shifted(results.inner, run.start), shifted(results.source, run.start),
                          sums_needed_ ? sums.of(task) : nullptr});
    });
    if (sums_needed_) use_sums(sums);
  }

  void second_pass(const Pointwise& stages, const float* grad) const {
    const Pieces spans = pixel_spans(source_);
    parallel_for(spans.count(), cycles_, [&](Index task) {
      const Run run = run_of(source_, spans[task]);
      pointwise_backward(stages, run, grad + run.start, corrected(args_.source_grad + run.start));
    });
  }

  [[nodiscard]] PointwiseGradients corrected(float* result) const {
    return {.source = result,
            .slope = correction_.data(),
            .offset = correction_.data() + Norm::row_length(source_.channels)};
  }

  // With x^ the normalised source, the source's gradient is scale (g - mean(g) - x^ mean(g x^)).
  void use_sums(const PartialSums& sums) {
    const Norm& norm = stages_.norm;
    const Index channels = source_.channels;
    const Index length = Norm::row_length(channels);
    const double per_pixel = 1 / static_cast<double>(source_.pixels());
    const Scratch<double> totals(2 * channels);
    sums.total(totals.data());
    float* slope = correction_.data();
    float* offset = slope + length;
    for (Index c = 0; c < channels; ++c) {
      const double remainder = norm.row(Norm::kMeanLessCentre)[c];
      const double inverse_std = norm.row(Norm::kInverseStd)[c];
      const double scale = norm.row(Norm::kScale)[c];
      const double weight_grad = (totals[channels + c] - remainder * totals[c]) * inverse_std;
      const double exact_slope = -scale * inverse_std * weight_grad * per_pixel;
      slope[c] = static_cast<float>(exact_slope);
      offset[c] = static_cast<float>(-scale * totals[c] * per_pixel - exact_slope * remainder);
      if (args_.weight_grad != nullptr) args_.weight_grad[c] = static_cast<float>(weight_grad);
      if (args_.bias_grad != nullptr) args_.bias_grad[c] = static_cast<float>(totals[c]);
    }
    for (Index c = channels; c < length; ++c) {
      slope[c] = slope[c - channels];
      offset[c] = offset[c - channels];
    }
  }

  const ChainBackward& args_;
  const Pointwise& stages_;
  const Images& source_;
  bool two_passes_;
  bool sums_needed_;
  Index cycles_;
  Scratch<> correction_;
};

}  // namespace

void chain_forward(const ChainForward& args) {
  if (args.result.size() == 0) return;
  if (args.planar || args.chain.pooling.kind != Pooling::kNone) {
    (args.planar ? planar_forward : pooled_forward)(args);
    return;
  }
  const Pointwise& stages = args.chain.pointwise;
  const Pieces spans =
      Pieces::of(args.source.size(), std::min(kSpan, args.source.size() / kTasks + kSpan / 8), kMostLanes);
  parallel_for(spans.count(), pointwise_cycles(stages, args.source.size()), [&](Index task) {
    const Range span = spans[task];
    pointwise_forward(stages, {args.source.data + span.begin, span.begin, span.size()},
                      args.result.data + span.begin);
  });
}

void chain_backward(const ChainBackward& args) {
  if (args.source.size() == 0) {
    for (float* grad : {args.weight_grad, args.bias_grad}) {
      if (grad != nullptr) clear(grad, args.source.channels);
    }
    return;
  }
  if (args.planar) {
    planar_pool_backward(args);
    return;
  }
  Backward backward(args);
  if (args.chain.pooling.kind == Pooling::kNone) {
    backward.unpooled();
  } else if (args.chain.pooling.kind == Pooling::kMax) {
    backward.max_pooled();
  } else {
    backward.average_pooled();
  }
}

}  // namespace rl::RL_ISA
