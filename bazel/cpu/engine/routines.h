// The innermost loops, in a table for each job. Each table is chosen for the CPU when it is first asked for, and
// the linker drops the tables that no kernel asks for, with their routines. No routine reads past its operands.
#pragma once
#include <stddef.h>
#include <stdint.h>

namespace opkiln::cpu {

// Results are clamped to these, and a NaN stays a NaN. Laid out as XNNPACK's xnn_f32_minmax_params.
struct Limits {
  float low = -__builtin_inff(), high = __builtin_inff();
};

// An operand of element-wise work. With `flat`, a row holds one value for all its columns.
struct Rows {
  const float* data;
  size_t stride;
  bool flat;
};

struct RowScale {
  int32_t zero_point;
  float scale;
};
// As XNNPACK declares it, with strides in bytes.
using Int8Gemm = void(size_t rows, size_t columns, size_t depth, const int8_t* a, size_t a_stride, const void* panels,
                      float* y, size_t y_stride, size_t panel_stride, const Limits*, const RowScale*);

// A few rows of a product: y = clamp(a x panels + added).
struct Tile {
  size_t rows, columns;
  // Of the panels' `depth`, it sums `taps` runs of so many after the `skipped`. If any are skipped, so is the bias.
  size_t depth, skipped, taps, run;
  // Plain rows, unless there are `pointers` to each run: tap by tap, as many to a tap as the routine's height. `a` is
  // then a run of zeros, and every other pointer is to be moved on by `shift`.
  const float* a;
  size_t a_stride;
  const float** pointers;
  size_t shift;
  const float* panels;
  float* y;
  size_t y_stride;
  Limits limits;
  // Null, or with the stride of `y`.
  const float* added;
  // Memory to bring into the second cache meanwhile, by so many bytes at each step of the sums.
  const char* ahead;
  size_t ahead_step;
};

struct Products {
  struct Height {
    size_t rows;
    void (*multiply)(const Tile&);
  };
  // The most rows are more where there is only one panel.
  size_t panel, most_rows, most_narrow_rows;
  // By rising rows.
  const Height* heights;
  // Whether these heed `skipped`, `added` and `ahead`.
  bool thorough;
};
constexpr size_t kWidestPanel = 32;
namespace base {
extern const Products own_products;
}
namespace avx512 {
extern const Products own_products;
}
const Products& products();

struct Int8Products {
  // A panel holds `run` weights of one column together.
  size_t panel, run, rows;
  Int8Gemm *gemm, *one_row;
};
const Int8Products& int8_products();

// XNNPACK's functions. They may read up to 16 bytes past `x`, so they get only whole vectors or padded copies.
using Unary = void(size_t bytes, const float* x, float* y, const void*);
using ExpSum = void(size_t bytes, const float* x, const float* subtract, float* y, float* sum, const void*);
struct Functions {
  Unary *sigmoid, *tanh, *gelu;
};
const Functions& functions();
namespace avx512 {
Unary Sigmoid;
}
ExpSum* exp_sum();

// The numbers are stored in graphs: see graphs/fusion/programs.py.
enum Operation {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kMaximum,
  kMinimum,
  kLeaky,
  kCopy,
  kAbs,
  kSqrt,
  kSigmoid,
  kTanh,
  kGelu
};
using Binary = void(size_t rows, size_t columns, Rows a, Rows b, float* y, size_t y_stride, Limits);
struct Arithmetic {
  Binary* apply[kSigmoid];
};

// A product of one row, whose few sums would leave a tile waiting for each addition.
struct RowProduct {
  void (*multiply)(const float* a, size_t depth, const float* panels, size_t columns, float* y, Limits);
};

// One row of a depthwise convolution, from those rows of the filter that meet the input.
struct DepthwiseRow {
  const float *x, *weights, *bias;
  float* y;
  size_t channels, width, out_width, taps_down, x_down, taps, stride, dilation, padding;
  Limits limits;
};
struct Depthwise {
  void (*row)(const DepthwiseRow&);
};

// Winograd's F(4x4, 3x3), at the points 0, ±kNear, ±kFar and infinity, which round less than 0, ±1 and ±2 do.
constexpr float kNear = 0.70710678118654752f, kFar = 1.41421356237309505f;
struct Winograd {
  // The 36 pixels of a tile, row by row, to 36 planes. There are at least 16 channels.
  void (*into)(const float* const* pixels, size_t channels, float* planes, size_t plane);
  // 36 planes to `rows` x `columns` pixels. False if a result is not finite.
  bool (*back)(const float* planes, size_t plane, const float* bias, size_t channels, float* y, size_t y_down,
               size_t rows, size_t columns, Limits);
  // Nine taps of `count` weights to 36 planes.
  void (*filter)(const float* taps, size_t count, float* planes, size_t plane);
};

// `rows` x `columns` pixels, each of `channels` floats.
struct Window {
  const float* x;
  size_t rows, down, columns, across, channels;
};
struct Pooling {
  // A NaN is passed over, as in TensorFlow's MaxPool.
  void (*largest)(const Window&, float start, float* y);
  // y = (sum + y if `more`) * scale
  void (*sum)(const Window&, bool more, float scale, float* y);
};

struct Statistics {
  float (*sum)(const float* x, size_t count);
  float (*largest)(const float* x, size_t count);
  void (*scale)(float* y, size_t count, float by);
};

struct Normalising {
  void (*row)(const float* x, size_t count, float epsilon, const float* scale, const float* shift, float* y);
};

struct Blending {
  void (*corners)(const float* const corners[4], size_t channels, float across, float down, float* y);
};

struct Quantising {
  RowScale (*row)(const float* x, size_t count, int8_t* y);
};

#if defined(__x86_64__)
enum class Level { kBase, kAvx2, kAvx512, kAvx512Vnni };
#else
enum class Level { kBase, kFma, kDot };
#endif
// What this CPU has, or less if the environment's OPKILN_CPU says so.
Level CpuLevel();

// The tables that vectors/tables.cc fills in, once for each instruction set.
#if defined(__x86_64__)
#define OPKILN_CHOOSE(name) \
  (CpuLevel() >= Level::kAvx512 ? avx512::name : CpuLevel() >= Level::kAvx2 ? avx2::name : base::name)
#else
#define OPKILN_CHOOSE(name) base::name
#endif
#define OPKILN_TABLE(Type, name)                     \
  namespace base {                                   \
  extern const Type name;                            \
  }                                                  \
  namespace avx2 {                                   \
  extern const Type name;                            \
  }                                                  \
  namespace avx512 {                                 \
  extern const Type name;                            \
  }                                                  \
  static inline const Type& name() {                 \
    static const Type& chosen = OPKILN_CHOOSE(name); \
    return chosen;                                   \
  }
OPKILN_TABLE(Arithmetic, arithmetic)
OPKILN_TABLE(RowProduct, row_product)
OPKILN_TABLE(Depthwise, depthwise)
OPKILN_TABLE(Winograd, winograd)
OPKILN_TABLE(Pooling, pooling)
OPKILN_TABLE(Statistics, statistics)
OPKILN_TABLE(Normalising, normalising)
OPKILN_TABLE(Blending, blending)
OPKILN_TABLE(Quantising, quantising)

}  // namespace opkiln::cpu
