// Stands in for TensorFlow's collectives, none of whose kernels is portable. An eager context still wants a
// manager, and an executor from it for each op.
#include "tensorflow/core/common_runtime/collective_executor_mgr.h"
#include "tensorflow/core/graph/collective_order.h"

namespace tensorflow {
namespace {

Status NoCollectives() { return errors::Unimplemented("This library has no collective ops"); }

class RefusingCollectiveExecutor : public CollectiveExecutor {
 public:
  explicit RefusingCollectiveExecutor(CollectiveExecutorMgrInterface* manager) : CollectiveExecutor(manager) {}
  void CompleteGroupAsync(const DeviceAttributes&, CollGroupParams*, CancellationManager*,
                          StatusCallback done) override {
    done(NoCollectives());
  }
  Status LookupGroup(int32_t, CollGroupParams*) override { return NoCollectives(); }
  void RunClosure(std::function<void()> closure) override { closure(); }
};

}  // namespace

int64_t CollectiveExecutor::kInvalidId = -1;

CollectiveExecutorMgr::CollectiveExecutorMgr(const ConfigProto&, const DeviceMgr* devices,
                                             std::unique_ptr<DeviceResolverInterface>,
                                             std::unique_ptr<ParamResolverInterface>,
                                             std::unique_ptr<NcclCommunicatorInterface>)
    : dev_mgr_(devices) {}

CollectiveExecutorMgr::~CollectiveExecutorMgr() = default;

// The caller takes the only reference, so nothing is left to clean up.
CollectiveExecutor* CollectiveExecutorMgr::FindOrCreate(int64_t step) { return Create(step); }
CollectiveExecutor* CollectiveExecutorMgr::Create(int64_t) { return new RefusingCollectiveExecutor(this); }
void CollectiveExecutorMgr::Cleanup(int64_t) {}

void CollectiveExecutorMgr::GetStepSequenceAsync(const GetStepSequenceRequest*, GetStepSequenceResponse*,
                                                 const StatusCallback& done) {
  done(NoCollectives());
}

void CollectiveExecutorMgr::RefreshStepIdSequenceAsync(int64_t, const StatusCallback& done) { done(NoCollectives()); }

std::unique_ptr<CollectiveExecutorMgr> CreateProdLocalCollectiveExecutorMgr(
    const ConfigProto& config, const DeviceMgr* devices, std::unique_ptr<NcclCommunicatorInterface>) {
  return std::make_unique<CollectiveExecutorMgr>(config, devices, nullptr, nullptr, nullptr);
}

// A graph with no collectives has none to put in order.
Status OrderCollectives(Graph* graph, GraphCollectiveOrder) {
  for (const Node* node : graph->nodes()) {
    if (node->IsCollective()) return NoCollectives();
  }
  return OkStatus();
}

}  // namespace tensorflow
