// The vector type of this instruction set, and the few things that xsimd lacks. No other file has
// intrinsics.
#pragma once

#include <bit>
#include <cstring>
#include <type_traits>
#include <utility>
#include <xsimd/xsimd.hpp>

#include "runtime/views.h"

#ifdef _MSC_VER
#define RL_INLINE __forceinline
#define RL_NOINLINE __declspec(noinline)
#define RL_FLATTEN
#define RL_UNROLL
#else
#define RL_INLINE inline __attribute__((always_inline))
#define RL_NOINLINE __attribute__((noinline))
#define RL_FLATTEN __attribute__((flatten))
#define RL_UNROLL _Pragma("GCC unroll 32")
#endif

namespace rl::RL_ISA {

#ifdef XSIMD_WITH_EMULATED
using Arch = std::conditional_t<XSIMD_WITH_EMULATED, xsimd::emulated<512>, xsimd::default_arch>;
#else
using Arch = xsimd::default_arch;
#endif
using Vec = xsimd::batch<float, Arch>;
using Mask = Vec::batch_bool_type;
using Bits = xsimd::batch<std::uint32_t, Arch>;
using SignedBits = xsimd::batch<std::int32_t, Arch>;
constexpr Index kLanes = Vec::size;

// A count of lanes that the compiler knows to be all of them.
using AllLanes = std::integral_constant<Index, kLanes>;

RL_INLINE Vec load(const float* from) { return Vec::load_unaligned(from); }
RL_INLINE void store(float* to, Vec value) { value.store_unaligned(to); }

RL_INLINE Bits lane_numbers() {
  alignas(64) static constexpr std::uint32_t kNumbers[] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                           8, 9, 10, 11, 12, 13, 14, 15};
  return Bits::load_aligned(kNumbers);
}

RL_INLINE Mask first_lanes(Index lanes) {
  return xsimd::to_float(xsimd::bitwise_cast<std::int32_t>(lane_numbers())) < Vec(static_cast<float>(lanes));
}

// These touch only the first `lanes` floats, or all if there are more. The other lanes load as zero.
RL_INLINE Vec load(const float* from, Index lanes) {
  if (lanes >= kLanes) return load(from);
#if XSIMD_WITH_AVX512F
  return _mm512_maskz_loadu_ps(static_cast<__mmask16>((1U << lanes) - 1), from);
#elif XSIMD_WITH_AVX2
  return _mm256_maskload_ps(from, _mm256_castps_si256(first_lanes(lanes)));
#else
  float values[kLanes] = {};
  for (Index i = 0; i < kLanes - 1; ++i) values[i] = i < lanes ? from[i] : 0;
  return load(values);
#endif
}

RL_INLINE void store(float* to, Vec value, Index lanes) {
  if (lanes >= kLanes) {
    store(to, value);
    return;
  }
#if XSIMD_WITH_AVX512F
  _mm512_mask_storeu_ps(to, static_cast<__mmask16>((1U << lanes) - 1), value);
#else
  // Halves, then quarters: AVX2's masked store is many times slower on AMD.
  float values[kLanes];
  store(values, value);
  Index done = 0;
  RL_UNROLL
  for (Index piece = kLanes / 2; piece > 0; piece /= 2) {
    if ((lanes & piece) == 0) continue;
    std::memcpy(to + done, values + done, piece * sizeof(float));
    done += piece;
  }
#endif
}

// Half a vector of floats, as doubles. xsimd's own conversion goes through memory.
RL_INLINE xsimd::batch<double, Arch> load_widened(const float* from) {
#if XSIMD_WITH_AVX512F
  return _mm512_cvtps_pd(_mm256_loadu_ps(from));
#elif XSIMD_WITH_AVX2
  return _mm256_cvtps_pd(_mm_loadu_ps(from));
#else
  return xsimd::batch<double, Arch>::load_unaligned(from);
#endif
}

// `value` with `rest` in the lanes past the first `lanes`.
RL_INLINE Vec keep_first(Vec value, Index lanes, float rest = 0) {
  return lanes >= kLanes ? value : xsimd::select(first_lanes(lanes), value, Vec(rest));
}

// The bits of a magnitude order as it does, with infinity and NaN above all.
RL_INLINE SignedBits magnitude(Vec value) { return xsimd::bitwise_cast<std::int32_t>(xsimd::abs(value)); }

// A value that is used several times. Compilers would rather load it again for each use.
RL_INLINE Vec in_register(Vec value) {
#if !defined(_MSC_VER) && XSIMD_WITH_AVX2
  asm("" : "+v"(value.data));
#endif
  return value;
}

// Moves an address on, and gives its old value. The step is hidden from the compiler, which would work
// out all addresses of an unrolled loop ahead, and then have to keep them on the stack.
template <class Address>
RL_INLINE Address advance(Address& address, Index step) {
  const Address old = std::exchange(address, address + step);
#ifndef _MSC_VER
  asm("" : "+r"(address));
#endif
  return old;
}

// Into the level-2 cache.
RL_INLINE void prefetch([[maybe_unused]] const float* address) {
#ifndef _MSC_VER
  __builtin_prefetch(address, 0, 2);
#endif
}

// Calls `body(i, lanes)` for each vector of [0, count).
template <class Body>
RL_INLINE void for_each_vector(Index count, Body&& body) {
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, AllLanes{});
  if (i < count) body(i, count - i);
}

RL_INLINE void copy(const float* from, float* to, Index count) {
  for_each_vector(count, [&](Index i, auto lanes) { store(to + i, load(from + i, lanes), lanes); });
}

RL_INLINE void clear(float* to, Index count) {
  for_each_vector(count, [&](Index i, auto lanes) { store(to + i, Vec(0.0F), lanes); });
}

// NaN if there is one.
RL_INLINE float largest_magnitude(const float* values, Index count) {
  SignedBits even(0);
  SignedBits odd(0);
  for_each_vector(count, [&](Index i, auto lanes) {
    even = std::exchange(odd, xsimd::max(even, magnitude(load(values + i, lanes))));
  });
  return std::bit_cast<float>(xsimd::reduce_max(xsimd::max(even, odd)));
}

template <std::uint32_t Half>
struct Interleaving {
  static constexpr std::uint32_t get(std::size_t lane, std::size_t lanes) {
    return static_cast<std::uint32_t>(lane / 2 + Half * lanes / 2 + lane % 2 * lanes);
  }
};

template <std::uint32_t Parity>
struct EveryOther {
  static constexpr std::uint32_t get(std::size_t lane, std::size_t) {
    return static_cast<std::uint32_t>(2 * lane + Parity);
  }
};

// The even or the odd lanes of two vectors.
template <std::uint32_t Parity>
RL_INLINE Vec every_other(Vec first, Vec second) {
  return xsimd::shuffle(first, second, xsimd::make_batch_constant<std::uint32_t, EveryOther<Parity>, Arch>());
}

// Lane i of the result is the sum of the lanes of vector i. Count is a power of two, up to kLanes.
template <Index Count>
RL_INLINE Vec lane_sums(Vec (&vectors)[Count]) {
  const auto add_neighbours = [](Vec first, Vec second) {
    return every_other<0>(first, second) + every_other<1>(first, second);
  };
  RL_UNROLL
  for (Index left = Count / 2; left > 0; left /= 2) {
    RL_UNROLL
    for (Index i = 0; i < left; ++i) vectors[i] = add_neighbours(vectors[2 * i], vectors[2 * i + 1]);
  }
  RL_UNROLL
  for (Index width = Count; width < kLanes; width *= 2) vectors[0] = add_neighbours(vectors[0], vectors[0]);
  return vectors[0];
}

// Transposes a square of kLanes vectors. xsimd's own goes through memory at 16 lanes.
RL_INLINE void transpose_square(Vec* rows) {
  if constexpr (kLanes < 16) {
    xsimd::transpose(rows, rows + kLanes);
  } else {
    RL_UNROLL
    for (Index round = 1; round < kLanes; round *= 2) {
      Vec mixed[kLanes];
      RL_UNROLL
      for (Index i = 0; i < kLanes / 2; ++i) {
        const Vec top = rows[i];
        const Vec bottom = rows[i + kLanes / 2];
        mixed[2 * i] =
            xsimd::shuffle(top, bottom, xsimd::make_batch_constant<std::uint32_t, Interleaving<0>, Arch>());
        mixed[2 * i + 1] =
            xsimd::shuffle(top, bottom, xsimd::make_batch_constant<std::uint32_t, Interleaving<1>, Arch>());
      }
      RL_UNROLL
      for (Index i = 0; i < kLanes; ++i) rows[i] = mixed[i];
    }
  }
}

}  // namespace rl::RL_ISA
