// Ops along the last axis, and attention.
#pragma once
#include "cpu/engine/product.h"

namespace opkiln::cpu {

// In these two, the output may be the input.
void Softmax(Context&, size_t rows, size_t columns, const float* x, float* y);
void Normalise(Context&, size_t rows, size_t columns, const float* x, float epsilon, const float* scale,
               const float* shift, const Output&);

// On one thread, for rows with kRowSlack floats of room after the last.
constexpr size_t kRowSlack = 4;
void SoftmaxOfPaddedRows(size_t rows, size_t columns, float* x);

// y = softmax(program(query x keys', extras...)) x values, for stacks of matrices that broadcast to y's.
// The rows of `y` are contiguous. Returns false when it runs out of memory.
struct Attention {
  View query, keys, values, y;
  const Program* program;
  const View* extras;
  int extra_count;
};
bool Attend(Context&, const Attention&);

}  // namespace opkiln::cpu
