#include "cpu/api/file.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cpu/kernels/kernel.h"
#include "cpu/session/checksum.h"

namespace opkiln::cpu {
namespace {

constexpr char kMagic[] = "\x89KILN\r\n\x1a";
constexpr uint32_t kFormat = 1;
constexpr size_t kWeightAlignment = 64;

struct PackedHeader {
  char magic[8];
  uint32_t format, graph_checksum;
  uint64_t file_size, graph_offset;
};

tf::Status Damaged(const char* how) {
  return absl::DataLossError(absl::StrCat("The packed model ", how, ". Copy it from dist/ again, in binary mode"));
}

tf::Status KeepWeights(const Bytes& bytes, uint64_t end, Store& store, tf::NodeDef& node) {
  const tf::AttrSlice attrs(node);
  const tf::AttrValue *dtype = attrs.Find("dtype"), *dims = attrs.Find("_shape"), *offset = attrs.Find("_offset");
  tf::TensorShape shape;
  if (!dtype || !dims || !offset || !tf::DataTypeCanUseMemcpy(dtype->type()) ||
      !tf::TensorShape::BuildTensorShape(dims->shape(), &shape).ok() || offset->i() < 0 ||
      offset->i() % kWeightAlignment ||
      offset->i() + 1.0 * shape.num_elements() * tf::DataTypeSize(dtype->type()) > end) {
    return Damaged("lists weights that it does not hold");
  }
  store.Keep(node, Borrow(dtype->type(), shape, bytes.data + offset->i(), bytes.owner));
  return tf::OkStatus();
}

tf::Status ReadPacked(Bytes bytes, Store& store, tf::GraphDef& graph) {
  PackedHeader header;
  if (bytes.size < sizeof header) return Damaged("is cut short");
  memcpy(&header, bytes.data, sizeof header);
  if (memcmp(header.magic, kMagic, sizeof header.magic)) return Damaged("has had its line ends changed");
  if (header.format != kFormat) {
    return absl::FailedPreconditionError(
        "The model was packed by a newer opkiln than this library. Use the .kiln that was built with it");
  }
  if (header.file_size != bytes.size)
    return Damaged(header.file_size > bytes.size ? "is cut short" : "has bytes after its end");
  if (header.graph_offset > bytes.size || bytes.size - header.graph_offset > INT_MAX) return Damaged("is damaged");
  const size_t start = header.graph_offset;
  Checksum sum;
  sum.Add(bytes.data + start, bytes.size - start);
  if (sum.value() != header.graph_checksum || !graph.ParseFromArray(bytes.data + start, bytes.size - start))
    return Damaged("is damaged");
  if (!bytes.owner || reinterpret_cast<uintptr_t>(bytes.data) % kWeightAlignment) {
    const auto copy = std::make_shared<Buffer>();
    if (!copy->Allocate(DivideUp(start, sizeof(float))))
      return absl::ResourceExhaustedError("The model does not fit in memory");
    bytes = {static_cast<char*>(memcpy(copy->data(), bytes.data, start)), start, copy};
  }
  for (tf::NodeDef& node : *graph.mutable_node()) {
    if (node.op() == kStoredOp) TF_RETURN_IF_ERROR(KeepWeights(bytes, start, store, node));
  }
  return tf::OkStatus();
}

}  // namespace

tf::Status MapFile(int descriptor, int64_t offset, int64_t size, Bytes& bytes) {
  struct stat file;
  if (fstat(descriptor, &file) || !S_ISREG(file.st_mode))
    return absl::InvalidArgumentError("The model is not a regular file");
  if (size < 0) size = file.st_size;
  // Reading a mapping past the end of its file would kill the process.
  if (offset < 0 || offset > file.st_size || size > file.st_size - offset)
    return absl::OutOfRangeError("The file ends before the model does");
  if (!size) return absl::DataLossError("The model is empty");
  const int64_t before = offset % sysconf(_SC_PAGESIZE);
  const size_t length = size + before;
  void* start = size < PTRDIFF_MAX / 2 && offset == static_cast<off_t>(offset)
                    ? mmap(nullptr, length, PROT_READ, MAP_PRIVATE, descriptor, offset - before)
                    : MAP_FAILED;
  if (start == MAP_FAILED) return absl::ResourceExhaustedError("The model cannot be mapped into memory");
  bytes = {static_cast<char*>(start) + before, static_cast<size_t>(size),
           std::shared_ptr<void>(start, [length](void* start) { munmap(start, length); })};
  return tf::OkStatus();
}

tf::Status ReadModel(Bytes bytes, Store& store, tf::GraphDef& graph) {
  constexpr size_t kNameInMagic = 5;
  if (bytes.size >= kNameInMagic && !memcmp(bytes.data, kMagic, kNameInMagic))
    return ReadPacked(std::move(bytes), store, graph);
  if (bytes.size <= INT_MAX && graph.ParseFromArray(bytes.data, bytes.size) && graph.node_size()) return tf::OkStatus();
  return absl::DataLossError("The model is neither a whole GraphDef nor a .kiln");
}

}  // namespace opkiln::cpu
