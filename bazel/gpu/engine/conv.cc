#include "gpu/engine/ops.h"

namespace opkiln::gpu {
namespace {

// A product whose rows are output pixels and whose columns are output channels, one product for each group. The
// patches are read straight from the input. A tap that falls on padding reads the zeros that follow the input, so
// the inner loop has no conditions.
constexpr Source kConv = {"conv2d", kTileSource, R"cl(
#define ACCUMULATE(sum, from)                     \
  {                                               \
    const float4 four = vload4(0, input + from);  \
    sum += four.x * w0;                           \
    sum += four.y * w1;                           \
    sum += four.z * w2;                           \
    sum += four.w * w3;                           \
  }

kernel void conv2d(int first, int end, global const float* restrict input, global const float8* restrict filter,
                   global float* restrict result, int zeros, int pixels, int groups, int inputs, int outputs,
                   int in_y, int filter_y, int out_y, int stride_y, int dilation_y, int padding_y,
                   int in_x, int filter_x, int out_x, int stride_x, int dilation_x, int padding_x,
                   int band, int bands, int panels) {
  const int item = first + (int)get_global_id(0);
  const Tile tile = find_tile(item, band, bands, panels);
  if (item >= end || tile.row >= pixels) return;
  const int group = tile.matrix;
  const int4 pixel = min((int4)(0, 1, 2, 3) + tile.row, (int4)(pixels - 1));
  const int4 line = pixel / out_x, image = line / out_y;
  const int4 top = (line - image * out_y) * stride_y - padding_y;
  const int4 left = (pixel - line * out_x) * stride_x - padding_x;
  filter += (group * panels + tile.column / 8) * filter_y * filter_x * inputs;

  float8 s0 = 0.0f, s1 = 0.0f, s2 = 0.0f, s3 = 0.0f;
  for (int j = 0; j < filter_y; ++j) {
    const int4 y = top + j * dilation_y, y_inside = clamp(y, (int4)0, (int4)(in_y - 1));
    for (int i = 0; i < filter_x; ++i, filter += inputs) {
      const int4 x = left + i * dilation_x, x_inside = clamp(x, (int4)0, (int4)(in_x - 1));
      const int4 inside = (((image * in_y + y_inside) * in_x + x_inside) * groups + group) * inputs;
      const int4 at = select((int4)zeros, inside, (y == y_inside) & (x == x_inside));
      int c = 0;
      for (; c + 4 <= inputs; c += 4) {
        const float8 w0 = filter[c], w1 = filter[c + 1], w2 = filter[c + 2], w3 = filter[c + 3];
        ACCUMULATE(s0, at.x + c)
        ACCUMULATE(s1, at.y + c)
        ACCUMULATE(s2, at.z + c)
        ACCUMULATE(s3, at.w + c)
      }
      for (; c < inputs; ++c) {
        const float8 w = filter[c];
        s0 += input[at.x + c] * w;
        s1 += input[at.y + c] * w;
        s2 += input[at.z + c] * w;
        s3 += input[at.w + c] * w;
      }
    }
  }
  result += (tile.row * groups + group) * outputs + tile.column;
  store_tile(result, groups * outputs, pixels - tile.row, outputs - tile.column, s0, s1, s2, s3);
}
)cl"};

Layout FilterLayout(const Conv2D& op) {
  const int64_t outputs = op.out_channels / op.groups;
  const int64_t depth = op.y.filter * op.x.filter * (op.in_channels / op.groups);
  return {op.groups, outputs, depth, outputs, 1, op.out_channels, kTileColumns};
}

// Whether every coordinate that the kernel computes, in the padding too, is far from an int's limits.
bool CoordinatesFit(const Axis& axis) {
  return 1.0 * axis.output * axis.stride + 1.0 * axis.filter * axis.dilation + axis.padding_before < 1 << 30;
}

}  // namespace

Cost Conv2D::cost() const {
  const Layout layout = FilterLayout(*this);
  const int64_t weights = filter.constant ? 0 : layout.floats();
  return {1.0 * result_floats() * layout.depth, 1.0 * input_floats() + weights + result_floats()};
}

bool Conv2D::Fits(const Device& device) const {
  return CoordinatesFit(y) && CoordinatesFit(x) && device.Holds(input_floats() + in_channels) &&
         device.Holds(FilterLayout(*this).packed_floats()) && device.Holds(result_floats());
}

void Conv2D::Run(Turn& turn, float* result) const {
  const Layout layout = FilterLayout(*this);
  const std::vector<float> zeros(in_channels / groups);
  const cl::Memory images = turn.Scratch(kLeft, input_floats() + zeros.size());
  turn.Write(images, 0, input, input_floats());
  turn.Write(images, input_floats(), zeros.data(), zeros.size());
  const cl::Memory weights = Pack(turn, filter, layout, kRight);
  const cl::Memory features = turn.Scratch(kResult, result_floats());
  const Grid grid(groups, pixels(), layout.lanes);
  turn.Launch(kConv, grid.items, kTileRows * kTileColumns * layout.depth, images, weights, features,  //
              input_floats(), pixels(), groups, in_channels / groups, layout.lanes,                   //
              y.input, y.filter, y.output, y.stride, y.dilation, y.padding_before,                    //
              x.input, x.filter, x.output, x.stride, x.dilation, x.padding_before,                    //
              grid.band, grid.bands, grid.panels);
  turn.Read(features, result, result_floats());
}

bool Conv2D::SelfTest(Turn& turn) {
  constexpr int kBatch = 2, kInputs = 5, kOutputs = 11;
  constexpr Axis y = {7, 3, 4, 2, 1, 1}, x = {5, 2, 5, 1, 2, 1};
  const std::vector<float> input = TestNumbers(kBatch * y.input * x.input * kInputs);
  const std::vector<float> filter = TestNumbers(y.filter * x.filter * kInputs * kOutputs);
  const Conv2D op = {kBatch, y, x, kInputs, kOutputs, 1, input.data(), {filter.data()}};
  std::vector<float> expected(op.result_floats()), actual(expected.size());
  for (int pixel = 0; pixel < op.pixels(); ++pixel) {
    const int image = pixel / x.output / y.output;
    for (int tap = 0; tap < y.filter * x.filter; ++tap) {
      const int row = pixel / x.output % y.output * y.stride + tap / x.filter * y.dilation - y.padding_before;
      const int column = pixel % x.output * x.stride + tap % x.filter * x.dilation - x.padding_before;
      if (row < 0 || row >= y.input || column < 0 || column >= x.input) continue;
      const float* channels = &input[((image * y.input + row) * x.input + column) * kInputs];
      for (int i = 0; i < kInputs * kOutputs; ++i) {
        expected[pixel * kOutputs + i % kOutputs] += channels[i / kOutputs] * filter[tap * kInputs * kOutputs + i];
      }
    }
  }
  op.Run(turn, actual.data());
  return actual == expected;
}

}  // namespace opkiln::gpu
