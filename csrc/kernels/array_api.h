// The arguments of the kernels behind general tensor operations. Unlike the layers' kernels, these
// take several element types and keep denormals.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/views.h"

namespace rl {

enum class Element : std::uint8_t { kBool, kUint8, kInt64, kFloat32, kFloat64 };

constexpr Index size_of(Element element) {
  return element <= Element::kUint8 ? 1 : (element == Element::kFloat32 ? 4 : 8);
}

constexpr int kMostAxes = 8;
constexpr int kMostInputs = 8;
constexpr int kMostSteps = 24;

// A number per axis, with the fastest-moving axis first.
using PerAxis = std::array<Index, kMostAxes>;

struct Strided {
  char* data = nullptr;
  Element element = Element::kFloat32;
  PerAxis strides{};  // in bytes
};

// One operation of a formula. Its arguments count through the inputs, then the steps before it.
struct Step {
  enum Kind : std::uint8_t {
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kMaximum,
    kMinimum,
    kNegative,
    kAbsolute,
    kSign,
    kLoop,
    kSelect,
    kConvert,
    kMultiplyAdd,  // a * b + c, rounded twice; the kernel makes this and the next of two steps
    kClip          // minimum(maximum(a, b), c)
  };
  // NumPy's names for the kinds before kLoop, which take floats of one type. They do so little per element
  // that the cost of entering NumPy's loops would show.
  static constexpr std::array<std::string_view, kLoop> kArithmetic = {
      "add", "subtract", "multiply", "divide", "maximum", "minimum", "negative", "absolute", "sign"};
  // The form of NumPy's inner loops: the arguments and the result, a count, and a stride for each.
  using Loop = void (*)(char** operands, const std::ptrdiff_t* count, const std::ptrdiff_t* strides,
                        void* context);

  Kind kind = kLoop;
  Element result = Element::kFloat32;  // of kConvert: a float, or int64 of a bool or uint8
  int argument_count = 0;
  std::array<int, 3> arguments{};  // of kSelect: a bool, the value if it holds, and the value if not
  std::array<Element, 3> argument_elements{};
  Loop loop = nullptr;
  void* context = nullptr;
  std::array<bool, 3> constant{};  // of arithmetic: whether one element stands for all of an argument

  [[nodiscard]] bool is_arithmetic() const { return kind < kLoop || kind >= kMultiplyAdd; }
};

// The result of the last step or, with no steps, a copy of the first input. The result may be one of
// the inputs, but must not overlap them in any other way.
struct Formula {
  int axes = 1;
  PerAxis shape{};
  std::span<const Strided> inputs;
  std::span<const Step> steps;
  Strided result;
  double step_cycles = 0;  // per element, for all steps
};

// Dense arrays of `rows` rows each, set side by side.
struct Join {
  struct Part {
    const char* data;
    Range columns;  // in bytes, of the result's row; each part starts where the one before ends
  };
  std::span<const Part> parts;  // at least one
  Index rows = 0;
  char* result = nullptr;
};

// A dense array seen as (outer, length, inner), around the axis that an operation works along.
struct Lines {
  Index outer = 1;
  Index length = 1;
  Index inner = 1;

  [[nodiscard]] Index size() const { return outer * length * inner; }
};

// Sums are taken in float64. The largest and the smallest of values with a NaN are NaN.
struct Reduce {
  enum Kind : std::uint8_t { kSum, kSumOfSquares, kLargest, kSmallest };
  Kind kind = kSum;
  Lines lines;
  const void* source = nullptr;
  void* result = nullptr;                      // (outer, inner)
  Element source_element = Element::kFloat32;  // both are floats
  Element result_element = Element::kFloat32;
  double divisor = 1;
};

// result[o, k, i] = source[o, indices[o, k, i], i], or with the same (count) indices for every o and i.
struct Take {
  Lines lines;  // of the source
  Index element_size = 4;
  const std::int64_t* indices = nullptr;
  Index count = 0;
  bool shared_indices = false;
  bool wraps = true;  // whether negative indices count from the end
};

// The positions of the first `count` of each line in sorted order. Equal values keep their order, and
// NaN is the largest.
struct Rank {
  Lines lines;  // the length is below 2^32
  const float* source = nullptr;
  bool descending = false;
  Index count = 0;
  std::int64_t* result = nullptr;  // (outer, count, inner)
};

// Evenly from [0, 1), or from the standard normal distribution.
enum class Distribution : std::uint8_t { kUniform, kNormal };

}  // namespace rl
