// Shapes, broadcasting, and tensors seen through strides.
#pragma once
#include "cpu/engine/context.h"

namespace opkiln::cpu {

constexpr int kMostRank = 10;

struct Dims {
  int rank = 0;
  size_t size[kMostRank];

  // The elements of the axes from `first` up to `end`.
  size_t Count(int first, int end) const {
    size_t count = 1;
    for (int i = first; i < end; ++i) count *= size[i];
    return count;
  }
  size_t Count() const { return Count(0, rank); }
  size_t FromEnd(int place) const { return place < rank ? size[rank - 1 - place] : 1; }

  // Grows to what both broadcast to. False if they do not.
  bool Broadcast(const Dims& other);
};

struct View {
  const float* data;
  Dims dims;
  // In elements. It is 0 along an axis of one element, which may therefore be broadcast.
  size_t stride[kMostRank];

  View() = default;
  View(const float* data, const Dims& dims);
  size_t StrideFromEnd(int place) const { return place < dims.rank ? stride[dims.rank - 1 - place] : 0; }

  // Axis i of the result is axis order[i] of this.
  View Permuted(const int* order) const;

  // The matrix, in the last two axes, at the `index`th place of `whole`'s other axes.
  const float* Matrix(const Dims& whole, size_t index) const;
};

}  // namespace opkiln::cpu
