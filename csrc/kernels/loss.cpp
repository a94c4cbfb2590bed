// Losses, each giving its value and its gradient in one pass.
#include <numeric>

#include "kernels/chain/activation.h"
#include "kernels/entries.h"
#include "kernels/softmax.h"

namespace rl::RL_ISA {
namespace {

struct Term {
  Vec loss;
  Vec grad;
};

// loss = (1 - t) softplus(x) + w t softplus(-x). Nothing cancels, and a term with no weight is zero
// even where the logit is infinite.
RL_INLINE Term bce_with_logits(Vec x, Vec target, Vec pos_weight) {
  const Vec negative = 1.0F - target;
  const Vec positive = pos_weight * target;
  const Vec e = xsimd::exp(-xsimd::abs(x));
  const Vec large = 1.0F / (1.0F + e);
  const Mask below = x < 0.0F;
  const Vec loss = xsimd::fma(negative + positive, xsimd::log1p(e),
                              gated(xsimd::abs(x), xsimd::select(below, positive, negative)));
  return {loss, large * xsimd::select(below, negative * e - positive, negative - positive * e)};
}

RL_INLINE Term bce(Vec p, Vec target) {
  // PyTorch's bounds, which keep both finite at 0 and 1.
  const auto at_least = [](Vec value, float bound) {
    return xsimd::select(value < bound, Vec(bound), value);
  };
  const Vec loss =
      (target - 1.0F) * at_least(xsimd::log1p(-p), -100) - target * at_least(xsimd::log(p), -100);
  return {xsimd::select(xsimd::isnan(p), p, loss), (p - target) / at_least(p * (1.0F - p), 1e-12F)};
}

template <Loss Kind>
RL_FLATTEN double sum_of_losses(const PointwiseLoss args, Range span) {
  Vec sum(0.0F);
  for_each_vector(span.size(), [&](Index at, auto lanes) {
    const Index i = span.begin + at;
    const auto or_one = [&](const float* values) {
      return values != nullptr ? load(values + i, lanes) : Vec(1.0F);
    };
    const Vec x = load(args.x + i, lanes);
    const Vec target = load(args.target + i, lanes);
    const Vec error = x - target;
    Term term{error * error, error + error};
    if constexpr (Kind == Loss::kBceWithLogits) term = bce_with_logits(x, target, or_one(args.pos_weight));
    if constexpr (Kind == Loss::kBce) term = bce(x, target);
    if constexpr (Kind == Loss::kAbsolute) term = {xsimd::abs(error), xsimd::sign(error)};
    const Vec weight = or_one(args.weight);
    sum += keep_first(term.loss * weight, lanes);
    if (args.losses != nullptr) store(args.losses + i, term.loss * weight, lanes);
    if (args.grad != nullptr) store(args.grad + i, term.grad * weight * args.grad_scale, lanes);
  });
  float lanes[kLanes];
  store(lanes, sum);
  return std::accumulate(lanes, lanes + kLanes, 0.0);
}

// With w the class weights, t the label and s the smoothing, the target is (1 - s) w[t] at t plus
// s w / C everywhere. The loss is minus its dot product with the log-probabilities.
RL_INLINE float row_loss(const ClassLoss& args, Index row, float weight_sum) {
  const Index classes = args.x.columns;
  const Index label = args.labels[row];
  const float* x = args.x.at(row, 0);
  float* grad = args.grad != nullptr ? args.grad + row * classes : nullptr;
  if (grad != nullptr && (label == args.ignored_label || !args.softmax)) clear(grad, classes);
  if (label == args.ignored_label) return 0;
  const float on_label = (1 - args.smoothing) * (args.weight != nullptr ? args.weight[label] : 1);
  if (!args.softmax) {
    if (grad != nullptr) grad[label] = -on_label * args.grad_scale;
    return -on_label * x[label];
  }
  const float spread = args.smoothing / static_cast<float>(classes);
  const auto weights = [&](Index i, auto lanes) {
    return args.weight != nullptr ? load(args.weight + i, lanes) : Vec(1.0F);
  };
  const Exponentials all = exponentiate(x, classes, grad);
  const float log_sum = std::log(all.sum);
  float loss = on_label * (log_sum + (all.largest - x[label]));
  if (spread > 0) {
    loss += spread * row_sum(classes, [&](Index i, auto lanes) {
              return weights(i, lanes) * (log_sum + (all.largest - load(x + i, lanes)));
            });
  }
  if (grad != nullptr) {
    const float per_exponential = (on_label + spread * weight_sum) / all.sum * args.grad_scale;
    for_each_vector(classes, [&](Index i, auto lanes) {
      store(grad + i,
            load(grad + i, lanes) * per_exponential - weights(i, lanes) * (spread * args.grad_scale), lanes);
    });
    grad[label] -= on_label * args.grad_scale;
  }
  return loss;
}

template <class Part>
double sum_in_order(const Pieces& pieces, Index cycles, Part part) {
  const Scratch<double> sums(pieces.count());
  parallel_for(pieces.count(), cycles, [&](Index task) { sums[task] = part(pieces[task]); });
  return std::accumulate(sums.data(), sums.data() + pieces.count(), 0.0);
}

}  // namespace

double pointwise_loss(const PointwiseLoss& args) {
  constexpr std::array kByKind = {sum_of_losses<Loss::kBceWithLogits>, sum_of_losses<Loss::kBce>,
                                  sum_of_losses<Loss::kSquared>, sum_of_losses<Loss::kAbsolute>};
  const Index cycles = stream_cycles(args.count) * (args.kind <= Loss::kBce ? 12 : 2);
  return sum_in_order(Pieces{args.count, kSpan / 8}, cycles,
                      [&](Range span) { return kByKind[static_cast<int>(args.kind)](args, span); });
}

double class_loss(const ClassLoss& args) {
  const Index classes = args.x.columns;
  const auto weight_sum =
      static_cast<float>(args.weight != nullptr ? std::accumulate(args.weight, args.weight + classes, 0.0)
                                                : static_cast<double>(classes));
  return sum_in_order(row_pieces(args.x), row_cycles(args.x), [&](Range rows) RL_FLATTEN {
    double sum = 0;
    for (Index row = rows.begin; row < rows.end; ++row) {
      const float loss = row_loss(args, row, weight_sum);
      if (args.losses != nullptr) args.losses[row] = loss;
      sum += loss;
    }
    return sum;
  });
}

}  // namespace rl::RL_ISA
