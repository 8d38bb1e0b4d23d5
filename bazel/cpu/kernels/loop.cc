// _KilnLoop: a whole recurrent loop.
//
// It takes as many steps as the least of its `limits` inputs. A result that has a list is as long as the input that
// gives the list's size, with zeros where the loop wrote nothing.
#include "cpu/engine/recurrence.h"
#include "cpu/kernels/kernel.h"

namespace opkiln::cpu {
namespace {

template <class Record>
std::vector<Record> Records(const std::vector<int>& ints) {
  std::vector<Record> records(ints.size() * sizeof(int) / sizeof(Record));
  if (!records.empty()) memcpy(records.data(), ints.data(), records.size() * sizeof(Record));
  return records;
}

const char* KindsOf(tf::OpKernelConstruction* context) {
  const tf::AttrValue* kinds = tf::AttrSlice(context->def()).Find("_kinds");
  return kinds ? kinds->s().c_str() : "";
}

class LoopKernel : public Kernel {
 public:
  explicit LoopKernel(tf::OpKernelConstruction* context)
      : Kernel(context, KindsOf(context)),
        loop_{Records<Recurrence::Value>(Ints("values")), Records<Recurrence::Order>(Ints("orders")),
              Records<Recurrence::Result>(Ints("results")), program_.numbers},
        step_limits_(Ints("step_limits")),
        lists_(Ints("lists")),
        weights_(num_inputs()) {
    const auto is_count = [&](int input) {
      return input >= 0 && input < num_inputs() && input_type(input) == tf::DT_INT32;
    };
    bool sound = loop_.Valid(num_inputs()) && !step_limits_.empty() && lists_.size() == loop_.results.size() &&
                 lists_.size() == static_cast<size_t>(num_outputs());
    for (const int input : step_limits_) sound = sound && is_count(input);
    for (size_t r = 0; r < lists_.size() && sound; ++r)
      sound = is_count(lists_[r]) || (lists_[r] == -1 && !loop_.results[r].each_step);
    for (const Recurrence::Value& value : loop_.values)
      sound = sound && (!Reads(value) || input_type(value.source) == tf::DT_FLOAT);
    for (const Recurrence::Order& order : loop_.orders) {
      sound = sound && (order.operation != Recurrence::kProduct || !is_count(order.b.value));
    }
    Sound(context, sound, "The fused op is damaged");
  }

  void Run(Call& call) override {
    size_t steps = SIZE_MAX, batch = 1;
    for (const int input : step_limits_) steps = Least(steps, Count(call, input));
    std::vector<Recurrence::Input> inputs(call.inputs());
    std::vector<std::unique_ptr<Weights>> own(call.inputs());
    if (!ReadValues(call, steps, batch, inputs.data()) || !ReadWeights(call, inputs.data(), own.data())) return;
    std::vector<float*> outputs(lists_.size());
    for (size_t r = 0; r < outputs.size(); ++r) {
      const size_t width = loop_.results[r].width, size = lists_[r] < 0 ? 1 : Count(call, lists_[r]);
      const size_t written = loop_.results[r].each_step ? steps : lists_[r] < 0 || steps;
      if (!call.Require(written <= size, "The loop writes past the end of its list") ||
          !call.Allocate(r, lists_[r] < 0 ? Dims{2, {batch, width}} : Dims{3, {size, batch, width}}, outputs[r])) {
        return;
      }
      if (written < size && batch) memset(outputs[r], 0, size * batch * width * sizeof(float));
      if (!written) outputs[r] = nullptr;
    }
    call.Enough(loop_.Run(call, steps, batch, inputs.data(), outputs.data()));
  }

 private:
  static bool Reads(const Recurrence::Value& value) {
    return value.kind >= Recurrence::kGiven && value.kind <= Recurrence::kState;
  }

  static size_t Count(Call& call, int input) {
    const tf::Tensor& count = call.input(input);
    return count.NumElements() == 1 ? std::max(*static_cast<const int32_t*>(count.data()), 0) : 0;
  }

  bool ReadValues(Call& call, size_t steps, size_t& batch, Recurrence::Input* inputs) const {
    for (const Recurrence::Value& value : loop_.values) {
      Dims dims;
      if (!Reads(value)) continue;
      if (!call.DimsOf(value.source, dims)) return false;
      const size_t rows = dims.FromEnd(1), columns = dims.FromEnd(0);
      const bool ranked = value.kind == Recurrence::kSequence ? dims.rank == 3
                          : value.kind == Recurrence::kState  ? dims.rank == 2
                                                              : dims.rank < 2 || (dims.rank == 2 && rows == 1);
      if (!call.Require(
              ranked && columns == static_cast<size_t>(value.width) && (rows == 1 || batch == 1 || rows == batch),
              "Incompatible shapes in a recurrent loop") ||
          !call.Require(dims.rank < 3 || steps <= dims.size[0], "The loop reads past the end of its sequence")) {
        return false;
      }
      if (rows != 1) batch = rows;
      inputs[value.source] = {call.Floats(value.source), rows, columns};
    }
    return true;
  }

  bool ReadWeights(Call& call, Recurrence::Input* inputs, std::unique_ptr<Weights>* own) {
    for (const Recurrence::Order& order : loop_.orders) {
      if (order.operation != Recurrence::kProduct) continue;
      const int index = order.b.value;
      const tf::Tensor& w = call.input(index);
      const size_t depth = order.b.offset, columns = order.width;
      if (!call.Require(w.dims() == 2 && w.dim_size(0) == order.b.offset && w.dim_size(1) == order.width,
                        "Matrix size-incompatible")) {
        return false;
      }
      if (inputs[index].weights) continue;
      inputs[index].weights = weights_[index].Get(call, IsConstant(index), own[index], [&] {
        return Prepare({w.data(), TypeOfWeights(w), depth, columns, columns, 1}, 1, 0, {IsConstant(index)});
      });
      if (!inputs[index].weights) return false;
    }
    return true;
  }

  const Recurrence loop_;
  const std::vector<int> step_limits_, lists_;
  std::vector<KeptWeights> weights_;
};

OPKILN_FUSED_OP(_KilnLoop, LoopKernel);

}  // namespace
}  // namespace opkiln::cpu
