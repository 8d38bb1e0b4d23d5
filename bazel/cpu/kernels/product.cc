// MatMul and every BatchMatMul; _KilnProduct, of any tensor with weights; and _KilnStacks, of two stacks of matrices.
#include "cpu/engine/product.h"

#include "cpu/kernels/stacks.h"

namespace opkiln::cpu {
namespace {

// Contracts the last axes of the input with the first of the weights, or with their last if they are transposed.
class ProductKernel : public WeightedKernel {
 public:
  explicit ProductKernel(tf::OpKernelConstruction* context)
      : WeightedKernel(context, "fw"),
        axes_(fused_ ? Attr("axes").i() : 1),
        transposed_(Attr("transpose_b").b() || Attr("adj_y").b()) {
    Sound(context, axes_ > 0, "The fused op is damaged");
  }

  void Run(Call& call) override {
    Dims x, w;
    if (!call.DimsOf(0, x) || !WeightDims(call, w)) return;
    const int kept = x.rank - axes_, column_axes = w.rank - axes_, first_depth = transposed_ ? column_axes : 0;
    if (!call.Require(kept >= 0 && column_axes > 0 && kept + column_axes <= kMostRank &&
                          std::equal(x.size + kept, x.size + x.rank, w.size + first_depth),
                      "Matrix size-incompatible")) {
      return;
    }
    Dims y = x;
    y.rank = kept + column_axes;
    std::copy_n(w.size + (transposed_ ? 0 : axes_), column_axes, y.size + kept);
    const size_t depth = x.Count(kept, x.rank), columns = y.Count(kept, y.rank);
    Matrix matrix;
    if (!Describe(call, 1, depth, columns, transposed_ ? 1 : columns, transposed_ ? depth : 1, matrix)) return;
    std::unique_ptr<Weights> own;
    const Weights* weights =
        weights_.Get(call, IsConstant(1), own, [&] { return Prepare(matrix, 1, 0, {IsConstant(1)}); });
    if (!weights) return;
    Produce(call, y, column_axes, [&](const Output& output) {
      return Multiply(call, {call.Floats(0), x.Count(0, kept), depth}, *weights, 0, output);
    });
  }

 protected:
  const int axes_;
  const bool transposed_;
};

class MatMulKernel : public ProductKernel {
 public:
  explicit MatMulKernel(tf::OpKernelConstruction* context)
      : ProductKernel(context),
        left_transposed_(Attr("transpose_a").b() || Attr("adj_x").b()),
        matrices_only_(type_string() == "MatMul"),
        same_batches_(type_string() == "BatchMatMul") {}

  void Run(Call& call) override {
    View a, b;
    if (!call.ViewOf(0, a) || !call.ViewOf(1, b)) return;
    const int rank = a.dims.rank;
    if (!call.Require(rank >= 2 && b.dims.rank >= 2 && (!matrices_only_ || rank + b.dims.rank == 4),
                      "An input is not a matrix") ||
        !call.Require(
            !same_batches_ || (rank == b.dims.rank && std::equal(a.dims.size, a.dims.size + rank - 2, b.dims.size)),
            "The inputs must have the same batch dimensions")) {
      return;
    }
    if (b.dims.rank == 2 && IsConstant(1) && !left_transposed_) return ProductKernel::Run(call);
    if (left_transposed_) Transpose(a);
    if (transposed_) Transpose(b);
    Dims dims;
    float* y;
    if (ProductDims(call, a, b, dims) && call.Allocate(0, dims, y))
      call.Enough(MultiplyStacks(call, a, b, View(y, dims)));
  }

 private:
  static void Transpose(View& view) {
    const int last = view.dims.rank - 1;
    std::swap(view.dims.size[last], view.dims.size[last - 1]);
    std::swap(view.stride[last], view.stride[last - 1]);
  }
  const bool left_transposed_, matrices_only_, same_batches_;
};

class StacksKernel : public Kernel {
 public:
  explicit StacksKernel(tf::OpKernelConstruction* context) : Kernel(context, "ff"), orders_(Ints("orders"), 2) {
    Sound(context, orders_.Valid(), "The fused op is damaged");
  }

  void Run(Call& call) override {
    View a, b, y;
    Dims dims;
    if (orders_.Read(call, 0, a) && orders_.Read(call, 1, b) && ProductDims(call, a, b, dims) &&
        orders_.Allocate(call, dims, y)) {
      call.Enough(MultiplyStacks(call, a, b, y));
    }
  }

 private:
  const Orders orders_;
};

OPKILN_STOCK_OP("MatMul", MatMulKernel);
OPKILN_STOCK_OP("BatchMatMul", MatMulKernel);
OPKILN_STOCK_OP("BatchMatMulV2", MatMulKernel);
REGISTER_KERNEL_BUILDER(Name("BatchMatMulV3")
                            .Device(tf::DEVICE_CPU)
                            .TypeConstraint<float>("Ta")
                            .TypeConstraint<float>("Tb")
                            .TypeConstraint<float>("Tout"),
                        MatMulKernel);
OPKILN_FUSED_OP(_KilnProduct, ProductKernel);
OPKILN_FUSED_OP(_KilnStacks, StacksKernel);

}  // namespace
}  // namespace opkiln::cpu
