#pragma once

#include "bindings/arrays.h"

namespace rl::bindings {

// The largest stride, padding, dilation or pooling window.
constexpr Index kLargestStep = Index{1} << 24;

// A `Stages` tuple of rushlight/_ops/chain.py, or None, checked against the shape that it acts on.
class Stages {
 public:
  // `layout` is the source's own; stages that depend on a value's place turn it into channels-last.
  Stages(py::handle stages, Shape source, Layout layout);

  [[nodiscard]] Shape result_shape() const { return pools() ? Shape(pooled_) : source_; }
  [[nodiscard]] Layout layout() const { return layout_; }
  [[nodiscard]] bool pools() const { return chain.pooling.kind != Pooling::kNone; }

  // An array of the source's or the result's shape, as the chain's kernels see it.
  [[nodiscard]] Images view(const Floats& array) const {
    return chain.pointwise.norm || pools() ? array.images()
                                           : Images::dense(array.data(), array.size(), 1, 1, 1);
  }

  Chain chain;

 private:
  Shape source_;
  Sizes pooled_;
  Layout layout_;
  Floats norm_;
  Floats residual_;
};

}  // namespace rl::bindings
