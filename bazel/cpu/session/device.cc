#include "cpu/session/device.h"

#include <sys/mman.h>

#include "cpu/kernels/kernel.h"
#include "tensorflow/core/common_runtime/process_util.h"
#include "tensorflow/core/platform/cpu_info.h"
#include "tensorflow/core/platform/threadpool.h"

namespace opkiln::cpu {
namespace {

// Gives each large tensor the lowest place that is free. A run asks in the same order as the last, so it gets the
// same places, in pages that are mapped and likely cached, and the memory touched is about the most ever live at once.
// An output may outlive its session, so the arena goes when the last of its tensors does.
class Arena : public tf::Allocator, public tf::core::RefCounted {
 public:
  ~Arena() override {
    for (const Chunk& chunk : chunks_) munmap(chunk.whole.start, chunk.whole.end - chunk.whole.start);
  }

  std::string Name() override { return "arena"; }

  void* AllocateRaw(size_t alignment, size_t bytes) override {
    void* memory = nullptr;
    if (bytes < kLeastBytes || alignment > kAlignment) {
      if (posix_memalign(&memory, Most(alignment, sizeof memory), bytes)) return nullptr;
    } else if (bytes < PTRDIFF_MAX) {
      memory = Place(RoundUp(bytes, kAlignment));
    }
    if (memory) Ref();
    return memory;
  }

  void DeallocateRaw(void* memory) override {
    if (!memory) return;
    if (!Vacate(static_cast<char*>(memory))) free(memory);
    Unref();
  }

 private:
  // AddressSanitizer sees an overrun only in memory from malloc.
  static constexpr size_t kLeastBytes = __has_feature(address_sanitizer) ? SIZE_MAX : kLeastInArena;
  static constexpr size_t kAlignment = 64, kFirstChunk = sizeof(void*) == 8 ? 256 << 20 : 16 << 20;

  struct Span {
    char *start, *end;
  };
  struct Chunk {
    Span whole;
    // In rising order.
    std::vector<Span> used;
  };

  void* Place(size_t bytes) {
    const std::lock_guard lock(mutex_);
    for (size_t i = 0; i < chunks_.size() || Grow(bytes); ++i) {
      Chunk& chunk = chunks_[i];
      char* start = chunk.whole.start;
      auto next = chunk.used.begin();
      for (; next != chunk.used.end() && static_cast<size_t>(next->start - start) < bytes; ++next) start = next->end;
      if (static_cast<size_t>(chunk.whole.end - start) >= bytes)
        return chunk.used.insert(next, {start, start + bytes})->start;
    }
    return nullptr;
  }

  // Pages cost nothing until they are touched. The first few stay small, for the sake of small models.
  bool Grow(size_t bytes) {
    for (const size_t size : {Most(bytes + bytes / 2, kFirstChunk), bytes}) {
      char* start = static_cast<char*>(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
      if (start == MAP_FAILED) continue;
      constexpr size_t kSmall = 512 << 10;
      if (size > kSmall) PreferHugePages(start + kSmall, size - kSmall);
      chunks_.push_back({{start, start + size}});
      return true;
    }
    return false;
  }

  bool Vacate(char* memory) {
    const std::lock_guard lock(mutex_);
    for (Chunk& chunk : chunks_) {
      if (memory < chunk.whole.start || memory >= chunk.whole.end) continue;
      auto span = chunk.used.begin();
      while (span->start != memory) ++span;
      chunk.used.erase(span);
      return true;
    }
    return false;
  }

  std::mutex mutex_;
  std::vector<Chunk> chunks_;
};

struct Pool {
  Pool(tf::Env* env, int size, bool spin)
      : threads(env, {}, "opkiln", size, spin), workers{size, &threads}, eigen(threads.AsEigenThreadPool(), size) {}
  tf::thread::ThreadPool threads;
  tf::DeviceBase::CpuWorkerThreads workers;
  Eigen::ThreadPoolDevice eigen;
};

// Sessions that ask for as many threads share them, as all do in TensorFlow, whatever they ask for.
Pool& PoolFor(const tf::SessionOptions& options) {
  static std::mutex& mutex = *new std::mutex;
  static auto& pools = *new std::map<int, Pool*>;
  int size = options.config.intra_op_parallelism_threads();
  if (size <= 0) size = tf::NumIntraOpThreadsFromEnvironment();
  if (size <= 0) size = tf::port::MaxParallelism();
  const std::lock_guard lock(mutex);
  Pool*& pool = pools[size];
  if (!pool) pool = new Pool(options.env, size, !options.config.experimental().disable_thread_spinning());
  return *pool;
}

class PlanDevice : public tf::Device {
 public:
  explicit PlanDevice(const tf::SessionOptions& options) : Device(options.env, Attributes()), arena_(new Arena) {
    Pool& pool = PoolFor(options);
    set_tensorflow_cpu_worker_threads(&pool.workers);
    set_eigen_cpu_device(&pool.eigen);
  }

  tf::Allocator* GetAllocator(tf::AllocatorAttributes) override { return arena_.get(); }
  tf::Status Sync() override { return tf::OkStatus(); }

  tf::Status MakeTensorFromProto(const tf::TensorProto& proto, tf::AllocatorAttributes, tf::Tensor* tensor) override {
    return tensor->FromProto(proto) ? tf::OkStatus() : absl::InvalidArgumentError("Cannot parse tensor from proto");
  }

 private:
  static tf::DeviceAttributes Attributes() {
    tf::DeviceAttributes attributes;
    attributes.set_name("/job:localhost/replica:0/task:0/device:CPU:0");
    attributes.set_device_type(tf::DEVICE_CPU);
    return attributes;
  }

  const tf::core::RefCountPtr<Arena> arena_;
};

}  // namespace

std::unique_ptr<tf::Device> NewDevice(const tf::SessionOptions& options) {
  return std::make_unique<PlanDevice>(options);
}

}  // namespace opkiln::cpu
