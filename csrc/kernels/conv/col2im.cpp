// The input's gradient as the transpose of im2col: a GEMM gives each output pixel's gradient by its
// whole patch, which is then added into place. The lanes run along the patch and no padding is
// multiplied, so it serves inputs with few channels, and kernels about as large as the image.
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
  // Column by column, since neighbours in a row overlap, and each would wait for the store before it.
  for (Index first = pixels.begin; first < std::min(pixels.begin + width, pixels.end); ++first) {
    const Index left = first % width * columns.stride - columns.padding;
    const Range across = columns.taps_inside(left, input.width);
    const Index run = adjacent ? across.size() : 1;
    Index image = first / width / height;
    Index y = first / width % height;
    for (Index pixel = first; pixel < pixels.end; pixel += width) {
      const Index top = y * rows.stride - rows.padding;
      const Range down = rows.taps_inside(top, input.height);
      for (Index i = down.begin; i < down.end; ++i) {
        for (Index j = across.begin; j < across.end; j += run) {
          const float* from = patches + ((pixel - pixels.begin) * rows.kernel + i) * patch_row + j * channels;
          float* to = group_grad + input.offset(image, top + i * rows.dilation, left + j * columns.dilation);
          for_each_vector(run * channels, [&](Index c, auto lanes) {
            store(to + c, load(to + c, lanes) + load(from + c, lanes), lanes);
          });
        }
      }
      if (++y == height) {
        y = 0;
        ++image;
      }
    }
  }
}

}  // namespace

Index col2im_cycles(const Conv& conv) {
  const Index channels = conv.input.channels / conv.groups;
  const Index taps = conv.rows.kernel * conv.columns.kernel;
  const Index products = conv.output.channels * ceil_div(taps * channels, kLanes) * 5 / 8;
  const Index additions =
      conv.groups * taps / adjacent_taps(conv) * ceil_div(adjacent_taps(conv) * channels, kLanes);
  return conv.output.pixels() * (products + 2 * kStreamCycles * additions) + stream_cycles(conv.input.size());
}

void col2im_input_grad(const Conv& conv, float* input_grad, bool accumulate) {
  const Images& grad = conv.output;
  const Index inputs = conv.input.channels / conv.groups;
  const Index outputs = grad.channels / conv.groups;
  const Index taps = conv.rows.kernel * conv.columns.kernel;
  const Index patch = taps * inputs;
  const Buffer weight(grad.channels * patch);  // (O, KH, KW, C / groups)
  transpose(conv.weight, weight.data(), grad.channels, inputs, taps);
  const Index area = grad.height * grad.width;
  const Index block = std::max(kFewestPixels, kSpan / patch);
  // A task owns whole images, as patches overlap.
  const Pieces images = Pieces::of(grad.count, std::min(block / area, ceil_div(grad.count, kTasks)));
  parallel_for(images.count(), col2im_cycles(conv), [&](Index task) {
    const Range own = images[task];
    if (!accumulate)
      clear(input_grad + own.begin * conv.input.image_stride, own.size() * conv.input.image_stride);
    const Pieces pieces = Pieces::of(own.size() * area, block);
    const Scratch<> patches(pieces.size * patch);
    for (Index i = 0; i < pieces.count(); ++i) {
      const Range pixels{own.begin * area + pieces[i].begin, own.begin * area + pieces[i].end};
      for (Index group = 0; group < conv.groups; ++group) {
        gemm({.a = {grad.data + pixels.begin * grad.channels + group * outputs, pixels.size(), outputs,
                    grad.channels},
              .b = {weight.data() + group * outputs * patch, outputs, patch, patch},
              .result = patches.data()});
        add_patches(conv, patches.data(), pixels, input_grad + group * inputs);
      }
    }
  });
}

}  // namespace rl::RL_ISA
