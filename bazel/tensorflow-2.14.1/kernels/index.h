// For `opkiln index`, which reads a file's LLVM IR to learn what each registration needs from other files.
// Each registration becomes a constant that holds its key and points at its kernel.
#pragma once
#include "kernels/key.h"
#include "tensorflow/core/util/work_sharder.h"

// Evaluating a tensor expression takes most of a kernel's compile time and calls nothing in another file.
template <class Expression>
struct Eigen::TensorDevice<Expression, Eigen::ThreadPoolDevice> {
  TensorDevice(const ThreadPoolDevice&, Expression&) {}
  template <class T>
  TensorDevice& operator=(const T&) { return *this; }
  template <class T>
  TensorDevice& operator+=(const T&) { return *this; }
  template <class T>
  TensorDevice& operator-=(const T&) { return *this; }
};

// The same goes for matrix products.
template <class Left, int kLhsOrder, bool kLhsConj, class Right, int kRhsOrder, bool kRhsConj, int kStride>
struct Eigen::internal::general_matrix_matrix_product<Eigen::Index, Left, kLhsOrder, kLhsConj, Right, kRhsOrder,
                                                      kRhsConj, Eigen::ColMajor, kStride> {
  using Traits = gebp_traits<Left, Right>;
  template <class... Arguments>
  static void run(const Arguments&...) {}
};

// And wrapping a lambda in a std::function takes longer than the lambda.
namespace tensorflow {
template <class Work>
void Shard(int, thread::ThreadPool*, int64_t total, int64_t, Work&& work) {
  work(int64_t{0}, total);
}
}  // namespace tensorflow

namespace opkiln {

struct Record {
  Name key;
  tensorflow::OpKernel* (*create)(tensorflow::OpKernelConstruction*);
};

// With its last byte set, LLVM prints the key as one string.
constexpr Name Printable(Name key) {
  key.text[sizeof key.text - 1] = ';';
  return key;
}

// One dtype shows what an op's kernel calls, and the rest would take several times as long. So only kernels
// for float (1) and int32 (3) are instantiated, and any in OPKILN_WANTED.
constexpr bool Examined(const Name& key) {
  bool plain = true;
  for (const char* at = key.text; *at; ++at) {
    if (*at == '=') plain = plain && (at[1] == '1' || at[1] == '3') && (!at[2] || at[2] == ' ');
  }
  return key.runs_on_cpu && (plain || std::string_view(OPKILN_WANTED).find(key.text) != std::string_view::npos);
}

template <bool kExamined, class Kernel>
constexpr decltype(Record::create) Creator() {
  if constexpr (kExamined) return Create<Kernel>;
  return nullptr;
}

}  // namespace opkiln

#define OPKILN_RECORD(id, builder, ...)                                  \
  [[gnu::used]] static constexpr ::opkiln::Record opkiln_kernel_##id = { \
      ::opkiln::Printable(OPKILN_KEY(builder)),                          \
      ::opkiln::Creator<::opkiln::Examined(OPKILN_KEY(builder)), OPKILN_CLASS(__VA_ARGS__)>()};
#undef REGISTER_KERNEL_BUILDER_IMPL
#define REGISTER_KERNEL_BUILDER_IMPL(builder, is_system, ...) \
  TF_NEW_ID_FOR_INIT(OPKILN_RECORD, builder, __VA_ARGS__)

#undef REGISTER_OP_IMPL
#define REGISTER_OP_IMPL(id, op, is_system)                                                      \
  [[gnu::used]] static constexpr auto opkiln_op_##id = ::opkiln::Printable(OPKILN_KEY(Name(op))); \
  static const ::tensorflow::InitOnStartupMarker opkiln_defined_##id =                           \
      TF_INIT_ON_STARTUP_IF(true) << ::tensorflow::register_op::OpDefBuilderWrapper(op)
