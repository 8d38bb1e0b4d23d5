// What MatMul and Conv2D share: each work item computes a tile of 4 rows and 8 columns of a product in registers,
// from operands that were rearranged into panels so that it reads them as consecutive vectors.
//
// No kernel uses local memory, which on Mali is ordinary memory. Every device gets the same tile, so the code that
// is verified on a CPU driver is the code that a GPU runs.
#pragma once
#include <map>
#include <tuple>

#include "gpu/engine/device.h"

namespace opkiln::gpu {

constexpr int64_t kTileRows = 4;
constexpr int64_t kTileColumns = 8;

// OpenCL C for finding and storing a work item's tile.
extern const char kTileSource[];

// How work items map to tiles: down a band of rows first, so that a work group covers a compact block of the
// result, and its items share what they read in the cache.
struct Grid {
  Grid(int64_t matrices, int64_t rows, int64_t columns);
  int64_t band, bands, panels, items;
};

// Element (matrix, lane, k) of an operand lies at the sum of each index times its step; k is summed over. On the
// device the lanes are cut into panels of `width`, as [matrix][panel][k][width], and filled up with zeros.
struct Layout {
  int64_t matrices, lanes, depth;
  int64_t matrix_step, lane_step, depth_step;
  int64_t width;

  int64_t floats() const { return matrices * lanes * depth; }
  int64_t packed_floats() const { return matrices * RoundUp(lanes, width) * depth; }
  auto key() const { return std::tie(matrices, lanes, depth, matrix_step, lane_step, depth_step, width); }
  bool operator<(const Layout& other) const { return key() < other.key(); }
};

// The device's copies of numbers that never change. Only the op whose turn it is touches them.
using Constant = std::map<Layout, Buffer>;

struct Operand {
  const float* data = nullptr;
  Constant* constant = nullptr;  // Null unless `data` stays as it is for as long as that lives.
};

// The operand in panels: in `slot`, or in a constant's own buffer, which is filled only once.
cl::Memory Pack(Turn& turn, const Operand& operand, const Layout& layout, Slot slot);

}  // namespace opkiln::gpu
