// Eigen instantiates its whole matrix product eight times, once for each answer to three questions about
// the operands' layout: is the left contiguous, is the right, are the contracted dimensions reordered?
// This dispatch leaves out answers that cannot occur or do not pay. It must precede Eigen's Tensor module.
#pragma once

namespace opkiln {
// Whether a product gets code for one contiguous operand and one strided. If not, both count as strided,
// which is always right.
template <class Evaluator, class = void>
struct MixesLayouts {
  static constexpr bool value = true;
};
}  // namespace opkiln

// One contracted dimension, as in MatMul and Conv2D, cannot be out of order.
#define OPKILN_CONTRACT(METHOD, LEFT, RIGHT, ALIGNMENT, ARGS) \
  if (ContractDims > 1 && this->m_rhs_inner_dim_reordered) {  \
    METHOD<LEFT, RIGHT, (ContractDims > 1), ALIGNMENT> ARGS;  \
  } else {                                                    \
    METHOD<LEFT, RIGHT, false, ALIGNMENT> ARGS;               \
  }

#define TENSOR_CONTRACTION_DISPATCH(METHOD, ALIGNMENT, ARGS)                         \
  if (this->m_lhs_inner_dim_contiguous && this->m_rhs_inner_dim_contiguous) {        \
    OPKILN_CONTRACT(METHOD, true, true, ALIGNMENT, ARGS)                             \
  } else if (this->m_lhs_inner_dim_contiguous) {                                     \
    OPKILN_CONTRACT(METHOD, ::opkiln::MixesLayouts<Self>::value, false, ALIGNMENT, ARGS) \
  } else if (this->m_rhs_inner_dim_contiguous) {                                     \
    OPKILN_CONTRACT(METHOD, false, ::opkiln::MixesLayouts<Self>::value, ALIGNMENT, ARGS) \
  } else {                                                                           \
    OPKILN_CONTRACT(METHOD, false, false, ALIGNMENT, ARGS)                           \
  }
