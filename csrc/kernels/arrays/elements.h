// Working on elements whose type is known only at run time.
#pragma once

#include "kernels/array_api.h"
#include "kernels/simd.h"

namespace rl::RL_ISA {

// Calls `body` with a value of some type that has this size, for work that only moves elements.
template <class Body>
void with_size(Index size, Body&& body) {
  if (size == 1) {
    body(std::uint8_t{});
  } else if (size == 4) {
    body(float{});
  } else {
    body(std::int64_t{});
  }
}

template <class Body>
void with_float(Element element, Body&& body) {
  if (element == Element::kFloat32) {
    body(float{});
  } else {
    body(double{});
  }
}

template <class Body>
void with_type(Element element, Body&& body) {
  if (element == Element::kFloat64) {
    body(double{});
  } else {
    with_size(size_of(element), body);
  }
}

// Short runs of floats are common, and a call to memcpy would cost more than they do.
template <class T>
RL_INLINE void copy_elements(const T* from, T* to, Index count) {
  if constexpr (std::is_same_v<T, float>) {
    copy(from, to, count);
  } else {
    std::memmove(to, from, count * sizeof(T));
  }
}

}  // namespace rl::RL_ISA
