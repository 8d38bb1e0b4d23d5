// A model's signatures and state, as src/opkiln/graphs/ir/ports.py lists them in its graph.
#pragma once
#include <deque>

#include "cpu/api/opkiln.h"
#include "tensorflow/core/framework/graph.pb.h"

namespace opkiln::cpu {

// Tensors that are fed together, or fetched together.
struct Side {
  std::vector<OpkilnPort> ports;
  // What the graph calls each.
  std::vector<std::string> tensors;
};

// One choice of feeds, fetches and targets.
struct Entry {
  Side inputs, outputs;
  std::vector<std::string> targets;
  OpkilnSignature shown = {};
};

// It must not be copied or moved, since what it shows points into it.
class Ports {
 public:
  void Read(const tensorflow::GraphDef& graph);
  // Null if there is none of that name.
  const Entry* Find(const char* name) const;

  // At least one. A deque never moves what it holds.
  std::deque<Entry> signatures;
  // For a model without state, these are empty.
  Entry reset, read, restore;

 private:
  bool ReadListed(const tensorflow::GraphDef& graph);
  void Infer(const tensorflow::GraphDef& graph);
  Entry& Named(const std::string& signature);
  void Add(Side& side, const std::string& name, const std::string& tensor, int dtype,
           const tensorflow::AttrValue* shape);

  std::deque<std::string> names_;
  std::deque<std::vector<int64_t>> shapes_;
};

}  // namespace opkiln::cpu
