// The transpose of im2col: a GEMM gives what each pixel adds to a whole patch, which is then added into
// place. The lanes run along the patch and no padding is multiplied, so it serves results with few
// channels, and kernels about as large as the image.
//
// That is the input's gradient of a convolution. An unstrided forward pass is the same for its mirror.
#include "kernels/chain/pointwise.h"
#include "kernels/conv/correlation.h"

namespace rl::RL_ISA {
namespace {

// How many columns of the kernel are adjacent in the input's memory, with all their channels.
Index adjacent_taps(const Conv& conv) {
  return conv.groups == 1 && conv.columns.dilation == 1 ? conv.columns.kernel : 1;
}

// patches: (pixels, KH, KW, C / groups) for these output pixels, counted through the whole batch.
RL_FLATTEN void add_patches(const Conv& conv, const float* patches, Range pixels, float* group_grad) {
  const Images input = conv.input;
  const Axis rows = conv.rows;
  const Axis columns = conv.columns;
  const Index channels = input.channels / conv.groups;
  const Index width = conv.output.width;
  const Index height = conv.output.height;
  const Index patch_row = columns.kernel * channels;
  const bool adjacent = adjacent_taps(conv) > 1;
  const auto add_patch = [&](Index pixel, Index image, Index y, Index left, Range across) {
    const Index top = y * rows.stride - rows.padding;
    const Range down = rows.taps_inside(top, input.height);
    const Index run = adjacent ? across.size() : 1;
    for (Index i = down.begin; i < down.end; ++i) {
      for (Index j = across.begin; j < across.end; j += run) {
        const float* from = patches + ((pixel - pixels.begin) * rows.kernel + i) * patch_row + j * channels;
        float* to = group_grad + input.offset(image, top + i * rows.dilation, left + j * columns.dilation);
        for_each_vector(run * channels, [&](Index c, auto lanes) {
          store(to + c, load(to + c, lanes) + load(from + c, lanes), lanes);
        });
      }
    }
  };
  // Neighbours in a row overlap, and each would wait for the store before it. So the pixels go column by
  // column or, where there are few rows, far apart along each.
  if (pixels.size() < 4 * width) {
    const Index apart = columns.kernel + kMostLanes;
    for (Index line = pixels.begin / width; line * width < pixels.end; ++line) {
      const Range own{std::max<Index>(pixels.begin - line * width, 0),
                      std::min(pixels.end - line * width, width)};
      const Index image = line / height;
      for (Index first = own.begin; first < std::min(own.begin + apart, own.end); ++first) {
        for (Index x = first; x < own.end; x += apart) {
          const Index left = x * columns.stride - columns.padding;
          add_patch(line * width + x, image, line - image * height, left,
                    columns.taps_inside(left, input.width));
        }
      }
    }
    return;
  }
  for (Index first = pixels.begin; first < pixels.begin + width; ++first) {
    const Index left = first % width * columns.stride - columns.padding;
    const Range across = columns.taps_inside(left, input.width);
    Index image = first / width / height;
    Index y = first / width % height;
    for (Index pixel = first; pixel < pixels.end; pixel += width) {
      add_patch(pixel, image, y, left, across);
      if (++y == height) {
        y = 0;
        ++image;
      }
    }
  }
}

Index cycles_of(const Conv& conv) {
  const Index channels = conv.input.channels / conv.groups;
  const Index taps = conv.rows.kernel * conv.columns.kernel;
  const Index products = conv.output.channels * ceil_div(taps * channels, kLanes) * 5 / 8;
  const Index additions =
      conv.groups * taps / adjacent_taps(conv) * ceil_div(adjacent_taps(conv) * channels, kLanes);
  return conv.output.pixels() * (products + 2 * kStreamCycles * additions) + stream_cycles(conv.input.size());
}

// Spreads `before(conv.output)` over `target`, which is laid out as `conv.input`.
struct Spreading {
  Conv conv;
  const float* weight;  // (O, KH, KW, C / groups)
  float* target;
  bool accumulate = false;
  Pointwise before;
  Epilogue epilogue;
};

void spread(const Spreading& job) {
  const Conv& conv = job.conv;
  const Images& source = conv.output;
  const Index inputs = conv.input.channels / conv.groups;
  const Index outputs = source.channels / conv.groups;
  const Index patch = conv.rows.kernel * conv.columns.kernel * inputs;
  const Index area = source.height * source.width;
  const Index block =
      std::max(kFewestPixels, kSpan / std::max(patch, job.before.empty() ? 1 : source.channels));
  // A task owns whole images, as patches overlap.
  const Pieces images = Pieces::of(source.count, std::min(block / area, ceil_div(source.count, kTasks)));
  parallel_for(images.count(), cycles_of(conv), [&](Index task) {
    const Range own = images[task];
    const Index corner = own.begin * conv.input.image_stride;
    if (!job.accumulate) clear(job.target + corner, own.size() * conv.input.image_stride);
    const Pieces pieces = Pieces::of(own.size() * area, block);
    const Scratch<> patches(pieces.size * patch);
    const Scratch<> staged(job.before.empty() ? 0 : pieces.size * source.channels);
    for (Index i = 0; i < pieces.count(); ++i) {
      const Range pixels{own.begin * area + pieces[i].begin, own.begin * area + pieces[i].end};
      const float* values = source.data + pixels.begin * source.channels;
      if (!job.before.empty()) {
        pointwise_forward(job.before, {values, 0, pixels.size() * source.channels}, staged.data());
        values = staged.data();
      }
      for (Index group = 0; group < conv.groups; ++group) {
        gemm({.a = {values + group * outputs, pixels.size(), outputs, source.channels},
              .b = {job.weight + group * outputs * patch, outputs, patch, patch},
              .result = patches.data()});
        add_patches(conv, patches.data(), pixels, job.target + group * inputs);
      }
    }
    finish_in_place(job.target + corner, conv.input.part(own).pixels(), conv.input.channels,
                    job.epilogue.at(corner, 0));
  });
}

// The convolution whose input's gradient is this unstrided correlation, once its taps are reversed.
Conv mirror_of(const Correlation& job) {
  const auto mirrored = [](Axis axis) {
    axis.padding = axis.reach() - 1 - axis.padding;
    return axis;
  };
  return {.input = job.result,
          .output = job.source.images,
          .rows = mirrored(job.source.rows),
          .columns = mirrored(job.source.columns),
          .groups = job.wiring.groups};
}

}  // namespace

// There is one task per image, so it must gain more where there are few.
Index col2im_cycles(const Conv& conv) { return cycles_of(conv) * (conv.input.count < kTasks / 4 ? 2 : 1); }

void col2im_input_grad(const Conv& conv, float* input_grad, bool accumulate) {
  const Index inputs = conv.input.channels / conv.groups;
  const Index taps = conv.rows.kernel * conv.columns.kernel;
  const Buffer weight(conv.output.channels * taps * inputs);
  transpose(conv.weight, weight.data(), conv.output.channels, inputs, taps);
  spread({conv, weight.data(), input_grad, accumulate});
}

// Each pixel also pays for the passes that clear and finish it.
Index col2im_cycles(const Correlation& job) {
  return col2im_cycles(mirror_of(job)) + 2 * kStreamCycles * job.result.pixels();
}

void col2im_correlate(const Correlation& job) {
  const Wiring& wiring = job.wiring;
  const Index taps = job.source.taps();
  const auto reverse_taps = [&] {
    Buffer weight(job.source.images.channels * taps * wiring.outputs);
    float* to = weight.data();
    for (Index group = 0; group < wiring.groups; ++group) {
      for (Index input = 0; input < wiring.inputs; ++input) {
        for (Index tap = taps - 1; tap >= 0; --tap, to += wiring.outputs)
          copy(job.weights.at(group, 0, tap * wiring.inputs + input), to, wiring.outputs);
      }
    }
    return weight;
  };
  const Buffer own = job.forms == nullptr ? reverse_taps() : Buffer();
  const float* weight =
      job.forms == nullptr ? own.data() : job.forms->get(WeightForms::kCount - 1, reverse_taps);
  spread({mirror_of(job), weight, job.result.data, false, job.source.before, job.epilogue});
  if (job.moments != nullptr) channel_moments(job.result, job.moments);
}

}  // namespace rl::RL_ISA
