#include "demo/model.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "demo/npy.h"

/* As in opkiln.h, but weak: they are null in a library with the `eigen` back end. */
typedef struct OpkilnModel OpkilnModel;
typedef struct {
  const char* name;
  TF_DataType dtype;
  int rank;
  const int64_t* shape;
} OpkilnPort;
typedef struct {
  const char* name;
  int input_count;
  const OpkilnPort* inputs;
  int output_count;
  const OpkilnPort* outputs;
} OpkilnSignature;
#define OPTIONAL __attribute__((weak, visibility("default")))
OPTIONAL OpkilnModel* OpkilnModelOpen(const char* path, int threads, TF_Status* status);
OPTIONAL const OpkilnSignature* OpkilnModelSignature(const OpkilnModel* model, int index);
OPTIONAL const OpkilnSignature* OpkilnModelFindSignature(const OpkilnModel* model, const char* name);
OPTIONAL void OpkilnModelRunSignature(OpkilnModel* model, const char* name, TF_Tensor* const* inputs,
                                      TF_Tensor** outputs, TF_Status* status);
OPTIONAL void OpkilnModelReset(OpkilnModel* model, TF_Status* status);
OPTIONAL TF_Buffer* OpkilnModelSaveState(OpkilnModel* model, TF_Status* status);
OPTIONAL void OpkilnModelRestoreState(OpkilnModel* model, const void* bytes, size_t size, TF_Status* status);
OPTIONAL void OpkilnModelClose(OpkilnModel* model);

static OpkilnModel* model;
static TF_Status* model_status;

static void check_model(int exit_status, const char* doing) {
  if (TF_GetCode(model_status) != TF_OK) fail(exit_status, "%s: %s", doing, TF_Message(model_status));
}

static const OpkilnSignature* signature_of(const Stage* stage) {
  if (!stage->signature) return OpkilnModelSignature(model, 0);
  const OpkilnSignature* found = OpkilnModelFindSignature(model, stage->signature);
  if (!found) { /* A run says which there are. */
    OpkilnModelRunSignature(model, stage->signature, NULL, NULL, model_status);
    check_model(2, "--signature");
  }
  return found;
}

/* A name may leave out ":0". */
static int is_named(const char* own, const char* name) {
  const size_t length = strlen(name);
  return !strncmp(own, name, length) && (!own[length] || !strcmp(own + length, ":0"));
}

/* A name may also leave out the signature's. */
static int port_index(const OpkilnSignature* signature, int is_input, const char* name) {
  const OpkilnPort* ports = is_input ? signature->inputs : signature->outputs;
  const size_t length = strlen(signature->name);
  for (int i = 0; i < (is_input ? signature->input_count : signature->output_count); i++) {
    const char* own = ports[i].name;
    const int has_prefix = !strncmp(own, signature->name, length) && own[length] == '/';
    if (is_named(own, name) || (has_prefix && is_named(own + length + 1, name))) return i;
  }
  fail(2, "the model has no %s %s in its signature %s", is_input ? "input" : "output", name, signature->name);
}

int model_is_offered(void) { return OpkilnModelOpen != NULL; }

void model_open(const char* path, int threads) {
  if (!model_is_offered()) {
    fail(2, "--model needs a library with the xnnpack back end, as do files of state; use --graph and --output");
  }
  model_status = TF_NewStatus();
  model = OpkilnModelOpen(path, threads, model_status);
  if (!model) fail(1, "%s", TF_Message(model_status));
}

void model_fill_in(Stage* stage) {
  const OpkilnSignature* signature = signature_of(stage);
  const int has_inputs = stage->inputs.count, has_outputs = stage->outputs.count;
  for (int i = 0; i < signature->input_count && !has_inputs; i++) {
    if (i == stage->bare.count) fail(2, "give a .npy file for the input %s", signature->inputs[i].name);
    append(&stage->inputs, signature->inputs[i].name);
    append(&stage->files, stage->bare.items[i]);
  }
  for (int i = 0; i < signature->output_count && !has_outputs; i++) append(&stage->outputs, signature->outputs[i].name);
}

TF_DataType model_input_type(const Stage* stage, const char* name) {
  const OpkilnSignature* signature = signature_of(stage);
  return signature->inputs[port_index(signature, 1, name)].dtype;
}

void model_run(const Stage* stage, TF_Tensor** inputs, TF_Tensor** outputs) {
  const OpkilnSignature* signature = signature_of(stage);
  TF_Tensor** fed = calloc(signature->input_count + signature->output_count + 1, sizeof *fed);
  TF_Tensor** fetched = fed + signature->input_count;
  for (int i = 0; i < stage->inputs.count; i++) fed[port_index(signature, 1, stage->inputs.items[i])] = inputs[i];
  OpkilnModelRunSignature(model, signature->name, fed, fetched, model_status);
  check_model(1, "running the model");
  for (int i = 0; i < stage->outputs.count; i++) {
    TF_Tensor** found = fetched + port_index(signature, 0, stage->outputs.items[i]);
    if (!(outputs[i] = *found)) fail(2, "the output %s is named twice", stage->outputs.items[i]);
    *found = NULL;
  }
  for (int i = 0; i < signature->output_count; i++) TF_DeleteTensor(fetched[i]);
  free(fed);
}

void model_reset(void) {
  OpkilnModelReset(model, model_status);
  check_model(1, "resetting the model");
}

void model_load_state(const char* path) {
  size_t size;
  char* bytes = read_file(path, &size);
  OpkilnModelRestoreState(model, bytes, size, model_status);
  check_model(2, path);
  free(bytes);
}

void model_save_state(const char* path) {
  TF_Buffer* state = OpkilnModelSaveState(model, model_status);
  check_model(1, "saving the state");
  FILE* file = open_file(path, "wb");
  fwrite(state->data, 1, state->length, file);
  if (ferror(file) | fclose(file)) fail(2, "%s: %s", path, strerror(errno));
  TF_DeleteBuffer(state);
}

void model_close(void) { OpkilnModelClose(model); }
