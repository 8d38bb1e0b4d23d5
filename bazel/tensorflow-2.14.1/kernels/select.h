// Registers only the ops and kernels in OPKILN_WANTED, a string of keys (see key.h) each followed by ";".
// TensorFlow's own selective registration drops a kernel after its templates have been instantiated, which
// is where the time goes. Here an unwanted kernel's class is named but never instantiated.
#pragma once
#include "kernels/key.h"

namespace opkiln {

constexpr bool Listed(const char* list, const char* key) {
  while (*list) {
    const char* rest = key;
    for (; *rest && *rest == *list; ++rest) ++list;
    if (!*rest && *list == ';') return true;
    while (*list++ != ';') {
    }
  }
  return false;
}

constexpr bool Wanted(const Name& key) { return key.runs_on_cpu && Listed(OPKILN_WANTED, key.text); }

template <bool kWanted, class Kernel, class Define>
constexpr bool Register(Define define, const char* class_name) {
  if constexpr (kWanted) tensorflow::kernel_factory::OpKernelRegistrar(define(), class_name, Create<Kernel>);
  return kWanted;
}

}  // namespace opkiln

#undef SHOULD_REGISTER_OP
#define SHOULD_REGISTER_OP(op) ::opkiln::Listed(OPKILN_WANTED, OPKILN_KEY(Name(op)).text)
#undef SHOULD_REGISTER_OP_GRADIENT
#define SHOULD_REGISTER_OP_GRADIENT false

#define OPKILN_REGISTER(id, builder, ...)                                                  \
  static const bool opkiln_registered_##id =                                               \
      ::opkiln::Register<::opkiln::Wanted(OPKILN_KEY(builder)), OPKILN_CLASS(__VA_ARGS__)>( \
          [] { return ::tensorflow::register_kernel::builder.Build(); }, #__VA_ARGS__);
#undef REGISTER_KERNEL_BUILDER_IMPL
#define REGISTER_KERNEL_BUILDER_IMPL(builder, is_system, ...) \
  TF_NEW_ID_FOR_INIT(OPKILN_REGISTER, builder, __VA_ARGS__)
