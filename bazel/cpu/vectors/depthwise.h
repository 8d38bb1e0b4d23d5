// Depthwise convolution. Neighbouring outputs share each input and weight that is loaded.
#pragma once
#include "cpu/vectors/vector.h"

namespace opkiln::cpu {
namespace {

// Outputs that are summed at once.
constexpr size_t kSpan = kLanes == 16 ? 7 : 4;

template <size_t kTaps, size_t kStride>
void DepthwiseSliding(const DepthwiseRow& given) {
  constexpr size_t kColumns = (kSpan - 1) * kStride + kTaps;
  const DepthwiseRow row = given;
  const size_t channels = row.channels;
  for (size_t x = 0; x < row.out_width; x += kSpan) {
    const ptrdiff_t first = x * kStride - row.padding;
    unsigned inside = 0;
    for (size_t j = 0; j < kColumns; ++j) inside |= (first + j < row.width) << j;
    const size_t outputs = row.out_width - x;
    const auto span = [&](size_t c, auto whole) __attribute__((always_inline)) {
      Vector sums[kSpan];
      OPKILN_UNROLL
      for (Vector& sum : sums) sum = Load(row.bias + c);
      const float *line = row.x + first * static_cast<ptrdiff_t>(channels) + c, *weights = row.weights + c;
      for (size_t down = 0; down < row.taps_down; ++down, line += row.x_down) {
        Vector taps[kTaps];
        OPKILN_UNROLL
        for (size_t k = 0; k < kTaps; ++k, weights += channels) taps[k] = Load(weights);
        OPKILN_UNROLL
        for (size_t j = 0; j < kColumns; ++j) {
          if (!whole() && !(inside >> j & 1)) continue;
          const Vector value = Load(line + j * channels);
          OPKILN_UNROLL
          for (size_t k = 0; k < kTaps; ++k) {
            if (j >= k && (j - k) % kStride == 0 && (j - k) / kStride < kSpan)
              sums[(j - k) / kStride] += value * taps[k];
          }
        }
      }
      OPKILN_UNROLL
      for (size_t i = 0; i < kSpan; ++i) {
        if (whole() || i < outputs) Store(row.y + (x + i) * channels + c, Clamp(sums[i], row.limits));
      }
    };
    // A second copy without the tests is worth its size only where code is not scarce.
    if (sizeof(void*) == 8 && inside == (1u << kColumns) - 1 && outputs >= kSpan) {
      Covering(channels, [&](size_t c) { span(c, [] { return true; }); });
    } else {
      Covering(channels, [&](size_t c) { span(c, [] { return false; }); });
    }
  }
}

template <class T>
void DepthwiseAnyShape(const DepthwiseRow& given) {
  const DepthwiseRow row = given;
  for (size_t x = 0; x < row.out_width; x += kSpan) {
    Covering<T>(row.channels, [&](size_t c) {
      T sums[kSpan];
      OPKILN_UNROLL
      for (T& sum : sums) sum = Load<T>(row.bias + c);
      const float *line = row.x + c, *weights = row.weights + c;
      for (size_t down = 0; down < row.taps_down; ++down, line += row.x_down) {
        for (size_t k = 0; k < row.taps; ++k, weights += row.channels) {
          const T tap = Load<T>(weights);
          OPKILN_UNROLL
          for (size_t i = 0; i < kSpan; ++i) {
            const size_t column = (x + i) * row.stride + k * row.dilation - row.padding;
            if (column < row.width) sums[i] += Load<T>(line + column * row.channels) * tap;
          }
        }
      }
      OPKILN_UNROLL
      for (size_t i = 0; i < kSpan; ++i) {
        if (x + i < row.out_width) Store(row.y + (x + i) * row.channels + c, Clamp(sums[i], row.limits));
      }
    });
  }
}

void ConvolveDepthwiseRow(const DepthwiseRow& row) {
  using Four = float __attribute__((vector_size(16)));
  if (row.channels < 4) return DepthwiseAnyShape<float>(row);
  if (row.channels < kLanes) return DepthwiseAnyShape<Four>(row);
  if (row.dilation == 1 && row.taps == 3 && row.stride == 1) return DepthwiseSliding<3, 1>(row);
  if (row.dilation == 1 && row.taps == 3 && row.stride == 2) return DepthwiseSliding<3, 2>(row);
  if (row.dilation == 1 && row.taps == 5 && row.stride == 1) return DepthwiseSliding<5, 1>(row);
  if (row.dilation == 1 && row.taps == 5 && row.stride == 2) return DepthwiseSliding<5, 2>(row);
  DepthwiseAnyShape<Vector>(row);
}

}  // namespace
}  // namespace opkiln::cpu
