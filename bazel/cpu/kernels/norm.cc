// _KilnNorm: layer normalisation over the last axes.
#include "cpu/engine/sequences.h"
#include "cpu/kernels/kernel.h"

namespace opkiln::cpu {
namespace {

class NormKernel : public Kernel {
 public:
  explicit NormKernel(tf::OpKernelConstruction* context)
      : Kernel(context, "f"), axes_(Attr("axes").i()), rank_(Attr("rank").i()), epsilon_(Attr("epsilon").f()) {
    Sound(context, 0 < axes_ && axes_ <= rank_ && scale_.size() == shift_.size(), "The fused op is damaged");
  }

  void Run(Call& call) override {
    Dims x;
    if (!call.DimsOf(0, x) || !call.Require(x.rank == rank_ && x.Count(rank_ - axes_, rank_) == scale_.size(),
                                            "The input does not have the shape that it was exported with")) {
      return;
    }
    Produce(call, x, axes_, [&](const Output& output) {
      Normalise(call, x.Count(0, rank_ - axes_), scale_.size(), call.Floats(0), epsilon_, scale_.data(), shift_.data(),
                output);
      return true;
    });
  }

 private:
  const int axes_, rank_;
  const float epsilon_;
};

OPKILN_FUSED_OP(_KilnNorm, NormKernel);

}  // namespace
}  // namespace opkiln::cpu
