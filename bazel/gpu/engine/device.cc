#include "gpu/engine/device.h"

#include <algorithm>

namespace opkiln::gpu {
namespace {

constexpr uint32_t kBlocking = 1;
constexpr size_t kGroupSize = 64;
// Small enough that its size in bytes fits a 32-bit size_t, and that sums of a few indices fit an int.
constexpr int64_t kMostFloats = int64_t{1} << 28;
// A GPU that also draws the screen is reset when one launch runs for too long, so large ops go in slices.
constexpr int64_t kWorkPerLaunch = int64_t{1} << 30;

std::string Failure(const char* call, cl::Status status) {
  return std::string(call) + " failed with OpenCL error " + std::to_string(status);
}

}  // namespace

Device* Device::Open(std::string& problem) {
  std::optional<cl::Driver> driver = cl::FindDriver(problem);
  if (!driver) return nullptr;
  const intptr_t properties[] = {cl::CONTEXT_PLATFORM, reinterpret_cast<intptr_t>(driver->platform), 0};
  cl::Status status = cl::SUCCESS;
  const cl::Context context = driver->api.CreateContext(properties, 1, &driver->device, nullptr, nullptr, &status);
  const cl::Queue queue = context ? driver->api.CreateCommandQueue(context, driver->device, 0, &status) : nullptr;
  if (queue) return new Device(*driver, context, queue);
  problem = Failure(context ? "clCreateCommandQueue" : "clCreateContext", status);
  return nullptr;
}

bool Device::Holds(int64_t floats) const {
  return floats <= kMostFloats && floats * sizeof(float) <= driver_.largest_buffer;
}

void Device::ReleaseScratch() {
  std::lock_guard lock(mutex_);
  scratch_ = {};
}

Turn::~Turn() {
  Wait();
  // The failure may have been a lack of memory, which the CPU is about to need.
  if (!ok()) device_.scratch_ = {};
}

bool Turn::Check(const char* call, cl::Status status) {
  if (ok() && status != cl::SUCCESS) error_ = Failure(call, status);
  return ok();
}

Buffer Turn::Allocate(int64_t floats) {
  Buffer buffer(nullptr, api_.ReleaseMemObject);
  if (!ok()) return buffer;
  cl::Status status = cl::SUCCESS;
  buffer.reset(api_.CreateBuffer(device_.context_, cl::MEM_READ_WRITE, floats * sizeof(float), nullptr, &status));
  Check("clCreateBuffer", status);
  return buffer;
}

cl::Memory Turn::Scratch(Slot slot, int64_t floats) {
  Device::Scratch& scratch = device_.scratch_[slot];
  if (scratch.floats < floats) {
    scratch = {};
    scratch = {Allocate(floats), floats};
  }
  return scratch.buffer.get();
}

void Turn::Write(cl::Memory to, int64_t offset, const void* from, int64_t count) {
  if (!ok()) return;
  Check("clEnqueueWriteBuffer", api_.EnqueueWriteBuffer(device_.queue_, to, kBlocking, offset * sizeof(float),
                                                        count * sizeof(float), from, 0, nullptr, nullptr));
}

void Turn::Read(cl::Memory from, float* to, int64_t count) {
  if (!Wait()) return;
  Check("clEnqueueReadBuffer",
        api_.EnqueueReadBuffer(device_.queue_, from, kBlocking, 0, count * sizeof(float), to, 0, nullptr, nullptr));
}

bool Turn::Wait() {
  if (launches_.empty()) return ok();
  Check("clFinish", api_.Finish(device_.queue_));
  // A kernel that dies after it was accepted says so only through its event.
  for (cl::Event launch : launches_) {
    cl::Status state = cl::COMPLETE;
    Check("clGetEventInfo",
          api_.GetEventInfo(launch, cl::EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr));
    Check("a kernel", state);
    api_.ReleaseEvent(launch);
  }
  launches_.clear();
  return ok();
}

const Device::Compiled* Turn::Compile(const Source& source) {
  if (!ok()) return nullptr;
  if (auto known = device_.kernels_.find(&source); known != device_.kernels_.end()) return &known->second;

  const cl::Device id = device_.driver_.device;
  cl::Status status = cl::SUCCESS;
  const char* texts[] = {source.shared, source.text};
  const cl::Program program = api_.CreateProgramWithSource(device_.context_, 2, texts, nullptr, &status);
  if (!Check("clCreateProgramWithSource", status)) return nullptr;
  // No option that relaxes the arithmetic. Without -cl-std, a driver takes the newest 1.x that it knows.
  if (!Check("clBuildProgram", api_.BuildProgram(program, 1, &id, "-w", nullptr, nullptr))) {
    std::string log(1 << 16, '\0');
    api_.GetProgramBuildInfo(program, id, cl::PROGRAM_BUILD_LOG, log.size() - 1, log.data(), nullptr);
    log.resize(std::min(log.find('\0'), log.find('\n')));
    if (!log.empty()) error_ += ": " + log;
    return nullptr;
  }
  const cl::Kernel kernel = api_.CreateKernel(program, source.name, &status);
  if (!Check("clCreateKernel", status)) return nullptr;
  size_t largest = 1;
  status = api_.GetKernelWorkGroupInfo(kernel, id, cl::KERNEL_WORK_GROUP_SIZE, sizeof largest, &largest, nullptr);
  if (!Check("clGetKernelWorkGroupInfo", status)) return nullptr;
  // One group size for every shape, since some drivers compile again for each size that they meet.
  return &(device_.kernels_[&source] = {kernel, std::clamp<size_t>(largest, 1, kGroupSize)});
}

void Turn::Set(cl::Kernel kernel, uint32_t index, cl::Memory buffer) {
  if (ok()) Check("clSetKernelArg", api_.SetKernelArg(kernel, index, sizeof buffer, &buffer));
}

void Turn::Set(cl::Kernel kernel, uint32_t index, int64_t number) {
  const int32_t narrow = static_cast<int32_t>(number);
  if (ok()) Check("clSetKernelArg", api_.SetKernelArg(kernel, index, sizeof narrow, &narrow));
}

void Turn::Enqueue(const Device::Compiled& compiled, int64_t items, int64_t work) {
  size_t group = compiled.group_size;
  const int64_t slice = RoundUp(DivideUp(kWorkPerLaunch, work), group);
  for (int64_t first = 0; first < items; first += slice) {
    const int64_t end = std::min(first + slice, items);
    Set(compiled.kernel, 0, first);
    Set(compiled.kernel, 1, end);
    if (!ok()) return;
    size_t all = RoundUp(end - first, group);
    cl::Event launch = nullptr;
    const cl::Status status =
        api_.EnqueueNDRangeKernel(device_.queue_, compiled.kernel, 1, nullptr, &all, &group, 0, nullptr, &launch);
    if (!Check("clEnqueueNDRangeKernel", status)) return;
    launches_.push_back(launch);
    if (end < items) Check("clFlush", api_.Flush(device_.queue_));
  }
}

}  // namespace opkiln::gpu
