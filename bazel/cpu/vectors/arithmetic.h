// Element-wise operations on rows.
#pragma once
#include "cpu/vectors/vector.h"

namespace opkiln::cpu {
namespace {

template <Operation kOperation>
OPKILN_INLINE Vector Operate(Vector a, Vector b) {
  if constexpr (kOperation == kAdd) return a + b;
  if constexpr (kOperation == kSubtract) return a - b;
  if constexpr (kOperation == kMultiply) return a * b;
  if constexpr (kOperation == kDivide) return a / b;
  if constexpr (kOperation == kMaximum) return b != b ? b : Above(b, a);
  if constexpr (kOperation == kMinimum) return b != b ? b : Below(b, a);
  if constexpr (kOperation == kLeaky) return a > 0 ? a : a * b;
  OPKILN_UNROLL
  for (size_t i = 0; i < kLanes; ++i) {
    if constexpr (kOperation == kAbs) a[i] = __builtin_fabsf(a[i]);
    if constexpr (kOperation == kSqrt) a[i] = __builtin_sqrtf(a[i]);
  }
  return a;
}

// A flat operand is spread over one vector, which is then read again and again.
struct Cursor {
  OPKILN_INLINE Cursor(const Rows& rows, size_t row, Vector& spread) : at(rows.data + row * rows.stride) {
    if (!rows.flat) return;
    spread = Splat(*at);
    at = reinterpret_cast<const float*>(&spread);
    step = 0;
  }
  const float* at;
  size_t step = kLanes;
};

template <Operation kOperation>
void ApplyToRows(size_t rows, size_t columns, Rows a, Rows b, float* y, size_t y_stride, Limits limits) {
  for (size_t row = 0; row < rows; ++row, y += y_stride) {
    Vector spread[2];
    Cursor left(a, row, spread[0]), right(b, row, spread[1]);
    size_t i = 0;
    for (; i + kLanes <= columns; i += kLanes, left.at += left.step, right.at += right.step) {
      Store(y + i, Clamp(Operate<kOperation>(Load(left.at), Load(right.at)), limits));
    }
    if (const size_t rest = columns - i) {
      StoreSome(y + i, Clamp(Operate<kOperation>(LoadSome(left.at, rest), LoadSome(right.at, rest, 1)), limits), rest);
    }
  }
}

}  // namespace
}  // namespace opkiln::cpu
