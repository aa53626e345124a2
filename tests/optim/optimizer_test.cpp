#include <reel/core/core.h>
#include <reel/optim/optim.h>

#include <cmath>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

using optim::Adam;
using optim::AdamW;
using optim::Optimizer;
using optim::SGD;

// The published rules, for one number.
struct Plain {
  double value;
  double mean = 0;
  double mean_square = 0;
  double velocity = 0;
  int steps = 0;

  void sgd(double gradient, const optim::SGDOptions& options) {
    gradient += options.weight_decay * value;
    mean = steps++ == 0 ? gradient : options.momentum * mean + gradient;
    value -= options.lr * (options.nesterov ? gradient + options.momentum * mean : mean);
  }

  void adam(double gradient, const optim::AdamOptions& options) {
    gradient += options.weight_decay * value;
    ++steps;
    mean = options.beta1 * mean + (1 - options.beta1) * gradient;
    mean_square = options.beta2 * mean_square + (1 - options.beta2) * gradient * gradient;
    const double spread = std::sqrt(mean_square / (1 - std::pow(options.beta2, steps)));
    value -= options.lr * mean / (1 - std::pow(options.beta1, steps)) / (spread + options.eps);
  }

  void rmsprop(double gradient, const optim::RMSpropOptions& options) {
    gradient += options.weight_decay * value;
    mean = options.alpha * mean + (1 - options.alpha) * gradient;
    mean_square = options.alpha * mean_square + (1 - options.alpha) * gradient * gradient;
    const double spread = std::sqrt(mean_square - (options.centered ? mean * mean : 0));
    velocity = options.momentum * velocity + gradient / (spread + options.eps);
    value -= options.lr * velocity;
  }

  void adagrad(double gradient, const optim::AdagradOptions& options) {
    gradient += options.weight_decay * value;
    mean_square += gradient * gradient;
    const double lr = options.lr / (1 + steps++ * options.lr_decay);
    value -= lr * gradient / (std::sqrt(options.initial_accumulator_value + mean_square) + options.eps);
  }
};

struct Variant {
  const char* name;
  std::function<Optimizer(const optim::Parameters&)> make;
  std::function<void(Plain&, double gradient)> plain;
};

void PrintTo(const Variant& variant, std::ostream* out) { *out << variant.name; }

Variant sgd(const char* name, const optim::SGDOptions& options) {
  return {name, [=](const optim::Parameters& parameters) { return SGD(parameters, options); },
          [=](Plain& plain, double gradient) { plain.sgd(gradient, options); }};
}

Variant adam(const char* name, const optim::AdamOptions& options) {
  return {name, [=](const optim::Parameters& parameters) { return Adam(parameters, options); },
          [=](Plain& plain, double gradient) { plain.adam(gradient, options); }};
}

Variant rmsprop(const char* name, const optim::RMSpropOptions& options) {
  return {name, [=](const optim::Parameters& parameters) { return optim::RMSprop(parameters, options); },
          [=](Plain& plain, double gradient) { plain.rmsprop(gradient, options); }};
}

Variant adagrad(const char* name, const optim::AdagradOptions& options) {
  return {name, [=](const optim::Parameters& parameters) { return optim::Adagrad(parameters, options); },
          [=](Plain& plain, double gradient) { plain.adagrad(gradient, options); }};
}

std::vector<Variant> variants() {
  return {sgd("Sgd", {.lr = 0.1}),
          sgd("SgdDecay", {.lr = 0.1, .weight_decay = 0.2}),
          sgd("SgdMomentum", {.lr = 0.1, .momentum = 0.9}),
          sgd("SgdNesterov", {.lr = 0.1, .momentum = 0.8, .weight_decay = 0.2, .nesterov = true}),
          adam("Adam", {}),
          adam("AdamTuned", {.lr = 0.05, .beta1 = 0.6, .beta2 = 0.8, .eps = 0.01, .weight_decay = 0.3}),
          rmsprop("RMSprop", {}),
          rmsprop("RMSpropTuned", {.alpha = 0.8, .eps = 0.01, .weight_decay = 0.2, .momentum = 0.7, .centered = true}),
          adagrad("Adagrad", {}),
          adagrad("AdagradTuned", {.lr = 0.1, .lr_decay = 0.3, .weight_decay = 0.2, .initial_accumulator_value = 0.5}),
          {"MuonLeftToAdamW",
           [](const optim::Parameters& parameters) { return optim::Muon(parameters, {.orthogonalize = false}); },
           [](Plain& plain, double gradient) {
             plain.value *= 1 - 1e-3 * 0.1;
             plain.adam(gradient, {});
           }},
          {"AdamW", [](const optim::Parameters& parameters) { return AdamW(parameters, {.lr = 0.05}); },
           [](Plain& plain, double gradient) {
             plain.value *= 1 - 0.05 * 0.01;
             plain.adam(gradient, {.lr = 0.05});
           }}};
}

Tensor leaf(const Tensor& values) { return values.clone().requires_grad_(); }

void descend(Optimizer& optimizer, const Tensor& parameter, int steps) {
  for (int step = 0; step < steps; ++step) {
    optimizer.zero_grad();
    sum(sin(3 * parameter)).backward();
    optimizer.step();
  }
}

class EachOptimizer : public testing::TestWithParam<Variant> {};
INSTANTIATE_TEST_SUITE_P(, EachOptimizer, testing::ValuesIn(variants()),
                         [](const auto& row) { return row.param.name; });

TEST_P(EachOptimizer, FollowsThePlainRuleAndSkipsParametersWithoutGradients) {
  for (const DType dtype : {float32, float64}) {
    const std::vector<Tensor> parameters{leaf(randn({5, 7}, {.dtype = dtype})), leaf(randn({3}, {.dtype = dtype}))};
    Optimizer optimizer = GetParam().make(parameters);
    std::vector<std::vector<Plain>> plain(2);
    for (int i = 0; i < 2; ++i) {
      for (const double value : parameters[i].to_vector<double>()) plain[i].push_back({value});
    }
    for (int step = 0; step < 8; ++step) {
      optimizer.zero_grad();
      for (int i = 0; i < (step % 3 == 0 ? 1 : 2); ++i) {
        parameters[i].set_grad(randn(parameters[i].shape(), {.dtype = dtype}));
        const std::vector<double> gradient = parameters[i].grad().to_vector<double>();
        for (std::size_t j = 0; j < gradient.size(); ++j) GetParam().plain(plain[i][j], gradient[j]);
      }
      optimizer.step();
    }
    for (int i = 0; i < 2; ++i) {
      std::vector<double> want;
      for (const Plain& number : plain[i]) want.push_back(number.value);
      const double tolerance = dtype == float32 ? 2e-6 : 1e-13;
      EXPECT_TRUE(near(parameters[i].flatten(), tensor(want), tolerance, tolerance));
    }
  }
}

TEST_P(EachOptimizer, TreatsATransposedParameterAsAContiguousOne) {
  const Tensor plain = leaf(randn({6, 19}));
  const Tensor transposed = plain.detach().transpose().contiguous().transpose().detach().requires_grad_();
  ASSERT_FALSE(transposed.is_contiguous());
  const void* memory = transposed.raw_data();
  Optimizer optimizer = GetParam().make({plain, transposed});
  for (int step = 0; step < 4; ++step) {
    plain.set_grad(randn({6, 19}));
    transposed.set_grad(plain.grad().clone());
    optimizer.step();
  }
  EXPECT_TRUE(identical(transposed, plain));
  EXPECT_EQ(transposed.raw_data(), memory);
}

TEST_P(EachOptimizer, UpdatesARepeatedParameterOnce) {
  const Tensor once = leaf(randn({4}));
  const Tensor twice = leaf(once.detach());
  Optimizer plain = GetParam().make({once});
  Optimizer repeated = GetParam().make({twice, twice});
  descend(plain, once, 3);
  descend(repeated, twice, 3);
  EXPECT_TRUE(identical(twice, once));
}

TEST_P(EachOptimizer, ResumesFromItsStateByName) {
  const Tensor whole = leaf(randn({9}));
  const Tensor first = leaf(whole.detach());
  const Tensor idle = leaf(ones({2}));
  Optimizer unbroken = GetParam().make({whole});
  unbroken.set_lr(0.02);
  descend(unbroken, whole, 4);

  Optimizer before = GetParam().make(TensorDict{{"w", first}, {"idle", idle}});
  before.set_lr(0.02);
  descend(before, first, 2);
  const Tensor second = leaf(first.detach());
  Optimizer after = GetParam().make(TensorDict{{"idle", idle}, {"w", second}});
  after.load_state_dict(before.state_dict());
  descend(after, second, 2);
  EXPECT_TRUE(identical(second, whole));
}

TEST_P(EachOptimizer, CarriesItsStateToAParametersNewDtype) {
  const Tensor steady = leaf(randn({9}).to(float64));
  const Tensor converted = leaf(steady.detach().to(float32));
  Optimizer reference = GetParam().make({steady});
  Optimizer optimizer = GetParam().make({converted});
  descend(reference, steady, 4);
  descend(optimizer, converted, 2);
  converted.set_data(converted.detach().to(float64));
  descend(optimizer, converted, 2);
  EXPECT_TRUE(near(converted, steady, 1e-5, 1e-5));
}

// The iteration acts on each singular value alone, and this gradient's are 5 and 12.
TEST(Muon, MovesAlongAPolynomialOfTheSingularValues) {
  const auto iterated = [](double x) {
    for (int step = 0; step < 5; ++step) x = 3.4445 * x - 4.775 * std::pow(x, 3) + 2.0315 * std::pow(x, 5);
    return x;
  };
  const double small = iterated(5.0 / 13);
  const Tensor direction = tensor({{0.6 * small, 0.0}, {0.0, -iterated(12.0 / 13)}, {0.8 * small, 0.0}}, {float64});
  for (const bool like_adamw : {false, true}) {
    const Tensor filters = leaf(ones({3, 2, 1}, {.dtype = float64}));
    filters.set_grad(tensor({{3, 0}, {0, -12}, {4, 0}}, {float64}).unsqueeze(2));
    optim::Muon({filters}, {.lr = 0.5, .match_rms_adamw = like_adamw}).step();
    const double size = like_adamw ? 0.2 * std::sqrt(3) : std::sqrt(1.5);
    EXPECT_TRUE(near(filters.squeeze(2), 0.95 - 0.5 * size * direction, 1e-12, 1e-12));
  }
}

Tensor minimize(const Tensor& start, const optim::LBFGSOptions& options, Tensor (*function)(const Tensor&)) {
  const Tensor x = leaf(start.to(float64));
  optim::LBFGS optimizer({x, leaf(ones({1}, {.dtype = float64}))}, options);
  optimizer.step([&] {
    optimizer.zero_grad();
    Tensor loss = function(x);
    loss.backward();
    return loss;
  });
  return x.detach();
}

TEST(LBFGS, FindsTheMinimumOfRosenbrocksValleyInFewEvaluations) {
  const auto valley = [](const Tensor& x) { return square(1 - x[0]) + 100 * square(x[1] - square(x[0])); };
  EXPECT_TRUE(
      near(minimize(tensor({-1.2, 1.0}), {.max_iter = 50, .tolerance_change = 1e-14, .strong_wolfe = true}, valley),
           ones({2}), 1e-5));
  const auto bowl = [](const Tensor& x) { return sum(square(x - 2) * arange(1, 6)); };
  EXPECT_TRUE(near(minimize(zeros({5}), {}, bowl), full({5}, 2.0), 1e-4));
}

TEST(LBFGS, BacksOutOfARegionWhereTheLossIsNaN) {
  const auto barrier = [](const Tensor& x) { return sum(100 * x - log(x)); };
  EXPECT_TRUE(near(minimize(tensor({0.5}), {.max_iter = 50, .strong_wolfe = true}, barrier), tensor({0.01}), 1e-3));
}

TEST(Optimizer, TakesSeveralDtypesAndKeepsWideStateForHalves) {
  const Tensor half = leaf(ones({3}, {.dtype = bfloat16}));
  const Tensor wide = leaf(ones({3}, {.dtype = float64}));
  Adam optimizer({half, wide}, {.lr = 0.25});
  (sum(half) + sum(wide)).backward();
  optimizer.step();
  EXPECT_TRUE(near(half, full({3}, 0.75)));
  EXPECT_TRUE(near(wide, full({3}, 0.75)));
  EXPECT_EQ(optimizer.state_dict().at("0.exp_avg").dtype(), float32);
}

TEST(Optimizer, ACopyIsTheSameOptimizer) {
  const Tensor w = leaf(zeros({1}));
  SGD optimizer({w}, {.lr = 1});
  Optimizer copy = optimizer;
  w.set_grad(ones({1}));
  copy.step();
  optimizer.set_lr(10);
  copy.step();
  EXPECT_EQ(w.item<float>(), -11);
  copy.zero_grad();
  EXPECT_FALSE(w.grad().defined());
}

TEST(Optimizer, KeepsTheStateOfParametersThatStay) {
  const Tensor w = leaf(randn({3}));
  Adam optimizer({.lr = 1});
  optimizer.set_parameters({w});
  descend(optimizer, w, 2);
  optimizer.set_parameters(TensorDict{{"new", leaf(ones({1}))}, {"old", w}});
  EXPECT_EQ(optimizer.state_dict().at("old.step").item<int>(), 2);
  EXPECT_EQ(optimizer.state_dict().at("new.step").item<int>(), 0);
}

TEST(Optimizer, RefusesStateThatDoesNotFitAndChangesNothing) {
  const Tensor w = leaf(randn({3}));
  Adam optimizer({w}, {.lr = 0.5});
  descend(optimizer, w, 1);
  const auto load = [&](const TensorDict& state) { return [&optimizer, state] { optimizer.load_state_dict(state); }; };
  EXPECT_TRUE(throws<ShapeError>(load(Adam({leaf(ones({4}))}).state_dict()), {"0.exp_avg", "[4]", "[3]"}));
  EXPECT_TRUE(throws<ValueError>(load(SGD({w}, {.momentum = 0.9}).state_dict()), {"0.momentum_buffer"}));
  EXPECT_TRUE(throws<ValueError>(load(SGD({w}).state_dict()), {"0.exp_avg", "missing"}));
  TensorDict negative = Adam({w}).state_dict();
  negative.set("lr", tensor(-1.0));
  EXPECT_TRUE(throws<ValueError>(load(negative), {"lr"}));
  EXPECT_EQ(optimizer.lr(), 0.5);
  EXPECT_EQ(optimizer.state_dict().at("0.step").item<int>(), 1);
}

TEST(Optimizer, RefusesBadOptionsAndParameters) {
  EXPECT_TRUE(throws<ValueError>([] { (void)SGD({.lr = -0.1}); }, {"SGD", "lr", "-0.1"}));
  EXPECT_TRUE(throws<ValueError>([] { (void)Adam({.lr = NAN}); }, {"Adam", "lr"}));
  EXPECT_TRUE(throws<ValueError>([] { (void)SGD({.nesterov = true}); }, {"nesterov", "momentum"}));
  EXPECT_TRUE(throws<ValueError>([] { (void)AdamW({.beta2 = 1}); }, {"AdamW", "beta2"}));
  EXPECT_TRUE(throws<ValueError>([] { (void)SGD(std::vector<Tensor>()); }, {"empty"}));
  EXPECT_TRUE(throws<ValueError>([] { (void)SGD({Tensor()}); }, {"undefined"}));
  EXPECT_TRUE(throws<DTypeError>([] { (void)SGD({arange(3)}); }, {"int64"}));
  EXPECT_TRUE(throws<ValueError>([] { (void)SGD({leaf(ones({2})) * 2}); }, {"result of an op"}));
  EXPECT_TRUE(throws<ValueError>([] { Adam().step(); }, {"no parameters"}));
}

}  // namespace
}  // namespace reel::test
