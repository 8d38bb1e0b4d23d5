// The device that plans run on: a pool of the session's own size, and an arena.
#pragma once
#include "tensorflow/core/framework/device.h"
#include "tensorflow/core/public/session_options.h"

namespace opkiln::cpu {

// Smaller tensors come from malloc.
constexpr size_t kLeastInArena = 512;

std::unique_ptr<tensorflow::Device> NewDevice(const tensorflow::SessionOptions& options);

}  // namespace opkiln::cpu
