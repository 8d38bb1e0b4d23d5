#include "cpu/engine/dims.h"

namespace opkiln::cpu {

bool Dims::Broadcast(const Dims& other) {
  Dims both;
  both.rank = rank > other.rank ? rank : other.rank;
  for (int place = 0; place < both.rank; ++place) {
    const size_t a = FromEnd(place), b = other.FromEnd(place);
    if (a != b && a != 1 && b != 1) return false;
    both.size[both.rank - 1 - place] = a == 1 ? b : a;
  }
  *this = both;
  return true;
}

View::View(const float* data, const Dims& dims) : data(data), dims(dims) {
  size_t count = 1;
  for (int i = dims.rank - 1; i >= 0; --i) {
    stride[i] = dims.size[i] == 1 ? 0 : count;
    count *= dims.size[i];
  }
}

View View::Permuted(const int* order) const {
  View view = *this;
  for (int i = 0; i < dims.rank; ++i) {
    view.dims.size[i] = dims.size[order[i]];
    view.stride[i] = stride[order[i]];
  }
  return view;
}

const float* View::Matrix(const Dims& whole, size_t index) const {
  const float* at = data;
  for (int place = 2; index; ++place) {
    at += index % whole.FromEnd(place) * StrideFromEnd(place);
    index /= whole.FromEnd(place);
  }
  return at;
}

}  // namespace opkiln::cpu
