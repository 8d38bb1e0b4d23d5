/* An app that uses one model in every way that the C API and opkiln.h allow. It prints a line for each.

   The model is y = f(x) for x of any rows and 40 columns, with each row computed on its own. */
#include <dirent.h>
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cpu/api/opkiln.h"
#include "tensorflow/c/c_api.h"

enum { WIDTH = 40, MOST_ROWS = 600, THREADS = 4, TURNS = 60 };

static float inputs[MOST_ROWS * WIDTH];
static TF_Tensor* right;
static TF_Session* session;
static TF_Output x, y;
static OpkilnModel* model;

static void check(TF_Status* status) {
  if (TF_GetCode(status) == TF_OK) return;
  printf("failed: %s\n", TF_Message(status));
  exit(1);
}

static TF_Buffer read_file(const char* path) {
  FILE* file = fopen(path, "rb");
  fseek(file, 0, SEEK_END);
  const size_t size = ftell(file);
  rewind(file);
  char* data = malloc(size);
  return (TF_Buffer){data, fread(data, 1, size, file)};
}

static TF_Tensor* rows(int count, int width) {
  const int64_t shape[] = {count, width};
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, shape, 2, count * width * sizeof(float));
  if (count) memcpy(TF_TensorData(tensor), inputs, TF_TensorByteSize(tensor));
  return tensor;
}

static TF_Tensor* run(int count, const TF_Buffer* options, TF_Buffer* metadata) {
  TF_Status* status = TF_NewStatus();
  TF_Tensor *fed = rows(count, WIDTH), *fetched;
  if (model) OpkilnModelRun(model, &fed, &fetched, status);
  else TF_SessionRun(session, options, &x, &fed, 1, &y, &fetched, 1, NULL, 0, metadata, status);
  check(status);
  if (count && memcmp(TF_TensorData(fed), inputs, TF_TensorByteSize(fed))) puts("the input was written over");
  TF_DeleteTensor(fed);
  TF_DeleteStatus(status);
  return fetched;
}

static int agrees(TF_Tensor* got, int count) {
  int same = TF_Dim(got, 0) == count && TF_Dim(got, 1) == TF_Dim(right, 1);
  for (int i = 0; same && i < TF_TensorElementCount(got); i++) {
    same = fabsf(((float*)TF_TensorData(got))[i] - ((float*)TF_TensorData(right))[i]) < 1e-4f;
  }
  TF_DeleteTensor(got);
  return same;
}

static void* keep_running(void* seed) {
  size_t good = 0;
  for (int turn = 0; turn < TURNS; turn++) {
    const int count = ((size_t)seed * 131 + turn * turn * 37) % MOST_ROWS * (turn % 7 != 3);
    good += agrees(run(count, NULL, NULL), count);
  }
  return (void*)good;
}

static void run_at_once(const char* what) {
  pthread_t threads[THREADS];
  size_t total = 0;
  for (size_t i = 0; i < THREADS; i++) pthread_create(threads + i, NULL, keep_running, (void*)i);
  for (int i = 0; i < THREADS; i++) {
    void* good;
    pthread_join(threads[i], &good);
    total += (size_t)good;
  }
  printf("%s: %zu of %d runs at once agree\n", what, total, THREADS * TURNS);
}

static int thread_count(void) {
  DIR* tasks = opendir("/proc/self/task");
  int count = -2;
  while (readdir(tasks)) count++;
  closedir(tasks);
  return count;
}

static void open_session(TF_Buffer bytes, unsigned char threads, TF_Status* status) {
  TF_Graph* graph = TF_NewGraph();
  TF_ImportGraphDefOptions* importing = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsSetPrefix(importing, "app");
  TF_GraphImportGraphDef(graph, &bytes, importing, status);
  check(status);
  x = (TF_Output){TF_GraphOperationByName(graph, "app/x"), 0};
  y = (TF_Output){TF_GraphOperationByName(graph, "app/y"), 0};
  TF_SessionOptions* options = TF_NewSessionOptions();
  const unsigned char config[] = {2 << 3, threads};
  TF_SetConfig(options, config, sizeof config, status);
  session = TF_NewSession(graph, options, status);
  check(status);
}

static void use_sessions(TF_Buffer bytes, TF_Status* status) {
  open_session(bytes, 1, status);
  right = run(MOST_ROWS, NULL, NULL);
  TF_DeleteSession(session, status);
  const int before = thread_count();
  open_session(bytes, 3, status);
  printf("an output outlives its session: %d\n", agrees(run(5, NULL, NULL), 5));
  printf("threads started: %d\n", thread_count() - before);
  run_at_once("session");

  const TF_Buffer full_trace = {"\x08\x03", 2};
  TF_Buffer* metadata = TF_NewBuffer();
  const int same = agrees(run(9, &full_trace, metadata), 9);
  printf("a traced run agrees and has a trace: %d\n", same && metadata->length > 100);

  TF_Tensor *narrow = rows(2, WIDTH - 1), *fetched;
  TF_SessionRun(session, NULL, &x, &narrow, 1, &y, &fetched, 1, NULL, 0, NULL, status);
  printf("wrong width: %d %s\n", TF_GetCode(status), strtok(strdup(TF_Message(status)), "\n"));
  printf("and then: %d\n", agrees(run(3, NULL, NULL), 3));
  TF_CloseSession(session, status);
  TF_SessionRun(session, NULL, &x, &narrow, 1, &y, &fetched, 1, NULL, 0, NULL, status);
  printf("closed: %s\n", TF_Message(status));
}

static void use_model(const char* what, OpkilnModel* opened, TF_Status* status) {
  check(status);
  model = opened;
  const OpkilnPort *in = OpkilnModelInput(model, 0), *out = OpkilnModelOutput(model, 0);
  printf("%s: %d in, %s %d [%d, %d]; %d out, %s; then %s\n", what, OpkilnModelInputCount(model), in->name, in->dtype,
         (int)in->shape[0], (int)in->shape[1], OpkilnModelOutputCount(model), out->name,
         OpkilnModelInput(model, 1) || OpkilnModelOutput(model, -1) ? "more" : "null");
  run_at_once(what);
  TF_Tensor *kept = run(7, NULL, NULL), *narrow = rows(2, WIDTH - 1), *fetched;
  OpkilnModelRun(model, &narrow, &fetched, status);
  OpkilnModelClose(model);
  printf("%s: %s; %d\n", what, TF_Message(status), !fetched && agrees(kept, 7));
}

/* usage: app MODEL.pb MODEL.kiln WRAPPED, where WRAPPED is the .kiln after 4,100 other bytes and before some more */
int main(int argc, char** argv) {
  for (int i = 0; i < MOST_ROWS * WIDTH; i++) inputs[i] = sinf(i * 0.37f);
  TF_Status* status = TF_NewStatus();
  use_sessions(read_file(argv[1]), status);
  use_model("graph", OpkilnModelOpen(argv[1], 2, status), status);
  use_model("packed", OpkilnModelOpen(argv[2], 0, status), status);
  const TF_Buffer bytes = read_file(argv[2]);
  OpkilnModel* opened = OpkilnModelOpenBytes(bytes.data, bytes.length, 1, status);
  memset((void*)bytes.data, 0, bytes.length);
  use_model("bytes", opened, status);
  const int file = open(argv[3], O_RDONLY);
  opened = OpkilnModelOpenPart(file, 4100, bytes.length, 1, status);
  close(file);
  use_model("part", opened, status);
  return 0;
}
