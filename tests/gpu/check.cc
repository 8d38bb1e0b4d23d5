// check CASES [OPTION=N]...: computes each case with the engine and with Eigen.
// Prints "case NUMBER ON_DEVICE ERROR": how often the device computed it, and the largest difference from Eigen.
#include <cmath>
#include <cstdio>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "cases.h"
#include "gpu/engine/offload.h"
#include "gpu/opkiln_gpu.h"

using namespace opkiln::gpu;

template <class Op>
bool OnDevice(const Op& op, std::vector<float>& result) {
  return ShouldOffload(op) && Offload(op, result.data());
}

float Difference(const std::vector<float>& expected, const std::vector<float>& actual) {
  float largest = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (expected[i] == actual[i] || (std::isnan(expected[i]) && std::isnan(actual[i]))) continue;
    const float difference = std::abs(expected[i] - actual[i]);
    largest = std::max(largest, std::isnan(difference) ? INFINITY : difference);
  }
  return largest;
}

int main(int argc, char** argv) {
  std::map<std::string, int> options = {
      {"threads", 1},
      {"runs", 1},
      {"constant", 0},  // The second operand stays on the device.
      {"persist", 0},   // Never give the device up.
      {"fresh", 0},     // Every op gets new buffers, no larger than it asks for.
  };
  for (int i = 2; i < argc; ++i) {
    const std::string option = argv[i];
    options.at(option.substr(0, option.find('='))) = std::stoi(option.substr(option.find('=') + 1));
  }
  std::vector<Case> cases = ReadCases(argv[1]);
  std::deque<Constant> constants;
  std::vector<std::vector<float>> expected;
  for (Case& problem : cases) {
    ComputeWithEigen(problem, expected.emplace_back(problem.result_floats()).data());
    if (options.at("constant")) problem.matmul.b.constant = problem.conv.filter.constant = &constants.emplace_back();
  }

  std::mutex mutex;
  std::vector<int> on_device(cases.size());
  std::vector<float> errors(cases.size());
  const auto work = [&](int thread) {
    for (size_t step = 0; step < options.at("runs") * cases.size(); ++step) {
      const size_t i = (step + thread / 2) % cases.size();  // Threads meet on the same case and on different ones.
      if (options.at("persist")) OpkilnGpuSetMode(OpkilnGpuGetMode());
      if (options.at("fresh") || thread == 1) ReleaseScratch();
      std::vector<float> actual(expected[i].size(), 1e30);
      if (!(cases[i].is_conv ? OnDevice(cases[i].conv, actual) : OnDevice(cases[i].matmul, actual))) continue;
      std::lock_guard lock(mutex);
      ++on_device[i];
      errors[i] = std::max(errors[i], Difference(expected[i], actual));
    }
  };
  std::vector<std::thread> threads;
  for (int thread = 0; thread < options.at("threads"); ++thread) threads.emplace_back(work, thread);
  for (std::thread& thread : threads) thread.join();

  constants.clear();
  ReleaseScratch();
  for (size_t i = 0; i < cases.size(); ++i) std::printf("case %zu %d %g\n", i, on_device[i], errors[i]);
  std::printf("uploads %d\n", static_cast<int>(OpkilnGpuCount(OPKILN_GPU_WEIGHT_UPLOADS)));
  std::printf("errors %d\n", static_cast<int>(OpkilnGpuCount(OPKILN_GPU_ERRORS)));
  char status[300] = "not asked for";
  if (OpkilnGpuGetMode() != OPKILN_GPU_OFF) OpkilnGpuStatus(status, sizeof status);
  std::printf("status %s\n", status);
}
