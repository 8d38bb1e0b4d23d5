#include "cpu/api/state.h"

#include "cpu/session/checksum.h"
#include "tensorflow/core/framework/node_def_util.h"

namespace opkiln::cpu {

namespace tf = ::tensorflow;

namespace {

constexpr char kStateMagic[] = "\x89KSTAT\r\n";
constexpr size_t kStateMagicSize = sizeof kStateMagic - 1, kStateHeader = kStateMagicSize + sizeof(uint32_t);

uint32_t ChecksumOf(const char* bytes, size_t size) {
  Checksum sum;
  sum.Add(bytes, size);
  return sum.value();
}

tf::Status Foreign(const std::string& how) {
  return absl::InvalidArgumentError(absl::StrCat("The state was saved from another model: it ", how));
}

}  // namespace

tf::Status PackState(const Side& state, const std::vector<tf::Tensor>& values, std::string& bytes) {
  tf::GraphDef list;
  for (size_t i = 0; i < values.size(); ++i) {
    tf::NodeDef& node = *list.add_node();
    node.set_name(state.ports[i].name);
    node.set_op("Const");
    values[i].AsProtoTensorContent((*node.mutable_attr())["value"].mutable_tensor());
  }
  bytes.assign(kStateMagic, kStateMagicSize).resize(kStateHeader);
  if (list.ByteSizeLong() > INT_MAX - kStateHeader || !list.AppendToString(&bytes))
    return absl::ResourceExhaustedError("The state takes more than 2 GB");
  const uint32_t checksum = ChecksumOf(bytes.data() + kStateHeader, bytes.size() - kStateHeader);
  memcpy(&bytes[kStateMagicSize], &checksum, sizeof checksum);
  return tf::OkStatus();
}

tf::Status UnpackState(const Side& state, const char* bytes, size_t size, std::vector<tf::Tensor>& values) {
  if (size < kStateHeader || size > INT_MAX || memcmp(bytes, kStateMagic, kStateMagicSize))
    return absl::InvalidArgumentError("These bytes are not a model's saved state");
  const tf::Status damaged = absl::InvalidArgumentError("The saved state is cut short or damaged");
  uint32_t checksum;
  memcpy(&checksum, bytes + kStateMagicSize, sizeof checksum);
  tf::GraphDef list;
  if (checksum != ChecksumOf(bytes + kStateHeader, size - kStateHeader) ||
      !list.ParseFromArray(bytes + kStateHeader, size - kStateHeader)) {
    return damaged;
  }
  values.resize(state.ports.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (i == static_cast<size_t>(list.node_size()) || list.node(i).name() != state.ports[i].name)
      return Foreign(absl::StrCat("does not hold ", state.ports[i].name, " in its place"));
    const tf::AttrValue* value = tf::AttrSlice(list.node(i)).Find("value");
    if (!value || !values[i].FromProto(value->tensor())) return damaged;
  }
  if (static_cast<size_t>(list.node_size()) > values.size())
    return Foreign(absl::StrCat("also holds ", list.node(values.size()).name()));
  return tf::OkStatus();
}

}  // namespace opkiln::cpu
