#include "cpu/engine/program.h"

#include <string.h>

namespace opkiln::cpu {
namespace {

constexpr size_t kBlock = 1024, kWidestVector = 16;

Rows Moved(Rows rows, size_t row, size_t column) {
  return {rows.data + row * rows.stride + (rows.flat ? 0 : column), rows.stride, rows.flat};
}

bool Unbroken(const Rows& rows, size_t columns) { return rows.stride == (rows.flat ? 0 : columns); }

void ApplyFunction(Unary* function, const float* x, float* y, size_t count) {
  const size_t whole = count / kWidestVector * kWidestVector, rest = (count - whole) * sizeof(float);
  if (whole) function(whole * sizeof(float), x, y, nullptr);
  if (!rest) return;
  float padded[kWidestVector] = {};
  memcpy(padded, x + whole, rest);
  function(sizeof padded, padded, padded, nullptr);
  memcpy(y + whole, padded, rest);
}

// Joins neighbouring axes that every operand walks as one, and drops those of one element.
Dims Coalesce(const Dims& dims, View* views, int count) {
  Dims joined;
  View given[kMostOperands];
  for (int v = 0; v < count; ++v) given[v] = views[v];
  for (int place = dims.rank - 1; place >= 0; --place) {
    const size_t size = dims.FromEnd(place);
    if (size == 1) continue;
    bool joins = joined.rank > 0;
    for (int v = 0; v < count && joins; ++v)
      joins = views[v].stride[joined.rank - 1] == given[v].StrideFromEnd(place) * size;
    if (!joins) joined.size[joined.rank++] = 1;
    joined.size[joined.rank - 1] *= size;
    for (int v = 0; v < count; ++v) views[v].stride[joined.rank - 1] = given[v].StrideFromEnd(place);
  }
  for (int v = 0; v < count; ++v) views[v].dims.rank = joined.rank;
  return joined;
}

}  // namespace

void Apply(Operation operation, size_t rows, size_t columns, Rows a, Rows b, float* y, size_t y_stride, Limits limits) {
  if (y_stride == columns && Unbroken(a, columns) && Unbroken(b, columns)) columns *= rows, rows = 1;
  if (operation < kSigmoid) return arithmetic().apply[operation](rows, columns, a, b, y, y_stride, limits);
  if (a.flat) {
    arithmetic().apply[kCopy](rows, columns, a, a, y, y_stride, {});
    a = {y, y_stride, false};
  }
  static const Functions& all = functions();
  Unary* function = operation == kSigmoid ? all.sigmoid : operation == kTanh ? all.tanh : all.gelu;
  for (size_t row = 0; row < rows; ++row) ApplyFunction(function, a.data + row * a.stride, y + row * y_stride, columns);
}

bool Program::Valid(int operands) const {
  if (operands > kMostOperands) return false;
  unsigned known = (1u << operands) - 1;
  const auto readable = [&](int value) {
    return value >= kFirstNumber ? static_cast<size_t>(value - kFirstNumber) < numbers.size()
                                 : value >= 0 && known >> value & 1;
  };
  for (const Instruction& each : instructions) {
    if (each.operation < 0 || each.operation > kGelu || !readable(each.a) || !readable(each.b)) return false;
    if (each.to < kFirstTemporary || each.to >= kFirstNumber) return false;
    known |= 1u << each.to;
  }
  return true;
}

void Program::Run(size_t rows, size_t columns, const Rows* operands, int count, float* y, size_t y_stride) const {
  alignas(64) float temporaries[kFirstNumber - kFirstTemporary][kBlock];
  const bool alone = instructions.size() == 1;
  const size_t width = alone ? columns : Least(columns, kBlock);
  const size_t height = alone || rows * width <= kBlock ? rows : kBlock / width;
  for (size_t row = 0; row < rows; row += height) {
    for (size_t column = 0; column < columns; column += width) {
      const size_t across = Least(width, columns - column);
      const auto value = [&](int number) -> Rows {
        if (number < kFirstTemporary) return Moved(operands[number], row, column);
        if (number < kFirstNumber) return {temporaries[number - kFirstTemporary], across, false};
        return {&numbers[number - kFirstNumber], 0, true};
      };
      for (const Instruction& each : instructions) {
        const bool last = &each == &instructions.back();
        Apply(static_cast<Operation>(each.operation), Least(height, rows - row), across, value(each.a), value(each.b),
              last ? y + row * y_stride + column : temporaries[each.to - kFirstTemporary], last ? y_stride : across,
              each.limits);
      }
    }
  }
}

void Map(Context& context, const Program& program, const View* operands, int count, const Dims& given, float* y) {
  constexpr size_t kTask = 32 * kBlock;
  View views[kMostOperands];
  for (int v = 0; v < count; ++v) views[v] = operands[v];
  const Dims dims = Coalesce(given, views, count);
  const size_t total = dims.Count(), columns = dims.FromEnd(0), rows = dims.FromEnd(1);
  if (!total) return;
  const size_t width = Least(columns, kTask), height = Least(rows, kTask / width);
  const size_t across = DivideUp(columns, width), down = DivideUp(rows, height);
  const int threads = context.ThreadsFor(kWorkPerElement * total * program.instructions.size());
  context.Run(total / (rows * columns) * down * across, threads, [&](size_t task, int) {
    const size_t column = task % across * width, row = task / across % down * height, matrix = task / across / down;
    Rows each[kMostOperands];
    for (int v = 0; v < count; ++v) {
      const View& view = views[v];
      each[v] = Moved({view.Matrix(dims, matrix), view.StrideFromEnd(1), !view.StrideFromEnd(0)}, row, column);
    }
    program.Run(Least(height, rows - row), Least(width, columns - column), each, count,
                y + (matrix * rows + row) * columns + column, columns);
  });
}

bool Output::Bind(const View& operand, const Dims& dims, int column_axes) {
  const int split = operand.dims.rank > column_axes ? operand.dims.rank - column_axes : 0;
  const size_t rows = operand.dims.Count(0, split), columns = operand.dims.Count(split, operand.dims.rank);
  if ((rows != 1 && rows != dims.Count(0, dims.rank - column_axes)) || (columns != 1 && columns != stride))
    return false;
  operands[count++] = {operand.data, rows == 1 ? 0 : columns, columns == 1};
  return true;
}

void Output::Finish(size_t row, size_t rows, size_t column, size_t columns) const {
  if (!program) return;
  float* block = y + row * stride + column;
  Rows moved[kMostOperands];
  moved[0] = {block, stride, false};
  for (int v = 1; v < count; ++v) moved[v] = Moved(operands[v], row, column);
  program->Run(rows, columns, moved, count, block, stride);
}

}  // namespace opkiln::cpu
