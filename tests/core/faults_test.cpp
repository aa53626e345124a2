// Wrong values that other frameworks have given. Faults of indexing, printing, threads and random numbers stand with
// the other tests of those.
#include <reel/core/core.h>

#include <sys/mman.h>

#include <cmath>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

using namespace indexing;

TEST(Fault, OptimizerAndStrides) {
  const Tensor start = randn({19, 23});
  const Tensor gradient = randn({19, 23});
  const auto after_steps = [&](const Tensor& parameter) {
    const AdamSlot slot = {parameter, gradient, zeros_like(parameter), zeros({19, 23}), tensor(0)};
    for (int i = 0; i < 3; ++i) adam_update({slot}, tensor(0.01));
    EXPECT_EQ(slot.step.item<int>(), 3);
    return parameter;
  };
  const Tensor contiguous = after_steps(start.clone());
  EXPECT_TRUE(near(contiguous, start - 0.03 * sign(gradient), 0, 1e-5));
  EXPECT_TRUE(identical(after_steps(start.transpose().contiguous().transpose()), contiguous));
}

TEST(Fault, OptimizerStopsHalfway) {
  const Tensor first = ones({3});
  EXPECT_TRUE(throws<ShapeError>([&] { sgd_update({{first, ones({3})}, {ones({3}), ones({4})}}, tensor(0.5)); }));
  EXPECT_TRUE(throws([&] { sgd_update({{first, ones({3})}}, tensor(0.5), {.momentum = 0.9}); }, {"velocity"}));
  EXPECT_TRUE(identical(first, ones({3})));

  std::vector<SGDSlot> slots(40);
  for (int i = 0; i < 40; ++i) slots[i] = {ones({i * i * 20}), full({i * i * 20}, i * 1.0)};
  sgd_update(slots, tensor(0.5));
  for (int i = 0; i < 40; ++i) EXPECT_TRUE(identical(slots[i].parameter, full({i * i * 20}, 1 - i * 0.5)));
}

TEST(Fault, ReshapeAndStrides) {
  EXPECT_TRUE(identical(arange(6).reshape({2, 3}).transpose().flatten(), tensor({0, 3, 1, 4, 2, 5})));
}

TEST(Fault, NaNSwallowed) {
  const Tensor x = tensor({1.0, NAN, 5.0, 6.0});
  EXPECT_TRUE(near(relu(x), x));
  for (const Tensor& result : {max_pool2d(x.reshape({1, 1, 2, 2}), 2), max(x), min(x), max(x, 0).values,
                               linear(x, ones({1, 4}), {}, Activation::relu), matmul(x, zeros({4})), mean(x * 0),
                               cross_entropy(x, tensor(0)), clamp(x, 2, 3)[1].clone()}) {
    EXPECT_TRUE(std::isnan(result.item<float>()));
  }
}

TEST(Fault, SimdMathOutOfRange) {
  EXPECT_TRUE(near(exp(tensor({NAN, 200.0})), tensor({NAN, INFINITY})));
  EXPECT_TRUE(near(log(tensor({0.0, -1.0})), tensor({-INFINITY, NAN})));
  EXPECT_TRUE(near(sin(tensor(1e10)), tensor(-0.48750602)));
}

TEST(Fault, NegativeZeroLost) {
  for (const DType dtype : {float16, float32, float64}) {
    const Tensor zero = full({19}, -0.0, {.dtype = dtype});
    const std::vector<Tensor> results = {zero,       sqrt(zero),  sin(zero),   tanh(zero), erf(zero),
                                         zero * 2.0, expm1(zero), log1p(zero), -abs(zero)};
    for (std::size_t i = 0; i < results.size(); ++i) {
      EXPECT_TRUE(near(1 / results[i], full({19}, -INFINITY))) << "result " << i << " in " << dtype;
    }
  }
}

TEST(Fault, InfiniteLogit) {
  EXPECT_TRUE(near(cross_entropy(tensor({{-INFINITY, 0.0, 1.0}}), tensor({2})), tensor(0.31326169)));
  EXPECT_TRUE(near(cross_entropy(tensor({{-INFINITY, 0.0, 1.0}}), tensor({{0.0, 0.0, 1.0}})), tensor(0.31326169)));
  EXPECT_TRUE(near(cross_entropy(tensor({{1000.0, 0.0}}), tensor({1})), tensor(1000)));
}

TEST(Fault, LongSum) {
  const Tensor x = ones({1 << 25, 3});
  EXPECT_TRUE(identical(mean(x, 0), ones({3})));
  x.fill_(0.1);
  for (const Tensor& view :
       std::vector<Tensor>{x, x.reshape({3, -1}).transpose(), x[{_, slice(0, 2)}], tensor(0.1).expand({1 << 25, 1})}) {
    EXPECT_TRUE(near(mean(view, 0), full({view.size(1)}, 0.1), 1e-6, 0)) << view.strides();
    EXPECT_TRUE(near(mean(view), tensor(0.1), 1e-6, 0)) << view.strides();
  }
}

TEST(Fault, LongSumInsideAnotherOp) {
  constexpr int kCount = 1 << 21;
  const Tensor x = full({kCount, 2}, 0.1);
  EXPECT_TRUE(near(cross_entropy(x, zeros({kCount}, {.dtype = int64})), tensor(std::log(2.0)), 1e-6, 0));
  EXPECT_TRUE(near(mse_loss(x, zeros_like(x)), tensor(0.01), 1e-6, 0));
  const Tensor running_mean = zeros({2});
  batch_norm(x, running_mean, ones({2}), {}, {}, {.training = true, .momentum = 1});
  EXPECT_TRUE(near(running_mean, full({2}, 0.1), 1e-6, 0));
  const Tensor logits = x.flatten();
  logits[0] = 1;
  EXPECT_TRUE(near(sum(softmax(logits)), tensor(1), 1e-5, 0));
}

TEST(Fault, SquareOverflowsHalfPrecision) {
  const Tensor errors = zeros({1000}, {.dtype = float16});
  errors[0] = 300;
  EXPECT_TRUE(identical(mse_loss(errors, zeros_like(errors)), tensor(90.0, {.dtype = float16})));
}

TEST(Fault, LargeMean) {
  const Tensor x = tensor({10000.0, 10001.0, 10002.0});
  const Tensor wanted = tensor({-1.2247357, 0.0, 1.2247357});
  EXPECT_TRUE(near(layer_norm(x, {3}), wanted));
  EXPECT_TRUE(near(batch_norm(x.unsqueeze(1), {}, {}, {}, {}, {.training = true}).flatten(), wanted));
  EXPECT_TRUE(near(var(x), tensor(1)));
  EXPECT_TRUE(near(log_softmax(x), tensor({-2.4076060, -1.4076060, -0.4076060})));
  EXPECT_TRUE(near(cross_entropy(x, tensor(2)), tensor(0.4076060)));
  EXPECT_TRUE(near(cross_entropy(x, tensor({0.0, 0.0, 1.0})), tensor(0.4076060)));
}

// An error of one rounding in the mean is divided by nothing but the root of eps.
TEST(Fault, LargeMeanWithNoVariance) {
  for (const int count : {3, 257, 1000}) {
    const Tensor x = full({count}, 10000.1);
    EXPECT_TRUE(near(layer_norm(x, {count}), zeros({count}), 0, 1e-3));
    EXPECT_TRUE(near(batch_norm(x.unsqueeze(1), {}, {}, {}, {}, {.training = true}), zeros({count, 1}), 0, 1e-3));
  }
}

TEST(Fault, Empty) {
  EXPECT_TRUE(identical(matmul(ones({3, 2, 0}), ones({3, 0, 3})), zeros({3, 2, 3})));
  EXPECT_TRUE(identical(sum(ones({0})), tensor(0.0)));
  EXPECT_TRUE(std::isnan(mean(ones({0})).item<float>()));
  EXPECT_TRUE(throws<ShapeError>([] { max(ones({0})); }));
}

// Pages that are only read all map to one page of zeros, so this needs little memory.
TEST(Fault, EmptyInnerAxisOfALargeProduct) {
  set_memory_checks(true);
  EXPECT_TRUE(identical(matmul(zeros({300, 0}), zeros({0, 301})), zeros({300, 301})));
  EXPECT_TRUE(identical(matmul(zeros({0, 200000}).transpose(), zeros({0, 8})), zeros({200000, 8})));
  EXPECT_TRUE(identical(linear(zeros({300, 0}), zeros({304, 0}), ones({304})), ones({300, 304})));
  const Tensor weight = ones({300, 40, 3, 3}).requires_grad_();
  sum(conv2d(zeros({0, 40, 5, 5}), weight)).backward();
  EXPECT_TRUE(identical(weight.grad(), zeros(weight.shape())));
  set_memory_checks(false);
}

TEST(Fault, BoundThatDoesNotFitTheDtype) {
  const Tensor bytes = tensor({1, 5}, {.dtype = uint8});
  EXPECT_TRUE(throws<ValueError>([&] { clamp(bytes, 300); }, {"clamp", "300", "uint8"}));
  EXPECT_TRUE(throws<ValueError>([&] { maximum(bytes, 300); }, {"maximum", "300"}));
  EXPECT_TRUE(throws<ValueError>([&] { minimum(bytes, -1); }, {"minimum", "-1"}));
  EXPECT_TRUE(throws<ValueError>([&] { where(bytes > 2, bytes, -1); }, {"where", "-1"}));
  EXPECT_TRUE(identical(maximum(bytes, 300.0), full({2}, 300.0)));
}

TEST(Fault, ThirtyTwoBitOffset) {
  constexpr std::int64_t kRow = (std::int64_t{1} << 31) + 8;
  void* memory = mmap(nullptr, 2 * kRow, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) GTEST_SKIP() << "cannot map 4 GiB";
  const Tensor x = from_blob(memory, {2 * kRow}, uint8, {.release = [=] { munmap(memory, 2 * kRow); }});
  x[-1] = 7;
  x[tensor({2 * kRow - 2})] += 5;
  EXPECT_EQ(x.data<std::uint8_t>()[2 * kRow - 1], 7);
  EXPECT_EQ(x.data<std::uint8_t>()[2 * kRow - 2], 5);
  const Tensor corners = x.reshape({2, kRow})[{_, slice(-2, _)}];
  EXPECT_TRUE(near(corners + 1, tensor({{1, 1}, {6, 8}})));
  EXPECT_TRUE(near(sum(corners, 0), tensor({5, 7})));
  EXPECT_TRUE(near(x[slice(_, _, 2 * kRow - 1)].to(float32), tensor({0, 7})));
  EXPECT_TRUE(mentions(to_string(x), {"5, 7]"}));
  EXPECT_EQ(argmax(x).item<std::int64_t>(), 2 * kRow - 1);
}

TEST(Fault, OneRowBatch) {
  const Tensor running_mean = tensor({1.0, 2.0});
  const Tensor running_var = tensor({4.0, 1.0});
  const Tensor y = batch_norm(tensor({{3.0, 5.0}}), running_mean, running_var, {}, {}, {.training = true});
  EXPECT_TRUE(near(y, tensor({{1, 3}})));
  EXPECT_TRUE(identical(running_var, tensor({4.0, 1.0})));
}

TEST(Fault, RunningVariance) {
  const Tensor running_mean = zeros({1});
  const Tensor running_var = ones({1});
  batch_norm(tensor({{0.0}, {2.0}}), running_mean, running_var, {}, {}, {.training = true});
  EXPECT_TRUE(near(running_mean, tensor({0.1})));
  EXPECT_TRUE(near(running_var, tensor({1.1})));
}

TEST(Fault, SilentBroadcast) {
  EXPECT_TRUE(throws<ShapeError>([] { mse_loss(ones({4, 1}), ones({4})); }, {"[4, 1]", "[4]"}));
}

TEST(Fault, LabelRange) {
  EXPECT_TRUE(throws<IndexError>([] { cross_entropy(ones({1, 10}), tensor({10})); }, {"10"}));
  EXPECT_TRUE(throws<IndexError>([] { ones({5, 2})[tensor({1, 77})]; }, {"77"}));
}

TEST(Fault, AHugeAdaptivePoolIsRefusedAtOnce) {
  EXPECT_TRUE(throws<ValueError>([] { adaptive_avg_pool1d(ones({2, 3, 3}), std::int64_t{1} << 40); }, {"enlarge"}));
}

}  // namespace
}  // namespace reel::test
