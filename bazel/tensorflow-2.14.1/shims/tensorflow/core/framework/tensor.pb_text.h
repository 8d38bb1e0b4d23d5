// See attr_value.pb_text.h.
#pragma once
#include "tensorflow/core/framework/tensor.pb.h"
