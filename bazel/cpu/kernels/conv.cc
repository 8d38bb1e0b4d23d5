// Conv2D, Conv3D and _KilnConv.
#include "cpu/engine/images.h"
#include "cpu/kernels/window.h"

namespace opkiln::cpu {
namespace {

class ConvKernel : public ConvolutionKernel {
 public:
  explicit ConvKernel(tf::OpKernelConstruction* context)
      : ConvolutionKernel(context, "fw"), packed_groups_(Attr("groups").i()) {}

  void Run(Call& call) override {
    Dims x, filter, y;
    Geometry geometry;
    if (!call.DimsOf(0, x) || !Slide(call, x, filter, geometry, y)) return;
    const size_t each = filter.FromEnd(1), columns = filter.FromEnd(0), groups = each ? geometry.channels / each : 0;
    if (!call.Require(groups && geometry.channels % each == 0,
                      "The input depth must be evenly divisible by the filter depth") ||
        !call.Require(columns % groups == 0, "The output depth must be evenly divisible by the number of groups")) {
      return;
    }
    if (panel_ &&
        !call.Require(groups == packed_groups_, "The input does not have the depth that the model was packed for"))
      return;
    Matrix matrix;
    if (!Describe(call, groups, geometry.taps() * each, columns / groups, columns, 1, matrix)) return;
    const size_t step = panel_ ? PackedFloats(matrix.depth, matrix.columns, panel_) : matrix.columns;
    std::unique_ptr<Weights> own;
    const Weights* weights =
        weights_.Get(call, IsConstant(1), own, [&] { return Prepare(matrix, groups, step, {IsConstant(1)}); });
    if (!weights) return;
    y.size[y.rank - 1] = columns;
    Produce(call, y, 1,
            [&](const Output& output) { return Convolve(call, geometry, call.Floats(0), *weights, !own, output); });
  }

 private:
  const size_t packed_groups_;
};

OPKILN_STOCK_OP("Conv2D", ConvKernel);
OPKILN_STOCK_OP("Conv3D", ConvKernel);
OPKILN_FUSED_OP(_KilnConv, ConvKernel);

}  // namespace
}  // namespace opkiln::cpu
