// Uses a -gpu library as an app does, through the published headers. Exits 1 at the first surprise.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "opkiln_gpu.h"
#include "tensorflow/c/c_api.h"

#define EXPECT(condition) ((condition) ? void() : (std::printf("line %d: %s\n", __LINE__, #condition), std::exit(1)))

constexpr int kSide = 24;

void Fill(TF_Tensor* tensor, float value) {
  std::fill_n(static_cast<float*>(TF_TensorData(tensor)), kSide * kSide, value);
}

TF_Tensor* Matrix(float value) {
  const int64_t shape[] = {kSide, kSide};
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, shape, 2, kSide * kSide * sizeof(float));
  Fill(tensor, value);
  return tensor;
}

// product = x * w, where w is a constant that a run may also feed.
class Model {
 public:
  explicit Model(float weight) {
    TF_Status* status = TF_NewStatus();
    TF_OperationDescription* node = TF_NewOperation(graph_, "Placeholder", "x");
    TF_SetAttrType(node, "dtype", TF_FLOAT);
    operands_[0] = {TF_FinishOperation(node, status), 0};
    node = TF_NewOperation(graph_, "Const", "w");
    TF_SetAttrType(node, "dtype", TF_FLOAT);
    TF_SetAttrTensor(node, "value", Matrix(weight), status);
    operands_[1] = {TF_FinishOperation(node, status), 0};
    node = TF_NewOperation(graph_, "MatMul", "product");
    for (TF_Output operand : operands_) TF_AddInput(node, operand);
    product_ = {TF_FinishOperation(node, status), 0};
    session_ = TF_NewSession(graph_, TF_NewSessionOptions(), status);
    EXPECT(TF_GetCode(status) == TF_OK);
  }

  ~Model() { TF_DeleteSession(session_, TF_NewStatus()); }

  bool Gives(float each, std::vector<TF_Tensor*> fed) {
    TF_Status* status = TF_NewStatus();
    TF_Tensor* result = nullptr;
    TF_SessionRun(session_, nullptr, operands_, fed.data(), fed.size(), &product_, &result, 1, nullptr, 0, nullptr, status);
    EXPECT(TF_GetCode(status) == TF_OK);
    const float* numbers = static_cast<float*>(TF_TensorData(result));
    return std::count(numbers, numbers + kSide * kSide, each * kSide) == kSide * kSide;
  }

 private:
  TF_Graph* graph_ = TF_NewGraph();
  TF_Output operands_[2], product_;
  TF_Session* session_;
};

void ModesAndCounts() {
  EXPECT(OpkilnGpuGetMode() == OPKILN_GPU_AUTO && !OpkilnGpuSetMode(3) && OpkilnGpuCount(99) == -1);
  Model model(2);
  for (int mode : {OPKILN_GPU_OFF, OPKILN_GPU_AUTO, OPKILN_GPU_FORCE, OPKILN_GPU_FORCE}) {
    EXPECT(OpkilnGpuSetMode(mode) && model.Gives(6, {Matrix(3)}));
  }
  EXPECT(OpkilnGpuCount(OPKILN_GPU_MATMUL_ON_CPU) == 2 && OpkilnGpuCount(OPKILN_GPU_MATMUL_ON_DEVICE) == 2);
  EXPECT(OpkilnGpuCount(OPKILN_GPU_WEIGHT_UPLOADS) == 1);
}

void FedWeightsAreNeverKept() {
  Model model(2);
  TF_Tensor *x = Matrix(1), *w = Matrix(0);
  for (int value = 1; value < 5; ++value) {
    Fill(x, value);
    Fill(w, -value);
    EXPECT(model.Gives(-value * value, {x, w}) && model.Gives(2 * value, {x}));
  }
}

// The allocator is likely to put each model's weights where the last one's were.
void WeightsGoWithTheirSession() {
  for (int weight = 1; weight < 20; ++weight) EXPECT(Model(weight).Gives(weight, {Matrix(1)}));
}

void ThreadsRunCreateAndDeleteSessionsAtOnce() {
  OpkilnGpuResetCounts();
  Model shared(5);
  std::vector<std::thread> threads;
  for (int thread = 1; thread <= 8; ++thread) {
    threads.emplace_back([&shared, thread] {
      for (int run = 0; run < 25; ++run) {
        EXPECT(shared.Gives(5 * (thread + run), {Matrix(thread + run)}) && Model(thread).Gives(thread, {Matrix(1)}));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT(OpkilnGpuCount(OPKILN_GPU_MATMUL_ON_DEVICE) == 400 && OpkilnGpuCount(OPKILN_GPU_WEIGHT_UPLOADS) == 201);
}

int main() {
  ModesAndCounts();
  FedWeightsAreNeverKept();
  WeightsGoWithTheirSession();
  ThreadsRunCreateAndDeleteSessionsAtOnce();
  std::puts("all as expected");
}
