// The widest vector of the instruction set that this is compiled for.
//
// Nothing under vectors/ is inline with external linkage, or uses a library template. The linker would otherwise keep
// one instruction set's copy of an inline function for all of them.
#pragma once
#include "cpu/engine/routines.h"

#if defined(__AVX512F__) || defined(__AVX2__)
#include <immintrin.h>
#elif defined(__ARM_NEON)
#include <arm_neon.h>
#endif

#define OPKILN_INLINE [[gnu::always_inline]] inline
#define OPKILN_UNROLL _Pragma("clang loop unroll(full)")

namespace opkiln::cpu {
namespace {

#if defined(__AVX512F__)
constexpr size_t kLanes = 16;
#elif defined(__AVX2__)
constexpr size_t kLanes = 8;
#else
constexpr size_t kLanes = 4;
#endif
using Vector = float __attribute__((vector_size(kLanes * 4)));

template <class T = Vector>
OPKILN_INLINE T Load(const float* x) {
  T value;
  __builtin_memcpy(&value, x, sizeof value);
  return value;
}

template <class T>
OPKILN_INLINE void Store(float* y, T value) {
  __builtin_memcpy(y, &value, sizeof value);
}

// Adding to zero would lose the sign of -0.
template <class T = Vector>
OPKILN_INLINE T Splat(float x) {
  return x - T{};
}

// The first `count` lanes, with `rest` in the others.
#if defined(__AVX512F__)
OPKILN_INLINE Vector LoadSome(const float* x, size_t count, float rest = 0) {
  return _mm512_mask_loadu_ps(Splat(rest), (1u << count) - 1, x);
}
OPKILN_INLINE void StoreSome(float* y, Vector value, size_t count) {
  _mm512_mask_storeu_ps(y, (1u << count) - 1, value);
}
#elif defined(__AVX2__)
OPKILN_INLINE __m256i FirstLanes(size_t count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
OPKILN_INLINE Vector LoadSome(const float* x, size_t count, float rest = 0) {
  return _mm256_blendv_ps(Splat(rest), _mm256_maskload_ps(x, FirstLanes(count)), (__m256)FirstLanes(count));
}
OPKILN_INLINE void StoreSome(float* y, Vector value, size_t count) { _mm256_maskstore_ps(y, FirstLanes(count), value); }
#else
[[gnu::noinline]] Vector LoadSome(const float* x, size_t count, float rest = 0) {
  return Vector{count > 0 ? x[0] : rest, count > 1 ? x[1] : rest, count > 2 ? x[2] : rest, count > 3 ? x[3] : rest};
}
[[gnu::noinline]] void StoreSome(float* y, Vector value, size_t count) {
  if (count > 0) y[0] = value[0];
  if (count > 1) y[1] = value[1];
  if (count > 2) y[2] = value[2];
  if (count > 3) y[3] = value[3];
}
#endif

OPKILN_INLINE Vector LoadUpTo(const float* x, size_t count) { return count >= kLanes ? Load(x) : LoadSome(x, count); }
OPKILN_INLINE void StoreUpTo(float* y, Vector value, size_t count) {
  count >= kLanes ? Store(y, value) : StoreSome(y, value, count);
}

// Each gives `kept` if either is a NaN.
template <class T>
OPKILN_INLINE T Above(T other, T kept) {
  return other > kept ? other : kept;
}
template <class T>
OPKILN_INLINE T Below(T other, T kept) {
  return other < kept ? other : kept;
}

template <class T>
OPKILN_INLINE T Clamp(T x, Limits limits) {
#if defined(__ARM_NEON)
  if constexpr (sizeof x == 16) return vminq_f32(vmaxq_f32(x, Splat(limits.low)), Splat(limits.high));
#endif
  return Below(Splat<T>(limits.high), Above(Splat<T>(limits.low), x));
}

// Combines the lanes pairwise.
template <class T, class Combine>
OPKILN_INLINE float Across(T x, Combine combine) {
  if constexpr (sizeof x == 8) {
    return combine(x[0], x[1]);
  } else {
    using Half = float __attribute__((vector_size(sizeof x / 2)));
    Half halves[2];
    __builtin_memcpy(halves, &x, sizeof x);
    return Across(combine(halves[0], halves[1]), combine);
  }
}
OPKILN_INLINE float Total(Vector x) {
  return Across(x, [](auto a, auto b) { return a + b; });
}

// Calls `f(offset)` for whole vectors that cover `count` floats, of which there are at least a vector's.
// The last may overlap the one before, so `f` must not read what it writes.
template <class T = Vector, class F>
OPKILN_INLINE void Covering(size_t count, F f) {
  constexpr size_t kStep = sizeof(T) / sizeof(float);
  for (size_t i = 0; i < count; i += kStep) f(i + kStep <= count ? i : count - kStep);
}

}  // namespace
}  // namespace opkiln::cpu
