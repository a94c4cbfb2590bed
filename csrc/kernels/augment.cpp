// Flip, crop, rotation and normalisation of a batch as one resampling pass.
#include <cmath>

#include "kernels/entries.h"
#include "kernels/transpose.h"
#include "kernels/tuning.h"
#include "runtime/parallel.h"

namespace rl::RL_ISA {
namespace {

// One plane with a border of zeros, so that sampling needs no test: one pixel before, two after.
template <class Pixel>
void copy_with_border(const Warp& args, const Pixel* plane, float* to) {
  const Index stride = args.width + 3;
  clear(to, stride * (args.height + 3));
  const Index step = args.strides[3];
  for (Index y = 0; y < args.height; ++y) {
    const Pixel* from = plane + y * args.strides[2];
    float* row = to + (y + 1) * stride + 1;
    for (Index x = 0; x < args.width; ++x) row[x] = static_cast<float>(from[x * step]);
  }
}

// A whole position gives its pixel exactly, whatever the neighbour is.
RL_INLINE Vec blend(Vec first, Vec second, Vec fraction) {
  return xsimd::select(fraction == 0.0F, first, xsimd::fma(second, fraction, first * (1.0F - fraction)));
}

RL_FLATTEN void resample(const Warp& args, const float* plane, const float* m, Index channel, float* to) {
  const Images& result = args.result;
  const auto stride = static_cast<std::int32_t>(args.width + 3);
  const Vec lanes_x = xsimd::to_float(xsimd::bitwise_cast<std::int32_t>(lane_numbers()));
  const auto clamp = [](Vec at, Index size) {  // NaN goes outside too
    return xsimd::select(at > -1.0F, xsimd::min(at, Vec(static_cast<float>(size))), Vec(-1.0F));
  };
  for (Index row = 0; row < result.height; ++row) {
    const auto down = static_cast<float>(row);
    for_each_vector(result.width, [&](Index column, auto lanes) {
      const Vec across = lanes_x + static_cast<float>(column);
      const Vec x = clamp(xsimd::fma(across, Vec(m[0]), Vec(m[1] * down + m[2])), args.width);
      const Vec y = clamp(xsimd::fma(across, Vec(m[3]), Vec(m[4] * down + m[5])), args.height);
      const Vec left = xsimd::floor(x);
      const Vec top = xsimd::floor(y);
      const SignedBits corner = (xsimd::to_int(top) + 1) * stride + xsimd::to_int(left) + 1;
      Vec value = Vec::gather(plane, corner);
      if (xsimd::any((x != left) | (y != top))) {
        value = blend(
            blend(value, Vec::gather(plane + 1, corner), x - left),
            blend(Vec::gather(plane + stride, corner), Vec::gather(plane + stride + 1, corner), x - left),
            y - top);
      }
      store(to + row * result.width + column,
            xsimd::fma(value, Vec(args.scale[channel]), Vec(args.shift[channel])), lanes);
    });
  }
}

}  // namespace

void warp(const Warp& args) {
  const Images& result = args.result;
  if (result.size() == 0) return;
  const Index pixels = result.height * result.width;
  const Pieces images = Pieces::of(result.count, kSpan / 4 / result.image_stride);
  parallel_for(images.count(), 4 * result.size(), [&](Index task) {
    const Scratch<> bordered((args.width + 3) * (args.height + 3));
    const Scratch<> planes(result.image_stride);
    for (Index image = images[task].begin; image < images[task].end; ++image) {
      for (Index c = 0; c < result.channels; ++c) {
        const Index offset = image * args.strides[0] + c * args.strides[1];
        if (args.bytes) {
          copy_with_border(args, static_cast<const std::uint8_t*>(args.source) + offset, bordered.data());
        } else {
          copy_with_border(args, static_cast<const float*>(args.source) + offset, bordered.data());
        }
        resample(args, bordered.data(), args.transforms + 6 * image, c, planes.data() + c * pixels);
      }
      transpose_into({planes.data(), result.channels, pixels, pixels}, result.at(image, 0, 0),
                     result.channels);
    }
  });
}

}  // namespace rl::RL_ISA
