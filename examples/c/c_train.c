/* A training loop in C99: a small network learns in which of three rings a point lies. */
#include <reel/reel_c.h>
#include <stdio.h>
#include <string.h>

#include "check.h"

#define SIDE 12 /* of the grid of points */
#define POINTS (SIDE * SIDE)
#define HIDDEN 16
#define RINGS 3
#define STEPS 300

static const char usage[] =
    "Usage: c_train [GRAPH]\n\n"
    "Teaches a small network in which of three rings a point lies.\n"
    "Given a path, it saves the network there for c_infer.\n";

static reel_tensor* call(const char* op, const reel_arg* args, size_t arg_count) {
  reel_tensor* result;
  check(reel_call(op, args, arg_count, &result));
  return result;
}

static float number_in(const reel_tensor* tensor) {
  float value;
  check(reel_tensor_read(tensor, REEL_FLOAT32, &value, 1));
  return value;
}

static reel_tensor* new_parameter(const int64_t* shape, size_t ndim) {
  return call("uniform", REEL_ARGS(reel_real_arg(-0.5), reel_real_arg(0.5), reel_ints_arg(shape, ndim),
                                   reel_named("requires_grad", reel_bool_arg(1))));
}

/* The logits. Freeing a handle never harms a later backward: the tape keeps what it needs. */
static reel_tensor* forward(reel_tensor* const* weights, const reel_tensor* x) {
  reel_tensor* hidden =
      call("linear", REEL_ARGS(reel_tensor_arg(x), reel_tensor_arg(weights[0]), reel_tensor_arg(weights[1]),
                               reel_named("activation", reel_string_arg("relu"))));
  reel_tensor* logits =
      call("linear", REEL_ARGS(reel_tensor_arg(hidden), reel_tensor_arg(weights[2]), reel_tensor_arg(weights[3])));
  reel_tensor_free(hidden);
  return logits;
}

static void train(reel_tensor* const* weights, const reel_tensor* x, const reel_tensor* y) {
  reel_optimizer* adam;
  check(reel_optimizer_new("Adam", weights, 4, REEL_ARGS(reel_named("lr", reel_real_arg(0.05))), &adam));
  for (int step = 1; step <= STEPS; ++step) {
    reel_tensor* logits = forward(weights, x);
    reel_tensor* loss = call("cross_entropy", REEL_ARGS(reel_tensor_arg(logits), reel_tensor_arg(y)));
    check(reel_optimizer_zero_grad(adam));
    check(reel_backward(loss, NULL, 0));
    check(reel_optimizer_step(adam));
    if (step == 1 || step % 100 == 0) printf("step %3d: loss %.4f\n", step, number_in(loss));
    reel_tensor_free(loss);
    reel_tensor_free(logits);
  }
  reel_optimizer_free(adam);
}

static int count_right(reel_tensor* const* weights, const reel_tensor* x, const int64_t* rings) {
  reel_tensor* logits = forward(weights, x);
  reel_tensor* best = call("argmax", REEL_ARGS(reel_tensor_arg(logits), reel_named("axis", reel_int_arg(1))));
  int64_t guesses[POINTS];
  check(reel_tensor_read(best, REEL_INT64, guesses, POINTS));
  reel_tensor_free(best);
  reel_tensor_free(logits);
  int right = 0;
  for (int i = 0; i < POINTS; ++i) right += guesses[i] == rings[i];
  return right;
}

/* The same calls, on an input without values, build a graph. */
static void save(reel_tensor* const* weights, const char* path) {
  const int64_t shape[] = {0, 2};
  const char* const axis_names[] = {"batch", NULL};
  reel_graph* graph;
  reel_tensor* points;
  check(reel_graph_new(&graph));
  check(reel_graph_add_input(graph, "points", REEL_FLOAT32, shape, axis_names, 2, &points));
  reel_tensor* logits = forward(weights, points);
  reel_tensor* probabilities = call("softmax", REEL_ARGS(reel_tensor_arg(logits)));
  check(reel_graph_add_output(graph, "probabilities", probabilities));
  check(reel_save_graph(path, graph));
  reel_tensor_free(probabilities);
  reel_tensor_free(logits);
  reel_tensor_free(points);
  reel_graph_free(graph);
}

int main(int argc, char** argv) {
  if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
    const int asked = strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0;
    fputs(usage, asked ? stdout : stderr);
    return asked ? 0 : 2;
  }
  check(reel_check_version(REEL_ABI_VERSION));

  float points[POINTS][2];
  int64_t rings[POINTS];
  for (int i = 0; i < POINTS; ++i) {
    const int row = i / SIDE;
    const float x = points[i][0] = 2.0f * (i % SIDE) / (SIDE - 1) - 1;
    const float y = points[i][1] = 2.0f * row / (SIDE - 1) - 1;
    rings[i] = (x * x + y * y > 0.3f) + (x * x + y * y > 0.9f);
  }

  /* These two use the arrays in place. */
  reel_tensor *x, *y;
  check(reel_tensor_wrap(points, REEL_FLOAT32, (int64_t[]){POINTS, 2}, NULL, 2, REEL_READ_ONLY, NULL, NULL, &x));
  check(reel_tensor_wrap(rings, REEL_INT64, (int64_t[]){POINTS}, NULL, 1, REEL_READ_ONLY, NULL, NULL, &y));

  reel_tensor* weights[4];
  weights[0] = new_parameter(REEL_INTS(HIDDEN, 2));
  weights[1] = new_parameter(REEL_INTS(HIDDEN));
  weights[2] = new_parameter(REEL_INTS(RINGS, HIDDEN));
  weights[3] = new_parameter(REEL_INTS(RINGS));
  train(weights, x, y);

  check(reel_set_grad_enabled(0));
  printf("%d of %d points are right\n", count_right(weights, x, rings), POINTS);
  if (argc == 2) save(weights, argv[1]);

  for (int i = 0; i < 4; ++i) reel_tensor_free(weights[i]);
  reel_tensor_free(y);
  reel_tensor_free(x);
  return 0;
}
