// Memory for results and for work in progress. All of it starts on a cache line.
#pragma once

#include <utility>

#include "runtime/views.h"

namespace rl {

// Throws std::bad_alloc. Memory that is released is handed out again, so that a steady loop neither
// allocates nor faults pages.
void* pool_acquire(Index bytes);
void pool_release(void* memory) noexcept;

struct PoolStatistics {
  Index allocations = 0;  // from the system, so far
  Index in_use = 0;       // bytes
  Index idle = 0;
};
PoolStatistics pool_statistics();

// Floats from the pool, which threads may share.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index floats) : data_(static_cast<float*>(pool_acquire(floats * Index{sizeof(float)}))) {}
  Buffer(Buffer&& other) noexcept : data_(std::exchange(other.data_, nullptr)) {}
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(data_, other.data_);
    return *this;
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { pool_release(data_); }
  [[nodiscard]] float* data() const { return data_; }

 private:
  float* data_ = nullptr;
};

void* scratch_push(Index bytes);
void scratch_pop(void* memory) noexcept;

// Memory for one scope on one thread. A thread gets the same memory every time, so it stays in that
// core's cache.
template <class T = float>
class Scratch {
 public:
  explicit Scratch(Index count) : data_(static_cast<T*>(scratch_push(count * Index{sizeof(T)}))) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { scratch_pop(data_); }
  [[nodiscard]] T* data() const { return data_; }
  T& operator[](Index i) const { return data_[i]; }

 private:
  T* data_;
};

}  // namespace rl
