#include "cpu/api/ports.h"

#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/graph/tensor_id.h"

namespace opkiln::cpu {

namespace tf = ::tensorflow;

namespace {

constexpr char kPorts[] = "_opkiln_signature", kDefault[] = "serving_default";

}  // namespace

void Ports::Read(const tf::GraphDef& graph) {
  if (!ReadListed(graph)) Infer(graph);
  if (signatures.empty()) Named(kDefault);
  for (Entry& each : signatures) {
    each.shown = {each.shown.name, static_cast<int>(each.inputs.ports.size()), each.inputs.ports.data(),
                  static_cast<int>(each.outputs.ports.size()), each.outputs.ports.data()};
  }
}

const Entry* Ports::Find(const char* name) const {
  for (const Entry& each : signatures) {
    if (name && !strcmp(each.shown.name, name)) return &each;
  }
  return nullptr;
}

bool Ports::ReadListed(const tf::GraphDef& graph) {
  for (const tf::NodeDef& node : graph.node()) {
    const tf::AttrValue* text = tf::AttrSlice(node).Find(kPorts);
    tf::GraphDef ports;
    if (!text || !ports.ParseFromString(text->s())) continue;
    for (const tf::NodeDef& port : ports.node()) {
      const tf::AttrSlice attrs(port);
      const tf::AttrValue *type = attrs.Find("dtype"), *shape = attrs.Find("shape"), *owner = attrs.Find("signature");
      const int dtype = type ? type->type() : tf::DT_INVALID;
      const std::string &op = port.op(), &tensor = port.input_size() ? port.input(0) : port.name();
      if (op == "input" || op == "output") {
        Entry& signature = Named(owner ? owner->s() : kDefault);
        Add(op == "input" ? signature.inputs : signature.outputs, port.name(), tensor, dtype, shape);
      } else if (op == "state" && port.input_size() == 2) {
        Add(read.outputs, port.name(), tensor, dtype, shape);
        Add(restore.inputs, port.name(), port.input(1), dtype, shape);
      } else if (op == "reset" || op == "restore") {
        (op == "reset" ? reset : restore).targets.push_back(tensor);
      }
    }
    return true;
  }
  return false;
}

// For a graph that does not list them: the placeholders, and the first output of each node that nothing reads.
void Ports::Infer(const tf::GraphDef& graph) {
  std::set<std::string> read;
  for (const tf::NodeDef& node : graph.node()) {
    for (const std::string& input : node.input()) read.emplace(tf::ParseTensorName(input).node());
  }
  Entry& only = Named(kDefault);
  for (const tf::NodeDef& node : graph.node()) {
    const bool fed = node.op() == "Placeholder";
    tf::DataType dtype;
    if ((!fed && read.count(node.name())) ||
        !tf::OutputTypeForNode(node, tf::OpRegistry::Global()->LookUp(node.op())->op_def, 0, &dtype).ok()) {
      continue;
    }
    const std::string name = absl::StrCat(node.name(), ":0");
    Add(fed ? only.inputs : only.outputs, name, name, dtype, fed ? tf::AttrSlice(node).Find("shape") : nullptr);
  }
}

Entry& Ports::Named(const std::string& signature) {
  if (const Entry* found = Find(signature.c_str())) return *const_cast<Entry*>(found);
  signatures.emplace_back().shown.name = names_.emplace_back(signature).c_str();
  return signatures.back();
}

void Ports::Add(Side& side, const std::string& name, const std::string& tensor, int dtype, const tf::AttrValue* shape) {
  const bool ranked = shape && !shape->shape().unknown_rank();
  std::vector<int64_t>& sizes = shapes_.emplace_back();
  for (int i = 0; ranked && i < shape->shape().dim_size(); ++i) sizes.push_back(shape->shape().dim(i).size());
  side.ports.push_back({names_.emplace_back(name).c_str(), static_cast<TF_DataType>(dtype),
                        ranked ? static_cast<int>(sizes.size()) : -1, sizes.data()});
  side.tensors.push_back(tensor);
}

}  // namespace opkiln::cpu
