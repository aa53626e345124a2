// Times are held only to the least that a sleep takes, and to their sums.
#include <reel/core/internal/environment.h>
#include <reel/gpu/queue.h>
#include <reel/reel.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <thread>

#include "tests/support/checks.h"
#include "tests/support/device.h"

namespace reel::test {
namespace {

using namespace nn;
using debug::Cost;
using debug::Profile;
using debug::Profiler;
using debug::Scope;

constexpr double kNap = 0.01;

void nap() { std::this_thread::sleep_for(std::chrono::duration<double>(kNap)); }

// Its kernel naps once, and its gradient twice.
Tensor slow(const Tensor& x) {
  static const Op& op = declare_custom_op(
      {.name = "slow",
       .shape = [](const Call& call, Outputs& out) { out.add(call.input(0).shape(), float32); },
       .cpu =
           [](const KernelCall& call) {
             std::copy_n(call.input(0).data<float>(), call.input(0).numel(), call.outputs[0].data<float>());
             nap();
           },
       .gradient = [](Backward& b) { b.set(0, slow(slow(b.grad()))); }});
  return apply(op, {x});
}

// "a*2 .b*4": each scope's name and calls, after a dot for each one around it.
std::string outline(const Profile& profile) {
  std::string text;
  for (const Cost& cost : profile.scopes())
    text += (text.empty() ? "" : " ") + std::string(cost.depth, '.') + cost.name + "*" + std::to_string(cost.calls);
  return text;
}

TEST(Profiler, ChargesBackwardToTheLayerThatCausedIt) {
  Sequential model{Lambda([](const Tensor& x) { return -x; }), Sequential{Lambda(slow)}};
  const Tensor x = ones({1000}, {.requires_grad = true});
  const Tensor upstream = ones({1000});
  model(x);
  const Tensor earlier = slow(x);

  Profiler profiler;
  Tensor y;
  {
    const Scope scope("forward");
    y = model(x);
    nap();
  }
  {
    const Scope scope("elsewhere");
    y.backward(upstream);
    earlier.backward(upstream);
  }
  const Profile profile = profiler.stop();
  slow(x);

  EXPECT_EQ(outline(profile), "forward*1 .Sequential*1 ..0*1 ..1*1 ...1.0*1 elsewhere*1");
  const Cost layer = profile.scope("1.0");
  EXPECT_EQ(layer.type, "Lambda");
  EXPECT_EQ(layer.kernels, 3);
  EXPECT_EQ(layer.allocated, 3 * 4000);
  EXPECT_GE(layer.peak, 5 * 4000);
  EXPECT_GE(layer.forward, kNap);
  EXPECT_GE(layer.backward, 2 * kNap);
  EXPECT_EQ(profile.scope("0").kernels, 2);
  EXPECT_EQ(profile.scope("forward").kernels, 5);
  EXPECT_GE(profile.scope("forward").forward, layer.forward + kNap);
  EXPECT_EQ(profile.scope("elsewhere").kernels, 1);  // the sum into x's gradient

  const Cost op = profiler.stop().op("slow");
  EXPECT_EQ(op.calls, 5);
  EXPECT_GE(op.forward, kNap);
  EXPECT_GE(op.backward, 4 * kNap);
  double parts = 2 * kNap;  // the earlier op's gradient belongs to no scope
  for (const Cost& cost : profile.scopes()) parts += cost.depth == 0 ? cost.forward + cost.backward : 0;
  EXPECT_LE(parts, profile.seconds());
  EXPECT_TRUE(mentions(to_string(profile), {"\n      1.0 (Lambda) ", "11.7 KiB", "\nslow ", "(between kernels)"}));
  EXPECT_TRUE(throws<ValueError>([&] { profile.scope("0", "elsewhere"); }, {"'0'", "'elsewhere'"}));
  EXPECT_TRUE(throws<ValueError>([&] { profile.op("relu"); }, {"'relu'"}));
}

TEST(Profiler, CountsUntimedCallsButNotTheirTime) {
  Profiler profiler;
  {
    const debug::Untimed outer;
    const Scope scope("waiting");
    {
      const debug::Untimed inner;
    }
    nap();
    exp(ones({2}));
  }
  const Profile profile = profiler.stop();
  EXPECT_EQ(profile.scope("waiting").forward, 0);
  EXPECT_EQ(profile.op("exp").calls, 1);
}

TEST(Profiler, FollowsRecomputationAndHigherOrders) {
  Sequential model{Tanh(), Sigmoid()};
  Sequential twin{Dense(1)};
  const Tensor x = ones({1, 2}, {.requires_grad = true});
  const auto profile_of = [&](const std::function<void()>& action) {
    Profiler profiler;
    action();
    return profiler.stop();
  };
  EXPECT_EQ(outline(profile_of(
                [&] { sum(twin(autograd::recompute([&](const Tensor& h) { return model(h); }, x))).backward(); })),
            "Sequential*2 .0*2 .1*2 Sequential #2*1 .0*1");

  const auto slope = [&] { return autograd::grad(sum(model(x)), {x}, {.create_graph = true})[0]; };
  const Profile once = profile_of([&] { slope(); });
  const Profile twice = profile_of([&] { sum(slope()).backward(); });
  for (const char* layer : {"0", "1"}) EXPECT_GT(twice.scope(layer).kernels, once.scope(layer).kernels + 1);
}

TEST(Profiler, CountsEveryStepOfFitAndChangesNoResult) {
  const Tensor x = randn({44, 3});
  const Tensor y = randint(2, {44});
  const auto train = [&] {
    manual_seed(1);
    Sequential model{Dense(4), ReLU(), Dropout(0.1), Dense(2)};
    model.compile(optim::Adam(), CrossEntropy(), {Accuracy()});
    model.fit(x, y, {.epochs = 2, .batch_size = 4, .validation_data = {x, y}, .verbose = false});
    return model.state_dict().at("0.weight");
  };
  const Tensor unobserved = train();
  for (const bool replay : {false, true}) {
    Profiler profiler({.replay = replay});
    EXPECT_TRUE(identical(train(), unobserved));
    const Profile profile = profiler.stop();
    EXPECT_EQ(profile.op("adam_update").calls, 22);
    EXPECT_EQ(profile.op("cross_entropy_backward").calls, 22);
    EXPECT_EQ(profile.scope("optimizer").calls, 22);
    EXPECT_EQ(profile.scope("batches").calls, 22);
    EXPECT_EQ(profile.scope("3", "validation").calls, 22);
    EXPECT_EQ(profile.scope("3", "validation").backward, 0);
    EXPECT_EQ(profile.scope("3", "checks").calls, 2);
    // One eager step and two recorded ones come before the replays.
    EXPECT_EQ(profile.scope("3").calls, 24 + (replay ? 3 : 22));
    EXPECT_GT(profile.scope("3").backward, 0);
    EXPECT_EQ(outline(profile).find("replay*19") != std::string::npos, replay);
    EXPECT_EQ(to_string(profile).find("ran op by op") == std::string::npos, replay);
  }
}

TEST(Profiler, LetsFitCaptureAgainOnceItHasStopped) {
  struct Window : Callback {
    std::optional<Profiler> profiler;
    std::string steps;
    void on_batch_end(Training& training, const Tensor& /*loss*/) override {
      steps += training.captured ? 'c' : 'e';
      if (training.batch == 4) profiler.emplace();
      if (training.batch == 24) profiler->stop();
    }
  } window;
  Dense model(1);
  model.compile(optim::SGD({.lr = 0.1}), MeanSquaredError());
  model.fit(rand({30, 1}), rand({30, 1}), {.batch_size = 1, .callbacks = {window}, .verbose = false});
  EXPECT_EQ(window.steps, "ecccc" + std::string(20, 'e') + "ccccc");
  EXPECT_EQ(window.profiler->stop().scope("Dense").calls, 20);
}

TEST(Profiler, TimesTheKernelsOfReplaysOnDevice) {
  const Device device = test_device();
  const auto function = [](const Tensor& x) { return tanh(x * 2 + 1); };
  graph::Graph g;
  g.output("y", function(g.input("x", {4})));
  const graph::Session session(g, {.device = device});
  auto step = graph::capture(function);
  const Tensor x = ones({4}).to(device);
  for (int i = 0; i < 4; ++i) session.run({{"x", step(x)}});

  for (const bool replay : {false, true}) {
    const auto waits = [&] { return device.is_cpu() ? 0 : gpu::queue_of(device).counters().waits; };
    const auto waits_before = waits();
    Profiler profiler({.replay = replay});
    const Tensor y = session.run({{"x", step(x)}}).at("y");
    const Profile profile = profiler.stop();
    if (!device.is_cpu()) {
      EXPECT_GE(waits() - waits_before, 2 * profile.scope("replay").kernels);
    }
    EXPECT_EQ(profile.op("fused").calls, replay ? 2 : 1);
    EXPECT_EQ(std::ranges::count(profile.ops(), "tanh", &Cost::name), replay ? 0 : 1);
    EXPECT_TRUE(near(y, full({4}, std::tanh(std::tanh(3.0) * 2 + 1))));
  }
}

TEST(Profiler, SurvivesErrorsThreadsAndAnyOrderOfEndings) {
  const Tensor x = ones({2});
  Lambda fails([](const Tensor& h) { return log(-h); });
  fails(-x);  // a first call runs more ops, to be able to undo itself
  std::optional<Scope> before(std::in_place, "before");
  Profiler first;
  std::optional<debug::CheckFinite> check(std::in_place);
  Profiler second({.max_events = 1});
  before.reset();
  EXPECT_TRUE(throws<debug::NonFiniteError>([&] { fails(x); }));
  std::thread([&] { exp(x); }).join();
  const Scope outer("again");
  {
    const Scope inner("again");
    exp(x);
  }
  EXPECT_EQ(outline(first.stop()), "Lambda*1 again*1 .again*1");
  check.reset();
  exp(x);
  const Profile profile = second.stop();
  EXPECT_EQ(profile.op("exp").calls, 2);
  EXPECT_EQ(profile.scope("again").calls, 2);
  EXPECT_EQ(profile.scope("again").kernels, 2);
  EXPECT_TRUE(mentions(to_string(profile), {"The timeline lacks the last 6 events"}));

  auto step = graph::capture([](const Tensor& h) { return Profiler().stop(), h; });
  EXPECT_TRUE(throws([&] { step(x); }, {"Profiler", "outside the captured step"}));
  EXPECT_TRUE(throws<ValueError>([] { const Profiler refused({.max_events = -1}); }, {"max_events"}));
  EXPECT_TRUE(throws<IOError>([&] { profile.save_trace("/no/such/folder/trace.json"); }, {"trace.json"}));
}

// test_trace.py reads the file.
TEST(Profiler, KeepsNamesAsText) {
  Sequential model{Dense(300), Tanh()};
  const Tensor x = ones({2, 3});
  model(x);
  Profiler profiler;
  {
    const Scope scope("é \"a\\b\"\n\x1b[2J\xff");
    sum(model(x)).backward();
  }
  const Profile profile = profiler.stop();
  EXPECT_TRUE(mentions(to_string(profile), {"\né \"a\\b\"\\n\\x1b[2J\\xff "}));
  if (const std::string path = environment("REEL_TEST_TRACE"); !path.empty()) profile.save_trace(path);
}

}  // namespace
}  // namespace reel::test
