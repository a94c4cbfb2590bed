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

  [[nodiscard]] RL_INLINE Vec at(Index position) const {
    Bits hash = (numbers_ + static_cast<std::uint32_t>(position)) * 0x9E3779B1U;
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

// Vectors that are worked on together. That pays where the activation is cheap, and else only adds code.
template <Activation Kind>
constexpr Index kStacked = Kind <= Activation::kLeakyRelu ? 4 : 1;

// Calls `body(row, position)` for each vector of a stack.
template <class Rows, class Body>
RL_INLINE void for_each_row(Rows, Index first, Index period, Body body) {
  RL_UNROLL
  for (Index row = 0; row < Rows::value; ++row) body(row, first + row * period);
}

// What the stages before the activation need, copied so that stores cannot be thought to change it.
template <bool Normed>
struct Preactivation {
  const float* source;
  const float* residual;
  const float* centre = nullptr;
  const float* scale = nullptr;
  const float* shift = nullptr;
  Cursor first_channel;

  Preactivation(const Pointwise& stages, const Run& run)
      : source(run.source),
        residual(stages.residual != nullptr ? stages.residual + run.start : nullptr),
        first_channel(Normed ? stages.norm.channels : kLanes,
                      !Normed || run.start == 0 ? 0 : run.start % stages.norm.channels) {
    if constexpr (Normed) {
      centre = stages.norm.row(Norm::kCentre);
      scale = stages.norm.row(Norm::kScale);
      shift = stages.norm.row(Norm::kShift);
    }
  }

  // `each` visits the rows of a stack that starts at channel c.
  template <class Each>
  RL_INLINE void compute(Each each, Index c, Index lanes, Vec* centred, Vec* values) const {
    each([&](Index row, Index i) { values[row] = centred[row] = load(source + i, lanes); });
    if constexpr (Normed) {
      each([&](Index row, Index) {
        centred[row] -= load(centre + c);
        values[row] = xsimd::fma(centred[row], load(scale + c), load(shift + c));
      });
    }
    if (residual != nullptr) each([&](Index row, Index i) { values[row] += load(residual + i, lanes); });
  }
};

// Without a stack to fill, one row is the whole run.
template <Activation Kind, bool Normed>
Index period_of(const Pointwise& stages, const Run& run) {
  return kStacked<Kind> == 1 ? run.count : (Normed ? common_period(stages.norm.channels) : kLanes);
}

template <Activation Kind, bool Normed>
RL_FLATTEN void forward(const Pointwise& stages, const Run& run, float* result) {
  const Preactivation<Normed> before(stages, run);
  const Vec slope(stages.slope);
  const bool drops = stages.dropout.active;
  const DropoutMask mask(stages.dropout, run.start);
  const Index period = period_of<Kind, Normed>(stages, run);
  for_each_stack<kStacked<Kind>>(
      run.count, period, before.first_channel,
      [&]<class Rows>(Rows rows, Index first, Index, Index c, auto lanes) {
        const auto each = [&](auto body) { for_each_row(rows, first, period, body); };
        Vec centred[Rows::value];
        Vec values[Rows::value];
        before.compute(each, c, lanes, centred, values);
        each([&](Index row, Index) { values[row] = activate<Kind>(values[row], slope); });
        if (drops) each([&](Index row, Index i) { values[row] *= mask.at(i); });
        each([&](Index row, Index i) { store(result + i, values[row], lanes); });
      });
}

template <Activation Kind, bool Normed>
RL_FLATTEN void backward(const Pointwise& stages, const Run& run, const float* grad,
                         const PointwiseGradients results) {
  const Preactivation<Normed> before(stages, run);
  const Vec slope(stages.slope);
  const bool drops = stages.dropout.active;
  const DropoutMask mask(stages.dropout, run.start);
  std::optional<ChannelSums> sums;
  if (results.sums != nullptr) sums.emplace(stages.norm.channels);
  const auto adder = sums ? sums->adder() : ChannelSums::Adder{};
  const Index period = sums ? sums->period() : period_of<Kind, Normed>(stages, run);
  for_each_stack<kStacked<Kind>>(
      run.count, period, before.first_channel,
      [&]<class Rows>(Rows rows, Index first, Index column, Index c, auto lanes) {
        const auto each = [&](auto body) { for_each_row(rows, first, period, body); };
        Vec centred[Rows::value];
        Vec values[Rows::value];
        Vec g[Rows::value];
        before.compute(each, c, lanes, centred, values);
        each([&](Index row, Index) { g[row] = Vec(0.0F); });
        if (grad != nullptr) each([&](Index row, Index i) { g[row] = load(grad + i, lanes); });
        if (drops) each([&](Index row, Index i) { g[row] *= mask.at(i); });
        each([&](Index row, Index) { g[row] = activate_backward<Kind>(values[row], g[row], slope); });
        if (results.inner != nullptr)
          each([&](Index row, Index i) { store(results.inner + i, g[row], lanes); });
        if (Normed && results.sums != nullptr) {
          Vec sum(0.0F);
          Vec products(0.0F);
          each([&](Index row, Index) {
            sum += g[row];
            products = xsimd::fma(g[row], centred[row], products);
          });
          adder.add(column, sum, products, lanes);
        }
        if (results.source == nullptr) return;
        if (Normed) each([&](Index row, Index) { g[row] *= load(before.scale + c); });
        if (Normed && results.slope != nullptr) {
          each([&](Index row, Index) {
            g[row] += xsimd::fma(centred[row], load(results.slope + c), load(results.offset + c));
          });
        }
        each([&](Index row, Index i) { store(results.source + i, g[row], lanes); });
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
