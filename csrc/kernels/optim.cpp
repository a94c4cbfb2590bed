// The optimizers' updates, by PyTorch's formulas: one pass over all parameters.
#include <cmath>

#include "kernels/entries.h"
#include "kernels/tuning.h"
#include "runtime/parallel.h"

namespace rl::RL_ISA {
namespace {

RL_INLINE Vec splat(double value) { return {static_cast<float>(value)}; }

// One vector of one parameter's state.
struct State {
  const std::array<float*, 3>& arrays;
  Index at;
  Index lanes;

  [[nodiscard]] RL_INLINE bool has(int which) const { return arrays[which] != nullptr; }
  [[nodiscard]] RL_INLINE Vec get(int which) const { return load(arrays[which] + at, lanes); }
  RL_INLINE void set(int which, Vec value) const { store(arrays[which] + at, value, lanes); }

  // state = decay * state + term
  RL_INLINE Vec accumulate(int which, Vec decay, Vec term) const {
    const Vec value = xsimd::fma(get(which), decay, term);
    set(which, value);
    return value;
  }
};

// A rule turns a gradient into the direction that the parameter moves against, at `rate`.
struct Sgd {
  Vec rate, momentum, undamped;
  bool nesterov;

  Sgd(const OptimizerStep& args, double /*step*/)
      : rate(splat(args.rate)),
        momentum(splat(args.momentum)),
        undamped(splat(1 - args.dampening)),
        nesterov(args.nesterov) {}

  [[nodiscard]] RL_INLINE Vec direction(Vec grad, const State& state) const {
    if (!state.has(0)) return grad;
    const Vec velocity = state.accumulate(0, momentum, grad * undamped);
    return nesterov ? xsimd::fma(velocity, momentum, grad) : velocity;
  }
};

struct Adam {
  Vec rate, beta1, rest1, beta2, rest2, correction2, eps;

  Adam(const OptimizerStep& args, double step)
      : rate(splat(args.rate / (1 - std::pow(args.momentum, step)))),
        beta1(splat(args.momentum)),
        rest1(splat(1 - args.momentum)),
        beta2(splat(args.square_decay)),
        rest2(splat(1 - args.square_decay)),
        correction2(splat(1 / std::sqrt(1 - std::pow(args.square_decay, step)))),
        eps(splat(args.eps)) {}

  [[nodiscard]] RL_INLINE Vec direction(Vec grad, const State& state) const {
    const Vec mean = state.accumulate(0, beta1, rest1 * grad);
    Vec square = state.accumulate(1, beta2, rest2 * grad * grad);
    if (state.has(2)) {
      square = xsimd::select(state.get(2) > square, state.get(2), square);
      state.set(2, square);
    }
    return mean / xsimd::fma(xsimd::sqrt(square), correction2, eps);
  }
};

struct Rmsprop {
  Vec rate, alpha, rest, momentum, eps;

  Rmsprop(const OptimizerStep& args, double /*step*/)
      : rate(splat(args.rate)),
        alpha(splat(args.square_decay)),
        rest(splat(1 - args.square_decay)),
        momentum(splat(args.momentum)),
        eps(splat(args.eps)) {}

  [[nodiscard]] RL_INLINE Vec direction(Vec grad, const State& state) const {
    Vec variance = state.accumulate(0, alpha, rest * grad * grad);
    if (state.has(2)) {
      const Vec mean = state.accumulate(2, alpha, rest * grad);
      variance = xsimd::fnma(mean, mean, variance);
      variance = xsimd::select(variance < 0.0F, Vec(0.0F), variance);  // by rounding alone
    }
    const Vec scaled = grad / (xsimd::sqrt(variance) + eps);
    return state.has(1) ? state.accumulate(1, momentum, scaled) : scaled;
  }
};

template <class Rule>
RL_FLATTEN void update(const OptimizerStep& args, const OptimizerSlot slot, Range span) {
  const Rule rule(args, slot.step);
  const Vec sign(args.maximize ? -1.0F : 1.0F);
  const bool coupled = args.weight_decay != 0 && !args.decoupled_decay;
  const Vec decay = splat(args.weight_decay);
  const Vec kept = splat(args.decoupled_decay ? 1 - args.rate * args.weight_decay : 1);
  for_each_vector(span.size(), [&](Index at, auto lanes) {
    const Index i = span.begin + at;
    const Vec value = load(slot.parameter + i, lanes);
    Vec grad = load(slot.grad + i, lanes) * sign;
    if (coupled) grad = xsimd::fma(value, decay, grad);
    store(slot.parameter + i,
          xsimd::fnma(rule.direction(grad, {slot.state, i, lanes}), rule.rate, value * kept), lanes);
  });
}

}  // namespace

void optimizer_step(const OptimizerStep& args) {
  constexpr std::array kByRule = {update<Sgd>, update<Adam>, update<Rmsprop>};
  const auto slots = static_cast<Index>(args.slots.size());
  const Scratch<Index> first_task(slots + 1);
  Index total = 0;
  first_task[0] = 0;
  for (Index i = 0; i < slots; ++i) {
    first_task[i + 1] = first_task[i] + ceil_div(args.slots[i].size, kSpan);
    total += args.slots[i].size;
  }
  parallel_for(first_task[slots], 3 * stream_cycles(total), [&](Index task) {
    const Index i =
        std::upper_bound(first_task.data(), first_task.data() + slots, task) - first_task.data() - 1;
    kByRule[args.rule](args, args.slots[i], Pieces{args.slots[i].size, kSpan}[task - first_task[i]]);
  });
}

}  // namespace rl::RL_ISA
