// What holds for every optimizer, and for the parts that go round one. Their rules are checked in optimizer_test.cpp.
#include <reel/core/autocast.h>
#include <reel/core/core.h>
#include <reel/optim/optim.h>

#include <cmath>
#include <memory>

#include "tests/optim/problem.h"
#include "tests/support/checks.h"

namespace reel::test {
namespace {

using namespace optim;

class EveryOptimizer : public testing::TestWithParam<Maker> {};
INSTANTIATE_TEST_SUITE_P(, EveryOptimizer, testing::ValuesIn(makers()), [](const auto& row) { return row.param.name; });

TEST_P(EveryOptimizer, TwoStepsALoadAndTwoStepsGiveTheBitsOfFour) {
  const Problem whole;
  Optimizer unbroken = GetParam().make(whole.parameters);
  whole.descend(unbroken, 4);

  const Problem broken;
  Optimizer before = GetParam().make(broken.parameters);
  broken.descend(before, 2);
  Optimizer after = GetParam().make(broken.parameters);
  after.load_state_dict(on_host(before.state_dict()));
  broken.descend(after, 2);
  EXPECT_TRUE(identical(broken.values(), whole.values()));
  EXPECT_LT(whole.loss().item<double>(), Problem().loss().item<double>());
}

TEST_P(EveryOptimizer, ASkippedStepLeavesNoTrace) {
  const Problem plain;
  const Problem skipping;
  Optimizer reference = GetParam().make(plain.parameters);
  Optimizer optimizer = GetParam().make(skipping.parameters);
  const Tensor yes = tensor(true, {.device = test_device()});
  if (optimizer.needs_closure()) {
    EXPECT_TRUE(throws<ValueError>([&] { optimizer.step_unless(yes); }, {"closure"}));
    return;
  }
  plain.descend(reference, 2);
  for (const bool skip : {true, false, true, false}) {
    optimizer.zero_grad();
    (skipping.loss() * (skip ? HUGE_VAL : 1)).backward();
    optimizer.step_unless(skip ? yes : ~yes);
  }
  EXPECT_TRUE(identical(skipping.values(), plain.values()));
}

TEST_P(EveryOptimizer, ABadLabelChangesNoParameter) {
  const Problem problem;
  Optimizer optimizer = GetParam().make(problem.parameters);
  const Tensor before = problem.values();
  EXPECT_TRUE(throws<IndexError>([&] {
    optimizer
        .step([&] {
          Tensor loss = problem.loss() + cross_entropy(problem.parameters[0], full({4}, 9, {.device = test_device()}));
          loss.backward();
          return loss;
        })
        .item<double>();
  }));
  EXPECT_TRUE(identical(problem.values(), before));
}

TEST_P(EveryOptimizer, StepsInFullPrecisionUnderAutocast) {
  const Problem plain;
  const Problem mixed;
  Optimizer reference = GetParam().make(plain.parameters);
  Optimizer optimizer = GetParam().make(mixed.parameters);
  plain.descend(reference, 1);
  const Autocast half(bfloat16);
  optimizer.step([&] {
    optimizer.zero_grad();
    Tensor loss = [&] {
      const Autocast off(std::nullopt);
      return mixed.loss();
    }();
    loss.backward();
    return loss;
  });
  EXPECT_TRUE(identical(mixed.values(), plain.values()));
}

TEST(Groups, HaveTheirOwnOptionsAndFollowTheFirstInTheRest) {
  const std::vector<Tensor> p{leaf({1.0}), leaf({1.0}), leaf({1.0})};
  SGD optimizer({p[0], p[1]}, {.lr = 0.5, .weight_decay = 1});
  EXPECT_EQ(optimizer.add_group({p[1]}, {{"weight_decay", 0}}), 1);
  EXPECT_EQ(optimizer.add_group({p[2]}, {{"lr", 0.125}}), 2);
  const auto step = [&] {
    for (const Tensor& each : p) each.set_grad(ones_like(each));
    optimizer.step();
    return cat(p).detach();
  };
  EXPECT_TRUE(near(step(), tensor({0.0, 0.5, 0.75})));
  optimizer.set_lr(0.25);
  optimizer.set_option("weight_decay", 2);
  EXPECT_TRUE(near(step(), tensor({-0.25, 0.25, 0.4375})));
  EXPECT_EQ(optimizer.options(1)["weight_decay"], 0);
  EXPECT_EQ(optimizer.options(2)["weight_decay"], 2);

  optimizer.set_option("momentum", 0.5, 2);
  optimizer.set_parameters(TensorDict{{"c", p[2]}, {"b", p[1]}, {"a", p[0]}});
  TensorDict state = optimizer.state_dict();
  EXPECT_TRUE(state.contains("c.momentum_buffer") && !state.contains("a.momentum_buffer"));
  state.set("lr.2", tensor(3.0));
  optimizer.load_state_dict(state);
  optimizer.set_lr(2);
  EXPECT_EQ(optimizer.lr(1), 2);
  EXPECT_EQ(optimizer.lr(2), 3);
}

TEST(Groups, RefuseBadOptionsAndChangeNothing) {
  const Tensor w = leaf({1.0});
  SGD optimizer({w}, {.momentum = 0.9});
  EXPECT_TRUE(
      throws<ValueError>([&] { optimizer.add_group({w}, {{"decay", 0}}); }, {"SGD", "'decay'", "weight_decay"}));
  EXPECT_TRUE(throws<ValueError>([&] { optimizer.add_group({leaf({2.0})}, {{"lr", -1}}); }, {"lr", "-1"}));
  EXPECT_TRUE(throws<IndexError>([&] { optimizer.set_lr(1, 1); }, {"group 1"}));
  EXPECT_EQ(optimizer.named_parameters().size(), 1U);
  optimizer.add_group({w}, {{"nesterov", true}});
  EXPECT_TRUE(throws<ValueError>([&] { optimizer.set_option("momentum", 0); }, {"nesterov"}));
  EXPECT_EQ(optimizer.options()["momentum"], 0.9);
  EXPECT_TRUE(throws<ValueError>([&] { LBFGS({w}).add_group({w}, {}); }, {"LBFGS", "groups"}));
  EXPECT_TRUE(throws<ValueError>([] { (void)RMSprop({.alpha = 1.5}); }, {"RMSprop", "alpha", "1.5"}));
  EXPECT_TRUE(throws<ValueError>([] { (void)Adagrad({.lr_decay = -1}); }, {"Adagrad", "lr_decay"}));
  EXPECT_TRUE(throws<ValueError>([] { (void)Muon({.ns_steps = -1}); }, {"Muon", "ns_steps"}));
  EXPECT_TRUE(throws<ValueError>([] { (void)LBFGS({.max_iter = 0}); }, {"LBFGS", "max_iter"}));
}

struct Scripted : Rule {
  explicit Scripted(std::function<Tensor(Step&)> given) : Rule("Scripted"), script(std::move(given)) {}
  TensorDict initial_state(const Tensor& parameter, const Options& /*options*/) const override {
    return {{"last", parameter}};
  }
  Tensor update(Step& step) const override { return script(step); }

  std::function<Tensor(Step&)> script;
};

void run_script(const Tensor& w, int steps, const std::function<Tensor(Rule::Step&)>& script) {
  Optimizer optimizer(std::make_shared<Scripted>(script), {w}, {{"lr", 1}});
  EXPECT_FALSE(optimizer.is_static());
  w.set_grad(ones_like(w));
  for (int step = 0; step < steps; ++step) optimizer.step();
}

TEST(Rule, MayKeepTheOldParameterAsState) {
  for (const DType dtype : {float32, bfloat16}) {
    const Tensor w = ones({1}, {.dtype = dtype, .device = test_device()}).requires_grad_();
    run_script(w, 5, [](Rule::Step& step) {
      EXPECT_EQ(step.gradient.dtype(), float32);
      const Tensor last = step.state.at("last");
      step.state.set("last", step.parameter);
      return step.parameter + last;
    });
    EXPECT_EQ(w.item<int>(), 13);
  }
}

TEST(Rule, IsToldOfItsMistakes) {
  const auto refused = [](const std::function<Tensor(Rule::Step&)>& script, const char* word) {
    return throws([&] { run_script(leaf({1.0, 2.0}), 1, script); }, {"Scripted", word});
  };
  EXPECT_TRUE(refused([](Rule::Step& step) { return step.parameter -= step.gradient; }, "in place"));
  EXPECT_TRUE(refused([](Rule::Step& step) { return sum(step.parameter); }, "[2]"));
  EXPECT_TRUE(refused(
      [](Rule::Step& step) {
        step.state.set("other", step.gradient);
        return step.parameter;
      },
      "'other'"));
  EXPECT_TRUE(throws<ValueError>([] { (void)Optimizer(std::make_shared<Scripted>(nullptr), {}); }, {"lr"}));
}

TEST(Clipping, ScalesByTheJointNormAndCountsATiedParameterOnce) {
  const Tensor a = leaf({0.0, 0.0});
  const Tensor b = leaf({0.0});
  const auto clipped = [&](double most, double type, double norm) {
    a.set_grad(leaf({3.0, -4.0}));
    b.set_grad(leaf({-12.0}));
    EXPECT_NEAR(clip_grad_norm_({a, b, a, leaf({5.0})}, most, type).item<double>(), norm, 1e-5);
    return cat({a.grad(), b.grad()});
  };
  EXPECT_TRUE(near(clipped(6.5, 2, 13), tensor({1.5, -2.0, -6.0})));
  EXPECT_TRUE(near(clipped(1.9, 1, 19), tensor({0.3, -0.4, -1.2})));
  EXPECT_TRUE(near(clipped(3, HUGE_VAL, 12), tensor({0.75, -1.0, -3.0})));
  EXPECT_TRUE(identical(clipped(14, 2, 13), tensor({3.0, -4.0, -12.0})));
  clip_grad_value_({a, b}, 3.5);
  EXPECT_TRUE(near(cat({a.grad(), b.grad()}), tensor({3.0, -3.5, -3.5})));
  EXPECT_EQ(clip_grad_norm_({leaf({1.0})}, 1).item<double>(), 0);
  EXPECT_TRUE(throws<ValueError>([&] { clip_grad_norm_({a}, -1); }, {"max_norm", "-1"}));
  EXPECT_TRUE(throws<ValueError>([&] { clip_grad_norm_({a}, 1, 0); }, {"norm_type"}));
}

TEST(GradientAccumulator, GivesTheGradientOfTheWholeBatchAlsoAcrossALoad) {
  const Problem problem;
  SGD optimizer(problem.parameters);
  problem.loss().backward();
  const Tensor whole = problem.parameters[0].grad();
  GradientAccumulator first(optimizer);
  GradientAccumulator second(optimizer);
  for (int round = 0; round < 2; ++round) {
    optimizer.zero_grad();
    (round == 0 ? first : second).backward(problem.loss(0, 5), 5);
    if (round == 0) {
      const TensorDict state = on_host(first.state_dict());
      optimizer.zero_grad();
      second.load_state_dict(state);
    }
    second.backward(problem.loss(5, 3), 3);
    second.average();
    EXPECT_TRUE(near(problem.parameters[0].grad(), whole));
  }
  EXPECT_TRUE(
      throws<ValueError>([&] { first.load_state_dict({{"weight", tensor(1.0)}, {"x.grad", whole}}); }, {"x.grad"}));
}

TEST(GradScaler, SkipsAndShrinksOnOverflowGrowsOtherwiseAndResumes) {
  const Tensor w = leaf({0.0});
  SGD optimizer({w}, {.lr = 1});
  const GradScalerOptions options{.init_scale = 8, .growth_interval = 2};
  GradScaler scaler(options);
  std::vector<double> scales;
  for (const double slope : {1.0, HUGE_VAL, 1.0, 1.0, 1.0, std::nan(""), 4.0}) {
    optimizer.zero_grad();
    scaler.scale(sum(w * slope)).backward();
    EXPECT_EQ(scaler.step(optimizer, [&] { clip_grad_value_({w}, 2); }).item<bool>(), !std::isfinite(slope));
    scales.push_back(scaler.current_scale());
    const TensorDict state = on_host(scaler.state_dict());
    scaler = GradScaler(options);
    scaler.load_state_dict(state);
  }
  EXPECT_EQ(scales, (std::vector<double>{8, 4, 4, 8, 8, 4, 4}));
  EXPECT_EQ(w.item<double>(), -6);
  EXPECT_TRUE(throws<ValueError>([] { (void)GradScaler({.backoff_factor = 1}); }, {"backoff_factor"}));
  EXPECT_TRUE(throws<ValueError>(
      [&] { scaler.load_state_dict({{"scale", tensor(0.0)}, {"growth_tracker", tensor(0)}}); }, {"scale"}));
}

TEST(GradScaler, SavesAGradientThatFloat16WouldLose) {
  for (const double scale : {1.0, 0x1p20}) {
    const Tensor w = leaf({{0.0}});
    SGD optimizer({w}, {.lr = 1});
    GradScaler scaler({.init_scale = scale});
    const Autocast half(float16);
    scaler.scale(sum(matmul(ones_like(w), w).to(float32)) * 0x1p-30).backward();
    scaler.step(optimizer);
    EXPECT_EQ(w.item<double>(), scale == 1 ? 0 : -0x1p-30);
  }
}

TEST(Autocast, LowersProductsAndConvolutionsAndRaisesLosses) {
  const Tensor x = randn({2, 2}, {.device = test_device(), .requires_grad = true});
  const Tensor image = x.reshape({1, 1, 2, 2});
  {
    const Autocast half(bfloat16);
    const Tensor y = linear(x, x, x[0]);
    const Tensor low = x.detach().to(bfloat16);
    EXPECT_TRUE(identical(y, linear(low, low, low[0])));
    EXPECT_EQ(matmul(y, x).dtype(), bfloat16);
    EXPECT_EQ(conv2d(image, image).dtype(), bfloat16);
    EXPECT_EQ(matmul(eye(2, {.dtype = float64}), eye(2, {.dtype = float64})).dtype(), float64);
    EXPECT_EQ(mse_loss(y, y).dtype(), float32);
    cross_entropy(y, arange(2, {.device = test_device()})).backward();
    EXPECT_EQ(x.grad().dtype(), float32);
    EXPECT_TRUE(throws<DTypeError>([] { const Autocast wrong(float32); }, {"float16"}));
    EXPECT_EQ(autocast_dtype(), bfloat16);
  }
  EXPECT_EQ(matmul(x, x).dtype(), float32);
}

struct Course {
  Schedule (*make)(const Optimizer&);
  std::vector<double> factors;
};

TEST(Schedules, FollowTheirCoursesInEveryGroupAlsoAcrossALoad) {
  using O = const Optimizer&;
  const std::vector<Course> courses{
      {[](O o) -> Schedule { return WarmupLR(o, {3}); }, {0.25, 0.5, 0.75, 1, 1}},
      {[](O o) -> Schedule { return StepLR(o, {2, 0.5, 1}); }, {0.5, 1, 1, 0.5, 0.5, 0.25}},
      {[](O o) -> Schedule { return CosineAnnealingLR(o, {.total_steps = 4, .warmup_steps = 1}); },
       {0.5, 1, 0.75, 0.25, 0, 0}},
      {[](O o) -> Schedule { return OneCycleLR(o, {6, 0.5, 5, 2}); }, {0.2, 0.6, 1, 0.775, 0.325, 0.1, 0.1}},
      {[](O o) -> Schedule {
         return LambdaLR(o, [](std::int64_t step) { return 1.0 / static_cast<double>(2 + step); });
       },
       {0.5, 1.0 / 3, 0.25}},
      {[](O o) -> Schedule { return ReduceLROnPlateau(o, {.factor = 0.5, .patience = 1, .cooldown = 1}); },
       {1, 1, 1, 1, 0.5, 0.5, 0.5, 0.25}}};
  const auto new_optimizer = [] {
    SGD optimizer({leaf({0.0})}, {.lr = 2});
    optimizer.add_group({leaf({0.0})}, {{"lr", 3}});
    optimizer.add_group({leaf({0.0})}, {});
    return optimizer;
  };
  for (const auto& [make, factors] : courses) {
    Optimizer optimizer = new_optimizer();
    Schedule schedule = make(optimizer);
    for (const double factor : factors) {
      for (const int group : {0, 1, 2}) {
        EXPECT_NEAR(optimizer.lr(group), factor * (group == 1 ? 3 : 2), 1e-12) << schedule.name() << schedule.steps();
      }
      schedule.step(schedule.steps() == 0 ? 2 : 1);
      const TensorDict of_optimizer = optimizer.state_dict();
      const TensorDict of_schedule = schedule.state_dict();
      optimizer = new_optimizer();
      optimizer.load_state_dict(of_optimizer);
      schedule = make(optimizer);
      schedule.load_state_dict(of_schedule);
    }
  }
}

TEST(Schedules, MultiplyTheirEffectsAndGoOnFromARateThatWasSet) {
  SGD optimizer({leaf({0.0})}, {.lr = 1});
  WarmupLR warmup(optimizer, {3});
  StepLR halving(optimizer, {2, 0.5});
  ReduceLROnPlateau plateau(optimizer, {.factor = 0.1, .patience = 2});
  for (const double rate : {0.5, 0.75 / 2, 1.0 / 2, 0.1 / 4, 0.1 / 4, 0.1 / 8}) {
    warmup.step();
    halving.step();
    plateau.step(1);
    EXPECT_NEAR(optimizer.lr(), rate, 1e-15) << warmup.steps();
  }
  optimizer.set_lr(1);
  CosineAnnealingLR cosine(optimizer, {.total_steps = 3, .min_lr = 0.2});
  cosine.step();
  optimizer.set_lr(0.5);
  cosine.step();
  EXPECT_NEAR(optimizer.lr(), 0.2 + 0.3 * (0.25 / 0.75), 1e-15);
  cosine.step();
  optimizer.set_lr(0.1);
  cosine.step();
  EXPECT_EQ(optimizer.lr(), 0.1);
}

TEST(Schedules, RefuseBadOptionsAndUses) {
  const SGD optimizer;
  EXPECT_TRUE(throws<ValueError>([] { (void)StepLR({.gamma = 0.5}); }, {"StepLR", "step_size"}));
  EXPECT_TRUE(throws<ValueError>([] { (void)CosineAnnealingLR({5, 0, 5}); }, {"total_steps"}));
  EXPECT_TRUE(throws<ValueError>([] { (void)OneCycleLR({5, 1.5}); }, {"pct_start"}));
  EXPECT_TRUE(throws<ValueError>([] { WarmupLR({1}).step(); }, {"no optimizer"}));
  EXPECT_TRUE(throws<ValueError>([&] { ReduceLROnPlateau(optimizer).step(); }, {"figure"}));
  EXPECT_TRUE(throws<ValueError>([&] { WarmupLR(optimizer, {0}).attach(SGD()); }, {"another optimizer"}));
  LambdaLR falling(optimizer, [](std::int64_t step) { return static_cast<double>(1 - 2 * step); });
  EXPECT_TRUE(throws<ValueError>([&] { falling.step(); }, {"LambdaLR", "-0.001"}));
  EXPECT_TRUE(
      throws<ValueError>([&] { falling.load_state_dict(ReduceLROnPlateau(optimizer).state_dict()); }, {"best"}));
  EXPECT_EQ(falling.steps(), 0);
}

}  // namespace
}  // namespace reel::test
