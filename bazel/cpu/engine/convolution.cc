// Convolution as a product whose rows are gathered through pointers.
#include <string.h>

#include "cpu/engine/images.h"

namespace opkiln::cpu {

bool Convolve(Context& context, const Geometry& given, const float* x, const Weights& weights, bool weights_last,
              const Output& output) {
  if (!given.outputs()) return true;
  if (weights_last && ConvolveByWinograd(context, given, x, weights, output)) return true;
  Geometry geometry = given;
  Axis& width = geometry.width;
  const size_t channels = geometry.channels, lines = geometry.batch * geometry.depth.size * geometry.height.size;
  // With few channels, a whole row of the filter is read as one tap. Its padding must then be in the input.
  const size_t reach = (width.out - 1) * width.stride + width.taps;
  const bool joined = channels < 16 && weights.groups == 1 && width.taps > 1 && width.dilation == 1;
  const bool copied = joined && width.Padded();
  const size_t padded_width = Most(reach, width.before + width.size);
  const Scratch<float> padded(context, copied ? 1.0 * lines * padded_width * channels : 0);
  if (!padded) return false;
  if (copied) {
    const size_t before = width.before * channels, own = width.size * channels, all = padded_width * channels;
    for (size_t line = 0; line < lines; ++line) {
      float* to = padded.part() + line * all;
      memset(to, 0, before * sizeof(float));
      memcpy(to + before, x + line * own, own * sizeof(float));
      memset(to + before + own, 0, (all - before - own) * sizeof(float));
    }
    x = padded.part();
    width.size = padded_width;
    width.before = 0;
  }
  if (joined) width.taps = 1;
  const bool plain = given.depth.Plain() && given.height.Plain() && given.width.Plain();
  const size_t run = weights.depth / geometry.taps();
  const Scratch<float> zeros(context, plain ? 0 : run);
  if (!zeros) return false;
  if (zeros.part()) memset(zeros.part(), 0, run * sizeof(float));
  for (size_t group = 0; group < weights.groups; ++group) {
    const Left left = {x + group * run, geometry.outputs(), channels, plain ? nullptr : &geometry, zeros.part()};
    if (!Multiply(context, left, weights, group, output)) return false;
  }
  return true;
}

}  // namespace opkiln::cpu
