/* Open a model, list its inputs and outputs, run it, and close it.

   A model is a <model>.pb or a <model>.kiln. Tensors and statuses are those of TensorFlow's C API. */
#ifndef OPKILN_H
#define OPKILN_H

#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/tf_status.h"
#include "tensorflow/c/tf_tensor.h"

#define OPKILN_EXPORT __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct OpkilnModel OpkilnModel;

/* An input or an output. It lasts as long as its model. */
typedef struct OpkilnPort {
  /* As in the manifest, such as "image:0". */
  const char* name;
  TF_DataType dtype;
  /* -1 if it is not known. */
  int rank;
  /* `rank` sizes, with -1 for one that varies. */
  const int64_t* shape;
} OpkilnPort;

/* Each of these returns null, and says why in `status`, if it cannot open the model. A run uses up to `threads`
   threads, or with 0 one for each core.

   A .kiln is mapped and not copied, so it must not be written to while it is open: replace it by renaming. */
OPKILN_EXPORT OpkilnModel* OpkilnModelOpen(const char* path, int threads, TF_Status* status);

/* A part of an open file, such as an uncompressed asset in an APK. The caller may close the file at once.
   A .kiln whose offset is no multiple of 64 is copied. */
OPKILN_EXPORT OpkilnModel* OpkilnModelOpenPart(int descriptor, int64_t offset, int64_t size, int threads,
                                               TF_Status* status);

/* The caller may free the bytes at once. */
OPKILN_EXPORT OpkilnModel* OpkilnModelOpenBytes(const void* bytes, size_t size, int threads, TF_Status* status);

OPKILN_EXPORT int OpkilnModelInputCount(const OpkilnModel* model);
OPKILN_EXPORT int OpkilnModelOutputCount(const OpkilnModel* model);

/* Null if there is none at that index. */
OPKILN_EXPORT const OpkilnPort* OpkilnModelInput(const OpkilnModel* model, int index);
OPKILN_EXPORT const OpkilnPort* OpkilnModelOutput(const OpkilnModel* model, int index);

/* Takes a tensor for each input, which stays the caller's, and gives a new one for each output, to be freed with
   TF_DeleteTensor. On failure every output is null. Several threads may run one model at once. */
OPKILN_EXPORT void OpkilnModelRun(OpkilnModel* model, TF_Tensor* const* inputs, TF_Tensor** outputs, TF_Status* status);

/* No run may be under way. Outputs stay valid. Null is allowed. */
OPKILN_EXPORT void OpkilnModelClose(OpkilnModel* model);

#ifdef __cplusplus
}
#endif

#endif
