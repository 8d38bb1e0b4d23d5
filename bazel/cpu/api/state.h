// A model's state as bytes: 8 of magic, the CRC-32 of the rest in 32 bits, and a GraphDef with a Const for each tensor.
#pragma once
#include "cpu/api/ports.h"
#include "tensorflow/core/framework/tensor.h"

namespace opkiln::cpu {

tensorflow::Status PackState(const Side& state, const std::vector<tensorflow::Tensor>& values, std::string& bytes);

// Gives a value for each of the ports, in their order.
tensorflow::Status UnpackState(const Side& state, const char* bytes, size_t size,
                               std::vector<tensorflow::Tensor>& values);

}  // namespace opkiln::cpu
