// Times opkiln's library for turns.py, through the interface that an app uses.
//
//   timer MODEL THREADS [in NAME DTYPE RANK SIZE... FILE]... [out NAME FILE]...
//
// The files hold raw arrays, and DTYPE is a TF_DataType. It speaks as peer.py does.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "opkiln.h"
#include "tensorflow/c/c_api.h"

// A library with the eigen back end has none of these.
#pragma weak OpkilnModelOpen
#pragma weak OpkilnModelInput
#pragma weak OpkilnModelInputCount
#pragma weak OpkilnModelOutput
#pragma weak OpkilnModelOutputCount
#pragma weak OpkilnModelRun

enum { MOST = 16 };

typedef struct {
  int count;
  const char* names[MOST];
  const char* files[MOST];
  TF_Tensor* tensors[MOST];
} Side;

// A way of opening a model, by the ending of its file's name. `run` leaves new tensors in `outputs`.
typedef struct {
  const char* ending;
  void (*open)(const char* path, int threads);
  void (*run)(void);
} Way;

static Side inputs, outputs;
static TF_Status* status;

static void Require(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "timer: %s\n", what);
  exit(1);
}

static void Check(void) {
  if (TF_GetCode(status) != TF_OK) Require(0, TF_Message(status));
}

static char* Read(const char* path, size_t* size) {
  FILE* file = fopen(path, "rb");
  Require(file && !fseek(file, 0, SEEK_END), path);
  *size = ftell(file);
  rewind(file);
  char* bytes = malloc(*size);
  Require(bytes && fread(bytes, 1, *size, file) == *size, path);
  fclose(file);
  return bytes;
}

static TF_Session* session;
static TF_Output feeds[MOST], fetches[MOST];

static void FindPorts(TF_Graph* graph, const Side* side, TF_Output* ports) {
  for (int i = 0; i < side->count; ++i) {
    const char* colon = strrchr(side->names[i], ':');
    Require(colon != NULL, side->names[i]);
    char* node = strndup(side->names[i], colon - side->names[i]);
    ports[i] = (TF_Output){TF_GraphOperationByName(graph, node), atoi(colon + 1)};
    Require(ports[i].oper != NULL, side->names[i]);
    free(node);
  }
}

static void OpenGraph(const char* path, int threads) {
  TF_Buffer buffer = {0};
  buffer.data = Read(path, &buffer.length);
  TF_Graph* graph = TF_NewGraph();
  TF_GraphImportGraphDef(graph, &buffer, TF_NewImportGraphDefOptions(), status);
  Check();
  free((void*)buffer.data);
  // A ConfigProto: intra_op_parallelism_threads, then inter_op_parallelism_threads at -1, the caller's thread.
  const unsigned char config[] = {0x10, threads, 0x28, 255, 255, 255, 255, 255, 255, 255, 255, 255, 1};
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetConfig(options, config, sizeof config, status);
  Check();
  session = TF_NewSession(graph, options, status);
  Check();
  FindPorts(graph, &inputs, feeds);
  FindPorts(graph, &outputs, fetches);
}

static void RunGraph(void) {
  TF_SessionRun(session, NULL, feeds, inputs.tensors, inputs.count, fetches, outputs.tensors, outputs.count,
                NULL, 0, NULL, status);
  Check();
}

static OpkilnModel* model;

// Puts the entry for `port` at `place`, since a model takes and gives its tensors in its own order.
static void MoveTo(Side* side, const OpkilnPort* port, int place) {
  int at = place;
  while (at < side->count && strcmp(side->names[at], port->name)) ++at;
  Require(at < side->count, port->name);
  const Side was = *side;
  side->names[at] = was.names[place], side->names[place] = was.names[at];
  side->files[at] = was.files[place], side->files[place] = was.files[at];
  side->tensors[at] = was.tensors[place], side->tensors[place] = was.tensors[at];
}

static void OpenPacked(const char* path, int threads) {
  Require(OpkilnModelOpen != NULL, "this library reads no packed model");
  model = OpkilnModelOpen(path, threads, status);
  Check();
  for (int i = 0; i < OpkilnModelInputCount(model); ++i) MoveTo(&inputs, OpkilnModelInput(model, i), i);
  for (int i = 0; i < OpkilnModelOutputCount(model); ++i) MoveTo(&outputs, OpkilnModelOutput(model, i), i);
}

static void RunPacked(void) {
  OpkilnModelRun(model, inputs.tensors, outputs.tensors, status);
  Check();
}

static const Way kWays[] = {{".pb", OpenGraph, RunGraph}, {".kiln", OpenPacked, RunPacked}};

static const Way* WayOf(const char* path) {
  const char* ending = strrchr(path, '.');
  for (size_t i = 0; ending && i < sizeof kWays / sizeof *kWays; ++i) {
    if (!strcmp(ending, kWays[i].ending)) return &kWays[i];
  }
  Require(0, "the model's name has no known ending");
  return NULL;
}

static void ReadArguments(char** word) {
  while (*word) {
    Side* side = strcmp(*word++, "in") ? &outputs : &inputs;
    Require(side->count < MOST, "too many tensors");
    const int at = side->count++;
    side->names[at] = *word++;
    if (side == &inputs) {
      const TF_DataType dtype = atoi(*word++);
      const int rank = atoi(*word++);
      int64_t shape[MOST];
      Require(rank <= MOST, "too many dimensions");
      for (int axis = 0; axis < rank; ++axis) shape[axis] = atoll(*word++);
      size_t size;
      char* bytes = Read(*word, &size);
      side->tensors[at] = TF_AllocateTensor(dtype, shape, rank, size);
      memcpy(TF_TensorData(side->tensors[at]), bytes, size);
      free(bytes);
    }
    side->files[at] = *word++;
  }
}

static void SaveOutputs(void) {
  for (int i = 0; i < outputs.count; ++i) {
    FILE* file = fopen(outputs.files[i], "wb");
    Require(file != NULL, outputs.files[i]);
    fwrite(TF_TensorData(outputs.tensors[i]), 1, TF_TensorByteSize(outputs.tensors[i]), file);
    Require(!fclose(file), outputs.files[i]);
  }
}

static double Seconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

int main(int argc, char** argv) {
  Require(argc > 3, "usage: timer MODEL THREADS [in NAME DTYPE RANK SIZE... FILE]... [out NAME FILE]...");
  const Way* way = WayOf(argv[1]);
  status = TF_NewStatus();
  ReadArguments(argv + 3);
  setlinebuf(stdout);
  puts("ready");
  for (int runs, opened = 0; scanf("%d", &runs) == 1; opened = 1) {
    const double cpu = Seconds(CLOCK_PROCESS_CPUTIME_ID), wall = Seconds(CLOCK_MONOTONIC);
    if (!opened) way->open(argv[1], atoi(argv[2]));
    while (runs--) {
      for (int i = 0; i < outputs.count; ++i) TF_DeleteTensor(outputs.tensors[i]);
      way->run();
    }
    printf("%.9f %.9f\n", Seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu, Seconds(CLOCK_MONOTONIC) - wall);
  }
  SaveOutputs();
  return 0;
}
