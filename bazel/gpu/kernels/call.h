// One of TensorFlow's ops, or of the CPU back end's fused ones, as it is recorded in a stretch.
//
// The op's CPU kernel was made first, and has checked the attrs. Whatever is not recorded is left to it, which includes
// invalid inputs, so error messages stay its own.
#pragma once
#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "gpu/engine/ops.h"
#include "tensorflow/core/framework/node_def.pb.h"
#include "tensorflow/core/framework/tensor.h"

namespace opkiln::gpu {

namespace tf = ::tensorflow;

struct Given {
  // It has only a shape if it was made on the device.
  const tf::Tensor* tensor;
  // Not 0 if the op's input has the same numbers whenever it has this one.
  int64_t constant;
  // Where it is in the stretch, which its first reader fills in.
  Value* value;
};

class Call {
 public:
  Call(Stretch& stretch, const tf::NodeDef& node, Kept& kept, std::vector<Given> inputs)
      : stretch(stretch), kept(kept), node_(node), inputs_(std::move(inputs)) {}

  const std::string& op() const { return node_.op(); }
  bool fused() const { return op()[0] == '_'; }
  int inputs() const { return inputs_.size(); }
  Shape ShapeOf(int index) const;
  int RankOf(int index) const { return inputs_[index].tensor->dims(); }

  // An attr that is missing reads as empty, zero or false.
  const tf::AttrValue& Attr(const char* name) const;
  Shape Ints(const char* name) const;
  bool ChannelsLast() const { return !absl::StartsWith(Attr("data_format").s(), "NC"); }

  // Each of these gives nothing if the input is not of its kind. No float tensor may be empty.
  Value Floats(int index);
  std::optional<Shape> Indices(int index) const;
  // The second input, which in a fused op may be narrow or packed for the CPU. It then has `groups` matrices.
  Value Weights(int64_t groups = 1);
  Shape WeightsShape() const;
  bool HasPackedWeights() const { return Attr("panel").i() != 0; }

  // The scale and the shift of a fused op, for a Finish. False if they are not for so many columns.
  bool Line(int64_t groups, int64_t columns, Value& line);
  // Has `sums` make a result of this shape, and then does the rest of a fused op, which reads the inputs from `first`
  // on.
  Value Finished(const Shape& shape, int64_t groups, int64_t columns, int first,
                 absl::FunctionRef<Value(const Finish&)> sums);
  // Runs a fused op's program on `result`, if there is one, and the inputs from `first` on.
  Value Programmed(const Value& result, int first) { return Programmed(OwnProgram(), result, first); }
  Value Mapped(const Program& program, std::vector<Value> operands);

  Stretch& stretch;
  Kept& kept;

 private:
  Program OwnProgram() const;
  Value Programmed(const Program& program, const Value& result, int first);

  const tf::NodeDef& node_;
  const std::vector<Given> inputs_;
};

}  // namespace opkiln::gpu
