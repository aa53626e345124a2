/* reel for C99, and for any language that can call C. docs/c.md is the manual.
 *
 * Errors: a function that can fail returns a reel_status. If it fails, it leaves a message for reel_last_error, and
 * sets the handles that it would have given to NULL.
 *
 * Pointers: none may be NULL, unless its comment says so or it is an array of no items. Each is borrowed for the call.
 *
 * Handles: each one that a function gives is the caller's to free, once, in any order and on any thread. Freeing NULL
 * does nothing.
 *
 * Threads: any number may read an object, or run a session, at once. A call that changes an object needs it to itself.
 */
#ifndef REEL_REEL_C_H
#define REEL_REEL_C_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming): these are C's conventions */

/* ---- Versions and errors ---- */

/* The minor number rises when something is added. The major one would rise if anything changed or went. */
#define REEL_ABI_MAJOR 1
#define REEL_ABI_MINOR 0
#define REEL_ABI_VERSION (REEL_ABI_MAJOR * 65536u + REEL_ABI_MINOR)

/* Later versions may add codes. Anything but REEL_OK is a failure. */
typedef int32_t reel_status;
enum {
  REEL_OK = 0,
  REEL_ERROR_ARGUMENT = 1, /* A null pointer, a handle of another kind, or arguments that fit no signature. */
  REEL_ERROR_VALUE = 2,    /* An unknown name, or a value that makes no sense. */
  REEL_ERROR_SHAPE = 3,
  REEL_ERROR_DTYPE = 4,
  REEL_ERROR_DEVICE = 5,
  REEL_ERROR_INDEX = 6,
  REEL_ERROR_GRADIENT = 7,
  REEL_ERROR_IO = 8,
  REEL_ERROR_MEMORY = 9,
  REEL_ERROR_NO_DATA = 10, /* A value or a size was needed from a graph's tensor. */
  REEL_ERROR_READ_ONLY = 11,
  REEL_ERROR_VERSION = 12,
  REEL_ERROR_OTHER = 13
};

/* The library's release, such as "0.1.0". */
const char* reel_version(void);
/* The REEL_ABI_VERSION that the library was built with. */
uint32_t reel_abi_version(void);
/* Given REEL_ABI_VERSION, succeeds if the library has all that this header declares. */
reel_status reel_check_version(uint32_t abi_version);

/* Why this thread's latest failed call failed, or "". The text lasts until the next one fails. */
const char* reel_last_error(void);
/* Such as "REEL_ERROR_SHAPE". Never NULL. */
const char* reel_status_name(reel_status status);

/* ---- Settings ---- */

/* Restarts every device's generator. */
reel_status reel_manual_seed(uint64_t seed);
/* How many threads a CPU kernel may use, in the whole process. */
reel_status reel_set_num_threads(int32_t count);
reel_status reel_num_threads(int32_t* count);
/* Whether this thread records ops for backward, as each does at first. */
reel_status reel_set_grad_enabled(int32_t enabled);
reel_status reel_is_grad_enabled(int32_t* enabled);
/* Waits for the work that has been queued on a device, such as "cuda". */
reel_status reel_synchronize(const char* device);

/* ---- Tensors ---- */

/* A handle to a tensor. */
typedef struct reel_tensor reel_tensor;

/* The most axes that a tensor can have. */
#define REEL_MAX_RANK 32

/* The type of a tensor's elements. */
typedef int32_t reel_dtype;
enum {
  REEL_BOOL = 1, /* One byte, 0 or 1. */
  REEL_UINT8 = 2,
  REEL_INT8 = 3,
  REEL_INT32 = 4,
  REEL_INT64 = 5,
  REEL_FLOAT16 = 6,
  REEL_BFLOAT16 = 7,
  REEL_FLOAT32 = 8,
  REEL_FLOAT64 = 9
};

/* The bits of a tensor's flags. */
enum { REEL_READ_ONLY = 1, REEL_CONTIGUOUS = 2, REEL_REQUIRES_GRAD = 4 };

/* Called once, on whichever thread lets go of the last tensor on some memory. It may free handles. */
typedef void (*reel_release_fn)(void* context);

/* A CPU tensor with a copy of values that lie in row-major order. */
reel_status reel_tensor_new(const void* values, reel_dtype dtype, const int64_t* shape, size_t ndim,
                            reel_tensor** tensor);

/* A tensor over the caller's CPU memory, with no copy. `data` is the first element, aligned for the dtype.
 * `strides` count elements, and may be negative, zero, or NULL for row-major order.
 * `flags` is 0, or REEL_READ_ONLY for memory that reel must not write to.
 * `release` and its `context` may be NULL. It is not called if this function fails. */
reel_status reel_tensor_wrap(const void* data, reel_dtype dtype, const int64_t* shape, const int64_t* strides,
                             size_t ndim, uint32_t flags, reel_release_fn release, void* context, reel_tensor** tensor);

/* Another handle to the same tensor. */
reel_status reel_tensor_share(const reel_tensor* tensor, reel_tensor** other);
/* Lets go of a handle. The memory goes with the last one. */
reel_status reel_tensor_free(reel_tensor* tensor);

/* Its dtype, the bits of its flags, and how many elements it has. */
reel_status reel_tensor_dtype(const reel_tensor* tensor, reel_dtype* dtype);
reel_status reel_tensor_flags(const reel_tensor* tensor, uint32_t* flags);
reel_status reel_tensor_numel(const reel_tensor* tensor, int64_t* count);
/* These set `*ndim`, and then fail if it is above `capacity`. A symbolic size of a graph's tensor is -1. */
reel_status reel_tensor_shape(const reel_tensor* tensor, int64_t* sizes, size_t capacity, size_t* ndim);
reel_status reel_tensor_strides(const reel_tensor* tensor, int64_t* strides, size_t capacity, size_t* ndim);
/* These write as snprintf does: what fits in `capacity` bytes with a NUL. `*length` is that of the whole text. */
reel_status reel_tensor_device(const reel_tensor* tensor, char* text, size_t capacity, size_t* length);
reel_status reel_tensor_to_string(const reel_tensor* tensor, char* text, size_t capacity, size_t* length);

/* Copies out all `count` values from any device, in row-major order and converted to `dtype`. */
reel_status reel_tensor_read(const reel_tensor* tensor, reel_dtype dtype, void* values, size_t count);
/* The address of a CPU tensor's first element; mind the strides. Backward does not notice writes through it. */
reel_status reel_tensor_data(const reel_tensor* tensor, const void** data);
reel_status reel_tensor_mutable_data(reel_tensor* tensor, void** data);

/* ---- DLPack, for CPU memory and with no copy ---- */

/* <dlpack/dlpack.h> defines these, but only code that looks inside them needs it. */
struct DLManagedTensorVersioned;
struct DLManagedTensor;

/* The receiver calls the result's deleter, once. Until then it keeps the memory alive. */
reel_status reel_to_dlpack(const reel_tensor* tensor, struct DLManagedTensorVersioned** managed);
/* On success reel owns `managed`, and will call its deleter. On failure it stays the caller's. */
reel_status reel_from_dlpack(struct DLManagedTensorVersioned* managed, reel_tensor** tensor);
/* The same for DLPack before 1.0, which cannot mark a tensor as read-only and so is refused those. */
reel_status reel_to_dlpack_legacy(const reel_tensor* tensor, struct DLManagedTensor** managed);
reel_status reel_from_dlpack_legacy(struct DLManagedTensor* managed, reel_tensor** tensor);

/* ---- Arguments of ops, and options ---- */

/* The kinds of a reel_arg. */
enum {
  REEL_ARG_NONE = 1,    /* Stands for a parameter's default. */
  REEL_ARG_BOOL = 2,    /* In `integer`. */
  REEL_ARG_INT = 3,     /* In `integer`. */
  REEL_ARG_DTYPE = 4,   /* In `integer`. */
  REEL_ARG_REAL = 5,    /* In `real`. */
  REEL_ARG_STRING = 6,  /* `pointer` is text that ends in a NUL. */
  REEL_ARG_TENSOR = 7,  /* `pointer` is the handle. */
  REEL_ARG_INTS = 8,    /* `pointer` leads to as many int64_t as `integer` says. */
  REEL_ARG_REALS = 9,   /* Likewise for doubles, */
  REEL_ARG_TENSORS = 10 /* and for handles. */
};

/* Its layout is fixed for good. Other languages fill it in as the functions below do. */
typedef struct reel_arg {
  const char* name; /* NULL for one that is given by position. Those come first. */
  int64_t kind;
  int64_t integer;
  double real;
  const void* pointer;
} reel_arg;

/* These make an argument of each kind. It borrows what it points to. */
static inline reel_arg reel_make_arg(int64_t kind, int64_t integer, double real, const void* pointer) {
  const reel_arg arg = {NULL, kind, integer, real, pointer};
  return arg;
}
static inline reel_arg reel_none_arg(void) { return reel_make_arg(REEL_ARG_NONE, 0, 0, NULL); }
static inline reel_arg reel_bool_arg(int value) { return reel_make_arg(REEL_ARG_BOOL, value != 0, 0, NULL); }
static inline reel_arg reel_int_arg(int64_t value) { return reel_make_arg(REEL_ARG_INT, value, 0, NULL); }
static inline reel_arg reel_dtype_arg(reel_dtype value) { return reel_make_arg(REEL_ARG_DTYPE, value, 0, NULL); }
static inline reel_arg reel_real_arg(double value) { return reel_make_arg(REEL_ARG_REAL, 0, value, NULL); }
static inline reel_arg reel_string_arg(const char* text) { return reel_make_arg(REEL_ARG_STRING, 0, 0, text); }
static inline reel_arg reel_tensor_arg(const reel_tensor* x) { return reel_make_arg(REEL_ARG_TENSOR, 0, 0, x); }
static inline reel_arg reel_ints_arg(const int64_t* values, size_t count) {
  return reel_make_arg(REEL_ARG_INTS, (int64_t)count, 0, values);
}
static inline reel_arg reel_reals_arg(const double* values, size_t count) {
  return reel_make_arg(REEL_ARG_REALS, (int64_t)count, 0, values);
}
static inline reel_arg reel_tensors_arg(reel_tensor* const* tensors, size_t count) {
  return reel_make_arg(REEL_ARG_TENSORS, (int64_t)count, 0, tensors);
}
/* The same argument, given by name. */
static inline reel_arg reel_named(const char* name, reel_arg arg) {
  arg.name = name;
  return arg;
}

#ifndef __cplusplus
/* An array that lasts to the end of the enclosing block, and its length: two arguments of a function. */
#define REEL_LIST(type, ...) (const type[]){__VA_ARGS__}, sizeof((const type[]){__VA_ARGS__}) / sizeof(type)
#define REEL_ARGS(...) REEL_LIST(reel_arg, __VA_ARGS__)
#define REEL_INTS(...) REEL_LIST(int64_t, __VA_ARGS__)
#endif

/* ---- Ops by name ---- */

/* Runs the function of that name in C++ which has one result:
 *
 *   reel_call("sum", REEL_ARGS(reel_tensor_arg(x), reel_named("axes", reel_int_arg(1))), &row_sums);
 *
 * One whose name ends in an underscore changes its first argument, and for it `result` may be NULL. */
reel_status reel_call(const char* op, const reel_arg* args, size_t arg_count, reel_tensor** result);
/* The same for any number of results. It sets `*count`, and then fails if that is above `capacity`. By then the op
 * has run, with its effects: it may have drawn random numbers, or freed saved values. */
reel_status reel_call_all(const char* op, const reel_arg* args, size_t arg_count, reel_tensor** results,
                          size_t capacity, size_t* count);

/* The ops are numbered from 0, in an order that may change between releases. Their texts last for good. */
reel_status reel_op_count(size_t* count);
reel_status reel_op_name(size_t index, const char** name);
/* A line for each overload, such as "softmax(x: tensor, axis: int = -1) -> tensor". */
reel_status reel_op_signature(const char* op, const char** signature);

/* ---- Gradients ---- */

/* Adds to the gradient of each leaf that `output` depends on. The options are "upstream", a tensor that is needed
 * unless `output` has one element, and "retain_graph". */
reel_status reel_backward(const reel_tensor* output, const reel_arg* options, size_t option_count);
/* A leaf's gradient, or NULL if it has none. */
reel_status reel_tensor_grad(const reel_tensor* leaf, reel_tensor** gradient);
/* Drops that gradient. */
reel_status reel_tensor_clear_grad(reel_tensor* leaf);

/* ---- Named tensors, and files of weights ---- */

/* Tensors by name, in the order of adding. */
typedef struct reel_dict reel_dict;

reel_status reel_dict_new(reel_dict** dict);
reel_status reel_dict_free(reel_dict* dict);
/* Adds a tensor, or replaces the one of that name. Its memory is shared. */
reel_status reel_dict_set(reel_dict* dict, const char* name, const reel_tensor* tensor);
/* A handle to the tensor of that name. */
reel_status reel_dict_get(const reel_dict* dict, const char* name, reel_tensor** tensor);
/* How many tensors it has. */
reel_status reel_dict_size(const reel_dict* dict, size_t* count);
/* In the order of adding. The text lasts until the dict is changed or freed. */
reel_status reel_dict_name(const reel_dict* dict, size_t index, const char** name);

/* `path` never holds half a file. */
reel_status reel_save_safetensors(const char* path, const reel_dict* dict);
/* The file's tensors, on the CPU. */
reel_status reel_load_safetensors(const char* path, reel_dict** dict);

/* ---- Optimizers ---- */

/* Updates parameters from their gradients. */
typedef struct reel_optimizer reel_optimizer;

/* `name` is "SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Muon" or "LBFGS". The options are named as in C++. */
reel_status reel_optimizer_new(const char* name, reel_tensor* const* parameters, size_t parameter_count,
                               const reel_arg* options, size_t option_count, reel_optimizer** optimizer);
reel_status reel_optimizer_free(reel_optimizer* optimizer);

/* Clears the parameters' gradients. */
reel_status reel_optimizer_zero_grad(reel_optimizer* optimizer);
/* Updates, in place, each parameter that has a gradient. */
reel_status reel_optimizer_step(reel_optimizer* optimizer);

/* Clears the gradients, runs backward, and gives a handle to the loss, which reel frees whatever the status.
 * A status other than REEL_OK ends the step with that status. */
typedef reel_status (*reel_closure_fn)(void* context, reel_tensor** loss);
/* Calls `closure` and steps. LBFGS steps only so, and calls it many times. `context` may be NULL. */
reel_status reel_optimizer_step_with(reel_optimizer* optimizer, reel_closure_fn closure, void* context,
                                     reel_tensor** first_loss);

/* Gives some parameters options of their own. All others are in group 0. */
reel_status reel_optimizer_add_group(reel_optimizer* optimizer, reel_tensor* const* parameters, size_t parameter_count,
                                     const reel_arg* options, size_t option_count, int32_t* group);
/* For "lr" and every other option. A bool is 0 or 1. */
reel_status reel_optimizer_option(const reel_optimizer* optimizer, int32_t group, const char* name, double* value);
reel_status reel_optimizer_set_option(reel_optimizer* optimizer, int32_t group, const char* name, double value);

/* The rates and the moments, which are shared and not copied. */
reel_status reel_optimizer_state_dict(reel_optimizer* optimizer, reel_dict** state);
/* Copies them in. Any difference in names or shapes is an error that changes nothing. */
reel_status reel_optimizer_load_state_dict(reel_optimizer* optimizer, const reel_dict* state);

/* ---- Graphs and sessions ---- */

/* A computation with its weights, and what runs one. */
typedef struct reel_graph reel_graph;
typedef struct reel_session reel_session;

/* A graph file, as C++'s `io::save_graph` writes it. */
reel_status reel_load_graph(const char* path, reel_graph** graph);
reel_status reel_save_graph(const char* path, const reel_graph* graph);
reel_status reel_graph_free(reel_graph* graph);

/* To build a graph, call ops on its inputs, which have no values, and name the outputs. */
reel_status reel_graph_new(reel_graph** graph);
/* A named axis takes any size, and its entry in `shape` is ignored. `axis_names` or any entry may be NULL. */
reel_status reel_graph_add_input(reel_graph* graph, const char* name, reel_dtype dtype, const int64_t* shape,
                                 const char* const* axis_names, size_t ndim, reel_tensor** input);
/* The graph takes a copy of the weights that `value` depends on. */
reel_status reel_graph_add_output(reel_graph* graph, const char* name, const reel_tensor* value);

/* The options are "device", "max_plans" and "optimize". The session does not need the graph afterwards. */
reel_status reel_session_new(const reel_graph* graph, const reel_arg* options, size_t option_count,
                             reel_session** session);
reel_status reel_session_free(reel_session* session);

/* An input or an output. It belongs to the session, and later versions may add fields at its end. */
typedef struct reel_port {
  const char* name;
  const int64_t* shape;          /* -1 where the size varies. */
  const char* const* axis_names; /* There, a name or an expression such as "2*batch"; elsewhere NULL. */
  size_t ndim;
  reel_dtype dtype;
} reel_port;

/* How many inputs and outputs there are, and each by its number from 0. */
reel_status reel_session_port_counts(const reel_session* session, size_t* input_count, size_t* output_count);
reel_status reel_session_input(const reel_session* session, size_t index, const reel_port** port);
reel_status reel_session_output(const reel_session* session, size_t index, const reel_port** port);

/* Takes a tensor for each input and gives a new one for each output, in the ports' order. */
reel_status reel_session_run(const reel_session* session, reel_tensor* const* inputs, size_t input_count,
                             reel_tensor** outputs, size_t output_count);
/* Writes into the caller's outputs. If they are contiguous, on the session's device and apart from the inputs, this
 * allocates nothing once the thread has run inputs of these shapes and strides. */
reel_status reel_session_run_into(const reel_session* session, reel_tensor* const* inputs, size_t input_count,
                                  reel_tensor* const* outputs, size_t output_count);

/* NOLINTEND(readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif
