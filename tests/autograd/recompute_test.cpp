#include <reel/autograd/grad.h>
#include <reel/autograd/recompute.h>
#include <reel/core/autocast.h>
#include <reel/core/core.h>

#include <utility>

#include "tests/support/checks.h"
#include "tests/support/device.h"

namespace reel::test {
namespace {

using autograd::grad;
using autograd::recompute;
using T = const Tensor&;
using Tensors = std::vector<Tensor>;
using Block = std::function<Tensor(T)>;
using Call = Tensor (*)(const Block&, T);

Tensor plainly(const Block& block, T x) { return block(x); }

// That a program gives the same bits with its blocks recomputed.
void expect_same(const std::function<Tensors(Call)>& program) {
  manual_seed(1);
  const Tensors got = program(recompute);
  manual_seed(1);
  const Tensors want = program(plainly);
  for (std::size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(identical(got[i], want[i])) << "result " << i;
}

Tensor variable(const Shape& shape) { return randn(shape).to(test_device()).requires_grad_(); }

TEST(Recompute, IsRightWithDropoutStatisticsAndWhatTheFunctionClosesOver) {
  expect_same([](Call call) {
    const Tensor x = variable({6, 4}).detach();
    const Tensor w = variable({4, 4});
    const Tensor gain = exp(w[0]);
    const Tensor mean = zeros_like(gain);
    const Tensor variance = ones_like(gain);
    const Tensor calls = ones_like(gain);
    const Block block = [&](T h) {
      calls += 1;  // a buffer that the result depends on
      return dropout(tanh(batch_norm(linear(h, w), mean, variance, gain, {}, {.training = true}) + calls));
    };
    const Tensor loss = sum(square(call([&](T h) { return sin(call(block, h)); }, dropout(call(block, x)))));
    loss.backward();
    return Tensors{loss, w.grad(), mean, variance, calls, rand({3}, {.device = test_device()})};
  });
}

TEST(Recompute, GivesHigherOrdersAndServesSeveralPasses) {
  expect_same([](Call call) {
    const Tensor x = variable({3, 4});
    const Tensor w = variable({4, 4});
    const Block block = [&](T h) {
      const Tensor y = tanh(matmul(h, w));
      Tensor z = y * grad(sum(y), {h}, {.create_graph = true})[0];
      z[0] *= h[1];
      return z;
    };
    const Tensor y = sum(call(block, call(block, x)));
    const Tensor slope = grad(y, {x}, {.create_graph = true})[0];
    (sum(square(slope)) + y).backward();
    return Tensors{slope, x.grad(), w.grad()};
  });
}

TEST(Recompute, KeepsTheAutocastModeAndWhatItsFirstCallBuilds) {
  expect_same([](Call call) {
    Tensor w;
    const Block block = [&](T h) {
      if (!w.defined()) w = variable({4, 4});
      return tanh(matmul(dropout(h), w));
    };
    const Tensor loss = [&] {
      const Autocast half(bfloat16);
      return sum(call(block, call(block, variable({3, 4}))));
    }();
    loss.backward();
    return Tensors{w.grad()};
  });
}

TEST(Recompute, HoldsOnlyTheInputsAndCallsOnceMore) {
  const Tensor x = randn({1 << 16}, {.requires_grad = true});
  int calls = 0;
  const auto block = [&](const Tensors& in) {
    ++calls;
    Tensor h = in[0];
    for (int i = 0; i < 20; ++i) h = tanh(h);
    return Tensors{h, in[1], sum(h)};
  };
  const std::size_t before = memory_stats().in_use;
  Tensors outputs = recompute(block, {x, arange(2)});
  EXPECT_LT(memory_stats().in_use - before, 2 * x.numel() * sizeof(float));
  (sum(outputs[0]) + outputs[2]).backward();
  EXPECT_LT(memory_stats().in_use - before, 3 * x.numel() * sizeof(float));
  EXPECT_EQ(calls, 2);
  EXPECT_TRUE(throws<GradientError>([&] { outputs[2].backward(); }, {"freed"}));
}

TEST(Recompute, ALongChainIsFreedWithoutRecursion) {
  const Tensor x = ones({}, {.requires_grad = true});
  Tensor h = x;
  for (int i = 0; i < 30000; ++i) h = recompute([](T in) { return abs(in); }, h);
  EXPECT_EQ(h.item<int>(), 1);
}

TEST(Recompute, RefusesAFunctionThatReadsOtherTensorsOrNumbersTheSecondTime) {
  const Tensor x = tensor({1., 2.}).requires_grad_();
  Tensor state = tensor({3., 4.});
  const Tensor table = tensor({{1., 2.}, {3., 4.}});
  double number = 2;
  int row = 0;
  const std::vector<Block> blocks{[&](T h) { return h * std::exchange(state, state + 10); },
                                  [&](T h) { return h * table[row++]; }, [&](T h) { return h * ++number; },
                                  [&](T h) { return h * full({2}, ++number); }};
  for (const Block& block : blocks) {
    const Tensor y = sum(tanh(recompute([&](T h) { return sin(block(h)); }, x)));
    EXPECT_TRUE(throws<GradientError>([&] { y.backward(); }, {"recompute", "other tensors or numbers"}));
  }
  sum(recompute([](T h) { return tensor({3., 4.}) * (h + h) * tensor({5., 6.}); }, x)).backward();
  EXPECT_TRUE(identical(x.grad(), tensor({30., 48.})));
}

TEST(Recompute, RefusesWhatItCannotRepeat) {
  const Tensor x = randn({4}, {.requires_grad = true});
  const Tensor shift = zeros({4});
  bool training = true;
  const auto loss = [&] { return sum(recompute([&](T h) { return tanh(dropout(h, 0.5, training) + shift); }, x)); };
  Tensor y = loss();
  shift += 1;
  EXPECT_TRUE(throws<GradientError>([&] { y.backward(); }, {"recompute", "[4]", "overwritten"}));
  y = loss();
  training = false;
  EXPECT_TRUE(throws<GradientError>([&] { y.backward(); }, {"recompute", "other ops"}));
  EXPECT_FALSE(x.grad().defined());
  training = true;
  y.backward();
  EXPECT_TRUE(x.grad().defined());
  EXPECT_TRUE(throws<GradientError>([&] { recompute([](T h) { return h *= h; }, x + 1); }, {"recompute", "in place"}));
}

}  // namespace
}  // namespace reel::test
