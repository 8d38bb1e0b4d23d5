// A kernel that stands in front of a stock one, and hands it whatever the device does not compute. That includes
// invalid inputs, so error messages stay TensorFlow's own.
#pragma once
#include <memory>

#include "gpu/engine/counters.h"
#include "gpu/engine/offload.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace opkiln::gpu {

namespace tf = ::tensorflow;

// Each returns `stock` itself unless it is a kernel of its op. One that is not linked in is null.
[[gnu::weak, gnu::visibility("hidden")]] tf::OpKernel* WrapMatMul(tf::OpKernelConstruction*, tf::OpKernel* stock);
[[gnu::weak, gnu::visibility("hidden")]] tf::OpKernel* WrapConv(tf::OpKernelConstruction*, tf::OpKernel* stock);

// A float tensor as an operand. Only the value of a Const node counts as constant: a fed tensor or a variable may
// come back at the same address with other numbers.
Operand OperandOf(const tf::Tensor& tensor);

template <class Op>
class OffloadedKernel : public tf::OpKernel {
 public:
  OffloadedKernel(tf::OpKernelConstruction* context, tf::OpKernel* stock, OpkilnGpuCounter on_device,
                  OpkilnGpuCounter on_cpu)
      : OpKernel(context), stock_(stock), on_device_(on_device), on_cpu_(on_cpu) {}

  // Kernels go when their session does.
  ~OffloadedKernel() override { ReleaseScratch(); }

  void Compute(tf::OpKernelContext* context) final {
    if (ComputeOnDevice(context)) return Count(on_device_);
    Count(on_cpu_);
    stock_->Compute(context);
  }

 private:
  // Given two float tensors that are not empty, fills in `op` and the result's shape, or returns false.
  virtual bool Describe(const tf::Tensor& first, const tf::Tensor& second, Op& op, tf::TensorShape& shape) const = 0;

  bool ComputeOnDevice(tf::OpKernelContext* context) const {
    if (OpkilnGpuGetMode() == OPKILN_GPU_OFF || output_type(0) != tf::DT_FLOAT) return false;
    const tf::Tensor &first = context->input(0), &second = context->input(1);
    if (first.dtype() != tf::DT_FLOAT || second.dtype() != tf::DT_FLOAT) return false;
    if (first.NumElements() == 0 || second.NumElements() == 0) return false;
    Op op;
    tf::TensorShape shape;
    if (!Describe(first, second, op, shape) || shape.num_elements() == 0 || !ShouldOffload(op)) return false;
    // The output is set only on success, because the stock kernel must find it unset.
    tf::Tensor result;
    if (!context->allocate_temp(tf::DT_FLOAT, shape, &result).ok()) return false;
    if (!Offload(op, static_cast<float*>(result.data()))) return false;
    context->set_output(0, std::move(result));
    return true;
  }

  const std::unique_ptr<tf::OpKernel> stock_;
  const OpkilnGpuCounter on_device_, on_cpu_;
};

}  // namespace opkiln::gpu
