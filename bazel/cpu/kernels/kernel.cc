#include "cpu/kernels/kernel.h"

#include <sched.h>

#include "tensorflow/core/framework/op_def_builder.h"
#include "tensorflow/core/platform/threadpool.h"

namespace opkiln::cpu {
namespace {

constexpr int kMostThreads = 64;

// Each thread has a run of tasks of its own, so that it meets the same data in one op as in the last. When that is
// done it helps with the others'. A thread that starts late finds nothing left, and touches nothing but this.
class Team {
 public:
  Team(size_t tasks, int threads, Task task) : task_(task), tasks_(tasks), shares_(threads) {
    for (int i = 0; i < threads; ++i) {
      shares_[i].next = uint64_t{tasks} * i / threads;
      shares_[i].end = uint64_t{tasks} * (i + 1) / threads;
    }
  }

  void Work(int thread) {
    size_t done = 0;
    for (size_t i = 0; i < shares_.size(); ++i) {
      Share& share = shares_[(thread + i) % shares_.size()];
      for (size_t task; (task = share.next++) < share.end; ++done) task_(task, thread);
    }
    done_ += done;
  }

  void Wait() const {
    constexpr int kSpins = 20000;
    for (int spins = 0; done_ < tasks_;) {
      if (spins < kSpins) {
        ++spins;
      } else {
        sched_yield();
      }
    }
  }

 private:
  struct Share {
    std::atomic<size_t> next;
    size_t end;
    char rest_of_a_cache_line[64];
  };
  const Task task_;
  const size_t tasks_;
  std::vector<Share> shares_;
  std::atomic<size_t> done_ = 0;
};

bool Suits(char kind, tf::DataType dtype) {
  if (kind == 'i') return dtype == tf::DT_INT32;
  return dtype == tf::DT_FLOAT || (kind == 'w' && (dtype == tf::DT_HALF || dtype == tf::DT_INT8));
}

}  // namespace

bool RegisterFusedOp(const char* name, tf::OpKernel* (*create)(tf::OpKernelConstruction*)) {
  tf::OpRegistry::Global()->Register([name](tf::OpRegistrationData* data) {
    return tf::OpDefBuilder(name)
        .Input("inputs: T")
        .Output("outputs: N * float")
        .Attr("T: list(type)")
        .Attr("N: int")
        .Finalize(data);
  });
  tf::kernel_factory::OpKernelRegistrar(tf::KernelDefBuilder(name).Device(tf::DEVICE_CPU).Build(), name, create);
  return true;
}

Call::Call(tf::OpKernelContext* context)
    : Context(std::min(context->device()->tensorflow_cpu_worker_threads()->num_threads, kMostThreads)),
      context_(context),
      allocator_(context->device()->GetAllocator({})) {}

void* Call::Allocate(size_t bytes) { return allocator_->AllocateRaw(64, bytes); }
void Call::Free(void* memory) { allocator_->DeallocateRaw(memory); }

void Call::Spread(size_t tasks, int threads, Task task) {
  const auto team = std::make_shared<Team>(tasks, Least(threads, tasks), task);
  for (size_t i = 1; i < Least(threads, tasks); ++i) {
    context_->device()->tensorflow_cpu_worker_threads()->workers->Schedule([team, i] { team->Work(i); });
  }
  team->Work(0);
  team->Wait();
}

bool Call::Check(const tf::Status& status) {
  if (!status.ok()) context_->SetStatus(status);
  return status.ok();
}

bool Call::Refuse(const char* what) {
  std::string message = absl::StrCat(what, ". The inputs have the shapes");
  for (int i = 0; i < inputs(); ++i) absl::StrAppend(&message, i ? ", " : " ", input(i).shape().DebugString());
  return Check(absl::InvalidArgumentError(message));
}

bool Call::Enough(bool memory) {
  return memory || Check(absl::ResourceExhaustedError("OOM when allocating scratch memory"));
}

bool Call::DimsOf(int index, Dims& dims) {
  const tf::TensorShape& shape = input(index).shape();
  dims.rank = shape.dims();
  if (dims.rank > kMostRank) return Refuse("A tensor has more than 10 dimensions");
  for (int i = 0; i < dims.rank; ++i) {
    // Beside an empty dimension, another may claim any size.
    if (shape.dim_size(i) > PTRDIFF_MAX / 2) return Refuse("A dimension is too large");
    dims.size[i] = shape.dim_size(i);
  }
  return true;
}

bool Call::ViewOf(int index, View& view) {
  Dims dims;
  if (!DimsOf(index, dims)) return false;
  view = View(Floats(index), dims);
  return true;
}

bool Call::ShapeOf(const Dims& dims, tf::TensorShape& shape) {
  int64_t sizes[kMostRank];
  double bytes = sizeof(float);
  for (int i = 0; i < dims.rank; ++i) bytes *= Most(sizes[i] = dims.size[i], 1);
  if (!Enough(bytes < static_cast<double>(PTRDIFF_MAX))) return false;
  shape = tf::TensorShape(absl::MakeConstSpan(sizes, dims.rank));
  return true;
}

bool Call::Allocate(int output, const Dims& dims, float*& y) {
  tf::TensorShape shape;
  tf::Tensor* tensor;
  if (!Require(output < context_->num_outputs(), "An output is missing") || !ShapeOf(dims, shape)) return false;
  if (!Check(context_->allocate_output(output, shape, &tensor))) return false;
  y = static_cast<float*>(tensor->data());
  return true;
}

Kernel::Kernel(tf::OpKernelConstruction* context, const char* kinds)
    : OpKernel(context),
      fused_(type_string()[0] == '_'),
      fixed_inputs_(strlen(kinds)),
      scale_(Numbers("scale")),
      shift_(Numbers("shift")),
      constants_(def().attr().count(kConstantInputs) ? def().attr().at(kConstantInputs).i() : 0) {
  bool sound = num_inputs() >= fixed_inputs_;
  for (int i = 0; i < num_inputs() && sound; ++i) sound = Suits(i < fixed_inputs_ ? kinds[i] : 'f', input_type(i));
  const std::vector<int> codes = Ints("program");
  const std::vector<float> bounds = Numbers("bounds"), limits = Numbers("limits");
  sound = sound && codes.size() == 2 * bounds.size() && codes.size() % 4 == 0;
  for (size_t i = 0; i < codes.size() && sound; i += 4) {
    program_.instructions.push_back(
        {codes[i], codes[i + 1], codes[i + 2], codes[i + 3], {bounds[i / 2], bounds[i / 2 + 1]}});
  }
  program_.numbers = Numbers("numbers");
  if (limits.size() == 2) limits_ = {limits[0], limits[1]};
  Sound(context, sound && program_.Valid(num_inputs() - fixed_inputs_ + (fixed_inputs_ > 0)),
        "The fused op is damaged");
}

bool Kernel::Sound(tf::OpKernelConstruction* context, bool condition, const char* what) {
  if (!condition) context->SetStatus(absl::InvalidArgumentError(what));
  return condition;
}

void Kernel::Compute(tf::OpKernelContext* context) {
  Call call(context);
  Run(call);
}

const tf::AttrValue& Kernel::Attr(const char* name) const {
  const auto found = def().attr().find(absl::StrCat(fused_ ? "_" : "", name));
  return found == def().attr().end() ? tf::AttrValue::default_instance() : found->second;
}

std::vector<int> Kernel::Ints(const char* name) const {
  std::vector<int> ints;
  for (const int64_t value : Attr(name).list().i()) ints.push_back(value == static_cast<int>(value) ? value : -1);
  return ints;
}

std::vector<float> Kernel::Numbers(const char* name) const {
  const auto& numbers = Attr(name).list().f();
  return {numbers.begin(), numbers.end()};
}

void Kernel::Produce(Call& call, const Dims& dims, int column_axes, absl::FunctionRef<bool(const Output&)> work) const {
  Output output = {nullptr, dims.Count(dims.rank - column_axes, dims.rank), limits_};
  bool bound = true;
  for (int i = fixed_inputs_; i < call.inputs() && bound; ++i) {
    View operand;
    Dims both = dims;
    if (!call.ViewOf(i, operand)) return;
    bound = both.Broadcast(operand.dims) && both.rank == dims.rank && both.Count() == dims.Count() && dims.Count() &&
            output.Bind(operand, dims, column_axes);
  }
  if (bound || program_.instructions.empty()) {
    output.program = program_.instructions.empty() ? nullptr : &program_;
    if (call.Allocate(0, dims, output.y) && dims.Count()) call.Enough(work(output));
    return;
  }
  // The operands broadcast in some other way, so the program is a pass of its own.
  tf::TensorShape shape;
  if (!call.ShapeOf(dims, shape)) return;
  const Scratch<float> result(call, dims.Count());
  output.y = result.part();
  if (!call.Enough(result && (!dims.Count() || work(output)))) return;
  const View view(output.y, dims);
  MapInputs(call, &view, fixed_inputs_);
}

void Kernel::MapInputs(Call& call, const View* result, int first) const {
  View operands[kMostOperands];
  int count = 0, whole[kMostOperands], wholes = 0;
  if (result) operands[count++] = *result;
  for (int i = first; i < call.inputs(); ++i) {
    if (!call.ViewOf(i, operands[count++])) return;
  }
  Dims dims;
  for (int i = 0; i < count; ++i) {
    if (!call.Require(dims.Broadcast(operands[i].dims), "Incompatible shapes")) return;
  }
  // An input with as many elements as the result may be written over.
  for (int i = first; i < call.inputs(); ++i) whole[wholes++] = i;
  tf::TensorShape shape;
  tf::Tensor* y;
  if (!call.Require(num_outputs() == 1, "An output is missing") || !call.ShapeOf(dims, shape)) return;
  if (!call.Check(call.context()->forward_input_or_allocate_output(absl::MakeConstSpan(whole, wholes), 0, shape, &y)))
    return;
  Map(call, program_, operands, count, dims, static_cast<float*>(y->data()));
}

const Weights* KeptWeights::Get(Call& call, bool constant, std::unique_ptr<Weights>& for_this_call,
                                absl::FunctionRef<std::unique_ptr<Weights>()> prepare) {
  if (const Weights* ready = ready_) return ready;
  if (!constant) {
    for_this_call = prepare();
    return call.Enough(for_this_call != nullptr) ? for_this_call.get() : nullptr;
  }
  const std::lock_guard lock(mutex_);
  if (!kept_) kept_ = prepare();
  call.Enough(kept_ != nullptr);
  return ready_ = kept_.get();
}

Matrix::Type TypeOfWeights(const tf::Tensor& tensor) {
  return tensor.dtype() == tf::DT_HALF ? Matrix::kHalf : tensor.dtype() == tf::DT_INT8 ? Matrix::kInt8 : Matrix::kFloat;
}

WeightedKernel::WeightedKernel(tf::OpKernelConstruction* context, const char* kinds)
    : Kernel(context, kinds), packed_dims_(Ints("packed_dims")), panel_(Attr("panel").i()) {
  bool sound = packed_dims_.size() <= kMostRank && panel_ <= 2 * kWidestPanel && !panel_ == packed_dims_.empty();
  double elements = 1;
  for (const int size : packed_dims_) elements *= size > 0 ? size : INFINITY;
  Sound(context, sound && elements < INT32_MAX, "The fused op is damaged");
}

bool WeightedKernel::WeightDims(Call& call, Dims& dims) const {
  if (!panel_) return call.DimsOf(1, dims);
  for (const int size : packed_dims_) dims.size[dims.rank++] = size;
  return true;
}

bool WeightedKernel::Describe(Call& call, size_t groups, size_t depth, size_t columns, size_t down, size_t across,
                              Matrix& matrix) const {
  const tf::Tensor& weights = call.input(1);
  const auto fits = [&](const std::vector<float>& each) { return each.empty() || each.size() == groups * columns; };
  matrix = {weights.data(),
            TypeOfWeights(weights),
            depth,
            columns,
            down,
            across,
            scale_.empty() ? nullptr : scale_.data(),
            shift_.empty() ? nullptr : shift_.data(),
            panel_};
  const bool whole = !panel_ || (matrix.type == Matrix::kFloat &&
                                 weights.NumElements() == 1.0 * groups * (depth + 1) * PaddedColumns(columns, panel_));
  return call.Require(fits(scale_) && fits(shift_) && whole,
                      "The weights do not have the shape that they were exported with");
}

}  // namespace opkiln::cpu
