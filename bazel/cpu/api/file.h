// Reads a model's bytes, which are a GraphDef or the packed form that export/packed.py describes.
#pragma once
#include "cpu/session/store.h"
#include "tensorflow/core/framework/graph.pb.h"

namespace opkiln::cpu {

struct Bytes {
  const char* data;
  size_t size;
  // Null if they last only for the call.
  std::shared_ptr<const void> owner;
};

tensorflow::Status MapFile(int descriptor, int64_t offset, int64_t size, Bytes& bytes);

// A packed model's weights go to the store, and stay where they are if they can.
tensorflow::Status ReadModel(Bytes bytes, Store& store, tensorflow::GraphDef& graph);

}  // namespace opkiln::cpu
