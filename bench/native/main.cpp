// Times every kernel beside the machine's peak, which is measured in the same run.
//
// "%peak" is against the tighter of two limits: multiply-adds in registers, and a copy of as many
// bytes as the case's arrays hold. It can pass 100: Winograd is credited with the arithmetic of a
// direct convolution, and reading or updating in place can be faster than copying.
//
// RUSHLIGHT_ISA chooses the instruction set, and OMP_NUM_THREADS the larger thread count.
#include <benchmark/benchmark.h>
#include <cblas.h>

#include <cstdio>
#include <exception>

#include "harness.h"

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::AddCustomContext("instruction_set", std::string(rl::kernels().instruction_set));
  // On a CPU newer than itself, OpenBLAS may choose slow kernels; OPENBLAS_CORETYPE overrides it.
  benchmark::AddCustomContext("openblas", openblas_get_config());
  rl::bench::add_gemm_cases();
  rl::bench::add_conv_cases();
  rl::bench::add_chain_cases();
  rl::bench::add_streaming_cases();
  rl::bench::add_array_cases();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
