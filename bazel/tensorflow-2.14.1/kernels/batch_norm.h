// FusedBatchNorm computes (x - mean) * factor + offset with three vectors that it broadcasts over the rows of x.
// Eigen writes each broadcast out, a block at a time, before it does any arithmetic. This extends views.h to
// read the vectors where they lie.
#pragma once
#include "unsupported/Eigen/CXX11/Tensor"

namespace opkiln {

template <class Out, class In, class Enable>
struct Assign;

template <template <class, class> class F, class Left, class Right>
using OfFloats = Eigen::TensorCwiseBinaryOp<F<float, float>, const Left, const Right>;

template <class Vector>
using OverRows = Eigen::TensorBroadcastingOp<
    const Eigen::IndexList<Eigen::Index, Eigen::type2index<1>>,
    const Eigen::TensorReshapingOp<const Eigen::IndexList<Eigen::type2index<1>, Eigen::Index>, Vector>>;

using AsRows = Eigen::TensorReshapingOp<const Eigen::DSizes<Eigen::Index, 2>,
                                        Eigen::TensorMap<Eigen::Tensor<float, 4, Eigen::RowMajor>, Eigen::Aligned>>;

template <class Mean, class Factor, class Offset>
using Normalised =
    OfFloats<Eigen::internal::scalar_sum_op,
             OfFloats<Eigen::internal::scalar_product_op,
                      OfFloats<Eigen::internal::scalar_difference_op, AsRows, OverRows<Mean>>, OverRows<Factor>>,
             OverRows<Offset>>;

inline void NormaliseRows(const float* x, const float* mean, const float* factor, const float* offset,
                          Eigen::Index depth, Eigen::Index rows, float* y) {
  using namespace Eigen::internal;
  using Packet = packet_traits<float>::type;
  constexpr Eigen::Index kWidth = unpacket_traits<Packet>::size;
  for (; rows > 0; --rows, x += depth, y += depth) {
    Eigen::Index i = 0;
    for (; i + kWidth <= depth; i += kWidth) {
      const Packet centred = psub(ploadu<Packet>(x + i), ploadu<Packet>(mean + i));
      pstoreu(y + i, padd(pmul(centred, ploadu<Packet>(factor + i)), ploadu<Packet>(offset + i)));
    }
    for (; i < depth; ++i) y[i] = (x[i] - mean[i]) * factor[i] + offset[i];
  }
}

template <class Mean, class Factor, class Offset>
struct Assign<AsRows, Normalised<Mean, Factor, Offset>, void> {
  static void Do(const Eigen::ThreadPoolDevice& device, AsRows& out, const Normalised<Mean, Factor, Offset>& in) {
    using Vector = Eigen::Tensor<float, 1, Eigen::RowMajor>;
    const auto& scaled = in.lhsExpression();
    const auto& centred = scaled.lhsExpression();
    const Vector mean = centred.rhsExpression().expression().expression();
    const Vector factor = scaled.rhsExpression().expression().expression();
    const Vector offset = in.rhsExpression().expression().expression();
    const float* const x = centred.lhsExpression().expression().data();
    float* const y = const_cast<float*>(out.expression().data());

    const Eigen::Index depth = mean.size();
    const Eigen::TensorOpCost cost(sizeof(float) * depth, sizeof(float) * depth, depth);
    device.parallelFor(out.dimensions()[0], cost, [&](Eigen::Index first, Eigen::Index last) {
      NormaliseRows(x + first * depth, mean.data(), factor.data(), offset.data(), depth, last - first,
                    y + first * depth);
    });
  }
};

}  // namespace opkiln
