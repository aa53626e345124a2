#include <reel/autograd/functional.h>
#include <reel/autograd/grad.h>
#include <reel/core/core.h>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

using namespace autograd;
using T = const Tensor&;
using Tensors = std::vector<Tensor>;

TEST(Functional, MatchTheDerivativesOfALayerWorkedOutByHand) {
  const Tensor w = randn({2, 3}, {.requires_grad = true});
  const Tensor x = randn({3});
  const Tensor v = randn({3});
  const Tensor u = randn({2});
  const auto layer = [&](T input) { return sin(matmul(w, input)); };
  const NoGrad no_grad;
  const Tensor want = cos(matmul(w, x)).unsqueeze(1) * w;
  EXPECT_TRUE(near(jacobian(layer, x), want));
  const auto [output, along] = jvp(layer, x, v);
  EXPECT_TRUE(near(output, layer(x)));
  EXPECT_TRUE(near(along, matmul(want, v)));
  EXPECT_FALSE(output.requires_grad() || along.requires_grad());
  EXPECT_TRUE(near(vjp(layer, x, u).product, matmul(u, want)));
  EXPECT_TRUE(near(hessian([&](T input) { return sum(layer(input)); }, x), -matmul(w.transpose() * layer(x), w)));
  EXPECT_FALSE(w.grad().defined() || x.requires_grad());
}

TEST(Functional, KeepSeveralInputsApartAndGiveZerosForUnusedOnes) {
  const Tensor x = tensor({2.0, 3.0}, {.requires_grad = true});
  const auto function = [](const Tensors& in) { return sum(square(in[0]) * in[1]); };
  for (const bool create_graph : {false, true}) {
    const Tensors inputs{x, x, ones({1, 3})};
    const Tensors first = jacobian(function, inputs, {create_graph});
    EXPECT_TRUE(near(cat({first[0], first[1]}), tensor({8, 18, 4, 9})));
    EXPECT_TRUE(near(first[2], zeros({1, 3})));
    const std::vector<Tensors> second = hessian(function, inputs, {create_graph});
    EXPECT_TRUE(near(second[0][1], tensor({{4, 0}, {0, 6}})));
    EXPECT_TRUE(near(second[1][1], zeros({2, 2})));
    EXPECT_TRUE(near(second[2][0], zeros({1, 3, 2})));
    EXPECT_TRUE(near(jvp(function, inputs, {ones({2}), -ones({2}), inputs[2]}, {create_graph}).product, tensor(13)));
    EXPECT_TRUE(near(vjp(function, inputs, tensor(2.0), {create_graph}).products[1], tensor({8, 18})));
  }
  EXPECT_TRUE(near(jacobian([](T in) { return in.narrow(0, 0, 0); }, x), zeros({0, 2})));
  EXPECT_TRUE(near(jvp([](T /*in*/) { return ones({3}); }, x, x).product, zeros({3})));
}

TEST(Functional, CanBeDifferentiatedInTurn) {
  const Tensor x = tensor({2.0, -1.0}, {.requires_grad = true});
  const auto cube = [](T in) { return pow(in, 3); };
  EXPECT_TRUE(near(grad(sum(jacobian(cube, x, {true})), {x})[0], tensor({12, -6})));
  EXPECT_TRUE(near(grad(sum(jvp(cube, x, x, {true}).product), {x})[0], tensor({36, 9})));
  EXPECT_TRUE(near(grad(sum(vjp(cube, x, x, {true}).product), {x})[0], tensor({36, 9})));
  EXPECT_TRUE(near(grad(sum(hessian([&](T in) { return sum(cube(in)); }, x, {true})), {x})[0], tensor({6, 6})));
}

TEST(Functional, RefuseWhatHasNoDerivative) {
  const auto same = [](T in) { return in; };
  EXPECT_TRUE(throws<DTypeError>([&] { jacobian(same, arange(2)); }, {"jacobian", "int64"}));
  EXPECT_TRUE(throws<DTypeError>([] { jacobian([](T in) { return in > 0; }, ones({2})); }, {"floating-point"}));
  EXPECT_TRUE(throws<ShapeError>([&] { hessian(same, ones({2})); }, {"hessian", "[2]"}));
  EXPECT_TRUE(throws<ShapeError>([&] { vjp(same, ones({2}), ones({3})); }, {"vjp", "[2]", "[3]"}));
  EXPECT_TRUE(throws<ShapeError>([&] { jvp(same, ones({2}), ones({1})); }, {"jvp", "[2]", "[1]"}));
}

}  // namespace
}  // namespace reel::test
