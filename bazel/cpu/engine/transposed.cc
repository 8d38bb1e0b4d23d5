// Transposed convolution. Each input row that reaches an output row is multiplied by a row of the filter, and each
// tap's share is added where it lands.
#include "cpu/engine/images.h"

namespace opkiln::cpu {

bool ConvolveTransposed(Context& context, const Geometry& geometry, const float* x, const Weights& weights,
                        const float* shift, const Output& output) {
  const Axis &h = geometry.height, &w = geometry.width;
  const size_t channels = geometry.channels, lines = geometry.batch * h.size;
  if (!lines || !w.size || !channels) return true;
  const int threads =
      context.ThreadsFor(1.0 * geometry.outputs() * h.taps * weights.columns * (weights.depth + kWorkPerElement));
  const Scratch<float> shares(context, 1.0 * w.out * weights.columns, threads);
  if (!shares) return false;
  constexpr float kZero = 0;
  const Rows start = {shift ? shift : &kZero, 0, !shift};
  context.Run(lines, threads, [&](size_t line, int thread) {
    float* y = output.y + line * w.size * channels;
    Apply(kCopy, w.size, channels, start, start, y, channels, {});
    for (size_t ky = 0; ky < h.taps && w.out; ++ky) {
      const size_t reach = line % h.size + h.before - ky * h.dilation, source = reach / h.stride;
      if (line % h.size + h.before < ky * h.dilation || reach % h.stride || source >= h.out) continue;
      MultiplyHere(w.out, weights.depth, weights.columns, x + (line / h.size * h.out + source) * w.out * weights.depth,
                   weights.depth, weights.group(ky), shares.part(thread), weights.columns);
      for (size_t kx = 0; kx < w.taps; ++kx) {
        size_t first = 0, end = w.out;
        while (first < end && w.At(first, kx) >= w.size) ++first;
        while (first < end && w.At(end - 1, kx) >= w.size) --end;
        if (first == end) continue;
        float* to = y + w.At(first, kx) * channels;
        const Rows share = {shares.part(thread) + first * weights.columns + kx * channels, weights.columns, false};
        Apply(kAdd, end - first, channels, {to, w.stride * channels, false}, share, to, w.stride * channels, {});
      }
    }
    const Rows sums = {y, channels, false};
    Apply(kCopy, w.size, channels, sums, sums, y, channels, output.limits);
    output.Finish(line * w.size, w.size, 0, channels);
  });
  return true;
}

}  // namespace opkiln::cpu
