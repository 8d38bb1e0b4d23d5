// MatMul and every version of BatchMatMul.
#include "gpu/kernels/offloaded.h"
#include "tensorflow/core/util/matmul_bcast.h"

namespace opkiln::gpu {
namespace {

// What an op allows in front of its operands' last two dimensions.
enum class Batches { kNone, kEqual, kBroadcast };

// Keeps the list of pairs small. More products than this are left to the CPU.
constexpr int64_t kMostProducts = 1 << 22;

class MatMulKernel : public OffloadedKernel<MatMul> {
 public:
  MatMulKernel(tf::OpKernelConstruction* context, tf::OpKernel* stock, Batches batches)
      : OffloadedKernel(context, stock, OPKILN_GPU_MATMUL_ON_DEVICE, OPKILN_GPU_MATMUL_ON_CPU), batches_(batches) {
    // The adjoint of a real matrix is its transpose.
    OP_REQUIRES_OK(context, context->GetAttr(batches == Batches::kNone ? "transpose_a" : "adj_x", &transpose_a_));
    OP_REQUIRES_OK(context, context->GetAttr(batches == Batches::kNone ? "transpose_b" : "adj_y", &transpose_b_));
  }

 private:
  bool Describe(const tf::Tensor& a, const tf::Tensor& b, MatMul& op, tf::TensorShape& shape) const override {
    if (!RanksAgree(a, b)) return false;
    op.transpose_a = transpose_a_;
    op.transpose_b = transpose_b_;
    op.rows = a.dim_size(a.dims() - (transpose_a_ ? 1 : 2));
    op.depth = a.dim_size(a.dims() - (transpose_a_ ? 2 : 1));
    op.columns = b.dim_size(b.dims() - (transpose_b_ ? 2 : 1));
    if (op.depth != b.dim_size(b.dims() - (transpose_b_ ? 1 : 2))) return false;

    const tf::MatMulBCast batch(a.shape().dim_sizes(), b.shape().dim_sizes());
    if (!batch.IsValid() || batch.output_batch_size() > kMostProducts) return false;
    op.a_matrices = batch.x_batch_size();
    op.b_matrices = batch.y_batch_size();
    op.pairs.resize(2 * batch.output_batch_size());
    for (int64_t i = 0; i < batch.output_batch_size(); ++i) {
      op.pairs[2 * i] = batch.IsBroadcastingRequired() ? batch.x_batch_indices()[i] : i;
      op.pairs[2 * i + 1] = batch.IsBroadcastingRequired() ? batch.y_batch_indices()[i] : i;
    }
    op.a = OperandOf(a);
    op.b = OperandOf(b);
    shape = batch.output_batch_shape();
    return shape.AddDimWithStatus(op.rows).ok() && shape.AddDimWithStatus(op.columns).ok();
  }

  bool RanksAgree(const tf::Tensor& a, const tf::Tensor& b) const {
    if (a.dims() < 2 || b.dims() < 2) return false;
    if (batches_ == Batches::kBroadcast) return true;
    if (a.dims() != b.dims() || (batches_ == Batches::kNone && a.dims() != 2)) return false;
    for (int i = 0; i < a.dims() - 2; ++i) {
      if (a.dim_size(i) != b.dim_size(i)) return false;
    }
    return true;
  }

  const Batches batches_;
  bool transpose_a_ = false, transpose_b_ = false;
};

}  // namespace

tf::OpKernel* WrapMatMul(tf::OpKernelConstruction* context, tf::OpKernel* stock) {
  const std::string& op = stock->type_string();
  if (op == "MatMul") return new MatMulKernel(context, stock, Batches::kNone);
  if (op == "BatchMatMul") return new MatMulKernel(context, stock, Batches::kEqual);
  if (op == "BatchMatMulV2" || op == "BatchMatMulV3") return new MatMulKernel(context, stock, Batches::kBroadcast);
  return stock;
}

}  // namespace opkiln::gpu
