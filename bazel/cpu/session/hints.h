// Rewrites a graph as the hints in it say. graphs/fusion/hints.py writes them, and describes their form.
#pragma once
#include "tensorflow/core/graph/graph.h"

namespace opkiln::cpu {

struct HintCounts {
  int found = 0, followed = 0;
};

// For a graph whose feeds and fetches are in place. A hint is followed only if the nodes that it stands for are
// exactly those that it was written for, and the library has its ops. Then tells kernels which inputs are constant.
HintCounts FollowHints(tensorflow::Graph& graph);

}  // namespace opkiln::cpu
