// The only use of threads.
#pragma once

#include <cstdint>

#include "runtime/views.h"

namespace rl {

int thread_count();
void set_thread_count(int count);

// Work of fewer estimated cycles stays on the calling thread, since waking another costs about this.
constexpr Index kSmallestParallelWork = 20'000;

// How many threads `parallel_for` would use for this much work. It may decide how *outputs* are
// shared out, but never how a sum is cut: that would change bits with the thread count.
int threads_for(Index cycles);

using TaskFunction = void (*)(const void* context, Index task);
enum class TaskOrder : std::uint8_t { kAscending, kTurning };
void run_tasks(Index count, Index cycles, TaskOrder order, TaskFunction function, const void* context);

// Calls `task(i)` for each i in [0, count), with denormals flushed to zero. `cycles` estimates the
// whole. Threads start on consecutive shares and then help each other, so a core meets the same part
// of a batch in layer after layer. A nested call runs serially; the first exception is rethrown.
template <TaskOrder Order = TaskOrder::kAscending, class Task>
void parallel_for(Index count, Index cycles, const Task& task) {
  run_tasks(
      count, cycles, Order, [](const void* context, Index i) { (*static_cast<const Task*>(context))(i); },
      &task);
}

// The same for a pass that is bound by memory. Each thread goes through its share against the direction
// of the pass before, whose end is still in its cache.
template <class Task>
void parallel_pass(Index count, Index cycles, const Task& task) {
  parallel_for<TaskOrder::kTurning>(count, cycles, task);
}

// Denormals are up to a hundred times slower, and too small to matter to training, so layers flush
// them to zero. The earlier floating-point mode comes back at the end of the scope.
class Denormals {
 public:
  enum Mode : std::uint8_t { kFlush, kKeep };

  explicit Denormals(Mode mode);
  Denormals(const Denormals&) = delete;
  Denormals& operator=(const Denormals&) = delete;
  ~Denormals();

 private:
  std::uint64_t outer_;
  std::uint64_t inner_;
};

}  // namespace rl
