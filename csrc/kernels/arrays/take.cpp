// Reading an array at given positions along one axis.
#include <atomic>

#include "kernels/arrays/elements.h"
#include "kernels/entries.h"
#include "kernels/tuning.h"
#include "runtime/parallel.h"

namespace rl::RL_ISA {
namespace {

// Calls `move(source offset, result offset, count)` for these of the result's (outer x count) rows.
// False if an index is out of range; the last position then stands in for it.
template <class Move>
RL_INLINE bool for_each_pick(const Take args, Range rows, Range columns, Move move) {
  constexpr std::integral_constant<Index, 1> kOne;
  const Lines lines = args.lines;
  const Index wrap = args.wraps ? lines.length : 0;
  bool inside = true;
  const auto position = [&](Index i) {
    Index index = args.indices[i];
    if (static_cast<std::uint64_t>(index) >= static_cast<std::uint64_t>(lines.length)) [[unlikely]] {
      const bool wraps = index < 0 && index >= -wrap;
      inside = inside && wraps;
      index = lines.length + (wraps ? index : -1);
    }
    return index;
  };
  // Calls `visit(first position of the line, k, row)`.
  const auto for_each_row = [&](auto visit) {
    Index line = rows.begin / args.count * lines.length;
    Index k = rows.begin % args.count;
    for (Index row = rows.begin; row < rows.end; ++row) {
      visit(line, k, row);
      const bool ends = ++k == args.count;
      k = ends ? 0 : k;
      line += ends ? lines.length : 0;
    }
  };
  if (lines.inner == 1 && args.count == 1 && !args.shared_indices) {
    for (Index row = rows.begin; row < rows.end; ++row) move(row * lines.length + position(row), row, kOne);
  } else if (lines.inner == 1) {
    for_each_row([&](Index line, Index k, Index row) {
      move(line + position(args.shared_indices ? k : row), row, kOne);
    });
  } else if (args.shared_indices) {
    for_each_row([&](Index line, Index k, Index row) {
      move((line + position(k)) * lines.inner + columns.begin, row * lines.inner + columns.begin,
           columns.size());
    });
  } else {
    for_each_row([&](Index line, Index, Index row) {
      for (Index i = columns.begin; i < columns.end; ++i)
        move((line + position(row * lines.inner + i)) * lines.inner + i, row * lines.inner + i, kOne);
    });
  }
  return inside;
}

Index take_cycles(const Take& args) {
  const Index rows = args.lines.outer * args.count;
  return args.shared_indices ? rows * kStreamCycles + stream_cycles(rows * args.lines.inner)
                             : rows * args.lines.inner * kStreamCycles;
}

}  // namespace

bool take(const Take& args, const void* source, void* result) {
  const Index inner = args.lines.inner;
  if (inner == 0) return true;
  const Pieces rows = Pieces::of(args.lines.outer * args.count, kSpan / (inner + kStreamCycles));
  std::atomic<bool> inside = true;
  with_size(args.element_size, [&]<class T>(T) {
    parallel_for(rows.count(), take_cycles(args), [&](Index task) RL_FLATTEN {
      const auto move = [from = static_cast<const T*>(source), to = static_cast<T*>(result)](
                            Index at, Index into, auto count) {
        copy_rows(reinterpret_cast<const char*>(from + at), 0, reinterpret_cast<char*>(to + into), 0, 1,
                  count * Index{sizeof(T)});
      };
      if (!for_each_pick(args, rows[task], {0, inner}, move)) inside = false;
    });
  });
  return inside;
}

bool take_backward(const Take& args, const float* grad, float* source_grad) {
  if (args.count * args.lines.inner == 0) return true;
  // A position may come twice, so no two tasks share a line.
  const Index threads = threads_for(take_cycles(args));
  const Pieces lines = Pieces::into(args.lines.outer, threads);
  const Pieces columns =
      Pieces::into(args.lines.inner, threads / std::max<Index>(lines.count(), 1), 4 * kMostLanes);
  std::atomic<bool> inside = true;
  parallel_for(lines.count() * columns.count(), take_cycles(args), [&](Index task) RL_FLATTEN {
    const Denormals kept(Denormals::kKeep);
    const Range own = lines[task / columns.count()];
    const auto add = [=](Index at, Index from, auto count) {
      for (Index i = 0; i < count; ++i) source_grad[at + i] += grad[from + i];
    };
    if (!for_each_pick(args, {own.begin * args.count, own.end * args.count}, columns[task % columns.count()],
                       add))
      inside = false;
  });
  return inside;
}

}  // namespace rl::RL_ISA
