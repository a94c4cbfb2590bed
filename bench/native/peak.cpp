#include "peak.h"

#include <benchmark/benchmark.h>

#include <limits>
#include <map>

#include "harness.h"
#include "peak_loops.h"
#include "runtime/parallel.h"

#define RL_SET(name)                        \
  namespace rl::name {                      \
  extern const bench::PeakLoops peak_loops; \
  }
RL_EACH_SET
#undef RL_SET

namespace rl::bench {
namespace {

const PeakLoops& active_loops() {
#define RL_SET(name) {#name, &name::peak_loops},
  const std::map<std::string_view, const PeakLoops*> by_name = {RL_EACH_SET};
  return *by_name.at(kernels().instruction_set);
}

// The best of several short tries, since other programs can only slow one down.
double least_seconds(int tries, Index calls_per_try, const Call& call) {
  double least = std::numeric_limits<double>::infinity();
  for (int i = 0; i < tries; ++i) {
    least = std::min(least, seconds_of([&] {
                       for (Index done = 0; done < calls_per_try; ++done) call();
                     }));
  }
  return least / static_cast<double>(calls_per_try);
}

double measure_flops() {
  constexpr int kTries = 3;
  constexpr Index kRounds = 200'000;
  const PeakLoops& loops = active_loops();
  const Index tasks = thread_count();
  const Index flops = tasks * kRounds * loops.flops_per_round;
  const auto task = [&](Index) { benchmark::DoNotOptimize(loops.multiply_add(kRounds, 0.5F)); };
  return static_cast<double>(flops) /
         least_seconds(kTries, 1, [&] { parallel_for(tasks, tasks * kRounds, task); });
}

double measure_bandwidth(Index bytes) {
  constexpr int kTries = 30;
  constexpr Index kBytesPerTry = Index{1} << 22;  // long against a reading of the clock
  const PeakLoops& loops = active_loops();
  const Index count = ceil_div(bytes, 2 * Index{sizeof(float)});
  Workload work;
  const float* from = work.input(count);
  float* to = work.output(count);
  const Pieces shares = Pieces::into(count, thread_count(), kMostLanes);
  const auto task = [&](Index i) {
    loops.copy(from + shares[i].begin, to + shares[i].begin, shares[i].size());
  };
  const auto copy = [&] { parallel_for(shares.count(), count / 4, task); };
  return static_cast<double>(work.bytes) / least_seconds(kTries, ceil_div(kBytesPerTry, bytes), copy);
}

}  // namespace

double peak_flops() {
  static std::map<int, double> by_threads;
  double& peak = by_threads[thread_count()];
  peak = std::max(peak, measure_flops());
  return peak;
}

double peak_bandwidth(Index bytes) {
  static std::map<std::pair<int, Index>, double> by_threads_and_bytes;
  double& peak = by_threads_and_bytes[{thread_count(), bytes}];
  if (peak == 0) peak = measure_bandwidth(bytes);
  return peak;
}

}  // namespace rl::bench
