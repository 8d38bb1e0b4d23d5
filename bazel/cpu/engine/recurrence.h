// A whole recurrent loop, such as an LSTM's or a GRU's. graphs/fusion/loops.py translates its body.
//
// Every value is a matrix with a row for each item of the batch. What depends only on the sequences is computed
// ahead, for many steps at once, so its products have many rows.
#pragma once
#include <vector>

#include "cpu/engine/product.h"

namespace opkiln::cpu {

struct Recurrence {
  // The numbers are stored in graphs.
  enum Kind { kNumber, kGiven, kSequence, kState, kAhead, kEach };
  static constexpr int kProduct = 100;

  struct Value {
    // The source is a number's place, or else the input that is given, is the sequence or starts the state.
    int kind, width, source;
  };
  // Some columns of a value, from `offset` on.
  struct Part {
    int value, offset;
  };
  // For a product, `b.value` is the input that holds the weights and `b.offset` their depth.
  struct Order {
    int operation, width;
    Part to, a, b;
  };
  // An output: the part at every step, if `each_step`, and otherwise at the end.
  struct Result {
    Part part;
    int width, each_step;
  };

  std::vector<Value> values;
  std::vector<Order> orders;
  std::vector<Result> results;
  std::vector<float> numbers;

  // Whether it stays inside its values and so many inputs.
  bool Valid(int inputs) const;

  struct Input {
    const float* data;
    // Of one step, if it is a sequence: 1 or the batch.
    size_t rows, columns;
    const Weights* weights;
  };
  // An output that is null is left out.
  bool Run(Context&, size_t steps, size_t batch, const Input* inputs, float* const* outputs) const;
};

}  // namespace opkiln::cpu
