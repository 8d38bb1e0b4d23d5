// Declares weak the members that the files in cuts/ define again. Where one of those is linked, its definition
// wins, and the linker drops TensorFlow's with all that only it reached.
#pragma once

#define AddToCostGraphDef __attribute__((weak)) AddToCostGraphDef
#define BuildCostModel __attribute__((weak)) BuildCostModel
#define InstantiateMultiDevice __attribute__((weak)) InstantiateMultiDevice
#define PRun __attribute__((weak)) PRun
#define PRunSetup __attribute__((weak)) PRunSetup
#define RunMultiDeviceAsync __attribute__((weak)) RunMultiDeviceAsync
#define RunMultiDeviceSync __attribute__((weak)) RunMultiDeviceSync

#include "tensorflow/core/common_runtime/costmodel_manager.h"
#include "tensorflow/core/common_runtime/direct_session.h"
#include "tensorflow/core/common_runtime/process_function_library_runtime.h"
#include "tensorflow/core/common_runtime/step_stats_collector.h"

#undef AddToCostGraphDef
#undef BuildCostModel
#undef InstantiateMultiDevice
#undef PRun
#undef PRunSetup
#undef RunMultiDeviceAsync
#undef RunMultiDeviceSync
