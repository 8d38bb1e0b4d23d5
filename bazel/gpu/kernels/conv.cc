// Conv2D. The stock kernel has already checked the attributes.
#include "gpu/kernels/offloaded.h"
#include "tensorflow/core/framework/kernel_shape_util.h"
#include "tensorflow/core/util/padding.h"

namespace opkiln::gpu {
namespace {

class ConvKernel : public OffloadedKernel<Conv2D> {
 public:
  ConvKernel(tf::OpKernelConstruction* context, tf::OpKernel* stock)
      : OffloadedKernel(context, stock, OPKILN_GPU_CONV_ON_DEVICE, OPKILN_GPU_CONV_ON_CPU) {
    OP_REQUIRES_OK(context, context->GetAttr("data_format", &format_));
    OP_REQUIRES_OK(context, context->GetAttr("strides", &strides_));
    OP_REQUIRES_OK(context, context->GetAttr("dilations", &dilations_));
    OP_REQUIRES_OK(context, context->GetAttr("padding", &padding_));
    if (padding_ == tf::EXPLICIT) OP_REQUIRES_OK(context, context->GetAttr("explicit_paddings", &paddings_));
    paddings_.resize(8);
  }

 private:
  bool Describe(const tf::Tensor& input, const tf::Tensor& filter, Conv2D& op, tf::TensorShape& shape) const override {
    if (format_ != "NHWC" || input.dims() != 4 || filter.dims() != 4) return false;
    op.batch = input.dim_size(0);
    op.in_channels = input.dim_size(3);
    op.out_channels = filter.dim_size(3);
    if (op.in_channels % filter.dim_size(2) != 0) return false;
    op.groups = op.in_channels / filter.dim_size(2);
    if (op.out_channels % op.groups != 0) return false;
    if (!DescribeAxis(input, filter, 1, op.y) || !DescribeAxis(input, filter, 2, op.x)) return false;
    op.input = static_cast<const float*>(input.data());
    op.filter = OperandOf(filter);
    return tf::TensorShape::BuildTensorShape({op.batch, op.y.output, op.x.output, op.out_channels}, &shape).ok();
  }

  bool DescribeAxis(const tf::Tensor& input, const tf::Tensor& filter, int dimension, Axis& axis) const {
    axis.input = input.dim_size(dimension);
    axis.filter = filter.dim_size(dimension - 1);
    axis.stride = strides_[dimension];
    axis.dilation = dilations_[dimension];
    axis.padding_before = paddings_[2 * dimension];
    int64_t padding_after = paddings_[2 * dimension + 1];
    return tf::GetWindowedOutputSizeVerbose(axis.input, axis.filter, axis.dilation, axis.stride, padding_,
                                            &axis.output, &axis.padding_before, &padding_after)
        .ok();
  }

  std::string format_;
  std::vector<int32_t> strides_, dilations_;
  tf::Padding padding_ = tf::VALID;
  std::vector<int64_t> paddings_;  // Before and after each of N, H, W and C.
};

}  // namespace

tf::OpKernel* WrapConv(tf::OpKernelConstruction* context, tf::OpKernel* stock) {
  return stock->type_string() == "Conv2D" ? new ConvKernel(context, stock) : stock;
}

}  // namespace opkiln::gpu
