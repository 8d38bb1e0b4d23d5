// This folder declares the little of Android's own C API that TensorFlow uses.
#pragma once

enum { ANDROID_LOG_VERBOSE = 2, ANDROID_LOG_INFO = 4, ANDROID_LOG_WARN, ANDROID_LOG_ERROR, ANDROID_LOG_FATAL };

inline int __android_log_write(int, const char*, const char*) { return 0; }
