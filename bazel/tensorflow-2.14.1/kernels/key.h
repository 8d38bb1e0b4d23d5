// Gives each kernel registration a name at compile time, such as "Conv2D T=1": the op, then each type
// constraint as a DataType number. The index lists these keys, and a build picks among them.
#pragma once
#include "tensorflow/core/framework/op_kernel.h"

// OPKILN_KEY(Name("Op").Device(...)...). Some files name their ops with constants that are not constexpr;
// behind __builtin_constant_p, clang folds them anyway.
#define OPKILN_KEY(builder) OPKILN_KEY_##builder
#define OPKILN_KEY_Name(op) (__builtin_constant_p(*(op)) ? ::opkiln::Name(op) : ::opkiln::Name("?"))

// A registration may put its class in parentheses, which only a new-expression accepts.
#define OPKILN_CLASS(...) \
  std::remove_pointer_t<decltype(new __VA_ARGS__(std::declval<::tensorflow::OpKernelConstruction*>()))>

namespace opkiln {

// Has the methods of TensorFlow's KernelDefBuilder, so the same expression can be evaluated on both.
struct Name {
  char text[120] = {};
  int size = 0;
  bool runs_on_cpu = false;

  constexpr explicit Name(const char* op) { Append(op); }

  constexpr Name& Device(const char* const& device) {
    runs_on_cpu = &device == &tensorflow::DEVICE_CPU || &device == &tensorflow::DEVICE_DEFAULT;
    return &device == &tensorflow::DEVICE_DEFAULT ? Append(" default") : *this;
  }

  constexpr Name& TypeConstraint(const char* attr, tensorflow::DataType type) {
    const char number[] = {static_cast<char>('0' + type / 10), static_cast<char>('0' + type % 10), 0};
    return Append(" ").Append(attr).Append("=").Append(number + (type < 10));
  }

  template <class T>
  constexpr Name& TypeConstraint(const char* attr) {
    return TypeConstraint(attr, tensorflow::DataTypeToEnum<T>::value);
  }

  // A choice of dtypes is left out of the key, so such a kernel is built for any of them.
  constexpr Name& TypeConstraint(const char*, std::initializer_list<tensorflow::DataType>) { return *this; }

  constexpr Name& Label(const char* label) { return *label ? Append(" label:").Append(label) : *this; }
  constexpr Name& HostMemory(const char*) { return *this; }
  constexpr Name& Priority(int) { return *this; }

  template <class T>
  constexpr Name& AttrConstraint(const char*, T) {
    return *this;
  }

 private:
  constexpr Name& Append(const char* more) {
    while (*more) text[size++] = *more++;
    return *this;
  }
};

// An optional feature may define this, to put a kernel of its own in front of a stock one.
[[gnu::weak, gnu::visibility("hidden")]] tensorflow::OpKernel* Wrap(tensorflow::OpKernelConstruction* context,
                                                                    tensorflow::OpKernel* stock);

template <class Kernel>
tensorflow::OpKernel* Create(tensorflow::OpKernelConstruction* context) {
  tensorflow::OpKernel* kernel = new Kernel(context);
  return Wrap ? Wrap(context, kernel) : kernel;
}

}  // namespace opkiln
