// Stands in for process_state.cc and log_memory.cc. The first chooses among allocators that serve GPUs and NUMA
// nodes. The second logs at a level that a portable build compiles out.
#include "tensorflow/core/common_runtime/process_state.h"
#include "tensorflow/core/framework/log_memory.h"

namespace tensorflow {

ProcessState::ProcessState() : numa_enabled_(false), cpu_allocators_cached_(0) {}

ProcessState* ProcessState::singleton() {
  static ProcessState* const state = new ProcessState;
  return state;
}

Allocator* ProcessState::GetCPUAllocator(int) { return cpu_allocator_base(); }

bool LogMemory::IsEnabled() { return false; }
void LogMemory::RecordStep(int64_t, const std::string&) {}
void LogMemory::RecordTensorAllocation(const std::string&, int64_t, const Tensor&) {}
void LogMemory::RecordTensorDeallocation(int64_t, const std::string&) {}
void LogMemory::RecordTensorOutput(const std::string&, int64_t, int, const Tensor&) {}
void LogMemory::RecordRawAllocation(const std::string&, int64_t, size_t, void*, Allocator*) {}
void LogMemory::RecordRawDeallocation(const std::string&, int64_t, void*, Allocator*, bool) {}

}  // namespace tensorflow
