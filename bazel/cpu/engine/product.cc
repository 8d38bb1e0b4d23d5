#include "cpu/engine/product.h"

#include <string.h>

namespace opkiln::cpu {
namespace {

constexpr size_t kFloat = sizeof(float);

const Products& Chosen() {
  static const Products& chosen = products();
  return chosen;
}

size_t MostRows(size_t columns) { return columns <= Chosen().panel ? Chosen().most_narrow_rows : Chosen().most_rows; }

// A block is a whole number of these columns.
size_t BlockUnit() { return Chosen().panel == kWidestPanel ? 2 * kWidestPanel : Chosen().panel; }

// Gives the pointers of one tile after another. Where no tap meets the padding, they differ only by a shift.
class Pointing {
 public:
  Pointing(const Left& left, const float** pointers) : left_(left), pointers_(pointers) {}

  void Point(size_t first, size_t height, Tile& tile) {
    const Axis &h = left_.geometry->height, &w = left_.geometry->width;
    const size_t x = first % w.out, line = first / w.out, last = x + tile.rows - 1;
    const bool inside_across = last < w.out && w.At(x, 0) < w.size && w.At(last, w.taps - 1) < w.size;
    const bool same_lines = line == line_ || (!h.Padded() && left_.geometry->depth.Plain());
    const size_t place = (line / h.out * h.size + line % h.out * h.stride) * w.size + x * w.stride;
    tile.pointers = pointers_;
    if (!inside_across || !same_lines || tile.rows != rows_) {
      left_.Point(first, tile.rows, height, pointers_);
      rows_ = inside_across ? tile.rows : 0;
      line_ = line;
      place_ = place;
    }
    tile.shift = (place - place_) * left_.stride;
  }

 private:
  const Left& left_;
  const float** const pointers_;
  // Of the tile that the pointers were made for. No rows if they serve no other.
  size_t rows_ = 0, line_ = 0, place_ = 0;
};

// What a block's tiles fetch for the time after them: the last few the next weights, and the others the next rows.
class Fetching {
 public:
  Fetching(const Tile& block, size_t tiles)
      : steps_(DivideUp(block.columns, 2 * Chosen().panel) * block.taps * block.run),
        last_(Least(tiles, 8)),
        tiles_(tiles) {
    const size_t end = block.skipped + block.taps * block.run, panel = Chosen().panel;
    const bool split = block.taps * block.run < block.depth;
    const size_t floats = PackedFloats(block.depth, block.columns, panel);
    // After the last panel comes the next block, or the next layer's weights.
    weights_ = block.panels + (end < block.depth ? (end + 1) * panel : floats);
    panels_ = split && last_ > 1 ? 2 : 1;
    panel_size_ = (block.depth + 1) * panel;
    step_ = Least(kCacheLine,
                  DivideUp((split ? block.taps * block.run * panel : floats) * kFloat, last_ / panels_ * steps_));
  }

  void Aim(size_t number, Tile& tile) const {
    if (number + last_ >= tiles_) {
      const size_t turn = number + last_ - tiles_;
      tile.ahead =
          reinterpret_cast<const char*>(weights_ + turn % panels_ * panel_size_) + turn / panels_ * steps_ * step_;
      tile.ahead_step = step_;
    } else {
      const bool unbroken = !tile.pointers && tile.a_stride == tile.run;
      tile.ahead = reinterpret_cast<const char*>(tile.a + (unbroken ? tile.rows * tile.run : 0));
      tile.ahead_step = unbroken && steps_ == tile.run ? tile.rows * kFloat : 0;
    }
  }

 private:
  static constexpr size_t kCacheLine = 64;
  const size_t steps_, last_, tiles_;
  const float* weights_;
  size_t panels_, panel_size_, step_;
};

// Multiplies rows `first` to `end` by the tile's panels. Its `y` and `added` are those of row 0.
template <class Finish>
void MultiplyBlock(const Left& left, size_t first, size_t end, Tile tile, const float** pointers, Finish finish) {
  const size_t tiles = DivideUp(end - first, MostRows(tile.columns)), short_rows = (end - first) / tiles,
               tall = (end - first) % tiles;
  const size_t skipped_taps = left.geometry ? tile.skipped / tile.run : 0;
  float* const y = tile.y;
  const float* const added = tile.added;
  const Fetching fetching(tile, tiles);
  Pointing pointing(left, pointers);
  // The tiles are as equal as can be, since a thin one takes nearly as long as any.
  for (size_t t = 0, i = first; t < tiles; ++t, i += tile.rows) {
    tile.rows = short_rows + (t < tall);
    tile.y = y + i * tile.y_stride;
    tile.added = added ? added + i * tile.y_stride : nullptr;
    const Products::Height* height = Chosen().heights;
    while (height->rows < tile.rows) ++height;
    tile.a = left.geometry ? left.zeros : left.data + i * left.stride + tile.skipped;
    tile.a_stride = left.stride;
    if (left.geometry) {
      pointing.Point(i, height->rows, tile);
      tile.pointers += skipped_taps * height->rows;
    }
    if (tile.rows == 1 && !left.geometry && !added && tile.run == tile.depth) {
      row_product().multiply(tile.a, tile.depth, tile.panels, tile.columns, tile.y, tile.limits);
    } else {
      if (Chosen().thorough) fetching.Aim(t, tile);
      height->multiply(tile);
    }
    finish(i, tile.rows);
  }
}

// The same, in parts of the depth whose weights stay in the second cache. Each part adds to the last.
template <class Finish>
void MultiplyInParts(const Left& left, size_t first, size_t end, const Tile& whole, const float** pointers,
                     Finish finish) {
  constexpr size_t kPart = 1024;
  const bool split = Chosen().thorough && whole.depth > kPart * 3 / 2 && end - first > 1;
  const size_t unit = left.geometry ? whole.run : 1;
  const size_t step = split ? EvenPart(whole.depth / unit, kPart / unit) * unit : whole.depth;
  for (Tile part = whole; part.skipped < whole.depth; part.skipped += step, part.added = whole.y) {
    const size_t length = Least(step, whole.depth - part.skipped);
    const bool last = part.skipped + length == whole.depth;
    (left.geometry ? part.taps : part.run) = length / unit;
    part.limits = last ? whole.limits : Limits();
    MultiplyBlock(left, first, end, part, pointers, [&](size_t i, size_t rows) {
      if (last) finish(i, rows);
    });
  }
}

// The tensor that an output's program only adds, if a tile can do that itself.
const float* AddedBy(const Output& output) {
  if (!Chosen().thorough || !output.program || output.program->instructions.size() != 1 || output.count != 2)
    return nullptr;
  const Instruction& only = output.program->instructions[0];
  const Rows& other = output.operands[1];
  const bool unlimited = output.limits.low == Limits().low && output.limits.high == Limits().high;
  return unlimited && only.operation == kAdd && only.a + only.b == 1 && !other.flat && other.stride == output.stride
             ? other.data
             : nullptr;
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
  height = rows <= kLeastRows ? rows : EvenPart(rows, Most(kLeastRows, kRowBytes / row_bytes));
  // Each thread gets several tasks, so that they finish together. Cutting the rows has each thread read all the
  // weights, so where those are the larger side it is the last resort.
  for (size_t tasks; threads > 1 && (tasks = DivideUp(rows, height) * DivideUp(columns, width)) < 8u * threads;) {
    const bool narrowest = width == panel;
    if (height >= 4 * tile && (rows > columns ? height > width || narrowest : narrowest && tasks < 2u * threads)) {
      height = DivideUp(height, 2);
    } else if (!narrowest) {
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
  if (!rows || !columns) return;
  if (rows == 1) return row_product().multiply(a, depth, panels, columns, y, limits);
  const size_t width = Blocks(rows, columns, depth * kFloat, 1, BlockUnit(), 1).width;
  for (size_t j = 0; j < columns; j += width) {
    const Tile tile = {.columns = Least(width, columns - j),
                       .depth = depth,
                       .taps = 1,
                       .run = depth,
                       .panels = panels + j * (depth + 1),
                       .y = y + j,
                       .y_stride = y_stride,
                       .limits = limits};
    MultiplyBlock({a, rows, a_stride}, 0, rows, tile, nullptr, [](size_t, size_t) {});
  }
}

bool Multiply(Context& context, const Left& left, const Weights& weights, size_t group, const Output& output) {
  const size_t depth = weights.depth, offset = group * weights.columns;
  if (!left.rows || !weights.columns) return true;
  if (weights.int8) return MultiplyInt8(context, left, weights, output);
  if (!depth) {
    CopyBiases(left.rows, weights.columns, weights.group(group), output.y + offset, output.stride, output.limits);
    output.Finish(0, left.rows, offset, weights.columns);
    return true;
  }
  // With few rows, the time goes into reading the weights.
  const int threads = context.ThreadsFor(1.0 * Most(left.rows, 4) * weights.columns * (depth + kWorkPerElement));
  const Scratch<const float*> pointers(context, left.geometry ? 1.0 * left.taps() * Chosen().most_narrow_rows : 0,
                                       threads);
  if (!pointers) return false;
  const Blocks blocks(left.rows, weights.columns, depth * kFloat, MostRows(weights.columns), BlockUnit(), threads);
  const float* added = AddedBy(output);
  context.Run(blocks.count, threads, [&](size_t task, int thread) {
    const size_t j = task % blocks.across * blocks.width, columns = Least(blocks.width, weights.columns - j);
    const size_t first = task / blocks.across * blocks.height, end = Least(left.rows, first + blocks.height);
    const Tile tile = {.columns = columns,
                       .depth = depth,
                       .taps = left.taps(),
                       .run = depth / left.taps(),
                       .panels = weights.group(group) + j * (depth + 1),
                       .y = output.y + offset + j,
                       .y_stride = output.stride,
                       .limits = added ? output.program->instructions[0].limits : output.limits,
                       .added = added ? added + offset + j : nullptr};
    MultiplyInParts(left, first, end, tile, pointers.part(thread), [&](size_t i, size_t rows) {
      if (!added) output.Finish(i, rows, offset + j, columns);
    });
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
  const Blocks blocks(rows, columns, depth * kFloat, Chosen().most_rows, BlockUnit(),
                      matrices < 2u * threads ? threads : 1);
  const Scratch<float> panels(context, (depth + 1.0) * Least(blocks.width, RoundUp(columns, Chosen().panel)), threads);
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
