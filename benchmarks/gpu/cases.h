// Ops read from lines of text (see cases.py), with their numbers, and Eigen's way of computing them.
#pragma once
#include <string>
#include <vector>

#include "gpu/engine/ops.h"

struct Case {
  bool is_conv = false;
  opkiln::gpu::MatMul matmul;
  opkiln::gpu::Conv2D conv;
  int padding_after_y = 0, padding_after_x = 0;
  std::vector<float> first, second;

  size_t result_floats() const { return is_conv ? conv.result_floats() : matmul.result_floats(); }
};

// The numbers depend only on a case's place in the file.
std::vector<Case> ReadCases(const char* path);

// With the contraction and the spatial convolution that TensorFlow's CPU kernels call, on every core.
void ComputeWithEigen(const Case& problem, float* result);
