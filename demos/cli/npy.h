/* Tensors in NumPy's .npy format. A file may hold several arrays, one after another. */
#ifndef OPKILN_DEMO_NPY_H
#define OPKILN_DEMO_NPY_H

#include <stdio.h>

#include "tensorflow/c/c_api.h"

/* Prints the message and exits with `status`. */
_Noreturn void fail(int status, const char* format, ...);

/* The file's next array, which must suit `dtype`, or NULL at its end. `path` is for messages. */
TF_Tensor* npy_read(FILE* file, const char* path, TF_DataType dtype);

/* Strings may end in zero bytes, which NumPy's own type drops. So they are written with the descr
   "text", each after its length as a 64-bit integer; npy_read takes both forms. */
void npy_write(FILE* file, const TF_Tensor* tensor);

/* Element `i` of a tensor of real numbers. Returns 0 if it holds something else. */
int npy_number(const TF_Tensor* tensor, size_t i, double* value);

#endif
