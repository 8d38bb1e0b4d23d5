// Sums and maxima: along a row, over a window of pixels, and of one row with a matrix.
#pragma once
#include "cpu/vectors/vector.h"

namespace opkiln::cpu {
namespace {

// Folds `term` of each vector of a row into two running values. `rest` must leave them as they are.
template <class Fold>
OPKILN_INLINE void FoldRow(const float* x, size_t count, float rest, Vector (&running)[2], Fold fold) {
  size_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    running[0] = fold(Load(x + i), running[0]);
    running[1] = fold(Load(x + i + kLanes), running[1]);
  }
  for (; i < count; i += kLanes) {
    running[0] = fold(LoadSome(x + i, count - i < kLanes ? count - i : kLanes, rest), running[0]);
  }
}

// A long row is summed in blocks, so that its error grows slowly.
template <class Term>
OPKILN_INLINE float SumOfTerms(const float* x, size_t count, float rest, Term term) {
  constexpr size_t kBlock = 2048;
  Vector total = {};
  for (size_t i = 0; i < count; i += kBlock) {
    Vector sums[2] = {};
    FoldRow(x + i, count - i < kBlock ? count - i : kBlock, rest, sums,
            [&](Vector v, Vector sum) { return term(v, sum); });
    total += sums[0] + sums[1];
  }
  return Total(total);
}

float SumOfRow(const float* x, size_t count) {
  return SumOfTerms(x, count, 0, [](Vector v, Vector sum) { return sum + v; });
}

float LargestOfRow(const float* x, size_t count) {
  Vector largest[2] = {Splat(-__builtin_inff()), Splat(-__builtin_inff())};
  FoldRow(x, count, -__builtin_inff(), largest, Above<Vector>);
  return Across(Above(largest[0], largest[1]), [](auto a, auto b) { return Above(a, b); });
}

void ScaleRow(float* y, size_t count, float by) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) Store(y + i, Load(y + i) * by);
  if (i < count) StoreSome(y + i, LoadSome(y + i, count - i) * by, count - i);
}

void NormaliseRow(const float* x, size_t count, float epsilon, const float* scale, const float* shift, float* y) {
  const float mean = SumOfRow(x, count) / count;
  const float squares = SumOfTerms(x, count, mean, [&](Vector v, Vector sum) { return sum + (v - mean) * (v - mean); });
  const float by = 1 / __builtin_sqrtf(squares / count + epsilon);
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) Store(y + i, (Load(x + i) - mean) * by * Load(scale + i) + Load(shift + i));
  if (const size_t rest = count - i) {
    StoreSome(y + i, (LoadSome(x + i, rest) - mean) * by * LoadSome(scale + i, rest) + LoadSome(shift + i, rest), rest);
  }
}

// Folds a window into each channel: four vectors of channels at a time, then one, then what is left.
template <class Start, class Fold, class Finish>
OPKILN_INLINE void FoldWindow(const Window& given, float* y, Start start, Fold fold, Finish finish) {
  const Window window = given;
  const auto each_pixel = [&](size_t c, auto visit) __attribute__((always_inline)) {
    for (size_t row = 0; row < window.rows; ++row) {
      const float* pixel = window.x + row * window.down + c;
      for (size_t column = 0; column < window.columns; ++column, pixel += window.across) visit(pixel);
    }
  };
  size_t c = 0;
  for (; c + 4 * kLanes <= window.channels; c += 4 * kLanes) {
    Vector running[4] = {start, start, start, start};
    each_pixel(c, [&](const float* pixel) {
      OPKILN_UNROLL
      for (size_t i = 0; i < 4; ++i) running[i] = fold(Load(pixel + i * kLanes), running[i]);
    });
    OPKILN_UNROLL
    for (size_t i = 0; i < 4; ++i)
      Store(y + c + i * kLanes, finish(running[i], [&] { return Load(y + c + i * kLanes); }));
  }
  for (; c + kLanes <= window.channels; c += kLanes) {
    Vector running = start;
    each_pixel(c, [&](const float* pixel) { running = fold(Load(pixel), running); });
    Store(y + c, finish(running, [&] { return Load(y + c); }));
  }
  if (const size_t rest = window.channels - c) {
    Vector running = start;
    each_pixel(c, [&](const float* pixel) { running = fold(LoadSome(pixel, rest), running); });
    StoreSome(y + c, finish(running, [&] { return LoadSome(y + c, rest); }), rest);
  }
}

void LargestOfWindow(const Window& window, float start, float* y) {
  FoldWindow(window, y, Splat(start), Above<Vector>, [](Vector largest, auto) { return largest; });
}

void SumOfWindow(const Window& window, bool more, float scale, float* y) {
  FoldWindow(
      window, y, Vector{}, [](Vector a, Vector b) { return a + b; },
      [&](Vector sum, auto before) { return (more ? sum + before() : sum) * scale; });
}

// One row times a panel of kVectors vectors. Four partial sums hide the latency of each addition.
template <size_t kVectors>
OPKILN_INLINE void RowTimesPanel(const float* a, size_t depth, const float* panel, size_t columns, float* y,
                                 Limits limits) {
  Vector sums[4][kVectors] = {};
  const auto add = [&](size_t part, float by) __attribute__((always_inline)) {
    OPKILN_UNROLL
    for (size_t v = 0; v < kVectors; ++v, panel += kLanes) sums[part][v] += Load(panel) * by;
  };
  add(0, 1);  // The bias.
  size_t k = 0;
  for (; k + 4 <= depth; k += 4) add(0, a[k]), add(1, a[k + 1]), add(2, a[k + 2]), add(3, a[k + 3]);
  for (; k < depth; ++k) add(0, a[k]);
  OPKILN_UNROLL
  for (size_t v = 0; v < kVectors; ++v) {
    const Vector sum = Clamp((sums[0][v] + sums[1][v]) + (sums[2][v] + sums[3][v]), limits);
    if (columns > v * kLanes) StoreUpTo(y + v * kLanes, sum, columns - v * kLanes);
  }
}

void MultiplyRow(const float* a, size_t depth, const float* panels, size_t columns, float* y, Limits limits) {
  for (size_t j = 0; j < columns; j += 2 * kLanes, panels += (depth + 1) * 2 * kLanes) {
    if (2 * kLanes == kWidestPanel && columns - j <= kLanes)
      return RowTimesPanel<1>(a, depth, panels, columns - j, y + j, limits);
    RowTimesPanel<2>(a, depth, panels, columns - j, y + j, limits);
  }
}

}  // namespace
}  // namespace opkiln::cpu
