#include "gpu/engine/offload.h"

#include <strings.h>

#include <cstdio>
#include <cstdlib>

#include "gpu/engine/counters.h"

namespace opkiln::gpu {
namespace {

// Estimates for a phone, not measurements. A round trip to its GPU takes a few tenths of a millisecond, in which its
// CPU does some millions of multiply-adds; copying and packing a float takes as long as a few dozen.
constexpr double kLeastWork = 4e6;
constexpr double kLeastWorkPerFloatCopied = 32;
// Fewer make under 512 work items, too few to keep a GPU busy however long each one runs.
constexpr int64_t kLeastResults = 16384;
// A lost device fails every op, and each attempt takes time.
constexpr int kMostFailuresInARow = 3;

int StartingMode() {
  const char* text = std::getenv("OPKILN_GPU");
  if (!text || !*text || !strcasecmp(text, "auto")) return OPKILN_GPU_AUTO;
  if (!strcasecmp(text, "force")) return OPKILN_GPU_FORCE;
  if (strcasecmp(text, "off")) std::fprintf(stderr, "OPKILN_GPU=%s is not off, auto or force; using off\n", text);
  return OPKILN_GPU_OFF;
}

struct State {
  std::atomic<int> mode{StartingMode()};
  std::once_flag opening;
  std::atomic<Device*> device{nullptr};
  std::atomic<int> failures_in_a_row{0};
  std::mutex mutex;
  std::string problem;  // Guarded by `mutex`.

  Device* Open() {
    std::call_once(opening, [this] {
      std::lock_guard lock(mutex);
      device = Device::Open(problem);
    });
    return device;
  }

  void Fail(const std::string& error) {
    Count(OPKILN_GPU_ERRORS);
    std::lock_guard lock(mutex);
    problem = error;
  }

  bool GivenUp() const { return failures_in_a_row >= kMostFailuresInARow; }
};

// Never destroyed: other threads may still run ops while the process exits.
State& state() {
  static State& instance = *new State;
  return instance;
}

template <class Op>
bool Repays(const Op& op) {
  const Cost cost = op.cost();
  return op.result_floats() >= kLeastResults && cost.multiply_adds >= kLeastWork &&
         cost.multiply_adds >= kLeastWorkPerFloatCopied * cost.floats_copied;
}

// Builds the op's kernel, once, and tries it: a driver's compiler may be wrong without reporting an error.
template <class Op>
bool Trusted(Device& device) {
  static const bool trusted = [&] {
    Turn turn(device);
    const bool right = Op::SelfTest(turn);
    if (right && turn.error().empty()) return true;
    state().Fail(turn.error().empty() ? "the driver computed wrong numbers in a self-test" : turn.error());
    return false;
  }();
  return trusted;
}

}  // namespace

template <class Op>
bool ShouldOffload(const Op& op) {
  const int mode = state().mode;
  const bool forced = mode == OPKILN_GPU_FORCE;
  if (mode == OPKILN_GPU_OFF || state().GivenUp() || !(forced || Repays(op))) return false;
  Device* device = state().Open();
  return device && (forced || device->is_gpu()) && op.Fits(*device) && Trusted<Op>(*device);
}

template <class Op>
bool Offload(const Op& op, float* result) {
  Turn turn(*state().device);
  op.Run(turn, result);
  if (turn.error().empty()) {
    state().failures_in_a_row = 0;
    return true;
  }
  ++state().failures_in_a_row;
  state().Fail(turn.error());
  return false;
}

template bool ShouldOffload(const MatMul&);
template bool ShouldOffload(const Conv2D&);
template bool Offload(const MatMul&, float*);
template bool Offload(const Conv2D&, float*);

void ReleaseScratch() {
  if (Device* device = state().device) device->ReleaseScratch();
}

}  // namespace opkiln::gpu

using opkiln::gpu::counters;
using opkiln::gpu::state;

int OpkilnGpuSetMode(int mode) {
  if (mode < OPKILN_GPU_OFF || mode > OPKILN_GPU_FORCE) return 0;
  state().mode = mode;
  state().failures_in_a_row = 0;
  return 1;
}

int OpkilnGpuGetMode() { return state().mode; }

int64_t OpkilnGpuCount(int counter) {
  return counter >= 0 && counter < OPKILN_GPU_COUNTERS ? counters[counter].load() : -1;
}

void OpkilnGpuResetCounts() {
  for (auto& counter : counters) counter = 0;
}

int OpkilnGpuStatus(char* text, size_t size) {
  const opkiln::gpu::Device* device = state().Open();
  std::lock_guard lock(state().mutex);
  std::string line = state().problem;
  if (device) {
    line = device->name() + (device->is_gpu() ? "" : " (not a GPU: used only when forced)") +
           (state().GivenUp() ? "; given up after repeated errors" : "") +
           (line.empty() ? "" : "; last error: " + line);
  }
  if (text) std::snprintf(text, size, "%s", line.c_str());
  return device != nullptr;
}
