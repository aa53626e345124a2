// Every function, with each pointer null in turn and each handle of each other kind; errors, versions and threads.
#include <reel/graph/graph.h>
#include <reel/io/graph_file.h>
#include <reel/runtime/custom_op.h>

#include <barrier>
#include <fstream>
#include <set>
#include <thread>
#include <tuple>

#include "tests/capi/helpers.h"

namespace reel::test {
namespace {

template <class T, class... Kinds>
constexpr bool kIsOneOf = (std::is_same_v<std::remove_const_t<T>, Kinds> || ...);
template <class T>
constexpr bool kIsHandle = kIsOneOf<T, reel_tensor, reel_dict, reel_optimizer, reel_graph, reel_session>;

class Boundary : public testing::Test, public Caller {
 protected:
  void SetUp() override {
    graph::Graph doubling;
    doubling.output("y", doubling.input("x", {2}) * 2);
    io::save_graph(graph_path, doubling);
    ASSERT_TRUE(succeeds(reel_load_graph(graph_path.c_str(), &graph)));
    ASSERT_TRUE(succeeds(reel_session_new(graph, nullptr, 0, &session)));
    ASSERT_TRUE(succeeds(reel_optimizer_new("SGD", &leaf, 1, nullptr, 0, &optimizer)));
    ASSERT_TRUE(succeeds(reel_dict_new(&dict)));
  }

  void TearDown() override {
    reel_dict_free(dict);
    reel_optimizer_free(optimizer);
    reel_session_free(session);
    reel_graph_free(graph);
  }

  // Spoils each argument in turn, and then makes the call as it is. `may_be_null` has the bits of those positions.
  template <class... Parameters>
  void probe(const std::string& name, reel_status (*function)(Parameters...), unsigned may_be_null,
             std::type_identity_t<Parameters>... good) {
    SCOPED_TRACE(name);
    probed.insert(name);
    std::tuple<Parameters...> arguments(good...);
    const std::function<reel_status()> run = [&] { return std::apply(function, arguments); };
    unsigned position = 0;
    std::apply([&](auto&... each) { (spoil(name, each, (may_be_null >> position++ & 1) != 0, run), ...); }, arguments);
    EXPECT_TRUE(succeeds(run()));
  }

  template <class T>
  void spoil(const std::string& name, T& argument, bool may_be_null, const std::function<reel_status()>& run) {
    if constexpr (std::is_pointer_v<T>) {
      using Pointee = std::remove_pointer_t<T>;
      const T good = std::exchange(argument, nullptr);
      EXPECT_TRUE(may_be_null || fails(run(), REEL_ERROR_ARGUMENT, {name + ": ", "NULL"})) << reel_last_error();
      if constexpr (kIsHandle<Pointee> || kIsOneOf<Pointee, DLManagedTensor, DLManagedTensorVersioned>) {
        for (void* other : impostors<Pointee>()) {
          argument = static_cast<T>(other);
          EXPECT_TRUE(fails(run(), REEL_ERROR_ARGUMENT, {name + ": ", "must"}));
        }
      } else if constexpr (std::is_same_v<T, reel_tensor* const*>) {
        std::vector<void*> items = impostors<reel_tensor>();
        items.push_back(nullptr);
        for (void* other : items) {
          auto* const item = static_cast<reel_tensor*>(other);
          argument = &item;
          EXPECT_TRUE(fails(run(), REEL_ERROR_ARGUMENT));
        }
      } else if constexpr (std::is_same_v<T, const reel_arg*>) {
        for (const reel_arg& bad : {reel_arg{}, reel_named(good->name, reel_make_arg(99, 0, 0, nullptr)),
                                    reel_named(good->name, reel_ints_arg(nullptr, 0))}) {
          argument = &bad;
          EXPECT_TRUE(fails(run(), REEL_ERROR_ARGUMENT));
        }
      }
      argument = good;
    }
  }

  template <class Kind>
  std::vector<void*> impostors() {
    std::vector<void*> all;
    if (!kIsOneOf<Kind, reel_tensor>) all.push_back(x);
    if (!kIsOneOf<Kind, reel_dict>) all.push_back(dict);
    if (!kIsOneOf<Kind, reel_optimizer>) all.push_back(optimizer);
    if (!kIsOneOf<Kind, reel_graph>) all.push_back(graph);
    if (!kIsOneOf<Kind, reel_session>) all.push_back(session);
    if (kIsHandle<Kind>) all.push_back(floats);
    return all;
  }

  TemporaryFolder folder;
  std::string graph_path = folder / "doubling.graph";
  float floats[2] = {1, 2};
  reel_tensor* x = handle(ones({2}));
  reel_tensor* leaf = handle(ones({2}, {.requires_grad = true}));
  reel_dict* dict = nullptr;
  reel_optimizer* optimizer = nullptr;
  reel_graph* graph = nullptr;
  reel_session* session = nullptr;
  std::set<std::string> probed;
};

#define PROBE(function, ...) probe(#function, function, 0, __VA_ARGS__)
#define PROBE_BUT(may_be_null, function, ...) probe(#function, function, may_be_null, __VA_ARGS__)

TEST_F(Boundary, EveryFunctionRefusesANullOrWrongTypedArgument) {
  const std::int64_t shape[] = {2};
  const char* const axis_names[] = {"batch"};
  const std::string weights_path = folder / "weights.safetensors";
  std::int32_t small = 0;
  std::uint32_t flags = 0;
  std::int64_t large = 0;
  std::size_t size = 0;
  double real = 0;
  char text[8];
  const char* name = nullptr;
  const void* data = nullptr;
  void* writable = nullptr;
  const reel_port* port = nullptr;
  std::deque<reel_tensor*> tensors;
  const auto out = [&] { return &tensors.emplace_back(); };

  PROBE(reel_check_version, REEL_ABI_VERSION);
  PROBE(reel_manual_seed, 0);
  PROBE(reel_num_threads, &small);
  PROBE(reel_set_num_threads, small);
  PROBE(reel_is_grad_enabled, &small);
  PROBE(reel_set_grad_enabled, small);
  PROBE(reel_synchronize, "cpu");

  PROBE(reel_tensor_new, floats, REEL_FLOAT32, shape, 1, out());
  PROBE_BUT(bit(3) | bit(6) | bit(7), reel_tensor_wrap, floats, REEL_FLOAT32, shape, nullptr, 1, 0, nullptr, nullptr,
            out());
  reel_tensor* shared = nullptr;
  PROBE(reel_tensor_share, x, &shared);
  PROBE_BUT(bit(0), reel_tensor_free, shared);
  PROBE(reel_tensor_dtype, x, &small);
  PROBE(reel_tensor_flags, x, &flags);
  PROBE(reel_tensor_numel, x, &large);
  PROBE(reel_tensor_shape, x, &large, 1, &size);
  PROBE(reel_tensor_strides, x, &large, 1, &size);
  PROBE(reel_tensor_device, x, text, sizeof text, &size);
  PROBE(reel_tensor_to_string, x, text, sizeof text, &size);
  PROBE(reel_tensor_read, x, REEL_FLOAT32, floats, 2);
  PROBE(reel_tensor_data, x, &data);
  PROBE(reel_tensor_mutable_data, x, &writable);

  DLManagedTensorVersioned* versioned = nullptr;
  DLManagedTensor* legacy = nullptr;
  PROBE(reel_to_dlpack, x, &versioned);
  PROBE(reel_from_dlpack, versioned, out());
  PROBE(reel_to_dlpack_legacy, x, &legacy);
  PROBE(reel_from_dlpack_legacy, legacy, out());

  const reel_arg input = reel_tensor_arg(leaf);
  PROBE(reel_call, "sum", &input, 1, out());
  const reel_arg retain = named("retain_graph", true);
  PROBE(reel_backward, tensors.back(), &retain, 1);
  PROBE(reel_call_all, "sum", &input, 1, out(), 1, &size);
  PROBE(reel_op_count, &size);
  PROBE(reel_op_name, 0, &name);
  PROBE(reel_op_signature, "sum", &name);
  PROBE(reel_tensor_grad, leaf, out());
  PROBE(reel_tensor_clear_grad, leaf);

  reel_dict* other_dict = nullptr;
  PROBE(reel_dict_new, &other_dict);
  PROBE_BUT(bit(0), reel_dict_free, other_dict);
  PROBE(reel_dict_set, dict, "x", x);
  PROBE(reel_dict_get, dict, "x", out());
  PROBE(reel_dict_size, dict, &size);
  PROBE(reel_dict_name, dict, 0, &name);
  PROBE(reel_save_safetensors, weights_path.c_str(), dict);
  PROBE(reel_load_safetensors, weights_path.c_str(), &other_dict);
  reel_dict_free(other_dict);

  const reel_arg rate = named("lr", 0.1);
  const auto closure = [](void* loss, reel_tensor** to) {
    return reel_tensor_share(static_cast<reel_tensor*>(loss), to);
  };
  reel_optimizer* other_optimizer = nullptr;
  PROBE(reel_optimizer_new, "Adam", &leaf, 1, &rate, 1, &other_optimizer);
  PROBE_BUT(bit(0), reel_optimizer_free, other_optimizer);
  PROBE(reel_optimizer_zero_grad, optimizer);
  PROBE(reel_optimizer_step, optimizer);
  PROBE_BUT(bit(2), reel_optimizer_step_with, optimizer, closure, x, out());
  PROBE(reel_optimizer_add_group, optimizer, &leaf, 1, &rate, 1, &small);
  PROBE(reel_optimizer_option, optimizer, 0, "lr", &real);
  PROBE(reel_optimizer_set_option, optimizer, 0, "lr", 0.5);
  PROBE(reel_optimizer_state_dict, optimizer, &other_dict);
  PROBE(reel_optimizer_load_state_dict, optimizer, other_dict);
  reel_dict_free(other_dict);

  reel_graph* other_graph = nullptr;
  PROBE(reel_load_graph, graph_path.c_str(), &other_graph);
  PROBE_BUT(bit(0), reel_graph_free, other_graph);
  PROBE(reel_graph_new, &other_graph);
  PROBE_BUT(bit(4), reel_graph_add_input, other_graph, "x", REEL_FLOAT32, shape, axis_names, 1, out());
  PROBE(reel_graph_add_output, other_graph, "y", tensors.back());
  PROBE(reel_save_graph, graph_path.c_str(), other_graph);
  reel_graph_free(other_graph);

  const reel_arg device = named("device", "cpu");
  reel_session* other_session = nullptr;
  PROBE(reel_session_new, graph, &device, 1, &other_session);
  PROBE_BUT(bit(0), reel_session_free, other_session);
  PROBE(reel_session_port_counts, session, &size, &size);
  PROBE(reel_session_input, session, 0, &port);
  PROBE(reel_session_output, session, 0, &port);
  PROBE(reel_session_run, session, &x, 1, out(), 1);
  PROBE(reel_session_run_into, session, &x, 1, &tensors.back(), 1);
  for (reel_tensor* tensor : tensors) reel_tensor_free(tensor);

  std::set<std::string> declared;
  std::ifstream header(C_HEADER);
  for (std::string line; std::getline(header, line);) {
    const std::string start = "reel_status ";
    if (line.starts_with(start)) declared.insert(line.substr(start.size(), line.find('(') - start.size()));
  }
  EXPECT_EQ(probed, declared);
}

TEST_F(Boundary, ArgumentsInsideAListAreChecked) {
  std::vector<void*> wrong = impostors<reel_tensor>();
  wrong.push_back(nullptr);
  for (void* each : wrong) {
    reel_tensor* const list[] = {x, static_cast<reel_tensor*>(each)};
    EXPECT_TRUE(fails(attempt("relu", reel_tensor_arg(list[1])), REEL_ERROR_ARGUMENT, {"relu", "'x'"}));
    EXPECT_TRUE(fails(attempt("cat", reel_tensors_arg(list, 2)), REEL_ERROR_ARGUMENT, {"cat", "'tensors'"}));
  }
  const std::int64_t one = 1;
  for (const auto& [op, bad] : {std::pair{"zeros", reel_ints_arg(nullptr, 1)},
                                {"zeros", reel_ints_arg(&one, -1)},
                                {"cat", reel_tensors_arg(nullptr, 1)},
                                {"generator_state", reel_string_arg(nullptr)}})
    EXPECT_TRUE(fails(attempt(op, bad), REEL_ERROR_ARGUMENT, {op}));
  for (const reel_dtype code : {0, 10, -1}) {
    reel_tensor* made = x;
    EXPECT_TRUE(fails(attempt("to", x->value, reel_dtype_arg(code)), REEL_ERROR_ARGUMENT, {"not a reel_dtype"}));
    EXPECT_TRUE(fails(reel_tensor_read(x, code, floats, 2), REEL_ERROR_ARGUMENT));
    EXPECT_TRUE(fails(reel_tensor_new(floats, code, nullptr, 0, &made), REEL_ERROR_ARGUMENT));
    EXPECT_EQ(made, nullptr);
  }
}

TEST_F(Boundary, FreeingNullDoesNothing) {
  reel_synchronize("abacus");
  for (const reel_status status : {reel_tensor_free(nullptr), reel_dict_free(nullptr), reel_optimizer_free(nullptr),
                                   reel_graph_free(nullptr), reel_session_free(nullptr)})
    EXPECT_EQ(status, REEL_OK);
  EXPECT_TRUE(mentions(reel_last_error(), {"abacus"}));
}

TEST_F(Boundary, EachErrorHasItsCode) {
  const Tensor pair = x->value;
  reel_graph* absent = graph;
  EXPECT_TRUE(fails(attempt("frobnicate"), REEL_ERROR_VALUE, {"reel_call_all: ", "frobnicate"}));
  EXPECT_TRUE(fails(attempt("matmul", pair, ones({3})), REEL_ERROR_SHAPE, {"[2]", "[3]"}));
  EXPECT_TRUE(fails(attempt("mean", arange(2)), REEL_ERROR_DTYPE));
  EXPECT_TRUE(fails(attempt("to", pair, "abacus"), REEL_ERROR_DEVICE));
  EXPECT_TRUE(fails(attempt("select", pair, 0, 2), REEL_ERROR_INDEX));
  EXPECT_TRUE(fails(attempt("zero_", leaf->value), REEL_ERROR_GRADIENT));
  EXPECT_TRUE(fails(reel_load_graph((folder / "absent").c_str(), &absent), REEL_ERROR_IO, {"absent"}));
  EXPECT_EQ(absent, nullptr);
  EXPECT_TRUE(fails(attempt("empty", Ints{1 << 29, 1 << 29}), REEL_ERROR_MEMORY));
  EXPECT_TRUE(fails(attempt("nonzero", pair.to("meta")), REEL_ERROR_NO_DATA));
  EXPECT_STREQ(reel_status_name(REEL_ERROR_OTHER), "REEL_ERROR_OTHER");
  EXPECT_STREQ(reel_status_name(REEL_ERROR_SHAPE), "REEL_ERROR_SHAPE");
  EXPECT_STREQ(reel_status_name(-1), reel_status_name(REEL_ERROR_OTHER + 1));
}

TEST_F(Boundary, NoExceptionOfAnyTypeGetsOut) {
  [[maybe_unused]] static const Op& op = declare_custom_op({.name = "capi_throws",
                                                            .attrs = {{"which", Attr::Kind::integer}},
                                                            .shape =
                                                                [](const Call& call, Outputs&) {
                                                                  if (call.attrs[0].integer() == 0) throw 7;
                                                                  if (call.attrs[0].integer() == 1)
                                                                    throw std::bad_alloc();
                                                                  throw std::logic_error("of my own");
                                                                },
                                                            .cpu = [](const KernelCall&) {}});
  EXPECT_TRUE(fails(attempt("op.capi_throws", x->value, 0), REEL_ERROR_OTHER, {"unknown type"}));
  EXPECT_TRUE(fails(attempt("op.capi_throws", x->value, 1), REEL_ERROR_MEMORY));
  EXPECT_TRUE(fails(attempt("op.capi_throws", x->value, 2), REEL_ERROR_OTHER, {"of my own"}));
}

TEST_F(Boundary, VersionsAreChecked) {
  EXPECT_STREQ(reel_version(), RELEASE);
  EXPECT_EQ(reel_abi_version(), REEL_ABI_VERSION);
  EXPECT_TRUE(succeeds(reel_check_version(0x1'0000)));
  for (const std::uint32_t other : {REEL_ABI_VERSION + 1, REEL_ABI_VERSION + 0x1'0000, 0U})
    EXPECT_TRUE(fails(reel_check_version(other), REEL_ERROR_VERSION, {"C ABI"}));
}

// Programs that are compiled already, and other languages' bindings, hold these numbers.
TEST_F(Boundary, TheNumbersOfVersion1StayAsTheyAre) {
  const std::vector<std::vector<int>> counted_from_one = {
      {REEL_ERROR_ARGUMENT, REEL_ERROR_VALUE, REEL_ERROR_SHAPE, REEL_ERROR_DTYPE, REEL_ERROR_DEVICE, REEL_ERROR_INDEX,
       REEL_ERROR_GRADIENT, REEL_ERROR_IO, REEL_ERROR_MEMORY, REEL_ERROR_NO_DATA, REEL_ERROR_READ_ONLY,
       REEL_ERROR_VERSION, REEL_ERROR_OTHER},
      {REEL_BOOL, REEL_UINT8, REEL_INT8, REEL_INT32, REEL_INT64, REEL_FLOAT16, REEL_BFLOAT16, REEL_FLOAT32,
       REEL_FLOAT64},
      {REEL_ARG_NONE, REEL_ARG_BOOL, REEL_ARG_INT, REEL_ARG_DTYPE, REEL_ARG_REAL, REEL_ARG_STRING, REEL_ARG_TENSOR,
       REEL_ARG_INTS, REEL_ARG_REALS, REEL_ARG_TENSORS}};
  for (const std::vector<int>& codes : counted_from_one) {
    for (int i = 0; i < std::ssize(codes); ++i) EXPECT_EQ(codes[i], i + 1);
  }
  using Sizes = std::vector<std::size_t>;
  EXPECT_EQ((Sizes{REEL_READ_ONLY, REEL_CONTIGUOUS, REEL_REQUIRES_GRAD}), (Sizes{1, 2, 4}));
  EXPECT_EQ((Sizes{offsetof(reel_arg, kind), offsetof(reel_arg, integer), offsetof(reel_arg, real),
                   offsetof(reel_arg, pointer), sizeof(reel_arg)}),
            (Sizes{8, 16, 24, 32, 40}));
  EXPECT_EQ((Sizes{offsetof(reel_port, shape), offsetof(reel_port, axis_names), offsetof(reel_port, ndim),
                   offsetof(reel_port, dtype)}),
            (Sizes{8, 16, 24, 32}));
}

constexpr int kThreads = 4;

void on_threads(const std::function<void(int, std::barrier<>&)>& work) {
  std::barrier together(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) threads.emplace_back([&, i] { work(i, together); });
}

TEST_F(Boundary, EachThreadHasItsOwnMessageAndGradMode) {
  reel_synchronize("main");
  on_threads([&](int thread, std::barrier<>& together) {
    EXPECT_STREQ(reel_last_error(), "");
    const std::string name = "thread" + std::to_string(thread);
    reel_synchronize(name.c_str());
    reel_set_grad_enabled(thread % 2);
    together.arrive_and_wait();
    EXPECT_TRUE(mentions(reel_last_error(), {name}));
    std::int32_t enabled = -1;
    reel_is_grad_enabled(&enabled);
    EXPECT_EQ(enabled, thread % 2);
    EXPECT_EQ(Caller().call("relu", leaf->value).requires_grad(), thread % 2 == 1);
  });
  EXPECT_TRUE(mentions(reel_last_error(), {"main"}));
  EXPECT_TRUE(is_grad_enabled());
}

TEST_F(Boundary, ThreadsShareSessionsLeavesAndMemory) {
  constexpr int kRounds = 300;
  std::atomic<int> releases = 0;
  const auto count = [](void* counter) { ++*static_cast<std::atomic<int>*>(counter); };
  const std::int64_t shape[] = {2};
  reel_tensor* lent[kThreads] = {};
  ASSERT_TRUE(succeeds(reel_tensor_wrap(floats, REEL_FLOAT32, shape, nullptr, 1, 0, count, &releases, lent)));
  for (int i = 1; i < kThreads; ++i) reel_tensor_share(lent[0], &lent[i]);

  on_threads([&](int thread, std::barrier<>& together) {
    float in[2] = {};
    float out[2] = {};
    Caller own;
    reel_tensor* const input = own.handle(from_blob(in, {2}));
    reel_tensor* const output = own.handle(from_blob(out, {2}));
    together.arrive_and_wait();
    for (int round = 0; round < kRounds; ++round) {
      in[1] = static_cast<float>(thread * kRounds + round);
      EXPECT_TRUE(succeeds(reel_session_run_into(session, &input, 1, &output, 1)));
      EXPECT_EQ(out[1], 2 * in[1]);
      const reel_arg factors[] = {reel_tensor_arg(leaf), reel_tensor_arg(lent[thread])};
      reel_tensor* loss = nullptr;
      EXPECT_TRUE(succeeds(reel_call(round % 2 == 0 ? "matmul" : "op.mul", factors, 2, &loss)));
      const reel_arg upstream = own.named("upstream", ones_like(loss->value));
      EXPECT_TRUE(succeeds(reel_backward(loss, &upstream, 1)));
      reel_tensor_free(loss);
    }
    EXPECT_EQ(releases, 0);
    together.arrive_and_wait();
    reel_tensor_free(lent[(thread + 1) % kThreads]);
  });
  EXPECT_EQ(releases, 1);
  EXPECT_TRUE(identical(leaf->value.grad(), tensor({1.f, 2.f}) * kThreads * kRounds));
}

TEST_F(Boundary, CallsWorkWhileAThreadIsBeingTornDown) {
  static std::string seen;
  pthread_key_t key{};
  pthread_key_create(&key, [](void* tensor) {
    reel_tensor_free(static_cast<reel_tensor*>(tensor));
    reel_synchronize("too late");
    seen = reel_last_error();
  });
  std::thread([&] {
    reel_synchronize("early");
    pthread_setspecific(key, new reel_tensor(ones({2})));
  }).join();
  pthread_key_delete(key);
  EXPECT_TRUE(mentions(seen, {"too late"}));
}

}  // namespace
}  // namespace reel::test
