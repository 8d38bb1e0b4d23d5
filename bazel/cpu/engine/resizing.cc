// Bilinear and nearest-neighbour resizing. Places are reckoned in float, as TensorFlow does, so ties fall its way.
#include <math.h>
#include <string.h>

#include "cpu/engine/images.h"

namespace opkiln::cpu {
namespace {

struct Neighbours {
  size_t lower, upper;
  float share;
};

Neighbours NeighboursOf(const Axis& axis, Resizing how, size_t output) {
#pragma clang fp contract(off)
  const bool corners = how.align_corners && axis.out > 1;
  const float scale =
      corners ? (axis.size - 1) / static_cast<float>(axis.out - 1) : axis.size / static_cast<float>(axis.out);
  float place = (how.half_pixel_centers ? output + 0.5f : output) * scale;
  if (how.bilinear && how.half_pixel_centers) place -= 0.5f;
  const auto inside = [&](float index) { return index > 0 ? Least(index, axis.size - 1) : 0; };
  if (!how.bilinear) return {inside(how.align_corners ? roundf(place) : floorf(place))};
  return {inside(floorf(place)), inside(ceilf(place)), place - floorf(place)};
}

}  // namespace

bool Resize(Context& context, const Geometry& geometry, Resizing how, const float* x, float* y) {
  const Axis &h = geometry.height, &w = geometry.width;
  const size_t channels = geometry.channels, line = w.size * channels;
  const Scratch<Neighbours> columns(context, w.out);
  if (!columns) return false;
  for (size_t j = 0; j < w.out; ++j) columns.part()[j] = NeighboursOf(w, how, j);
  const int threads = context.ThreadsFor(2 * kWorkPerElement * geometry.outputs() * channels);
  context.Run(geometry.batch * h.out, threads, [&](size_t i, int) {
    const Neighbours rows = NeighboursOf(h, how, i % h.out);
    const float *image = x + i / h.out * h.size * line, *top = image + rows.lower * line,
                *bottom = image + rows.upper * line;
    float* to = y + i * w.out * channels;
    for (size_t j = 0; j < w.out; ++j, to += channels) {
      const size_t left = columns.part()[j].lower * channels, right = columns.part()[j].upper * channels;
      const float* const corners[] = {top + left, top + right, bottom + left, bottom + right};
      if (how.bilinear) {
        blending().corners(corners, channels, columns.part()[j].share, rows.share, to);
      } else {
        memcpy(to, corners[0], channels * sizeof(float));
      }
    }
  });
  return true;
}

}  // namespace opkiln::cpu
