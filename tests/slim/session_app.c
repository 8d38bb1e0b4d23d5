// usage: session_app GRAPH CONFIG RUN_OPTIONS FETCH [partial]
// Feeds x:0 with -2, and prints the status, the fetched float and the size of the run's metadata.
// CONFIG and RUN_OPTIONS are files that hold serialised messages.
#include <stdio.h>
#include <stdlib.h>

#include "tensorflow/c/c_api.h"

// A minimal library has neither.
#pragma weak TF_SessionPRunSetup
#pragma weak TF_SessionPRun

static TF_Buffer* Read(const char* path) {
  static char data[1 << 16];
  return TF_NewBufferFromString(data, fread(data, 1, sizeof data, fopen(path, "rb")));
}

static void Check(TF_Status* status) {
  if (TF_GetCode(status) == TF_OK) return;
  printf("status %d: %s\n", TF_GetCode(status), TF_Message(status));
  exit(0);
}

int main(int count, char** arguments) {
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_GraphImportGraphDef(graph, Read(arguments[1]), TF_NewImportGraphDefOptions(), status);
  Check(status);
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Buffer* config = Read(arguments[2]);
  TF_SetConfig(options, config->data, config->length, status);
  Check(status);
  TF_Session* session = TF_NewSession(graph, options, status);
  Check(status);

  TF_Output feed = {TF_GraphOperationByName(graph, "x"), 0}, fetch = {TF_GraphOperationByName(graph, arguments[4]), 0};
  TF_Tensor *input = TF_AllocateTensor(TF_FLOAT, NULL, 0, sizeof(float)), *output;
  *(float*)TF_TensorData(input) = -2;
  TF_Buffer* metadata = TF_NewBuffer();
  if (count > 5) {
    const char* handle;
    TF_SessionPRunSetup(session, &feed, 1, &fetch, 1, NULL, 0, &handle, status);
    Check(status);
    TF_SessionPRun(session, handle, &feed, &input, 1, &fetch, &output, 1, NULL, 0, status);
  } else {
    TF_SessionRun(session, Read(arguments[3]), &feed, &input, 1, &fetch, &output, 1, NULL, 0, metadata, status);
  }
  Check(status);
  printf("result %g, metadata %zu\n", *(float*)TF_TensorData(output), metadata->length);
  TF_CloseSession(session, status);
  TF_DeleteSession(session, status);
  Check(status);
}
