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

// Phi(x) of the standard normal distribution, and the argument of the sigmoid that approximates it.
constexpr float kGeluLinear = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
constexpr float kGeluCubic = 0.044715F * kGeluLinear;
RL_INLINE Vec normal_cdf(Vec x) {
  return xsimd::fma(xsimd::erf(x * (std::numbers::sqrt2_v<float> / 2)), Vec(0.5F), Vec(0.5F));
}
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
  if constexpr (Kind == kGelu) return gated(x, normal_cdf(x));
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
    const Vec density = xsimd::exp(x * x * -0.5F) * (kGeluLinear / 4);
    return grad * (normal_cdf(x) + gated(x, density));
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
