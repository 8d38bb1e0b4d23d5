// Stacks of matrices whose axes are stored in any order.
#pragma once
#include "cpu/kernels/kernel.h"

namespace opkiln::cpu {

// An order for each input and then the output: the axes as stored that are the stack's, the rows' and the columns'.
class Orders {
 public:
  Orders(std::vector<int> axes, int inputs)
      : axes_(std::move(axes)), inputs_(inputs), rank_(axes_.size() / (inputs + 1)) {}

  // Each must be a permutation, and the output's rows contiguous.
  bool Valid() const {
    if (rank_ < 2 || rank_ > kMostRank || axes_.size() % (inputs_ + 1) || axes_.back() != rank_ - 1) return false;
    for (int i = 0; i <= inputs_; ++i) {
      unsigned seen = 0;
      for (int j = 0; j < rank_; ++j) seen |= static_cast<unsigned>(Of(i)[j]) < kMostRank ? 1 << Of(i)[j] : 0;
      if (seen + 1 != 1u << rank_) return false;
    }
    return true;
  }

  bool Read(Call& call, int input, View& view) const {
    if (!call.ViewOf(input, view) || !call.Require(view.dims.rank == rank_, "An input has the wrong rank"))
      return false;
    view = view.Permuted(Of(input));
    return true;
  }

  bool Allocate(Call& call, const Dims& dims, View& view) const {
    Dims stored = dims;
    float* y;
    if (!call.Require(dims.rank == rank_, "An input has the wrong rank")) return false;
    for (int i = 0; i < rank_; ++i) stored.size[Of(inputs_)[i]] = dims.size[i];
    if (!call.Allocate(0, stored, y)) return false;
    view = View(y, stored).Permuted(Of(inputs_));
    return true;
  }

 private:
  const int* Of(int which) const { return &axes_[which * rank_]; }
  const std::vector<int> axes_;
  const int inputs_, rank_;
};

// The dims of a stack, with matrices of another size.
inline Dims WithMatrices(Dims dims, size_t rows, size_t columns) {
  dims.size[dims.rank - 2] = rows;
  dims.size[dims.rank - 1] = columns;
  return dims;
}

inline bool ProductDims(Call& call, const View& a, const View& b, Dims& y) {
  y = WithMatrices(a.dims, a.dims.FromEnd(1), 1);
  return call.Require(a.dims.FromEnd(0) == b.dims.FromEnd(1), "Matrix size-incompatible") &&
         call.Require(y.Broadcast(WithMatrices(b.dims, 1, b.dims.FromEnd(0))),
                      "The inputs must have compatible batch dimensions");
}

}  // namespace opkiln::cpu
