// An OpenCL device, and one op's turn on it.
#pragma once
#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "gpu/engine/opencl.h"

namespace opkiln::gpu {

using Buffer = std::unique_ptr<cl::OpaqueMemory, cl::Status (*)(cl::Memory)>;

// Buffers that every op uses in turn, so that a model's second run allocates nothing.
enum Slot { kStaging, kLeft, kRight, kIndices, kResult, kSlots };

// OpenCL C that defines the kernel `name`, whose first two parameters are the range of items to compute.
struct Source {
  const char* name;
  const char* shared;
  const char* text;
};

// Kernel arguments are state, so ops take turns. A device is never destroyed: at exit its driver may be gone.
class Device {
 public:
  // Returns null, with the reason in `problem`, if there is none.
  static Device* Open(std::string& problem);

  const std::string& name() const { return driver_.name; }
  bool is_gpu() const { return driver_.is_gpu; }
  // Whether a buffer of that many floats can be allocated, and indexed with an int.
  bool Holds(int64_t floats) const;
  void ReleaseScratch();

 private:
  friend class Turn;
  struct Compiled {
    cl::Kernel kernel;
    size_t group_size;
  };
  struct Scratch {
    Buffer buffer{nullptr, nullptr};
    int64_t floats = 0;
  };

  Device(cl::Driver driver, cl::Context context, cl::Queue queue)
      : driver_(std::move(driver)), context_(context), queue_(queue) {}

  const cl::Driver driver_;
  const cl::Context context_;
  const cl::Queue queue_;
  std::mutex mutex_;
  std::map<const Source*, Compiled> kernels_;
  std::array<Scratch, kSlots> scratch_;
};

// Has the device to itself while it lives. After a call fails the later ones do nothing, so an op is written as
// straight-line code that looks at error() once, at its end.
class Turn {
 public:
  explicit Turn(Device& device) : device_(device), api_(device.driver_.api), lock_(device.mutex_) {}
  ~Turn();

  Buffer Allocate(int64_t floats);
  cl::Memory Scratch(Slot slot, int64_t floats);
  // Copies `count` floats or ints, and is done with `from` when it returns.
  void Write(cl::Memory to, int64_t offset, const void* from, int64_t count);
  void Read(cl::Memory from, float* to, int64_t count);

  // Runs `items` work items, each of about `work` multiply-adds. An argument is a buffer or fits an int.
  template <class... Arguments>
  void Launch(const Source& source, int64_t items, int64_t work, Arguments... arguments) {
    const Device::Compiled* compiled = Compile(source);
    if (!compiled) return;
    uint32_t index = 2;
    (Set(compiled->kernel, index++, arguments), ...);
    Enqueue(*compiled, items, work);
  }

  // Waits for the kernels launched so far, and returns whether everything has succeeded.
  bool Wait();
  const std::string& error() const { return error_; }

 private:
  bool ok() const { return error_.empty(); }
  bool Check(const char* call, cl::Status status);
  const Device::Compiled* Compile(const Source& source);
  void Set(cl::Kernel kernel, uint32_t index, cl::Memory buffer);
  void Set(cl::Kernel kernel, uint32_t index, int64_t number);
  void Enqueue(const Device::Compiled& compiled, int64_t items, int64_t work);

  Device& device_;
  const cl::Api& api_;
  std::lock_guard<std::mutex> lock_;
  std::vector<cl::Event> launches_;
  std::string error_;
};

constexpr int64_t DivideUp(int64_t number, int64_t unit) { return (number + unit - 1) / unit; }
constexpr int64_t RoundUp(int64_t number, int64_t unit) { return DivideUp(number, unit) * unit; }

}  // namespace opkiln::gpu
