// MaxPool, AvgPool and _KilnMaxPool, whose padding is zeros.
#include "cpu/engine/images.h"
#include "cpu/kernels/window.h"

namespace opkiln::cpu {
namespace {

class PoolKernel : public Kernel {
 public:
  explicit PoolKernel(tf::OpKernelConstruction* context)
      : Kernel(context, "f"),
        sliding_(OPKILN_SLIDING_ATTRS),
        window_(Ints("ksize")),
        mean_(type_string() == "AvgPool") {
    if (!Sound(context, !sliding_.Fault(!mean_), sliding_.Fault(!mean_))) return;
    Sound(context,
          window_.size() == 4 && sliding_.rank() == 4 && window_[0] == 1 && window_[1] > 0 && window_[2] > 0 &&
              (window_[3] == 1 || AcrossChannels()),
          "The window must have 4 positive sizes, and lie across either the image or whole strides of its depth");
  }

  void Run(Call& call) override {
    Dims x, y;
    Geometry geometry;
    const size_t taps[] = {static_cast<size_t>(window_[1]), static_cast<size_t>(window_[2])}, depth = window_[3];
    if (!call.DimsOf(0, x) || !sliding_.Slide(call, x, taps, geometry, y)) return;
    if (depth > 1) {
      if (!call.Require(x.size[3] % depth == 0, "The depth window must evenly divide the input depth")) return;
      y.size[3] /= depth;
      geometry = {1, 1, {}, {}, {x.Count(), y.Count(), depth, depth}};
    }
    Produce(call, y, 1, [&](const Output& output) {
      if (mean_) {
        PoolMean(call, geometry, call.Floats(0), output.y);
      } else {
        PoolLargest(call, geometry, fused_, call.Floats(0), output.y);
      }
      return true;
    });
  }

 private:
  bool AcrossChannels() const {
    return !mean_ && window_[1] == 1 && window_[2] == 1 && sliding_.stride(1) == 1 && sliding_.stride(2) == 1 &&
           sliding_.stride(3) == window_[3] && Attr("padding").s() != "EXPLICIT";
  }

  const Sliding sliding_;
  const std::vector<int> window_;
  const bool mean_;
};

OPKILN_STOCK_OP("MaxPool", PoolKernel);
OPKILN_STOCK_OP("AvgPool", PoolKernel);
OPKILN_FUSED_OP(_KilnMaxPool, PoolKernel);

}  // namespace
}  // namespace opkiln::cpu
