// The paths that the op table's small samples do not reach, against the CPU.
#include <reel/core/core.h>
#include <reel/core/internal/environment.h>
#include <reel/core/ops/updates.h>
#include <reel/gpu/kernels/kernels.h>

#include <cmath>
#include <thread>

#include "tests/gpu/on_device.h"

namespace reel::test {
namespace {

using namespace indexing;

constexpr std::int64_t kLarge = 140003;  // gets a kernel of its own, and is no multiple of a vector's length

TEST_F(OnDevice, LargeFlatTensorsMatchTheCpu) {
  const auto compute = [](const Tensor& x, const Tensor& y) {
    const Tensor kept = x > y;
    return std::vector{x * y, 2 * x, kept, where(kept, x, 0.5), x.to(float16), x.to(float16) + y.to(float16)};
  };
  const Tensor x = randn({kLarge});
  const Tensor y = randn({kLarge});
  const std::vector<Tensor> want = compute(x, y);
  const std::vector<Tensor> got = compute(x.to(device), y.to(device));
  for (std::size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(identical(got[i].to("cpu"), want[i])) << i;
}

TEST_F(OnDevice, LargeViewsAreWrittenWithinTheirBounds) {
  const auto compute = [](const Tensor& x) {
    x.narrow(0, 1, kLarge) *= x.narrow(0, kLarge + 3, kLarge);  // not aligned for vectors
    x.narrow(0, 4, kLarge) *= x.narrow(0, 4, kLarge);
    const Tensor grid = x.narrow(0, 0, 7 * 11 * 4001).reshape({7, 11, 4001});
    return cat({x, (grid.permute({2, 0, 1})[{slice(_, _, -2)}] * x.narrow(0, 0, 11)).flatten()});
  };
  const Tensor x = randn({3 * kLarge});
  const Tensor got = compute(x.to(device));
  EXPECT_TRUE(identical(got.to("cpu"), compute(x)));
}

TEST_F(OnDevice, PointwiseOpsTakeMoreAxesThanAWalk) {
  const Shape shape{2, 3, 2, 2, 2, 2, 2, 2, 2, 2};
  const auto compute = [](const Tensor& x) { return x + x.permute({9, 1, 8, 7, 6, 5, 4, 3, 2, 0}); };
  const Tensor x = randn(shape);
  EXPECT_TRUE(identical(compute(x.to(device)).to("cpu"), compute(x)));
}

TEST_F(OnDevice, PointwiseOffsetsPass31Bits) {
  constexpr std::int64_t kFar = std::int64_t{1} << 31;
  Tensor bytes;
  try {
    bytes = empty({kFar + 1}, {.dtype = uint8, .device = device});
  } catch (const MemoryError& error) {
    GTEST_SKIP() << error.what();
  }
  bytes[{slice(_, _, kFar / 2)}].copy_(tensor({5, 6, 7}, {.dtype = uint8}));
  EXPECT_EQ(bytes[kFar].item<int>(), 7);
  bytes = {};
  empty_cache(device);
}

TEST_F(OnDevice, CastsMatchTheCpuOnTheEdges) {
  const Tensor edges = tensor(std::vector<double>{0, -0.0, 0.5, -1.5, 255.9, 300, 2049, 65519, 65520, 6e-8, 1 + 0x1p-8,
                                                  3e9, -1e30, 1e300, HUGE_VAL, -HUGE_VAL, std::nan("")});
  for (const DType from : gpu::kAllDTypes) {
    for (const DType to : gpu::kAllDTypes) {
      const Tensor source = edges.to(from);
      EXPECT_TRUE(near(source.to(device).to(to), source.to(to), 0, 0)) << from << " to " << to;
      const Tensor filled = empty(edges.shape(), {.dtype = to, .device = device});
      for (std::int64_t i = 0; i < edges.numel(); ++i) filled[i].copy_(source[i]);
      EXPECT_TRUE(near(filled, source.to(to), 0, 0)) << "numbers of " << from << " to " << to;
    }
  }
}

TEST_F(OnDevice, ASeedGivesTheCpusDraws) {
  const auto draw = [](Device where) {
    manual_seed(0x123456789abcdef);
    std::vector<Tensor> draws{randint(-5, INT64_MAX, {1001}, {.device = where})};
    for (const DType dtype : gpu::kFloatingDTypes) draws.push_back(rand({1001}, {.dtype = dtype, .device = where}));
    for (const DType dtype : {float32, float64}) draws.push_back(randn({1001}, {.dtype = dtype, .device = where}));
    return draws;
  };
  const std::vector<Tensor> want = draw({});
  const std::vector<Tensor> got = draw(device);
  for (std::size_t i = 0; i < 5; ++i) EXPECT_TRUE(identical(got[i].to("cpu"), want[i])) << i;
  EXPECT_TRUE(near(got[5], want[5]));
  EXPECT_TRUE(near(got[6], want[6], 1e-13, 1e-14));
}

// Twenty parameters: empty, large, of two dtypes, with gaps, and with gradients that lie in another order.
std::vector<AdamSlot> awkward_slots(Device device) {
  manual_seed(1);
  std::vector<AdamSlot> slots;
  for (std::int64_t i = 0; i < 20; ++i) {
    const DType dtype = i % 10 == 9 ? bfloat16 : float32;
    const Shape shape{i * i, 3 + i};
    Tensor parameter = randn(shape).to(dtype).to(device);
    if (i % 3 == 2) parameter = parameter[{_, slice(_, _, -2)}];
    const Tensor across = randn(parameter.transpose().shape()).to(dtype).transpose();
    const TensorOptions there{.device = device};
    slots.push_back({parameter, (i % 2 == 0 ? across : across.contiguous()).to(device), zeros(parameter.shape(), there),
                     zeros(parameter.shape(), there), full({}, i, there)});
  }
  return slots;
}

TEST_F(OnDevice, UpdatesMatchTheCpu) {
  const auto train = [](Device where) {
    std::vector<AdamSlot> slots = awkward_slots(where);
    std::vector<SGDSlot> plain;
    plain.reserve(slots.size());
    for (const AdamSlot& slot : slots) plain.push_back({slot.parameter, slot.gradient, slot.mean});
    const Tensor lr = full({}, 0.05, {.device = where});
    adam_update(slots, lr, {.weight_decay = 0.1});
    adam_update(slots, lr, {.beta1 = 0, .weight_decay = 0.1, .decoupled = true});
    sgd_update(plain, lr);
    sgd_update(plain, lr, {.momentum = 0.9, .weight_decay = 0.1, .nesterov = true});
    return slots;
  };
  const std::vector<AdamSlot> want = train({});
  const std::vector<AdamSlot> got = train(device);
  for (std::size_t i = 0; i < want.size(); ++i) {
    const double rtol = want[i].parameter.dtype() == bfloat16 ? 0x1p-7 : 1e-5;  // one unit in the last place
    EXPECT_TRUE(near(got[i].parameter, want[i].parameter, rtol, rtol)) << i;
    EXPECT_TRUE(near(got[i].mean, want[i].mean, rtol, rtol)) << i;
    EXPECT_TRUE(near(got[i].mean_square, want[i].mean_square, rtol)) << i;
    EXPECT_EQ(got[i].step.item<int>(), static_cast<int>(i) + 2);
  }
}

TEST_F(OnDevice, EightParametersShareALaunch) {
  const Tensor lr = ones({}, {.device = device});
  std::vector<SGDSlot> slots(16);
  for (SGDSlot& slot : slots) slot = {ones({5}, {.device = device}), ones({5}, {.device = device})};
  const std::int64_t before = counters().launches;
  sgd_update(slots, lr);
  EXPECT_EQ(counters().launches - before, 2);
  EXPECT_TRUE(near(slots.back().parameter, zeros({5})));
}

TEST_F(OnDevice, AnUploadTakesTheValuesAtTheCall) {
  const Tensor host = arange(5'000'000);  // more than one piece
  const Tensor there = host.to(device);
  host.zero_();
  EXPECT_TRUE(identical(there.to("cpu"), arange(5'000'000)));
}

TEST_F(OnDevice, MixingDevicesIsAnError) {
  const Tensor x = ones({3}, {.device = device});
  EXPECT_TRUE(throws<DeviceError>([&] { return x + ones({3}); }, {"add", to_string(device), "cpu", "to()"}));
  EXPECT_TRUE(throws<DeviceError>([&] { ones({3}) += x; }, {to_string(device), "cpu"}));
  EXPECT_TRUE(throws<DeviceError>([&] { return x.data<float>(); }, {to_string(device)}));
  EXPECT_TRUE(near(x + tensor(2.0), full({3}, 3.0)));
}

TEST_F(OnDevice, RunningOutOfMemoryIsAnError) {
  const Tensor x = ones({3}, {.device = device});
  const MemoryStats before = memory_stats(device);
  const auto too_many = static_cast<std::int64_t>(before.capacity);
  EXPECT_TRUE(
      throws<MemoryError>([&] { zeros({too_many}, {.device = device}); }, {"out of memory", to_string(device)}));
  EXPECT_EQ(memory_stats(device).in_use, before.in_use);
  EXPECT_TRUE(near(x + x, full({3}, 2.0)));
}

TEST_F(OnDevice, ThreadsShareTheDevice) {
  std::vector<std::jthread> threads;
  for (int id = 1; id <= 4; ++id) {
    threads.emplace_back([this, id] {
      Tensor total = zeros({100}, {.device = device});
      for (int i = 1; i <= 200; ++i) {
        total = total + full({100}, id).to(device);
        if (i % 50 != 0) continue;
        EXPECT_TRUE(near(total, full({100}, i * id), 0, 0));
      }
    });
  }
}

class VendorProducts : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    if (environment("REEL_OPENCL_BLAS") != "1" && mentions(describe(device), {"portable products"}))
      GTEST_SKIP() << "the device does not use CLBlast";
  }

  // The output's block last held NaN, which must not leak into the result.
  void expect_product(const std::function<Tensor(const Tensor&, const Tensor&)>& product, const Tensor& a,
                      const Tensor& b, bool by_vendor = true) const {
    const Tensor want = product(a, b);
    const Tensor left = a.to(device);
    const Tensor right = b.to(device);
    full_like(want, std::nan("")).to(device);
    const std::int64_t before = counters().launches;
    EXPECT_TRUE(near(product(left, right), want, 1e-4, 1e-3));
    EXPECT_EQ(counters().launches == before, by_vendor);
  }
};

TEST_F(VendorProducts, TakeTransposesOffsetsAndBatches) {
  const Tensor a = randn({33, 33});
  const Tensor b = randn({33, 33});
  expect_product([](auto& x, auto& y) { return matmul(x.narrow(0, 1, 7), y.narrow(1, 2, 19)); }, a, b);
  expect_product([](auto& x, auto& y) { return matmul(x.narrow(1, 3, 5).transpose(), y.transpose()); }, a, b);
  expect_product([](auto& x, auto& y) { return matmul(x.narrow(0, 3, 1), y.narrow(1, 4, 1)); }, a, b);
  expect_product([](auto& x, auto& y) { return matmul(x, y); }, randn({3, 5, 7}), randn({3, 7, 4}));
}

TEST_F(VendorProducts, TakeABiasAndARelu) {
  const Tensor x = randn({5, 7});
  const Tensor weight = randn({3, 7});
  const Tensor bias = randn({3});
  EXPECT_TRUE(near(linear(x.to(device), weight.to(device), bias.to(device), Activation::relu),
                   relu(matmul(x, weight.transpose()) + bias)));
}

TEST_F(VendorProducts, UseTheirWorkspace) {
  expect_product([](auto& x, auto& y) { return matmul(x, y); }, randn({1001, 903}), randn({903, 999}));
}

TEST_F(VendorProducts, GetBatchesThatAreBroadcastOrOffsetRight) {
  const Tensor a = randn({3, 64, 64});
  const Tensor b = randn({2, 64, 64});
  const bool by_vendor = device.type() == DeviceType::cuda;  // CLBlast is not trusted with these
  expect_product([](auto& x, auto& y) { return matmul(x[0], y); }, a, b, by_vendor);
  expect_product([](auto& x, auto& y) { return matmul(x.narrow(0, 1, 2), y); }, a, b, by_vendor);
}

TEST_F(VendorProducts, LeaveOtherStridesToThePortableKernel) {
  expect_product([](auto& x, auto& y) { return matmul(x[{slice(_, _, -1), slice(_, _, 2)}], y); }, randn({9, 10}),
                 randn({5, 6}), false);
}

}  // namespace
}  // namespace reel::test
