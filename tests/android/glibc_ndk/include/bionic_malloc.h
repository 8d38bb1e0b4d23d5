// TensorFlow's port.cc relies on bionic's stdlib.h, which declares this function for a const pointer.
#pragma once

#include <malloc.h>

#ifdef __cplusplus
extern "C++" inline size_t malloc_usable_size(const void* p) { return malloc_usable_size(const_cast<void*>(p)); }
#endif
