// Maxima and means over windows, and means along an axis.
#include <float.h>

#include "cpu/engine/images.h"

namespace opkiln::cpu {
namespace {

// Calls `pool` with the part of each window that is inside the image, whether that is all of it, and its output.
template <class Pool>
void EachWindow(Context& context, const Geometry& geometry, const float* x, float* y, Pool pool) {
  const Axis &h = geometry.height, &w = geometry.width;
  const size_t channels = geometry.channels;
  const int threads = context.ThreadsFor(kWorkPerElement / 2 * geometry.outputs() * channels * geometry.taps());
  context.Run(geometry.batch * h.out, threads, [&](size_t line, int) {
    const size_t image = line / h.out, row = line % h.out;
    const Axis::Range down = h.Inside(row);
    for (size_t column = 0; column < w.out; ++column) {
      const Axis::Range across = w.Inside(column);
      const size_t pixel = (image * h.size + h.At(row, down.first)) * w.size + w.At(column, across.first);
      const size_t count = down.count * across.count;
      pool(Window{count ? x + pixel * channels : x, down.count, w.size * channels, across.count, channels, channels},
           count == geometry.taps(), y + (line * w.out + column) * channels);
    }
  });
}

}  // namespace

void PoolLargest(Context& context, const Geometry& geometry, bool zeros, const float* x, float* y) {
  const auto largest = pooling().largest;
  EachWindow(context, geometry, x, y,
             [&](const Window& window, bool whole, float* to) { largest(window, zeros && !whole ? 0 : -FLT_MAX, to); });
}

void PoolMean(Context& context, const Geometry& geometry, const float* x, float* y) {
  const auto sum = pooling().sum;
  EachWindow(context, geometry, x, y, [&](const Window& window, bool, float* to) {
    sum(window, false, 1.f / (window.rows * window.columns), to);
  });
}

void Mean(Context& context, size_t outer, size_t count, size_t inner, const float* x, float* y) {
  // Summing in blocks keeps them in the cache, and the error small.
  const size_t block = Most(64, count / 256);
  const int threads = context.ThreadsFor(kWorkPerElement / 2 * outer * count * inner);
  const size_t band = Most(DivideUp(outer, 4 * threads), 1);
  context.Run(DivideUp(outer, band), threads, [&](size_t task, int) {
    for (size_t o = task * band; o < Least(outer, (task + 1) * band); ++o) {
      const float* from = x + o * count * inner;
      if (inner == 1) {
        y[o] = statistics().sum(from, count) / count;
        continue;
      }
      // The mean of nothing is 0 times infinity, a NaN.
      for (size_t i = 0; i < Most(count, 1); i += block) {
        const Window window = {from + i * inner, 1, 0, Least(block, count - i), inner, inner};
        pooling().sum(window, i > 0, i + block < count ? 1 : 1.f / count, y + o * inner);
      }
    }
  });
}

}  // namespace opkiln::cpu
