// DepthwiseConv2dNative and _KilnDepthwise.
#include "cpu/engine/images.h"
#include "cpu/kernels/window.h"

namespace opkiln::cpu {
namespace {

class DepthwiseKernel : public ConvolutionKernel {
 public:
  explicit DepthwiseKernel(tf::OpKernelConstruction* context) : ConvolutionKernel(context, "fw") {
    Sound(context, sliding_.rank() == 4 && !panel_, "Sliding window strides field must specify 4 dimensions");
  }

  void Run(Call& call) override {
    Dims x, filter, y;
    Geometry geometry;
    if (!call.DimsOf(0, x) || !Slide(call, x, filter, geometry, y)) return;
    const size_t channels = y.size[3] = filter.Count(2, 4);
    Matrix matrix;
    if (!call.Require(filter.size[2] == geometry.channels, "The input and filter must have the same depth") ||
        !Describe(call, 1, geometry.taps(), channels, channels, 1, matrix)) {
      return;
    }
    std::unique_ptr<Weights> own;
    const Weights* weights = weights_.Get(call, IsConstant(1), own, [&] { return PrepareDepthwise(matrix); });
    if (!weights) return;
    Produce(call, y, 1,
            [&](const Output& output) { return ConvolveDepthwise(call, geometry, call.Floats(0), *weights, output); });
  }
};

OPKILN_STOCK_OP("DepthwiseConv2dNative", DepthwiseKernel);
OPKILN_FUSED_OP(_KilnDepthwise, DepthwiseKernel);

}  // namespace
}  // namespace opkiln::cpu
