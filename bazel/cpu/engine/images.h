// Ops on images whose channels come last. Each function that returns a bool gives false when it runs out of memory.
#pragma once
#include "cpu/engine/product.h"

namespace opkiln::cpu {

// Weights that will be used again may be given Winograd's form.
bool Convolve(Context&, const Geometry&, const float* x, const Weights&, bool weights_last, const Output&);

// False also where Winograd's way does not pay, or meets a value that is not finite: a tile would spread it to
// outputs whose windows do not hold it.
bool ConvolveByWinograd(Context&, const Geometry&, const float* x, const Weights&, const Output&);

// The biases, then the weights of each tap, as one group of a single row each.
std::unique_ptr<Weights> PrepareDepthwise(const Matrix&);
bool ConvolveDepthwise(Context&, const Geometry&, const float* x, const Weights&, const Output&);

// The transpose of the convolution that `geometry` describes, whose input is the output here. The weights have a
// group for each row of the filter, and that a column for each of its taps and each output channel.
bool ConvolveTransposed(Context&, const Geometry&, const float* x, const Weights&, const float* shift, const Output&);

// With `zeros`, the padding counts as zeros. Otherwise it is left out.
void PoolLargest(Context&, const Geometry&, bool zeros, const float* x, float* y);
void PoolMean(Context&, const Geometry&, const float* x, float* y);

// The mean along the middle axis of `outer` x `count` x `inner` floats.
void Mean(Context&, size_t outer, size_t count, size_t inner, const float* x, float* y);

// The geometry's sizes and outputs are those before and after.
struct Resizing {
  bool bilinear, align_corners, half_pixel_centers;
};
bool Resize(Context&, const Geometry&, Resizing, const float* x, float* y);

}  // namespace opkiln::cpu
