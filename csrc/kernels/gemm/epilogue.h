// What happens to a product between the registers and memory.
#pragma once

#include "kernels/api.h"
#include "kernels/simd.h"

namespace rl::RL_ISA {

template <int Vectors, int Rows, class Visit>
RL_INLINE void for_each_in(Vec (&tile)[Vectors][Rows], Visit visit) {
  RL_UNROLL
  for (int i = 0; i < Rows; ++i) {
    RL_UNROLL
    for (int v = 0; v < Vectors; ++v) visit(v, i, tile[v][i]);
  }
}

// Adds what lies at `from + rows[i]` to each of the first `count` rows. A row's last vector may be short.
template <int Vectors, int Rows>
RL_INLINE void add_tile(Vec (&tile)[Vectors][Rows], Index count, const float* from, const Index* rows,
                        Index last_lanes) {
  for_each_in(tile, [&](int v, int i, Vec& value) {
    if (i < count) value += load(from + rows[i] + v * kLanes, v + 1 < Vectors ? kLanes : last_lanes);
  });
}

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

  // Stores a tile, laid out as for `add_tile`, from `column` on.
  template <int Vectors, int Rows>
  RL_INLINE void finish(Vec (&tile)[Vectors][Rows], Index count, float* result, const Index* rows,
                        Index column, Index last_lanes) const {
    if (scale != nullptr) {
      for_each_in(tile, [&](int v, int, Vec& value) {
        value = xsimd::fma(value, load(scale + column + v * kLanes), load(shift + column + v * kLanes));
      });
    }
    if (residual != nullptr) add_tile(tile, count, residual + column, rows, last_lanes);
    if (rectifier == Activation::kRelu) {
      for_each_in(tile, [](int, int, Vec& value) { value = xsimd::select(value < 0.0F, Vec(0.0F), value); });
    } else if (rectifier == Activation::kLeakyRelu) {
      for_each_in(tile,
                  [&](int, int, Vec& value) { value = xsimd::select(value < 0.0F, value * slope, value); });
    }
    for_each_in(tile, [&](int v, int i, Vec& value) {
      if (i < count)
        store(result + column + rows[i] + v * kLanes, value, v + 1 < Vectors ? kLanes : last_lanes);
    });
  }
};

// The epilogue as a pass of its own, over a dense result.
void finish_in_place(float* result, Index rows, Index columns, Epilogue epilogue);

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
        store(shift + i, after.norm
                             ? xsimd::fma(offset - row(Norm::kCentre), row(Norm::kScale), row(Norm::kShift))
                             : offset);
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
