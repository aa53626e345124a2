// Functions that are traced once with symbolic sizes give what eager code gives at each size, as do their gradients.
#include <reel/autograd/grad.h>
#include <reel/core/core.h>
#include <reel/graph/session.h>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

using namespace indexing;
using T = const Tensor&;

struct Function {
  const char* name;
  Tensor (*of)(T x);  // x is [n, m]
};

Dim rows(T x) { return x.shape()[0]; }
Dim columns(T x) { return x.shape()[1]; }
Tensor square_of(T x) { return matmul(x, x.transpose()); }
Tensor image_of(T x) { return x.unsqueeze(0).unsqueeze(0); }

// clang-format off
const Function kFunctions[] = {
    {"mean", [](T x) { return mean(x, 0) * mean(x); }},
    {"var", [](T x) { return var(x, 0) + stddev(x) + var(x, 0, {.correction = 0}); }},
    {"prod", [](T x) { return prod(x, 0) + prod(x); }},
    {"norms", [](T x) { return normalize(x) * norm(x, 3, 0) + logsumexp(x); }},
    {"size_as_operand", [](T x) { return pow(x, rows(x)) + minimum(x * 9, columns(x)) + clamp(x * 9, rows(x)) + x % rows(x); }},
    {"arange", [](T x) { return x * arange(columns(x)) + arange(rows(x), 0, -1).unsqueeze(1); }},
    {"arange_in_steps", [](T x) { return cat({arange(1.0, rows(x), 2), arange(0, 2 * rows(x), 2), arange(columns(x), 1, -3), x[0]}); }},
    {"linspace", [](T x) { return x * linspace(-1, 2, columns(x)); }},
    {"eye", [](T x) { return square_of(x) + eye(rows(x)) + full({rows(x)}, columns(x), {.dtype = int32}); }},
    {"select", [](T x) -> Tensor { return x[-1] * x[{-2, -1}] + x.select(0, 1); }},
    {"slices", [](T x) -> Tensor { return x[{slice(1, -1), slice(-2, _)}]; }},
    {"slices_in_steps", [](T x) -> Tensor { return x[{slice(_, _, -2), slice(-1, 0, -3)}]; }},
    {"slices_to_far_ends", [](T x) -> Tensor { return x[{slice(1, INT64_MAX), slice(-1, INT64_MIN, -1)}]; }},
    {"last_rows", [](T x) { return cat({x, 2 * x})[slice(0 - rows(x), _)] + cat({x, 3 * x}).narrow(0, 0 - rows(x), rows(x)); }},
    {"reshape_of_a_transpose", [](T x) { return x.transpose().flatten(); }},
    {"extremes", [](T x) { return max(x, 0).values + amin(x, 0) + median(x, 0).values + median(x); }},
    {"sort", [](T x) { return sort(x, 0).values + topk(x, 1).values + topk(x, columns(x)).values; }},
    {"scans", [](T x) { return cumsum(x, 0) + cumprod(x, 1) + cummax(x, 0).values + linear_scan(x, x, 1); }},
    {"scatter", [](T x) { return scatter(x, 1, argsort(x), x) + scatter_add(x, 0, argmax(x, 0, true), x); }},
    {"index_add", [](T x) { return index_add(x, 0, argmax(square_of(x), 1), x) * one_hot(argmax(x, 1), columns(x)); }},
    {"flip_and_roll", [](T x) { return flip(x, {0, 1}) + roll(x, {-1, 9}, {0, 1}) + roll(x, 2); }},
    {"repeats", [](T x) { return tile(x, {2, rows(x)}) + repeat_interleave(repeat_interleave(x, 2, 0), rows(x), 1); }},
    {"pad", [](T x) { return pad(x, {1, 2, 1, 0}) + pad(x, {2, 1, 0, 1}, {PadMode::reflect}) + pad(x, {2, 1, 1, 0}, {PadMode::circular}); }},
    {"pad_and_crop", [](T x) { return pad(x, {-1, rows(x)}, {PadMode::replicate}); }},
    {"pieces", [](T x) { return chunk(cat({x, 2 * x, x}), 3)[1] * split(x, {1, columns(x) - 1}, 1)[0] + glu(cat({x, -x}, 1)); }},
    {"triangles", [](T x) { return tril(x) + 2 * triu(x, columns(x) - rows(x)) + trace(square_of(x)); }},
    {"diagonals", [](T x) { return diag_embed(diagonal(square_of(x), 1), -1) + outer(x.select(1, 0), x.select(1, 1)); }},
    {"complex_mul", [](T x) { return complex_mul(cat({x, x}, 1), cat({x, -x}, 1)); }},
    {"interpolate_nearest", [](T x) { return interpolate(image_of(x), {.scale_factor = {2, 1.5}}); }},
    {"interpolate_linear", [](T x) { return interpolate(image_of(x), {.size = {columns(x), 4}, .mode = Interpolation::linear, .align_corners = true}); }},
    {"interpolate_cubic", [](T x) { return interpolate(image_of(x), {.size = {2 * rows(x) + 1}, .mode = Interpolation::cubic}); }},
    {"pointwise_losses", [](T x) { return mse_loss(x, x * x) + l1_loss(x, x * x) + huber_loss(x, -x) + binary_cross_entropy(x, x * x); }},
    {"class_losses", [](T x) { return cross_entropy(x, argmax(x, 1)) + nll_loss(x, argmin(x, 1)) + cross_entropy(x, softmax(x)); }},
    {"smoothed_losses", [](T x) { return cross_entropy(x, argmax(x, 1), {.label_smoothing = 0.1}) + cross_entropy(x, softmax(x), {.label_smoothing = 0.1}); }},
    {"draws", [](T x) { return dropout(x) + rand(x.shape()) + randn({columns(x)}) + randint(rows(x), {}) + randperm(columns(x)); }},
    {"other_draws", [](T x) { return x * multinomial(x, columns(x)) + truncated_normal(0, 1, -1, 1, x.shape()) + poisson(x) + bernoulli(x); }},
};
// clang-format on

class SymbolicSizes : public testing::TestWithParam<Function> {};

TEST_P(SymbolicSizes, AgreeWithEagerCode) {
  const auto with_gradient = [](T given) -> TensorDict {
    const Tensor x = given.detach().requires_grad_();
    const Tensor y = GetParam().of(x);
    return {{"y", y}, {"gradient", autograd::grad(sum(sin(y)), {x})[0]}};
  };
  graph::Graph graph;
  const Tensor state = generator_state().clone();
  for (const auto& [name, value] : with_gradient(graph.input("x", {Dim("n"), Dim("m")}))) graph.output(name, value);
  EXPECT_TRUE(identical(generator_state(), state)) << "tracing drew from the generator";

  const graph::Session session(graph);
  for (const Shape& shape : {Shape{3, 4}, Shape{6, 3}, Shape{5, 5}}) {
    const Tensor x = uniform(0.1, 0.9, shape);
    manual_seed(1);
    const TensorDict want = with_gradient(x);
    manual_seed(1);
    for (const auto& [name, got] : session.run({{"x", x}}))
      EXPECT_TRUE(near(got, want.at(name), 1e-5, 1e-5)) << name << shape;
  }
}

INSTANTIATE_TEST_SUITE_P(, SymbolicSizes, testing::ValuesIn(kFunctions),
                         [](const auto& test) { return test.param.name; });

TEST(SymbolicSize, ThatWouldDecideHowManyOrWhichIsRefused) {
  const Tensor x = empty({Dim("n"), Dim("m")}, {.device = "meta"});
  EXPECT_TRUE(throws<NoDataError>([&] { unbind(x); }, {"'n'"}));
  EXPECT_TRUE(throws<NoDataError>([&] { x[x > 0]; }, {"mask [n, m]", "masked_fill"}));
  EXPECT_TRUE(throws<NoDataError>([&] { split(x, 2); }, {"symbolic"}));
  EXPECT_TRUE(throws<NoDataError>([&] { diagonal(x); }, {"diagonal", "[n, m]"}));
  EXPECT_TRUE(throws<NoDataError>([&] { arange(0, rows(x), 0.5); }, {"arange", "0.5"}));
}

TEST(SymbolicSize, ThatTurnsOutTooSmallIsAnError) {
  graph::Graph graph;
  graph.output("y", graph.input("x", {Dim("n")})[slice(-3, _)]);
  EXPECT_TRUE(throws([&] { graph::Session(graph).run({{"x", ones({2})}}); }, {"out of range"}));
}

}  // namespace
}  // namespace reel::test
