// TensorFlow's own build generates the *.pb_text.h files with a host tool. The runtime calls two of
// their functions; runtime/attr_text.cc has the parser.
#pragma once
#include <string>

#include "tensorflow/core/framework/attr_value.pb.h"

namespace tensorflow {
bool ProtoParseFromString(const std::string& text, AttrValue* out);
}  // namespace tensorflow
