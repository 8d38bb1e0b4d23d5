#include "gpu/engine/ops.h"

namespace opkiln::gpu {
namespace {

// Packing has absorbed the transposes and the ragged edges, so the loop has no conditions.
constexpr Source kMatMul = {"matmul", kTileSource, R"cl(
kernel void matmul(int first, int end, global const float4* restrict a, global const float8* restrict b,
                   global const int2* restrict pairs, global float* restrict result, int rows, int depth,
                   int columns, int band, int bands, int panels) {
  const int item = first + (int)get_global_id(0);
  const Tile tile = find_tile(item, band, bands, panels);
  if (item >= end || tile.row >= rows) return;
  const int2 pair = pairs[tile.matrix];
  a += (pair.x * ((rows + 3) / 4) + tile.row / 4) * depth;
  b += (pair.y * panels + tile.column / 8) * depth;

  float8 s0 = 0.0f, s1 = 0.0f, s2 = 0.0f, s3 = 0.0f;
  for (int k = 0; k < depth; ++k) {
    const float4 left = a[k];
    const float8 right = b[k];
    s0 += left.x * right;
    s1 += left.y * right;
    s2 += left.z * right;
    s3 += left.w * right;
  }
  result += (tile.matrix * rows + tile.row) * columns + tile.column;
  store_tile(result, columns, rows - tile.row, columns - tile.column, s0, s1, s2, s3);
}
)cl"};

Layout LayoutOf(int64_t matrices, int64_t lanes, int64_t depth, bool depth_is_last, int64_t width) {
  return {matrices, lanes, depth, lanes * depth, depth_is_last ? depth : 1, depth_is_last ? 1 : lanes, width};
}

Layout Left(const MatMul& op) { return LayoutOf(op.a_matrices, op.rows, op.depth, !op.transpose_a, kTileRows); }
Layout Right(const MatMul& op) { return LayoutOf(op.b_matrices, op.columns, op.depth, op.transpose_b, kTileColumns); }

}  // namespace

Cost MatMul::cost() const {
  const int64_t left = a.constant ? 0 : Left(*this).floats(), right = b.constant ? 0 : Right(*this).floats();
  return {1.0 * result_floats() * depth, 1.0 * left + right + result_floats()};
}

bool MatMul::Fits(const Device& device) const {
  return device.Holds(Left(*this).packed_floats()) && device.Holds(Right(*this).packed_floats()) &&
         device.Holds(result_floats()) && device.Holds(pairs.size());
}

void MatMul::Run(Turn& turn, float* result) const {
  const cl::Memory indices = turn.Scratch(kIndices, pairs.size());
  turn.Write(indices, 0, pairs.data(), pairs.size());
  const cl::Memory left = Pack(turn, a, Left(*this), kLeft);
  const cl::Memory right = Pack(turn, b, Right(*this), kRight);
  const cl::Memory product = turn.Scratch(kResult, result_floats());
  const Grid grid(products(), rows, columns);
  turn.Launch(kMatMul, grid.items, kTileRows * kTileColumns * depth, left, right, indices, product, rows, depth,
              columns, grid.band, grid.bands, grid.panels);
  turn.Read(product, result, result_floats());
}

bool MatMul::SelfTest(Turn& turn) {
  constexpr int kRows = 37, kDepth = 13, kColumns = 19;
  const std::vector<float> a = TestNumbers(kRows * kDepth), b = TestNumbers(kDepth * kColumns);
  std::vector<float> expected(kRows * kColumns), actual(expected.size());
  for (int i = 0; i < kRows * kColumns; ++i) {
    for (int k = 0; k < kDepth; ++k) expected[i] += a[i / kColumns * kDepth + k] * b[k * kColumns + i % kColumns];
  }
  MatMul{kRows, kDepth, kColumns, false, false, {a.data()}, {b.data()}}.Run(turn, actual.data());
  return actual == expected;
}

}  // namespace opkiln::gpu
