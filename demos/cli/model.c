#include "demo/model.h"

#include <stdlib.h>
#include <string.h>

#include "demo/npy.h"

/* As in opkiln.h, but weak: they are null in a library with the `eigen` back end. */
typedef struct OpkilnModel OpkilnModel;
typedef struct {
  const char* name;
  TF_DataType dtype;
} OpkilnPort;
#define OPTIONAL __attribute__((weak, visibility("default")))
OPTIONAL OpkilnModel* OpkilnModelOpen(const char* path, int threads, TF_Status* status);
OPTIONAL int OpkilnModelInputCount(const OpkilnModel* model);
OPTIONAL int OpkilnModelOutputCount(const OpkilnModel* model);
OPTIONAL const OpkilnPort* OpkilnModelInput(const OpkilnModel* model, int index);
OPTIONAL const OpkilnPort* OpkilnModelOutput(const OpkilnModel* model, int index);
OPTIONAL void OpkilnModelRun(OpkilnModel* model, TF_Tensor* const* inputs, TF_Tensor** outputs, TF_Status* status);
OPTIONAL void OpkilnModelClose(OpkilnModel* model);

static OpkilnModel* model;
static TF_Status* model_status;

/* A name may leave out ":0". */
static int port_index(const OpkilnPort* (*port)(const OpkilnModel*, int), const char* name, const char* side) {
  const size_t length = strlen(name);
  for (int i = 0; port(model, i); i++) {
    const char* own = port(model, i)->name;
    if (!strncmp(own, name, length) && (!own[length] || !strcmp(own + length, ":0"))) return i;
  }
  fail(2, "the model has no %s %s", side, name);
}

void model_open(const char* path, int threads) {
  if (!OpkilnModelOpen) fail(2, "--model needs a library with the xnnpack back end; use --graph");
  model_status = TF_NewStatus();
  model = OpkilnModelOpen(path, threads, model_status);
  if (!model) fail(1, "%s", TF_Message(model_status));
}

TF_DataType model_input_type(const char* name) {
  return OpkilnModelInput(model, port_index(OpkilnModelInput, name, "input"))->dtype;
}

void model_run(const char** input_names, TF_Tensor** inputs, int input_count, const char** output_names,
               TF_Tensor** outputs, int output_count) {
  const int all_inputs = OpkilnModelInputCount(model), all_outputs = OpkilnModelOutputCount(model);
  TF_Tensor **fed = calloc(all_inputs + all_outputs + 1, sizeof *fed), **fetched = fed + all_inputs;
  for (int i = 0; i < input_count; i++) fed[port_index(OpkilnModelInput, input_names[i], "input")] = inputs[i];
  OpkilnModelRun(model, fed, fetched, model_status);
  if (TF_GetCode(model_status) != TF_OK) fail(1, "running the model: %s", TF_Message(model_status));
  for (int i = 0; i < output_count; i++) {
    TF_Tensor** found = fetched + port_index(OpkilnModelOutput, output_names[i], "output");
    if (!(outputs[i] = *found)) fail(2, "the output %s is named twice", output_names[i]);
    *found = NULL;
  }
  for (int i = 0; i < all_outputs; i++) TF_DeleteTensor(fetched[i]);
  free(fed);
}

void model_close(void) { OpkilnModelClose(model); }
