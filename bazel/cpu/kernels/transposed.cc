// Conv2DBackpropInput, which is how a transposed convolution is written, and _KilnTransposed.
#include "cpu/engine/images.h"
#include "cpu/kernels/window.h"

namespace opkiln::cpu {
namespace {

class TransposedKernel : public ConvolutionKernel {
 public:
  explicit TransposedKernel(tf::OpKernelConstruction* context) : ConvolutionKernel(context, "iwf") {
    Sound(context, sliding_.rank() == 4 && !panel_, "Sliding window strides field must specify 4 dimensions");
  }

  void Run(Call& call) override {
    Dims x, y, filter, forward;
    Geometry geometry;
    if (!call.DimsOf(2, x) || !WeightDims(call, filter) || !ResultDims(call, x, filter, y) ||
        !Slide(call, y, filter, geometry, forward))
      return;
    const size_t channels = filter.size[2], depth = forward.size[3] = filter.size[3];
    const bool agree = std::equal(x.size, x.size + 4, forward.size) && channels == y.size[3];
    Matrix matrix;
    if (!call.Require(agree, "The size of out_backprop does not match that computed from input_sizes and the filter") ||
        !Describe(call, 1, depth, channels, 1, depth, matrix)) {
      return;
    }
    std::unique_ptr<Weights> own;
    const Weights* weights = weights_.Get(call, IsConstant(1), own, [&] {
      std::vector<float> scales;
      for (size_t tap = 0; tap < geometry.taps(); ++tap) scales.insert(scales.end(), scale_.begin(), scale_.end());
      Matrix row = matrix;
      row.columns *= geometry.width.taps;
      row.scale = scales.empty() ? nullptr : scales.data();
      row.shift = nullptr;
      return Prepare(row, geometry.height.taps, row.columns * depth, {IsConstant(1), false});
    });
    if (!weights) return;
    Produce(call, y, 1, [&](const Output& output) {
      return ConvolveTransposed(call, geometry, call.Floats(2), *weights, matrix.shift, output);
    });
  }

 private:
  // The first input gives all four sizes, or only the height and the width.
  static bool ResultDims(Call& call, const Dims& x, const Dims& filter, Dims& y) {
    const tf::Tensor& sizes = call.input(0);
    const int64_t count = sizes.NumElements();
    if (!call.Require(sizes.dims() == 1 && (count == 4 || count == 2),
                      "input_sizes must be a vector of 4 values or 2") ||
        !call.Require(x.rank == 4 && filter.rank == 4, "out_backprop and the filter must be 4-dimensional")) {
      return false;
    }
    y = {4, {x.size[0], 0, 0, filter.size[2]}};
    for (int i = 0; i < count; ++i) {
      const int32_t size = static_cast<const int32_t*>(sizes.data())[i];
      if (!call.Require(size >= 0, "input_sizes must not be negative")) return false;
      y.size[i + (count == 2)] = size;
    }
    return true;
  }
};

OPKILN_STOCK_OP("Conv2DBackpropInput", TransposedKernel);
OPKILN_FUSED_OP(_KilnTransposed, TransposedKernel);

}  // namespace
}  // namespace opkiln::cpu
