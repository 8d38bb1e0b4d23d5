// Decides which ops the device gets, and keeps the state behind opkiln_gpu.h.
#pragma once
#include "gpu/engine/ops.h"

namespace opkiln::gpu {

// Whether to try the device for this op: the mode allows it, it is worth it, it fits, and the device is sound.
template <class Op>
bool ShouldOffload(const Op& op);

// Call after ShouldOffload. On false, `result` holds nothing of use and the CPU must compute the op.
template <class Op>
bool Offload(const Op& op, float* result);

// Frees the device memory that ops share. The next op allocates it again.
void ReleaseScratch();

}  // namespace opkiln::gpu
