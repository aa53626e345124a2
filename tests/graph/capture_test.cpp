#include <reel/autograd/grad.h>
#include <reel/core/dispatch.h>
#include <reel/graph/capture.h>
#include <reel/graph/session.h>
#include <reel/nn/nn.h>
#include <reel/optim/optim.h>

#include <deque>
#include <map>

#include "tests/graph/helpers.h"

namespace reel::test {
namespace {

Tensor there(const NestedList& values) { return tensor(values, {.device = test_device()}); }

struct Learner {
  nn::Sequential model{nn::Dense(6), nn::BatchNorm(), nn::ReLU(), nn::Dropout(0.3), nn::Dense(2)};
  optim::Adam optimizer = optim::Adam({.lr = 0.01});

  Learner() {
    manual_seed(3);
    model.to(test_device());
    model.build({1, 4});
    optimizer.set_parameters(model.named_parameters());
  }

  Tensor train(const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    Tensor loss = mse_loss(model(x), y);
    loss.backward();
    optimizer.step();
    return loss;
  }
};

using Change = std::function<void(Learner&, Tensor& x, Tensor& y)>;

// Trains twice, eagerly and captured, with a change halfway. Gives the number of recordings that the change caused.
std::int64_t recordings_after(const Change& change) {
  std::vector<Tensor> seen[2];
  std::int64_t recordings = 0;
  for (const bool captured : {false, true}) {
    Learner learner;
    auto step = graph::capture([&](const Tensor& x, const Tensor& y) { return learner.train(x, y); });
    Tensor x = noise({8, 4});
    Tensor y = noise({8, 2});
    for (int i = 0; i < 9; ++i) {
      if (i == 4) {
        recordings = -step.recordings();
        change(learner, x, y);
      }
      seen[captured].push_back(captured ? step(x, y) : learner.train(x, y).detach());
    }
    recordings += step.recordings();
    for (const auto& [name, tensor] : learner.model.state_dict()) seen[captured].push_back(tensor);
    for (const Tensor& parameter : learner.model.parameters()) {
      if (parameter.grad().defined()) seen[captured].push_back(parameter.grad());
    }
  }
  EXPECT_EQ(seen[0].size(), seen[1].size());
  for (std::size_t i = 0; i < std::min(seen[0].size(), seen[1].size()); ++i)
    EXPECT_TRUE(identical(seen[1][i], seen[0][i])) << "tensor " << i;
  return recordings;
}

#define CHANGE(...) \
  [&]([[maybe_unused]] Learner& it, [[maybe_unused]] Tensor& x, [[maybe_unused]] Tensor& y) { __VA_ARGS__; }

TEST(Capture, CarriesOnThroughChangesOfValue) {
  EXPECT_EQ(recordings_after(CHANGE()), 0);
  EXPECT_EQ(recordings_after(CHANGE(it.optimizer.set_lr(0.5))), 0);
  EXPECT_EQ(recordings_after(CHANGE(manual_seed(9))), 0);
  EXPECT_EQ(recordings_after(CHANGE(x = noise({20, 4}).narrow(0, 5, 8))), 0);
  EXPECT_EQ(recordings_after(CHANGE(it.model.eval().predict(x); it.model.train())), 0);
  EXPECT_EQ(recordings_after(CHANGE(it.model.parameters()[0].requires_grad_(false).requires_grad_())), 0);
  EXPECT_EQ(
      recordings_after(CHANGE(Learner other; other.train(x, y); it.model.load_state_dict(other.model.state_dict());
                              it.optimizer.load_state_dict(other.optimizer.state_dict()))),
      0);
}

TEST(Capture, NeverReplaysAStaleStep) {
  EXPECT_EQ(recordings_after(CHANGE(x = noise({5, 4}); y = noise({5, 2}))), 1);
  EXPECT_EQ(recordings_after(CHANGE(x = noise({4, 8}).transpose())), 1);
  EXPECT_EQ(recordings_after(CHANGE(it.model.eval())), 1);
  EXPECT_EQ(recordings_after(CHANGE(it.model[3].eval())), 1);
  EXPECT_EQ(recordings_after(CHANGE(it.model.parameters()[0].requires_grad_(false))), 1);
  EXPECT_EQ(recordings_after(CHANGE(it.model.parameters()[1].set_data(noise({6})))), 1);
  EXPECT_EQ(recordings_after(CHANGE(it.model.add(nn::Tanh()))), 1);
  EXPECT_EQ(recordings_after(CHANGE(static_cast<nn::Dropout&>(it.model[3]) = nn::Dropout(0.1))), 1);
  EXPECT_EQ(recordings_after(CHANGE(it.model.parameters()[0].register_hook([](const Tensor& g) { return -g; }))), 1);
  EXPECT_EQ(recordings_after(CHANGE(it.optimizer.set_parameters(it.model[4].named_parameters()))), 1);
  EXPECT_EQ(recordings_after(CHANGE(it.optimizer = optim::Adam(it.model.parameters(), {.lr = 0.1}))), 1);
  EXPECT_EQ(recordings_after(CHANGE(it.model.to(float64); x = x.to(float64); y = y.to(float64))), 1);
  EXPECT_EQ(recordings_after(CHANGE(it.model.to(Device()); x = x.to(Device()); y = y.to(Device()))),
            test_device().is_cpu() ? 0 : 1);
}

TEST(Capture, KeepsAPlanForEachModeAndShape) {
  nn::Dropout dropout(0.5);
  const Setting scale(1);
  generator_state(test_device());
  auto step = graph::capture([&](const Tensor& x) { return sum(dropout(x) > 0) * scale.get(); }, {.max_plans = 4});
  const Tensor x = ones({1000}, {.device = test_device()});
  for (int i = 0; i < 3; ++i) {
    dropout.train();
    const Tensor first = step(x);
    EXPECT_NEAR(first.item<double>(), 500, 100);
    dropout.eval();
    EXPECT_EQ(step(x).item<double>(), 1000);
    scale.set(2);
    EXPECT_EQ(step(x).item<double>(), 2000);
    EXPECT_EQ(step(x.narrow(0, 0, 10)).item<double>(), 20);
    scale.set(1);
  }
  EXPECT_EQ(step.recordings(), 4);
  step.reset();
  step(x);
  EXPECT_EQ(step.recordings(), 5);
}

TEST(Capture, LeavesHeldResultsAndGradientsAlone) {
  const Tensor w = there({1., 1.}).requires_grad_();
  auto step = graph::capture([&](const Tensor& x) {
    w.set_grad({});
    sum(w * x).backward();
    return std::pair(x * 2, x);
  });
  std::vector<Tensor> held;
  for (int i = 0; i < 6; ++i) {
    const auto [twice, same] = step(there({1., 2.}) * i);
    held.insert(held.end(), {twice / 2, twice.reshape({2}), same.detach(), w.grad()});
  }
  for (std::size_t i = 0; i < held.size(); ++i)
    EXPECT_TRUE(near(held[i], tensor({1., 2.}) * (i / 4) * (i % 4 == 1 ? 2 : 1))) << i;
  step(there({1., 2.})).first.requires_grad_();
  EXPECT_FALSE(step(there({1., 2.})).first.requires_grad());
}

TEST(Capture, AddsToGradientsThatItDoesNotClear) {
  const Tensor w = there({1., 1.}).requires_grad_();
  auto accumulate = graph::capture([&](const Tensor& x) { sum(w * x).backward(); });
  auto update = graph::capture([&] {
    const NoGrad no_grad;
    w -= w.grad();
    w.set_grad({});
  });
  for (int round = 1; round <= 4; ++round) {
    for (int i = 1; i <= 3; ++i) accumulate(there({1., 2.}) * i);
    EXPECT_TRUE(near(w.grad(), tensor({6., 12.})));
    update();
    EXPECT_FALSE(w.grad().defined());
    EXPECT_TRUE(near(w, 1 - tensor({6., 12.}) * round));
  }
  EXPECT_EQ(accumulate.recordings() + update.recordings(), 3);
}

TEST(Capture, GivesAnArgumentItsGradient) {
  auto step = graph::capture([](const Tensor& x) { sum(x * x).backward(); });
  const Tensor a = there({1., 2.}).requires_grad_();
  const Tensor b = there({3., 4.}).requires_grad_();
  for (int i = 0; i < 4; ++i) {
    step(a);
    step(b);
  }
  EXPECT_TRUE(near(a.grad(), a * 8));
  EXPECT_TRUE(near(b.grad(), b * 8));
  EXPECT_TRUE(throws<ValueError>([&] { step(a * 2); }, {"ran before the step", "detach"}));
  auto triple = graph::capture([](const Tensor& x) { x *= 3; });
  EXPECT_TRUE(throws<GradientError>([&] { triple(a + 0); }, {"has a history", "overwritten"}));
  EXPECT_TRUE(throws<GradientError>([&] { step(a.detach()); }, {"does not require"}));
}

TEST(Capture, TakesSecondDerivativesAndFreezingWithinTheStep) {
  const Tensor w = there({2.}).requires_grad_();
  const Tensor v = there({3.}).requires_grad_();
  auto step = graph::capture([&](const Tensor& x) {
    x.requires_grad_();
    w.set_grad({});
    v.set_grad({});
    v.requires_grad_();
    sum(autograd::grad(sum(w * x * x), {x}, {.create_graph = true})[0] * v).backward();
    v.requires_grad_(false);
    sum(w * v).backward();
  });
  for (int i = 1; i <= 5; ++i) {
    step(there({1.}) * i);
    EXPECT_TRUE(near(w.grad(), tensor({6. * i + 3})));
    EXPECT_TRUE(near(v.grad(), tensor({4. * i})));
  }
  EXPECT_EQ(step.recordings(), 1);
}

TEST(Capture, FollowsTensorsFromOutside) {
  Tensor scale = there({2.});
  const Tensor number = tensor(1.);
  auto step = graph::capture([&](const Tensor& x) {
    const Tensor start = tensor({10.}).to(x.device());
    start += x * scale.reshape({1}) * number;
    return start;
  });
  const auto result = [&] { return step(there({1.})).item<float>(); };
  for (int i = 0; i < 3; ++i) EXPECT_EQ(result(), 12);
  scale.fill_(3);
  number.fill_(2);
  EXPECT_EQ(result(), 16);
  EXPECT_EQ(step.recordings(), 1);
  scale = there({4.});
  EXPECT_EQ(result(), 18);
}

TEST(Capture, FollowsAnotherStepsResult) {
  Tensor h;
  auto first = graph::capture([](const Tensor& x) { return x + 1; });
  auto second = graph::capture([&] { return h * 2; });
  for (int i = 0; i < 10; ++i) {
    h = first(there({1.}) * i);
    for (int again = 0; again < 3; ++again) EXPECT_EQ(second().item<float>(), 2 * (i + 1));
  }
}

TEST(Capture, LetsEachShapeMakeItsOwnState) {
  std::map<std::int64_t, Tensor> tables;
  auto step = graph::capture([&](const Tensor& x) {
    Tensor& table = tables[x.numel()];
    if (!table.defined()) table = ones_like(x) * x.numel();
    return sum(x * table);
  });
  for (int i = 0; i < 30; ++i) {
    const int size = 1 + i % 6;
    EXPECT_EQ(step(ones({size}, {.device = test_device()})).item<float>(), size * size);
  }
  EXPECT_EQ(step.recordings(), 12);
}

TEST(Capture, InsideALayerFollowsPredictsMode) {
  struct Wrapped : nn::Layer {
    nn::Dropout& dropout = add("dropout", nn::Dropout(0.5));
    graph::Captured<std::function<Tensor(const Tensor&)>> step =
        graph::capture(std::function([this](const Tensor& x) { return dropout(x) * 1; }));
    Tensor forward(const Tensor& x) override { return step(x); }
  } layer;
  const Tensor x = ones({1, 100}, {.device = test_device()});
  const NoGrad no_grad;
  for (int i = 0; i < 5; ++i) {
    EXPECT_FALSE(identical(layer(x), x));
    EXPECT_TRUE(identical(layer.predict(x), x));
  }
}

TEST(CaptureOnCpu, CopesWithTwoTensorsOnOneBuffer) {
  std::vector<float> values{1};
  const Tensor a = from_blob(values.data(), {1});
  const Tensor b = from_blob(values.data(), {1});
  auto step = graph::capture([&] {
    const Tensor before = b * 2;
    a += 1;
    return before + b * 2;
  });
  for (int i = 1; i <= 5; ++i) EXPECT_EQ(step().item<float>(), 4 * i + 2);
}

TEST(Capture, CopesWithSharedMemory) {
  const Tensor state = there({1., 2.});
  const auto function = [&](const Tensor& to, const Tensor& from) {
    const Tensor before = from * 2;
    to += from;
    state *= 2;
    return before + from;
  };
  auto step = graph::capture(function);
  for (int i = 0; i < 3; ++i) step(there({0., 0.}), there({0., 0.}));
  state.copy_(tensor({1., 2.}));
  const Tensor a = there({1., 1.});
  EXPECT_TRUE(near(step(a, a), tensor({4., 4.})));
  EXPECT_TRUE(near(step(a, there({5., 5.})), tensor({15., 15.})));
  EXPECT_TRUE(near(step(a, a), tensor({28., 28.})));
  EXPECT_TRUE(near(step(a, state), tensor({32., 64.})));
  EXPECT_TRUE(near(a, tensor({22., 30.})));

  const Tensor loss = sum(state * there({1., 1.}).requires_grad_());
  step(a, there({5., 5.}));
  EXPECT_TRUE(throws<GradientError>([&] { loss.backward(); }, {"overwritten"}));
}

TEST(Capture, NamesTheLineThatReadsAValue) {
  const Tensor outside = there({1.});
  std::ostringstream log;
  const auto expect_refused = [](int line, const std::function<void(const Tensor&)>& read) {
    auto step = graph::capture(read);
    EXPECT_TRUE(throws<NoDataError>([&] { step(there({1.})); },
                                    {"capture_test.cpp:" + std::to_string(line) + ": cannot read", "captured at"}));
  };
  expect_refused(__LINE__, [](const Tensor& x) { sum(x).item<float>(); });
  expect_refused(__LINE__, [](const Tensor& x) { (x > 0).to_vector<bool>(); });
  expect_refused(__LINE__, [](const Tensor& x) { x.data<float>(); });
  expect_refused(__LINE__, [](const Tensor& x) { allclose(x, x); });
  expect_refused(__LINE__, [&](const Tensor& x) { log << x; });
  expect_refused(__LINE__, [](const Tensor& x) { nonzero(x); });
  expect_refused(__LINE__, [&](const Tensor&) { outside.item<float>(); });
  expect_refused(__LINE__, [](const Tensor&) { rand({}).item<float>(); });
  expect_refused(__LINE__, [](const Tensor&) { zeros({1}).data<float>(); });
  auto masked = graph::capture([](const Tensor& x) { return x[x > 0] + 1; });
  EXPECT_TRUE(throws<NoDataError>([&] { masked(there({1.})); }, {"capture_test.cpp"}));

  auto harmless = graph::capture([](const Tensor& x) { return x * sum(tensor({1., 2.})).item<double>(); });
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(near(harmless(there({2.})), tensor({6.})));
}

TEST(Capture, RefusesWhatAReplayWouldLeaveOut) {
  const auto expect_refused = [](const Words& words, const std::function<void(const Tensor&)>& function) {
    auto step = graph::capture(function);
    EXPECT_TRUE(throws<ValueError>(
        [&] {
          for (int i = 0; i < 4; ++i) step(there({1.}));
        },
        words));
  };
  Tensor state = there({0.});
  expect_refused({"keeps the result [1] of add", "copy_"}, [&](const Tensor& x) { state = state + x; });
  EXPECT_TRUE(near(state, tensor({4.})));
  expect_refused({"keeps the argument"}, [&](const Tensor& x) { state = x; });
  std::deque<Tensor> queue = {there({1.}), there({2.}), there({3.}), there({4.})};
  expect_refused({"from outside", "that is gone"}, [&](const Tensor& x) {
    x += queue.front();
    queue.pop_front();
  });
  expect_refused({"from_blob"}, [](const Tensor& x) {
    std::vector<float> values{1};
    x += from_blob(values.data(), {1}).to(x.device());
  });
  expect_refused({"through a pointer"}, [](const Tensor& x) {
    const Tensor made = tensor(std::vector{1.f});
    auto* value = made.data<float>();
    x += made.to(x.device());
    *value = 2;
    x += made.to(x.device());
  });
  expect_refused({"other ops, numbers or tensors"}, [calls = 0](const Tensor& x) mutable { x /= ++calls; });
  expect_refused({"other ops, numbers or tensors"}, [u = there({1.}), v = there({0.})](const Tensor&) mutable {
    v.copy_(u * 2);
    std::swap(u, v);
  });
  optim::SGD optimizer({there({1.}).requires_grad_()}, {.lr = 0.1});
  expect_refused({"set_lr", "outside the captured step"}, [&](const Tensor&) { optimizer.set_lr(optimizer.lr() / 2); });
  EXPECT_TRUE(throws<ValueError>([] { graph::capture([] {}, {.max_plans = 0}); }, {"max_plans"}));
}

TEST(Capture, ReportsABadLabelAndUpdatesNothing) {
  const Tensor w = noise({3, 2}).requires_grad_();
  optim::SGD optimizer({w}, {.lr = 0.1});
  auto step = graph::capture([&](const Tensor& y) {
    optimizer.zero_grad();
    const Tensor loss = cross_entropy(w, y);
    loss.backward();
    optimizer.step();
    return loss;
  });
  for (int i = 0; i < 5; ++i) step(there({0, 1, 1}));
  const Tensor before = w.detach().clone();
  EXPECT_TRUE(throws<IndexError>([&] { step(there({0, 9, 1})).item<float>(); }, {"9"}));
  EXPECT_TRUE(identical(w, before));
  step(there({0, 1, 1}));
  EXPECT_FALSE(identical(w, before));
}

TEST(Capture, NestsAndShowsItsOpsToAnObserver) {
  graph::Graph g;
  g.output("y", g.input("x", {1}) * 3);
  const graph::Session session(g, {.device = test_device()});
  auto inner = graph::capture([](const Tensor& x) { return x + 1; });
  auto outer = graph::capture([&](const Tensor& x) { return session.run({{"x", inner(x)}}).at("y"); });
  for (int i = 0; i < 4; ++i) {
    EXPECT_EQ(inner(there({1.}) * i).item<float>(), i + 1);
    EXPECT_EQ(outer(there({1.}) * i).item<float>(), 3 * (i + 1));
  }
  EXPECT_EQ(outer.recordings(), 1);

  struct Counter : Observer {
    int count = 0;
    void observe(const Call& call, const Outputs& /*outputs*/) override { count += call.op.name == "add" ? 1 : 0; }
  } counter;
  inner(there({1.}));
  EXPECT_EQ(counter.count, 1);
}

TEST(Capture, OptimisesWithTheSessionsPasses) {
  const Tensor w = noise({4, 3}).requires_grad_();
  const Tensor b = noise({3}).requires_grad_();
  const auto function = [&](const Tensor& x) {
    exp(x);
    const Tensor h = relu(matmul(x, w) + b);
    return sigmoid(h * 2 + 1);
  };
  auto step = graph::capture(function);
  auto plain = graph::capture(function, {.optimize = false});
  const Tensor x = noise({5, 4});
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(identical(step(x), plain(x)));
  EXPECT_EQ(kernels_of(step.explain(), 1), (Words{"linear", "fused"}));
  EXPECT_EQ(kernels_of(plain.explain(), 1), (Words{"exp", "matmul", "add", "relu", "mul", "add", "sigmoid"}));
}

}  // namespace
}  // namespace reel::test
