// The functions of opkiln.h.
#include <fcntl.h>
#include <unistd.h>

#include <deque>

#include "cpu/api/file.h"
#include "cpu/api/opkiln.h"
#include "cpu/session/plan.h"
#include "cpu/session/session.h"
#include "tensorflow/c/tf_status_internal.h"
#include "tensorflow/c/tf_tensor_internal.h"
#include "tensorflow/core/graph/tensor_id.h"

namespace opkiln::cpu {

struct ModelPort {
  std::string name, tensor;
  std::vector<int64_t> shape;
  OpkilnPort shown;
};

}  // namespace opkiln::cpu

struct OpkilnModel {
  // A deque never moves what it holds.
  std::deque<opkiln::cpu::ModelPort> inputs, outputs;
  std::vector<std::string> fetches;
  opkiln::cpu::Store store;
  std::unique_ptr<tensorflow::Session> session;
};

namespace opkiln::cpu {
namespace {

// A GraphDef with a node for each port: its name, "input" or "output", the tensor, and the attrs of a Placeholder.
constexpr char kSignature[] = "_opkiln_signature";

void AddPort(std::deque<ModelPort>& ports, const std::string& name, const std::string& tensor, tf::DataType dtype,
             const tf::AttrValue* shape) {
  ModelPort& port = ports.emplace_back(ModelPort{name, tensor});
  const bool ranked = shape && !shape->shape().unknown_rank();
  for (int i = 0; ranked && i < shape->shape().dim_size(); ++i) port.shape.push_back(shape->shape().dim(i).size());
  port.shown = {port.name.c_str(), static_cast<TF_DataType>(dtype), ranked ? static_cast<int>(port.shape.size()) : -1,
                port.shape.data()};
}

bool ReadSignature(const tf::GraphDef& graph, OpkilnModel& model) {
  for (const tf::NodeDef& node : graph.node()) {
    const tf::AttrValue* text = tf::AttrSlice(node).Find(kSignature);
    tf::GraphDef ports;
    if (!text || !ports.ParseFromString(text->s())) continue;
    for (const tf::NodeDef& port : ports.node()) {
      const tf::AttrValue* dtype = tf::AttrSlice(port).Find("dtype");
      AddPort(port.op() == "input" ? model.inputs : model.outputs, port.name(),
              port.input_size() ? port.input(0) : port.name(), dtype ? dtype->type() : tf::DT_INVALID,
              tf::AttrSlice(port).Find("shape"));
    }
    return true;
  }
  return false;
}

// For a graph that does not list them: the placeholders, and the first output of each node that nothing reads.
void InferSignature(const tf::GraphDef& graph, OpkilnModel& model) {
  std::set<std::string> read;
  for (const tf::NodeDef& node : graph.node()) {
    for (const std::string& input : node.input()) read.emplace(tf::ParseTensorName(input).node());
  }
  for (const tf::NodeDef& node : graph.node()) {
    const bool fed = node.op() == "Placeholder";
    tf::DataType dtype;
    if ((!fed && read.count(node.name())) ||
        !tf::OutputTypeForNode(node, tf::OpRegistry::Global()->LookUp(node.op())->op_def, 0, &dtype).ok()) {
      continue;
    }
    const std::string name = absl::StrCat(node.name(), ":0");
    AddPort(fed ? model.inputs : model.outputs, name, name, dtype, fed ? tf::AttrSlice(node).Find("shape") : nullptr);
  }
}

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
  if (!ReadSignature(graph, model)) InferSignature(graph, model);
  for (const ModelPort& port : model.outputs) model.fetches.push_back(port.tensor);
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

tf::Status Feed(const ModelPort& port, const TF_Tensor* given, tf::Tensor& tensor) {
  if (!given) return absl::InvalidArgumentError(absl::StrCat("The tensor for ", port.name, " is null"));
  TF_RETURN_IF_ERROR(tf::TF_TensorToTensor(given, &tensor));
  bool fits =
      tensor.dtype() == static_cast<int>(port.shown.dtype) && (port.shown.rank < 0 || port.shown.rank == tensor.dims());
  for (int i = 0; i < port.shown.rank && fits; ++i) fits = port.shape[i] < 0 || port.shape[i] == tensor.dim_size(i);
  if (fits) return tf::OkStatus();
  const std::string wanted = port.shown.rank < 0 ? "" : tf::PartialTensorShape(port.shape).DebugString();
  return absl::InvalidArgumentError(
      absl::StrCat(port.name, " takes ", tf::DataTypeString(static_cast<tf::DataType>(port.shown.dtype)), wanted,
                   ", not ", tf::DataTypeString(tensor.dtype()), tensor.shape().DebugString()));
}

tf::Status RunModel(OpkilnModel& model, TF_Tensor* const* inputs, TF_Tensor** outputs) {
  Feeds feeds(model.inputs.size());
  for (size_t i = 0; i < feeds.size(); ++i) {
    feeds[i].first = model.inputs[i].tensor;
    TF_RETURN_IF_ERROR(Feed(model.inputs[i], inputs[i], feeds[i].second));
  }
  std::vector<tf::Tensor> fetched;
  tf::Status status = model.session->Run(feeds, model.fetches, {}, &fetched);
  for (size_t i = 0; i < fetched.size() && status.ok(); ++i) outputs[i] = tf::TF_TensorFromTensor(fetched[i], &status);
  return status;
}

const OpkilnPort* PortAt(const std::deque<ModelPort>& ports, size_t index) {
  return index < ports.size() ? &ports[index].shown : nullptr;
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

int OpkilnModelInputCount(const OpkilnModel* model) { return model->inputs.size(); }
int OpkilnModelOutputCount(const OpkilnModel* model) { return model->outputs.size(); }
const OpkilnPort* OpkilnModelInput(const OpkilnModel* model, int index) {
  return opkiln::cpu::PortAt(model->inputs, index);
}
const OpkilnPort* OpkilnModelOutput(const OpkilnModel* model, int index) {
  return opkiln::cpu::PortAt(model->outputs, index);
}

void OpkilnModelRun(OpkilnModel* model, TF_Tensor* const* inputs, TF_Tensor** outputs, TF_Status* status) {
  const size_t count = model->outputs.size();
  std::fill_n(outputs, count, nullptr);
  status->status = opkiln::cpu::RunModel(*model, inputs, outputs);
  for (size_t i = 0; i < count && !status->status.ok(); ++i) TF_DeleteTensor(std::exchange(outputs[i], nullptr));
}

void OpkilnModelClose(OpkilnModel* model) { delete model; }
