#include "runtime/parallel.h"

#include <omp.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <new>
#include <optional>

#include "runtime/cpu.h"
#include "runtime/pool.h"

#ifndef _WIN32
#include <pthread.h>
#endif
#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
#endif

namespace rl {
namespace {

#if defined(__x86_64__) || defined(_M_X64)
constexpr std::uint64_t kFlushBits = 0x8040;  // flush-to-zero and denormals-are-zero
std::uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#else
constexpr std::uint64_t kFlushBits = 1U << 24;
std::uint64_t float_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif

struct ThreadSettings {
  int openmp_default;
  std::atomic<int> count;

  ThreadSettings() {
    const bool asked = std::getenv("OMP_NUM_THREADS") != nullptr;
    openmp_default = asked ? omp_get_max_threads() : omp_get_num_procs();
    count = asked ? openmp_default : std::min(openmp_default, cpu_quota());
#if !defined(_WIN32) && !defined(KMP_VERSION_MAJOR)
    // GNU OpenMP would wait in the child for threads that only the parent has; LLVM's copes alone.
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#endif
  }
};

ThreadSettings& settings() {
  static ThreadSettings instance;
  return instance;
}

// When other programs keep the cores busy, a team waits a whole time slice for a thread that is not
// running, in every region. Working alone is then far faster, and gives the same bits.
class Crowding {
 public:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] bool crowded(Clock::time_point now) const { return now < alone_until_; }

  // The caller ran tasks from `begun` to `finished`, in a region that lasted from `start` to `end`.
  void observe(Clock::time_point start, Clock::duration busy, Index tasks, Clock::time_point end) {
    // Waiting for the last task of another thread is no sign of crowding.
    const auto wait = end - start - busy - (tasks > 0 ? 2 * busy / tasks : Clock::duration{});
    if (wait > kStall) stalled_ += wait;
    watched_ += end - start;
    if (watched_ < kWindow) return;
    const bool crowded = 2 * stalled_ > watched_;
    if (crowded) alone_until_ = end + pause_;
    pause_ = crowded ? std::min(2 * pause_, kLongestPause) : kWindow / 4;
    stalled_ = watched_ = {};
  }

 private:
  static constexpr Clock::duration kStall = std::chrono::microseconds(500);
  static constexpr Clock::duration kWindow = std::chrono::milliseconds(40);
  static constexpr Clock::duration kLongestPause = std::chrono::milliseconds(640);

  Clock::time_point alone_until_;
  Clock::duration stalled_{};
  Clock::duration watched_{};
  Clock::duration pause_ = kWindow / 4;
};

thread_local std::optional<int> own_openmp_limit;  // OpenMP keeps its limit per thread
thread_local bool inside_task = false;
thread_local bool last_descended = false;
constinit thread_local Crowding crowding;  // NOLINT(bugprone-throwing-static-initialization): it is constant

struct InsideTask {
  bool outer = std::exchange(inside_task, true);
  ~InsideTask() { inside_task = outer; }
};

struct alignas(64) Share {
  std::atomic<Index> next;
  Index end;
  Index begin = next;
};

void run_on_team(int threads, Index count, bool descending, TaskFunction function, const void* context) {
  using Clock = Crowding::Clock;
  const Scratch<Share> shares(threads);
  for (int i = 0; i < threads; ++i) new (&shares[i]) Share{count * i / threads, count * (i + 1) / threads};
  std::exception_ptr error;
  std::atomic<bool> failed = false;
  Clock::duration busy{};
  Index tasks_run = 0;
  const std::uint64_t mode = float_mode();
  set_float_mode(mode & ~kFlushBits);  // new threads inherit the mode, and other libraries use them too
  const auto start = Clock::now();
#pragma omp parallel num_threads(threads)
  {
    const int self = omp_get_thread_num();
    const auto begun = self == 0 ? Clock::now() : Clock::time_point{};
    const Denormals flushed(Denormals::kFlush);
    const InsideTask inside;
    Index done = 0;
    try {
      for (int i = 0; i < threads; ++i) {
        Share& share = shares[(self + i) % threads];
        while (share.next.load(std::memory_order_relaxed) < share.end) {
          const Index task = share.next.fetch_add(1, std::memory_order_relaxed);
          if (task >= share.end) break;
          function(context, descending ? share.begin + share.end - 1 - task : task);
          ++done;
        }
      }
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
    if (self == 0) {
      busy = Clock::now() - begun;
      tasks_run = done;
    }
  }
  set_float_mode(mode);
  crowding.observe(start, busy, tasks_run, Clock::now());
  if (error) std::rethrow_exception(error);
}

}  // namespace

Denormals::Denormals(Mode mode)
    : outer_(float_mode()), inner_(mode == kFlush ? outer_ | kFlushBits : outer_ & ~kFlushBits) {
  if (inner_ != outer_) set_float_mode(inner_);
}

Denormals::~Denormals() {
  if (inner_ != outer_) set_float_mode(outer_);
}

int thread_count() {
  const int count = settings().count;
  const int limit = omp_get_max_threads();  // threadpoolctl lowers this
  return limit == own_openmp_limit.value_or(settings().openmp_default) ? count : std::min(count, limit);
}

void set_thread_count(int count) {
  settings().count = count;
  omp_set_num_threads(count);
  own_openmp_limit = count;
}

int threads_for(Index cycles) {
  if (cycles < kSmallestParallelWork || inside_task) return 1;
  return static_cast<int>(std::min<Index>(thread_count(), 2 * cycles / kSmallestParallelWork));
}

void run_tasks(Index count, Index cycles, TaskOrder order, TaskFunction function, const void* context) {
  const bool descending = order == TaskOrder::kTurning && !last_descended;
  if (count > 1) last_descended = descending;
  // A team keeps its size whatever the work: GNU OpenMP ends the threads that a smaller one leaves out.
  if (count > 1 && threads_for(cycles) > 1 && !crowding.crowded(Crowding::Clock::now())) {
    run_on_team(thread_count(), count, descending, function, context);
    return;
  }
  const Denormals flushed(Denormals::kFlush);
  for (Index task = 0; task < count; ++task) function(context, descending ? count - 1 - task : task);
}

}  // namespace rl
