// The three transforms of Winograd's F(4x4, 3x3). Each is applied down the columns, then along the rows.
#pragma once
#include "cpu/vectors/vector.h"

// Where there are too few registers for a whole tile, unrolling only adds code.
#if defined(__AVX512F__)
#define OPKILN_LINES OPKILN_UNROLL
#else
#define OPKILN_LINES _Pragma("clang loop unroll(disable)")
#endif

namespace opkiln::cpu {
namespace {

// The squares of the points. Their product is 1.
constexpr float kNear2 = 0.5f, kFar2 = 2.f, kBoth2 = kNear2 + kFar2;

template <class Read, class Write>
OPKILN_INLINE void InputLine(Read read, Write write) {
  const Vector d0 = read(0), d1 = read(1), d2 = read(2), d3 = read(3), d4 = read(4), d5 = read(5);
  const Vector near_even = d4 - kFar2 * d2, near_odd = d3 - kFar2 * d1;
  const Vector far_even = d4 - kNear2 * d2, far_odd = d3 - kNear2 * d1;
  write(0, d0 + d4 - kBoth2 * d2);
  write(1, near_even + kNear * near_odd);
  write(2, near_even - kNear * near_odd);
  write(3, far_even + kFar * far_odd);
  write(4, far_even - kFar * far_odd);
  write(5, d1 + d5 - kBoth2 * d3);
}

template <class Read, class Write>
OPKILN_INLINE void OutputLine(Read read, Write write) {
  const Vector near_even = read(1) + read(2), near_odd = read(1) - read(2);
  const Vector far_even = read(3) + read(4), far_odd = read(3) - read(4);
  write(0, read(0) + near_even + far_even);
  write(1, kNear * near_odd + kFar * far_odd);
  write(2, kNear2 * near_even + kFar2 * far_even);
  write(3, read(5) + kNear2 * kNear * near_odd + kFar2 * kFar * far_odd);
}

template <class Read, class Write>
OPKILN_INLINE void FilterLine(Read read, Write write) {
  constexpr float kNearWeight = 1 / (2 * kNear2 * (kNear2 - kFar2)), kFarWeight = 1 / (2 * kFar2 * (kFar2 - kNear2));
  const Vector g0 = read(0), g1 = read(1), g2 = read(2);
  write(0, g0);
  write(1, (g0 + kNear2 * g2 + kNear * g1) * kNearWeight);
  write(2, (g0 + kNear2 * g2 - kNear * g1) * kNearWeight);
  write(3, (g0 + kFar2 * g2 + kFar * g1) * kFarWeight);
  write(4, (g0 + kFar2 * g2 - kFar * g1) * kFarWeight);
  write(5, g2);
}

void WinogradInto(const float* const* pixels, size_t channels, float* planes, size_t plane) {
  Covering(channels, [&](size_t c) {
    Vector half[6][6];
    OPKILN_LINES
    for (int j = 0; j < 6; ++j) {
      InputLine([&](int i) { return Load(pixels[i * 6 + j] + c); }, [&](int i, Vector v) { half[i][j] = v; });
    }
    float* to = planes + c;
    OPKILN_LINES
    for (int i = 0; i < 6; ++i) {
      InputLine([&](int j) { return half[i][j]; }, [&](int, Vector v) { Store(to, v), to += plane; });
    }
  });
}

bool WinogradBack(const float* planes, size_t plane, const float* bias, size_t channels, float* y, size_t y_down,
                  size_t rows, size_t columns, Limits limits) {
  Vector zero_if_finite = {};
  Covering(channels, [&](size_t c) {
    Vector half[4][6];
    OPKILN_LINES
    for (int j = 0; j < 6; ++j) {
      OutputLine([&](int i) { return Load(planes + (i * 6 + j) * plane + c); },
                 [&](int i, Vector v) { half[i][j] = v; });
    }
    OPKILN_LINES
    for (size_t i = 0; i < 4; ++i) {
      if (i >= rows) continue;
      Vector line = {};
      OutputLine([&](int j) { return half[i][j]; },
                 [&](size_t j, Vector v) {
                   line += v;
                   if (j < columns) Store(y + i * y_down + j * channels + c, Clamp(v + Load(bias + c), limits));
                 });
      zero_if_finite += line * 0;
    }
  });
  return Total(zero_if_finite) == 0;
}

void WinogradFilter(const float* taps, size_t count, float* planes, size_t plane) {
  Covering(count, [&](size_t c) {
    Vector half[6][3];
    OPKILN_LINES
    for (int j = 0; j < 3; ++j) {
      FilterLine([&](int i) { return Load(taps + (i * 3 + j) * count + c); }, [&](int i, Vector v) { half[i][j] = v; });
    }
    float* to = planes + c;
    OPKILN_LINES
    for (int i = 0; i < 6; ++i) {
      FilterLine([&](int j) { return half[i][j]; }, [&](int, Vector v) { Store(to, v), to += plane; });
    }
  });
}

}  // namespace
}  // namespace opkiln::cpu
