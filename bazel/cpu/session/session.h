// The session that the C API and JNI get. It runs what it can as a plan, and gives the rest to TensorFlow's own.
#pragma once
#include "tensorflow/core/public/session.h"

namespace opkiln::cpu {

// Always the back end's session, which knows the stored and fused ops of a packed model.
std::unique_ptr<tensorflow::Session> NewSession(const tensorflow::SessionOptions& options);

}  // namespace opkiln::cpu
