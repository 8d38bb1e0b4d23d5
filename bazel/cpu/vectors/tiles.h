// Tiles of a matrix product, for two kinds of CPU where XNNPACK's fall short. Its SSE and scalar ones turn a NaN into
// one of the limits. Its AVX-512 ones are half as wide, and wait for their weights to come from memory.
#pragma once
#include "cpu/vectors/vector.h"

#if defined(__AVX512F__) || !(defined(__AVX2__) || defined(__ARM_NEON))
namespace opkiln::cpu {
namespace {

// kRows x kVectors sums, from column `j` on. A panel is two vectors wide, but for a last one of half the width.
template <size_t kRows, size_t kVectors>
OPKILN_INLINE void SumTile(const Tile& tile, size_t j, const char*& ahead) {
  const size_t panel_size = (tile.depth + 1) * 2 * kLanes, ahead_step = tile.ahead_step;
  const float* pairs = tile.panels + j / (2 * kLanes) * panel_size;
  const float* half = pairs + kVectors / 2 * panel_size;
  const auto next_weights = [&](Vector(&weights)[kVectors]) __attribute__((always_inline)) {
    OPKILN_UNROLL
    for (size_t v = 0; v < kVectors; ++v)
      weights[v] = Load(v < (kVectors & ~1) ? pairs + v / 2 * panel_size + v % 2 * kLanes : half);
    pairs += 2 * kLanes;
    half += kLanes;
  };
  Vector sums[kRows][kVectors];
  next_weights(sums[0]);
  if (tile.skipped) {
    pairs += tile.skipped * 2 * kLanes;
    half += tile.skipped * kLanes;
    OPKILN_UNROLL
    for (Vector& sum : sums[0]) sum = Vector{};
  }
  OPKILN_UNROLL
  for (size_t i = 0; i < kRows; ++i) {
    OPKILN_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      sums[i][v] = sums[0][v];
      __builtin_prefetch(tile.y + i * tile.y_stride + j + v * kLanes, 1);
      if (tile.added) __builtin_prefetch(tile.added + i * tile.y_stride + j + v * kLanes);
    }
  }
  for (size_t tap = 0; tap < tile.taps; ++tap) {
    const float* a[kRows];
    OPKILN_UNROLL
    for (size_t i = 0; i < kRows; ++i) {
      a[i] = tile.pointers ? tile.pointers[tap * kRows + i] : tile.a + (i < tile.rows ? i : 0) * tile.a_stride;
      if (tile.pointers && a[i] != tile.a) a[i] += tile.shift;
    }
#pragma clang loop unroll(disable)
    for (size_t k = 0, run = tile.run; k < run; ++k, ahead += ahead_step) {
      Vector weights[kVectors];
      next_weights(weights);
      __builtin_prefetch(ahead, 0, 2);
      OPKILN_UNROLL
      for (size_t i = 0; i < kRows; ++i) {
        OPKILN_UNROLL
        for (size_t v = 0; v < kVectors; ++v) sums[i][v] += weights[v] * a[i][k];
      }
    }
  }
  const size_t left = tile.columns - j, rows = tile.rows, stride = tile.y_stride;
  const Limits limits = tile.limits;
  const float* const added = tile.added;
  float* const y = tile.y;
  OPKILN_UNROLL
  for (size_t i = 0; i < kRows; ++i) {
    OPKILN_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      // Only the last vector can be cut short, but where panels have no half width it may be missing too.
      const bool whole = v + (kLanes == 16 ? 1 : 2) < kVectors;
      if (i >= rows || (!whole && left <= v * kLanes)) continue;
      const size_t at = i * stride + j + v * kLanes,
                   count = whole || left - v * kLanes > kLanes ? kLanes : left - v * kLanes;
      const Vector sum = added ? sums[i][v] + LoadUpTo(added + at, count) : sums[i][v];
      StoreUpTo(y + at, Clamp(sum, limits), count);
    }
  }
}

template <size_t kRows>
void MultiplyTileOf(const Tile& tile) {
  const char* ahead = tile.ahead;
  for (size_t j = 0; j < tile.columns;) {
    const size_t left = (tile.columns - j + kLanes - 1) / kLanes;
    // There are 32 registers. Five vectors go as two and three, which hide more latency than four and one.
    if constexpr (kLanes == 16 && kRows <= 6) {
      if (left >= 4 && left != 5) {
        SumTile<kRows, 4>(tile, j, ahead);
        j += 4 * kLanes;
        continue;
      }
      if (left == 3) return SumTile<kRows, 3>(tile, j, ahead);
    }
    if constexpr (kLanes == 16) {
      if (left == 1) return SumTile<kRows, 1>(tile, j, ahead);
    }
    SumTile<kRows, 2>(tile, j, ahead);
    j += 2 * kLanes;
  }
}

#if defined(__AVX512F__)
constexpr Products::Height kHeights[] = {{2, MultiplyTileOf<2>},
                                         {4, MultiplyTileOf<4>},
                                         {5, MultiplyTileOf<5>},
                                         {6, MultiplyTileOf<6>},
                                         {8, MultiplyTileOf<8>}};
constexpr Products kOwnProducts = {2 * kLanes, 6, 8, kHeights, true};
#else
constexpr Products::Height kHeights[] = {{4, MultiplyTileOf<4>}};
constexpr Products kOwnProducts = {2 * kLanes, 4, 4, kHeights, true};
#endif

}  // namespace

const Products OPKILN_ISA::own_products = kOwnProducts;

}  // namespace opkiln::cpu
#endif
