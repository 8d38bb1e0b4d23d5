// _KilnMean: the mean over some neighbouring axes.
#include "cpu/engine/images.h"
#include "cpu/kernels/kernel.h"

namespace opkiln::cpu {
namespace {

class MeanKernel : public Kernel {
 public:
  explicit MeanKernel(tf::OpKernelConstruction* context)
      : Kernel(context, "f"),
        first_(Attr("first").i()),
        end_(Attr("end").i()),
        rank_(Attr("rank").i()),
        keep_(Attr("keep_dims").b()) {
    Sound(context, 0 <= first_ && first_ < end_ && end_ <= rank_, "The fused op is damaged");
  }

  void Run(Call& call) override {
    Dims x, y;
    if (!call.DimsOf(0, x) ||
        !call.Require(x.rank == rank_, "The input does not have the rank that it was exported with"))
      return;
    for (int i = 0; i < x.rank; ++i) {
      const bool reduced = first_ <= i && i < end_;
      if (!reduced || keep_) y.size[y.rank++] = reduced ? 1 : x.size[i];
    }
    float* to;
    if (!call.Allocate(0, y, to) || !y.Count()) return;
    Mean(call, x.Count(0, first_), x.Count(first_, end_), x.Count(end_, x.rank), call.Floats(0), to);
  }

 private:
  const int first_, end_, rank_;
  const bool keep_;
};

OPKILN_FUSED_OP(_KilnMean, MeanKernel);

}  // namespace
}  // namespace opkiln::cpu
