// Per-channel statistics, and batch norm's coefficients.
#include "kernels/chain/norm.h"

#include <cmath>

#include "kernels/chain/channels.h"
#include "kernels/entries.h"
#include "runtime/parallel.h"

namespace rl::RL_ISA {
namespace {

void repeat_channels(float* row, Index channels, Index length) {
  for (Index i = channels; i < length; ++i) row[i] = row[i - channels];
}

// For a channel whose squares overflow float32.
void moments_in_double(const Images& source, Index channel, double& mean, double& variance) {
  const auto average = [&](auto term) {
    double sum = 0;
    for (Index i = channel; i < source.size(); i += source.channels) sum += term(source.data[i]);
    return sum / static_cast<double>(source.pixels());
  };
  mean = average([](double x) { return x; });
  variance = average([&](double x) { return (x - mean) * (x - mean); });
}

}  // namespace

Moments::Moments(Index runs, Index channels)
    : runs_(runs), channels_(channels), partial_(runs * 3 * channels), pixels_(runs) {}

RL_FLATTEN void Moments::gather(Index run, bool first_piece, const float* values, Index pixels) {
  // Sums are taken about a value near the mean, so that a large mean cancels nothing. The median of
  // three pixels is one even beside an outlier.
  float* partial = partial_.data() + run * 3 * channels_;
  const Scratch<> pivots(channels_ + kLanes);
  float* pivot = pivots.data();
  if (first_piece) {
    for_each_vector(channels_, [&](Index i, auto lanes) {
      const auto sample = [&](Index sevenths) {
        return load(values + pixels * sevenths / 7 * channels_ + i, lanes);
      };
      const Vec a = sample(1);
      const Vec b = sample(3);
      store(partial + i, xsimd::max(xsimd::min(a, b), xsimd::min(xsimd::max(a, b), sample(6))), lanes);
    });
    clear(partial + channels_, 2 * channels_);
    pixels_[run] = 0;
  }
  copy(partial, pivot, channels_);
  repeat_channels(pivot, channels_, channels_ + kLanes);
  const ChannelSums sums(channels_);
  sums.gather(pixels * channels_, [&](Index channel) {
    return [=, centre = load(pivot + channel)](Index i, auto lanes) {
      const Vec difference = load(values + i, lanes) - centre;
      return std::pair{difference, difference * difference};
    };
  });
  sums.add_to(partial + channels_);
  pixels_[run] += pixels;
}

void Moments::finish(const Images& source, double* moments) const {
  double* mean = moments;
  double* variance = moments + channels_;
  const auto count = static_cast<double>(source.pixels());
  std::fill_n(moments, 2 * channels_, 0.0);
  const float* origin = partial_.data();  // the first run's pivots
  for (Index run = 0; run < runs_; ++run) {
    const float* pivot = partial_.data() + run * 3 * channels_;
    const float* sum = pivot + channels_;
    const float* squares = sum + channels_;
    const auto pixels = static_cast<double>(pixels_[run]);
    for (Index c = 0; c < channels_; ++c) {
      const double offset = static_cast<double>(pivot[c]) - origin[c];
      mean[c] += sum[c] + pixels * offset;
      variance[c] += squares[c] + offset * (2.0 * sum[c] + pixels * offset);
    }
  }
  for (Index c = 0; c < channels_; ++c) {
    const double offset = mean[c] / count;
    const double spread = variance[c] / count - offset * offset;
    mean[c] = origin[c] + offset;
    variance[c] = std::max(spread, 0.0);
    if (!std::isfinite(spread)) moments_in_double(source, c, mean[c], variance[c]);
  }
}

void channel_moments(const Images& source, double* moments) {
  if (source.size() == 0) {
    std::fill_n(moments, 2 * source.channels, 0.0);
    return;
  }
  const Pieces spans = pixel_spans(source);
  Moments gathered(spans.count(), source.channels);
  parallel_for(spans.count(), stream_cycles(source.size()), [&](Index task) {
    gathered.gather(task, true, source.data + spans[task].begin * source.channels, spans[task].size());
  });
  gathered.finish(source, moments);
}

void channel_sums(const Images& source, float* sums) {
  const Index channels = source.channels;
  if (channels == 0) return;
  const Pieces spans = pixel_spans(source);
  const PartialSums partial(spans.count(), channels);
  parallel_for(spans.count(), stream_cycles(source.size()), [&](Index task) RL_FLATTEN {
    const float* values = source.data + spans[task].begin * channels;
    const ChannelSums gathered(channels);
    gathered.gather(spans[task].size() * channels, [=](Index) {
      return [=](Index i, auto lanes) { return std::pair{load(values + i, lanes), Vec(0.0F)}; };
    });
    gathered.write(partial.of(task));
  });
  const Scratch<double> totals(2 * channels);
  partial.total(totals.data());
  for (Index c = 0; c < channels; ++c) sums[c] = static_cast<float>(totals[c]);
}

void norm_coefficients(const NormUpdate& args) {
  const Index channels = args.channels;
  const Index length = Norm::row_length(channels);
  const Scratch<double> running(2 * channels);
  const double* mean = args.moments != nullptr ? args.moments : running.data();
  const double* variance = mean + channels;
  if (args.moments == nullptr) {
    std::copy_n(args.running_mean, channels, running.data());
    std::copy_n(args.running_var, channels, running.data() + channels);
  } else if (args.running_mean != nullptr && args.count > 0) {
    const double unbiased = static_cast<double>(args.count) / static_cast<double>(args.count - 1);
    const double kept = 1 - args.momentum;
    for (Index c = 0; c < channels; ++c) {
      args.running_mean[c] = static_cast<float>(kept * args.running_mean[c] + args.momentum * mean[c]);
      args.running_var[c] =
          static_cast<float>(kept * args.running_var[c] + args.momentum * variance[c] * unbiased);
    }
  }
  const auto row = [&](Norm::Row which) { return args.coefficients + which * length; };
  float* centre = row(Norm::kCentre);
  float* remainder = row(Norm::kMeanLessCentre);
  float* inverse_std = row(Norm::kInverseStd);
  for (Index c = 0; c < channels; ++c) {
    centre[c] = static_cast<float>(mean[c]);
    remainder[c] = static_cast<float>(mean[c] - centre[c]);
    inverse_std[c] = static_cast<float>(1 / std::sqrt(variance[c] + args.eps));
  }
  for_each_vector(channels, [&](Index c, auto lanes) {
    const Vec scale =
        load(inverse_std + c, lanes) * (args.weight != nullptr ? load(args.weight + c, lanes) : Vec(1.0F));
    const Vec bias = args.bias != nullptr ? load(args.bias + c, lanes) : Vec(0.0F);
    store(row(Norm::kScale) + c, scale);
    store(row(Norm::kShift) + c, xsimd::fnma(load(remainder + c, lanes), scale, bias));
  });
  for (Index which = 0; which < Norm::kRows; ++which)
    repeat_channels(args.coefficients + which * length, channels, length);
}

}  // namespace rl::RL_ISA
