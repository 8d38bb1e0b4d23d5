// Defines the hook that kernels/key.h calls for every kernel that TensorFlow creates.
#include <map>
#include <mutex>

#include "gpu/kernels/offloaded.h"

namespace opkiln::gpu {
namespace {

// The device copies of each living Const kernel's value, by the value's address.
struct Constants {
  std::mutex mutex;
  std::map<const void*, Constant*> by_address;
};

Constants& constants() {
  static Constants& instance = *new Constants;
  return instance;
}

// Ties the device copies to the life of a Const kernel, which outlasts every run that reads its value.
class ConstKernel : public tf::OpKernel {
 public:
  // The stock kernel's definition has had the value stripped from it.
  ConstKernel(tf::OpKernelConstruction* context, tf::OpKernel* stock)
      : OpKernel(context, tf::NodeDef(stock->def()), /*is_deferred=*/false), stock_(stock) {
    std::lock_guard lock(constants().mutex);
    constants().by_address[const_tensor()->data()] = &copies_;
  }

  ~ConstKernel() override {
    std::lock_guard lock(constants().mutex);
    constants().by_address.erase(const_tensor()->data());
  }

  void Compute(tf::OpKernelContext* context) override { stock_->Compute(context); }
  bool IsExpensive() override { return false; }
  const tf::Tensor* const_tensor() const final { return stock_->const_tensor(); }

 private:
  const std::unique_ptr<tf::OpKernel> stock_;
  Constant copies_;
};

}  // namespace

Operand OperandOf(const tf::Tensor& tensor) {
  std::lock_guard lock(constants().mutex);
  const auto found = constants().by_address.find(tensor.data());
  return {static_cast<const float*>(tensor.data()), found == constants().by_address.end() ? nullptr : found->second};
}

}  // namespace opkiln::gpu

namespace opkiln {

tensorflow::OpKernel* Wrap(tensorflow::OpKernelConstruction* context, tensorflow::OpKernel* stock) {
  if (!context->status().ok()) return stock;
  if (const tensorflow::Tensor* value = stock->const_tensor()) {
    const bool may_be_weights = value->dtype() == tensorflow::DT_FLOAT && value->NumElements() > 0;
    return may_be_weights ? new gpu::ConstKernel(context, stock) : stock;
  }
  if (gpu::WrapMatMul) stock = gpu::WrapMatMul(context, stock);
  return gpu::WrapConv ? gpu::WrapConv(context, stock) : stock;
}

}  // namespace opkiln
