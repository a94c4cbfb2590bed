#include "harness.h"

#include <benchmark/benchmark.h>
#include <cblas.h>

#include <chrono>
#include <cmath>
#include <ctime>
#include <set>
#include <thread>

#include "peak.h"
#include "runtime/parallel.h"

namespace rl::bench {
namespace {

// OpenBLAS's and OpenMP's workers spin after their last task, on the cores that the other's need.
void wait_until_workers_sleep() {
  constexpr int kMostNaps = 50;  // under OMP_WAIT_POLICY=active, the spinning never ends
  for (int nap = 0; nap < kMostNaps; ++nap) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    if (std::clock() - before < CLOCKS_PER_SEC / 1000) return;
  }
}

std::string in_billions(double rate) { return std::to_string(std::lround(rate / 1e9)); }

void run(benchmark::State& state, const Setup& setup, Library library, int threads) {
  set_thread_count(threads);
  Workload work;
  const Call call = setup(work);
  static bool openblas_spins = true;  // it does from the moment that it loads
  if (openblas_spins) wait_until_workers_sleep();
  const double most_flops = peak_flops();
  const double most_bytes = peak_bandwidth(work.bytes);

  openblas_spins = library == Library::kOpenBlas && threads > 1;
  if (library == Library::kOpenBlas) openblas_set_num_threads(threads);
  if (openblas_spins) wait_until_workers_sleep();  // this time, for OpenMP's
  call();                                          // wakes the threads, and fills the pool and the caches
  const double seconds = seconds_of([&] {
    while (state.KeepRunning()) call();
  });

  const double calls_per_second = static_cast<double>(state.iterations()) / seconds;
  const double flops = static_cast<double>(work.flops) * calls_per_second;
  const double bytes = static_cast<double>(work.bytes) * calls_per_second;
  const bool compute_bound = flops / most_flops > bytes / most_bytes;
  if (work.flops > 0) state.counters["GFLOP/s"] = flops / 1e9;
  if (!compute_bound) state.counters["GB/s"] = bytes / 1e9;
  state.counters["%peak"] = 100 * (compute_bound ? flops / most_flops : bytes / most_bytes);
  state.SetLabel(compute_bound ? "peak " + in_billions(most_flops) + " GFLOP/s"
                               : "peak " + in_billions(most_bytes) + " GB/s");
}

}  // namespace

float* Workload::output(Index count) {
  bytes += count * Index{sizeof(float)};
  return buffers_.emplace_back(count).data();
}

float* Workload::input(Index count, float low, float high) {
  float* values = output(count);
  // A bare linear congruential generator: with <random>, filling takes longer than the timing does.
  std::generate_n(values, count, [&] {
    random_state_ = random_state_ * 1664525U + 1013904223U;
    return low + (high - low) * static_cast<float>(random_state_ >> 8) * 0x1p-24F;
  });
  return values;
}

float* Workload::updated(Index count, float low, float high) {
  bytes += count * Index{sizeof(float)};
  return input(count, low, high);
}

Images Workload::input(Images shape) {
  shape.data = input(shape.size());
  return shape;
}

Images Workload::output(Images shape) {
  shape.data = output(shape.size());
  return shape;
}

// NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks): Google Benchmark owns what it registers
void add(const std::string& name, const Setup& setup, Library library) {
  for (const int threads : std::set{1, library == Library::kNaive ? 1 : thread_count()}) {
    const std::string full_name = name + "/threads:" + std::to_string(threads);
    benchmark::RegisterBenchmark(full_name.c_str(), run, setup, library, threads)
        ->UseRealTime()
        ->Unit(benchmark::kMicrosecond);
  }
}
// NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)

std::string shape_name(std::initializer_list<Index> sizes) {
  std::string name;
  for (const Index size : sizes) name.append(name.empty() ? "" : "x").append(std::to_string(size));
  return name;
}

double seconds_of(const Call& call) {
  const auto start = std::chrono::steady_clock::now();
  call();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace rl::bench
