// The kernels that one choice of feeds and fetches needs, in a list, to run one after another on the caller's thread.
#pragma once
#include <mutex>

#include "cpu/session/hints.h"
#include "tensorflow/core/framework/device.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace opkiln::cpu {

namespace tf = ::tensorflow;

using Feeds = std::vector<std::pair<std::string, tf::Tensor>>;

// A session's kernels, which its plans share, and with them the packed weights.
using Kernels = std::map<std::string, std::unique_ptr<tf::OpKernel>>;

// Whether an op keeps nothing from one run to the next, and if `in_a_list`, can be a step of a plan.
bool IsForgetful(const tf::OpDef& op, bool in_a_list);

class Plan {
 public:
  // Null if the run needs TensorFlow's own executor, or is wrong in a way that TensorFlow should describe.
  static std::unique_ptr<Plan> Make(const tf::GraphDef& graph, const std::vector<std::string>& feeds,
                                    const std::vector<std::string>& fetches, const std::vector<std::string>& targets,
                                    tf::Device& device, Kernels& kernels);
  // With OPKILN_PROFILE in the environment, prints the least time that each step took.
  ~Plan();

  bool Takes(const Feeds& feeds) const;
  tf::Status Run(const Feeds& feeds, std::vector<tf::Tensor>& fetched);

 private:
  enum class Kind {
    kConstant,
    // A shape, which is compared with the last run's.
    kShape,
    // It depends only on shapes and constants, so it is kept until one of them changes.
    kOfShapes,
    kVarying,
  };
  struct Slot {
    Kind kind;
    // A constant is held twice, so that no kernel takes it for a buffer that it may write over.
    tf::Tensor constant, held;
    // The last step that reads it.
    int last_reader = -1;
  };
  struct Step {
    tf::OpKernel* kernel;
    Kind kind;
    std::vector<int> inputs;
    int first_output;
    double least_seconds = 1e9;
  };
  // What one run at a time works in.
  struct Frame;

  explicit Plan(tf::Device& device);
  bool Add(const tf::Node& node, std::vector<int> inputs, bool waits, std::vector<int>& outputs, int version,
           Kernels& kernels);
  tf::Status Take(int index, Frame& frame);

  tf::Device& device_;
  const bool profiling_;
  HintCounts hints_;
  std::vector<Slot> slots_;
  std::vector<Step> steps_;
  std::vector<int> feeds_, fetches_;
  tf::DataTypeVector feed_types_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Frame>> idle_;
};

}  // namespace opkiln::cpu
