// Threads that read one model or tensor, and tensors that pass from one thread to another.
#include <reel/autograd/grad.h>
#include <reel/autograd/recompute.h>
#include <reel/graph/capture.h>
#include <reel/graph/session.h>

#include <atomic>
#include <mutex>
#include <optional>

#include "tests/support/checks.h"
#include "tests/support/networks.h"
#include "tests/threads/together.h"

namespace reel::test {
namespace {

class SharedModel : public testing::TestWithParam<Network> {};

// A model that is loaded has never been called, so the threads also race for its first call.
TEST_P(SharedModel, ServesInferenceFromItsFirstCall) {
  nn::Sequential original = GetParam().built();
  const graph::Session session(nn::trace(original), {.max_plans = 2});
  nn::Sequential model = GetParam().layers();
  model.load_state_dict(original.state_dict());
  model.eval();
  std::vector<Tensor> inputs(5);
  std::vector<Tensor> wanted(5);
  for (int i = 0; i < 5; ++i) wanted[i] = original.predict(inputs[i] = GetParam().inputs(i + 1));

  together(4, [&](int thread) {
    for (int round = 0; round < 25; ++round) {
      const int i = (thread + round) % 5;
      ASSERT_TRUE(throws([&] { model.predict(ones({2, 1, 1, 1, 7})); }));
      ASSERT_TRUE(identical(model.predict(inputs[i]), wanted[i]));
      ASSERT_TRUE(near(model(inputs[i]), wanted[i], 1e-4, 1e-5));
      ASSERT_TRUE(near(session.run({{"input", inputs[i]}}).at("output"), wanted[i], 1e-4, 1e-5));
    }
  });
  EXPECT_TRUE(identical(values_of(model.state_dict()), values_of(original.state_dict())));
}

TEST_P(SharedModel, GivesEachThreadTheGradientsOfItsOwnBatch) {
  nn::Sequential model = GetParam().built();
  model.eval();
  const std::vector<Tensor> parameters = model.parameters();
  const std::vector<Tensor> batches = unbind(stack({GetParam().inputs(3), GetParam().inputs(3), GetParam().inputs(3)}));
  const auto gradients = [&](int batch) { return autograd::grad(sum(square(model(batches[batch]))), parameters); };
  const std::vector<std::vector<Tensor>> wanted = {gradients(0), gradients(1), gradients(2)};
  together(3, [&](int batch) {
    for (int round = 0; round < 20; ++round) {
      const std::vector<Tensor> got = gradients(batch);
      for (std::size_t i = 0; i < got.size(); ++i) ASSERT_TRUE(identical(got[i], wanted[batch][i]));
    }
  });
  for (const Tensor& parameter : parameters) EXPECT_FALSE(parameter.grad().defined());
}

INSTANTIATE_TEST_SUITE_P(, SharedModel, testing::ValuesIn(networks()), testing::PrintToStringParamName());

TEST(SharedLeaf, GivesEachThreadItsOwnSecondDerivative) {
  const Tensor w = arange(300.0).requires_grad_();
  together(4, [&](int thread) {
    for (int round = 0; round < 200; ++round) {
      const Tensor slope = autograd::grad(sum(w * w * w) * (thread + 1), {w}, {.create_graph = true})[0];
      ASSERT_TRUE(identical(autograd::grad(sum(slope), {w})[0], arange(300.0) * 6 * (thread + 1)));
    }
  });
  EXPECT_FALSE(w.grad().defined());
}

// The first thread to come brings the view's history up to date, and recomputes the saved values.
TEST(SharedGraph, CatchesUpOnceForAllThreads) {
  const Tensor w = tensor({1.0, 2.0}, {.requires_grad = true});
  for (int round = 0; round < 50; ++round) {
    const Tensor base = zeros({2, 2});
    const Tensor column = base.select(1, 0);
    base[0] = w * 3;
    const Tensor squares = autograd::recompute([](const Tensor& x) { return (x + 1) * (x + 1); }, w);
    together(3, [&](int /*thread*/) {
      const Tensor total = sum(column) + sum(squares);
      EXPECT_TRUE(identical(autograd::grad(total, {w}, {.retain_graph = true})[0], tensor({7.0, 6.0})));
    });
  }
}

TEST(SharedTensor, TakesWritesToSeparateParts) {
  const Tensor table = zeros({4, 300});
  together(4, [&](int thread) {
    for (int round = 0; round < 300; ++round) table[thread] += thread;
  });
  EXPECT_TRUE(identical(table, (arange(4.0) * 300).unsqueeze(1).expand({4, 300})));
}

// Sizes on both sides of the largest that a thread's own free lists hold.
std::int64_t size_at(int i) { return 1 + i % 7 * 70; }

TEST(Handover, FreesOnOneThreadWhatAnotherMade) {
  const std::size_t before = memory_stats().in_use;
  {
    const Tensor w = ones({}, {.requires_grad = true});
    std::mutex mutex;
    Tensor passed = w * 0;
    together(4, [&](int /*thread*/) {
      for (int i = 0; i < 2000; ++i) {
        Tensor own = (full({size_at(i)}, size_at(i) - 1.0) * w).unsqueeze(0);
        {
          const std::scoped_lock lock(mutex);
          std::swap(own, passed);
        }
        ASSERT_TRUE(all(own == own.numel() - 1).item<bool>());
      }
    });
  }
  EXPECT_EQ(memory_stats().in_use, before);
}

TEST(Handover, TheLastOfManyThreadsReleasesMemoryOnce) {
  float values[4] = {1, 2, 3, 4};
  std::atomic<int> releases = 0;
  for (int round = 1; round <= 100; ++round) {
    std::vector<Tensor> views = unbind(from_blob(values, {4}, {.release = [&] { ++releases; }}));
    together(4, [&](int thread) { EXPECT_EQ(std::exchange(views[thread], {}).item<int>(), thread + 1); });
    ASSERT_EQ(releases, round);
  }
}

TEST(Handover, OutlastsTheThreadThatMadeIt) {
  const std::size_t before = memory_stats().in_use;
  {
    Tensor w;
    Tensor total;
    std::optional<graph::Captured<std::function<Tensor()>>> step;
    on_another_thread([&] {
      w = ones({}, {.requires_grad = true});
      total = zeros({});
      for (int i = 0; i < 7; ++i) total = total + sum(square(w.expand({size_at(i)})));
      step.emplace(graph::capture(std::function([&] { return w * 5; })));
      for (int i = 0; i < 3; ++i) (*step)();
    });
    on_another_thread([&] { total.backward(); });
    EXPECT_EQ(w.grad().item<int>(), 2 * (7 + 21 * 70));
    EXPECT_EQ((*step)().item<int>(), 5);
    EXPECT_EQ(step->recordings(), 1);
  }
  EXPECT_EQ(memory_stats().in_use, before);
}

TEST(Handover, AThreadLocalTensorMayOutlastTheThreadsFreeLists) {
  const std::size_t before = memory_stats().in_use;
  on_another_thread([] {
    thread_local std::vector<Tensor> kept(7);  // made before the lists, and so destroyed after them
    for (int i = 0; i < 7; ++i) kept[i] = exp(ones({size_at(i)}, {.requires_grad = true}));
  });
  EXPECT_EQ(memory_stats().in_use, before);
}

}  // namespace
}  // namespace reel::test
