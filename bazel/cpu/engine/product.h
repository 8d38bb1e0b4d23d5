// Matrix products. Each function that returns a bool gives false when it runs out of memory.
#pragma once
#include "cpu/engine/geometry.h"
#include "cpu/engine/program.h"
#include "cpu/engine/weights.h"

namespace opkiln::cpu {

// The left-hand side: plain rows, or with a geometry, a row for each place of a window.
struct Left {
  const float* data;
  size_t rows, stride;
  const Geometry* geometry = nullptr;
  // As many zeros as one tap reads.
  const float* zeros = nullptr;

  size_t taps() const { return geometry ? geometry->taps() : 1; }

  // Where each tap of `count` rows starts, tap by tap, `tile` pointers to a tap. Further places repeat the last row.
  void Point(size_t first, size_t count, size_t tile, const float** pointers) const;
};

// y = a x panels, on this thread.
void MultiplyHere(size_t rows, size_t depth, size_t columns, const float* a, size_t a_stride, const float* panels,
                  float* y, size_t y_stride, Limits = {});

// Writes the columns of the output that belong to a group of the weights.
bool Multiply(Context&, const Left&, const Weights&, size_t group, const Output&);

// How a product is cut into tasks. A block of weights stays in the second cache while rows pass by it.
struct Blocks {
  Blocks(size_t rows, size_t columns, size_t row_bytes, size_t tile, size_t panel, int threads);
  size_t height, width, across, count;
};

// The products of two stacks of matrices, whose other axes broadcast to those of `y`. Its rows are contiguous.
bool MultiplyStacks(Context&, const View& a, const View& b, const View& y);

// Copies a matrix whose rows are not contiguous, and gives its rows either way.
Rows ContiguousRows(const View& view, const float* matrix, size_t rows, size_t columns, float* room);

}  // namespace opkiln::cpu
