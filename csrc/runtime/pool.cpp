#include "runtime/pool.h"

#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <list>
#include <mutex>
#include <new>
#include <vector>

#ifndef _WIN32
#include <pthread.h>
#include <sys/mman.h>
#endif
#ifdef RL_SANITIZE
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(memory, bytes) ((void)(memory), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(memory, bytes) ((void)(memory), (void)(bytes))
#endif

namespace rl {
namespace {

constexpr Index kLine = 64;
constexpr Index kHugePage = Index{2} << 20;
constexpr Index kLargestSmall = Index{32} << 10;   // up to here, sizes are powers of two on free lists
constexpr Index kSmallListBytes = Index{4} << 20;  // what one free list may hold
constexpr Index kSegmentBytes = Index{256} << 20;  // address space; only touched pages take memory
constexpr Index kMostIdle = Index{2} << 30;        // beyond this, empty segments go back to the system
constexpr Index kLargestRequest = Index{1} << 46;
constexpr Index kScratchBytes = Index{16} << 20;  // per thread; more comes from the pool

char* system_allocate(Index bytes, Index alignment) {
  if (bytes < 0 || bytes > kLargestRequest) throw std::bad_alloc();
  // AddressSanitizer aborts where the throwing form would throw.
  void* memory = ::operator new(bytes, std::align_val_t(alignment), std::nothrow);
  if (memory == nullptr) throw std::bad_alloc();
  return static_cast<char*>(memory);
}

char* allocate_huge(Index bytes) {
  char* memory = system_allocate(bytes, kHugePage);
#ifdef MADV_HUGEPAGE
  madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return memory;
}

void system_free(char* memory, Index alignment) { ::operator delete(memory, std::align_val_t(alignment)); }

// With RUSHLIGHT_POISON set, new memory is all NaN, so that tests see output that was never written.
void* hand_out(char* memory, Index bytes) {
  static const bool poison = std::getenv("RUSHLIGHT_POISON") != nullptr;
  ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
  if (poison) std::memset(memory, 0xFF, bytes);
  return memory;
}

// Large buffers are cut from segments, lowest address first, and merge with their neighbours when
// released. So memory serves every size in turn, and the peak is near what is alive at once.
struct Segment {
  char* memory;
  Index bytes;
  std::vector<Range> gaps;  // in order
  Index buffers = 0;

  char* take(Index wanted) {
    gaps.reserve(buffers + 2);  // so that `give_back` never allocates
    const auto gap = std::ranges::find_if(gaps, [&](Range free) { return free.size() >= wanted; });
    if (gap == gaps.end()) return nullptr;
    char* start = memory + gap->begin;
    gap->begin += wanted;
    if (gap->size() == 0) gaps.erase(gap);
    ++buffers;
    return start;
  }

  void give_back(const char* start, Index size) {
    Range freed{start - memory, start - memory + size};
    auto next = std::ranges::lower_bound(gaps, freed.begin, {}, &Range::begin);
    if (next != gaps.end() && next->begin == freed.end) {
      freed.end = next->end;
      next = gaps.erase(next);
    }
    if (next != gaps.begin() && std::prev(next)->end == freed.begin) {
      std::prev(next)->end = freed.end;
    } else {
      gaps.insert(next, freed);
    }
    --buffers;
  }
};

// Stands in the cache line before each buffer.
struct Header {
  Index bytes;       // with this line
  Segment* segment;  // null for a small buffer
  Header* next;      // on a free list
};

class Pool {
 public:
  static Pool& instance() {
    static Pool* const pool = new Pool;  // never destroyed: arrays may outlive static objects
    return *pool;
  }

  Header* acquire(Index bytes) {
    const std::scoped_lock lock(mutex_);
    Header* header = bytes <= kLargestSmall ? small(bytes) : large(round_up(bytes, kLine) + kLine);
    statistics_.in_use += header->bytes;
    statistics_.idle -= header->bytes;
    return header;
  }

  void release(Header* header) {
    const std::scoped_lock lock(mutex_);
    const Index bytes = header->bytes;
    statistics_.in_use -= bytes;
    statistics_.idle += bytes;
    if (Segment* segment = header->segment) {
      segment->give_back(reinterpret_cast<char*>(header), bytes);
      if (segment->buffers == 0 && statistics_.idle > kMostIdle) {
        drop_segments([&](const Segment& each) { return &each == segment; });
      }
    } else if (FreeList& list = list_for(bytes - kLine); list.bytes < kSmallListBytes) {
      header->next = std::exchange(list.first, header);
      list.bytes += bytes;
    } else {
      statistics_.idle -= bytes;
      system_free(reinterpret_cast<char*>(header), kLine);
    }
  }

  PoolStatistics statistics() {
    const std::scoped_lock lock(mutex_);
    return statistics_;
  }

 private:
  struct FreeList {
    Header* first = nullptr;
    Index bytes = 0;
  };

  Pool() {
#ifndef _WIN32
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
#endif
  }

  FreeList& list_for(Index capacity) {
    return lists_[std::countr_zero(static_cast<std::uint64_t>(capacity))];
  }

  char* adopt(char* memory, Index bytes) {
    ASAN_POISON_MEMORY_REGION(memory, bytes);
    ++statistics_.allocations;
    statistics_.idle += bytes;
    return memory;
  }

  static Header* place(char* memory, Index bytes, Segment* segment) {
    ASAN_UNPOISON_MEMORY_REGION(memory, sizeof(Header));
    return new (memory) Header{bytes, segment, nullptr};
  }

  Header* small(Index bytes) {
    const auto capacity = static_cast<Index>(std::bit_ceil<std::uint64_t>(std::max(bytes, kLine)));
    FreeList& list = list_for(capacity);
    if (list.first == nullptr)
      return place(adopt(system_allocate(capacity + kLine, kLine), capacity + kLine), capacity + kLine,
                   nullptr);
    list.bytes -= list.first->bytes;
    return std::exchange(list.first, list.first->next);
  }

  Header* large(Index bytes) {
    for (Segment& segment : segments_) {
      if (char* memory = segment.take(bytes)) return place(memory, bytes, &segment);
    }
    drop_segments([](const Segment& each) { return each.buffers == 0; });  // they are too small
    const Index size = std::max(kSegmentBytes, round_up(bytes, kHugePage));
    Segment& segment = segments_.emplace_back(Segment{adopt(allocate_huge(size), size), size, {{0, size}}});
    return place(segment.take(bytes), bytes, &segment);
  }

  template <class Predicate>
  void drop_segments(Predicate unwanted) {
    segments_.remove_if([&](const Segment& segment) {
      if (!unwanted(segment)) return false;
      statistics_.idle -= segment.bytes;
      system_free(segment.memory, kHugePage);
      return true;
    });
  }

  std::mutex mutex_;
  std::array<FreeList, std::bit_width(std::uint64_t{kLargestSmall})> lists_;
  std::list<Segment> segments_;
  PoolStatistics statistics_;
};

// A thread's scratch is a stack on huge pages, so that a block of work needs few TLB entries.
struct ScratchStack {
  char* memory = allocate_huge(kScratchBytes);
  Index used = 0;

  ScratchStack() { ASAN_POISON_MEMORY_REGION(memory, kScratchBytes); }
  ScratchStack(const ScratchStack&) = delete;
  ScratchStack& operator=(const ScratchStack&) = delete;
  ~ScratchStack() { system_free(memory, kHugePage); }
};

// Made on a thread's first use, where a failure to allocate can be caught.
ScratchStack& own_scratch() {
  thread_local ScratchStack stack;
  return stack;
}

}  // namespace

void* pool_acquire(Index bytes) {
  if (bytes < 0 || bytes > kLargestRequest) throw std::bad_alloc();
  return hand_out(reinterpret_cast<char*>(Pool::instance().acquire(bytes)) + kLine, bytes);
}

void pool_release(void* memory) noexcept {
  if (memory == nullptr) return;
  auto* header = reinterpret_cast<Header*>(static_cast<char*>(memory) - kLine);
  ASAN_POISON_MEMORY_REGION(memory, header->bytes - kLine);
  Pool::instance().release(header);
}

PoolStatistics pool_statistics() { return Pool::instance().statistics(); }

void* scratch_push(Index bytes) {
  ScratchStack& stack = own_scratch();
  if (bytes < 0 || bytes > kScratchBytes - stack.used - 2 * kLine) return pool_acquire(bytes);
  return hand_out(stack.memory + std::exchange(stack.used, stack.used + round_up(bytes, kLine) + kLine),
                  bytes);
}

void scratch_pop(void* memory) noexcept {
  ScratchStack& stack = own_scratch();
  const auto offset =
      reinterpret_cast<std::uintptr_t>(memory) - reinterpret_cast<std::uintptr_t>(stack.memory);
  if (offset >= kScratchBytes) {
    pool_release(memory);
    return;
  }
  ASAN_POISON_MEMORY_REGION(memory, stack.used - offset);
  stack.used = static_cast<Index>(offset);
}

}  // namespace rl
