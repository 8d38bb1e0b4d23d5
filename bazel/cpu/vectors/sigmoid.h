// The sigmoid for AVX-512. XNNPACK's gives a NaN for infinities and very large numbers.
#pragma once
#include "cpu/vectors/vector.h"

#if defined(__AVX512F__)
namespace opkiln::cpu::avx512 {

// With e = exp(-|x|), it is e / (1 + e) for a negative x, and 1 / (1 + e) otherwise.
void Sigmoid(size_t bytes, const float* x, float* y, const void*) {
  constexpr float kLog2E = 1.44269504f, kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f, kUnderflow = -110;
  for (size_t i = 0; i < bytes / sizeof(float); i += kLanes) {
    const Vector value = Load(x + i), z = Above(Splat(kUnderflow), -static_cast<Vector>(_mm512_abs_ps(value)));
    const Vector twos = _mm512_roundscale_ps(z * kLog2E, _MM_FROUND_TO_NEAREST_INT);
    const Vector t = z - twos * kLn2High - twos * kLn2Low;
    // Taylor's series, which is within two units in the last place for |t| up to ln 2 / 2.
    const Vector series = 1 + t * (1 + t * (0.5f + t * (1.f / 6 + t * (1.f / 24 + t * (1.f / 120 + t * (1.f / 720))))));
    const Vector e = _mm512_scalef_ps(series, twos), sum = 1 + e, rough = _mm512_rcp14_ps(sum);
    const Vector reciprocal = rough + rough * (1 - rough * sum);
    Store(y + i, value < 0 ? e * reciprocal : reciprocal);
  }
}

}  // namespace opkiln::cpu::avx512
#endif
