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

// Calls `body(cover)`. `cover(move)` calls `move(start, size)` for pieces that cover a row of `count` > 0
// elements. They have one constant size, and the last overlaps the one before, so a short row costs two
// plain moves.
template <class T, Index Size = sizeof(Vec) / sizeof(T), class Body>
RL_INLINE void with_row_pieces(Index count, Body body) {
  if (Size == 1 || count >= Size) {
    body([last = count - Size](auto move) {
      for (Index start = 0; start < last; start += Size) move(start, std::integral_constant<Index, Size>{});
      move(last, std::integral_constant<Index, Size>{});
    });
  } else if constexpr (Size > 1) {
    with_row_pieces<T, Size / 2>(count, body);
  }
}

template <Index Bytes>
RL_INLINE void move_bytes(const void* from, void* to) {
  // Compilers use their widest moves only for a vector's type.
  if constexpr (Bytes == sizeof(Vec)) {
    Vec held;
    std::memcpy(&held.data, from, Bytes);
    std::memcpy(to, &held.data, Bytes);
  } else {
    std::memmove(to, from, Bytes);
  }
}

// Rows of `bytes` > 0, a stride apart in bytes. The two sides are the same memory or do not overlap.
RL_INLINE void copy_rows(const char* from, Index from_stride, char* to, Index to_stride, Index rows,
                         Index bytes) {
  with_row_pieces<char>(bytes, [&](auto cover) {
    for (Index row = 0; row < rows; ++row, from += from_stride, to += to_stride)
      cover([&](Index start, auto size) { move_bytes<size()>(from + start, to + start); });
  });
}

}  // namespace rl::RL_ISA
