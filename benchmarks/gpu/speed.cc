// speed CASES: for each case, a line of the seconds that opkiln's kernel, Eigen and CLBlast take (0: not tried).
// The OpenCL times include copying the first operand in and the result out; the weights are already on the device.
#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>
#include <time.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>

#include "cases.h"
#include "gpu/engine/offload.h"
#include "gpu/opkiln_gpu.h"

namespace {

constexpr int kRounds = 5;

void Require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "failed: %s\n", what);
  std::exit(1);
}

// Of the whole process, so that other programs on the machine matter less. The device must be a CPU.
double CpuSeconds() {
  timespec now;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

// The best of a few runs, after one that compiles and uploads. The result must be exactly `expected`.
double Time(const std::function<void(float*)>& compute, const std::vector<float>& expected) {
  std::vector<float> result(expected.size());
  compute(result.data());
  double best = 1e9;
  for (int round = 0; round < kRounds; ++round) {
    const double start = CpuSeconds();
    compute(result.data());
    best = std::min(best, CpuSeconds() - start);
  }
  Require(result == expected, "the result equals Eigen's");
  return best;
}

template <class Op>
double TimeOpkiln(const Op& op, const std::vector<float>& expected) {
  using namespace opkiln::gpu;
  return Time([&](float* result) { Require(ShouldOffload(op) && Offload(op, result), "offload"); }, expected);
}

double TimeClblast(const Case& problem, const std::vector<float>& expected) {
  static cl_context context;
  static cl_command_queue queue = [] {
    cl_platform_id platform;
    cl_device_id device;
    Require(!clGetPlatformIDs(1, &platform, nullptr), "clGetPlatformIDs");
    Require(!clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, nullptr), "clGetDeviceIDs");
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    return clCreateCommandQueue(context, device, 0, nullptr);
  }();
  const auto upload = [](const std::vector<float>& numbers) {
    return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, numbers.size() * 4, const_cast<float*>(numbers.data()), nullptr);
  };
  const cl_mem a = upload(problem.first), b = upload(problem.second), c = upload(std::vector<float>(expected.size()));
  const opkiln::gpu::MatMul& op = problem.matmul;
  const auto flag = [](bool transposed) { return transposed ? CLBlastTransposeYes : CLBlastTransposeNo; };
  const auto compute = [&](float* result) {
    clEnqueueWriteBuffer(queue, a, CL_TRUE, 0, problem.first.size() * 4, problem.first.data(), 0, nullptr, nullptr);
    Require(CLBlastSgemm(CLBlastLayoutRowMajor, flag(op.transpose_a), flag(op.transpose_b), op.rows, op.columns,
                         op.depth, 1, a, 0, op.transpose_a ? op.rows : op.depth, b, 0,
                         op.transpose_b ? op.depth : op.columns, 0, c, 0, op.columns, &queue, nullptr) == CLBlastSuccess,
            "CLBlastSgemm");
    clEnqueueReadBuffer(queue, c, CL_TRUE, 0, expected.size() * 4, result, 0, nullptr, nullptr);
  };
  const double seconds = Time(compute, expected);
  for (cl_mem buffer : {a, b, c}) clReleaseMemObject(buffer);
  return seconds;
}

}  // namespace

int main(int, char** argv) {
  OpkilnGpuSetMode(OPKILN_GPU_FORCE);
  for (Case& problem : ReadCases(argv[1])) {
    std::vector<float> expected(problem.result_floats());
    ComputeWithEigen(problem, expected.data());
    opkiln::gpu::Constant weights;
    problem.matmul.b.constant = problem.conv.filter.constant = &weights;
    const double opkiln = problem.is_conv ? TimeOpkiln(problem.conv, expected) : TimeOpkiln(problem.matmul, expected);
    const double eigen = Time([&](float* result) { ComputeWithEigen(problem, result); }, expected);
    std::printf("seconds %g %g %g\n", opkiln, eigen, problem.is_conv ? 0 : TimeClblast(problem, expected));
  }
}
