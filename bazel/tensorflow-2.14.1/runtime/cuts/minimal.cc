// What `api: minimal` leaves out of a session: partial runs, which it does not export, and cost models.
#include "tensorflow/core/common_runtime/costmodel_manager.h"
#include "tensorflow/core/common_runtime/direct_session.h"
#include "tensorflow/core/common_runtime/step_stats_collector.h"

namespace tensorflow {
namespace {

Status NeedsFullApi(const char* feature) {
  return errors::Unimplemented("This library was built with `api: minimal`, which has no ", feature);
}

}  // namespace

Status DirectSession::PRunSetup(const std::vector<string>&, const std::vector<string>&, const std::vector<string>&,
                                string*) {
  return NeedsFullApi("partial runs");
}

Status DirectSession::PRun(const string&, const NamedTensorList&, const std::vector<string>&, std::vector<Tensor>*) {
  return NeedsFullApi("partial runs");
}

// A session calls these two in turn, so the second refuses for both.
void StepStatsCollector::BuildCostModel(CostModelManager*, const std::unordered_map<string, const Graph*>&) {}
Status CostModelManager::AddToCostGraphDef(const Graph*, CostGraphDef*) { return NeedsFullApi("cost models"); }

}  // namespace tensorflow
