// What the op table cannot say: gradients at ties and kinks, exact integers, and which results share memory.
#include <reel/autograd/grad.h>
#include <reel/autograd/gradcheck.h>
#include <reel/core/core.h>
#include <reel/core/dispatch.h>

#include <cmath>
#include <tuple>

#include "tests/support/checks.h"
#include "tests/support/device.h"

namespace reel::test {
namespace {

using T = const Tensor&;

Tensor values(const NestedList& list) { return tensor(list, {.device = test_device()}); }

Tensor gradient_of(Tensor (*function)(T), const NestedList& at) {
  const Tensor x = tensor(at, {.dtype = float32, .device = test_device(), .requires_grad = true});
  return autograd::grad(sum(function(x)), {x})[0];
}

TEST(OpFault, InversePermutation) {
  EXPECT_TRUE(
      near(gradient_of([](T x) { return sort(x).values * values({10, 20, 30}); }, {3, 1, 2}), values({30, 10, 20})));
  EXPECT_TRUE(
      near(gradient_of([](T x) { return topk(x, 2).values * values({10, 20}); }, {2, 1, 3}), values({20, 0, 10})));
}

TEST(OpFault, DivisionInAGradient) {
  EXPECT_TRUE(near(gradient_of([](T x) { return prod(x); }, {0, 2, 3}), values({6, 0, 0})));
  EXPECT_TRUE(near(gradient_of([](T x) { return prod(x); }, {0, 2, 0}), values({0, 0, 0})));
  EXPECT_TRUE(near(gradient_of([](T x) { return cumprod(x, 0); }, {2, 0, 3}), values({1, 8, 0})));
}

TEST(OpFault, Kinks) {
  for (const auto function : std::initializer_list<Tensor (*)(T)>{
           [](T x) { return norm(x); }, [](T x) { return norm(x, 1); }, [](T x) { return norm(x, 3); },
           [](T x) { return norm(x, 0.5); }, [](T x) { return norm(x, HUGE_VAL); }, [](T x) { return stddev(x); },
           [](T x) { return atan2(x, x); }, relu6}) {
    EXPECT_TRUE(near(gradient_of(function, {0, 0}), values({0, 0})));
  }
  EXPECT_TRUE(near(gradient_of([](T x) { return norm(x, 0.5); }, {0, 4}), values({0, 1})));
  EXPECT_TRUE(near(gradient_of(hardsigmoid, {-3, 3}), values({0, 0})));
  EXPECT_TRUE(near(gradient_of(hardswish, {-3, 3}), values({0, 1})));
}

TEST(OpFault, Ties) {
  EXPECT_TRUE(near(gradient_of([](T x) { return median(x); }, {2, 1, 2, 3}), values({0.5, 0, 0.5, 0})));
  EXPECT_TRUE(near(gradient_of([](T x) { return cummax(x, 0).values; }, {2, 2, 1}), values({1, 2, 0})));
}

TEST(OpFault, LongRunningSum) {
  // In float32, adding 1 to 2^24 changes nothing.
  const Tensor terms = pad(ones({100000}, {.device = test_device()}), {1, 0}, {.value = 0x1p24});
  EXPECT_NEAR(cumsum(terms, 0)[-1].item<double>(), 0x1p24 + 100000, 64);
}

TEST(OpEdges, IntegersBeyondADouble) {
  const Tensor x = values({INT64_MAX, INT64_MIN, INT64_MAX - 1, -7});
  EXPECT_TRUE(identical(argsort(x), values({1, 3, 2, 0})));
  EXPECT_TRUE(identical(cummin(x, 0).indices, values({0, 1, 1, 1})));
  EXPECT_TRUE(identical(cumsum(x, 0), values({INT64_MAX, -1, INT64_MAX - 2, INT64_MAX - 9})));
  EXPECT_TRUE(identical(floor_divide(x, 2), values({INT64_MAX / 2, INT64_MIN / 2, INT64_MAX / 2, -4})));
  EXPECT_TRUE(identical(x % 10, values({7, 2, 6, 3})));
  EXPECT_TRUE(identical(round(x), x));
}

TEST(OpEdges, IntegerDivisionNeverTraps) {
  const Tensor a = values({5, INT64_MIN});
  const Tensor b = values({0, -1});
  EXPECT_TRUE(identical(floor_divide(a, b), values({0, INT64_MIN})));
  EXPECT_TRUE(identical(a % b, values({0, 0})));
  EXPECT_TRUE(identical(fmod(a, b), values({0, 0})));
  EXPECT_TRUE(throws<ValueError>([&] { a % 0; }, {"remainder", "by 0"}));
}

// A GPU's own functions need not be exact.
TEST(Edges, LogarithmsOfPowersAreExact) {
  EXPECT_TRUE(identical(log2(pow(2.0, arange(-40, 41))), arange(-40.0, 41)));
  EXPECT_TRUE(identical(log10(tensor({1, 10, 1000, 1000000})), tensor({0.0, 1.0, 3.0, 6.0})));
}

TEST(Edges, PowersAreWithinOneUlpAndExactWherePossible) {
  // Results run from below the denormals to past the largest float. Whole exponents meet negative bases.
  std::vector<float> bases = {0.0F, -0.0F, 1, -1, 10, -2, 1e-42F, std::nextafter(1.0F, 2.0F), INFINITY, -INFINITY, NAN};
  std::vector<float> exponents = {0, 1, -1, 2, 3, -3, 0.5F, 127, 128, -149, 3e8F, 16777215, INFINITY, -INFINITY, NAN};
  for (int i = -60; i <= 60; ++i) {
    bases.push_back(std::pow(1.37F, static_cast<float>(i)) * (i % 3 == 0 ? -1.0F : 1.0F));
    exponents.push_back(static_cast<float>(i) * (i % 2 == 0 ? 0.5F : 0.173F));
  }
  const Tensor powers = pow(tensor(bases).unsqueeze(1), tensor(exponents)).to(Device()).contiguous();
  const float* found = powers.data<float>();
  for (const double base : bases) {
    for (const double exponent : exponents) {
      const auto wanted = static_cast<float>(std::pow(base, exponent));
      const float got = *found++;
      const bool is_close = std::isfinite(wanted) && std::abs(got - wanted) <= std::abs(wanted) * 0x1p-23F;
      const bool is_exact = wanted == std::pow(base, exponent);
      EXPECT_TRUE(std::isnan(wanted)
                      ? std::isnan(got)
                      : std::signbit(got) == std::signbit(wanted) && (got == wanted || (is_close && !is_exact)))
          << base << " ^ " << exponent << " gives " << got << ", not " << wanted;
    }
  }
}

TEST(OpEdges, CopiesShareNoMemory) {
  const Tensor x = ones({1, 1, 1}, {.device = test_device()});
  for (const Tensor& copy : {flip(x, 0), roll(x, 1, 0), tile(x, {1}), tile(x, {2}), repeat_interleave(x, 1, 0),
                             pad(x, {0, 0}), diag(x[0]), tril(x), prod(x, 0), cumsum(x, 0), sort(x).values,
                             nan_to_num(x), interpolate(x, {.scale_factor = 1}), interpolate(x, {.scale_factor = 2})}) {
    copy.zero_();
    ASSERT_EQ(x.item<float>(), 1) << copy.shape();
  }
}

TEST(OpEdges, WritesThroughADiagonalAreRecorded) {
  const auto doubled = [](T x) {
    const Tensor y = x.clone();
    diagonal(y, 1) *= 2;
    return y;
  };
  EXPECT_TRUE(near(doubled(values({{1, 2, 3}, {4, 5, 6}})), values({{1, 4, 3}, {4, 5, 12}})));
  EXPECT_TRUE(near(gradient_of(doubled, {{1, 2, 3}, {4, 5, 6}}), values({{1, 2, 1}, {1, 1, 2}})));
}

// The function `clamp` gives this op only constant bounds. Where they cross, the upper one wins.
TEST(OpEdges, ClampSendsItsGradientToTheChosenOperand) {
  const auto clamped = [](T x) { return apply(find_op("clamp"), {x[0], x[1], x[2]}); };
  EXPECT_TRUE(near(gradient_of(clamped, {{0, 2, 4, 0, 2, 4}, {1, 1, 1, 3, 3, 3}, {3, 3, 3, 1, 1, 1}}),
                   values({{0, 1, 0, 0, 0, 0}, {1, 0, 0, 0, 0, 0}, {0, 0, 1, 1, 1, 1}})));
}

// The recurrent functions give this op only contiguous lengths. With relu and a weight of 1, it is a running sum.
TEST(OpEdges, RecurrenceTakesStridedLengths) {
  const auto running = [](T x) {
    constexpr int kRelu = 1;
    const Tensor lengths = values({{3, 0}, {1, 0}, {2, 0}}).select(1, 0);
    const Tensor state = zeros({3, 1}, {.device = test_device()});
    const Tensor weight = ones({1, 1}, {.device = test_device()});
    return apply(find_op("recurrence"), {x.unsqueeze(2), weight, Tensor(), state, lengths}, {kRelu, false}).squeeze(2);
  };
  EXPECT_TRUE(near(running(ones({3, 3}, {.device = test_device()})), values({{1, 2, 3}, {1, 0, 0}, {1, 2, 0}})));
  EXPECT_TRUE(near(gradient_of(running, {{1, 1, 1}, {1, 1, 1}, {1, 1, 1}}), values({{3, 2, 1}, {1, 0, 0}, {2, 1, 0}})));
}

// Second derivatives pass through the third output.
TEST(OpEdges, RecurrenceDifferentiatesWhatItSaves) {
  const auto drawn = [](const Shape& shape) { return randn(shape, {.dtype = float64, .requires_grad = true}); };
  const Tensor lengths = tensor({3, 1});
  for (const auto& [cell, gates, states] : {std::tuple(0, 1, 1), {1, 1, 1}, {2, 3, 1}, {3, 4, 2}}) {
    for (const bool reverse : {false, true}) {
      manual_seed(cell);
      const auto all_outputs = [&, number = cell](const std::vector<Tensor>& x) {
        const Outputs out = apply_all(find_op("recurrence"), {x[0], x[1], x[2], x[3], lengths}, {number, reverse});
        return cat({out[0].flatten(), out[1].flatten(), out[2].flatten()});
      };
      const std::vector<Tensor> inputs = {drawn({2, 3, 2 * gates}), drawn({2 * gates, 2}), drawn({2 * gates}),
                                          drawn({2, 2 * states})};
      EXPECT_TRUE(autograd::gradcheck(all_outputs, inputs, {.order = reverse ? 1 : 2})) << cell;
    }
  }
}

// With relu and a weight of 1, the loss is 2 x0 + x1 + 2 h.
TEST(OpEdges, RecurrenceIgnoresNaNAfterTheEnd) {
  for (const bool create_graph : {false, true}) {
    const Tensor x = values({{{1.0}, {2.0}, {NAN}}, {{NAN}, {NAN}, {NAN}}}).requires_grad_();
    const Tensor weight = values({{1.0}}).requires_grad_();
    const Tensor state = values({{3.0}, {NAN}}).requires_grad_();
    const Tensor y = apply(find_op("recurrence"), {x, weight, Tensor(), state, values({2, 0})}, {1, false});
    const std::vector<Tensor> grads = autograd::grad(sum(y), {x, weight, state}, {.create_graph = create_graph});
    EXPECT_TRUE(near(grads[0].flatten(), values({2.0, 1.0, 0.0, 0.0, 0.0, 0.0})));
    EXPECT_TRUE(near(grads[1], values({{2 * 3.0 + 4.0}})));
    EXPECT_TRUE(near(grads[2], values({{2.0}, {0.0}})));
  }
}

TEST(OpEdges, ReducesShortRowsOfEveryLength) {
  for (std::int64_t n = 1; n <= 17; ++n) {
    for (const DType dtype : {int64, float32}) {
      const Tensor rows = arange(3 * n, {.device = test_device()}).reshape({3, n}).to(dtype);
      const Tensor first = values({0, 1, 2}).to(dtype) * n;
      EXPECT_TRUE(identical(sum(rows, 1), first * n + n * (n - 1) / 2)) << n;
      EXPECT_TRUE(identical(amax(rows, 1), first + (n - 1))) << n;
      EXPECT_TRUE(identical(amin(rows, 1), first)) << n;
    }
  }
}

TEST(OpEdges, PieceCounts) {
  EXPECT_EQ(chunk(zeros({6}), 4).size(), 3);
  EXPECT_EQ(chunk(zeros({0}), 4).size(), 4);
  EXPECT_EQ(split(zeros({6}), 9).size(), 1);
  EXPECT_EQ(split(zeros({6}), {1, 5})[1].shape(), Shape{5});
  EXPECT_TRUE(unbind(zeros({0, 2})).empty());
}

}  // namespace
}  // namespace reel::test
