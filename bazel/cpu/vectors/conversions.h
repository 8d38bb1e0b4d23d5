// Blending pixels, and narrowing a row to int8.
#pragma once
#include "cpu/vectors/reductions.h"

namespace opkiln::cpu {
namespace {

void BlendCorners(const float* const corners[4], size_t channels, float across, float down, float* y) {
  const float *a = corners[0], *b = corners[1], *c = corners[2], *d = corners[3];
  const auto blend = [&](auto load) __attribute__((always_inline)) {
    const Vector top = load(a) + (load(b) - load(a)) * across, bottom = load(c) + (load(d) - load(c)) * across;
    return top + (bottom - top) * down;
  };
  size_t i = 0;
  for (; i + kLanes <= channels; i += kLanes) Store(y + i, blend([&](const float* x) { return Load(x + i); }));
  if (const size_t rest = channels - i)
    StoreSome(y + i, blend([&](const float* x) { return LoadSome(x + i, rest); }), rest);
}

// Spreads the row's range, with zero in it, over -128..127. `y` has room for a vector more.
// A row that is not finite gets a NaN for its scale.
RowScale QuantiseRow(const float* x, size_t count, int8_t* y) {
  using Integers = int32_t __attribute__((vector_size(kLanes * 4)));
  using Bytes = int8_t __attribute__((vector_size(kLanes)));
  Vector low = {}, high = {}, zero_if_finite = {};
  const auto each = [&](auto visit) __attribute__((always_inline)) {
    size_t i = 0;
    for (; i + kLanes <= count; i += kLanes) visit(i, Load(x + i));
    if (i < count) visit(i, LoadSome(x + i, count - i));
  };
  each([&](size_t, Vector v) { low = Below(v, low), high = Above(v, high), zero_if_finite += v * 0; });
  const float least = Across(low, [](auto a, auto b) { return Below(a, b); });
  const float most = Across(high, [](auto a, auto b) { return Above(a, b); });
  const float step = most / 255 - least / 255, finite = Total(zero_if_finite);
  const float by = finite == 0 && step > 1e-37f ? 1 / step : 0;
  const int32_t zero_point = by ? static_cast<int32_t>(-least * by + 0.5f) - 128 : 0;
  each([&](size_t i, Vector v) {
    // Adding 1.5 * 2^23 leaves the rounded integer in the low bits.
    constexpr float kRound = 12582912.f;
    const Bytes bytes = __builtin_convertvector(
        (Integers)(Clamp(v * by + static_cast<float>(zero_point), {-128, 127}) + kRound), Bytes);
    __builtin_memcpy(y + i, &bytes, sizeof bytes);
  });
  return {zero_point, step + finite};
}

}  // namespace
}  // namespace opkiln::cpu
