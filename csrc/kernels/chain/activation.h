// The activations and their derivatives, on vectors.
#pragma once

#include <numbers>

#include "kernels/api.h"
#include "kernels/simd.h"

namespace rl::RL_ISA {

// The sigmoid and its derivative, both accurate far out on either side.
struct Logistic {
  Vec value;
  Vec slope;

  RL_INLINE explicit Logistic(Vec x) {
    const Vec e = xsimd::exp(-xsimd::abs(x));
    const Vec upper = 1.0F / (1.0F + e);
    value = xsimd::select(x < 0.0F, e * upper, upper);
    slope = e * upper * upper;
  }
};

// exp(-x^2 / 2), or anything for NaN. It never overflows, so it takes half the work of xsimd's exp. The
// polynomial is 2^f on [-1/2, 1/2], to a relative error of 1e-7.
RL_INLINE Vec bell_curve(Vec x) {
  const Vec power = xsimd::max(x * x * (-0.5F * std::numbers::log2e_v<float>), Vec(-127.0F));
  const SignedBits whole = xsimd::nearbyint_as_int(power);
  const Vec fraction = power - xsimd::to_float(whole);
  Vec value(0.00132647423F);
  for (const float coefficient : {0.00967151798F, 0.0555073376F, 0.24022242F, 0.693146978F, 1.0F})
    value = xsimd::fma(value, fraction, Vec(coefficient));
  return value * xsimd::bitwise_cast<float>((whole + 127) << 23);
}

// The standard normal distribution. Its tail beyond |x| is exp(-x^2 / 2) times a polynomial in
// t = 1 / (1 + 0.3 |x|), here fitted by least squares to a relative error of 2e-7 up to |x| = 14.
struct Normal {
  Vec tail;
  Vec below;
  Vec density;

  RL_INLINE explicit Normal(Vec x) {
    const Vec bell = bell_curve(x);
    const Vec t = 1.0F / xsimd::fma(xsimd::abs(x), Vec(0.3F), Vec(1.0F));
    Vec ratio(0.0362229571F);
    for (const float coefficient : {-0.159352794F, 0.209816515F, -0.0566420592F, 0.130003408F, 0.0995140001F,
                                    0.120812096F, 0.119625874F}) {
      ratio = xsimd::fma(ratio, t, Vec(coefficient));
    }
    tail = ratio * t * bell;
    below = xsimd::select(x < 0.0F, tail, 1.0F - tail);
    density = bell * (std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>);
  }
};

// The argument of the sigmoid that approximates it.
constexpr float kGeluLinear = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
constexpr float kGeluCubic = 0.044715F * kGeluLinear;
RL_INLINE Vec gelu_argument(Vec x) { return x * xsimd::fma(x * x, Vec(kGeluCubic), Vec(kGeluLinear)); }

// x * gate, taking a closed gate for the limit even where x is infinite.
RL_INLINE Vec gated(Vec x, Vec gate) { return xsimd::select(gate == 0.0F, gate, x * gate); }

// Comparisons are written so that NaN takes the side that keeps it.
template <Activation Kind>
RL_INLINE Vec activate(Vec x, Vec slope) {
  using enum Activation;
  if constexpr (Kind == kRelu) return xsimd::select(x < 0.0F, Vec(0.0F), x);
  if constexpr (Kind == kLeakyRelu) return xsimd::select(x < 0.0F, x * slope, x);
  if constexpr (Kind == kSigmoid) return Logistic(x).value;
  if constexpr (Kind == kTanh) return xsimd::tanh(x);
  if constexpr (Kind == kGelu) {
    // A NaN comes through the tail, which is zero long before |x| is 16.
    return xsimd::fnma(xsimd::min(xsimd::abs(x), Vec(16.0F)), Normal(x).tail, xsimd::max(x, Vec(0.0F)));
  }
  if constexpr (Kind == kGeluTanh) return gated(x, Logistic(gelu_argument(x)).value);
  if constexpr (Kind == kSilu) return gated(x, Logistic(x).value);
  return x;
}

// The gradient by x, given the gradient by the activation of x.
template <Activation Kind>
RL_INLINE Vec activate_backward(Vec x, Vec grad, Vec slope) {
  using enum Activation;
  if constexpr (Kind == kRelu) return xsimd::select(x <= 0.0F, Vec(0.0F), grad);
  if constexpr (Kind == kLeakyRelu) return xsimd::select(x > 0.0F, grad, grad * slope);
  if constexpr (Kind == kSigmoid) return grad * Logistic(x).slope;
  if constexpr (Kind == kTanh) return grad * 4.0F * Logistic(x + x).slope;
  if constexpr (Kind == kGelu) {
    const Normal normal(x);
    return grad * (normal.below + gated(x, normal.density));
  }
  if constexpr (Kind == kGeluTanh || Kind == kSilu) {
    const Logistic gate(Kind == kSilu ? x : gelu_argument(x));
    const Vec inner = Kind == kSilu ? x : x * xsimd::fma(x * x, Vec(3 * kGeluCubic), Vec(kGeluLinear));
    return grad * (gate.value + gated(inner, gate.slope));
  }
  return grad;
}

// Calls `body` with the activation as a compile-time constant.
template <int Kind = 0, class Body>
RL_INLINE void with_activation(Activation activation, Body&& body) {
  if (activation == static_cast<Activation>(Kind)) {
    body(std::integral_constant<Activation, static_cast<Activation>(Kind)>{});
  } else if constexpr (static_cast<Activation>(Kind) != Activation::kSilu) {
    with_activation<Kind + 1>(activation, body);
  }
}

}  // namespace rl::RL_ISA
