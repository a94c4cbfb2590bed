// The one-dimensional transforms of Winograd's F(M, R): M outputs of an R-tap kernel from M + R - 1
// products, by evaluating polynomials at that many points and interpolating.
#pragma once

#include "kernels/simd.h"

namespace rl::RL_ISA {

// The points are pairs +p and -p, which share their even and odd terms; then infinity; then, for an
// even count, zero. 5/8 and 3/2 give a quarter of the rounding error of the textbook's 1 and 2.
template <int M, int R>
struct ToomCook {
  static constexpr int kOutputs = M;
  static constexpr int kTaps = R;
  static constexpr int kPoints = M + R - 1;
  static constexpr int kPairs = (kPoints - 1) / 2;
  static constexpr int kInfinity = 2 * kPairs;
  static constexpr bool kHasZero = kPoints % 2 == 0;
  static_assert(kPairs <= 2);

  static constexpr float power(Index pair, int exponent) {
    const float point = kPairs == 1 ? 1.0F : (pair == 0 ? 0.625F : 1.5F);
    float result = 1;
    for (int i = 0; i < exponent; ++i) result *= point;
    return result;
  }

  // Lagrange's denominator for each point: one over the product of its distances to the finite others.
  static constexpr std::array<float, kPoints> kScale = [] {
    const auto point = [](int i) {
      return i > kInfinity ? 0.0 : power(i / 2, 1) * (i % 2 == 0 ? 1.0 : -1.0);
    };
    std::array<float, kPoints> scale{};
    for (int i = 0; i < kPoints; ++i) {
      double product = 1;
      for (int j = 0; j < kPoints; ++j)
        product *= i == j || i == kInfinity || j == kInfinity ? 1 : point(i) - point(j);
      scale[i] = static_cast<float>(1 / product);
    }
    return scale;
  }();

  // The input's transform. Each point's row holds the coefficients of the polynomial that is zero at
  // all other finite points.
  static RL_INLINE void project(const Vec* values, Vec* points) {
    const Vec* rest = values + (kHasZero ? 1 : 0);  // a root at zero raises every power by one
    const auto zero_at_pairs = [](const Vec* v) {
      if constexpr (kPairs == 2) {
        return xsimd::fma(v[0], Vec(power(0, 2) * power(1, 2)),
                          xsimd::fnma(v[2], Vec(power(0, 2) + power(1, 2)), v[4]));
      }
      return kPairs == 1 ? v[2] - v[0] : v[0];
    };
    RL_UNROLL
    for (Index pair = 0; pair < kPairs; ++pair) {
      Vec low = rest[0];
      Vec high = rest[1];
      if constexpr (kPairs == 2) {
        low = xsimd::fnma(rest[0], Vec(power(1 - pair, 2)), rest[2]);
        high = xsimd::fnma(rest[1], Vec(power(1 - pair, 2)), rest[3]);
      }
      points[2 * pair] = xsimd::fma(low, Vec(power(pair, 1)), high);
      points[2 * pair + 1] = xsimd::fnma(low, Vec(power(pair, 1)), high);
    }
    points[kInfinity] = zero_at_pairs(rest);
    if constexpr (kHasZero) points[kInfinity + 1] = zero_at_pairs(values);
  }

  // The polynomial with these Count coefficients, at each point: for the kernel, or the output's gradient.
  template <int Count>
  static RL_INLINE void evaluate(const Vec* values, Vec* points) {
    RL_UNROLL
    for (Index pair = 0; pair < kPairs; ++pair) {
      Vec parts[] = {values[0], values[std::min(1, Count - 1)]};  // even powers, and odd ones over p
      RL_UNROLL
      for (int i = 2; i < Count; ++i)
        parts[i % 2] = xsimd::fma(values[i], Vec(power(pair, i - i % 2)), parts[i % 2]);
      points[2 * pair] = xsimd::fma(parts[1], Vec(power(pair, 1)), parts[0]);
      points[2 * pair + 1] = xsimd::fnma(parts[1], Vec(power(pair, 1)), parts[0]);
    }
    points[kInfinity] = values[Count - 1];
    if constexpr (kHasZero) points[kInfinity + 1] = values[0];
  }

  // The transpose of `evaluate`: for the output, or the kernel's gradient.
  template <int Count>
  static RL_INLINE void gather(const Vec* points, Vec* values) {
    values[0] = points[0];  // all there is to F(1, 1)
    RL_UNROLL
    for (int i = 0; i < Count && kPairs > 0; ++i) {
      const auto combined = [&](Index pair) {
        return i % 2 == 0 ? points[2 * pair] + points[2 * pair + 1] : points[2 * pair] - points[2 * pair + 1];
      };
      const bool has_end = i == Count - 1 || (i == 0 && kHasZero);
      Vec sum = has_end ? points[i == Count - 1 ? kInfinity : kPoints - 1] : combined(0) * power(0, i);
      RL_UNROLL
      for (int pair = has_end ? 0 : 1; pair < kPairs; ++pair) {
        sum = i == 0 ? sum + combined(pair) : xsimd::fma(combined(pair), Vec(power(pair, i)), sum);
      }
      values[i] = sum;
    }
  }
};

// Applies `down` to each column of a Height x Width grid read in that order by `get(i, j)`, then `across` to
// each row, and hands the rows to `put(i, values)`.
template <int Height, int Width, int NewHeight, int NewWidth, class Get, class Down, class Across, class Put>
RL_INLINE void transform_grid(Get get, Down down, Across across, Put put) {
  Vec halfway[NewHeight][Width];
  RL_UNROLL
  for (int j = 0; j < Width; ++j) {
    Vec column[Height];
    Vec transformed[NewHeight];
    RL_UNROLL
    for (int i = 0; i < Height; ++i) column[i] = get(i, j);
    down(column, transformed);
    RL_UNROLL
    for (int i = 0; i < NewHeight; ++i) halfway[i][j] = transformed[i];
  }
  RL_UNROLL
  for (int i = 0; i < NewHeight; ++i) {
    Vec row[NewWidth];
    across(halfway[i], row);
    put(i, row);
  }
}

}  // namespace rl::RL_ISA
