// A plan of the CPU back end, of which stretches may run on the device instead.
#include "cpu/session/plan.h"

#include "cpu/engine/program.h"
#include "gpu/engine/choice.h"
#include "gpu/engine/state.h"
#include "gpu/plan/order.h"

namespace opkiln::gpu {
namespace {

// The engine has its own copy of these, since a library may be built without the back end.
constexpr bool Same(int own, int back_ends) { return own == back_ends; }
static_assert(Same(kAdd, cpu::kAdd) && Same(kSubtract, cpu::kSubtract) && Same(kMultiply, cpu::kMultiply) &&
              Same(kDivide, cpu::kDivide) && Same(kMaximum, cpu::kMaximum) && Same(kMinimum, cpu::kMinimum) &&
              Same(kLeaky, cpu::kLeaky) && Same(kCopy, cpu::kCopy) && Same(kAbs, cpu::kAbs) &&
              Same(kSqrt, cpu::kSqrt) && Same(kSigmoid, cpu::kSigmoid) && Same(kTanh, cpu::kTanh) &&
              Same(kGelu, cpu::kGelu) && Same(kTemporary, cpu::kFirstTemporary) && Same(kNumber, cpu::kFirstNumber));

// A session's plans share their kernels, and with this the weights on the device.
std::shared_ptr<Kept> KeptFor(const tf::OpKernel* kernel) {
  static std::mutex& mutex = *new std::mutex;
  static auto& all = *new std::map<const tf::OpKernel*, std::weak_ptr<Kept>>;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Kept> kept = all[kernel].lock();
  if (kept) return kept;
  all[kernel] = kept = std::shared_ptr<Kept>(new Kept, [kernel](Kept* unused) {
    delete unused;
    const std::lock_guard lock(mutex);
    if (all[kernel].expired()) all.erase(kernel);
  });
  return kept;
}

// A tensor with a shape and no numbers. It stands for one on the device, to the steps that read only shapes.
tf::Tensor Hollow(const Shape& shape) { return tf::Tensor(tf::DT_FLOAT, tf::TensorShape(shape), nullptr); }

class OffloadingPlan : public cpu::Plan {
 public:
  using Plan::Plan;
  // Plans go when their session does.
  ~OffloadingPlan() override {
    if (!ranges_.empty()) ReleaseScratch();
  }

 private:
  // Beside each step. The recorder is null for one that the host takes.
  struct Op {
    const Recorder* recorder = nullptr;
    std::shared_ptr<Kept> kept;
  };
  // Steps that may make one stretch, with those between them that work out shapes.
  struct Range {
    size_t first, end;
    // The slots that it reads and that were filled before it.
    std::vector<int> inputs;
    uint64_t identity = 0;
    std::unique_ptr<Choice> choice;
  };

  void Arrange(std::vector<tf::Node*>& order) override { Gather(order); }

  void Finish() override {
    for (const Step& step : steps_) {
      bool planned = step.kind == Kind::kVarying && step.kernel->def().attr().count(kPlanned);
      // The kernel may have been marked by another plan, which wanted only its first output.
      for (int port = 1; port < step.kernel->num_outputs(); ++port) {
        planned = planned && slots_[step.first_output + port].last_reader < 0;
      }
      ops_.push_back(planned ? Op{RecorderOf(step.kernel->type_string()), KeptFor(step.kernel)} : Op{});
    }
    for (size_t first = 0, end; first < steps_.size(); first = end + 1) {
      end = first;
      while (end < steps_.size() && (ops_[end].recorder || steps_[end].kind != Kind::kVarying)) ++end;
      if (Repays(first, end)) AddRange(first, end);
    }
  }

  bool Repays(size_t first, size_t end) const {
    const auto repays = [](const Op& op) { return op.recorder && op.recorder->role != Role::kFiller; };
    return std::any_of(ops_.begin() + first, ops_.begin() + end, repays);
  }

  std::vector<int> InputsOf(size_t first, size_t end) const {
    std::set<int> inputs;
    for (size_t i = first; i < end; ++i) inputs.insert(steps_[i].inputs.begin(), steps_[i].inputs.end());
    for (size_t i = first; i < end; ++i) {
      for (int port = 0; port < steps_[i].kernel->num_outputs(); ++port) inputs.erase(steps_[i].first_output + port);
    }
    return {inputs.begin(), inputs.end()};
  }

  void AddRange(size_t first, size_t end) {
    Range& range = ranges_.emplace_back(Range{first, end, InputsOf(first, end)});
    const int threads = device_.tensorflow_cpu_worker_threads()->num_threads;
    for (size_t i = first; i < end; ++i) range.identity += IdentityOf(steps_[i].kernel->def(), threads);
    range.choice = std::make_unique<Choice>([this, first, end](Turn&) {
      for (size_t i = first; i < end; ++i) {
        if (ops_[i].kept) *ops_[i].kept = {};
      }
    });
  }

  tf::Status TakeAll(Frame& frame) override {
    size_t next = 0;
    for (const Range& range : ranges_) {
      TF_RETURN_IF_ERROR(TakeSteps(next, range.first, frame));
      Load load = {range.identity};
      for (const int slot : range.inputs) load.Add(TensorAt(slot, frame).NumElements(), IsConstant(slot));
      tf::Status status;
      range.choice->Run(load, [&](Device* device) {
        Outcome outcome;
        status = device ? TakeOn(*device, range, frame, outcome) : TakeOnTheCpu(range.first, range.end, frame);
        outcome.valid = status.ok();
        return outcome;
      });
      TF_RETURN_IF_ERROR(status);
      next = range.end;
    }
    return TakeSteps(next, steps_.size(), frame);
  }

  tf::Status TakeOnTheCpu(size_t first, size_t end, Frame& frame) {
    CountOps(first, end, false);
    return TakeSteps(first, end, frame);
  }

  // An op that is refused, as for an empty tensor, ends a stretch. The CPU takes it, and another stretch begins.
  tf::Status TakeOn(Device& device, const Range& range, Frame& frame, Outcome& outcome) {
    for (size_t first = range.first; first < range.end;) {
      std::map<int, tf::Tensor> before;
      for (const int slot : first == range.first ? range.inputs : InputsOf(first, range.end)) {
        if (slots_[slot].kind == Kind::kVarying) before[slot] = frame.values[slot];
      }
      size_t end = first;
      std::optional<Turn> turn(device);
      const bool ran = Offload(*turn, first, end, range.end, frame), failed = !turn->error().empty();
      outcome.Add(*turn);
      turn.reset();
      if (ran) {
        CountOps(first, end, true);
        for (const auto& [slot, tensor] : before) {
          if (slots_[slot].last_reader < static_cast<int>(end)) frame.values[slot] = tf::Tensor();
        }
        first = end;
      } else {
        // The steps for shapes may have taken their inputs, and would now find that nothing has changed.
        for (auto& [slot, tensor] : before) frame.values[slot] = std::move(tensor);
        frame.used = false;
      }
      before.clear();
      end = failed ? range.end : std::min(end + 1, range.end);
      TF_RETURN_IF_ERROR(TakeOnTheCpu(first, end, frame));
      first = end;
    }
    return tf::OkStatus();
  }

  // Moves `end` past the steps that can be recorded, up to `limit`, and returns whether they have then been run.
  bool Offload(Turn& turn, size_t first, size_t& end, size_t limit, Frame& frame) {
    Stretch stretch(turn);
    std::map<int, Value> values;
    for (; end < limit; ++end) {
      if (ops_[end].recorder) {
        if (!Record(end, stretch, values, frame)) break;
      } else if (!TakeSteps(end, end + 1, frame).ok()) {
        return false;
      }
    }
    if (!Repays(first, end)) return false;
    for (size_t i = first; i < end; ++i) {
      const int slot = steps_[i].first_output;
      if (!ops_[i].recorder || slots_[slot].last_reader < static_cast<int>(end)) continue;
      tf::Tensor& tensor = frame.values[slot];
      tensor = tf::Tensor(device_.GetAllocator({}), tf::DT_FLOAT, tensor.shape());
      if (!tensor.IsInitialized()) return false;
      stretch.Output(values[slot], static_cast<float*>(tensor.data()));
    }
    const bool ran = stretch.Run();
    NoteOutcome(turn.error());
    return ran;
  }

  bool Record(size_t index, Stretch& stretch, std::map<int, Value>& values, Frame& frame) {
    const Step& step = steps_[index];
    std::vector<Given> inputs;
    for (const int slot : step.inputs) inputs.push_back({&TensorAt(slot, frame), IsConstant(slot), &values[slot]});
    Call call(stretch, step.kernel->def(), *ops_[index].kept, std::move(inputs));
    const Value value = ops_[index].recorder->record(call);
    if (!value || value.shape.size() > cpu::kMostRank) stretch.Refuse();
    if (!stretch.Commit()) return false;
    values[step.first_output] = value;
    frame.values[step.first_output] = Hollow(value.shape);
    return true;
  }

  void CountOps(size_t first, size_t end, bool on_device) const {
    for (size_t i = first; i < end; ++i) {
      if (ops_[i].recorder) CountOp(ops_[i].recorder->role, on_device);
    }
  }

  bool IsConstant(int slot) const { return slots_[slot].kind == Kind::kConstant; }
  const tf::Tensor& TensorAt(int slot, const Frame& frame) const {
    return IsConstant(slot) ? slots_[slot].constant : frame.values[slot];
  }

  std::vector<Op> ops_;
  std::vector<Range> ranges_;
};

}  // namespace
}  // namespace opkiln::gpu

std::unique_ptr<opkiln::cpu::Plan> opkiln::cpu::NewPlan(tensorflow::Device& device) {
  return std::make_unique<gpu::OffloadingPlan>(device);
}
