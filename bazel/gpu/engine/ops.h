// The ops that the device computes. Every size is at least 1, and all data is float and row-major.
#pragma once
#include <vector>

#include "gpu/engine/tiles.h"

namespace opkiln::gpu {

struct Cost {
  double multiply_adds;
  double floats_copied;  // In each run, in both directions; constants are not counted.
};

// Products of [rows, depth] and [depth, columns] matrices, either of which may be stored transposed.
struct MatMul {
  int64_t rows = 1, depth = 1, columns = 1;
  bool transpose_a = false, transpose_b = false;
  Operand a, b;
  int64_t a_matrices = 1, b_matrices = 1;
  // For each matrix of the result, the number of its matrix in `a` and then of that in `b`.
  std::vector<int32_t> pairs = {0, 0};

  int64_t products() const { return pairs.size() / 2; }
  int64_t result_floats() const { return products() * rows * columns; }
  Cost cost() const;
  bool Fits(const Device& device) const;
  void Run(Turn& turn, float* result) const;
  // Whether the device gets a small product exactly right.
  static bool SelfTest(Turn& turn);
};

// The rows or the columns of a convolution.
struct Axis {
  int64_t input = 1, filter = 1, output = 1;
  int64_t stride = 1, dilation = 1, padding_before = 0;
};

// An NHWC input, and a filter of [y.filter, x.filter, in_channels / groups, out_channels].
struct Conv2D {
  int64_t batch = 1;
  Axis y, x;
  int64_t in_channels = 1, out_channels = 1, groups = 1;
  const float* input = nullptr;
  Operand filter;

  int64_t pixels() const { return batch * y.output * x.output; }
  int64_t input_floats() const { return batch * y.input * x.input * in_channels; }
  int64_t result_floats() const { return pixels() * out_channels; }
  Cost cost() const;
  bool Fits(const Device& device) const;
  void Run(Turn& turn, float* result) const;
  static bool SelfTest(Turn& turn);
};

// Small whole numbers, whose sums of products are exact in any order.
inline std::vector<float> TestNumbers(int64_t count) {
  std::vector<float> numbers(count);
  for (int64_t i = 0; i < count; ++i) numbers[i] = (i * i + count) % 23 - 11;
  return numbers;
}

}  // namespace opkiln::gpu
