// How a window slides over images whose channels come last.
#pragma once
#include "cpu/engine/context.h"

namespace opkiln::cpu {

struct Axis {
  size_t size = 1, out = 1, taps = 1, stride = 1, dilation = 1, before = 0;

  // The input that a tap of an output reads. In the padding it is `size` or more, since it wraps round.
  size_t At(size_t output, size_t tap) const { return output * stride + tap * dilation - before; }
  bool Padded() const { return before || At(out - 1, taps - 1) >= size; }
  bool Plain() const { return taps == 1 && stride == 1 && !before && out == size; }

  // The taps of an output that meet the input.
  struct Range {
    size_t first, count;
  };
  Range Inside(size_t output) const {
    size_t first = 0, end = taps;
    while (first < end && At(output, first) >= size) ++first;
    while (first < end && At(output, end - 1) >= size) --end;
    return {first, end - first};
  }
};

struct Geometry {
  size_t batch, channels;
  Axis depth, height, width;

  size_t taps() const { return depth.taps * height.taps * width.taps; }
  size_t outputs() const { return batch * depth.out * height.out * width.out; }
};

}  // namespace opkiln::cpu
