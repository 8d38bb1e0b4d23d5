// Attention, a head at a time. Nothing is transposed but by packing, and only a few rows of scores exist at once.
#include "cpu/engine/sequences.h"

namespace opkiln::cpu {

bool Attend(Context& context, const Attention& job) {
  const Dims& dims = job.y.dims;
  if (!dims.Count()) return true;
  const size_t queries = dims.FromEnd(1), width = dims.FromEnd(0), heads = dims.Count(0, dims.rank - 2);
  const size_t depth = job.keys.dims.FromEnd(0), length = job.keys.dims.FromEnd(1);
  const int threads = context.ThreadsFor(1.0 * heads * queries * length * (depth + width + 3 * kWorkPerElement));
  const size_t parts = heads < 2u * threads ? Least(threads, queries) : 1, part = DivideUp(queries, parts);
  const size_t band = 2 * products().most_rows;
  const Scratch<float> keys(context, (depth + 1.0) * PaddedColumns(length, products().panel), threads);
  const Scratch<float> values(context, (length + 1.0) * PaddedColumns(width, products().panel), threads);
  const Scratch<float> scores(context, 1.0 * band * length + kRowSlack, threads);
  const Scratch<float> copies(context, job.query.StrideFromEnd(0) > 1 ? 1.0 * band * depth : 0, threads);
  if (!keys || !values || !scores || !copies) return false;
  context.Run(heads * parts, threads, [&](size_t task, int thread) {
    const size_t head = task / parts, first = task % parts * part, end = Least(queries, first + part);
    const View &k = job.keys, &v = job.values;
    Pack({k.Matrix(dims, head), Matrix::kFloat, depth, length, k.StrideFromEnd(0), k.StrideFromEnd(1)},
         keys.part(thread));
    Pack({v.Matrix(dims, head), Matrix::kFloat, length, width, v.StrideFromEnd(1), v.StrideFromEnd(0)},
         values.part(thread));
    const auto row_of = [&](const View& view, size_t i) { return view.Matrix(dims, head) + i * view.StrideFromEnd(1); };
    float* some = scores.part(thread);
    for (size_t i = first; i < end; i += band) {
      const size_t rows = Least(band, end - i);
      const Rows query = ContiguousRows(job.query, row_of(job.query, i), rows, depth, copies.part(thread));
      if (length) MultiplyHere(rows, depth, length, query.data, query.stride, keys.part(thread), some, length);
      Rows operands[kMostOperands] = {{some, length, false}};
      for (int e = 0; e < job.extra_count; ++e) {
        const View& extra = job.extras[e];
        operands[e + 1] = {row_of(extra, i), extra.StrideFromEnd(1), !extra.StrideFromEnd(0)};
      }
      if (job.program && length) job.program->Run(rows, length, operands, job.extra_count + 1, some, length);
      SoftmaxOfPaddedRows(rows, length, some);
      MultiplyHere(rows, length, width, some, length, values.part(thread), const_cast<float*>(row_of(job.y, i)),
                   job.y.StrideFromEnd(1));
    }
  });
  return true;
}

}  // namespace opkiln::cpu
