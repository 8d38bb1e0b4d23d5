#include "gpu/kernels/call.h"

namespace opkiln::gpu {
namespace {

// Weights as export/packed.py stores them: for each group, panels of a row of biases and then the rows of weights.
struct Panels {
  int64_t groups, depth, columns, width;

  int64_t padded() const { return RoundUp(columns, width == 32 ? 16 : width); }
  int64_t floats() const { return Elements({groups, depth + 1, padded()}); }

  // So many rows from `first` on, with the groups side by side.
  HostFloats Rows(const float* stored, int64_t first, int64_t count) const {
    const std::shared_ptr<float> rows = NewFloats(count * groups * columns);
    if (!rows) return nullptr;
    for (int64_t group = 0; group < groups; ++group) {
      for (int64_t start = 0; start < columns; start += width) {
        const float* panel = stored + (group * padded() + start) * (depth + 1);
        for (int64_t row = 0; row < count; ++row) {
          std::copy_n(panel + (first + row) * std::min(width, padded() - start), std::min(width, columns - start),
                      rows.get() + (row * groups + group) * columns + start);
        }
      }
    }
    return rows;
  }
};

Panels PanelsOf(const Call& call, int64_t groups) {
  const Shape shape = call.WeightsShape();
  const int64_t axes = call.op() == "_KilnProduct" ? call.Attr("axes").i() : shape.size() - 1;
  const int64_t depth = call.Attr("transpose_b").b() ? Elements(shape, shape.size() - axes) : Elements(shape, 0, axes);
  return {groups, depth, Elements(shape) / depth / groups, call.Attr("panel").i()};
}

template <class T>
HostFloats Widened(const tf::Tensor& tensor) {
  const std::shared_ptr<float> numbers = NewFloats(tensor.NumElements());
  const T* narrow = static_cast<const T*>(tensor.data());
  if (numbers) std::transform(narrow, narrow + tensor.NumElements(), numbers.get(), [](T each) { return float(each); });
  return numbers;
}

HostFloats Shared(const tf::Tensor& tensor) {
  return {std::make_shared<tf::Tensor>(tensor), static_cast<const float*>(tensor.data())};
}

Limits LimitsAt(const tf::AttrValue& numbers, int first) {
  return numbers.list().f_size() < first + 2 ? Limits() : Limits{numbers.list().f(first), numbers.list().f(first + 1)};
}

}  // namespace

Shape Call::ShapeOf(int index) const {
  const tf::Tensor& tensor = *inputs_[index].tensor;
  Shape shape(tensor.dims());
  for (size_t i = 0; i < shape.size(); ++i) shape[i] = tensor.dim_size(i);
  return shape;
}

const tf::AttrValue& Call::Attr(const char* name) const {
  const auto found = node_.attr().find(absl::StrCat(fused() ? "_" : "", name));
  return found == node_.attr().end() ? tf::AttrValue::default_instance() : found->second;
}

Shape Call::Ints(const char* name) const {
  const auto& ints = Attr(name).list().i();
  return {ints.begin(), ints.end()};
}

Value Call::Floats(int index) {
  const Given& given = inputs_[index];
  const tf::Tensor& tensor = *given.tensor;
  if (tensor.dtype() != tf::DT_FLOAT || !tensor.NumElements()) return {};
  if (given.constant) {
    return stretch.Fixed(ShapeOf(index), {&kept, {index, given.constant}, [tensor] { return Shared(tensor); }, true});
  }
  if (!*given.value) *given.value = stretch.Input(ShapeOf(index), Shared(tensor));
  return *given.value;
}

std::optional<Shape> Call::Indices(int index) const {
  const tf::Tensor& tensor = *inputs_[index].tensor;
  const auto read = [&](auto* first) { return Shape(first, first + tensor.NumElements()); };
  if (tensor.NumElements() > 1024) return std::nullopt;
  if (tensor.dtype() == tf::DT_INT32) return read(static_cast<const int32_t*>(tensor.data()));
  if (tensor.dtype() == tf::DT_INT64) return read(static_cast<const int64_t*>(tensor.data()));
  return std::nullopt;
}

Shape Call::WeightsShape() const { return HasPackedWeights() ? Ints("packed_dims") : ShapeOf(1); }

Value Call::Weights(int64_t groups) {
  const Given& given = inputs_[1];
  const tf::Tensor& tensor = *given.tensor;
  if (tensor.dtype() == tf::DT_FLOAT && !HasPackedWeights()) return Floats(1);
  if (!fused() || !given.constant || !tensor.NumElements()) return {};
  Constant weights = {&kept, {1, given.constant, groups}, nullptr, true};
  if (HasPackedWeights()) {
    const Panels panels = PanelsOf(*this, groups);
    if (tensor.dtype() != tf::DT_FLOAT || tensor.NumElements() != panels.floats()) return {};
    weights.numbers = [=] { return panels.Rows(static_cast<const float*>(tensor.data()), 1, panels.depth); };
  } else {
    weights.numbers = [tensor] {
      return tensor.dtype() == tf::DT_HALF ? Widened<Eigen::half>(tensor) : Widened<int8_t>(tensor);
    };
  }
  return stretch.Fixed(WeightsShape(), std::move(weights));
}

bool Call::Line(int64_t groups, int64_t columns, Value& line) {
  const auto &scale = Attr("scale").list().f(), &shift = Attr("shift").list().f();
  if ((!scale.empty() && scale.size() != columns) || (!shift.empty() && shift.size() != columns)) return false;
  if (scale.empty() && shift.empty() && !HasPackedWeights()) return true;
  const std::optional<Panels> panels = HasPackedWeights() ? std::optional(PanelsOf(*this, groups)) : std::nullopt;
  const tf::Tensor stored = panels ? *inputs_[1].tensor : tf::Tensor();
  const auto numbers = [&scale, &shift, columns, panels, stored]() -> HostFloats {
    const std::shared_ptr<float> both = NewFloats(2 * columns);
    const HostFloats biases = panels ? panels->Rows(static_cast<const float*>(stored.data()), 0, 1) : nullptr;
    if (!both || (panels && !biases)) return nullptr;
    std::fill_n(both.get(), columns, 1);
    std::copy(scale.begin(), scale.end(), both.get());
    if (biases) std::copy_n(biases.get(), columns, both.get() + columns);
    std::copy(shift.begin(), shift.end(), both.get() + columns);
    return both;
  };
  line = stretch.Fixed({2, columns}, {&kept, {kLineKey, columns}, numbers});
  return true;
}

Program Call::OwnProgram() const {
  const auto& codes = Attr("program").list().i();
  const auto& numbers = Attr("numbers").list().f();
  Program program = {{}, {numbers.begin(), numbers.end()}};
  for (int i = 0; i + 4 <= codes.size(); i += 4) {
    program.instructions.push_back(
        {int(codes[i]), int(codes[i + 1]), int(codes[i + 2]), int(codes[i + 3]), LimitsAt(Attr("bounds"), i / 2)});
  }
  return program;
}

Value Call::Finished(const Shape& shape, int64_t groups, int64_t columns, int first,
                     absl::FunctionRef<Value(const Finish&)> sums) {
  Finish finish = {.limits = LimitsAt(Attr("limits"), 0)};
  if (!Line(groups, columns, finish.line)) return {};
  // A residual sum needs no pass of its own.
  const Program program = OwnProgram();
  const std::vector<Instruction>& all = program.instructions;
  if (all.size() == 1 && all[0].operation == kAdd && all[0].a + all[0].b == 1 && inputs() == first + 1 &&
      ShapeOf(first) == shape) {
    finish.added = Floats(first);
    finish.after = all[0].limits;
    return finish.added ? sums(finish) : Value();
  }
  return Programmed(program, sums(finish), first);
}

Value Call::Programmed(const Program& program, const Value& result, int first) {
  if (program.instructions.empty()) return result;
  std::vector<Value> operands;
  if (result) operands.push_back(result);
  for (int i = first; i < inputs(); ++i) operands.push_back(Floats(i));
  return Mapped(program, std::move(operands));
}

Value Call::Mapped(const Program& program, std::vector<Value> operands) {
  Shape shape;
  for (const Value& operand : operands) {
    if (!operand || !Broadcast(shape, operand.shape)) return {};
  }
  const Value result = stretch.Temporary(shape);
  Map(stretch, kept, program, {operands.begin(), operands.end()}, result);
  return result;
}

}  // namespace opkiln::gpu
