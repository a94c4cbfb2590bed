// Depthwise convolution with a narrow kernel. Through the GEMM it would load once per multiply-add.
// Here a run of outputs shares the loads of a row, and borders are skipped instead of staged.
#include <utility>

#include "kernels/conv/correlation.h"

namespace rl::RL_ISA {
namespace {

constexpr int kRun = 6;  // with a row of weights and an input, this fills no register file

// One block of output pixels. `input` holds the block's images, with `top` and `left` its first window's
// corner.
struct Job {
  const Correlation& job;
  Images input;
  Index top;
  Index left;
  Block block;
  Range channels;
  const float* weights;  // (KH, KW, step)
  Index step;
  std::array<Lookahead, 2>& ahead;
};

template <int Width, int Stride>
RL_FLATTEN void convolve(const Job& all) {
  const Images input = all.input;
  const Images result = all.job.result;
  const Axis rows = all.job.source.rows;
  const Block block = all.block;
  Epilogue epilogue = all.job.epilogue;
  if (all.job.accumulate) epilogue.residual = result.data;
  constexpr int kInputs = (kRun - 1) * Stride + Width;
  for (Index image = 0; image < block.images.size(); ++image) {
    for (Index y = 0; y < block.rows.size(); ++y) {
      const Index top = all.top + y * rows.stride;
      const Range taps = rows.taps_inside(top, input.height);
      for (Index x = 0; x < block.columns.size(); x += kRun) {
        for (Lookahead& stream : all.ahead) stream.step();
        const Index left = all.left + x * Stride;
        const Index corner =
            result.offset(block.images.begin + image, block.rows.begin + y, block.columns.begin + x);
        const auto run = [&](Index c, auto lanes, auto inside) {
          Vec sums[1][kRun];
          for_each_in(sums, [](int, int, Vec& sum) { sum = Vec(0.0F); });
          for (Index tap = taps.begin; tap < taps.end; ++tap) {
            Index at = input.offset(image, top + tap * rows.dilation, left) + all.channels.begin + c;
            Vec weights[Width];
            RL_UNROLL
            for (int j = 0; j < Width; ++j) weights[j] = load(all.weights + (tap * Width + j) * all.step + c);
            RL_UNROLL
            for (int i = 0; i < kInputs; ++i, at += input.pixel_stride) {
              if (!inside && static_cast<std::uint64_t>(left + i) >= static_cast<std::uint64_t>(input.width))
                continue;
              const Vec value = in_register(load(input.data + at, lanes));
              RL_UNROLL
              for (int j = 0; j < Width; ++j) {
                const int output = (i - j) / Stride;
                if (i >= j && (i - j) % Stride == 0 && output < kRun)
                  sums[0][output] = xsimd::fma(value, weights[j], sums[0][output]);
              }
            }
          }
          Index pixels[kRun];
          for_each_in(sums, [&](int, int i, Vec&) { pixels[i] = corner + i * result.pixel_stride; });
          epilogue.finish(sums, inside ? kRun : block.columns.size() - x, result.data, pixels,
                          all.channels.begin + c, lanes);
        };
        if (left >= 0 && left + kInputs <= input.width && x + kRun <= block.columns.size()) {
          for_each_vector(all.channels.size(), [&](Index c, auto lanes) { run(c, lanes, std::true_type{}); });
        } else {
          for_each_vector(all.channels.size(),
                          [&](Index c, auto lanes) { run(c, lanes, std::false_type{}); });
        }
      }
    }
  }
}

using Convolve = void (*)(const Job&);

Convolve kernel_for(const Axis& columns) {
  static constexpr auto kByWidth = []<int... Fewer>(std::integer_sequence<int, Fewer...>) {
    return std::array{std::array{convolve<Fewer + 1, 1>, convolve<Fewer + 1, 2>}...};
  }(std::make_integer_sequence<int, 7>{});
  const bool fits = columns.kernel <= std::ssize(kByWidth) && columns.stride <= 2 &&
                    (columns.dilation == 1 || columns.kernel == 1);
  return fits ? kByWidth[columns.kernel - 1][columns.stride - 1] : nullptr;
}

Index cycles(const Source& source, const Wiring& wiring, const Images& result) {
  if (!wiring.depthwise || kernel_for(source.columns) == nullptr) return 0;
  return kIm2col.cycles(source, wiring, result);
}

void correlate(const Correlation& job) {
  const Source& source = job.source;
  const Index channels = source.images.channels;
  const Blocks blocks = direct_blocks(source, job.result, channels, channels, 0);
  const bool staged = !source.before.empty();
  const Convolve kernel = kernel_for(source.columns);
  for_each_block(
      job, blocks, cycles(source, job.wiring, job.result), std::identity{}, [&](Index number, Range panels) {
        const Block block = blocks[number];
        const Block pixels = source.footprint(block);
        Stage stage(staged ? pixels : Block{}, channels);
        if (staged) stage.load(source, pixels, 0);
        const Index runs =
            block.size() / block.columns.size() * ceil_div(block.columns.size(), kRun) * panels.size();
        auto ahead = next_block_ahead(job, blocks.after(number), runs);
        for (Index panel = panels.begin; panel < panels.end; ++panel) {
          kernel({job, staged ? stage.images() : source.images.part(block.images),
                  staged ? 0 : pixels.rows.begin, staged ? 0 : pixels.columns.begin, block,
                  job.weights.panels.range(panel), job.weights.at(0, panel, 0),
                  job.weights.panels.step(panel), ahead});
        }
      });
}

}  // namespace

// The weight's gradient is a long sum per tap, which the GEMM does as well.
constinit const Algorithm kDepthwise = {cycles, correlate, nullptr, nullptr};

}  // namespace rl::RL_ISA
