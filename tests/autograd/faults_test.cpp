// Wrong gradients and failures of the tape that other frameworks have had. Expected values are PyTorch's.
#include <reel/autograd/grad.h>
#include <reel/core/core.h>

#include <malloc.h>

#include <cmath>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

using namespace indexing;
using T = const Tensor&;

Tensor gradient_of(const std::function<Tensor(T)>& function, T at) {
  const Tensor x = at.clone().requires_grad_();
  return autograd::grad(sum(function(x)), {x})[0];
}

TEST(Fault, FusedOpDropsItsGradient) {
  std::vector<Tensor> p;
  for (const Shape& shape : {Shape{5, 3}, {5}, {5}, {5}, {2, 5}, {2}}) p.push_back(randn(shape).requires_grad_());
  const Tensor hidden = layer_norm(linear(randn({7, 3}), p[0], p[1], Activation::relu), {5}, p[2], p[3]);
  cross_entropy(linear(hidden, p[4], p[5]), randint(2, {7})).backward();
  for (const Tensor& parameter : p) EXPECT_GT(max(abs(parameter.grad())).item<float>(), 1e-4);
}

TEST(Fault, RepeatedIndex) {
  const Tensor ids = tensor({0, 0});
  const Tensor wanted = tensor({2.0, 0.0});
  EXPECT_TRUE(identical(gradient_of([&](T x) -> Tensor { return x[ids]; }, ones({2})), wanted));
  EXPECT_TRUE(identical(gradient_of([&](T x) { return index_select(x, 0, ids); }, ones({2})), wanted));
  EXPECT_TRUE(identical(gradient_of([&](T x) { return gather(x, 0, ids); }, ones({2})), wanted));
}

TEST(Fault, ConstantAmongTheInputs) {
  const Tensor x = zeros({2}, {.requires_grad = true});
  cat({ones({2}), x}).backward(tensor({1.0, 2.0, 3.0, 4.0}));
  EXPECT_TRUE(identical(x.grad(), tensor({3.0, 4.0})));
}

TEST(Fault, BroadcastBatch) {
  const Tensor gradient = gradient_of([](T x) { return matmul(x, ones({2, 12, 14})); }, randn({10, 12}));
  EXPECT_TRUE(identical(gradient, full({10, 12}, 28.0)));
}

TEST(Fault, InversePermutation) {
  const auto sorted = [](T x) { return x[tensor({1, 2, 0})] * tensor({10, 20, 30}); };
  EXPECT_TRUE(identical(gradient_of(sorted, tensor({3.0, 1.0, 2.0})), tensor({30.0, 10.0, 20.0})));
}

TEST(Fault, DivisionInAGradient) {
  const Tensor values = tensor({0.0, 2.0, 3.0});
  EXPECT_TRUE(identical(gradient_of([](T x) { return x[0] * x[1] * x[2]; }, values), tensor({6.0, 0.0, 0.0})));
  EXPECT_TRUE(near(gradient_of([](T x) { return pow(x, 2); }, values), tensor({0, 4, 6})));
  EXPECT_TRUE(near(gradient_of([](T x) { return pow(x, 0); }, values), zeros({3})));
  EXPECT_TRUE(near(gradient_of([](T x) { return pow(x, tensor({1.0, 0.0, 2.0})); }, zeros({3})), tensor({1, 0, 0})));
  EXPECT_TRUE(near(gradient_of([](T x) { return pow(zeros({3}), x); }, values), zeros({3})));
  EXPECT_TRUE(near(gradient_of([](T x) { return x / 2; }, values), full({3}, 0.5)));
  EXPECT_TRUE(near(gradient_of([](T x) { return 1e25 / x; }, tensor(1e25)), tensor(-1e-25), 1e-5, 0));
}

TEST(Fault, StaleSavedValue) {
  const Tensor x = ones({2, 3});
  const Tensor w = ones({3, 2}, {.requires_grad = true});
  const Tensor y = matmul(x, w);
  x += 1;
  EXPECT_TRUE(throws<GradientError>([&] { sum(y).backward(); }, {"matmul"}));
}

TEST(Fault, Ties) {
  const Tensor tied = tensor({2.0, 1.0, 2.0, 2.0});
  const Tensor shared = tensor({1.0, 0.0, 1.0, 1.0}) / 3;
  const Tensor first = tensor({1.0, 0.0, 0.0, 0.0});
  EXPECT_TRUE(near(gradient_of([](T x) { return maximum(x, x); }, tied), ones({4})));
  EXPECT_TRUE(near(gradient_of([](T x) { return maximum(x, tensor(2.0)); }, tied), tensor({0.5, 0.0, 0.5, 0.5})));
  EXPECT_TRUE(near(gradient_of([](T x) { return minimum(tensor(2.0), x); }, tied), tensor({0.5, 1.0, 0.5, 0.5})));
  EXPECT_TRUE(near(gradient_of([](T x) { return max(x); }, tied), shared));
  EXPECT_TRUE(near(gradient_of([](T x) { return amin(-x, 0); }, tied), -shared));
  EXPECT_TRUE(near(gradient_of([](T x) { return max(x, 0).values; }, tied), first));
  EXPECT_TRUE(near(gradient_of([](T x) { return min(-x, 0).values; }, tied), -first));
  const auto pooled = [](T x) { return max_pool2d(x.reshape({1, 1, 2, 2}).expand({1, 19, 2, 2}), 2); };
  EXPECT_TRUE(near(gradient_of(pooled, tied), first * 19));
}

TEST(Fault, Kinks) {
  const Tensor zero = zeros({19});
  EXPECT_TRUE(near(gradient_of([](T x) { return relu(x); }, zero), zero));
  EXPECT_TRUE(near(gradient_of([](T x) { return abs(x); }, zero), zero));
  EXPECT_TRUE(near(gradient_of([](T x) { return linear(x, eye(19), {}, Activation::relu); }, zero), zero));
  EXPECT_TRUE(near(gradient_of([](T x) { return leaky_relu(x, 0.25); }, zero), zero + 0.25));
  EXPECT_TRUE(near(gradient_of([](T x) { return elu(x, 2); }, zero), zero + 2));
  EXPECT_TRUE(near(gradient_of([](T x) { return softplus(x); }, zero), zero + 0.5));
  EXPECT_TRUE(
      near(gradient_of([](T x) { return clamp(x, 0, 1); }, tensor({-1.0, 0.0, 0.5, 1.0})), tensor({0, 0, 1, 0})));
  const auto loss = [&](T x) { return binary_cross_entropy_with_logits(x, zero + 1, {Reduction::sum}); };
  EXPECT_TRUE(near(gradient_of(loss, zero), zero - 0.5));
}

TEST(Fault, SaturatedActivationsHaveFiniteGradients) {
  const Tensor far = tensor({-1e30, -200.0, 200.0, 1e30});
  for (Tensor (*const ramp)(T) : {softplus, gelu, silu}) {
    EXPECT_TRUE(near(gradient_of(ramp, far), tensor({0, 0, 1, 1})));
  }
  EXPECT_TRUE(near(gradient_of([](T x) { return elu(x); }, far), tensor({0, 0, 1, 1})));
  EXPECT_TRUE(near(gradient_of([](T x) { return sigmoid(x) + tanh(x) + erf(x); }, far), zeros({4})));
  const auto loss = [](T x) { return binary_cross_entropy(x, tensor({0.0, 1.0, 0.0, 1.0})); };
  EXPECT_TRUE(all(isfinite(gradient_of(loss, tensor({0.0, 0.0, 1.0, 1.0})))).item<bool>());
}

TEST(Fault, AnInfiniteGradientStaysOutOfTheBranchNotTaken) {
  const Tensor values = tensor({-1.0, 4.0});
  EXPECT_TRUE(near(gradient_of([](T x) { return sqrt(relu(x)); }, values), tensor({0.0, 0.25})));
  EXPECT_TRUE(near(gradient_of([](T x) { return sqrt(clamp(x, 0)); }, values), tensor({0.0, 0.25})));
  EXPECT_TRUE(near(gradient_of([](T x) { return sqrt(maximum(x, 0)); }, values), tensor({0.0, 0.25})));
  EXPECT_TRUE(near(gradient_of([](T x) { return sqrt(where(x > 0, x, 0)); }, values), tensor({0.0, 0.25})));
}

TEST(Fault, WindowOfNegativeInfinity) {
  set_memory_checks(true);
  const Tensor image = full({1, 9, 2, 2}, -INFINITY);
  EXPECT_TRUE(
      near(gradient_of([](T x) { return max_pool2d(x, 2); }, image), tensor({{1, 0}, {0, 0}}).expand(image.shape())));
  EXPECT_TRUE(near(gradient_of([](T x) { return max_pool2d(x, 2, {.padding = 1}); }, image), ones_like(image)));
  set_memory_checks(false);
  EXPECT_EQ(damaged_guards(), 0U);
}

TEST(Fault, InfiniteLogitHasAFiniteGradient) {
  const Tensor logits = tensor({{-INFINITY, 0.0, 1.0}});
  const Tensor wanted = tensor({{0.0, 0.26894142, -0.26894142}});
  EXPECT_TRUE(near(gradient_of([](T x) { return cross_entropy(x, tensor({2})); }, logits), wanted));
  EXPECT_TRUE(near(gradient_of([](T x) { return nll_loss(log_softmax(x), tensor({2})); }, logits), wanted));
  EXPECT_TRUE(near(gradient_of([](T x) { return cross_entropy(x, tensor({{0.0, 0.0, 1.0}})); }, logits), wanted));
}

TEST(Fault, HalfPrecisionCounter) {
  const Tensor many = ones({70000}, {.dtype = float16});
  const Tensor wanted = full({70000}, 1.0 / 70000);
  EXPECT_TRUE(near(gradient_of([](T x) { return max(x); }, many), wanted, 0, 0x1p-24));
  EXPECT_TRUE(near(gradient_of([](T x) { return mean(x); }, many), wanted, 0, 0x1p-24));
  EXPECT_TRUE(near(gradient_of([](T x) { return mse_loss(x, zeros_like(x)); }, many), wanted * 2, 0, 0x1p-24));
  const auto repeated = [](T x) -> Tensor { return x[zeros({5000}, {.dtype = int64})]; };
  EXPECT_TRUE(near(gradient_of(repeated, ones({1}, {.dtype = float16})), tensor({5000})));
}

TEST(Fault, DeepGraph) {
  const std::vector<Tensor (*)(T)> links = {[](T x) { return x + 1; }, [](T x) { return relu(x); },
                                            [](T x) { return x.transpose(); }};
  for (const auto link : links) {
    for (const bool run_backward : {false, true}) {
      const Tensor x = ones({1, 1}, {.requires_grad = true});
      Tensor y = x;
      for (int i = 0; i < 1000000; ++i) y = link(y);
      if (run_backward) y.backward();
      EXPECT_EQ(x.grad().defined() ? x.grad().item<float>() : 0, run_backward ? 1 : 0);
    }
  }
}

TEST(Fault, DeepGraphOfWritesThroughViews) {
  const Tensor x = ones({}, {.requires_grad = true});
  const Tensor totals = zeros({2});
  for (int i = 0; i < 200000; ++i) totals[i % 2] += x;
  sum(totals).backward();
  EXPECT_EQ(x.grad().item<float>(), 200000);
}

// Checks both the allocator's count of large tensors and the process's heap, which holds nodes and small tensors.
void expect_flat_memory(const std::function<void()>& step) {
  const auto heap_bytes = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
  for (int i = 0; i < 10; ++i) step();
  const std::size_t tensors = memory_stats().in_use;
  const std::size_t heap = heap_bytes();
  for (int i = 0; i < 5000; ++i) step();
  EXPECT_EQ(memory_stats().in_use, tensors);
  EXPECT_LE(heap_bytes(), heap + 50000);
}

TEST(Fault, Leak) {
  const Tensor w = randn({20, 20}, {.requires_grad = true});
  const auto forward = [&] { return sum(softmax(tanh(matmul(w, w.transpose())))[0] * exp(w)); };
  expect_flat_memory(forward);
  expect_flat_memory([&] { forward().backward(); });
  expect_flat_memory([&] { autograd::grad(forward(), {w}, {.create_graph = true}); });
  expect_flat_memory([&] { sum(autograd::grad(forward(), {w}, {.create_graph = true})[0]).backward(); });
}

TEST(Fault, LeakThroughWritesHooksAndErrors) {
  const Tensor w = randn({20, 20}, {.requires_grad = true});
  expect_flat_memory([&] {
    const Tensor h = w + 1;
    h += sin(h);  // the node of sin saves h, whose own history now leads to that node
  });
  expect_flat_memory([&] {
    const Tensor h = w + 1;
    h[0] = h[1] * h[2];
    h *= h;
  });
  expect_flat_memory([&] {
    const Tensor h = exp(w);
    h.register_hook([held = ones({400})](T /*gradient*/) { return Tensor(); });
    h += 1;
    EXPECT_TRUE(throws<GradientError>([&] { sum(h).backward(); }));
  });
}

TEST(Fault, BackwardKeepsSavedValuesAlive) {
  const Tensor w = randn({100, 100}, {.requires_grad = true});
  w.set_grad(zeros_like(w));
  const std::size_t before = memory_stats().in_use;
  const Tensor loss = sum(exp(sin(w * 2)));
  EXPECT_GT(memory_stats().in_use, before);
  loss.backward();
  EXPECT_EQ(memory_stats().in_use, before);
}

}  // namespace
}  // namespace reel::test
