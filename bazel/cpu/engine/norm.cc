#include "cpu/engine/sequences.h"

namespace opkiln::cpu {

void Normalise(Context& context, size_t rows, size_t columns, const float* x, float epsilon, const float* scale,
               const float* shift, const Output& output) {
  if (!rows || !columns) return;
  const int threads = context.ThreadsFor(2 * kWorkPerElement * rows * columns);
  const size_t band = DivideUp(rows, 4 * threads);
  context.Run(DivideUp(rows, band), threads, [&](size_t task, int) {
    for (size_t i = task * band; i < Least(rows, (task + 1) * band); ++i) {
      normalising().row(x + i * columns, columns, epsilon, scale, shift, output.y + i * columns);
      output.Finish(i, 1, 0, columns);
    }
  });
}

}  // namespace opkiln::cpu
