#pragma once

#include <memory>

#include "bindings/arrays.h"

namespace rl::bindings {

// Views of one storage share its cache, so the cache knows whose forms it holds.
class WeightCache {
 public:
  static std::shared_ptr<WeightForms> forms_of(py::handle cache, py::handle weight, const Conv& conv) {
    if (cache.is_none()) return nullptr;
    py::detail::make_caster<WeightCache> caster;
    if (!caster.load(cache, false)) throw py::type_error("expected a WeightCache or None");
    WeightCache& self = caster;
    const py::array array = as_array(weight);
    Identity identity{&kernels(),  array.data(),     array.dtype().num(),
                      conv.groups, conv.rows.stride, conv.columns.stride,
                      {}};
    for (py::ssize_t axis = 0; axis < array.ndim(); ++axis)
      identity.axes.at(axis) = {array.shape()[axis], array.strides()[axis]};
    if (!self.forms_ || self.identity_ != identity) {
      self.identity_ = std::move(identity);
      self.forms_ = std::make_shared<WeightForms>();
    }
    return self.forms_;
  }

 private:
  struct Identity {
    const Kernels* kernels;
    const void* data;
    int dtype;
    Index groups, row_stride, column_stride;
    std::array<std::pair<Index, Index>, 4> axes;
    bool operator==(const Identity&) const = default;
  };

  Identity identity_{};
  std::shared_ptr<WeightForms> forms_;
};

}  // namespace rl::bindings
