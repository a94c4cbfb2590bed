// Turns a kernel call into benchmarks. A case takes its arrays from a Workload and returns the call:
//
//   add("transpose", [](Workload& work) -> Call {
//     const float* from = work.input(512 * 512);
//     float* to = work.output(512 * 512);
//     return [=] { kernels().transpose(from, to, 1, 512, 512); };
//   });
#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#include "kernels/api.h"

namespace rl::bench {

// Owns a case's arrays, and counts the least that one call must do.
class Workload {
 public:
  Index flops = 0;  // set by the case, where arithmetic may be the limit
  Index bytes = 0;  // each input read once, and each output written once

  float* input(Index count, float low = -1, float high = 1);  // uniformly random
  float* output(Index count);
  float* updated(Index count, float low = -1, float high = 1);  // both read and written
  Images input(Images shape);
  Images output(Images shape);

 private:
  std::vector<Buffer> buffers_;
  std::uint32_t random_state_ = 1;
};

using Call = std::function<void()>;
using Setup = std::function<Call(Workload&)>;

// Whose threads run a case.
enum class Library : std::uint8_t { kRushlight, kOpenBlas, kNaive };

// Registers a case at one thread and, but for naive loops, at all.
void add(const std::string& name, const Setup& setup, Library library = Library::kRushlight);

// Such as "64x3x32".
std::string shape_name(std::initializer_list<Index> sizes);

// In real time.
double seconds_of(const Call& call);

void add_gemm_cases();
void add_conv_cases();
void add_chain_cases();
void add_streaming_cases();
void add_array_cases();

}  // namespace rl::bench
