// Eigen generates a multithreaded, tiled evaluator for each tensor expression, dtype and rank: eight ranks
// of Slice for every dtype, twenty broadcasts for one Add. Most of those expressions only say where the
// elements lie. This header evaluates them through one loop that takes the rank at run time (runs.h), and
// leaves every other expression to Eigen.
#pragma once
#include <cstring>
#include <type_traits>

#include "kernels/runs.h"
#include "runtime/contraction.h"

namespace opkiln {

// Lens<E>::Look(e, view) describes an expression that is no more than a view of memory.
template <class E, class = void>
struct Lens {
  static constexpr bool kIsView = false, kIsDense = false;
};
template <class E>
struct Lens<const E> : Lens<E> {};

template <class E>
constexpr int kRank = Eigen::internal::traits<E>::NumDimensions;
template <class E>
using Element = std::remove_const_t<typename Eigen::internal::traits<E>::Scalar>;
template <class E>
using IfDense = std::enable_if_t<Lens<E>::kIsDense>;

struct Strided {
  static constexpr bool kIsView = true, kIsDense = false;
};

struct Dense {
  static constexpr bool kIsView = true, kIsDense = true;

  template <int kDims, class T, class Sizes>
  static void Lay(const T* data, const Sizes& sizes, View& view) {
    view.data = reinterpret_cast<char*>(const_cast<T*>(data));
    Index step = sizeof(T);
    for (int d = kDims - 1; d >= 0; step *= sizes[d--]) {
      view.extent[d] = view.period[d] = sizes[d];
      view.step[d] = step;
    }
  }
};

template <class Plain, int kOptions>
struct Lens<Eigen::TensorMap<Plain, kOptions>,
            std::enable_if_t<int(Plain::Layout) == int(Eigen::RowMajor) && (kRank<Plain> > 0) &&
                             kRank<Plain> <= kMostDims>> : Dense {
  template <class E>
  static auto* Data(const E& e) {
    return e.data();
  }
  template <class E>
  static void Look(const E& e, View& view) {
    Lay<kRank<E>>(e.data(), e.dimensions(), view);
  }
};

template <class Sizes, class In>
struct Lens<Eigen::TensorReshapingOp<Sizes, In>,
            std::enable_if_t<Lens<In>::kIsDense && (Eigen::internal::array_size<Sizes>::value > 0) &&
                             Eigen::internal::array_size<Sizes>::value <= kMostDims>> : Dense {
  template <class E>
  static auto* Data(const E& e) {
    return Lens<In>::Data(e.expression());
  }
  template <class E>
  static void Look(const E& e, View& view) {
    Lay<kRank<E>>(Data(e), e.dimensions(), view);
  }
};

inline void Narrow(View& view, int d, Index start, Index count, Index stride = 1) {
  view.data += start * view.step[d];
  view.extent[d] = view.period[d] = count;
  view.step[d] *= stride;
}

template <class Starts, class Sizes, class In>
struct Lens<Eigen::TensorSlicingOp<Starts, Sizes, In>, IfDense<In>> : Strided {
  template <class E>
  static void Look(const E& e, View& view) {
    Lens<In>::Look(e.expression(), view);
    for (int d = 0; d < kRank<E>; ++d) Narrow(view, d, e.startIndices()[d], e.sizes()[d]);
  }
};

// As a Python slice, but a negative bound means "before the first element".
[[gnu::noinline]] inline void Stride(View& view, int d, Index start, Index stop, Index stride) {
  const Index low = stride > 0 ? 0 : -1, high = view.extent[d] + low, pace = std::abs(stride);
  start = std::clamp(start, low, high);
  stop = std::clamp(stop, low, high);
  const Index length = stride > 0 ? stop - start : start - stop;
  const Index count = length > 0 ? (length - 1) / pace + 1 : 0;
  Narrow(view, d, start, count, count > 1 ? stride : 1);
}

template <class Starts, class Stops, class Strides, class In>
struct Lens<Eigen::TensorStridingSlicingOp<Starts, Stops, Strides, In>, IfDense<In>> : Strided {
  template <class E>
  static void Look(const E& e, View& view) {
    Lens<In>::Look(e.expression(), view);
    for (int d = 0; d < kRank<E>; ++d) Stride(view, d, e.startIndices()[d], e.stopIndices()[d], e.strides()[d]);
  }
};

template <class Flags, class In>
struct Lens<Eigen::TensorReverseOp<Flags, In>, IfDense<In>> : Strided {
  template <class E>
  static void Look(const E& e, View& view) {
    Lens<In>::Look(e.expression(), view);
    for (int d = 0; d < kRank<E>; ++d) {
      if (e.reverse()[d]) Narrow(view, d, view.extent[d] - 1, view.extent[d], -1);
    }
  }
};

template <class Order, class In>
struct Lens<Eigen::TensorShufflingOp<Order, In>, IfDense<In>> : Strided {
  template <class E>
  static void Look(const E& e, View& view) {
    View in;
    Lens<In>::Look(e.expression(), in);
    view.data = in.data;
    for (int d = 0; d < kRank<E>; ++d) {
      view.extent[d] = view.period[d] = in.extent[e.shufflePermutation()[d]];
      view.step[d] = in.step[e.shufflePermutation()[d]];
    }
  }
};

template <class Times, class In>
struct Lens<Eigen::TensorBroadcastingOp<Times, In>, IfDense<In>> : Strided {
  template <class E>
  static void Look(const E& e, View& view) {
    Lens<In>::Look(e.expression(), view);
    for (int d = 0; d < kRank<E>; ++d) view.extent[d] *= e.broadcast()[d];
  }
};

template <class T, class Like>
struct Lens<Eigen::TensorCwiseNullaryOp<Eigen::internal::scalar_constant_op<T>, Like>,
            std::enable_if_t<Lens<Like>::kIsView>> : Strided {
  template <class E>
  static void Look(const E& e, View& view) {
    Lens<Like>::Look(e.nestedExpression(), view);
    view.data = reinterpret_cast<char*>(const_cast<std::remove_const_t<T>*>(&e.functor().m_other));
    std::fill_n(view.period, kRank<E>, 1);
  }
};

template <class T>
T& At(char* data, Index offset = 0) {
  return *reinterpret_cast<T*>(data + offset);
}

template <class T>
void CopyRun(const void*, Index count, char* const* data, const Index* step) {
  char *const to = data[0], *const from = data[1];
  const Index out = step[0], in = step[1];
  if (out == sizeof(T) && in == 0) {
    std::fill_n(&At<T>(to), count, T(At<T>(from)));
  } else if (out == sizeof(T) && in == sizeof(T)) {
    std::copy_n(&At<T>(from), count, &At<T>(to));
  } else {
    for (Index i = 0; i < count; ++i) At<T>(to, i * out) = At<T>(from, i * in);
  }
}

template <class F, class Out, class A, class B>
void BinaryRun(const void* context, Index count, char* const* data, const Index* step) {
  using namespace Eigen::internal;
  const F f = *static_cast<const F*>(context);
  char *const to = data[0], *const left = data[1], *const right = data[2];
  const Index out = step[0], a = step[1], b = step[2];
  Index i = 0;
  if constexpr (std::is_same_v<Out, A> && std::is_same_v<A, B> && functor_traits<F>::PacketAccess &&
                packet_traits<A>::Vectorizable) {
    using Packet = typename packet_traits<A>::type;
    constexpr Index kWidth = unpacket_traits<Packet>::size;
    A *const z = &At<A>(to), *const x = &At<A>(left), *const y = &At<A>(right);
    const Index end = out == sizeof(A) ? count - count % kWidth : 0;
    if (a == sizeof(A) && b == sizeof(A)) {
      for (; i < end; i += kWidth) pstoreu(z + i, f.packetOp(ploadu<Packet>(x + i), ploadu<Packet>(y + i)));
    } else if (a == sizeof(A) && b == 0) {
      const Packet same = pset1<Packet>(*y);
      for (; i < end; i += kWidth) pstoreu(z + i, f.packetOp(ploadu<Packet>(x + i), same));
    } else if (a == 0 && b == sizeof(A)) {
      const Packet same = pset1<Packet>(*x);
      for (; i < end; i += kWidth) pstoreu(z + i, f.packetOp(same, ploadu<Packet>(y + i)));
    }
  }
#pragma clang loop vectorize(disable) unroll(disable)
  for (; i < count; ++i) At<Out>(to, i * out) = f(At<A>(left, i * a), At<B>(right, i * b));
}

template <class Out, class In>
constexpr bool kAligned = Lens<Out>::kIsView && Lens<In>::kIsView && kRank<Out> == kRank<In>;

// Assign<Out, In>::Do(device, out, in) is `out.device(device) = in`.
template <class Out, class In, class = void>
struct Assign {
  static void Do(const Eigen::ThreadPoolDevice& device, Out& out, const In& in) {
    using Op = Eigen::TensorAssignOp<Out, const In>;
    Eigen::internal::TensorExecutor<const Op, Eigen::ThreadPoolDevice>::run(Op(out, in), device);
  }
};

template <class Out, class In>
struct Assign<Out, In, std::enable_if_t<kAligned<Out, In> && std::is_same_v<Element<Out>, Element<In>>>> {
  static void Do(const Eigen::ThreadPoolDevice& device, Out& out, const In& in) {
    View views[2];
    Lens<Out>::Look(out, views[0]);
    Lens<In>::Look(in, views[1]);
    Walk(views, 2, kRank<Out>)(device, CopyRun<Element<Out>>, nullptr, sizeof(Element<Out>), 0.25);
  }
};

template <class Out, class F, class A, class B>
struct Assign<Out, Eigen::TensorCwiseBinaryOp<F, A, B>, std::enable_if_t<kAligned<Out, A> && kAligned<Out, B>>> {
  static void Do(const Eigen::ThreadPoolDevice& device, Out& out, const Eigen::TensorCwiseBinaryOp<F, A, B>& in) {
    View views[3];
    Lens<Out>::Look(out, views[0]);
    Lens<A>::Look(in.lhsExpression(), views[1]);
    Lens<B>::Look(in.rhsExpression(), views[2]);
    Walk(views, 3, kRank<Out>)(device, BinaryRun<std::remove_const_t<F>, Element<Out>, Element<A>, Element<B>>,
                               &in.functor(), sizeof(Element<A>), Eigen::internal::functor_traits<F>::Cost / 4.0);
  }
};

template <class Out, class Margins, class In>
struct Assign<Out, Eigen::TensorPaddingOp<Margins, In>, std::enable_if_t<Lens<Out>::kIsDense && kAligned<Out, In>>> {
  static void Do(const Eigen::ThreadPoolDevice& device, Out& out, const Eigen::TensorPaddingOp<Margins, In>& in) {
    out.device(device) = out.constant(in.padding_value());
    View views[2];
    Lens<Out>::Look(out, views[0]);
    Lens<In>::Look(in.expression(), views[1]);
    for (int d = 0; d < kRank<Out>; ++d) Narrow(views[0], d, in.padding()[d].first, views[1].extent[d]);
    Walk(views, 2, kRank<Out>)(device, CopyRun<Element<Out>>, nullptr, sizeof(Element<Out>), 0.25);
  }
};

// Transpose instantiates this for complex numbers whatever dtypes a model has.
template <class T, class In>
using Conjugate = Eigen::TensorCwiseUnaryOp<Eigen::internal::scalar_conjugate_op<T>, In>;

template <class Out, class Order, class T, class In>
struct Assign<Out, Eigen::TensorShufflingOp<Order, const Conjugate<T, In>>,
              std::enable_if_t<Lens<Out>::kIsDense && Lens<In>::kIsDense>> {
  template <class E>
  static void Do(const Eigen::ThreadPoolDevice& device, Out& out, const E& in) {
    out.device(device) = in.expression().nestedExpression().shuffle(in.shufflePermutation());
    auto* const data = Lens<Out>::Data(out);
    std::transform(data, data + Eigen::internal::array_prod(out.dimensions()), data,
                   Eigen::internal::scalar_conjugate_op<T>());
  }
};

// A convolution's operands are both contiguous, so the two mixed layouts would be dead code.
template <class Pairs, class Sizes, Index kRows, Index kCols, class In, class Right, class Kernel, class Device>
struct MixesLayouts<Eigen::TensorEvaluator<
    const Eigen::TensorContractionOp<
        Pairs, const Eigen::TensorReshapingOp<Sizes, const Eigen::TensorImagePatchOp<kRows, kCols, In>>, Right, Kernel>,
    Device>> {
  static constexpr bool value = false;
};

}  // namespace opkiln

template <class Out>
class Eigen::TensorDevice<Out, Eigen::ThreadPoolDevice> {
 public:
  TensorDevice(const ThreadPoolDevice& device, Out& out) : device_(device), out_(out) {}

  template <class In>
  TensorDevice& operator=(const In& in) {
    opkiln::Assign<Out, In>::Do(device_, out_, in);
    return *this;
  }
  template <class In>
  TensorDevice& operator+=(const In& in) {
    return *this = out_.binaryExpr(in, internal::scalar_sum_op<typename In::Scalar>());
  }
  template <class In>
  TensorDevice& operator-=(const In& in) {
    return *this = out_.binaryExpr(in, internal::scalar_difference_op<typename In::Scalar>());
  }

 private:
  const ThreadPoolDevice& device_;
  Out& out_;
};
