// The kernels' arguments, and the table of entry points that each instruction set fills.
//
// Letters: N images or rows, C input channels, O output channels, H and W height and width,
// KH and KW the kernel's. Kernels trust their arguments, and write into memory that the caller gives.
#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/array_api.h"
#include "runtime/pool.h"
#include "runtime/views.h"

namespace rl {

constexpr Index kMostLanes = 16;

// Batch norm as y = (x - centre) * scale + shift. Each row of coefficients repeats its first channels
// after the last, so that a vector can start at any channel and run on into the next pixel.
struct Norm {
  enum Row : std::uint8_t { kCentre, kScale, kShift, kInverseStd, kMeanLessCentre, kRows };
  static constexpr Index row_length(Index channels) { return round_up(channels, kMostLanes) + kMostLanes; }

  const float* data = nullptr;  // (kRows, row_length(C)); null for no batch norm
  Index channels = 1;
  bool batch_statistics = false;

  [[nodiscard]] const float* row(Row which) const { return data + which * row_length(channels); }
  explicit operator bool() const { return data != nullptr; }
};

struct NormUpdate {
  Index channels = 0;
  Index count = 0;                  // values per channel
  const double* moments = nullptr;  // (2, C) mean and biased variance; null to use the running ones
  float* running_mean = nullptr;    // (C), or null, as are the next three
  float* running_var = nullptr;
  const float* weight = nullptr;
  const float* bias = nullptr;
  double momentum = 0;
  double eps = 0;
  float* coefficients = nullptr;  // the result, for Norm::data
};

enum class Activation : std::uint8_t {
  kIdentity,
  kRelu,
  kLeakyRelu,
  kSigmoid,
  kTanh,
  kGelu,
  kGeluTanh,
  kSilu
};

struct Dropout {
  bool active = false;
  double probability = 0;
  float kept_scale = 1;
  std::uint64_t key = 0;
};

// The stages that work element by element, in this order.
struct Pointwise {
  Norm norm;
  const float* residual = nullptr;  // laid out as the source is
  Activation activation = Activation::kIdentity;
  float slope = 0;
  Dropout dropout;

  [[nodiscard]] bool empty() const {
    return !norm && residual == nullptr && activation == Activation::kIdentity && !dropout.active;
  }
};

// How a kernel or a pooling window moves along the height or the width.
struct Axis {
  Index kernel = 1;
  Index stride = 1;
  Index padding = 0;  // before the first pixel; the output's size implies what comes after the last
  Index dilation = 1;

  [[nodiscard]] Index reach() const { return (kernel - 1) * dilation + 1; }

  // The taps that meet one of `size` pixels when the first tap stands at `start`. May be reversed if none.
  [[nodiscard]] Range taps_inside(Index start, Index size) const {
    if (dilation == 1) return {std::max<Index>(-start, 0), std::min(kernel, size - start)};
    return {ceil_div(std::max<Index>(-start, 0), dilation),
            std::min(kernel, ceil_div(std::max<Index>(size - start, 0), dilation))};
  }
};

struct Pooling {
  enum Kind : std::uint8_t { kMax, kAverage, kAdaptiveAverage, kNone };
  Kind kind = kNone;
  Axis rows;
  Axis columns;
  bool count_padding = true;
  Index divisor = 0;  // 0 for the window's size
};

// Pooling comes last, and is never combined with a residual or with dropout. With kMax, the
// activation must be non-decreasing, since the winners are found before it.
struct Chain {
  Pointwise pointwise;
  Pooling pooling;
};

struct ChainForward {
  Chain chain;
  Images source;             // dense, as all of these are
  Images result;             // may be the source if there is no pooling
  float* winners = nullptr;  // optional, shaped as the result: the source's value at each maximum
  // Both arrays are (N, C, H, W) in memory instead. The chain is then batch norm with an activation,
  // or pooling alone and with no `winners`.
  bool planar = false;
};

struct ChainBackward {
  Chain chain;
  Images source;
  Images grad;  // by the result
  const float* winners = nullptr;
  // Each may be null. Without pooling, `source_grad` or `residual_grad` may be `grad`.
  float* source_grad = nullptr;
  float* residual_grad = nullptr;
  float* weight_grad = nullptr;  // (C)
  float* bias_grad = nullptr;
  bool planar = false;  // as in ChainForward, but for pooling only
};

// The forms in which kernels read one weight, made on first use. Valid while the weight is unchanged.
class WeightForms {
 public:
  static constexpr int kCount = 8;

  template <class Make>
  const float* get(int form, const Make& make) {
    std::call_once(made_[form], [&] { buffers_[form] = make(); });
    return buffers_[form].data();
  }

 private:
  std::array<std::once_flag, kCount> made_;
  std::array<Buffer, kCount> buffers_;
};

// result = after(a b + bias). `after` has no pooling.
struct Gemm {
  Matrix a;                     // (M, K)
  Matrix b;                     // (K, N)
  float* result = nullptr;      // (M, N), dense
  const float* bias = nullptr;  // (N)
  Pointwise after;
  WeightForms* forms = nullptr;  // of `b`
};

enum class ConvAlgorithm : std::uint8_t { kAuto, kIm2col, kWinograd };

struct Conv {
  Images input;                   // (N, H, W, C), dense
  Images output;                  // (N, OH, OW, O), dense; in backward, the gradient by it
  const float* weight = nullptr;  // (O, C / groups, KH, KW)
  Axis rows;
  Axis columns;
  Index groups = 1;
  Pointwise before;  // applied to the input as it is read; norm and activation only
  ConvAlgorithm algorithm = ConvAlgorithm::kAuto;
};

struct ConvForward {
  Conv conv;  // `output.data` is not used
  const float* bias = nullptr;
  Chain after;
  Images result;
  double* moments = nullptr;  // optional (2, O), with nothing in `after`
  WeightForms* forms = nullptr;
};

enum class Loss : std::uint8_t { kBceWithLogits, kBce, kSquared, kAbsolute };

struct PointwiseLoss {
  Loss kind = Loss::kSquared;
  Index count = 0;
  const float* x = nullptr;
  const float* target = nullptr;
  const float* weight = nullptr;  // this and the following may be null
  const float* pos_weight = nullptr;
  float* losses = nullptr;
  float* grad = nullptr;
  float grad_scale = 1;
};

struct ClassLoss {
  Lines lines;  // along the C classes
  const float* x = nullptr;
  const std::int64_t* labels = nullptr;  // one per line
  std::int64_t ignored_label = -1;
  bool softmax = true;  // false if `x` already holds log-probabilities
  float smoothing = 0;
  const float* weight = nullptr;  // (C); this and the following may be null
  float* losses = nullptr;        // one per line
  float* grad = nullptr;
  float grad_scale = 1;
};

struct OptimizerSlot {
  Index size = 0;
  float* parameter = nullptr;
  const float* grad = nullptr;
  double step = 0;                // counting this one
  std::array<float*, 3> state{};  // in the order of `optimizer_step` in _native.pyi; null if not in use
};

struct OptimizerStep {
  enum Rule : std::uint8_t { kSgd, kAdam, kRmsprop };
  Rule rule = kSgd;
  double rate = 0;
  double weight_decay = 0;
  bool decoupled_decay = false;
  bool maximize = false;
  double momentum = 0;      // Adam's beta1
  double square_decay = 0;  // Adam's beta2, RMSprop's alpha
  double dampening = 0;
  double eps = 0;
  bool nesterov = false;
  std::span<const OptimizerSlot> slots;
};

struct Warp {
  const void* source = nullptr;  // (N, C, H, W)
  bool bytes = false;            // uint8 rather than float
  Index height = 0;
  Index width = 0;
  std::array<Index, 4> strides{};     // in elements
  const float* transforms = nullptr;  // (N, 2, 3), from a result's pixel to the source's
  const float* scale = nullptr;       // (C)
  const float* shift = nullptr;
  Images result;
};

struct Kernels {
  std::string_view instruction_set;
  // `count` dense matrices of (rows, columns), each into (columns, rows).
  void (*transpose)(const float* from, float* to, Index count, Index rows, Index columns);
  void (*gemm)(const Gemm&);
  // Each layer feeds the next. Only the first has input data, and only the last has result data,
  // moments, a residual or dropout.
  void (*conv_forward)(std::span<const ConvForward> layers);
  // `input_grad` is laid out as the input; with `accumulate`, the gradient is added to it.
  void (*conv_input_grad)(const Conv&, float* input_grad, bool accumulate);
  void (*conv_weight_grad)(const Conv&, float* weight_grad);
  void (*channel_sums)(const Images&, float* sums);
  void (*channel_moments)(const Images&, double* moments);
  void (*norm_coefficients)(const NormUpdate&);
  void (*chain_forward)(const ChainForward&);
  void (*chain_backward)(const ChainBackward&);
  void (*softmax_forward)(const Lines&, const float* x, bool log, float* result);
  void (*softmax_backward)(const Lines&, const float* result, const float* grad, bool log, float* x_grad);
  double (*pointwise_loss)(const PointwiseLoss&);  // both return the sum of the losses
  double (*class_loss)(const ClassLoss&);
  void (*optimizer_step)(const OptimizerStep&);
  void (*warp)(const Warp&);

  void (*evaluate)(const Formula&);
  void (*reduce)(const Reduce&);
  void (*running_sum)(const Lines&, const float* source, float* result);
  void (*join)(const Join&);
  // Both are false if they met an index out of range. The second adds to `source_grad`.
  bool (*take)(const Take&, const void* source, void* result);
  bool (*take_backward)(const Take&, const float* grad, float* source_grad);
  void (*rank)(const Rank&);
  // Value number i depends on `key` and i alone.
  void (*draw)(Distribution, std::uint64_t key, std::span<float> result);
  void (*permutation)(std::uint64_t key, std::span<std::int64_t> result);
};

// The tables that this build has and this CPU runs, narrowest first.
std::vector<const Kernels*> available_kernels();

// The widest, unless RUSHLIGHT_ISA or `use_kernels` names another. Both throw std::invalid_argument.
const Kernels& kernels();
void use_kernels(std::string_view instruction_set);

}  // namespace rl
