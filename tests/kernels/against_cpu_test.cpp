// What the op table's samples do not reach in the GPU kernels: split launches, high ranks, wide offsets and faults.
#include <gtest/gtest.h>
#include <reel/autograd/grad.h>
#include <reel/core/core.h>
#include <reel/core/dispatch.h>
#include <reel/gpu/queue.h>

#include "tests/support/checks.h"
#include "tests/support/device.h"

namespace reel::test {
namespace {

using Tensors = std::vector<Tensor>;
using Function = std::function<Tensor(const Tensors&)>;
using X = const Tensors&;

// These are small enough for a simulator.
class Kernels : public testing::Test {
 protected:
  void SetUp() override {
    if (test_device().is_cpu()) GTEST_SKIP() << "REEL_TEST_DEVICE names no GPU back end";
    set_memory_checks(true);
  }
  void TearDown() override { set_memory_checks(false); }
};

class LargeKernels : public Kernels {};

Tensor on_device(const Tensor& x) { return x.to(test_device()); }

// The result, and then its gradients for a fixed upstream one, all on the CPU.
Tensors results_on(Device device, const Function& function, const Tensors& inputs) {
  Tensors moved;
  Tensors variables;
  for (const Tensor& input : inputs) {
    moved.push_back(input.to(device).detach());
    if (is_floating(input.dtype())) variables.push_back(moved.back().requires_grad_());
  }
  Tensors results = {function(moved)};
  EXPECT_EQ(results[0].device(), device);
  if (results[0].requires_grad()) {
    const Tensor upstream = sin(arange(results[0].numel())).reshape(results[0].shape()).to(results[0].dtype());
    for (const Tensor& gradient : autograd::grad(results[0], variables, {.upstream = upstream.to(device)}))
      results.push_back(gradient);
  }
  for (Tensor& result : results) result = result.detach().to(Device());
  return results;
}

// With no tolerance, the bits must be the same.
testing::AssertionResult matches_cpu(const Function& function, const Tensors& inputs, double tolerance = 0) {
  const Tensors got = results_on(test_device(), function, inputs);
  const Tensors want = results_on(Device(), function, inputs);
  for (std::size_t i = 0; i < want.size(); ++i) {
    testing::AssertionResult same =
        tolerance == 0 ? identical(got[i], want[i]) : near(got[i], want[i], tolerance, tolerance);
    if (!same) return same << (i == 0 ? " in the result" : " in a gradient");
  }
  return testing::AssertionSuccess();
}

Tensor doubles(const Shape& shape) { return randn(shape, {.dtype = float64}); }
Tensor standardized(const Tensor& x, std::int64_t axes) { return apply(find_op("standardize"), {x}, {axes, 0.01}); }

std::int64_t launches_of(const std::function<void()>& action) {
  const gpu::Queue& queue = gpu::queue_of(test_device());
  const std::int64_t before = queue.counters().launches;
  action();
  return queue.counters().launches - before;
}

TEST_F(Kernels, EveryOpHasAKernelOrADecomposition) {
  on_device(zeros({1}));  // loads the back end
  for (const Op* op : all_ops()) {
    const Kernel& kernel = op->kernels[static_cast<int>(test_device().type())];
    EXPECT_TRUE(op->view != nullptr || op->decompose != nullptr || kernel.run != nullptr) << op->name;
  }
}

TEST_F(Kernels, SplitRows) {
  const std::int64_t length = 2 * 32 * gpu::queue_of(test_device()).group_size() + 5;
  for (const auto& [shape, axis] : {std::pair{Shape{length}, 0}, {Shape{length / 4 + 1, 3}, 0}}) {
    const Tensor x = randint(-9, 10, shape).to(float32);
    const Tensor there = on_device(x);
    const std::int64_t along = axis;
    EXPECT_EQ(launches_of([&] { sum(there, along); }), 2);
    EXPECT_TRUE(matches_cpu([&](X in) { return sum(in[0], along); }, {x.to(int32)}));
    EXPECT_TRUE(matches_cpu([&](X in) { return mean(in[0].detach(), along); }, {x}, 1e-6));
    EXPECT_TRUE(matches_cpu([&](X in) { return argmax(in[0] > 1, along); }, {x}));
    EXPECT_TRUE(matches_cpu([&](X in) { return amin(in[0].detach(), along); }, {x}));
    EXPECT_TRUE(matches_cpu([](X in) { return standardized(in[0], 1); }, {x}, 1e-5));
  }
  EXPECT_TRUE(matches_cpu([](X in) { return nonzero(in[0]); }, {randn({5, length / 5 + 1}) > 1}));
}

TEST_F(Kernels, SplitProducts) {
  const Tensors inputs = {randn({3, 300}), randn({5, 300}), randn({5})};
  const Function layer = [](X in) { return linear(in[0], in[1], in[2], Activation::relu); };
  EXPECT_TRUE(matches_cpu(layer, inputs, 1e-4));
  EXPECT_TRUE(matches_cpu([](X in) { return conv2d(in[0], in[1], {}, {.padding = 1, .groups = 2}); },
                          {doubles({2, 2, 12, 11}), doubles({4, 1, 2, 3})}, 1e-12));
}

// Long enough for a kernel of its own, which loads whole vectors and then the odd elements.
TEST_F(Kernels, VectorLoads) {
  EXPECT_TRUE(matches_cpu([](X in) { return in[0] == 3; }, {randint(0, 9, {(1 << 17) + 3}).to(uint8)}));
}

TEST_F(Kernels, ScatterHasTheBitsOfTheCpu) {
  for (const std::int64_t count : {255, 257, 700}) {
    const Tensors inputs = {randn({7, 2}), randint(-7, 7, {count}), randn({count, 2})};
    for (const bool accumulate : {false, true})
      EXPECT_TRUE(matches_cpu([&](X in) { return index_put(in[0], {in[1]}, in[2], accumulate).detach(); }, inputs));
  }
}

TEST_F(Kernels, FaultsHaveTheMessagesOfTheCpu) {
  const auto message_on = [](Device device, const Function& function, const Tensors& inputs) -> std::string {
    try {
      function({inputs[0].to(device), inputs[1].to(device)}).to(Device());
    } catch (const Error& error) {
      return std::string(typeid(error).name()) + error.what();
    }
    return "nothing was thrown on " + to_string(device);
  };
  const Tensors labelled = {zeros({3, 4}), tensor({0, 3, 4})};
  const Tensors improbable = {tensor({0.5, 1.25}), tensor({0.0, 1.0})};
  const std::vector<std::pair<Function, Tensors>> cases = {
      {[](X in) { return cross_entropy(in[0], in[1]); }, labelled},
      {[](X in) { return nll_loss(in[0], in[1]); }, labelled},
      {[](X in) { return index_select(in[0], 1, in[1]); }, labelled},
      {[](X in) { return index_put(in[0].transpose(), {in[1], in[1] * 0}, in[0].select(1, 0)); }, labelled},
      {[](X in) { return binary_cross_entropy(in[0], in[1]); }, improbable},
      {[](X in) { return binary_cross_entropy(in[1], in[0].to(float64)); }, improbable},
      {[](X in) { return binary_cross_entropy_with_logits(in[0], (in[1] * 2).to(int32)); }, improbable},
      {[](X in) { return apply(find_op("nonzero"), {in[1] > 0}, {1}); }, labelled},
  };
  for (const auto& [function, inputs] : cases)
    EXPECT_TRUE(mentions(message_on(test_device(), function, inputs), {message_on(Device(), function, inputs) + "\n"}));
}

TEST_F(Kernels, NormsAreFused) {
  const Tensor x = on_device(randn({4, 10})).requires_grad_();
  const Tensor upstream = on_device(randn({4, 10}));
  Tensor y;
  EXPECT_EQ(launches_of([&] { y = layer_norm(x, {10}); }), 1);
  EXPECT_EQ(launches_of([&] { autograd::grad(y, {x}, {.upstream = upstream}); }), 1);
}

TEST_F(LargeKernels, StridesAndDilationsOfConvolution) {
  for (const std::int64_t stride : {1, 2, 3, 4, 6, 20}) {
    for (const std::int64_t dilation : {1, 2, 3, 4}) {
      const ConvOptions options{.stride = {stride, 2}, .padding = {dilation + 1, 1}, .dilation = {dilation, 3}};
      EXPECT_TRUE(matches_cpu([&](X in) { return conv2d(in[0], in[1], {}, options); },
                              {doubles({2, 3, 13, 8}), doubles({2, 3, 4, 2})}, 1e-12))
          << "stride " << stride << ", dilation " << dilation;
    }
  }
}

TEST_F(LargeKernels, MoreAxesThanAWalkHas) {
  constexpr int kRank = 18;
  Shape shape;
  Ints backwards;
  Ints alternate;
  for (int axis = 0; axis < kRank; ++axis) {
    shape.push_back(2);
    backwards.push_back(kRank - 1 - axis);
    if (axis % 2 == 0) alternate.push_back(axis);
  }
  const Tensor x = doubles(shape);
  const Tensor ids = tensor({1, 1, 0});
  const auto turned = [&](X in) { return in[0].permute(backwards); };
  const std::vector<Function> functions = {
      [&](X in) { return sum(in[0], alternate); },
      [&](X in) { return sum(turned(in), 3); },
      [&](X in) { return argmax(turned(in)); },
      [&](X in) { return standardized(turned(in), 0x15555); },
      [&](X in) { return index_select(turned(in), 0, in[1]); },
      [&](X in) { return index_put(in[1].to(float64), {turned(in).to(bool_).to(int64)}, turned(in)); },
      [&](X in) { return index_put(turned(in), {in[1]}, in[0].select(0, 0), true); },
      [&](X in) { return matmul(turned(in).narrow(0, 0, 1).narrow(1, 0, 1), in[0].narrow(0, 0, 1).narrow(1, 0, 1)); },
  };
  for (std::size_t i = 0; i < functions.size(); ++i) EXPECT_TRUE(matches_cpu(functions[i], {x, ids}, 1e-12)) << i;
}

TEST_F(LargeKernels, LongSumsStayAccurateOnEveryAxis) {
  constexpr std::int64_t kLength = 1 << 25;
  const Tensor tenths = full({3, 1}, 0.1, {.device = test_device()});
  const Tensor want = full({3}, 0.1);
  EXPECT_TRUE(near(mean(tenths.expand({3, kLength}), 1), want, 3e-7, 0));
  EXPECT_TRUE(near(mean(tenths.transpose().expand({kLength, 3}), 0), want, 3e-7, 0));
  // A product of this length adds at most 256 terms in a row. Adding them all in a row is off by a hundredth.
  const Tensor row = tenths.narrow(0, 0, 1).expand({1, kLength / 32});
  EXPECT_TRUE(near(matmul(row, ones_like(row).transpose()), full({1, 1}, 0.1 * kLength / 32), 256 * 0x1p-24, 0));
}

TEST_F(LargeKernels, ManyWritesToOnePlace) {
  const Tensors inputs = {randn({3}), randint(1, 3, {1 << 20}), randn({1 << 20})};
  for (const bool accumulate : {false, true})
    EXPECT_TRUE(matches_cpu([&](X in) { return index_put(in[0], {in[1]}, in[2], accumulate).detach(); }, inputs));
}

// Only the corners of the block are touched.
TEST_F(LargeKernels, OffsetsPast31Bits) {
  constexpr std::int64_t kWidth = (std::int64_t{1} << 30) + 64;
  Tensor block;
  try {
    block = empty({3, kWidth}, {.dtype = uint8, .device = test_device()});
  } catch (const MemoryError& error) {
    GTEST_SKIP() << error.what();
  }
  const Tensor values = arange(12).reshape({3, 4}).to(uint8);
  const Tensor x = block.narrow(1, kWidth - 4, 4);
  x.copy_(on_device(values));
  const Tensor last = on_device(tensor({2}));
  const auto back = [](const Tensor& result) { return result.to(Device()); };
  EXPECT_TRUE(identical(back(sum(x, 0)), sum(values, 0)));
  EXPECT_TRUE(identical(back(amax(x, 1)), amax(values, 1)));
  EXPECT_TRUE(identical(back(matmul(x, x.transpose())), matmul(values, values.transpose())));
  EXPECT_TRUE(identical(back(index_select(x, 0, last)), values.narrow(0, 2, 1)));
  x[last] = on_device(values.narrow(0, 0, 1));
  EXPECT_TRUE(identical(back(x.select(0, 2)), values.select(0, 0)));
}

}  // namespace
}  // namespace reel::test
