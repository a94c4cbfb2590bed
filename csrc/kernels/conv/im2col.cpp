// The general convolution: im2col + GEMM. The patch matrix is never written. Its element (pixel, tap)
// lies at a pixel's offset plus a tap's, so it is two tables; the weight's gradient swaps them.
#include "kernels/conv/correlation.h"

namespace rl::RL_ISA {
namespace {

// The patch matrices of all blocks of an output, over `channels` of the source's channels.
class Patches {
 public:
  Patches(const Source& source, const Wiring& wiring, const Images& output, const Block& largest,
          Index channels)
      : source_(source),
        largest_(source.footprint(largest)),
        channels_(channels),
        staged_(needs_stage(source, wiring, output)),
        layout_(staged_ ? Stage::layout(largest_, channels) : source.images),
        pixels_(largest.size()) {
    Index* pixel = pixels_.data();
    largest.for_each([&](Index image, Index row, Index column) {
      *pixel++ = layout_.offset(image, row * source.rows.stride, column * source.columns.stride);
    });
  }

  [[nodiscard]] const Index* pixels() const { return pixels_.data(); }

  // offsets: (KH, KW, channels)
  void list_taps(Index* offsets, Index channels) const {
    for (Index i = 0; i < source_.rows.kernel; ++i) {
      for (Index j = 0; j < source_.columns.kernel; ++j) {
        const Index tap = layout_.offset(0, i * source_.rows.dilation, j * source_.columns.dilation);
        for (Index c = 0; c < channels; ++c) *offsets++ = tap + c;
      }
    }
  }

  [[nodiscard]] Stage make_stage() const { return {staged_ ? largest_ : Block{}, channels_}; }

  // What the offsets count from, for this block of output pixels.
  const float* origin(Stage& stage, const Block& block, Index first_channel) const {
    const Block pixels = source_.footprint(block);
    if (!staged_)
      return source_.images.at(pixels.images.begin, pixels.rows.begin, pixels.columns.begin) + first_channel;
    stage.load(source_, pixels, first_channel);
    return stage.images().data;
  }

 private:
  static bool needs_stage(const Source& source, const Wiring& wiring, const Images& output) {
    const Block all = source.footprint({{}, {0, output.height}, {0, output.width}});
    const bool padded = all.rows.begin < 0 || all.columns.begin < 0 || all.rows.end > source.images.height ||
                        all.columns.end > source.images.width;
    return padded || !source.before.empty() || (wiring.depthwise && wiring.outputs % kLanes != 0);
  }

  const Source& source_;
  Block largest_;
  Index channels_;
  bool staged_;
  Images layout_;
  Scratch<Index> pixels_;
};

Index cycles(const Source& source, const Wiring& wiring, const Images& result) {
  const Index vectors = result.pixels() * wiring.groups * ceil_div(wiring.outputs, kLanes);
  return vectors * (source.taps() * wiring.inputs + 2 * kStreamCycles) / 2 +
         stream_cycles(source.images.size());
}

void correlate(const Correlation& job) {
  const Source& source = job.source;
  const Wiring& wiring = job.wiring;
  const Panels& panels = job.weights.panels;
  const Index depth = source.taps() * wiring.inputs;
  const Blocks blocks = direct_blocks(source, job.result, source.images.channels, job.result.channels,
                                      depth * job.result.channels);
  const Block largest = blocks[0];
  const Patches patches(source, wiring, job.result, largest, source.images.channels);
  const Scratch<Index> steps(depth);
  patches.list_taps(steps.data(), wiring.inputs);
  const Scratch<Index> result_rows(largest.size());
  Index* result_row = result_rows.data();
  largest.for_each(
      [&](Index image, Index row, Index column) { *result_row++ = job.result.offset(image, row, column); });
  const Pieces depths = Pieces::of(depth, kPanelDepth);

  for_each_block(
      job, blocks, cycles(source, wiring, job.result), std::identity{}, [&](Index number, Range all_panels) {
        const Block block = blocks[number];
        Stage stage = patches.make_stage();
        const float* origin = patches.origin(stage, block, 0);
        const Index corner = job.result.offset(block.images.begin, block.rows.begin, block.columns.begin);
        Product product{.rows = block.size(),
                        .a_rows = patches.pixels(),
                        .lanewise = wiring.depthwise,
                        .c_rows = result_rows.data()};
        const Index tiles = register_tiles(block.size(), 1) * all_panels.size() * depths.count();
        auto ahead = next_block_ahead(job, blocks.after(number), tiles);
        product.ahead = &ahead;
        for (Index i = all_panels.begin; i < all_panels.end; ++i) {
          const Index group = i / panels.count();
          const Index panel = i % panels.count();
          const Index column = group * wiring.outputs + panels.range(panel).begin;
          product.columns = panels.range(panel).size();
          product.a = origin + (wiring.depthwise ? column : group * wiring.inputs);
          product.b_step = panels.step(panel);
          product.c = job.result.data + corner + column;
          for (Index piece = 0; piece < depths.count(); ++piece) {
            const Range part = depths[piece];
            product.depth = part.size();
            product.a_steps = steps.data() + part.begin;
            product.b = job.weights.at(group, panel, part.begin);
            product.accumulate = job.accumulate || piece > 0;
            product.epilogue = part.end == depth ? job.epilogue.at(corner + column, column) : Epilogue{};
            multiply(product);
          }
        }
      });
}

Blocks gradient_blocks(const WeightGradient& job, Index inputs, Index outputs) {
  return direct_blocks(job.source, job.grad, job.wiring.depthwise ? outputs : inputs, outputs,
                       job.source.taps() * inputs * outputs);
}

bool gradient_share(const WeightGradient& job, const Blocks& blocks, const GradientShare& share) {
  const Wiring& wiring = job.wiring;
  const Images& grad = job.grad;
  const Range channels = wiring.depthwise ? share.outputs : share.inputs;
  const Index first_output = share.group * wiring.outputs + share.outputs.begin;
  const Index taps = job.source.taps();
  const Index rows = share.inputs.size() * taps;
  const Block largest = blocks[0];
  const Patches patches(job.source, wiring, grad, largest, channels.size());
  // Rows go tap by tap, so that a tile reads adjacent channels; the result has them channel by channel.
  const Scratch<Index> tap_rows(rows);
  const Scratch<Index> result_rows(rows);
  patches.list_taps(tap_rows.data(), share.inputs.size());
  for (Index tap = 0, row = 0; tap < taps; ++tap) {
    for (Index c = 0; c < share.inputs.size(); ++c) result_rows[row++] = (c * taps + tap) * share.row_stride;
  }
  const Pieces panels = panel_columns(share.outputs.size());
  Stage stage = patches.make_stage();
  const Scratch<> own_panel(std::min(largest.size(), kPanelDepth) * kPanel);
  Product product{
      .rows = rows, .a_rows = tap_rows.data(), .lanewise = wiring.depthwise, .c_rows = result_rows.data()};
  for (Index i = share.blocks.begin; i < share.blocks.end; ++i) {
    const Block block = blocks[i];
    const float* origin = patches.origin(stage, block, share.group * wiring.inputs + channels.begin);
    const Matrix block_grad{grad.at(block.images.begin, block.rows.begin, block.columns.begin) + first_output,
                            block.size(), share.outputs.size(), grad.channels};
    const Pieces depths = Pieces::of(block.size(), kPanelDepth);
    const Index tiles = register_tiles(rows, share.outputs.size()) * depths.count();
    std::array ahead = {lookahead(job.source.images, job.source.footprint(blocks.after(i)), tiles),
                        lookahead(grad, blocks.after(i), tiles)};
    product.ahead = &ahead;
    for (Index piece = 0; piece < depths.count(); ++piece) {
      const Range pixels = depths[piece];
      product.depth = pixels.size();
      product.a_steps = patches.pixels() + pixels.begin;
      for (Index column = 0; column < panels.total; column += panels.size) {
        const Matrix b = block_grad.part(pixels, {column, std::min(column + panels.size, panels.total)});
        product.columns = b.columns;
        product.a = origin + (wiring.depthwise ? column : 0);
        product.b = b.data;
        product.b_step = b.row_stride;
        const Index step = round_up(b.columns, kLanes);
        const bool reads_past_end = b.at(b.rows - 1, step) > grad.data + grad.size();
        if (reads_past_end || (b.row_stride > 2 * kPanel && rows > kUnpackedRows)) {
          pack_panel(b, own_panel.data());
          product.b = own_panel.data();
          product.b_step = step;
        }
        product.c = share.result + column;
        multiply(product);
      }
      product.accumulate = true;
    }
  }
  return true;
}

}  // namespace

constinit const Algorithm kIm2col = {cycles, correlate, gradient_blocks, gradient_share};

}  // namespace rl::RL_ISA
