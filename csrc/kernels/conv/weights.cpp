// From PyTorch's (O, C, KH, KW) to packed panels.
#include <atomic>

#include "kernels/conv/correlation.h"
#include "kernels/transpose.h"

namespace rl::RL_ISA {

Buffer pack_weights(const float* weight, const Wiring& wiring, std::span<const Index> tap_order,
                    bool backward) {
  const auto taps = static_cast<Index>(tap_order.size());
  const Index inputs = wiring.inputs;
  const Panels panels{taps * inputs, wiring.outputs};
  Buffer packed(wiring.groups * panels.size() + 1);
  std::atomic<bool> tame = true;
  const Pieces pieces = Pieces::of(inputs, kSpan / (taps * kPanel), kLanes);
  // The packed row of each (input, tap) of a piece, in the weight's own order.
  const Index piece_size = std::min(pieces.size, inputs);
  const Scratch<Index> rows(piece_size * taps);
  for (Index input = 0; input < piece_size; ++input) {
    for (Index tap = 0; tap < taps; ++tap) rows[input * taps + tap] = tap_order[tap] * inputs + input;
  }
  const Index per_group = panels.count() * pieces.count();
  parallel_for(wiring.groups * per_group, 2 * stream_cycles(wiring.groups * panels.size()), [&](Index task) {
    const Index group = task / per_group;
    const Index panel = task % per_group / pieces.count();
    const Range piece = pieces[task % pieces.count()];
    const Range outputs = panels.range(panel);
    const Index step = panels.step(panel);
    const float* from = weight + group * wiring.outputs * inputs * taps;
    float* to = packed.data() + group * panels.size() + panels.offset(panel, piece.begin);
    const auto put_at = [=](const Index* row_of) {
      return [=](Index k, Index n, Vec values, auto) { store(to + row_of[k] * step + n, values); };
    };
    if (!backward || wiring.depthwise) {
      const Matrix all{from, wiring.outputs, inputs * taps, inputs * taps};
      read_transposed(all.part(outputs, {piece.begin * taps, piece.end * taps}), put_at(rows.data()));
    } else if (taps == 1) {
      pack_panel(Matrix{from, inputs, wiring.outputs, wiring.outputs}.part(piece, outputs), to);
    } else {
      for (Index i = 0; i < piece.size(); ++i) {
        const Matrix filter{from + (piece.begin + i) * wiring.outputs * taps, wiring.outputs, taps, taps};
        read_transposed(filter.part(outputs, {0, taps}), put_at(rows.data() + i * taps));
      }
    }
    for (Index tap = 0; tap < taps && taps > 1; ++tap) {
      if (!(largest_magnitude(to + tap_order[tap] * inputs * step, piece.size() * step) < kLargestSafe))
        tame = false;
    }
  });
  packed.data()[wiring.groups * panels.size()] = tame ? 1 : 0;
  return packed;
}

}  // namespace rl::RL_ISA
