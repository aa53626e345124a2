// Each program runs eagerly and captured, and must give the same results without being recorded over and over.
#include <reel/autograd/recompute.h>
#include <reel/core/autocast.h>
#include <reel/graph/capture.h>

#include <cmath>
#include <optional>
#include <thread>

#include "tests/optim/problem.h"
#include "tests/support/checks.h"

namespace reel::test {
namespace {

using namespace optim;
using T = const Tensor&;
using Step = std::function<Tensor(T)>;

class Runner {
 public:
  explicit Runner(bool captures) : captures_(captures) {}

  Step operator()(const Step& step) {
    if (!captures_) return step;
    const auto captured = std::make_shared<graph::Captured<Step>>(graph::capture(step));
    steps_.push_back(captured);
    return [captured](T x) { return (*captured)(x); };
  }

  std::int64_t recordings() const {
    std::int64_t count = 0;
    for (const auto& step : steps_) count += step->recordings();
    return count;
  }

 private:
  bool captures_;
  std::vector<std::shared_ptr<graph::Step>> steps_;
};

void expect_same(std::int64_t most_recordings, const std::function<Tensor(const Problem&, Runner&)>& program) {
  Runner eager(false);
  Runner captured(true);
  const Tensor want = program(Problem(), eager);
  EXPECT_TRUE(near(program(Problem(), captured), want, 1e-4, 1e-5));
  EXPECT_LE(captured.recordings(), most_recordings);
}

Tensor number(double value) { return full({}, value, {.device = test_device()}); }

TEST(CapturedSteps, FollowSchedulesScalersLoadsAndOptions) {
  for (const Maker& maker : makers()) {
    SCOPED_TRACE(maker.name);
    if (!maker.make({leaf({0.0})}).is_static()) continue;
    expect_same(4, [&](const Problem& problem, Runner& runner) {
      Optimizer optimizer = maker.make(problem.parameters);
      optimizer.add_group({problem.parameters[1]}, {{"lr", 0.02}});
      StepLR schedule(optimizer, {.step_size = 2, .gamma = 0.8});
      GradScaler scaler({.growth_interval = 3});
      const Step step = runner([&](T factor) {
        optimizer.zero_grad();
        scaler.scale(problem.loss() * factor).backward();
        return scaler.step(optimizer, [&] { clip_grad_norm_(problem.parameters, 0.5); });
      });
      const TensorDict at_first = on_host(optimizer.state_dict());
      for (int i = 0; i < 14; ++i) {
        EXPECT_EQ(step(number(i % 5 == 3 ? HUGE_VAL : 1)).item<bool>(), i % 5 == 3);
        schedule.step();
        if (i == 6) optimizer.load_state_dict(at_first);
        if (i == 9) optimizer.set_option("weight_decay", 0.5);
      }
      return cat({problem.values(), scaler.state_dict().at("scale").reshape({1})});
    });
  }
}

TEST(CapturedSteps, MakeTheirStateOnceAndAccumulateInStepsOfTheirOwn) {
  expect_same(6, [](const Problem& problem, Runner& runner) {
    Adagrad optimizer(problem.parameters, {.lr = 0.1});
    GradientAccumulator accumulator(optimizer);
    const Step add = runner([&](T factor) {
      accumulator.backward(problem.loss() * factor, 2);
      return factor;
    });
    const Step update = runner([&](T unused) {
      accumulator.average();
      clip_grad_value_(problem.parameters, 0.3);
      optimizer.step();
      optimizer.zero_grad();
      return unused;
    });
    for (int round = 0; round < 9; ++round) {
      for (int batch = 0; batch <= round % 3; ++batch) add(number(1 + batch));
      update(number(0));
    }
    return problem.values();
  });
}

TEST(CapturedSteps, NoticeAutocastAroundThemAndKeepItInsideThem) {
  const Tensor x = ones({2, 2}, {.device = test_device()});
  auto around = graph::capture([](T a) { return matmul(a, a); });
  auto inside = graph::capture([](T a) {
    const Autocast half(bfloat16);
    return matmul(a, a);
  });
  for (int i = 0; i < 6; ++i) {
    const std::optional<DType> mode = i % 2 == 0 ? std::nullopt : std::optional(float16);
    const Autocast scope(mode);
    EXPECT_EQ(around(x).dtype(), mode.value_or(float32));
    EXPECT_EQ(inside(x).dtype(), bfloat16);
    EXPECT_EQ(autocast_dtype(), mode);
  }
  std::thread([&] {
    const Autocast half(float16);
    EXPECT_EQ(around(x).dtype(), float16);
  }).join();
  EXPECT_EQ(around.recordings(), 2);
  EXPECT_EQ(inside.recordings(), 2);
}

TEST(CapturedSteps, RecomputeWithDropoutAndStatistics) {
  expect_same(2, [](const Problem& problem, Runner& runner) {
    SGD optimizer(problem.parameters, {.lr = 0.1});
    const Tensor running_mean = zeros({4}, {.device = test_device()});
    const Tensor running_var = ones_like(running_mean);
    const auto block = [&](T x) {
      const Tensor y = linear(x, problem.parameters[0], problem.parameters[1]);
      return dropout(batch_norm(y, running_mean, running_var, {}, {}, {.training = true}));
    };
    const Step step = runner([&](T x) {
      optimizer.zero_grad();
      Tensor loss = mse_loss(autograd::recompute(block, x), problem.y);
      loss.backward();
      optimizer.step();
      return loss;
    });
    for (int i = 0; i < 6; ++i) step(problem.x);
    return cat({problem.values(), running_mean, running_var});
  });
}

TEST(CapturedSteps, RecomputeToSaveMemory) {
  const auto bytes_held = [](bool recomputes) {
    const Tensor w = randn({32, 32}, {.requires_grad = true});
    const auto block = [&](T x) {
      Tensor h = x;
      for (int layer = 0; layer < 8; ++layer) h = tanh(matmul(h, w));
      return h;
    };
    auto step = graph::capture([&](T x) {
      Tensor h = x;
      for (int i = 0; i < 8; ++i) h = recomputes ? autograd::recompute(block, h) : block(h);
      w.set_grad({});
      sum(h).backward();
    });
    const std::size_t before = memory_stats().in_use;
    for (int i = 0; i < 3; ++i) step(ones({512, 32}));
    return memory_stats().in_use - before;
  };
  EXPECT_LT(bytes_held(true), bytes_held(false) / 2);
}

TEST(CapturedSteps, ServeAsTheClosureOfLBFGS) {
  expect_same(2, [](const Problem& problem, Runner& runner) {
    LBFGS optimizer(problem.parameters, {.max_iter = 4, .strong_wolfe = true});
    const Step closure = runner([&](T factor) {
      optimizer.zero_grad();
      Tensor loss = problem.loss() * factor;
      loss.backward();
      return loss;
    });
    const Tensor first_loss = optimizer.step([&] { return closure(number(1)); });
    return cat({problem.values(), first_loss.detach().reshape({1})});
  });
}

TEST(CapturedSteps, RefuseWhatWorksOnTheHost) {
  const Problem problem;
  LBFGS optimizer(problem.parameters);
  StepLR schedule(optimizer, {1});
  EXPECT_TRUE(throws([&] { graph::capture([&] { problem.descend(optimizer, 1); })(); }, {"LBFGS"}));
  EXPECT_TRUE(throws([&] { graph::capture([&] { schedule.step(); })(); }, {"Schedule::step"}));
}

}  // namespace
}  // namespace reel::test
