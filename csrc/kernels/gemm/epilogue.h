// What happens to a product between the registers and memory.
#pragma once

#include "kernels/api.h"
#include "kernels/simd.h"

namespace rl::RL_ISA {

// value = rectify(value * scale + shift + residual), with each part optional.
struct Epilogue {
  const float* scale = nullptr;  // by column, readable to whole vectors; given with `shift` or not at all
  const float* shift = nullptr;
  const float* residual = nullptr;  // laid out as the result, which it may be
  Activation rectifier = Activation::kIdentity;
  float slope = 0;

  // The same for a result that starts `offset` floats on, of which `column` are along a row.
  [[nodiscard]] Epilogue at(Index offset, Index column) const {
    Epilogue moved = *this;
    if (scale != nullptr) {
      moved.scale += column;
      moved.shift += column;
    }
    if (residual != nullptr) moved.residual += offset;
    return moved;
  }

  // Stores `values[i]` at `result + rows[i] + column` for the first `count` rows.
  template <int Rows>
  RL_INLINE void finish(Vec (&values)[Rows], Index count, float* result, const Index* rows, Index column,
                        Index lanes) const {
    if (scale != nullptr) {
      const Vec factor = load(scale + column);
      const Vec term = load(shift + column);
      RL_UNROLL
      for (Vec& value : values) value = xsimd::fma(value, factor, term);
    }
    if (residual != nullptr) {
      RL_UNROLL
      for (int i = 0; i < Rows; ++i) {
        if (i < count) values[i] += load(residual + rows[i] + column, lanes);
      }
    }
    if (rectifier == Activation::kRelu) {
      RL_UNROLL
      for (Vec& value : values) value = xsimd::select(value < 0.0F, Vec(0.0F), value);
    } else if (rectifier == Activation::kLeakyRelu) {
      RL_UNROLL
      for (Vec& value : values) value = xsimd::select(value < 0.0F, value * slope, value);
    }
    RL_UNROLL
    for (int i = 0; i < Rows; ++i) {
      if (i < count) store(result + rows[i] + column, values[i], lanes);
    }
  }
};

// Splits a bias and the stages after it into an epilogue and the rest, which needs a pass of its own.
class FoldedStages {
 public:
  FoldedStages(const float* bias, const Pointwise& after, Index columns)
      : rest(after), coefficients_(2 * (columns + kLanes)) {
    if (bias != nullptr || after.norm) {
      float* scale = coefficients_.data();
      float* shift = scale + columns + kLanes;
      for_each_vector(columns, [&](Index i, auto lanes) {
        const Vec offset = bias != nullptr ? load(bias + i, lanes) : Vec(0.0F);
        const auto row = [&](Norm::Row which) { return load(after.norm.row(which) + i); };
        store(scale + i, after.norm ? row(Norm::kScale) : Vec(1.0F));
        store(shift + i, after.norm ? xsimd::fma(offset - row(Norm::kCentre), row(Norm::kScale), row(Norm::kShift)) : offset);
      });
      clear(scale + columns, kLanes);
      clear(shift + columns, kLanes);
      epilogue.scale = scale;
      epilogue.shift = shift;
    }
    rest.norm = {};
    epilogue.residual = std::exchange(rest.residual, nullptr);
    if (after.activation <= Activation::kLeakyRelu) {
      epilogue.rectifier = std::exchange(rest.activation, Activation::kIdentity);
      epilogue.slope = after.slope;
    }
  }

  Epilogue epilogue;
  Pointwise rest;

 private:
  Scratch<> coefficients_;
};

}  // namespace rl::RL_ISA
