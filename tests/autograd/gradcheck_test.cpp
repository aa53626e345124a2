#include <reel/autograd/gradcheck.h>
#include <reel/core/core.h>
#include <reel/core/dispatch.h>

#include <cmath>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

using autograd::gradcheck;
using Tensors = std::vector<Tensor>;

// A custom op that cubes float64 values, with the given gradient rule.
std::function<Tensor(const Tensors&)> cube(const std::string& name, void (*gradient)(Backward&)) {
  static int declared = 0;
  const Op& op = declare_op({
      .name = name + std::to_string(++declared),
      .inputs = 1,
      .infer = [](const Call& call, Outputs& outputs) { outputs.add(call.input(0).shape(), float64); },
      .gradient = gradient,
      .saves_inputs = bit(0),
  });
  const auto run = [](const KernelCall& call) {
    const double* x = call.input(0).data<double>();
    for (std::int64_t i = 0; i < call.input(0).numel(); ++i) call.outputs[0].data<double>()[i] = x[i] * x[i] * x[i];
  };
  set_kernel(op.name, DeviceType::cpu, {.run = run, .layouts = {Layout::contiguous}});
  return [&op](const Tensors& inputs) { return apply(op, {inputs[0]}); };
}

Tensor slope(Backward& b) { return 3 * b.input(0) * b.input(0); }
Tensors sample() { return {tensor({0.5, -1.25, 2.0}, {.dtype = float64, .requires_grad = true})}; }

TEST(Gradcheck, AcceptsARightRuleAndLeavesItsInputsAlone) {
  const Tensors inputs = sample();
  EXPECT_TRUE(gradcheck(cube("right", [](Backward& b) { b.set(0, b.grad() * slope(b)); }), inputs, {.order = 3}));
  EXPECT_TRUE(identical(inputs[0], sample()[0]));
  EXPECT_FALSE(inputs[0].grad().defined());
}

TEST(Gradcheck, RejectsWrongRules) {
  const std::vector<void (*)(Backward&)> rules = {
      [](Backward& b) { b.set(0, b.grad() * slope(b) * 1.001); },
      [](Backward& b) { b.set(0, slope(b)); },
      [](Backward& b) { b.set(0, b.grad()[indexing::slice(indexing::_, indexing::_, -1)] * slope(b)); },
      [](Backward& b) { b.set(0, b.grad() * slope(b) * tensor({1, 1, 0})); },
      [](Backward& b) { b.set(0, b.grad() * slope(b) * NAN); },
      [](Backward& /*b*/) {},
  };
  for (std::size_t i = 0; i < rules.size(); ++i) {
    EXPECT_TRUE(throws<GradientError>([&] { gradcheck(cube("wrong", rules[i]), sample()); })) << "rule " << i;
  }
}

TEST(Gradcheck, RejectsRulesThatAreWrongOnlyAtTheSecondOrder) {
  const std::vector<void (*)(Backward&)> rules = {
      [](Backward& b) { b.set(0, b.grad() * slope(b).detach()); },
      [](Backward& b) { b.set(0, b.grad().detach() * slope(b)); },
      [](Backward& b) { b.set(0, (b.grad() * slope(b)).detach()); },
  };
  for (std::size_t i = 0; i < rules.size(); ++i) {
    const auto function = cube("detaching", rules[i]);
    EXPECT_TRUE(gradcheck(function, sample()));
    EXPECT_TRUE(throws<GradientError>([&] { gradcheck(function, sample(), {.order = 2}); })) << "rule " << i;
  }
}

TEST(Gradcheck, RejectsAFunctionThatDetaches) {
  EXPECT_TRUE(throws<GradientError>([] { gradcheck([](const Tensors& x) { return x[0].detach() * 2; }, sample()); }));
}

TEST(Gradcheck, RefusesInputsThatItCannotCheck) {
  const auto doubled = [](const Tensors& x) { return x[0] * 2; };
  EXPECT_TRUE(throws([&] { gradcheck(doubled, {ones({2}, {.requires_grad = true})}); }, {"float64"}));
  EXPECT_TRUE(throws([&] { gradcheck(doubled, {ones({2}, {.dtype = float64})}); }));
  EXPECT_TRUE(throws<ValueError>([&] { gradcheck(doubled, sample(), {.order = 0}); }, {"order"}));
}

TEST(Gradcheck, ConfirmsThirdDerivativesThroughFusedOps) {
  const auto network = [](const Tensors& x) {
    const Tensor image = batch_norm(conv2d(x[0], x[1]), {}, {}, {}, {}, {.training = true});
    return cross_entropy(layer_norm(gelu(avg_pool2d(image, {2, 1})).flatten(1), {4}), tensor({1, 3}));
  };
  const TensorOptions options = {.dtype = float64, .requires_grad = true};
  EXPECT_TRUE(gradcheck(network, {randn({2, 1, 3, 3}, options), randn({2, 1, 2, 2}, options)}, {.order = 3}));
}

TEST(CustomGradient, AnOpWithNoRuleThrowsAndNeverDetaches) {
  const auto function = cube("ruleless", nullptr);
  EXPECT_TRUE(throws<GradientError>([&] { sum(function(sample()) + sample()[0]).backward(); }, {"ruleless"}));
  EXPECT_TRUE(identical(function({sample()[0].detach()}), tensor({0.125, -1.953125, 8.0}, {.dtype = float64})));
}

TEST(CustomGradient, OfTheWrongShapeIsAnErrorThatNamesTheOp) {
  const auto function = cube("misshapen", [](Backward& b) { b.set(0, ones({2}, {.dtype = float64})); });
  EXPECT_TRUE(throws([&] { sum(function(sample())).backward(); }, {"misshapen", "[2]", "[3]"}));
}

}  // namespace
}  // namespace reel::test
