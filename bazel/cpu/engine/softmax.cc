#include <string.h>

#include "cpu/engine/sequences.h"

namespace opkiln::cpu {
namespace {

// The last `copied` values go through a padded copy.
void SoftmaxOfRow(const float* x, size_t count, size_t copied, float* y) {
  static ExpSum* const exponentiate = exp_sum();
  const float largest = statistics().largest(x, count);
  float sum = 0, more = 0;
  if (count > copied) exponentiate((count - copied) * sizeof(float), x, &largest, y, &sum, nullptr);
  if (copied) {
    float padded[kRowSlack] = {};
    memcpy(padded, x + count - copied, copied * sizeof(float));
    exponentiate(copied * sizeof(float), padded, &largest, y + count - copied, &more, nullptr);
  }
  statistics().scale(y, count, 1 / (sum + more));
}

}  // namespace

void SoftmaxOfPaddedRows(size_t rows, size_t columns, float* x) {
  for (size_t i = 0; i < rows && columns; ++i, x += columns) SoftmaxOfRow(x, columns, 0, x);
}

void Softmax(Context& context, size_t rows, size_t columns, const float* x, float* y) {
  if (!rows || !columns) return;
  const int threads = context.ThreadsFor(3 * kWorkPerElement * rows * columns);
  const size_t band = DivideUp(rows, 4 * threads);
  context.Run(DivideUp(rows, band), threads, [&](size_t task, int) {
    for (size_t i = task * band; i < Least(rows, (task + 1) * band); ++i) {
      SoftmaxOfRow(x + i * columns, columns, columns % kRowSlack, y + i * columns);
    }
  });
}

}  // namespace opkiln::cpu
