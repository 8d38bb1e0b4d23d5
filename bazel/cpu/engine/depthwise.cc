// Depthwise convolution, a row of the output at a time.
#include <string.h>

#include "cpu/engine/images.h"

namespace opkiln::cpu {

std::unique_ptr<Weights> PrepareDepthwise(const Matrix& matrix) {
  const size_t channels = matrix.columns;
  std::unique_ptr<Weights> weights(new Weights{1, matrix.depth, channels});
  float* to = weights->buffer.Allocate((matrix.depth + 1.0) * channels);
  if (!to) return nullptr;
  weights->data = to;
  for (size_t c = 0; c < channels; ++c) to[c] = matrix.shift ? matrix.shift[c] : 0;
  for (size_t tap = 0; tap < matrix.depth; ++tap) {
    matrix.ReadRow(tap, 0, channels, to += channels);
    for (size_t c = 0; matrix.scale && c < channels; ++c) to[c] *= matrix.scale[c];
  }
  return weights;
}

bool ConvolveDepthwise(Context& context, const Geometry& geometry, const float* x, const Weights& weights,
                       const Output& output) {
  const Axis &h = geometry.height, &w = geometry.width;
  const size_t channels = weights.columns, pixels = geometry.batch * h.size * w.size;
  if (!geometry.outputs() || !channels) return true;
  // Where a channel has several outputs, it is repeated for each.
  const size_t repeats = channels / geometry.channels;
  const Scratch<float> repeated(context, repeats > 1 ? 1.0 * pixels * channels : 0);
  if (!repeated) return false;
  if (repeats > 1) {
    const Rows each = {x, 1, true};
    Apply(kCopy, pixels * geometry.channels, repeats, each, each, repeated.part(), repeats, {});
    x = repeated.part();
  }
  const int threads =
      context.ThreadsFor(1.0 * geometry.outputs() * channels * (2 * kWorkPerElement + 2 * weights.depth));
  const size_t lines = geometry.batch * h.out, band = DivideUp(lines, 4 * threads), line = w.size * channels;
  context.Run(DivideUp(lines, band), threads, [&](size_t task, int) {
    for (size_t i = task * band; i < Least(lines, (task + 1) * band); ++i) {
      const size_t image = i / h.out, y = i % h.out;
      const Axis::Range taps = h.Inside(y);
      depthwise().row({taps.count ? x + (image * h.size + h.At(y, taps.first)) * line : x,
                       weights.data + (1 + taps.first * w.taps) * channels, weights.data,
                       output.y + i * w.out * channels, channels, w.size, w.out, taps.count, h.dilation * line, w.taps,
                       w.stride, w.dilation, w.before, output.limits});
      output.Finish(i * w.out, w.out, 0, channels);
    }
  });
  return true;
}

}  // namespace opkiln::cpu
