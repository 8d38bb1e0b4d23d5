// Linked in place of the SPARE groups, when no kernel of the library needs them.
#include "tensorflow/core/common_runtime/gradients.h"
#include "tensorflow/core/common_runtime/process_function_library_runtime.h"
#include "tensorflow/core/framework/dataset.h"

namespace tensorflow {
namespace {

Status Needs(const char* op) {
  return errors::Unimplemented("This library was built without ", op, ". Add it to `ops` in the recipe");
}

}  // namespace

Status ProcessFunctionLibraryRuntime::InstantiateMultiDevice(const string&, AttrSlice,
                                                             const FunctionLibraryRuntime::InstantiateOptions&,
                                                             FunctionLibraryRuntime::Handle*) {
  return Needs("PartitionedCall");
}

Status ProcessFunctionLibraryRuntime::RunMultiDeviceSync(
    const FunctionLibraryRuntime::Options&, FunctionLibraryRuntime::Handle, std::vector<FunctionRet>*,
    std::function<Status(const ComponentFunctionData&, InternalArgs*)>) const {
  return Needs("PartitionedCall");
}

void ProcessFunctionLibraryRuntime::RunMultiDeviceAsync(
    const FunctionLibraryRuntime::Options&, FunctionLibraryRuntime::Handle, std::vector<FunctionRet>*,
    std::vector<std::unique_ptr<CleanUpItem>>*, FunctionLibraryRuntime::DoneCallback done,
    std::function<Status(const ComponentFunctionData&, InternalArgs*)>) const {
  done(Needs("PartitionedCall"));
}

Status AddSymbolicGradients(gtl::ArraySlice<NodeOut>, gtl::ArraySlice<NodeOut>, gtl::ArraySlice<NodeOut>,
                            std::vector<NodeOut>*, Graph*) {
  return Needs("SymbolicGradient");
}

// The placer asks this of every node. Such a library has no dataset op.
bool data::DatasetOpKernel::IsDatasetOp(const OpDef&) { return false; }

}  // namespace tensorflow
