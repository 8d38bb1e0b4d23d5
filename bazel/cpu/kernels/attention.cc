// _KilnAttention: queries, keys and values, then what the program on the scores reads, such as a mask.
#include "cpu/engine/sequences.h"
#include "cpu/kernels/stacks.h"

namespace opkiln::cpu {
namespace {

class AttentionKernel : public Kernel {
 public:
  explicit AttentionKernel(tf::OpKernelConstruction* context) : Kernel(context, "fff"), orders_(Ints("orders"), 3) {
    Sound(context, orders_.Valid(), "The fused op is damaged");
  }

  void Run(Call& call) override {
    View extras[kMostOperands];
    Attention job = {.program = program_.instructions.empty() ? nullptr : &program_,
                     .extras = extras,
                     .extra_count = call.inputs() - 3};
    if (!orders_.Read(call, 0, job.query) || !orders_.Read(call, 1, job.keys) || !orders_.Read(call, 2, job.values))
      return;
    const size_t length = job.keys.dims.FromEnd(1);
    Dims scores = WithMatrices(job.query.dims, job.query.dims.FromEnd(1), 1);
    bool agree = job.query.dims.FromEnd(0) == job.keys.dims.FromEnd(0) && length == job.values.dims.FromEnd(1) &&
                 scores.Broadcast(WithMatrices(job.keys.dims, 1, length)) &&
                 scores.Broadcast(WithMatrices(job.values.dims, 1, 1));
    for (int i = 0; i < job.extra_count; ++i) {
      if (!call.ViewOf(3 + i, extras[i])) return;
      agree = agree && scores.Broadcast(extras[i].dims);
    }
    if (call.Require(agree && scores.FromEnd(0) == length, "Incompatible shapes in attention") &&
        orders_.Allocate(call, WithMatrices(scores, scores.FromEnd(1), job.values.dims.FromEnd(0)), job.y)) {
      call.Enough(Attend(call, job));
    }
  }

 private:
  const Orders orders_;
};

OPKILN_FUSED_OP(_KilnAttention, AttentionKernel);

}  // namespace
}  // namespace opkiln::cpu
