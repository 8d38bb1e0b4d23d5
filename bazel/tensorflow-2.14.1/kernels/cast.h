// TensorFlow compiles a cast from each of 17 dtypes to each other. This keeps those between the dtypes
// whose TF_CALL_ macros are left on; Cast refuses any other pair as unimplemented.
#pragma once
#include "tensorflow/core/kernels/cast_op_impl.h"

namespace opkiln {

// Cast treats a quantized dtype as the integer that holds it.
#define OPKILN_OR(Kept) || std::is_same_v<T, Kept>
#define OPKILN_OR_QUANTIZED(Kept) || std::is_same_v<T, decltype(Kept::value)>
template <class T>
constexpr bool kKept = false TF_CALL_POD_TYPES(OPKILN_OR) TF_CALL_float8_e5m2(OPKILN_OR)
    TF_CALL_float8_e4m3fn(OPKILN_OR) TF_CALL_QUANTIZED_TYPES(OPKILN_OR_QUANTIZED)
        TF_CALL_qint16(OPKILN_OR_QUANTIZED) TF_CALL_quint16(OPKILN_OR_QUANTIZED);

template <class Device, class In, class Out>
tensorflow::CastFunctorType Caster() {
  if constexpr (kKept<In> && kKept<Out>) {
    return [](tensorflow::OpKernelContext* context, const tensorflow::Tensor& in, tensorflow::Tensor* out,
              bool truncate) {
      tensorflow::functor::CastFunctor<Device, Out, In>()(context->eigen_device<Device>(), out->flat<Out>(),
                                                          in.flat<In>(), truncate);
    };
  }
  return nullptr;
}

}  // namespace opkiln

#undef CAST_CASE
#define CAST_CASE(DEVICE, IN, OUT)                \
  if (DataTypeToEnum<OUT>::value == dst_dtype) {  \
    return ::opkiln::Caster<DEVICE, IN, OUT>();   \
  }
