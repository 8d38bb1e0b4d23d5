// The functions of opkiln.h.
#include <fcntl.h>
#include <unistd.h>

#include "cpu/api/file.h"
#include "cpu/api/opkiln.h"
#include "cpu/api/ports.h"
#include "cpu/api/state.h"
#include "cpu/session/plan.h"
#include "cpu/session/session.h"
#include "tensorflow/c/tf_status_internal.h"
#include "tensorflow/c/tf_tensor_internal.h"

struct OpkilnModel {
  opkiln::cpu::Ports ports;
  opkiln::cpu::Store store;
  std::unique_ptr<tensorflow::Session> session;
  // Runs share it. What reads or sets the state as a whole takes it alone.
  tensorflow::mutex mutex;
};

namespace opkiln::cpu {
namespace {

using Tensors = std::vector<tf::Tensor>;

tf::Status RequireOps(const tf::GraphDef& graph) {
  for (const tf::NodeDef& node : graph.node()) {
    if (tf::OpRegistry::Global()->LookUp(node.op())) continue;
    return absl::NotFoundError(
        absl::StrCat("The model was built for another library: this one has no op ", node.op(),
                     ". Build both from one recipe, or list the model's ops in the library's `ops`"));
  }
  return tf::OkStatus();
}

tf::Status Load(Bytes bytes, int threads, OpkilnModel& model) {
  tf::GraphDef graph;
  if (threads < 0) return absl::InvalidArgumentError("The number of threads cannot be negative");
  TF_RETURN_IF_ERROR(ReadModel(std::move(bytes), model.store, graph));
  TF_RETURN_IF_ERROR(RequireOps(graph));
  model.ports.Read(graph);
  tf::SessionOptions options;
  options.config.set_intra_op_parallelism_threads(threads);
  options.config.set_inter_op_parallelism_threads(-1);
  model.session = cpu::NewSession(options);
  return model.session->Create(std::move(graph));
}

OpkilnModel* Open(Bytes bytes, int threads, TF_Status* status) {
  auto model = std::make_unique<OpkilnModel>();
  status->status = Load(std::move(bytes), threads, *model);
  return status->status.ok() ? model.release() : nullptr;
}

tf::Status RequireFit(const OpkilnPort& port, const tf::Tensor& tensor) {
  bool fits = tensor.dtype() == static_cast<int>(port.dtype) && (port.rank < 0 || port.rank == tensor.dims());
  for (int i = 0; i < port.rank && fits; ++i) fits = port.shape[i] < 0 || port.shape[i] == tensor.dim_size(i);
  if (fits) return tf::OkStatus();
  const std::string wanted =
      port.rank < 0 ? "" : tf::PartialTensorShape(absl::MakeConstSpan(port.shape, port.rank)).DebugString();
  return absl::InvalidArgumentError(absl::StrCat(port.name, " takes ",
                                                 tf::DataTypeString(static_cast<tf::DataType>(port.dtype)), wanted,
                                                 ", not ", tf::DataTypeString(tensor.dtype()),
                                                 tensor.shape().DebugString()));
}

tf::Status RunEntry(OpkilnModel& model, const Entry& entry, Tensors given, Tensors& fetched) {
  const bool is_signature = entry.shown.name;
  if (!is_signature && model.ports.read.outputs.ports.empty()) return tf::OkStatus();
  Feeds feeds(given.size());
  for (size_t i = 0; i < feeds.size(); ++i) {
    TF_RETURN_IF_ERROR(RequireFit(entry.inputs.ports[i], given[i]));
    feeds[i] = {entry.inputs.tensors[i], std::move(given[i])};
  }
  const auto run = [&] { return model.session->Run(feeds, entry.outputs.tensors, entry.targets, &fetched); };
  if (is_signature) {
    const tf::tf_shared_lock lock(model.mutex);
    return run();
  }
  const tf::mutex_lock lock(model.mutex);
  return run();
}

// A variable hands out its own memory, which at first is a constant's.
tf::Status Detach(tf::Tensor& tensor) {
  tf::TensorProto proto;
  tensor.AsProtoTensorContent(&proto);
  return tensor.FromProto(proto) ? tf::OkStatus() : absl::ResourceExhaustedError("The state does not fit in memory");
}

tf::Status RunWithHandles(OpkilnModel& model, const Entry& entry, TF_Tensor* const* inputs, TF_Tensor** outputs) {
  const size_t count = entry.outputs.ports.size();
  std::fill_n(outputs, count, nullptr);
  Tensors given(entry.inputs.ports.size()), fetched;
  for (size_t i = 0; i < given.size(); ++i) {
    if (!inputs || !inputs[i])
      return absl::InvalidArgumentError(absl::StrCat("The tensor for ", entry.inputs.ports[i].name, " is null"));
    TF_RETURN_IF_ERROR(tf::TF_TensorToTensor(inputs[i], &given[i]));
  }
  tf::Status status = RunEntry(model, entry, std::move(given), fetched);
  for (size_t i = 0; i < fetched.size() && status.ok(); ++i) {
    if (&entry == &model.ports.read) status = Detach(fetched[i]);
    if (status.ok()) outputs[i] = tf::TF_TensorFromTensor(fetched[i], &status);
  }
  for (size_t i = 0; i < count && !status.ok(); ++i) TF_DeleteTensor(std::exchange(outputs[i], nullptr));
  return status;
}

tf::Status NoSuchSignature(const Ports& ports, const char* name) {
  std::string message = absl::StrCat("The model has no signature \"", name ? name : "", "\". It has:");
  for (const Entry& each : ports.signatures) absl::StrAppend(&message, " ", each.shown.name);
  return absl::InvalidArgumentError(message);
}

const OpkilnPort* PortAt(const Side& side, size_t index) {
  return index < side.ports.size() ? &side.ports[index] : nullptr;
}

}  // namespace
}  // namespace opkiln::cpu

OpkilnModel* OpkilnModelOpen(const char* path, int threads, TF_Status* status) {
  // Without O_NONBLOCK, opening a named pipe would wait for its writer.
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  OpkilnModel* model = nullptr;
  if (descriptor < 0) {
    status->status = absl::NotFoundError(strerror(errno));
  } else {
    model = OpkilnModelOpenPart(descriptor, 0, -1, threads, status);
    close(descriptor);
  }
  if (!model) status->status = absl::Status(status->status.code(), absl::StrCat(path, ": ", status->status.message()));
  return model;
}

OpkilnModel* OpkilnModelOpenPart(int descriptor, int64_t offset, int64_t size, int threads, TF_Status* status) {
  opkiln::cpu::Bytes bytes;
  status->status = opkiln::cpu::MapFile(descriptor, offset, size, bytes);
  return status->status.ok() ? opkiln::cpu::Open(std::move(bytes), threads, status) : nullptr;
}

OpkilnModel* OpkilnModelOpenBytes(const void* bytes, size_t size, int threads, TF_Status* status) {
  return opkiln::cpu::Open({static_cast<const char*>(bytes), size}, threads, status);
}

int OpkilnModelInputCount(const OpkilnModel* model) { return model->ports.signatures[0].shown.input_count; }
int OpkilnModelOutputCount(const OpkilnModel* model) { return model->ports.signatures[0].shown.output_count; }
const OpkilnPort* OpkilnModelInput(const OpkilnModel* model, int index) {
  return opkiln::cpu::PortAt(model->ports.signatures[0].inputs, index);
}
const OpkilnPort* OpkilnModelOutput(const OpkilnModel* model, int index) {
  return opkiln::cpu::PortAt(model->ports.signatures[0].outputs, index);
}

void OpkilnModelRun(OpkilnModel* model, TF_Tensor* const* inputs, TF_Tensor** outputs, TF_Status* status) {
  status->status = opkiln::cpu::RunWithHandles(*model, model->ports.signatures[0], inputs, outputs);
}

int OpkilnModelSignatureCount(const OpkilnModel* model) { return model->ports.signatures.size(); }

const OpkilnSignature* OpkilnModelSignature(const OpkilnModel* model, int index) {
  return index >= 0 && index < OpkilnModelSignatureCount(model) ? &model->ports.signatures[index].shown : nullptr;
}

const OpkilnSignature* OpkilnModelFindSignature(const OpkilnModel* model, const char* name) {
  const opkiln::cpu::Entry* entry = model->ports.Find(name);
  return entry ? &entry->shown : nullptr;
}

void OpkilnModelRunSignature(OpkilnModel* model, const char* name, TF_Tensor* const* inputs, TF_Tensor** outputs,
                             TF_Status* status) {
  const opkiln::cpu::Entry* entry = model->ports.Find(name);
  status->status = entry ? opkiln::cpu::RunWithHandles(*model, *entry, inputs, outputs)
                         : opkiln::cpu::NoSuchSignature(model->ports, name);
}

int OpkilnModelStateCount(const OpkilnModel* model) { return model->ports.read.outputs.ports.size(); }
const OpkilnPort* OpkilnModelState(const OpkilnModel* model, int index) {
  return opkiln::cpu::PortAt(model->ports.read.outputs, index);
}

void OpkilnModelReset(OpkilnModel* model, TF_Status* status) {
  status->status = opkiln::cpu::RunWithHandles(*model, model->ports.reset, nullptr, nullptr);
}

TF_Buffer* OpkilnModelSaveState(OpkilnModel* model, TF_Status* status) {
  opkiln::cpu::Tensors values;
  std::string bytes;
  status->status = opkiln::cpu::RunEntry(*model, model->ports.read, {}, values);
  if (status->status.ok()) status->status = opkiln::cpu::PackState(model->ports.read.outputs, values, bytes);
  return status->status.ok() ? TF_NewBufferFromString(bytes.data(), bytes.size()) : nullptr;
}

void OpkilnModelRestoreState(OpkilnModel* model, const void* bytes, size_t size, TF_Status* status) {
  const opkiln::cpu::Entry& restore = model->ports.restore;
  opkiln::cpu::Tensors values, none;
  status->status = opkiln::cpu::UnpackState(restore.inputs, static_cast<const char*>(bytes), size, values);
  if (status->status.ok()) status->status = opkiln::cpu::RunEntry(*model, restore, std::move(values), none);
}

void OpkilnModelReadState(OpkilnModel* model, TF_Tensor** values, TF_Status* status) {
  status->status = opkiln::cpu::RunWithHandles(*model, model->ports.read, nullptr, values);
}

void OpkilnModelWriteState(OpkilnModel* model, TF_Tensor* const* values, TF_Status* status) {
  status->status = opkiln::cpu::RunWithHandles(*model, model->ports.restore, values, nullptr);
}

void OpkilnModelClose(OpkilnModel* model) { delete model; }
