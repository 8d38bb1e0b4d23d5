/* Runs a frozen graph on libtensorflow_inference.so through the C API, and prints the predicted label.
   opkiln also runs it to compare each library with TensorFlow's own wheel. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "demo/gpu.h"
#include "demo/model.h"
#include "demo/npy.h"

static const char USAGE[] =
    "usage: demo                  run the sample that demo.args, beside this program, names\n"
    "       demo FILE.npy...      the same on other inputs, one file for each\n"
    "       demo --graph FILE.pb --input TENSOR FILE.npy --output TENSOR [option]...\n"
    "\n"
    "  --input, --output    may be repeated. A file of several arrays gives a run for each\n"
    "  --model FILE         in place of --graph: a .kiln or a .pb, run through opkiln.h\n"
    "  --init OP            run this op once first\n"
    "  --labels FILE        one class name a line\n"
    "  --save FILE          write each run's outputs as .npy arrays, instead of printing\n"
    "  --threads N          the default is one for each core\n"
    "  --repeat N           also time N more runs\n"
    "  --benchmark N        time N runs of the first input on the CPU, and N on the GPU\n";

enum { MOST = 1024, SHOWN = 10 };

static struct {
  const char *graph, *labels, *save;
  const char *inputs[MOST], *files[MOST], *outputs[MOST], *inits[MOST];
  int input_count, output_count, init_count, threads, repeat, benchmark, is_model;
} options;

static TF_Status* status;

static void check(const char* doing) {
  if (TF_GetCode(status) != TF_OK) fail(1, "%s: %s", doing, TF_Message(status));
}

static FILE* open_file(const char* path, const char* mode) {
  FILE* file = fopen(path, mode);
  if (!file) fail(2, "%s: %s", path, strerror(errno));
  return file;
}

static char* read_file(const char* path, size_t* size) {
  FILE* file = open_file(path, "rb");
  char* data = NULL;
  size_t room = 1 << 15;
  for (*size = 0; !data || *size == room; *size += fread(data + *size, 1, room - *size, file)) {
    if (!(data = realloc(data, (room *= 2) + 1))) fail(2, "%s does not fit in memory", path);
  }
  if (ferror(file)) fail(2, "%s: %s", path, strerror(errno));
  fclose(file);
  data[*size] = 0;
  return data;
}

/* The file's lines, which may end in CRLF and follow a byte order mark. */
static char** read_lines(const char* path, int* count) {
  size_t size;
  char* text = read_file(path, &size);
  char** lines = malloc((size + 1) * sizeof *lines);
  if (!strncmp(text, "\xef\xbb\xbf", 3)) text += 3;
  for (*count = 0; *text;) {
    char* line = lines[(*count)++] = text;
    const size_t length = strcspn(line, "\r\n");
    text += length + (line[length] == '\r');
    text += *text == '\n';
    line[length] = 0;
  }
  return lines;
}

static const char* within(const char* folder, const char* name) {
  char* path = malloc(strlen(folder) + strlen(name) + 1);
  return strcat(strcpy(path, folder), name);
}

static int count_of(const char* flag, const char* text) {
  char* end;
  const long count = strtol(text, &end, 10);
  if (*end || count < 1 || count > 1000000) fail(2, "%s takes a whole number above 0, not \"%s\"", flag, text);
  return count;
}

/* Paths are taken from `folder`. */
static void parse(char** words, int count, const char* folder) {
  for (int i = 0, bare = 0; i < count; i++) {
    const char* flag = words[i];
    if (strncmp(flag, "--", 2)) {
      if (bare == options.input_count) fail(2, "the model takes %d input files\n%s", bare, USAGE);
      options.files[bare++] = flag;
      continue;
    }
    if (i + 1 + !strcmp(flag, "--input") >= count) fail(2, "%s lacks its value\n%s", flag, USAGE);
    if (options.input_count == MOST || options.output_count == MOST || options.init_count == MOST) {
      fail(2, "more than %d tensors are named", MOST);
    }
    const char* value = words[++i];
    if (!strcmp(flag, "--graph")) options.graph = within(folder, value);
    else if (!strcmp(flag, "--model")) options.graph = within(folder, value), options.is_model = 1;
    else if (!strcmp(flag, "--labels")) options.labels = within(folder, value);
    else if (!strcmp(flag, "--save")) options.save = value;
    else if (!strcmp(flag, "--output")) options.outputs[options.output_count++] = value;
    else if (!strcmp(flag, "--init")) options.inits[options.init_count++] = value;
    else if (!strcmp(flag, "--threads")) options.threads = count_of(flag, value);
    else if (!strcmp(flag, "--repeat")) options.repeat = count_of(flag, value);
    else if (!strcmp(flag, "--benchmark")) options.benchmark = count_of(flag, value);
    else if (!strcmp(flag, "--input")) {
      options.inputs[options.input_count] = value;
      options.files[options.input_count++] = within(folder, words[++i]);
    } else fail(2, "there is no option %s\n%s", flag, USAGE);
  }
}

static void parse_defaults(void) {
  static char folder[4096];
  if (readlink("/proc/self/exe", folder, sizeof folder - 1) > 0) strrchr(folder, '/')[1] = 0;
  const char* path = within(folder, "demo.args");
  if (access(path, F_OK)) fail(2, "name a graph\n%s", USAGE);
  int count;
  char** words = read_lines(path, &count);
  parse(words, count, folder);
}

static TF_Output find(TF_Graph* graph, const char* tensor) {
  char *name = strdup(tensor), *colon = strrchr(name, ':');
  if (colon) *colon = 0;
  const TF_Output found = {TF_GraphOperationByName(graph, name), colon ? atoi(colon + 1) : 0};
  if (!found.oper || found.index < 0 || (found.index && found.index >= TF_OperationNumOutputs(found.oper))) {
    fail(2, "%s has no tensor %s", options.graph, tensor);
  }
  free(name);
  return found;
}

static TF_Session* open_session(TF_Graph* graph) {
  TF_Buffer bytes = {0};
  bytes.data = read_file(options.graph, &bytes.length);
  TF_GraphImportGraphDef(graph, &bytes, TF_NewImportGraphDefOptions(), status);
  check(options.graph);
  free((void*)bytes.data);
  TF_SessionOptions* session_options = TF_NewSessionOptions();
  if (options.threads) {
    /* A serialized ConfigProto: field 2 is the threads within an op, and field 5 those across ops. */
    const unsigned char threads = options.threads < 127 ? options.threads : 127;
    const unsigned char config[] = {2 << 3, threads, 5 << 3, threads};
    TF_SetConfig(session_options, config, sizeof config, status);
    check("--threads");
  }
  TF_Session* session = TF_NewSession(graph, session_options, status);
  check("starting a session");
  for (int i = 0; i < options.init_count; i++) {
    const TF_Operation* op = find(graph, options.inits[i]).oper;
    TF_SessionRun(session, NULL, NULL, NULL, 0, NULL, NULL, 0, &op, 1, NULL, status);
    check(options.inits[i]);
  }
  return session;
}

/* The best label of each row, when the rows have a score for each label. */
static int print_labels(const TF_Tensor* scores, char** labels, int count) {
  const int rank = TF_NumDims(scores);
  const int64_t size = TF_TensorElementCount(scores);
  double score, top;
  if (!count || !rank || !size || TF_Dim(scores, rank - 1) != count || !npy_number(scores, 0, &score)) return 0;
  for (int64_t row = 0; row < size; row += count) {
    int best = 0;
    for (int i = 0; i < count; i++) {
      npy_number(scores, row + i, &score);
      if (!i || score > top) best = i, top = score;
    }
    printf("%s (%.4f)\n", labels[best], top);
  }
  return 1;
}

static void print_values(const char* name, const TF_Tensor* tensor) {
  printf("%s [", name);
  for (int d = 0; d < TF_NumDims(tensor); d++) printf(d ? ", %lld" : "%lld", (long long)TF_Dim(tensor, d));
  printf("]");
  for (int64_t i = 0; i < TF_TensorElementCount(tensor) && i <= SHOWN; i++) {
    double value;
    if (i < SHOWN && TF_TensorType(tensor) == TF_STRING) {
      const TF_TString* text = (const TF_TString*)TF_TensorData(tensor) + i;
      printf(" \"%.*s\"", (int)TF_StringGetSize(text), TF_StringGetDataPointer(text));
    } else if (i < SHOWN && npy_number(tensor, i, &value)) {
      printf(" %.6g", value);
    } else {
      printf(" ...");
      break;
    }
  }
  printf("\n");
}

static double milliseconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static TF_Session* session;
static TF_Output inputs[MOST], outputs[MOST];
static TF_Tensor *fed[MOST], *fetched[MOST];

static void infer(void) {
  if (options.is_model) {
    model_run(options.inputs, fed, options.input_count, options.outputs, fetched, options.output_count);
    return;
  }
  TF_SessionRun(session, NULL, inputs, fed, options.input_count, outputs, fetched, options.output_count, NULL, 0, NULL, status);
  check("running the graph");
}

static void infer_and_discard(void) {
  infer();
  for (int i = 0; i < options.output_count; i++) TF_DeleteTensor(fetched[i]);
}

int main(int argc, char** argv) {
  int has_graph = 0;
  for (int i = 1; i < argc; i++) {
    if (!strcmp(argv[i], "--help") || !strcmp(argv[i], "-h")) return fputs(USAGE, stdout) < 0;
    has_graph |= !strcmp(argv[i], "--graph") || !strcmp(argv[i], "--model");
  }
  if (!has_graph) parse_defaults();
  parse(argv + 1, argc - 1, "");
  if (!options.graph || !options.output_count) fail(2, "name a graph and an output\n%s", USAGE);
  int label_count = 0;
  char** labels = options.labels ? read_lines(options.labels, &label_count) : NULL;

  setenv("TF_CPP_MIN_LOG_LEVEL", "1", 0);
  status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  if (options.is_model && options.init_count) fail(2, "--init needs --graph");
  if (options.is_model) model_open(options.graph, options.threads);
  else session = open_session(graph);
  static FILE* files[MOST];
  static TF_DataType dtypes[MOST];
  for (int i = 0; i < options.input_count; i++) {
    if (session) inputs[i] = find(graph, options.inputs[i]);
    dtypes[i] = session ? TF_OperationOutputType(inputs[i]) : model_input_type(options.inputs[i]);
    files[i] = open_file(options.files[i], "rb");
  }
  for (int i = 0; session && i < options.output_count; i++) outputs[i] = find(graph, options.outputs[i]);
  FILE* saved = options.save ? open_file(options.save, "wb") : NULL;

  for (int run = 0; !run || options.input_count; run++) {
    for (int i = 0; i < options.input_count; i++) {
      fed[i] = npy_read(files[i], options.files[i], dtypes[i]);
      if (!fed[i] && (i || !run)) fail(2, "%s has no array for run %d", options.files[i], run + 1);
      if (!fed[i]) goto finished;
    }
    double wall = 0, cpu = 0;
    for (int again = 0; again <= options.repeat; again++) {
      if (again == 1) wall = milliseconds(CLOCK_MONOTONIC), cpu = milliseconds(CLOCK_PROCESS_CPUTIME_ID);
      infer();
      for (int i = 0; i < options.output_count; i++) {
        if (!again && saved) npy_write(saved, fetched[i]);
        else if (!again && !print_labels(fetched[i], labels, label_count)) print_values(options.outputs[i], fetched[i]);
        TF_DeleteTensor(fetched[i]);
      }
    }
    if (options.repeat) {
      printf("%.3f ms a run, %.3f ms of CPU\n", (milliseconds(CLOCK_MONOTONIC) - wall) / options.repeat,
             (milliseconds(CLOCK_PROCESS_CPUTIME_ID) - cpu) / options.repeat);
    }
    if (options.benchmark && !run) gpu_benchmark(infer_and_discard, options.benchmark);
    for (int i = 0; i < options.input_count; i++) TF_DeleteTensor(fed[i]);
  }
finished:
  gpu_report();
  if (saved && (ferror(saved) | fclose(saved))) fail(2, "%s: %s", options.save, strerror(errno));
  if (options.is_model) return model_close(), 0;
  TF_CloseSession(session, status);
  check("closing the session");
  TF_DeleteSession(session, status);
  return 0;
}
