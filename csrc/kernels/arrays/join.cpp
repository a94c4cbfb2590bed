#include <algorithm>

#include "kernels/arrays/elements.h"
#include "kernels/entries.h"
#include "kernels/tuning.h"
#include "runtime/parallel.h"

namespace rl::RL_ISA {

// A task takes all parts of some rows, so the result is written in one pass however thin they are.
void join(const Join& args) {
  constexpr Index kFloat = sizeof(float);
  const Index width = args.parts.back().columns.end;
  if (width == 0) return;
  const Index span = pass_span(args.rows * width / kFloat) * kFloat;
  const Pieces columns = Pieces::of(width, span, kMostLanes * kFloat);
  const Pieces rows = Pieces::of(args.rows, span / width);
  const Index cycles = args.rows * (pass_cycles(width) / kFloat + kStreamCycles * std::ssize(args.parts));
  parallel_pass(rows.count() * columns.count(), cycles, [&](Index task) RL_FLATTEN {
    const Range column = columns[task % columns.count()];
    const Range own = rows[task / columns.count()];
    const auto first = std::ranges::partition_point(
        args.parts, [&](const Join::Part& part) { return part.columns.end <= column.begin; });
    const Pieces strips = Pieces::of(own.size(), kSpan / 2 / width);  // which stay in the level-1 cache
    for (Index top = own.begin; top < own.end; top += strips.size) {
      for (auto part = first; part != args.parts.end() && part->columns.begin < column.end; ++part) {
        const Range all = part->columns;
        const Range bytes{std::max(all.begin, column.begin), std::min(all.end, column.end)};
        if (bytes.size() == 0) continue;
        copy_rows(part->data + top * all.size() + bytes.begin - all.begin, all.size(),
                  args.result + top * width + bytes.begin, width, std::min(strips.size, own.end - top),
                  bytes.size());
      }
    }
  });
}

}  // namespace rl::RL_ISA
