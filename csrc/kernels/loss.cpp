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
template <class Line>
RL_INLINE double cross_entropy(const ClassLoss& args, float weight_sum, const Line line, Index first,
                               const float* x, float* grad) {
  const std::int64_t* labels = args.labels + first;
  float label_weights[kLanes] = {};
  float label_scores[kLanes] = {};
  for (Index i = 0; i < line.width; ++i) {
    if (labels[i] == args.ignored_label) continue;
    label_weights[i] = (1 - args.smoothing) * (args.weight != nullptr ? args.weight[labels[i]] : 1);
    label_scores[i] = x[labels[i] * line.stride + i];
  }
  const Vec on_label = Line::per_line(label_weights);
  const float spread = args.smoothing / static_cast<float>(line.length);
  const auto weights = [&](Index i, auto lanes) {
    return args.weight != nullptr ? Line::per_position(args.weight + i, lanes) : Vec(1.0F);
  };
  const Exponentials all = exponentiate(line, x, grad);
  const Vec log_sum = xsimd::log(all.sum);
  Vec loss = on_label * (log_sum + (all.largest - Line::per_line(label_scores)));
  if (spread > 0) {
    loss += spread * line_sum(line, [&](Index i, auto lanes) {
              return weights(i, lanes) * (log_sum + (all.largest - load(x + i * line.stride, lanes)));
            });
  }
  if (grad != nullptr) {
    const Vec per_exponential = (on_label + spread * weight_sum) / all.sum * args.grad_scale;
    line.for_each([&](Index i, auto lanes) {
      float* at = grad + i * line.stride;
      store(at, load(at, lanes) * per_exponential - weights(i, lanes) * (spread * args.grad_scale), lanes);
    });
  }
  float losses[kLanes];
  store(losses, loss);
  double sum = 0;
  for (Index i = 0; i < line.width; ++i) {
    const bool ignored = labels[i] == args.ignored_label;
    sum += ignored ? 0 : losses[i];
    if (args.losses != nullptr) args.losses[first + i] = ignored ? 0 : losses[i];
    if (grad == nullptr) continue;
    for (Index c = 0; ignored && c < line.length; ++c) grad[c * line.stride + i] = 0;
    if (!ignored) grad[labels[i] * line.stride + i] -= label_weights[i] * args.grad_scale;
  }
  return sum;
}

// Of log-probabilities, only the label's is read.
double negative_log_likelihood(const ClassLoss args, Range numbers) {
  const Lines lines = args.lines;
  double sum = 0;
  const auto pick = [&](Index number, Index start) {
    const Index label = args.labels[number];
    float loss = 0;
    if (label != args.ignored_label) {
      const float weight = args.weight != nullptr ? args.weight[label] : 1;
      loss = -weight * args.x[start + label * lines.inner];
      if (args.grad != nullptr) args.grad[start + label * lines.inner] = -weight * args.grad_scale;
    }
    if (args.losses != nullptr) args.losses[number] = loss;
    sum += loss;
  };
  // Lines are taken in runs that start a fixed step apart: rows that fit the cache, or neighbouring pixels.
  const bool are_rows = lines.inner == 1;
  const Index most_rows = ceil_div(kSpan / 4, std::max<Index>(lines.length, 1));
  for (Index i = numbers.begin, count = 0; i < numbers.end; i += count) {
    const Index column = i % lines.inner;
    const Index start = (i - column) * lines.length + column;
    count = std::min(numbers.end - i, are_rows ? most_rows : lines.inner - column);
    if (args.grad != nullptr && are_rows) clear(args.grad + start, count * lines.length);
    for (Index c = 0; args.grad != nullptr && !are_rows && c < lines.length; ++c)
      clear(args.grad + start + c * lines.inner, count);
    for (Index j = 0; j < count; ++j) pick(i + j, start + j * (are_rows ? lines.length : 1));
  }
  return sum;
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
  const Lines lines = args.lines;
  if (!args.softmax) {
    const Index count = lines.outer * lines.inner;
    const Index cycles = 2 * kStreamCycles * count + (args.grad != nullptr ? stream_cycles(lines.size()) : 0);
    return sum_in_order(Pieces::into(count, kTasks, kMostLanes), cycles,
                        [&](Range numbers) { return negative_log_likelihood(args, numbers); });
  }
  const auto weight_sum = static_cast<float>(
      args.weight != nullptr ? std::accumulate(args.weight, args.weight + lines.length, 0.0)
                             : static_cast<double>(lines.length));
  return sum_in_order(line_pieces(lines), line_cycles(lines), [&](Range numbers) RL_FLATTEN {
    double sum = 0;
    for_each_line(lines, numbers, {args.x, nullptr, args.grad},
                  [&](const auto line, Index first, const LineArrays arrays) {
                    sum += cross_entropy(args, weight_sum, line, first, arrays.first, arrays.result);
                  });
    return sum;
  });
}

}  // namespace rl::RL_ISA
