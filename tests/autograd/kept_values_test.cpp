// The tape keeps only what the rules will read.
#include <reel/autograd/grad.h>
#include <reel/autograd/recompute.h>
#include <reel/core/core.h>

#include <functional>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

using T = const Tensor&;

// How many tensors of the input's size stay alive between the forward and the backward pass of `function`. Neither its
// input nor its result is needed by the ops around it.
std::size_t tensors_kept(const std::function<Tensor(T)>& function) {
  const Tensor x = randn({4, 8, 32, 32}).requires_grad_();
  const std::size_t before = memory_stats().in_use;
  const Tensor loss = sum(function(x + 1));
  const std::size_t kept = (memory_stats().in_use - before) / (x.numel() * sizeof(float));
  loss.backward();
  EXPECT_EQ(x.grad().shape(), x.shape());
  return kept;
}

TEST(KeptValues, AFactorOnlyForTheOthersGradient) {
  for (const bool is_trained : {false, true}) {
    const Tensor weight = (rand({32, 32}) + 1).requires_grad_(is_trained);
    const Tensor filters = randn({8, 8, 1, 1}).requires_grad_(is_trained);
    const std::size_t wanted = is_trained ? 1 : 0;
    EXPECT_EQ(tensors_kept([&](T x) { return x * weight; }), wanted);
    EXPECT_EQ(tensors_kept([&](T x) { return weight * x; }), wanted);
    EXPECT_EQ(tensors_kept([&](T x) { return x *= weight; }), wanted);
    EXPECT_EQ(tensors_kept([&](T x) { return x / weight; }), wanted);
    EXPECT_EQ(tensors_kept([&](T x) { return weight / x; }), 1U);
    EXPECT_EQ(tensors_kept([&](T x) { return matmul(x, weight); }), wanted);
    EXPECT_EQ(tensors_kept([&](T x) { return matmul(weight, x.reshape({32, -1})); }), wanted);
    EXPECT_EQ(tensors_kept([&](T x) { return linear(x, weight); }), wanted);
    EXPECT_EQ(tensors_kept([&](T x) { return conv2d(x, filters); }), wanted);
  }
  EXPECT_EQ(tensors_kept([](T x) { return dropout(x); }), 1U) << "the mask";
}

TEST(KeptValues, AProductsResultOnlyForItsActivation) {
  const Tensor weight = randn({32, 32});
  const Tensor filters = randn({8, 8, 1, 1});
  const QuantizedTensor packed = quantize(weight, Quantization::q8_0);
  for (const Activation activation : {Activation::none, Activation::relu}) {
    const std::size_t wanted = activation == Activation::relu ? 1 : 0;
    EXPECT_EQ(tensors_kept([&](T x) { return linear(x, weight, {}, activation); }), wanted);
    EXPECT_EQ(tensors_kept([&](T x) { return qmatmul(x, packed, {}, activation); }), wanted);
    EXPECT_EQ(tensors_kept([&](T x) { return conv2d(x, filters, {}, {.activation = activation}); }), wanted);
  }
}

// The input, and for each step the state before it, the gates and one more block.
TEST(KeptValues, NoProjectedInputOfARecurrence) {
  const auto weights = [](std::int64_t gates) {
    const auto drawn = [&] { return randn({gates * 8, 8}).requires_grad_(); };
    return RecurrentWeights{drawn(), drawn()};
  };
  const RecurrentWeights three = weights(3);
  const RecurrentWeights four = weights(4);
  EXPECT_EQ(tensors_kept([&](T x) { return gru(x.reshape({64, 64, 8}), three).output; }), 1U + 1 + 3 + 1);
  EXPECT_EQ(tensors_kept([&](T x) { return lstm(x.reshape({64, 64, 8}), four).output; }), 1U + 2 + 4 + 1);
}

TEST(KeptValues, AreRecomputedForAWeightThatIsFrozenMeanwhile) {
  const Tensor x = tensor({2.0, 3.0}).requires_grad_();
  const Tensor w = tensor({5.0, 7.0}).requires_grad_();
  const Tensor loss = sum(autograd::recompute([w](T h) { return (h + 1) * w; }, x));
  w.requires_grad_(false);
  loss.backward({.retain_graph = true});
  w.requires_grad_();
  loss.backward();
  EXPECT_TRUE(identical(x.grad(), tensor({10.0, 14.0})));
  EXPECT_TRUE(identical(w.grad(), tensor({3.0, 4.0})));
}

TEST(KeptValues, FollowAViewThatGainedAHistory) {
  const Tensor x = tensor({2.0, 3.0}).requires_grad_();
  const Tensor w = tensor({5.0, 7.0}).requires_grad_();
  const Tensor base = zeros({2});
  const Tensor view = base.narrow(0, 0, 2);
  base += w;
  sum((x + 1) * view).backward();
  EXPECT_TRUE(identical(x.grad(), tensor({5.0, 7.0})));
  EXPECT_TRUE(identical(w.grad(), tensor({3.0, 4.0})));
}

}  // namespace
}  // namespace reel::test
