#include "cpu/engine/product.h"

#include <string.h>

namespace opkiln::cpu {
namespace {

constexpr size_t kFloat = sizeof(float);

const Products& Chosen() {
  static const Products& chosen = products();
  return chosen;
}

const Products::Tile& TileFor(size_t rows) {
  const Products::Tile* tile = Chosen().tiles;
  while (tile->rows < rows) ++tile;
  return *tile;
}

// The rows of the next tile. The last few tiles share what is left, since a thin one takes nearly as long as any.
size_t NextRows(size_t left) {
  const size_t most = Chosen().most_rows;
  return left >= 4 * most ? most : EvenPart(left, most);
}

// The columns that lie in a last panel of half the width.
size_t HalfColumns(size_t columns) {
  const size_t rest = columns % kWidestPanel;
  return Chosen().panel == kWidestPanel && rest <= kWidestPanel / 2 ? rest : 0;
}

void MultiplyTile(size_t rows, size_t depth, size_t columns, const float* a, size_t a_stride, const float* panels,
                  float* y, size_t y_stride, const Limits& limits) {
  if (rows == 1) return row_product().multiply(a, depth, panels, columns, y, limits);
  const Products::Tile& tile = TileFor(rows);
  const size_t half = HalfColumns(columns), whole = columns - half, step = Chosen().panel * kFloat;
  if (whole) tile.gemm(rows, whole, depth * kFloat, a, a_stride * kFloat, panels, y, y_stride * kFloat, step, &limits);
  if (!half) return;
  tile.half_gemm(rows, half, depth * kFloat, a, a_stride * kFloat, panels + whole * (depth + 1), y + whole,
                 y_stride * kFloat, step, &limits);
}

void MultiplyWindows(const Left& left, size_t first, size_t rows, size_t depth, size_t columns, const float* panels,
                     float* y, size_t y_stride, const Limits& limits, const float** pointers) {
  const Products::Tile& tile = TileFor(rows);
  left.Point(first, rows, tile.rows, pointers);
  const size_t half = HalfColumns(columns), whole = columns - half, step = Chosen().panel * kFloat;
  const size_t run = depth / left.taps() * kFloat, taps = left.taps() * tile.rows * sizeof(float*);
  if (whole) tile.igemm(rows, whole, run, taps, pointers, panels, y, y_stride * kFloat, step, 0, left.zeros, &limits);
  if (!half) return;
  tile.half_igemm(rows, half, run, taps, pointers, panels + whole * (depth + 1), y + whole, y_stride * kFloat, step, 0,
                  left.zeros, &limits);
}

// The microkernels take no empty sum.
void CopyBiases(size_t rows, size_t columns, const float* biases, float* y, size_t y_stride, Limits limits) {
  arithmetic().apply[kCopy](rows, columns, {biases, 0, false}, {biases, 0, false}, y, y_stride, limits);
}

}  // namespace

void Left::Point(size_t first, size_t count, size_t tile, const float** pointers) const {
  const Axis &d = geometry->depth, &h = geometry->height, &w = geometry->width;
  size_t x = first % w.out, rest = first / w.out, y = rest % h.out;
  rest /= h.out;
  size_t z = d.out == 1 ? 0 : rest % d.out, image = d.out == 1 ? rest : rest / d.out;
  // A run is the part of the tile that lies in one row of the output.
  for (size_t i = 0, run; i < count; i += run) {
    run = Least(count - i, w.out - x);
    const float** to = pointers + i;
    for (size_t kz = 0; kz < d.taps; ++kz) {
      for (size_t ky = 0; ky < h.taps; ++ky) {
        const size_t inside = d.At(z, kz) < d.size && h.At(y, ky) < h.size ? w.size : 0;
        const size_t line = ((image * d.size + d.At(z, kz)) * h.size + h.At(y, ky)) * w.size;
        for (size_t kx = 0; kx < w.taps; ++kx, to += tile) {
          size_t column = w.At(x, kx);
#pragma clang loop unroll(disable) vectorize(disable)
          for (size_t j = 0; j < run; ++j, column += w.stride)
            to[j] = column < inside ? data + (line + column) * stride : zeros;
        }
      }
    }
    x = 0;
    if (++y == h.out && (y = 0, ++z == d.out)) z = 0, ++image;
  }
  for (size_t tap = 0; count < tile && tap < taps(); ++tap) {
    for (size_t i = count; i < tile; ++i) pointers[tap * tile + i] = pointers[tap * tile + count - 1];
  }
}

Blocks::Blocks(size_t rows, size_t columns, size_t row_bytes, size_t tile, size_t panel, int threads) {
  constexpr size_t kWeightBytes = 128 << 10, kRowBytes = 512 << 10, kLeastRows = 256, kMostColumns = 512;
  row_bytes = Most(row_bytes, 1);
  width = RoundUp(EvenPart(columns, Least(kMostColumns, Most(kWeightBytes / row_bytes / panel, 1) * panel)), panel);
  height = EvenPart(rows, Most(kLeastRows, kRowBytes / row_bytes));
  // Each thread gets several tasks, so that they finish together. Whichever side is longer is cut.
  while (threads > 1 && DivideUp(rows, height) * DivideUp(columns, width) < 8u * threads) {
    if (height >= 4 * tile && (height > width || width == panel)) {
      height = DivideUp(height, 2);
    } else if (width > panel) {
      width = RoundUp(width / 2, panel);
    } else {
      break;
    }
  }
  height = RoundUp(height, tile);
  across = DivideUp(columns, width);
  count = DivideUp(rows, height) * across;
}

void MultiplyHere(size_t rows, size_t depth, size_t columns, const float* a, size_t a_stride, const float* panels,
                  float* y, size_t y_stride, Limits limits) {
  if (!depth) return CopyBiases(rows, columns, panels, y, y_stride, limits);
  const size_t width = rows == 1 ? columns : Blocks(rows, columns, depth * kFloat, 1, Chosen().panel, 1).width;
  for (size_t j = 0; j < columns; j += width) {
    for (size_t i = 0, some; i < rows; i += some) {
      some = NextRows(rows - i);
      MultiplyTile(some, depth, Least(width, columns - j), a + i * a_stride, a_stride, panels + j * (depth + 1),
                   y + i * y_stride + j, y_stride, limits);
    }
  }
}

bool Multiply(Context& context, const Left& left, const Weights& weights, size_t group, const Output& output) {
  const size_t depth = weights.depth, offset = group * weights.columns;
  if (!left.rows || !weights.columns) return true;
  if (weights.int8) return MultiplyInt8(context, left, weights, output);
  // With few rows, the time goes into reading the weights.
  const int threads = context.ThreadsFor(1.0 * Most(left.rows, 4) * weights.columns * (depth + kWorkPerElement));
  const Scratch<const float*> pointers(context, left.geometry ? 1.0 * left.taps() * Chosen().most_rows : 0, threads);
  if (!pointers) return false;
  const Blocks blocks(left.rows, weights.columns, depth * kFloat, Chosen().most_rows, Chosen().panel, threads);
  context.Run(blocks.count, threads, [&](size_t task, int thread) {
    const size_t j = task % blocks.across * blocks.width, columns = Least(blocks.width, weights.columns - j);
    const size_t first = task / blocks.across * blocks.height, end = Least(left.rows, first + blocks.height);
    const float* panels = weights.group(group) + j * (depth + 1);
    for (size_t i = first, rows; i < end; i += rows) {
      rows = NextRows(end - i);
      float* y = output.y + i * output.stride + offset + j;
      if (!depth) {
        CopyBiases(rows, columns, panels, y, output.stride, output.limits);
      } else if (left.geometry) {
        MultiplyWindows(left, i, rows, depth, columns, panels, y, output.stride, output.limits, pointers.part(thread));
      } else {
        MultiplyTile(rows, depth, columns, left.data + i * left.stride, left.stride, panels, y, output.stride,
                     output.limits);
      }
      output.Finish(i, rows, offset + j, columns);
    }
  });
  return true;
}

Rows ContiguousRows(const View& view, const float* matrix, size_t rows, size_t columns, float* room) {
  const size_t down = view.StrideFromEnd(1), across = view.StrideFromEnd(0);
  if (across <= 1) return {matrix, down, false};
  for (size_t i = 0; i < rows; ++i)
    Matrix{matrix, Matrix::kFloat, rows, columns, down, across}.ReadRow(i, 0, columns, room + i * columns);
  return {room, columns, false};
}

bool MultiplyStacks(Context& context, const View& a, const View& b, const View& y) {
  const size_t rows = y.dims.FromEnd(1), columns = y.dims.FromEnd(0), depth = a.dims.FromEnd(0);
  if (!y.dims.Count()) return true;
  const size_t matrices = y.dims.Count(0, y.dims.rank - 2);
  const int threads = context.ThreadsFor(1.0 * y.dims.Count() * (depth + kWorkPerElement));
  // Each task packs the columns that it multiplies by.
  const Blocks blocks(rows, columns, depth * kFloat, Chosen().most_rows, Chosen().panel,
                      matrices < 2u * threads ? threads : 1);
  const Scratch<float> panels(context, (depth + 1.0) * blocks.width, threads);
  const Scratch<float> copies(context, a.StrideFromEnd(0) > 1 ? 1.0 * blocks.height * depth : 0, threads);
  if (!panels || !copies) return false;
  context.Run(matrices * blocks.count, threads, [&](size_t task, int thread) {
    const size_t matrix = task / blocks.count, block = task % blocks.count;
    const size_t j = block % blocks.across * blocks.width, width = Least(blocks.width, columns - j);
    const size_t i = block / blocks.across * blocks.height, height = Least(blocks.height, rows - i);
    const float* right = b.Matrix(y.dims, matrix) + j * b.StrideFromEnd(0);
    Pack({right, Matrix::kFloat, depth, width, b.StrideFromEnd(1), b.StrideFromEnd(0)}, panels.part(thread));
    const Rows left =
        ContiguousRows(a, a.Matrix(y.dims, matrix) + i * a.StrideFromEnd(1), height, depth, copies.part(thread));
    float* to = const_cast<float*>(y.Matrix(y.dims, matrix)) + i * y.StrideFromEnd(1) + j;
    MultiplyHere(height, depth, width, left.data, left.stride, panels.part(thread), to, y.StrideFromEnd(1));
  });
  return true;
}

}  // namespace opkiln::cpu
