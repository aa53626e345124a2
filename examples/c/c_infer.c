/* Low-latency inference in C99. Once it has begun, a run reads and writes the program's own arrays, and allocates
 * nothing. */
#include <reel/reel_c.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "check.h"

static const char usage[] =
    "Usage: c_infer GRAPH [VALUE...]\n\n"
    "Runs a saved graph, such as c_train's, on one sample of the given values or of zeros, and times it.\n"
    "The graph has one input and one output, both float32.\n";

typedef struct {
  float* values;
  size_t count;
  reel_tensor* tensor; /* over the values */
} Array;

static void require(int condition, const char* problem) {
  if (condition) return;
  fprintf(stderr, "c_infer: %s\n", problem);
  exit(EXIT_FAILURE); /* NOLINT(concurrency-mt-unsafe): there is one thread */
}

/* Zeros, which reel hands to `free` when the tensor goes. */
static Array new_array(const int64_t* shape, size_t ndim) {
  Array array = {NULL, 1, NULL};
  for (size_t axis = 0; axis < ndim; ++axis) array.count *= (size_t)shape[axis];
  array.values = calloc(array.count + 1, sizeof(float));
  require(array.values != NULL, "out of memory");
  check(reel_tensor_wrap(array.values, REEL_FLOAT32, shape, NULL, ndim, 0, free, array.values, &array.tensor));
  return array;
}

static reel_session* load(const char* path) {
  reel_graph* graph;
  reel_session* session;
  check(reel_load_graph(path, &graph));
  check(reel_session_new(graph, NULL, 0, &session));
  reel_graph_free(graph);
  return session;
}

/* One sample: each axis that may have any size gets 1. */
static Array new_input(const reel_port* port, char** texts, size_t text_count) {
  int64_t shape[REEL_MAX_RANK];
  for (size_t axis = 0; axis < port->ndim; ++axis) shape[axis] = port->shape[axis] < 0 ? 1 : port->shape[axis];
  const Array input = new_array(shape, port->ndim);
  require(text_count == 0 || text_count == input.count, "give a value for each element of one sample, or none");
  for (size_t i = 0; i < text_count; ++i) {
    char* end;
    input.values[i] = strtof(texts[i], &end);
    require(end != texts[i] && *end == '\0', "a value is not a number");
  }
  return input;
}

/* The first run makes a plan for the input's shape, and shows the output's. */
static Array new_output(const reel_session* session, const Array* input) {
  reel_tensor* first;
  int64_t shape[REEL_MAX_RANK];
  size_t ndim;
  check(reel_session_run(session, &input->tensor, 1, &first, 1));
  check(reel_tensor_shape(first, shape, REEL_MAX_RANK, &ndim));
  reel_tensor_free(first);
  return new_array(shape, ndim);
}

int main(int argc, char** argv) {
  if (argc < 2 || argv[1][0] == '-') {
    const int asked = argc == 2 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0);
    fputs(usage, asked ? stdout : stderr);
    return asked ? 0 : 2;
  }
  check(reel_check_version(REEL_ABI_VERSION));
  check(reel_set_num_threads(1)); /* one sample is too little to share out */

  reel_session* session = load(argv[1]);
  const reel_port *input_port, *output_port;
  check(reel_session_input(session, 0, &input_port));
  check(reel_session_output(session, 0, &output_port));
  const Array input = new_input(input_port, argv + 2, (size_t)argc - 2);
  const Array output = new_output(session, &input);

  /* A server would write each request into input.values here. The batches grow until one is long enough to time. */
  long runs = 0;
  double seconds = 0;
  while (seconds < 0.05) {
    runs = 2 * runs + 1;
    const clock_t start = clock();
    for (long run = 0; run < runs; ++run) check(reel_session_run_into(session, &input.tensor, 1, &output.tensor, 1));
    seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
  }

  printf("%s:", output_port->name);
  for (size_t i = 0; i < output.count; ++i) printf(" %.3f", output.values[i]);
  printf("\n%.2f microseconds a run, over %ld runs\n", 1e6 * seconds / (double)runs, runs);

  reel_tensor_free(output.tensor);
  reel_tensor_free(input.tensor);
  reel_session_free(session);
  return 0;
}
