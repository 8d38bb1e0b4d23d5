// An OpenCL library that passes every call on to the real one, and misbehaves as the environment says:
//   FAIL=clName   that function always fails        FAIL_EVERY=N  so does every Nth call after the first SPARE
//   QUIRK=gpu     calls its device a GPU            QUIRK=wrong   returns a wrong number from every read
//   QUIRK=dies    kernels die after they start      QUIRK=tiny    allows 64 KiB a buffer and 3 items a group
//   QUIRK=loose   rounds towards zero               QUIRK=old     lacks a function
// It hands out its functions as the wrapper on Google's phones does. At exit it prints "calls clName N" for each.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <tuple>

#include "gpu/engine/opencl.h"

using namespace opkiln::gpu::cl;

namespace {

constexpr Status kOutOfResources = -5;
void* real_library;
int calls_in_all;

struct Calls : std::map<std::string, int> {
  ~Calls() {
    for (const auto& [name, count] : *this) std::printf("calls %s %d\n", name.c_str(), count);
  }
} calls;

std::string Setting(const char* name) { return std::getenv(name) ?: ""; }

bool Fails(const std::string& name) {
  if (name.rfind("clRelease", 0) == 0) return false;
  const int every = std::atoi(Setting("FAIL_EVERY").c_str());
  return ++calls_in_all > std::atoi(Setting("SPARE").c_str()) &&
         (name == Setting("FAIL") || (every && calls_in_all % every == 0));
}

template <class... Arguments>
void Distort(Arguments...) {}

void Distort(Device, uint32_t name, size_t, void* value, size_t*) {
  const std::string quirk = Setting("QUIRK");
  if (name == DEVICE_TYPE && quirk == "gpu") *static_cast<Bits*>(value) = DEVICE_TYPE_GPU;
  if (name == DEVICE_MAX_MEM_ALLOC_SIZE && quirk == "tiny") *static_cast<uint64_t*>(value) = 1 << 16;
  if (name == DEVICE_SINGLE_FP_CONFIG && quirk == "loose") *static_cast<Bits*>(value) &= ~FP_ROUND_TO_NEAREST;
}

void Distort(Kernel, Device, uint32_t, size_t, void* value, size_t*) {
  if (Setting("QUIRK") == "tiny") *static_cast<size_t*>(value) = 3;
}

void Distort(Event, uint32_t, size_t, void* value, size_t*) {
  if (Setting("QUIRK") == "dies") *static_cast<Status*>(value) = kOutOfResources;
}

void Distort(Queue, Memory, uint32_t, size_t, size_t size, void* read, uint32_t, Event*, Event*) {
  if (Setting("QUIRK") == "wrong") static_cast<float*>(read)[size / sizeof(float) - 1] += 1;
}

template <class Result, class... Arguments>
Result Call(const char* name, Arguments... arguments) {
  if (Fails(name)) {
    if constexpr (std::is_pointer_v<Result>) {
      *std::get<sizeof...(Arguments) - 1>(std::tie(arguments...)) = kOutOfResources;
      return nullptr;
    } else {
      return kOutOfResources;
    }
  }
  ++calls[name];
  const Result result = reinterpret_cast<Result (*)(Arguments...)>(dlsym(real_library, name))(arguments...);
  Distort(arguments...);
  return result;
}

}  // namespace

extern "C" void enableOpenCL() { real_library = dlopen("/usr/lib/x86_64-linux-gnu/libOpenCL.so.1.0.0", RTLD_NOW); }

extern "C" void* loadOpenCLPointer(const char* wanted) {
  if (!real_library || (Setting("QUIRK") == "old" && wanted == std::string("clFinish"))) return nullptr;
#define HAND_OUT(result, name, ...)                                                                    \
  if (wanted == std::string("cl" #name)) {                                                             \
    result (*function)(__VA_ARGS__) = [](auto... arguments) { return Call<result>("cl" #name, arguments...); }; \
    return reinterpret_cast<void*>(function);                                                          \
  }
  OPKILN_OPENCL_FUNCTIONS(HAND_OUT)
  return nullptr;
}
