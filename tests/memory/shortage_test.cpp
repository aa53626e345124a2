// Whichever allocation fails, the call throws, nothing leaks, and the work can be done again with the same result.
#include <reel/core/internal/environment.h>
#include <reel/graph/capture.h>
#include <reel/graph/session.h>

#include <optional>

#include "tests/memory/heap.h"
#include "tests/support/checks.h"
#include "tests/support/networks.h"

namespace reel::test {
namespace {

// Runs `trial` with a failure at its first allocation, then at each `spacing`-th, until it gets to its end.
// REEL_TEST_EVERY_ALLOCATION=1 leaves none out.
void fail_in_turn(std::int64_t spacing, const std::function<Tensor(Shortage&)>& trial) {
  if (environment("REEL_TEST_EVERY_ALLOCATION") == "1") spacing = 1;
  Shortage never(INT64_MAX, false);
  const Tensor wanted = trial(never);
  std::int64_t place = 0;
  for (bool has_struck = true; has_struck; place += spacing) {
    for (const bool lasting : {false, true}) {
      const std::int64_t before = live_bytes();
      Shortage shortage(place, lasting);
      ASSERT_TRUE(identical(trial(shortage), wanted)) << "after allocation " << place << " failed";
      const std::int64_t after = live_bytes();
      ASSERT_LE(after, before) << "after allocation " << place << " failed";
      has_struck = shortage.has_struck();
    }
  }
  testing::Test::RecordProperty("allocations", static_cast<int>(place));
  EXPECT_GT(place, 20) << "the failures do not reach the library";
}

// A step that fails has updated every parameter or none, and in that case it is taken again.
Tensor train(Shortage& shortage, nn::Layer& model, int steps, const std::function<void()>& step) {
  for (int i = 0; i < steps; ++i) {
    const Tensor before = values_of(model.named_parameters());
    if (!shortage.survives(step) && equal(before, values_of(model.named_parameters()))) step();
  }
  return values_of(model.named_parameters());
}

class OutOfMemory : public testing::TestWithParam<Network> {
 protected:
  Tensor x = GetParam().inputs(16);
  Tensor y = randint(3, {16});
};

// The first step also makes the optimizer's state.
TEST_P(OutOfMemory, InAnEagerStep) {
  fail_in_turn(1, [&](Shortage& shortage) {
    nn::Sequential model = GetParam().built();
    optim::Adam optimizer(model.parameters());
    return train(shortage, model, 2, [&] { train_step(model, optimizer, x, y); });
  });
}

TEST_P(OutOfMemory, InAStepThatIsRecordedOrReplayed) {
  fail_in_turn(97, [&](Shortage& shortage) {
    nn::Sequential model = GetParam().built();
    optim::Adam optimizer(model.parameters());
    auto step = graph::capture([&](const Tensor& inputs) { return train_step(model, optimizer, inputs, y); });
    return train(shortage, model, 5, [&] { step(x); });
  });
}

TEST_P(OutOfMemory, InBuildingTracingOrASession) {
  fail_in_turn(41, [&](Shortage& shortage) {
    manual_seed(1);
    nn::Sequential model = GetParam().layers();
    std::optional<graph::Session> session;
    Tensor output;
    const auto insist = [&](const std::function<void()>& action) {
      if (!shortage.survives(action)) action();
    };
    insist([&] { model.build(x); });
    insist([&] { session.emplace(nn::trace(model)); });
    for (int i = 0; i < 2; ++i) insist([&] { output = session->run({{"input", x}}).at("output"); });
    return output;
  });
}

TEST_P(OutOfMemory, InAFitFromALoadersWorker) {
  const data::DataLoader loader(data::TensorDataset(x, y), {.batch_size = 4, .shuffle = true, .workers = 1});
  const nn::Sequential start = GetParam().built();
  fail_in_turn(149, [&](Shortage& shortage) {
    nn::Sequential model = GetParam().layers();
    const auto prepare = [&] {
      model.load_state_dict(start.state_dict());
      model.compile(optim::Adam(), nn::CrossEntropy(), {nn::Accuracy()});
      manual_seed(2);
    };
    const auto fit = [&] { model.fit(loader, {.validation_data = {x, y}, .capture = true, .verbose = false}); };
    prepare();
    if (!shortage.survives(fit)) {
      prepare();
      fit();
    }
    return values_of(model.state_dict());
  });
}

INSTANTIATE_TEST_SUITE_P(, OutOfMemory, testing::ValuesIn(networks()), testing::PrintToStringParamName());

// No exception may leave a layer's destructor, which tells the recording that it has gone.
TEST(OutOfMemoryInADestructor, OfALayerInARecordedStep) {
  const Tensor x = randn({4});
  fail_in_turn(1, [&](Shortage& shortage) {
    auto step = graph::capture([](const Tensor& input) {
      const nn::ReLU unused;
      return input * 2;
    });
    Tensor y;
    if (!shortage.survives([&] { y = step(x); })) y = step(x);
    return y;
  });
}

// An exception cannot leave an OpenMP region. Shapes of more than 8 axes are on the heap, even in a kernel.
TEST(OutOfMemoryOnThreads, InLargeKernels) {
  const int threads = num_threads();
  set_num_threads(2);
  const Tensor images = randn({16, 4, 18, 18});
  const Tensor filters = randn({16, 4, 3, 3});
  fail_in_turn(1, [&](Shortage& shortage) {
    const Tensor w = filters.clone().requires_grad_();
    const auto step = [&] {
      const Tensor features = relu(conv2d(images, w));
      const Tensor cube = features.reshape({2, 2, 2, 2, 2, 2, 2, 4, 128});
      const Tensor rows = layer_norm(features.reshape({256, 256}), {256});
      (sum(cat({cube, cube}, 3)) + mean(matmul(rows, rows.narrow(1, 0, 8)))).backward();
    };
    if (!shortage.survives(step)) step();
    return w.grad();
  });
  set_num_threads(threads);
}

}  // namespace
}  // namespace reel::test
