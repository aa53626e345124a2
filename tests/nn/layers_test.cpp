// The built-in layers, losses and metrics.
#include <cmath>

#include "tests/nn/models.h"

namespace reel::test {
namespace {

using namespace nn;

// As in PyTorch's positional call, `{2, 2}` would be meant as a stride, and be read as a stride and a padding.
template <class... Options>
constexpr bool kAreGivenByName = (... && (requires { Options{.stride = {2, 2}}; } && !requires { Options{2, 2}; }));
static_assert(
    kAreGivenByName<ConvOptions, ConvTransposeOptions, PoolOptions, ConvLayerOptions, ConvTransposeLayerOptions>);

TEST(Transpose, ExchangesTheSecondAndLastAxesOrThoseGiven) {
  const Tensor x = arange(6.0).reshape({1, 2, 3});
  EXPECT_TRUE(near(Transpose()(x), tensor({{{0., 3.}, {1., 4.}, {2., 5.}}})));
  EXPECT_EQ(Transpose(0, 1)(x).shape(), (Shape{2, 1, 3}));
  EXPECT_TRUE(throws([&] { Transpose(0, 3)(x); }, {"axis 3"}));
}

TEST(Dense, ComputesWithAWeightOfOutByIn) {
  Dense dense(2);
  dense.load_state_dict({{"weight", tensor({{1., 2., 3.}, {4., 5., 6.}})}, {"bias", tensor({10., 20.})}});
  EXPECT_TRUE(near(dense(tensor({{1., 0., -1.}})), tensor({{8., 18.}})));
  EXPECT_EQ(dense(ones({4, 5, 3})).shape(), (Shape{4, 5, 2}));
  EXPECT_TRUE(dense.weight().is_contiguous());  // its longer side is the input's

  Dense unbiased(2, {.bias = false});
  EXPECT_TRUE(near(unbiased(zeros({1, 3})), zeros({1, 2})));
  EXPECT_EQ(names_of(unbiased.named_parameters()), "weight");
}

TEST(Layers, StartUniformWithinOneOverTheRootOfTheFanIn) {
  Dense dense(2000);
  dense.build({1, 25});
  Conv2D conv(2000, {2, 4}, {.groups = 2});
  conv.build({1, 4, 9, 9});
  ASSERT_EQ(conv.weight().shape(), (Shape{2000, 2, 2, 4}));
  const std::vector<std::pair<Tensor, double>> bounds{
      {dense.weight(), 0.2}, {dense.bias(), 0.2}, {conv.weight(), 0.25}, {conv.bias(), 0.25}};
  for (const auto& [values, bound] : bounds) {
    EXPECT_LE(max(abs(values)).item<float>(), static_cast<float>(bound));
    EXPECT_NEAR(mean(values).item<double>(), 0, 0.05 * bound);
    EXPECT_NEAR(var(values).item<double>(), bound * bound / 3, 0.03 * bound * bound);
  }
}

TEST(Conv2D, HonoursItsOptions) {
  Conv2D conv(1, 2, {.stride = {1, 2}, .padding = {0, 1}, .dilation = {2, 1}});
  conv.load_state_dict({{"weight", ones({1, 1, 2, 2})}, {"bias", tensor({0.5})}});
  EXPECT_TRUE(near(conv(arange(9.).reshape({1, 1, 3, 3})), tensor({6.5, 18.5}).reshape({1, 1, 1, 2})));
}

TEST(Layers, PoolAndFlatten) {
  const Tensor x = arange(8.).reshape({1, 1, 2, 4});
  EXPECT_TRUE(near(Flatten()(MaxPool2D(2)(x)), tensor({{5., 7.}})));
  EXPECT_TRUE(near(Flatten()(AvgPool2D(2, {.stride = 1})(x)), tensor({{2.5, 3.5, 4.5}})));
  EXPECT_EQ(Flatten()(ones({3})).shape(), (Shape{3, 1}));
}

TEST(Layers, ActivationsGiveTheirFormulas) {
  const Tensor x = tensor({{-1., 2.}});
  EXPECT_TRUE(near(ReLU()(x), tensor({{0., 2.}})));
  EXPECT_TRUE(near(LeakyReLU(0.1)(x), tensor({{-0.1, 2.}})));
  EXPECT_TRUE(near(ELU(2)(x), tensor({{2 * std::expm1(-1), 2.}})));
  EXPECT_TRUE(near(GELU()(x), tensor({{-0.15865525, 1.95449974}})));
  EXPECT_TRUE(near(SiLU()(x), tensor({{-0.26894142, 1.76159416}})));
  EXPECT_TRUE(near(Softplus()(x), tensor({{0.31326169, 2.12692801}})));
  EXPECT_TRUE(near(Sigmoid()(x), tensor({{0.26894142, 0.88079708}})));
  EXPECT_TRUE(near(Tanh()(x), tensor({{std::tanh(-1), std::tanh(2)}})));
  EXPECT_TRUE(near(Softmax()(x), tensor({{0.04742587, 0.95257413}})));
  EXPECT_TRUE(near(Softmax(0)(x), ones({1, 2})));
  EXPECT_TRUE(near(LogSoftmax()(x), tensor({{-3.04858735, -0.04858735}})));
  EXPECT_TRUE(near(Lambda([](const Tensor& t) { return t * t; })(x), tensor({{1., 4.}})));
}

TEST(Dropout, ActsOnlyInTraining) {
  Dropout layer(0.75);
  const Tensor y = layer(ones({4000}));
  EXPECT_EQ(max(y).item<float>(), 4);
  EXPECT_NEAR(sum(y == 0).item<double>(), 3000, 120);
  EXPECT_TRUE(identical(layer.eval()(ones({40})), ones({40})));
}

TEST(BatchNorm, KeepsAnUnbiasedRunningVariance) {
  BatchNorm norm;
  EXPECT_TRUE(near(norm(tensor({{0.}, {2.}})), tensor({{-1.}, {1.}})));
  EXPECT_TRUE(near(norm.running_mean(), tensor({0.1})));
  EXPECT_TRUE(near(norm.running_var(), tensor({1.1})));
  EXPECT_TRUE(near(norm.eval()(tensor({{2.1}})), tensor({{2 / std::sqrt(1.1 + 1e-5)}})));
  EXPECT_EQ(names_of(norm.state_dict()), "weight bias running_mean running_var num_batches_tracked");
  EXPECT_TRUE(identical(norm.state_dict().at("num_batches_tracked"), tensor(1)));
}

TEST(LayerNorm, StaysAccurateAtALargeMean) {
  EXPECT_TRUE(near(LayerNorm()(tensor({{10000., 10001., 10002.}})), tensor({{-1.2247, 0., 1.2247}}), 0, 1e-4));
  LayerNorm two({.last_axes = 2});
  const Tensor x = tensor({{{0., 0.}, {2., 2.}}});
  EXPECT_TRUE(near(two(x), x - 1));
  EXPECT_EQ(two.weight().shape(), (Shape{2, 2}));
  EXPECT_TRUE(near(LayerNorm({.last_axes = 2, .affine = false})(x), x - 1));
}

TEST(Layers, EveryParameterGetsAGradient) {
  Sequential sandwich{Dense(5), LayerNorm(), Dense(2)};
  sum(sandwich(randn({4, 3})) * randn({4, 2})).backward();
  Sequential large = every_layer();
  sum(large(randn({4, 2, 6, 6})) * randn({4, 3})).backward();
  for (const Sequential* model : {&sandwich, &large}) {
    for (const auto& [name, parameter] : model->named_parameters()) {
      ASSERT_TRUE(parameter.grad().defined()) << name;
      if (model == &large && name == "0.bias") continue;  // the BatchNorm after it takes away any shift
      EXPECT_GT(max(abs(parameter.grad())).item<float>(), 1e-4) << name;
    }
  }
}

TEST(Layers, RefuseBadOptions) {
  EXPECT_TRUE(throws<ValueError>([] { (void)Dense(0); }, {"Dense", "units", "0"}));
  EXPECT_TRUE(throws<ValueError>([] { (void)Conv2D(4, {3, 3, 3}); }, {"kernel_size", "[3, 3, 3]"}));
  EXPECT_TRUE(throws<ValueError>([] { (void)Conv2D(4, 3, {.stride = 0}); }, {"stride"}));
  EXPECT_TRUE(throws<ValueError>([] { (void)Conv2D(4, 3, {.groups = 3}); }, {"4 filters", "3 groups"}));
  EXPECT_TRUE(throws<ValueError>([] { (void)MaxPool2D(-2); }, {"window", "-2"}));
  EXPECT_TRUE(throws<ValueError>([] { (void)Dropout(1.5); }, {"Dropout", "1.5"}));
  EXPECT_TRUE(throws<ValueError>([] { (void)BatchNorm({.momentum = NAN}); }, {"momentum"}));
  EXPECT_TRUE(throws<ShapeError>([] { Conv2D(4, 3)(ones({8, 28, 28})); }, {"[N, C, H, W]", "[8, 28, 28]"}));
}

struct CountRelus : Observer {
  int count = 0;
  void observe(const Call& call, const Outputs& /*outputs*/) override { count += call.op.name == "relu" ? 1 : 0; }
};

TEST(Sequential, FusesReluWithoutChangingValuesOrGradients) {
  Sequential model{Conv2D(3, 2), ReLU(), Flatten(), Dense(4), ReLU()};
  const Tensor x = randn({2, 2, 4, 4});
  Tensor fused;
  {
    const CountRelus relus;
    fused = model(x);
    EXPECT_EQ(relus.count, 0);
  }
  Tensor apart = x;
  const CountRelus relus;
  for (std::int64_t i = 0; i < model.size(); ++i) apart = model[i](apart);
  EXPECT_EQ(relus.count, 2);
  EXPECT_TRUE(near(fused, apart));
  const std::vector<Tensor> want = autograd::grad(sum(apart), model.parameters());
  const std::vector<Tensor> got = autograd::grad(sum(fused), model.parameters());
  for (std::size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(near(got[i], want[i]));
}

TEST(Sequential, PoolsBeforeReluWithoutChangingABit) {
  Sequential model{Conv2D(5, 2), ReLU(), MaxPool2D(2),
                   Conv2D(3, 1), ReLU(), MaxPool2D(3, {.stride = 2, .padding = 1}),
                   BatchNorm(),  ReLU(), MaxPool2D(2, {.stride = 1})};
  const Tensor x = randn({2, 2, 13, 13});
  const Tensor together = model(x);
  Tensor apart = x;
  for (std::int64_t i = 0; i < model.size(); ++i) apart = model[i](apart);
  EXPECT_TRUE(identical(together, apart));
  const std::vector<Tensor> want = autograd::grad(sum(square(apart + 1)), model.parameters());
  const std::vector<Tensor> got = autograd::grad(sum(square(together + 1)), model.parameters());
  for (std::size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(identical(got[i], want[i]));
}

TEST(Sequential, DoesNotFusePastASubclass) {
  struct Shifted : Dense {
    using Dense::Dense;
    Tensor forward(const Tensor& x) override { return Dense::forward(x) + 100; }
  };
  struct Raised : ReLU {
    Tensor forward(const Tensor& x) override { return ReLU::forward(x) + 100; }
  };
  EXPECT_GT(min(Sequential{Shifted(3), ReLU()}(ones({1, 1}))).item<float>(), 90);
  EXPECT_GT(min(Sequential{Dense(3), Raised()}(ones({1, 1}))).item<float>(), 90);
}

TEST(Sequential, NamesItsLayersByPositionOrAsAsked) {
  Sequential model{Sequential{Dense(2), Tanh()}, ReLU()};
  const Dense& head = model.add("head", Dense(1, {.bias = false}));
  model.build({1, 3});
  EXPECT_EQ(names_of(model.named_parameters()), "0.0.weight 0.0.bias head.weight");
  EXPECT_EQ(&model[-1], &head);
  EXPECT_TRUE(throws<IndexError>([&] { model[3]; }, {"3"}));
  EXPECT_TRUE(throws<ValueError>([&] { model.add("head", ReLU()); }, {"'head'", "taken"}));
  EXPECT_TRUE(throws<ValueError>([&] { model.add("a.b", ReLU()); }, {"dot"}));
  EXPECT_TRUE(identical(Sequential()(ones({2})), ones({2})));
}

TEST(Losses, GiveKnownValuesFromLogitsAndFromProbabilities) {
  EXPECT_TRUE(near(MeanSquaredError()(tensor({1., 2.}), tensor({0, 4})), tensor(2.5)));
  const Tensor p = tensor({{0.25, 0.75}, {0.5, 0.5}});
  const Tensor want = tensor(-(std::log(0.75) + std::log(0.5)) / 2);
  for (const Tensor& target : {tensor({1, 0}), tensor({{0., 1.}, {1., 0.}})}) {
    EXPECT_TRUE(near(CrossEntropy()(log(p) + 3, target), want));
    EXPECT_TRUE(near(CrossEntropy({.from_logits = false})(p, target), want));
  }
  EXPECT_TRUE(near(BinaryCrossEntropy()(tensor({std::log(3.), 0.}), tensor({1, 0})), want));
  EXPECT_TRUE(near(BinaryCrossEntropy({.from_logits = false})(tensor({0.75, 0.5}), tensor({true, false})), want));
  EXPECT_TRUE(isfinite(CrossEntropy({.from_logits = false})(tensor({{1., 0.}}), tensor({1}))).item<bool>());
}

TEST(Losses, NeverBroadcast) {
  for (const Loss& loss :
       std::vector<Loss>{MeanSquaredError(), BinaryCrossEntropy(), BinaryCrossEntropy({.from_logits = false})}) {
    EXPECT_TRUE(throws<ShapeError>([&] { loss(zeros({4, 1}), zeros({4})); }, {"[4, 1]", "[4]"}));
  }
  const Loss unreduced = [](const Tensor& output, const Tensor& target) { return output - target; };
  EXPECT_TRUE(throws<ShapeError>([&] { unreduced(zeros({4}), zeros({4})); }, {"one number"}));
  EXPECT_TRUE(throws<ShapeError>([] { Accuracy().update(zeros({4, 1}), zeros({4})); }, {"[4, 1]", "[4]"}));
  EXPECT_TRUE(throws<ShapeError>([] { Accuracy().update(zeros({4, 3}), zeros({4, 1})); }, {"[4, 3]", "[4, 1]"}));
  EXPECT_TRUE(throws<ShapeError>([] { MeanAbsoluteError().update(zeros({4, 1}), zeros({4})); }));
}

TEST(Metrics, AverageOverSamplesAndNotBatches) {
  Accuracy accuracy;
  EXPECT_TRUE(std::isnan(accuracy.result()));
  accuracy.update(tensor({{0., 1.}, {1., 0.}, {0., 1.}}), tensor({1, 0, 1}));
  accuracy.update(tensor({{0., 1.}}), tensor({{1., 0.}}));
  EXPECT_EQ(accuracy.result(), 0.75);
  accuracy.reset();
  accuracy.update(tensor({0.2, -0.2}), tensor({1, 1}));
  EXPECT_EQ(accuracy.result(), 0.5);

  Metric batch_mean("mean", [](const Tensor& output, const Tensor& /*target*/) { return mean(output); });
  MeanAbsoluteError error;
  for (const Tensor& output : {tensor({1., 3.}), tensor({-7.})}) {
    batch_mean.update(output, zeros_like(output));
    error.update(output, zeros_like(output));
  }
  EXPECT_DOUBLE_EQ(batch_mean.result(), -1);
  EXPECT_DOUBLE_EQ(error.result(), 11. / 3);
}

TEST(Accuracy, ReadsTheOutputAsTheLossDoes) {
  const auto accuracy = [](const Loss& loss, const Accuracy& metric = Accuracy()) {
    Sequential identity;
    identity.compile(optim::SGD(), loss, {metric});
    return identity.evaluate(tensor({{0.2, 0.4}, {0.6, 0.9}}), tensor({{0., 1.}, {0., 1.}}))["accuracy"];
  };
  EXPECT_EQ(accuracy(CrossEntropy()), 1);
  EXPECT_EQ(accuracy(BinaryCrossEntropy()), 0.5);
  EXPECT_EQ(accuracy(BinaryCrossEntropy(), Accuracy({.threshold = 0.3})), 0.75);

  Sequential identity;
  identity.compile(optim::SGD(), BinaryCrossEntropy({.from_logits = false}), {Accuracy()});
  EXPECT_EQ(identity.evaluate(tensor({0.4, 0.6}), tensor({0, 1}))["accuracy"], 1);
}

}  // namespace
}  // namespace reel::test
