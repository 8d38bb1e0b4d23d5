// Evaluates random expressions through kernels/views.h, and again with Eigen's own evaluator.
#include <cstdio>
#include <random>

#include "kernels/views.h"

namespace {

std::mt19937 generator(1);
int Between(int low, int high) { return low + generator() % (high - low + 1); }

Eigen::ThreadPool pool(3);
Eigen::ThreadPoolDevice device(&pool, 3);
int failures = 0, checks = 0;

template <class T, int N>
using Owned = Eigen::Tensor<T, N, Eigen::RowMajor>;
template <class T, int N>
using Map = Eigen::TensorMap<Owned<T, N>>;
template <int N>
using Dims = Eigen::DSizes<Eigen::Index, N>;

template <class T, int N>
Owned<T, N> Random(const Dims<N>& dims) {
  Owned<T, N> tensor(dims);
  for (int i = 0; i < tensor.size(); ++i) tensor.data()[i] = T(Between(1, 999));
  return tensor;
}

template <class T, int N>
void Expect(const char* what, const Owned<T, N>& got, const Owned<T, N>& want) {
  ++checks;
  if (!std::equal(got.data(), got.data() + got.size(), want.data())) {
    ++failures;
    std::printf("%s differs at rank %d\n", what, N);
  }
}

template <int N, class Expression>
void Check(const char* what, const Expression& expression) {
  using T = std::remove_const_t<typename Expression::Scalar>;
  Owned<T, N> want = expression, got = Random<T, N>(want.dimensions());
  Map<T, N>(got.data(), got.dimensions()).device(device) = expression;
  Expect(what, got, want);
}

template <int N>
void CheckRank(int longest) {
  Dims<N> dims, starts, sizes, from, to, strides, times, tiled, ones;
  Eigen::array<int, N> order;
  Eigen::array<bool, N> flips;
  Eigen::array<Eigen::IndexPair<int>, N> margins;
  for (int d = 0; d < N; ++d) {
    dims[d] = Between(0, 2) ? Between(1, 5) : Between(1, longest);
    starts[d] = Between(0, dims[d] - 1), sizes[d] = Between(1, dims[d] - starts[d]);
    strides[d] = Between(1, 3), from[d] = starts[d], to[d] = starts[d] + sizes[d] + Between(0, 3);
    if (Between(0, 1)) strides[d] *= -1, from[d] = to[d] - 1, to[d] = starts[d] - 1;
    times[d] = Between(1, 3), tiled[d] = dims[d] * times[d], ones[d] = Between(0, 1) ? 1 : tiled[d];
    order[d] = d, flips[d] = Between(0, 1), margins[d] = {Between(0, 2), Between(0, 2)};
  }
  std::shuffle(order.begin(), order.end(), generator);
  Dims<N> spread;
  for (int d = 0; d < N; ++d) spread[d] = tiled[d] / ones[d];
  auto a_ = Random<float, N>(dims), b_ = Random<float, N>(ones), c_ = Random<float, N>(tiled);
  const Map<float, N> a(a_.data(), dims), b(b_.data(), ones), c(c_.data(), tiled);

  Check<N>("slice", a.slice(starts, sizes));
  Check<N>("strided slice", a.stridedSlice(from, to, strides));
  Check<N>("reverse", a.reverse(flips));
  Check<N>("shuffle", a.shuffle(order));
  Check<N>("tile", a.broadcast(times));
  Check<N>("pad", a.pad(margins, 7.0f));
  Check<N>("constant", a.constant(3.0f));
  Check<N>("both broadcast", a.broadcast(times) - b.broadcast(spread));
  Check<N>("left broadcast", b.broadcast(spread) - c);
  Check<N>("right broadcast", c - b.broadcast(spread));
  Check<N>("compare", c < a.broadcast(times));

  Owned<float, N> want = a_, got = a_, part = Random<float, N>(Owned<float, N>(a.stridedSlice(from, to, strides)).dimensions());
  want.stridedSlice(from, to, strides) = part;
  Map<float, N> target(got.data(), dims);
  target.stridedSlice(from, to, strides).device(device) = Map<float, N>(part.data(), part.dimensions());
  Expect("assign to a strided slice", got, want);
  want += a_;
  target.device(device) += a;
  Expect("add in place", got, want);

  Owned<std::complex<float>, N> z_ = a_.template cast<std::complex<float>>() * std::complex<float>(1, 2);
  Check<N>("conjugate transpose", Map<std::complex<float>, N>(z_.data(), dims).conjugate().shuffle(order));
}

}  // namespace

// views.h logs through TensorFlow when it is given shapes that disagree.
tsl::internal::LogMessage::LogMessage(const char*, int, int) {}
tsl::internal::LogMessage::~LogMessage() {}
tsl::internal::LogMessageFatal::LogMessageFatal(const char* file, int line) : LogMessage(file, line, 3) {}
tsl::internal::LogMessageFatal::~LogMessageFatal() { std::abort(); }

int main() {
  // The longer sides make arrays large enough to be shared among the threads.
  for (int round = 0; round < 40; ++round) CheckRank<2>(300), CheckRank<4>(round % 8 ? 6 : 40);
  std::printf("%d of %d differ\n", failures, checks);
  return failures != 0;
}
