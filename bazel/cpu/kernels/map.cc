// _KilnMap: a chain of element-wise ops.
#include "cpu/kernels/kernel.h"

namespace opkiln::cpu {
namespace {

class MapKernel : public Kernel {
 public:
  explicit MapKernel(tf::OpKernelConstruction* context) : Kernel(context, "") {
    Sound(context, !program_.instructions.empty(), "The fused op is damaged");
  }
  void Run(Call& call) override { MapInputs(call, nullptr, 0); }
};

OPKILN_FUSED_OP(_KilnMap, MapKernel);

}  // namespace
}  // namespace opkiln::cpu
