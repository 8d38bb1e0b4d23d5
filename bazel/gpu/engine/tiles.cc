#include "gpu/engine/tiles.h"

#include <algorithm>

#include "gpu/engine/counters.h"

namespace opkiln::gpu {

const char kTileSource[] = R"cl(
typedef struct { int matrix, row, column; } Tile;

Tile find_tile(int item, int band, int bands, int panels) {
  const int strip = item / band / panels;
  Tile tile = {strip / bands, (strip % bands * band + item % band) * 4, item / band % panels * 8};
  return tile;
}

void store_row(global float* to, float8 sum, int columns) {
  if (columns >= 8) {
    vstore8(sum, 0, to);
  } else {
    float lanes[8];
    vstore8(sum, 0, lanes);
    for (int i = 0; i < columns; ++i) to[i] = lanes[i];
  }
}

// `rows` and `columns` count from the tile's corner to the edges of the result.
void store_tile(global float* to, int row_step, int rows, int columns, float8 s0, float8 s1, float8 s2, float8 s3) {
  store_row(to, s0, columns);
  if (rows > 1) store_row(to + row_step, s1, columns);
  if (rows > 2) store_row(to + 2 * row_step, s2, columns);
  if (rows > 3) store_row(to + 3 * row_step, s3, columns);
}
)cl";

namespace {

// An item gathers four lanes at one depth.
constexpr Source kPack = {"pack", "\n", R"cl(
kernel void pack(int first, int end, global const float* restrict from, global float4* restrict to, int lanes,
                 int depth, int matrix_step, int lane_step, int depth_step, int quads, int panels) {
  const int item = first + (int)get_global_id(0);
  if (item >= end) return;
  const int k = item / quads % depth, panel = item / quads / depth;
  const int lane = (panel % panels * quads + item % quads) * 4;
  const int at = panel / panels * matrix_step + k * depth_step;
  float4 quad = 0.0f;
  if (lane < lanes) quad.x = from[at + lane * lane_step];
  if (lane + 1 < lanes) quad.y = from[at + (lane + 1) * lane_step];
  if (lane + 2 < lanes) quad.z = from[at + (lane + 2) * lane_step];
  if (lane + 3 < lanes) quad.w = from[at + (lane + 3) * lane_step];
  to[item] = quad;
}
)cl"};

void Upload(Turn& turn, const float* data, const Layout& layout, cl::Memory staging, cl::Memory to) {
  turn.Write(staging, 0, data, layout.floats());
  turn.Launch(kPack, layout.packed_floats() / 4, 4, staging, to, layout.lanes, layout.depth, layout.matrix_step,
              layout.lane_step, layout.depth_step, layout.width / 4, DivideUp(layout.lanes, layout.width));
}

}  // namespace

Grid::Grid(int64_t matrices, int64_t rows, int64_t columns)
    : band(std::min<int64_t>(8, DivideUp(rows, kTileRows))),
      bands(DivideUp(rows, kTileRows * band)),
      panels(DivideUp(columns, kTileColumns)),
      items(matrices * bands * panels * band) {}

cl::Memory Pack(Turn& turn, const Operand& operand, const Layout& layout, Slot slot) {
  if (!operand.constant) {
    const cl::Memory packed = turn.Scratch(slot, layout.packed_floats());
    Upload(turn, operand.data, layout, turn.Scratch(kStaging, layout.floats()), packed);
    return packed;
  }
  if (auto kept = operand.constant->find(layout); kept != operand.constant->end()) return kept->second.get();
  // Not the shared staging buffer, which would stay as large as the model's largest weights.
  const Buffer staging = turn.Allocate(layout.floats());
  Buffer packed = turn.Allocate(layout.packed_floats());
  Upload(turn, operand.data, layout, staging.get(), packed.get());
  if (!turn.Wait()) return nullptr;
  Count(OPKILN_GPU_WEIGHT_UPLOADS);
  return operand.constant->emplace(layout, std::move(packed)).first->second.get();
}

}  // namespace opkiln::gpu
