/* Open a model, list its inputs and outputs, run it, keep its state, and close it.

   A model is a <model>.pb or a <model>.kiln. Tensors and statuses are those of TensorFlow's C API. */
#ifndef OPKILN_H
#define OPKILN_H

#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/tf_buffer.h"
#include "tensorflow/c/tf_status.h"
#include "tensorflow/c/tf_tensor.h"

#define OPKILN_EXPORT __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct OpkilnModel OpkilnModel;

/* An input, an output or a part of the state. It lasts as long as its model. */
typedef struct OpkilnPort {
  /* As in the manifest, such as "image:0". */
  const char* name;
  TF_DataType dtype;
  /* -1 if it is not known. */
  int rank;
  /* `rank` sizes, with -1 for one that varies. */
  const int64_t* shape;
} OpkilnPort;

/* One way to run a model. It lasts as long as its model. */
typedef struct OpkilnSignature {
  /* "serving_default" if the model was saved with none. */
  const char* name;
  int input_count;
  const OpkilnPort* inputs;
  int output_count;
  const OpkilnPort* outputs;
} OpkilnSignature;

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

/* These five are about the first signature. */
OPKILN_EXPORT int OpkilnModelInputCount(const OpkilnModel* model);
OPKILN_EXPORT int OpkilnModelOutputCount(const OpkilnModel* model);

/* Null if there is none at that index. */
OPKILN_EXPORT const OpkilnPort* OpkilnModelInput(const OpkilnModel* model, int index);
OPKILN_EXPORT const OpkilnPort* OpkilnModelOutput(const OpkilnModel* model, int index);

/* Takes a tensor for each input, which stays the caller's, and gives a new one for each output, to be freed with
   TF_DeleteTensor. On failure every output is null. Several threads may run one model at once. */
OPKILN_EXPORT void OpkilnModelRun(OpkilnModel* model, TF_Tensor* const* inputs, TF_Tensor** outputs, TF_Status* status);

OPKILN_EXPORT int OpkilnModelSignatureCount(const OpkilnModel* model);

/* Null if there is none at that index, or of that name. */
OPKILN_EXPORT const OpkilnSignature* OpkilnModelSignature(const OpkilnModel* model, int index);
OPKILN_EXPORT const OpkilnSignature* OpkilnModelFindSignature(const OpkilnModel* model, const char* name);

/* Runs the signature of that name, with tensors as for the first. If there is none, `outputs` is left as it is. */
OPKILN_EXPORT void OpkilnModelRunSignature(OpkilnModel* model, const char* name, TF_Tensor* const* inputs,
                                           TF_Tensor** outputs, TF_Status* status);

/* The state is what runs change: variables, and the keys and values of mutable tables. Each open model has its own,
   and it may have none. The functions that read or change it wait for the runs under way, and hold back new ones. */
OPKILN_EXPORT int OpkilnModelStateCount(const OpkilnModel* model);
OPKILN_EXPORT const OpkilnPort* OpkilnModelState(const OpkilnModel* model, int index);

/* Puts the state back as it was when the model was opened. */
OPKILN_EXPORT void OpkilnModelReset(OpkilnModel* model, TF_Status* status);

/* The state as bytes, to be freed with TF_DeleteBuffer. Null on failure. They suit this model on any CPU. */
OPKILN_EXPORT TF_Buffer* OpkilnModelSaveState(OpkilnModel* model, TF_Status* status);

/* Bytes that are damaged, or that hold other names, dtypes or shapes, are refused and change nothing. */
OPKILN_EXPORT void OpkilnModelRestoreState(OpkilnModel* model, const void* bytes, size_t size, TF_Status* status);

/* The same with a tensor for each part of the state. They are given and taken as a run's are. */
OPKILN_EXPORT void OpkilnModelReadState(OpkilnModel* model, TF_Tensor** values, TF_Status* status);
OPKILN_EXPORT void OpkilnModelWriteState(OpkilnModel* model, TF_Tensor* const* values, TF_Status* status);

/* No run may be under way. Outputs stay valid. Null is allowed. */
OPKILN_EXPORT void OpkilnModelClose(OpkilnModel* model);

#ifdef __cplusplus
}
#endif

#endif
