// What OpkilnGpuCount reports.
#pragma once
#include <atomic>

#include "gpu/opkiln_gpu.h"

namespace opkiln::gpu {

inline std::atomic<int64_t> counters[OPKILN_GPU_COUNTERS];

inline void Count(OpkilnGpuCounter counter) { counters[counter].fetch_add(1, std::memory_order_relaxed); }

}  // namespace opkiln::gpu
