// Walks up to three strided arrays of any rank in step, a run of elements at a time. None of this is a
// template, so a library holds it once. views.h says what it is for.
#pragma once
#include <algorithm>

#include "tensorflow/core/platform/logging.h"
#include "unsupported/Eigen/CXX11/Tensor"

namespace opkiln {

using Index = Eigen::Index;
constexpr int kMostDims = 8;

// Element (i, j, ...) lies at data + i % period[0] * step[0] + j % period[1] * step[1] + ...
struct View {
  char* data;
  Index extent[kMostDims];
  Index period[kMostDims];  // Less than the extent where the array is broadcast.
  Index step[kMostDims];    // In bytes.
};

// Handles `count` elements, of which the nth of array k lies at data[k] + n * step[k].
using Run = void (*)(const void* context, Index count, char* const* data, const Index* step);

class Walk {
 public:
  [[gnu::noinline]] Walk(const View* views, int arrays, int rank) : arrays_(arrays) {
    for (int d = 0; d < rank; ++d) size_ *= views[0].extent[d];
    for (int d = 0; d < rank && size_; ++d) {
      Dim dim = {views[0].extent[d]};
      for (int k = 0; k < arrays; ++k) {
        CHECK(views[k].extent[d] == dim.extent);
        const bool repeats = views[k].period[d] == 1;
        dim.period[k] = repeats ? dim.extent : views[k].period[d];
        dim.step[k] = repeats ? 0 : views[k].step[d];
      }
      if (dim.extent > 1) Append(dim);
    }
    if (!rank_) dims_[rank_++] = {1, {1, 1, 1}};
    // A run of three colour channels would cost more to set up than to do.
    if (rank_ > 1 && dims_[rank_ - 1].extent < 8 && dims_[rank_ - 2].extent > 32) {
      std::swap(dims_[rank_ - 1], dims_[rank_ - 2]);
    }
    for (int k = 0; k < arrays; ++k) data_[k] = views[k].data;
  }

  [[gnu::noinline]] void operator()(const Eigen::ThreadPoolDevice& device, Run run, const void* context,
                                    double bytes, double cycles) const {
    if (!size_) return;
    device.parallelFor(size_, Eigen::TensorOpCost(bytes * (arrays_ - 1), bytes, cycles),
                       [&](Index first, Index last) { Part(first, last - first, run, context); });
  }

 private:
  struct Dim {
    Index extent, period[3], step[3];

    Index Wrapped(int k, Index i) const { return i < period[k] ? i : i % period[k]; }
  };

  // Joins `inner` to the last dimension when every array passes from one to the other without a jump.
  void Append(Dim inner) {
    bool joins = rank_ > 0;
    for (int k = 0; k < arrays_ && joins; ++k) {
      joins = inner.period[k] == inner.extent && dims_[rank_ - 1].step[k] == inner.step[k] * inner.extent;
    }
    if (joins) {
      const Dim& outer = dims_[--rank_];
      for (int k = 0; k < arrays_; ++k) inner.period[k] *= outer.period[k];
      inner.extent *= outer.extent;
    }
    dims_[rank_++] = inner;
  }

  void Part(Index first, Index left, Run run, const void* context) const {
    const int last = rank_ - 1;
    const Dim& inner = dims_[last];
    Index at[kMostDims];
    for (int d = last; d >= 0; first /= dims_[d--].extent) at[d] = first % dims_[d].extent;
    while (left) {
      Index count = std::min(left, inner.extent - at[last]);
      char* data[3];
      for (int k = 0; k < arrays_; ++k) {
        const Index within = inner.Wrapped(k, at[last]);
        count = std::min(count, inner.period[k] - within);
        data[k] = data_[k] + within * inner.step[k];
        for (int d = 0; d < last; ++d) data[k] += dims_[d].Wrapped(k, at[d]) * dims_[d].step[k];
      }
      run(context, count, data, inner.step);
      left -= count;
      at[last] += count;
      for (int d = last; d > 0 && at[d] == dims_[d].extent; ++at[--d]) at[d] = 0;
    }
  }

  const int arrays_;
  int rank_ = 0;
  Index size_ = 1;
  char* data_[3];
  Dim dims_[kMostDims];
};

}  // namespace opkiln
