// On x86 Linux, list_kernels.h includes StreamExecutor for pluggable devices, which a portable build lacks.
// It leaves that out on ChromiumOS, and nothing else that it includes still looks at this macro.
#pragma once
#define PLATFORM_CHROMIUMOS
#include "tensorflow/core/kernels/list_kernels.h"
#undef PLATFORM_CHROMIUMOS
