// Matrix products for CPUs that have neither AVX2 nor NEON. XNNPACK's for them turn a NaN into one of the limits.
#pragma once
#include "cpu/vectors/vector.h"

#if !defined(__AVX2__) && !defined(__ARM_NEON)
namespace opkiln::cpu::OPKILN_ISA {

void PlainIgemm(size_t rows, size_t columns, size_t depth, size_t taps, const float** a, const float* panels, float* y,
                size_t y_stride, size_t, size_t, const float*, const Limits* limits) {
  for (size_t j = 0; j < columns; j += 2 * kLanes) {
    Vector sums[kPlainRows][2];
    OPKILN_UNROLL
    for (auto& row : sums) row[0] = Load(panels), row[1] = Load(panels + kLanes);
    panels += 2 * kLanes;
    for (const float** tap = a; tap < a + taps / sizeof *a; tap += kPlainRows) {
      for (size_t k = 0; k < depth / sizeof(float); ++k, panels += 2 * kLanes) {
        OPKILN_UNROLL
        for (size_t i = 0; i < kPlainRows; ++i) {
          sums[i][0] += Load(panels) * tap[i][k];
          sums[i][1] += Load(panels + kLanes) * tap[i][k];
        }
      }
    }
    OPKILN_UNROLL
    for (size_t i = 0; i < kPlainRows; ++i) {
      if (i >= rows) continue;
      float* to = y + i * y_stride / sizeof(float) + j;
      StoreUpTo(to, Clamp(sums[i][0], *limits), columns - j);
      if (columns - j > kLanes) StoreUpTo(to + kLanes, Clamp(sums[i][1], *limits), columns - j - kLanes);
    }
  }
}

void PlainGemm(size_t rows, size_t columns, size_t depth, const float* a, size_t a_stride, const float* panels,
               float* y, size_t y_stride, size_t, const Limits* limits) {
  const float* starts[kPlainRows];
  for (size_t i = 0; i < kPlainRows; ++i) starts[i] = a + (i < rows ? i : 0) * a_stride / sizeof(float);
  PlainIgemm(rows, columns, depth, sizeof starts, starts, panels, y, y_stride, 0, 0, nullptr, limits);
}

}  // namespace opkiln::cpu::OPKILN_ISA
#endif
