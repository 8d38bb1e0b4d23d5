// Softmax.
#include "cpu/engine/sequences.h"
#include "cpu/kernels/kernel.h"

namespace opkiln::cpu {
namespace {

class SoftmaxKernel : public Kernel {
 public:
  explicit SoftmaxKernel(tf::OpKernelConstruction* context) : Kernel(context, "f") {}

  void Run(Call& call) override {
    const tf::Tensor& x = call.input(0);
    tf::Tensor* y;
    if (!call.Require(x.dims() >= 1, "logits must have >= 1 dimension") ||
        !call.Check(call.context()->forward_input_or_allocate_output({0}, 0, x.shape(), &y)) || !x.NumElements()) {
      return;
    }
    const size_t columns = x.dim_size(x.dims() - 1);
    Softmax(call, static_cast<size_t>(x.NumElements()) / columns, columns, call.Floats(0),
            static_cast<float*>(y->data()));
  }
};

OPKILN_STOCK_OP("Softmax", SoftmaxKernel);

}  // namespace
}  // namespace opkiln::cpu
