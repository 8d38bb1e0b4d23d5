// A chain of element-wise ops, run a block at a time so that what lies between them stays in the nearest cache.
#pragma once
#include <vector>

#include "cpu/engine/dims.h"
#include "cpu/engine/routines.h"

namespace opkiln::cpu {

// y = operation(a, b). One that takes a single operand ignores `b`.
void Apply(Operation, size_t rows, size_t columns, Rows a, Rows b, float* y, size_t y_stride, Limits);

// Values are numbered: the operands, from kFirstTemporary the temporaries, and from kFirstNumber the numbers.
constexpr int kMostOperands = 8, kFirstTemporary = kMostOperands, kFirstNumber = kFirstTemporary + 4;

struct Instruction {
  int operation, to, a, b;
  Limits limits;
};

struct Program {
  // The last one gives the result.
  std::vector<Instruction> instructions;
  std::vector<float> numbers;

  // Whether it reads and writes only values that exist.
  bool Valid(int operands) const;

  // `y` may be one of the operands, if it has that operand's stride.
  void Run(size_t rows, size_t columns, const Rows* operands, int count, float* y, size_t y_stride) const;
};

// Runs a program on operands that broadcast to `dims`.
void Map(Context&, const Program&, const View* operands, int count, const Dims& dims, float* y);

// Where a matrix of results goes, and what is done to each block of it while it is still in the cache.
struct Output {
  float* y;
  size_t stride;
  Limits limits;
  // Its first operand is the result itself.
  const Program* program = nullptr;
  Rows operands[kMostOperands];
  int count = 1;

  // Adds an operand that broadcasts to the result's dims, whose last `column_axes` are its columns. False unless it
  // has one value for all, or one for each row, column or element.
  bool Bind(const View& operand, const Dims& dims, int column_axes);

  void Finish(size_t row, size_t rows, size_t column, size_t columns) const;
};

}  // namespace opkiln::cpu
