// 3x3 convolution by Winograd's F(4x4, 3x3): 36 multiplications for a tile of 16 outputs, where the plain way takes
// 144.
#include <string.h>

#include <atomic>

#include "cpu/engine/images.h"

namespace opkiln::cpu {
namespace {

constexpr size_t kPlanes = 36, kLeastChannels = 16;

// Each plane's panels, whose own biases are zero, and then the biases.
void TransformFilter(const Weights& weights) {
  const size_t channels = weights.depth / 9, panel = products().panel;
  const size_t padded = PaddedColumns(weights.columns, panel), plane = PackedFloats(channels, weights.columns);
  float* planes = weights.transformed.Allocate(1.0 * kPlanes * plane + padded, true);
  for (size_t j = 0; planes && j < padded; j += panel) {
    const size_t width = Least(panel, padded - j);
    const float* from = weights.data + j * (weights.depth + 1);
    float* to = planes + j * (channels + 1);
    memcpy(planes + kPlanes * plane + j, from, width * sizeof(float));
    for (size_t p = 0; p < kPlanes; ++p) memset(to + p * plane, 0, width * sizeof(float));
    winograd().filter(from + width, channels * width, to + width, plane);
  }
}

// The transformed weights are four times as many, so enough tiles must share them, and few may overhang the image.
bool WinogradPays(const Geometry& geometry, const Weights& weights, size_t tiles) {
  const auto suits = [](const Axis& axis) { return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1; };
  return suits(geometry.height) && suits(geometry.width) && geometry.depth.size == 1 && geometry.depth.Plain() &&
         weights.groups == 1 && !weights.int8 && geometry.channels >= kLeastChannels &&
         weights.columns >= kLeastChannels && tiles >= 12 && geometry.outputs() >= tiles * 9;
}

class Tiling {
 public:
  Tiling(const Geometry& geometry, const float* x, const float* zeros, const Weights& weights, const Output& output,
         size_t most_tiles)
      : geometry_(geometry),
        x_(x),
        zeros_(zeros),
        weights_(weights),
        output_(output),
        across_(DivideUp(geometry.width.out, 4)),
        down_(DivideUp(geometry.height.out, 4)),
        in_plane_(PlaneOf(most_tiles * geometry.channels)),
        out_plane_(PlaneOf(most_tiles * weights.columns)) {}

  size_t ScratchFloats() const { return kPlanes * (in_plane_ + out_plane_); }
  bool finite() const { return finite_; }

  void Convolve(Context& context, int threads, size_t first, size_t count, float* scratch) {
    const size_t channels = geometry_.channels, columns = weights_.columns, plane = PackedFloats(channels, columns);
    float *in = scratch, *out = scratch + kPlanes * in_plane_;
    const float* planes = weights_.transformed.data();
    context.Run(count, threads, [&](size_t t, int) { TileInto(first + t, in + t * channels); });
    context.Run(kPlanes, threads, [&](size_t p, int) {
      MultiplyHere(count, channels, columns, in + p * in_plane_, channels, planes + p * plane, out + p * out_plane_,
                   columns);
    });
    context.Run(count, threads,
                [&](size_t t, int) { TileBack(first + t, out + t * columns, planes + kPlanes * plane); });
  }

 private:
  // An odd number of cache lines, or the planes would all fall into a few sets of the cache.
  static size_t PlaneOf(size_t floats) { return RoundUp(floats, 16) | 16; }

  void TileInto(size_t tile, float* planes) const {
    const Axis &h = geometry_.height, &w = geometry_.width;
    const size_t image = tile / across_ / down_, top = tile / across_ % down_ * 4, left = tile % across_ * 4;
    const float* pixels[kPlanes];
    for (size_t i = 0; i < 6; ++i) {
      for (size_t j = 0; j < 6; ++j) {
        const size_t y = top + i - h.before, x = left + j - w.before;
        pixels[i * 6 + j] =
            y < h.size && x < w.size ? x_ + ((image * h.size + y) * w.size + x) * geometry_.channels : zeros_;
      }
    }
    winograd().into(pixels, geometry_.channels, planes, in_plane_);
  }

  void TileBack(size_t tile, const float* planes, const float* bias) {
    const size_t height = geometry_.height.out, width = geometry_.width.out, channels = weights_.columns;
    const size_t image = tile / across_ / down_, top = tile / across_ % down_ * 4, left = tile % across_ * 4;
    const size_t rows = Least(4, height - top), columns = Least(4, width - left),
                 pixel = (image * height + top) * width + left;
    if (!winograd().back(planes, out_plane_, bias, channels, output_.y + pixel * channels, width * channels, rows,
                         columns, output_.limits)) {
      finite_ = false;
    }
    for (size_t i = 0; i < rows; ++i) output_.Finish(pixel + i * width, columns, 0, channels);
  }

  const Geometry& geometry_;
  const float *x_, *zeros_;
  const Weights& weights_;
  const Output& output_;
  const size_t across_, down_, in_plane_, out_plane_;
  std::atomic<bool> finite_ = true;
};

}  // namespace

bool ConvolveByWinograd(Context& context, const Geometry& geometry, const float* x, const Weights& weights,
                        const Output& output) {
  const size_t tiles = geometry.batch * DivideUp(geometry.height.out, 4) * DivideUp(geometry.width.out, 4);
  if (!WinogradPays(geometry, weights, tiles)) return false;
  std::call_once(weights.transforming, TransformFilter, weights);
  if (!weights.transformed.data()) return false;

  // Small weights stay in the second cache beside a small block of tiles. Large ones are read once for a large block.
  constexpr size_t kCachedWeights = 640 << 10, kBlockBytes = 256 << 10, kLargeBlock = 64;
  const size_t tile_bytes = kPlanes * (geometry.channels + weights.columns) * sizeof(float),
               rows = products().most_rows;
  const bool cached = kPlanes * geometry.channels * weights.columns * sizeof(float) <= kCachedWeights;
  const size_t block = cached ? Most(kBlockBytes / tile_bytes / rows, 2) * rows : EvenPart(tiles, kLargeBlock);
  const size_t blocks = DivideUp(tiles, block);
  const int threads = context.ThreadsFor(1.0 * kPlanes * tiles * geometry.channels * weights.columns);
  const int outer = blocks >= 4u * threads ? threads : 1;

  const Scratch<float> zeros(context, geometry.channels);
  Tiling tiling(geometry, x, zeros.part(), weights, output, block);
  const Scratch<float> scratch(context, tiling.ScratchFloats(), outer);
  if (!zeros || !scratch) return false;
  memset(zeros.part(), 0, geometry.channels * sizeof(float));
  context.Run(blocks, outer, [&](size_t b, int thread) {
    tiling.Convolve(context, threads / outer, b * block, Least(block, tiles - b * block), scratch.part(thread));
  });
  return tiling.finite();
}

}  // namespace opkiln::cpu
