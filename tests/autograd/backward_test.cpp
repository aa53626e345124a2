#include <reel/autograd/grad.h>
#include <reel/core/core.h>
#include <reel/core/dispatch.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <thread>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

using autograd::grad;

Tensor leaf(const NestedList& values, DType dtype = float32) {
  return tensor(values, {.dtype = dtype, .requires_grad = true});
}

TEST(Backward, AddsToTheGradientsOfLeavesOnly) {
  const Tensor x = leaf({1, 2, 3});
  EXPECT_FALSE(x.grad().defined());
  const Tensor y = x * x;
  EXPECT_TRUE(x.is_leaf());
  EXPECT_FALSE(y.is_leaf());
  sum(y).backward();
  EXPECT_TRUE(identical(x.grad(), tensor({2.0, 4.0, 6.0})));
  EXPECT_FALSE(x.grad().requires_grad());
  sum(x * 10).backward();
  EXPECT_TRUE(identical(x.grad(), tensor({12.0, 14.0, 16.0})));
  x.set_grad({});
  EXPECT_FALSE(x.grad().defined());
}

TEST(Backward, SumsOverEveryPathAndRunsEachNodeOnce) {
  const Tensor x = leaf(1.0, float64);
  Tensor y = x;
  for (int i = 0; i < 200; ++i) y = y + y;  // 2^200 paths
  y.backward();
  EXPECT_EQ(x.grad().item<double>(), std::ldexp(1.0, 200));
}

TEST(Backward, StartsAtALeaf) {
  const Tensor x = leaf(3.0);
  x.backward();
  EXPECT_TRUE(identical(x.grad(), tensor(1.0)));
  EXPECT_TRUE(identical(grad(x, {x})[0], tensor(1.0)));
}

TEST(Backward, LeavesNeverShareAGradientsMemory) {
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({3, 4});
  const Tensor upstream = tensor({5.0, 6.0});
  (a + b).backward(upstream);
  (a + 1).backward(upstream);
  b.grad() *= 3;
  EXPECT_TRUE(identical(a.grad(), tensor({10.0, 12.0})));
  EXPECT_TRUE(identical(b.grad(), tensor({15.0, 18.0})));
  EXPECT_TRUE(identical(upstream, tensor({5.0, 6.0})));
}

TEST(Backward, NeverAccumulatesIntoAViewOfTheUpstreamGradient) {
  const Tensor x = leaf({{1, 2}, {3, 4}});
  const Tensor upstream = tensor({1.0, 2.0, 3.0, 4.0});
  (x.flatten() + x.transpose().flatten() + x.flatten()).backward(upstream);
  x.flatten().backward(upstream);
  EXPECT_TRUE(identical(x.grad(), tensor({{4.0, 9.0}, {11.0, 16.0}})));
  EXPECT_TRUE(identical(upstream, tensor({1.0, 2.0, 3.0, 4.0})));
}

TEST(Backward, GivesALeafAGradientThatCanBeWritten) {
  const Tensor x = leaf({1, 2, 3});
  sum(x).backward();
  x.grad()[0] = 7;
  EXPECT_TRUE(identical(x.grad(), tensor({7.0, 1.0, 1.0})));
}

TEST(Backward, GivesEachGradientItsInputsDType) {
  const Tensor narrow = leaf({1, 2}, float16);
  const Tensor wide = leaf({3, 4}, float64);
  sum(cat({narrow * wide * tensor({1, 2}), narrow}).to(float32)).backward();
  EXPECT_TRUE(identical(narrow.grad(), tensor({4, 9}, {.dtype = float16})));
  EXPECT_TRUE(identical(wide.grad(), tensor({1, 4}, {.dtype = float64})));
}

TEST(Backward, RefusesWhatItCannotStartFrom) {
  const Tensor x = leaf({1, 2});
  EXPECT_TRUE(throws<GradientError>([] { sum(ones({2})).backward(); }));
  EXPECT_TRUE(throws([&] { (x * 2).backward(); }, {"[2]"}));
  EXPECT_TRUE(throws<ShapeError>([&] { (x * 2).backward(ones({3})); }, {"[2]", "[3]"}));
  EXPECT_TRUE(throws<ShapeError>([&] { x.set_grad(ones({3})); }, {"[2]", "[3]"}));
  EXPECT_TRUE(throws<DTypeError>([&] { x.set_grad(ones({2}, {.dtype = float64})); }, {"float64"}));
  EXPECT_TRUE(throws<DTypeError>([] { arange(3).requires_grad_(); }, {"int64"}));
  EXPECT_TRUE(throws<GradientError>([&] { (x * 2).requires_grad_(false); }));
  EXPECT_FALSE(x.grad().defined());
}

TEST(Backward, NeedsRetainGraphToRunTwice) {
  const Tensor x = leaf({1, 2});
  const Tensor y = sum(x * x);
  y.backward({.retain_graph = true});
  y.backward();
  EXPECT_TRUE(throws<GradientError>([&] { y.backward(); }, {"retain_graph"}));
  EXPECT_TRUE(identical(x.grad(), tensor({4.0, 8.0})));
}

TEST(Backward, ChangesNoGradientIfItThrows) {
  const Tensor early = leaf({1, 2});
  const Tensor late = leaf({3, 4});
  late.set_grad(ones({2}));
  const Tensor factor = ones({2});
  const Tensor product = early * factor;
  const Tensor y = sum(product + late * 2);
  factor += 1;
  EXPECT_TRUE(throws<GradientError>([&] { y.backward(); }));
  EXPECT_FALSE(early.grad().defined());
  EXPECT_TRUE(identical(late.grad(), ones({2})));
  EXPECT_TRUE(is_grad_enabled());
}

TEST(Backward, SkipsALeafThatWasFrozenAfterTheForwardPass) {
  const Tensor a = leaf(2.0);
  const Tensor b = leaf(3.0);
  const Tensor y = a * b;
  b.requires_grad_(false);
  y.backward();
  EXPECT_EQ(a.grad().item<float>(), 3);
  EXPECT_FALSE(b.grad().defined());
}

TEST(Backward, NeverGivesALeafAGradientOfItsOldShape) {
  const Tensor x = leaf({1, 2});
  const Tensor y = sum(x + 1);
  x.set_data(zeros({5}));
  EXPECT_TRUE(throws([&] { y.backward(); }));
  EXPECT_FALSE(x.grad().defined());
}

TEST(Backward, OutlivesTheHandlesOfItsInputs) {
  const Tensor x = leaf({1, 2});
  const Tensor y = sum(exp(x * leaf({0, 0})) + x[0] * tensor({2.0, 3.0}));
  y.backward();
  EXPECT_TRUE(identical(x.grad(), tensor({5.0, 0.0})));
}

TEST(Backward, ReachesAViewThatWasMadeALeaf) {
  const Tensor table = arange(6.0).reshape({2, 3});
  const Tensor row = table[1].requires_grad_();
  sum(row[indexing::slice(1, 3)] * 2 + row[0]).backward();
  EXPECT_TRUE(identical(row.grad(), tensor({2.0, 2.0, 2.0})));
  EXPECT_FALSE(table.requires_grad());
}

TEST(Backward, RunsOnTheMetaDevice) {
  const Tensor w = empty({4, 3}, {.device = "meta", .requires_grad = true});
  sum(relu(linear(empty({Dim("batch"), 3}, {.device = "meta"}), w))).backward();
  EXPECT_EQ(w.grad().shape(), w.shape());
}

TEST(Grad, ReachesInnerTensorsAndLeavesNoTrace) {
  const Tensor x = leaf({1, 2});
  const Tensor h = x * 3;
  const std::vector<Tensor> gradients = grad(h * h, {h, x, h}, {.upstream = tensor({1.0, 10.0})});
  EXPECT_TRUE(identical(gradients[0], tensor({6.0, 120.0})));
  EXPECT_TRUE(identical(gradients[1], tensor({18.0, 360.0})));
  EXPECT_TRUE(identical(gradients[2], gradients[0]));
  EXPECT_FALSE(gradients[1].requires_grad());
  EXPECT_FALSE(x.grad().defined());
}

TEST(Grad, RunsOnlyWhatLeadsToItsInputs) {
  const Tensor x = leaf({1, 2});
  const Tensor factor = ones({2});
  const Tensor y = sum(leaf({3, 4}) * factor) + sum(x * x);
  factor += 1;
  EXPECT_TRUE(identical(grad(y, {x})[0], tensor({2.0, 4.0})));
}

TEST(Grad, ReportsInputsThatAreNotUsed) {
  const Tensor x = leaf(1.0);
  const Tensor unused = leaf(2.0);
  EXPECT_TRUE(throws<GradientError>([&] { grad(x * 2, {x, unused}); }, {"allow_unused"}));
  EXPECT_TRUE(throws<GradientError>([&] { grad(x * 2, {tensor(1.0)}); }));
  const std::vector<Tensor> gradients = grad(x * 2, {x, unused}, {.allow_unused = true});
  EXPECT_EQ(gradients[0].item<float>(), 2);
  EXPECT_FALSE(gradients[1].defined());
}

TEST(Grad, DifferentiatesToTheSixthOrder) {
  const Tensor x = leaf({0.3, -1.1}, float64);
  Tensor derivative = exp(x) * sin(x);
  for (int order = 1; order <= 6; ++order) {
    derivative = grad(sum(derivative), {x}, {.create_graph = true})[0];
    const auto exact = [&](double at) {
      return std::pow(2, order / 2.0) * std::exp(at) * std::sin(at + order * std::atan(1));
    };
    EXPECT_TRUE(near(derivative, tensor({exact(0.3), exact(-1.1)}, {.dtype = float64}), 1e-12, 0)) << order;
  }
}

TEST(Grad, DifferentiatesAPowerAtZeroUntilItVanishes) {
  const Tensor x = leaf(0.0);
  Tensor derivative = pow(x, 4);
  for (const float wanted : {0.0F, 0.0F, 0.0F, 24.0F, 0.0F}) {
    derivative = grad(derivative, {x}, {.create_graph = true})[0];
    EXPECT_EQ(derivative.item<float>(), wanted);
  }
}

TEST(Grad, CreatesAGraphThatBackwardCanRun) {
  const Tensor x = leaf({1, 2});
  const Tensor w = leaf({3, 5});
  const Tensor slope = grad(sum(w * x * x), {x}, {.create_graph = true})[0];
  sum(slope * slope).backward();  // of 4 w^2 x^2
  EXPECT_TRUE(identical(w.grad(), tensor({24.0, 160.0})));
  EXPECT_TRUE(identical(x.grad(), tensor({72.0, 400.0})));
}

TEST(Grad, CreatesAGraphUnderNoGradToo) {
  const Tensor x = leaf(2.0);
  const Tensor y = x * x * x;
  const NoGrad no_grad;
  EXPECT_EQ(grad(grad(y, {x}, {.create_graph = true})[0], {x})[0].item<float>(), 12);
  EXPECT_FALSE(is_grad_enabled());
}

TEST(NoGrad, NestsAndBelongsToOneThread) {
  const Tensor x = leaf({1, 2});
  {
    const NoGrad no_grad;
    EXPECT_FALSE((x * 2).requires_grad());
    std::thread([&] { EXPECT_TRUE((x * 2).requires_grad()); }).join();
    {
      const GradMode recording(true);
      EXPECT_TRUE((x * 2).requires_grad());
    }
    EXPECT_FALSE(is_grad_enabled());
  }
  EXPECT_TRUE(is_grad_enabled());
}

TEST(Detach, SharesMemoryAndStopsTheGradient) {
  const Tensor x = leaf({1, 2});
  const Tensor detached = x.detach();
  EXPECT_EQ(detached.raw_data(), x.raw_data());
  EXPECT_FALSE(detached.requires_grad());
  sum(x * detached).backward();
  EXPECT_TRUE(identical(x.grad(), tensor({1.0, 2.0})));
  EXPECT_FALSE((x > 1).requires_grad());
  EXPECT_FALSE(x.to(int64).requires_grad());
  EXPECT_FALSE(zeros_like(x).requires_grad());
}

TEST(Hooks, SeeTheWholeGradientOnce) {
  const Tensor x = leaf({1, 2});
  const Tensor h = x * 2;
  std::vector<Tensor> seen;
  const auto note = [&](const Tensor& gradient) {
    seen.push_back(gradient);
    return Tensor();
  };
  h.register_hook(note);
  x.register_hook(note);
  sum(h * 3 + h * 4 + x).backward();
  ASSERT_EQ(seen.size(), 2U);
  EXPECT_TRUE(identical(seen[0], tensor({7.0, 7.0})));
  EXPECT_TRUE(identical(seen[1], tensor({15.0, 15.0})));
  sum(x).backward();
  EXPECT_TRUE(identical(seen[1], tensor({15.0, 15.0}))) << "accumulating changed a gradient that a hook kept";
}

TEST(Hooks, ReplaceTheGradientInOrderUntilRemoved) {
  const Tensor x = leaf(1.0);
  const int first = x.register_hook([](const Tensor& gradient) { return gradient + 1; });
  x.register_hook([](const Tensor& gradient) { return gradient * 10; });
  EXPECT_EQ(grad(x * 2, {x})[0].item<float>(), 30);
  x.remove_hook(first);
  (x * 2).backward();
  EXPECT_EQ(x.grad().item<float>(), 20);
}

TEST(Hooks, MayRemoveThemselves) {
  const Tensor x = leaf(1.0);
  int id = 0;
  const std::vector<double> factors = {5};
  id = x.register_hook([&, factors](const Tensor& gradient) {
    x.remove_hook(id);
    return gradient * factors[0];
  });
  x.backward();
  x.backward();
  EXPECT_EQ(x.grad().item<float>(), 6);
}

TEST(Hooks, MayRunAnotherBackwardPass) {
  const Tensor x = leaf(1.0);
  const Tensor other = leaf(3.0);
  const Tensor h = x * 2;
  h.register_hook([&](const Tensor& gradient) {
    const GradMode recording(true);
    return gradient * grad(other * other, {other})[0];
  });
  (h * 5 + x).backward();
  EXPECT_EQ(x.grad().item<float>(), 61);
}

TEST(Hooks, ThatFailChangeNoGradient) {
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({1, 2});
  const int id = a.register_hook([](const Tensor& /*gradient*/) -> Tensor { throw ValueError("from the hook"); });
  EXPECT_TRUE(throws<ValueError>([&] { sum(a * b).backward(); }, {"from the hook"}));
  a.remove_hook(id);
  b.register_hook([](const Tensor& /*gradient*/) { return ones({3}); });
  EXPECT_TRUE(throws([&] { sum(a * b).backward(); }, {"hook", "[3]", "[2]"}));
  EXPECT_FALSE(a.grad().defined() || b.grad().defined());
  EXPECT_TRUE(throws<GradientError>([] { ones({2}).register_hook([](const Tensor& gradient) { return gradient; }); }));
}

TEST(Threads, AccumulateIntoOneLeaf) {
  const Tensor w = ones({300}, {.requires_grad = true});
  std::vector<std::thread> workers;
  for (int k = 1; k <= 4; ++k) {
    workers.emplace_back([&, k] {
      for (int i = 0; i < 2000; ++i) sum(w * k).backward();
    });
  }
  for (std::thread& worker : workers) worker.join();
  EXPECT_TRUE(identical(w.grad(), full({300}, 20000.0)));
}

TEST(Threads, ShareARetainedGraph) {
  const Tensor x = leaf({1, 2});
  const Tensor shared = exp(x * 0) * x * x;
  const auto work = [&] {
    for (int i = 0; i < 2000; ++i) {
      ASSERT_TRUE(identical(grad(sum(shared), {x}, {.retain_graph = true})[0], tensor({2.0, 4.0})));
    }
  };
  std::thread other(work);
  work();
  other.join();
}

TEST(Backward, MakesOneWholeGradientForManySlices) {
  struct Counter : Observer {
    void observe(const Call& call, const Outputs& /*outputs*/) override { wholes += call.op.name == "unslice" ? 1 : 0; }
    int wholes = 0;
  };
  const Tensor x = leaf({{1, 2}, {3, 4}, {5, 6}});
  const std::vector<Tensor> rows = {x.select(0, 0), x.select(0, 1), x.select(0, 2)};
  const Tensor y = sum(rows[0] * rows[1] + rows[2]) + sum(square(x.narrow(1, 1, 1)));
  Counter counter;
  y.backward();
  EXPECT_EQ(counter.wholes, 1);
  EXPECT_TRUE(identical(x.grad(), tensor({{3.0, 8.0}, {1.0, 10.0}, {1.0, 13.0}})));
}

// Random slices of a leaf and of a result, mostly next to each other, between other uses of both.
TEST(Backward, JoinsTheGradientsOfSlicesInAnyOrder) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 400; ++trial) {
    const Tensor x = ones({5, 5}, {.requires_grad = true});
    const Tensor sources[] = {x, x * 1};
    std::vector<float> expected(25);
    Tensor total = zeros({});
    int source = trial % 2;
    int axis = trial / 2 % 2;
    for (int piece = 1, start = 0; piece <= 1 + trial % 9; ++piece) {
      if (random() % 6 == 0) source = 1 - source;
      if (random() % 8 == 0) axis = 1 - axis;
      if (random() % 8 == 0 || start == 5) start = static_cast<int>(random() % 2 * 2);
      const int length = static_cast<int>(random() % (6 - start));
      const Tensor slice = sources[source].narrow(axis, start, length);
      const Tensor weights = arange(slice.numel()).reshape(slice.shape()) + piece;
      total = total + sum(slice * weights);
      for (int i = 0, weight = piece; i < 25; ++i) {
        const int place = axis == 0 ? i / 5 : i % 5;
        if (place >= start && place < start + length) expected[i] += static_cast<float>(weight++);
      }
      start += length;
    }
    EXPECT_EQ(grad(total, std::vector{x}, {.create_graph = true})[0].to_vector<float>(), expected) << trial;
    total.backward();
    EXPECT_EQ(x.grad().to_vector<float>(), expected) << trial;
  }
}

// An addition sends the upstream gradient itself to both sides. Of the slices, the last is held back and the others
// not.
TEST(Backward, NeverAddsASliceToASharedGradient) {
  for (const int start : {0, 1, 2}) {
    const Tensor x = leaf({1, 2, 3});
    const Tensor other = leaf({4, 5, 6});
    const Tensor upstream = tensor({1.0, 10.0, 100.0});
    const Tensor shifted = other + x.narrow(0, start, 1);
    (x + shifted).backward(upstream);
    std::vector<float> expected = {1, 10, 100};
    EXPECT_EQ(upstream.to_vector<float>(), expected) << start;
    EXPECT_EQ(other.grad().to_vector<float>(), expected) << start;
    expected[start] += 111;
    EXPECT_EQ(x.grad().to_vector<float>(), expected) << start;
  }
}

TEST(Backward, HoldsNoLargeGradientForTheSakeOfASlice) {
  const Tensor context = ones({16384, 4}, {.requires_grad = true});
  const Tensor x = ones({100, 4}, {.requires_grad = true});
  Tensor total = zeros({});
  for (int t = 0; t < 100; ++t) total = total + sum(-cat({context, x.narrow(0, t, 1)}));
  const std::size_t before = memory_stats(Device()).in_use;
  struct Watcher : Observer {
    std::size_t most = 0;
    void observe(const Call& /*call*/, const Outputs& /*outputs*/) override {
      most = std::max(most, memory_stats(Device()).in_use);
    }
  } watcher;
  total.backward();
  EXPECT_LT(watcher.most, before + 8 * sizeof(float) * context.numel());
  EXPECT_TRUE(identical(x.grad(), -ones({100, 4})));
}

TEST(Backward, CallsTheHookOfAStackThatIsWrittenToLater) {
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({3, 4});
  const Tensor both = stack({a, b});
  both.register_hook([](const Tensor& gradient) { return gradient * 10; });
  both[0] *= 2;
  sum(both).backward();
  EXPECT_TRUE(identical(a.grad(), tensor({20.0, 20.0})));
  EXPECT_TRUE(identical(b.grad(), tensor({10.0, 10.0})));
}

TEST(Threads, ContinueAGraphThatAnotherRecorded) {
  const Tensor x = leaf(2.0);
  Tensor h = x;
  for (int i = 0; i < 100; ++i) h = h + x;
  Tensor y;
  std::thread([&] { y = h * h + h; }).join();
  y.backward();
  EXPECT_EQ(x.grad().item<float>(), (2 * 202 + 1) * 101);
}

}  // namespace
}  // namespace reel::test
