#include "cpu/engine/recurrence.h"

namespace opkiln::cpu {
namespace {

// So many rows of a sequence are computed ahead at once.
constexpr size_t kRowsAhead = 128;

// Odd steps read the panels backwards, and so begin with those that the step before left in the cache.
void MultiplyInTurns(size_t rows, const Rows& a, const Weights& weights, bool backwards, float* y, size_t y_stride) {
  const size_t panel = products().panel, count = DivideUp(weights.columns, panel);
  for (size_t i = 0; i < count; ++i) {
    const size_t j = (backwards ? count - 1 - i : i) * panel;
    MultiplyHere(rows, weights.depth, Least(panel, weights.columns - j), a.data, a.stride,
                 weights.data + j * (weights.depth + 1), y + j, y_stride);
  }
}

}  // namespace

bool Recurrence::Valid(int inputs) const {
  for (const Value& value : values) {
    const size_t sources = value.kind == kNumber ? numbers.size() : inputs;
    if (value.kind < 0 || value.kind > kEach || value.width < 1 || static_cast<size_t>(value.source) >= sources)
      return false;
  }
  const auto holds = [&](Part part, int width, int least_kind) {
    if (static_cast<size_t>(part.value) >= values.size() || width < 1 || part.offset < 0) return false;
    const Value& value = values[part.value];
    return value.kind >= least_kind && (value.kind == kNumber || width <= value.width - part.offset);
  };
  for (const Order& order : orders) {
    const bool product = order.operation == kProduct;
    if (!holds(order.to, order.width, kState) ||
        !holds(order.a, product ? order.b.offset : order.width, product ? kSequence : kNumber))
      return false;
    if (product ? order.b.value < 0 || order.b.value >= inputs
                : order.operation < 0 || order.operation > kGelu || !holds(order.b, order.width, kNumber)) {
      return false;
    }
    const auto of_a_step = [&](Part part) {
      return values[part.value].kind == kState || values[part.value].kind == kEach;
    };
    if (values[order.to.value].kind == kAhead && (of_a_step(order.a) || (!product && of_a_step(order.b)))) return false;
  }
  for (const Result& result : results) {
    if (!holds(result.part, result.width, kState)) return false;
  }
  return true;
}

bool Recurrence::Run(Context& context, size_t steps, size_t batch, const Input* inputs, float* const* outputs) const {
  if (!batch) return true;
  const size_t chunk = Most(Least(steps, kRowsAhead / batch), 1);
  const auto floats_of = [&](const Value& value) {
    const bool many = value.kind == kAhead || value.kind == kSequence;
    return value.kind < kSequence ? 0 : 1.0 * (many ? chunk : 1) * batch * value.width + 16;
  };
  double floats = 0;
  for (const Value& value : values) floats += floats_of(value);
  const Scratch<float> memory(context, floats);
  const Scratch<Rows> table(context, values.size());
  if (!memory || !table) return false;

  Rows* places = table.part();
  const auto copy = [](size_t rows, size_t width, Rows from, const float* to) {
    Apply(kCopy, rows, width, from, from, const_cast<float*>(to), width, {});
  };
  const auto rows_of = [](const Input& input) {
    return Rows{input.data, input.rows == 1 ? 0 : input.columns, input.columns == 1};
  };
  float* next = memory.part();
  for (size_t v = 0; v < values.size(); ++v) {
    const Value& value = values[v];
    places[v] = {next, static_cast<size_t>(value.width), false};
    next += static_cast<size_t>(floats_of(value)) / 16 * 16;
    if (value.kind == kNumber) places[v] = {&numbers[value.source], 0, true};
    if (value.kind == kGiven) places[v] = rows_of(inputs[value.source]);
    if (value.kind == kState) copy(batch, value.width, rows_of(inputs[value.source]), places[v].data);
  }
  const auto at = [&](Part part, size_t row) {
    Rows rows = places[part.value];
    const int kind = values[part.value].kind;
    rows.data += (rows.flat ? 0 : part.offset) + (kind == kSequence || kind == kAhead ? row * rows.stride : 0);
    return rows;
  };
  const auto follow = [&](bool ahead, size_t row, size_t rows, bool backwards) {
    for (const Order& order : orders) {
      if ((values[order.to.value].kind == kAhead) != ahead) continue;
      const Rows to = at(order.to, row), a = at(order.a, row);
      float* y = const_cast<float*>(to.data);
      if (order.operation != kProduct) {
        Apply(static_cast<Operation>(order.operation), rows, order.width, a, at(order.b, row), y, to.stride, {});
        continue;
      }
      const Weights& weights = *inputs[order.b.value].weights;
      if (rows < 4 && !weights.int8) {
        MultiplyInTurns(rows, a, weights, backwards, y, to.stride);
      } else if (!Multiply(context, {a.data, rows, a.stride}, weights, 0, {y, to.stride})) {
        return false;
      }
    }
    return true;
  };
  for (size_t step = 0; step < steps; ++step) {
    const size_t row = step % chunk * batch, count = Least(chunk, steps - step);
    for (size_t v = 0; !row && v < values.size(); ++v) {
      if (values[v].kind != kSequence) continue;
      const Input& input = inputs[values[v].source];
      for (size_t t = 0; t < count; ++t) {
        Rows from = rows_of(input);
        from.data += (step + t) * input.rows * input.columns;
        copy(batch, values[v].width, from, places[v].data + t * batch * values[v].width);
      }
    }
    if ((!row && !follow(true, 0, count * batch, false)) || !follow(false, row, batch, step % 2)) return false;
    for (size_t r = 0; r < results.size(); ++r) {
      const Result& result = results[r];
      if (result.each_step) copy(batch, result.width, at(result.part, row), outputs[r] + step * batch * result.width);
    }
  }
  const size_t last_row = steps ? (steps - 1) % chunk * batch : 0;
  for (size_t r = 0; r < results.size(); ++r) {
    if (!results[r].each_step && outputs[r]) copy(batch, results[r].width, at(results[r].part, last_row), outputs[r]);
  }
  return true;
}

}  // namespace opkiln::cpu
