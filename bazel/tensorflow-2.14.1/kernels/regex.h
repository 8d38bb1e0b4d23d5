// TensorFlow 2.14 expects an RE2 that takes string_view. This one has its own StringPiece, which is one
// implicit conversion too many for these calls.
#pragma once
#include "re2/re2.h"

#define FullMatch(text, pattern) FullMatch(std::string_view(text), pattern)
#define PartialMatch(text, pattern) PartialMatch(text, re2::StringPiece(pattern))
