// Winograd convolution: a block of tiles goes through the input transform, one small GEMM per
// interpolation point and the output transform while it is in cache.
#include <numeric>
#include <utility>

#include "kernels/conv/winograd_tiles.h"

namespace rl::RL_ISA {
namespace {

// How many parts, from the first on, count in each plane. At infinity a kernel's value is its last tap,
// which the last parts may lack.
class LiveParts {
 public:
  LiveParts(const Tiling& tiling, const Source& source) {
    const auto live = [](const KernelParts& parts, bool at_infinity) {
      Index count = parts.count();
      while (at_infinity && count > 1 && parts.tap(count - 1, parts.taps - 1) >= parts.axis.kernel) --count;
      return count;
    };
    const KernelParts down = tiling.down(source);
    const KernelParts across = tiling.across(source);
    const std::array rows = {live(down, false), live(down, true)};
    const std::array columns = {live(across, false), live(across, true)};
    Index plane = 0;
    for (Index i = 0; i < tiling.outputs_down + tiling.taps_down - 1; ++i) {
      for (Index j = 0; j < tiling.outputs_across + tiling.taps_across - 1; ++j) {
        counts_[plane++] = (rows[i == tiling.infinity_down ? 1 : 0] - 1) * across.count() +
                           columns[j == tiling.infinity_across ? 1 : 0];
      }
    }
  }
  Index operator[](Index plane) const { return counts_[plane]; }
  [[nodiscard]] Index total() const { return std::accumulate(counts_.begin(), counts_.end(), Index{0}); }

 private:
  std::array<Index, kMostPlanes> counts_{};
};

// All of an output, in cells.
Block cells_of(const Tiling& tiling, Spacing spacing, const Images& output) {
  return {{0, output.count},
          {0, ceil_div(output.height, tiling.outputs_down * spacing.down)},
          {0, ceil_div(output.width, tiling.outputs_across * spacing.across)}};
}

Blocks tile_blocks(const Tiling& tiling, Spacing spacing, const Images& output, Index depth, Index outputs,
                   Index live_outputs) {
  const Index floats_per_cell = spacing.tiles(1) * tiling.planes() * (depth + live_outputs);
  const bool weights_stay_in_cache = tiling.planes() * depth * outputs <= kCachedFloats;
  // Large weights on few tiles are better shared out than the tiles are.
  const Block cells = cells_of(tiling, spacing, output);
  const Index tiles = spacing.tiles(cells.size());
  const Index fewest = weights_stay_in_cache
                           ? kFewestCachedTiles
                           : (tiles <= 2 * kFewestTiles && outputs >= 4 * kPanel ? tiles : kFewestTiles);
  return {output.count, cells.rows.size(), cells.columns.size(), kWinogradBlockFloats / floats_per_cell,
          ceil_div(fewest, spacing.tiles(1))};
}

Block output_pixels(const Tiling& tiling, Spacing spacing, const Block& tiles) {
  const auto times = [](Range range, Index side) { return Range{range.begin * side, range.end * side}; };
  return {tiles.images, times(tiles.rows, tiling.outputs_down * spacing.down),
          times(tiles.columns, tiling.outputs_across * spacing.across)};
}

// Whole tiles, with the kernel filled up to whole pieces.
Block input_pixels(const Tiling& tiling, Source source, const Block& tiles) {
  const Spacing spacing(source);
  source.rows.dilation = spacing.down;
  source.columns.dilation = spacing.across;
  source.rows.kernel = round_up(source.rows.kernel, tiling.taps_down * source.rows.stride);
  source.columns.kernel = round_up(source.columns.kernel, tiling.taps_across * source.columns.stride);
  return source.footprint(output_pixels(tiling, spacing, tiles));
}

// One thread's room for the input of a block, staged and transformed.
class TransformedInput {
 public:
  TransformedInput(const Tiling& tiling, const Source& source, const Block& largest, Index channels)
      : tiling_(tiling),
        source_(source),
        stage_(input_pixels(tiling, source, largest), channels),
        layout_(Planes::layout(Spacing(source).tiles(largest.size()), tiling.parts(source) * channels)),
        memory_((tiling.planes() + 1) * layout_.plane_stride) {}

  // False if the values need direct convolution.
  bool load(const Block& tiles, Index first_channel, Index output_width, float range) {
    const Block pixels = input_pixels(tiling_, source_, tiles);
    stage_.load(source_, pixels, first_channel);
    if (!stage_.is_tame(source_, pixels, output_width, range)) return false;
    tiling_.transform_input(source_, stage_.images(), tiles, planes());
    return true;
  }

  // There is a spare one at -1.
  [[nodiscard]] Planes planes() const { return layout_.on(memory_.data() + layout_.plane_stride); }

 private:
  const Tiling& tiling_;
  const Source& source_;
  Stage stage_;
  Planes layout_;
  Scratch<> memory_;
};

Index cycles(const Tiling& tiling, const Source& source, const Wiring& wiring, const Images& result) {
  const auto fits = [](const Axis& axis, Index taps) {
    return axis.stride <= (axis.dilation == 1 || axis.kernel == 1 ? 2 : 1) &&
           ceil_div(axis.kernel, axis.stride) >= taps && (taps > 1 || axis.kernel <= axis.stride);
  };
  if (wiring.groups > 1 || wiring.depthwise || !fits(source.rows, tiling.taps_down) ||
      !fits(source.columns, tiling.taps_across))
    return 0;
  const Spacing spacing(source);
  if (spacing.tiles(1) > kLargestCell / tiling.planes()) return 0;
  const bool in_pieces = tiling.down(source).pieces * tiling.across(source).pieces > 1;
  if (in_pieces && tiling.parts(source) * std::max(wiring.inputs, kLanes) > kDeepestPieces) return 0;
  const Index weight_vectors = tiling.parts(source) * wiring.inputs * ceil_div(wiring.outputs, kLanes);
  const Index run = source.columns.stride * wiring.inputs;
  const Index input_vectors = tiling.parts(source) / source.columns.stride * ceil_div(run, kLanes) *
                              (run % kLanes == 0 ? 5 : 9) / 4;  // unaligned ones cost more
  // Transformed weights that outgrow the cache cost a pass over memory, which also eats what
  // skipped parts save.
  const bool streamed = tiling.planes() * weight_vectors * kLanes > 32 * kCachedFloats;
  const Index products =
      tiling.parts(source) == 1 || streamed
          ? weight_vectors
          : weight_vectors * LiveParts(tiling, source).total() / (tiling.parts(source) * tiling.planes());
  // Pieces read the same pixels, so all but the first find them in the nearest cache.
  const Index per_tile =
      products * 17 / 32 +
      (input_vectors / (in_pieces ? 2 : 1) + ceil_div(wiring.outputs, kLanes)) * kStreamCycles;
  return tiling.planes() * (spacing.tiles(cells_of(tiling, spacing, result).size()) * per_tile +
                            weight_vectors * (streamed ? 2 * kStreamCycles : 1)) +
         stream_cycles(source.images.size() + result.size());
}

// The same job on some output pixels only, by the general path.
void correlate_directly(Correlation job, const Block& pixels) {
  const Index corner = job.result.offset(pixels.images.begin, pixels.rows.begin, pixels.columns.begin);
  job.source.images = job.source.images.part(pixels.images);
  job.source.rows.padding -= pixels.rows.begin * job.source.rows.stride;
  job.source.columns.padding -= pixels.columns.begin * job.source.columns.stride;
  job.result.data += corner;
  job.result.count = pixels.images.size();
  job.result.height = pixels.rows.size();
  job.result.width = pixels.columns.size();
  job.epilogue = job.epilogue.at(corner, 0);
  job.moments = nullptr;
  kIm2col.correlate(job);
}

void correlate(const Tiling& tiling, const Correlation& job) {
  const Panels& panels = job.weights.panels;
  const Index inputs = job.wiring.inputs;
  const Index depth = tiling.parts(job.source) * inputs;
  const Spacing spacing(job.source);
  const Blocks blocks = tile_blocks(tiling, spacing, job.result, depth, panels.columns, panels.step(0));
  const Block largest = blocks[0];
  const Index most_tiles = spacing.tiles(largest.size());

  const auto weight_layout = [&](Index panel) { return Planes::layout(depth, panels.step(panel)); };
  const Index panel_floats = tiling.planes() * weight_layout(0).plane_stride;
  const auto transform_all = [&] {
    Buffer all(panels.count() * panel_floats);
    const Pieces pieces = Pieces::of(inputs, kLanes);
    parallel_for(panels.count() * pieces.count(), stream_cycles(panels.count() * panel_floats),
                 [&](Index task) {
                   const Index panel = task / pieces.count();
                   tiling.transform_weights(job, panel, pieces[task % pieces.count()],
                                            weight_layout(panel).on(all.data() + panel * panel_floats));
                 });
    return all;
  };
  // With hardly more than one block, each panel of weights is transformed just before its use instead.
  const Buffer shared = job.forms == nullptr && blocks.count() > 2 ? transform_all() : Buffer();
  const float* transformed =
      job.forms != nullptr ? job.forms->get(1 + static_cast<int>(&tiling - kTilings.data()), transform_all)
                           : shared.data();

  const Planes product_layout = Planes::layout(most_tiles, panels.step(0));
  const EvenOffsets input_rows(most_tiles, round_up(depth, kLanes));
  const EvenOffsets input_steps(depth, 1);
  const LiveParts live(tiling, job.source);
  const EvenOffsets product_rows(most_tiles, product_layout.row_stride);
  const auto pixels_of = [&](const Block& tiles) {
    Block pixels = output_pixels(tiling, spacing, tiles);
    pixels.rows.end = std::min(pixels.rows.end, job.result.height);
    pixels.columns.end = std::min(pixels.columns.end, job.result.width);
    return pixels;
  };
  for_each_block(
      job, blocks, cycles(tiling, job.source, job.wiring, job.result), pixels_of,
      [&](Index number, Range own_panels) {
        const Block tiles = blocks[number];
        TransformedInput input(tiling, job.source, largest, inputs);
        if (!input.load(tiles, 0, job.result.width, job.range)) {
          if (own_panels.begin == 0) correlate_directly(job, pixels_of(tiles));
          return;
        }
        // Where the input is read only once, each plane of products replaces the input's plane before it,
        // which is still in the nearest cache.
        const bool in_place =
            panels.count() == 1 && product_layout.plane_stride <= input.planes().plane_stride;
        const Scratch<> product_memory(in_place ? 0 : tiling.planes() * product_layout.plane_stride);
        const Scratch<> own_weights(transformed == nullptr ? panel_floats : 0);
        const Planes products =
            in_place ? Planes{input.planes().at(-1), product_layout.row_stride, input.planes().plane_stride}
                     : product_layout.on(product_memory.data());
        Product product{.rows = spacing.tiles(tiles.size()),
                        .a_rows = input_rows.data(),
                        .a_steps = input_steps.data(),
                        .c_rows = product_rows.data()};
        const Index steps = tiling.planes() * register_tiles(product.rows, 1);
        std::array ahead = {
            lookahead(job.result, pixels_of(tiles), steps),
            lookahead(job.source.images, input_pixels(tiling, job.source, blocks.after(number)),
                      steps * own_panels.size())};
        if (job.result.size() > kCachedFloats) product.ahead = &ahead;
        for (Index panel = own_panels.begin; panel < own_panels.end; ++panel) {
          const Planes weights = weight_layout(panel).on(own_weights.data());
          if (transformed == nullptr) tiling.transform_weights(job, panel, {0, inputs}, weights);
          const float* first_plane =
              transformed != nullptr ? transformed + panel * panel_floats : weights.data;
          product.columns = product.b_step = weights.row_stride;
          for (Index plane = 0; plane < tiling.planes(); ++plane) {
            product.depth = live[plane] * inputs;
            product.a = input.planes().at(plane);
            product.b = first_plane + plane * weights.plane_stride;
            product.c = products.at(plane);
            multiply(product);
          }
          tiling.transform_output(job, products, tiles, panels.range(panel));
        }
      });
}

Blocks gradient_blocks(const Tiling& tiling, const WeightGradient& job, Index inputs, Index outputs) {
  return tile_blocks(tiling, Spacing(job.source), job.grad, tiling.parts(job.source) * inputs, outputs,
                     outputs);
}

bool all_finite(const GradientShare& share, Index rows) {
  Mask broken(false);
  for (Index row = 0; row < rows; ++row) {
    for_each_vector(share.outputs.size(), [&](Index c, auto) {
      broken = broken | xsimd::isnan(load(share.result + row * share.row_stride + c) * 0.0F);
    });
  }
  return xsimd::none(broken);
}

bool gradient_share(const Tiling& tiling, const WeightGradient& job, const Blocks& blocks,
                    const GradientShare& share) {
  const Block largest = blocks[0];
  const Spacing spacing(job.source);
  const Index most_tiles = spacing.tiles(largest.size());
  const Index rows = tiling.parts(job.source) * share.inputs.size();
  const Planes grad_layout = Planes::layout(most_tiles, share.outputs.size());
  const Planes sum_layout = Planes::layout(rows, share.outputs.size());
  TransformedInput input(tiling, job.source, largest, share.inputs.size());
  const Scratch<> grad_memory(tiling.planes() * grad_layout.plane_stride);
  const Scratch<> sum_memory(tiling.planes() * sum_layout.plane_stride);
  const Planes grads = grad_layout.on(grad_memory.data());
  const Planes sums = sum_layout.on(sum_memory.data());
  const EvenOffsets input_rows(rows, 1);
  const EvenOffsets input_steps(most_tiles, input.planes().row_stride);
  const Pieces panels = panel_columns(sums.row_stride);
  const EvenOffsets sum_rows(rows, sums.row_stride);
  const LiveParts live(tiling, job.source);  // the sums that this leaves out belong to no tap
  Product product{.a_rows = input_rows.data(),
                  .a_steps = input_steps.data(),
                  .b_step = grads.row_stride,
                  .c_rows = sum_rows.data()};
  for (Index i = share.blocks.begin; i < share.blocks.end; ++i) {
    const Block tiles = blocks[i];
    if (!input.load(tiles, share.inputs.begin, job.grad.width, kGradientRange)) return false;
    tiling.transform_output_grad(job, tiles, share.outputs, grads);
    product.depth = spacing.tiles(tiles.size());
    const Index steps = tiling.planes() * register_tiles(rows, sums.row_stride);
    std::array ahead = {
        lookahead(job.source.images, input_pixels(tiling, job.source, blocks.after(i)), steps),
        lookahead(job.grad, output_pixels(tiling, spacing, blocks.after(i)), steps)};
    product.ahead = &ahead;
    for (Index plane = 0; plane < tiling.planes(); ++plane) {
      product.rows = live[plane] * share.inputs.size();
      product.a = input.planes().at(plane);
      for (Index column = 0; column < panels.total; column += panels.size) {
        product.columns = std::min(panels.size, panels.total - column);
        product.b = grads.at(plane) + column;
        product.c = sums.at(plane) + column;
        multiply(product);
      }
    }
    product.accumulate = true;
  }
  tiling.transform_weight_grad(job.source, sums, share);
  return all_finite(share, share.inputs.size() * job.source.taps());
}

template <std::size_t Which>
constexpr Algorithm kVariant = {
    [](const Source& source, const Wiring& wiring, const Images& result) {
      return cycles(kTilings[Which], source, wiring, result);
    },
    [](const Correlation& job) { correlate(kTilings[Which], job); },
    [](const WeightGradient& job, Index inputs, Index outputs) {
      return gradient_blocks(kTilings[Which], job, inputs, outputs);
    },
    [](const WeightGradient& job, const Blocks& blocks, const GradientShare& share) {
      return gradient_share(kTilings[Which], job, blocks, share);
    },
    [](const Source& source) { return kTilings[Which].parts(source); },
};

}  // namespace

std::span<const Algorithm> winograd_algorithms() {
  static_assert(2 + kTilingCount <= WeightForms::kCount);  // the first is packed, and the last col2im's
  static constexpr auto kAll = []<std::size_t... Which>(std::index_sequence<Which...>) {
    return std::array{kVariant<Which>...};
  }(std::make_index_sequence<kTilingCount>{});
  return kAll;
}

}  // namespace rl::RL_ISA
