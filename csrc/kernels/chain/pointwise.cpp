#include "kernels/chain/pointwise.h"

#include <optional>

#include "kernels/chain/activation.h"
#include "kernels/chain/channels.h"

namespace rl::RL_ISA {
namespace {

// Dropout's factor is a hash of the key and the element's number, so any thread can compute any part
// of a mask, and backward needs no stored one.
class DropoutMask {
 public:
  DropoutMask(const Dropout& dropout, Index start)
      : numbers_(lane_numbers() + static_cast<std::uint32_t>(start) +
                 static_cast<std::uint32_t>(dropout.key)),
        salt_(static_cast<std::uint32_t>((dropout.key >> 32) + (start >> 32) * 0x9E3779B9U)),
        highest_dropped_(static_cast<std::int32_t>(static_cast<Index>(dropout.probability * 0x1p31) - 1)),
        kept_scale_(dropout.kept_scale) {}

  RL_INLINE Vec next() {
    Bits hash = numbers_ * 0x9E3779B1U;
    numbers_ += static_cast<std::uint32_t>(kLanes);
    hash = (hash ^ (hash >> 16) ^ salt_) * 0x85EBCA6BU;
    hash = (hash ^ (hash >> 13)) * 0xC2B2AE35U;
    const auto kept = xsimd::bitwise_cast<std::int32_t>(hash >> 1) > highest_dropped_;
    return xsimd::select(xsimd::batch_bool_cast<float>(kept), kept_scale_, Vec(0.0F));
  }

 private:
  Bits numbers_;
  Bits salt_;
  SignedBits highest_dropped_;
  Vec kept_scale_;
};

// What the stages before the activation need, copied so that stores cannot be thought to change it.
template <bool Normed>
struct Preactivation {
  const float* source;
  const float* residual;
  const float* centre = nullptr;
  const float* scale = nullptr;
  const float* shift = nullptr;
  Cursor channel;

  Preactivation(const Pointwise& stages, const Run& run)
      : source(run.source),
        residual(stages.residual != nullptr ? stages.residual + run.start : nullptr),
        channel(stages.norm.channels, run.start == 0 ? 0 : run.start % stages.norm.channels) {
    if constexpr (Normed) {
      centre = stages.norm.row(Norm::kCentre);
      scale = stages.norm.row(Norm::kScale);
      shift = stages.norm.row(Norm::kShift);
    }
  }

  struct Values {
    Index channel;
    Vec centred;
    Vec result;
  };

  RL_INLINE Values next(Index i, Index lanes) {
    Values values{0, load(source + i, lanes), {}};
    values.result = values.centred;
    if constexpr (Normed) {
      const Index c = values.channel = channel.next();
      values.centred -= load(centre + c);
      values.result = xsimd::fma(values.centred, load(scale + c), load(shift + c));
    }
    if (residual != nullptr) values.result += load(residual + i, lanes);
    return values;
  }
};

template <Activation Kind, bool Normed>
RL_FLATTEN void forward(const Pointwise& stages, const Run& run, float* result) {
  Preactivation<Normed> before(stages, run);
  const Vec slope(stages.slope);
  const bool drops = stages.dropout.active;
  DropoutMask mask(stages.dropout, run.start);
  for_each_vector(run.count, [&](Index i, auto lanes) {
    const Vec value = activate<Kind>(before.next(i, lanes).result, slope);
    store(result + i, drops ? value * mask.next() : value, lanes);
  });
}

template <Activation Kind, bool Normed>
RL_FLATTEN void backward(const Pointwise& stages, const Run& run, const float* grad,
                         const PointwiseGradients results) {
  Preactivation<Normed> before(stages, run);
  const Vec slope(stages.slope);
  const bool drops = stages.dropout.active;
  DropoutMask mask(stages.dropout, run.start);
  std::optional<ChannelSums> sums;
  if (results.sums != nullptr) sums.emplace(stages.norm.channels);
  auto adder = sums ? sums->adder() : ChannelSums::Adder{nullptr, nullptr, Cursor(1)};
  for_each_vector(run.count, [&](Index i, auto lanes) {
    const auto [c, centred, value] = before.next(i, lanes);
    Vec g = grad != nullptr ? load(grad + i, lanes) : Vec(0.0F);
    g = activate_backward<Kind>(value, drops ? g * mask.next() : g, slope);
    if (results.inner != nullptr) store(results.inner + i, g, lanes);
    if constexpr (Normed) {
      if (results.sums != nullptr) adder.add(g, g * centred, lanes);
      g *= load(before.scale + c);
      if (results.slope != nullptr)
        g += xsimd::fma(centred, load(results.slope + c), load(results.offset + c));
    }
    if (results.source != nullptr) store(results.source + i, g, lanes);
  });
  if (sums) sums->write(results.sums);
}

}  // namespace

void pointwise_forward(const Pointwise& stages, const Run& run, float* result) {
  with_activation(stages.activation, [&](auto kind) {
    (stages.norm ? forward<kind(), true> : forward<kind(), false>)(stages, run, result);
  });
}

void pointwise_backward(const Pointwise& stages, const Run& run, const float* grad,
                        const PointwiseGradients& results) {
  with_activation(stages.activation, [&](auto kind) {
    (stages.norm ? backward<kind(), true> : backward<kind(), false>)(stages, run, grad, results);
  });
}

Index pointwise_cycles(const Pointwise& stages, Index count) {
  return stream_cycles(count) * (stages.activation > Activation::kLeakyRelu ? 5 : 1);
}

}  // namespace rl::RL_ISA
