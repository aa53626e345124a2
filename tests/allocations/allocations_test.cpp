// A replayed step, and a session that writes into the caller's outputs, allocate nothing.
#include <dlfcn.h>
#include <reel/core/core.h>
#include <reel/core/internal/thread_state.h>
#include <reel/graph/capture.h>
#include <reel/graph/session.h>
#include <reel/io/graph_file.h>
#include <reel/nn/nn.h>
#include <reel/optim/optim.h>
#include <reel/reel_c.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>

#include "tests/support/checks.h"

#ifdef __GLIBC__

namespace {

// Who has asked for memory.
std::array<const void*, 4096> callers;
std::atomic<std::size_t> calls = 0;

void note(const void* caller) { callers[calls++ % callers.size()] = caller; }

}  // namespace

// NOLINTBEGIN: these are glibc's names
extern "C" {
void* __libc_malloc(std::size_t);
void* __libc_calloc(std::size_t, std::size_t);
void* __libc_realloc(void*, std::size_t);
void* __libc_memalign(std::size_t, std::size_t);

#define NOTED(allocation) (note(__builtin_return_address(0)), allocation)
void* malloc(std::size_t size) { return NOTED(__libc_malloc(size)); }
void* calloc(std::size_t count, std::size_t size) { return NOTED(__libc_calloc(count, size)); }
void* realloc(void* block, std::size_t size) { return NOTED(__libc_realloc(block, size)); }
void* memalign(std::size_t alignment, std::size_t size) { return NOTED(__libc_memalign(alignment, size)); }
void* aligned_alloc(std::size_t alignment, std::size_t size) { return NOTED(__libc_memalign(alignment, size)); }
int posix_memalign(void** block, std::size_t alignment, std::size_t size) {
  return (*block = NOTED(__libc_memalign(alignment, size))) != nullptr ? 0 : ENOMEM;
}
}
// NOLINTEND

namespace reel::test {
namespace {

struct Counts {
  std::size_t all;
  std::size_t own;  // without those of OpenMP's runtime
};

// With its pools empty and forbidden to refill, every tensor that reel makes reaches the system's allocator.
Counts count(const std::function<void()>& step) {
  for (int i = 0; i < 4; ++i) step();
  set_cache_limit(0);
  detail::ThreadState& state = detail::thread_state;
  const detail::ThreadState pools = state;
  std::ranges::fill(state.free_blocks, nullptr);
  std::ranges::fill(state.room, 0);
  calls = 0;
  for (int i = 0; i < 10; ++i) step();
  Counts during{calls, calls};
  for (std::size_t i = 0; i < std::min(during.all, callers.size()); ++i) {
    Dl_info library{};
    if (dladdr(callers[i], &library) != 0 && std::strstr(library.dli_fname, "omp.so") != nullptr) --during.own;
  }
  std::ranges::copy(pools.free_blocks, state.free_blocks);
  std::ranges::copy(pools.room, state.room);
  set_cache_limit(std::size_t{1} << 30);
  return during;
}

struct Network {
  const char* name;
  nn::Sequential (*make)();
  Shape input;
  int threads;
};

class Allocations : public testing::TestWithParam<Network> {
 protected:
  void SetUp() override {
    set_num_threads(GetParam().threads);
    model.build(x.shape());
  }

  static void expect_none(const Counts& counts) {
    EXPECT_EQ(counts.own, 0);
    if (GetParam().threads == 1) {
      EXPECT_EQ(counts.all, 0);
    }
  }

  nn::Sequential model = GetParam().make();
  Tensor x = rand(GetParam().input);
  Tensor y = randint(2, {x.size(0)});
};

TEST_P(Allocations, NoneInAReplayedStep) {
  optim::Adam optimizer(model.parameters());
  const auto train = [&](const Tensor& inputs, const Tensor& labels) {
    optimizer.zero_grad();
    Tensor loss = cross_entropy(model(inputs), labels);
    loss.backward();
    optimizer.step();
    return loss;
  };
  auto step = graph::capture(train);
  Tensor loss;
  expect_none(count([&] { loss = step(x, y); }));
  EXPECT_GT(count([&] { train(x, y); }).own, 0) << "the count is blind";
}

TEST_P(Allocations, NoneInASessionThatIsGivenItsOutputs) {
  const graph::Session session(nn::trace(model));
  const TensorDict inputs{{"input", x}};
  const TensorDict outputs = session.run(inputs);
  expect_none(count([&] { session.run(inputs, outputs); }));
  EXPECT_GT(count([&] { session.run(inputs); }).own, 0) << "the count is blind";
}

TEST_P(Allocations, NoneInASavedGraphThatCRunsOnItsOwnMemory) {
  const TemporaryFolder folder;
  io::save_graph(folder / "graph", nn::trace(model));
  const Tensor wanted = model.predict(x);
  const Tensor got = zeros(wanted.shape());
  const auto wrap = [](const Tensor& memory, std::uint32_t flags) {
    const std::vector<std::int64_t> shape(memory.shape().begin(), memory.shape().end());
    reel_tensor* tensor = nullptr;
    reel_tensor_wrap(memory.raw_data(), REEL_FLOAT32, shape.data(), nullptr, shape.size(), flags, nullptr, nullptr,
                     &tensor);
    return tensor;
  };
  reel_tensor* const input = wrap(x, REEL_READ_ONLY);
  reel_tensor* const output = wrap(got, 0);
  reel_graph* graph = nullptr;
  reel_session* session = nullptr;
  reel_load_graph((folder / "graph").c_str(), &graph);
  ASSERT_EQ(reel_session_new(graph, nullptr, 0, &session), REEL_OK) << reel_last_error();

  expect_none(count([&] { reel_session_run_into(session, &input, 1, &output, 1); }));
  EXPECT_TRUE(near(got, wanted, 1e-4, 1e-5));
  const auto run_anew = [&] {
    reel_tensor* made = nullptr;
    reel_session_run(session, &input, 1, &made, 1);
    reel_tensor_free(made);
  };
  EXPECT_GT(count(run_anew).own, 0) << "the count is blind";
  reel_tensor_free(input);
  reel_tensor_free(output);
  reel_session_free(session);
  reel_graph_free(graph);
}

nn::Sequential tiny() { return {nn::Dense(8), nn::Tanh(), nn::Dense(2)}; }
nn::Sequential mlp() { return {nn::Dense(128), nn::ReLU(), nn::Dense(10)}; }
nn::Sequential convnet() {
  return {nn::Conv2D(8, 3), nn::BatchNorm(), nn::GELU(),      nn::MaxPool2D(2), nn::Flatten(),
          nn::Dropout(0.2), nn::Dense(16),   nn::LayerNorm(), nn::Dense(2)};
}

INSTANTIATE_TEST_SUITE_P(, Allocations,
                         testing::Values(Network{"xor", tiny, {4, 2}, 1}, Network{"mlp", mlp, {64, 784}, 1},
                                         Network{"mlp_on_one_sample", mlp, {1, 784}, 1},
                                         Network{"mlp_on_two_threads", mlp, {64, 784}, 2},
                                         Network{"convnet", convnet, {16, 3, 12, 12}, 1}),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace reel::test

#endif
