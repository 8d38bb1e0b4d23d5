// Convolution as a product whose rows are gathered through pointers.
#include <string.h>

#include "cpu/engine/images.h"

namespace opkiln::cpu {

static Axis WithPaddingInside(Axis axis) {
  axis.size = Most(axis.before + axis.size, axis.before + axis.At(axis.out - 1, axis.taps - 1) + 1);
  axis.before = 0;
  return axis;
}

bool Convolve(Context& context, const Geometry& given, const float* x, const Weights& weights, bool weights_last,
              const Output& output) {
  if (!given.outputs()) return true;
  if (weights_last && ConvolveByWinograd(context, given, x, weights, output)) return true;
  Geometry geometry = given;
  Axis& width = geometry.width;
  const size_t channels = geometry.channels;
  // With few channels, a whole row of the filter is read as one tap. Its padding must then be in the input.
  const bool joined = channels < 16 && weights.groups == 1 && width.taps > 1 && width.dilation == 1;
  const bool copied = joined && width.Padded();
  if (copied) geometry.height = WithPaddingInside(given.height), width = WithPaddingInside(given.width);
  const size_t images = geometry.batch * geometry.depth.size;
  const Scratch<float> padded(context, copied ? 1.0 * images * geometry.height.size * width.size * channels : 0);
  if (!padded) return false;
  if (copied) {
    const size_t own = given.width.size * channels, line = width.size * channels, image = geometry.height.size * line;
    for (size_t i = 0; i < images; ++i) {
      float* to = static_cast<float*>(memset(padded.part() + i * image, 0, image * sizeof(float)));
      to += given.height.before * line + given.width.before * channels;
      for (size_t y = 0; y < given.height.size; ++y, x += own) memcpy(to + y * line, x, own * sizeof(float));
    }
    x = padded.part();
  }
  if (joined) width.taps = 1;
  const bool plain = given.depth.Plain() && given.height.Plain() && given.width.Plain();
  const size_t run = weights.depth / geometry.taps();
  const Scratch<float> zeros(context, plain ? 0 : run);
  if (!zeros) return false;
  if (!plain) memset(zeros.part(), 0, run * sizeof(float));
  for (size_t group = 0; group < weights.groups; ++group) {
    const Left left = {x + group * run, geometry.outputs(), channels, plain ? nullptr : &geometry, zeros.part()};
    if (!Multiply(context, left, weights, group, output)) return false;
  }
  return true;
}

}  // namespace opkiln::cpu
