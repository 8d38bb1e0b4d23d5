// ResizeBilinear and ResizeNearestNeighbor.
#include "cpu/engine/images.h"
#include "cpu/kernels/kernel.h"

namespace opkiln::cpu {
namespace {

class ResizeKernel : public Kernel {
 public:
  explicit ResizeKernel(tf::OpKernelConstruction* context)
      : Kernel(context, "fi"),
        how_{type_string() == "ResizeBilinear", Attr("align_corners").b(), Attr("half_pixel_centers").b()} {
    Sound(context, !how_.align_corners || !how_.half_pixel_centers,
          "If half_pixel_centers is True, align_corners must be False");
  }

  void Run(Call& call) override {
    Dims x;
    const tf::Tensor& size = call.input(1);
    if (!call.DimsOf(0, x) || !call.Require(x.rank == 4, "The input must be 4-dimensional") ||
        !call.Require(size.dims() == 1 && size.NumElements() == 2, "The size must be a vector of two elements")) {
      return;
    }
    const int32_t* wanted = static_cast<const int32_t*>(size.data());
    if (!call.Require(wanted[0] > 0 && wanted[1] > 0, "The output dimensions must be positive") ||
        !call.Require(x.size[1] && x.size[2] && x.size[3], "The input image must be of non-zero size")) {
      return;
    }
    const Dims y = {4, {x.size[0], static_cast<size_t>(wanted[0]), static_cast<size_t>(wanted[1]), x.size[3]}};
    if (y.size[1] == x.size[1] && y.size[2] == x.size[2]) return call.context()->set_output(0, call.input(0));
    const Geometry geometry = {x.size[0], x.size[3], {}, {x.size[1], y.size[1]}, {x.size[2], y.size[2]}};
    Produce(call, y, 1, [&](const Output& output) { return Resize(call, geometry, how_, call.Floats(0), output.y); });
  }

 private:
  const Resizing how_;
};

OPKILN_STOCK_OP("ResizeBilinear", ResizeKernel);
OPKILN_STOCK_OP("ResizeNearestNeighbor", ResizeKernel);

}  // namespace
}  // namespace opkiln::cpu
