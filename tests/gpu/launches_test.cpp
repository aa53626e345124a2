// Launches that are kept for a graph's plan, and the kernel for fused chains.
#include <reel/core/core.h>
#include <reel/core/dispatch.h>
#include <reel/core/internal/fused.h>

#include <thread>

#include "tests/gpu/on_device.h"
#include "tests/gpu/placed_call.h"

namespace reel::test {
namespace {

using detail::FusedStep;

TEST_F(OnDevice, KeptLaunchesRunOnlyWhenAskedAndLeaveOtherThreadsAlone) {
  const Tensor x = ones({5}, {.device = device});
  const Tensor other = zeros({5}, {.device = device});
  const auto list = keep_launches(device, [&] {
    x += 2;
    std::jthread([&] { EXPECT_TRUE(identical(other += 7, full({5}, 7.0F))); }).join();
    x *= x;
    EXPECT_TRUE(throws<DeviceError>([&] { x.to("cpu"); }, {"plan", "host"}));
  });
  EXPECT_TRUE(identical(x, ones({5})));
  const std::int64_t before = counters().launches;
  for (int i = 0; i < 3; ++i) list->launch();
  EXPECT_EQ(counters().launches, before + 6);
  EXPECT_TRUE(identical(x, full({5}, 123.0F * 123)));
  EXPECT_TRUE(identical(other, full({5}, 7.0F)));

  EXPECT_THROW(keep_launches(device, [&] { x + ones({2}, {.device = device}); }), ShapeError);
  EXPECT_TRUE(identical(x.zero_(), zeros({5})));
}

TEST_F(OnDevice, KeptLaunchesReportABadLabelEachTime) {
  const Tensor labels = tensor({0, 1}).to(device);
  const auto list = keep_launches(device, [&] { apply_all(find_op("check_classes"), {labels}, {3}); });
  for (const int label : {2, 3, 0, 4}) {
    labels.fill_(label);
    synchronize(device);
    list->launch();
    EXPECT_EQ(!!throws<IndexError>([&] { synchronize(device); }, {std::to_string(label)}), label >= 3) << label;
  }
}

// CLBlast needs a workspace for the first only because of its offsets, and declines the second, whose portable kernel
// needs one to split its sums.
TEST_F(OnDevice, ProductsTakeOperandsWithinOneBlock) {
  const bool has_library = !mentions(describe(device), {"portable products"});
  const int side = has_library ? 1024 : 40;
  for (const auto& [left, right] : {std::pair{Shape{side, side}, Shape{side, side}}, {{2, 4, 4096}, {2, 4096, 8}}}) {
    const Tensor a = randn(left);
    const Tensor b = randn(right);
    const Tensor want = matmul(a, b);
    const Tensor arena = zeros({a.numel() + b.numel() + want.numel()}, {.device = device});
    std::int64_t used = 0;
    const auto place = [&](const Tensor& x) {
      return arena.narrow(0, std::exchange(used, used + x.numel()), x.numel()).reshape(x.shape());
    };
    const std::vector<Tensor> inputs = {place(a).copy_(a.to(device)), b.to(device)};
    const Tensor out = place(want);
    const PlacedCall product("matmul", inputs, out);
    keep_launches(device, std::cref(product))->launch();
    EXPECT_TRUE(near(out, want, 1e-4, 1e-3));
    EXPECT_TRUE(identical(inputs[0], a));
  }
}

FusedStep step(const char* op, std::array<std::uint8_t, 3> operands, std::int8_t output = -1, DType dtype = float32) {
  return {static_cast<std::uint16_t>(detail::fusable_number(find_op(op))), operands, 0, output, dtype};
}

// Each kind of input is read by the interpreting kernel, and by generated ones for flat and for strided operands.
TEST_F(OnDevice, FusedChainsTakeAnyStridesAndDTypes) {
  const detail::KeptAttrs attrs =
      detail::fused_attrs(float32, 4,
                          {step("mul", {0, 1}), step("add", {4, 2}), step("less", {5, 3}, 0, bool_), step("tanh", {5}),
                           step("where", {6, 7, 0}, 1)});
  const auto check = [&](const Tensor& x, const Tensor& y, const std::function<Tensor(const Tensor&)>& view) {
    const Tensor number = tensor(0.25);
    const Tensor single = tensor(1);
    const Outputs got =
        apply_all(find_op("fused"), {view(x.to(device)), y.to(device), number, single.to(device)}, attrs.list());
    const Tensor sum = view(x) * y + number;
    EXPECT_TRUE(identical(got[0], sum < 1)) << x.shape();
    EXPECT_TRUE(near(got[1], where(sum < 1, tanh(sum), view(x)))) << x.shape();
  };
  const auto eighths = [](const Shape& shape) { return randint(-16, 17, shape).to(float32) / 8; };
  const auto whole = [](const Tensor& x) { return x; };
  for (const int rows : {1, 1031}) {
    check(eighths({rows, 131}), eighths({rows, 131}).to(float16), whole);
    check(eighths({131, rows}), eighths({131}).to(bfloat16), [](const Tensor& x) { return x.transpose(); });
  }
  check(eighths({}), eighths({}), whole);
  check(eighths({2, 3, 2, 2, 3, 2, 2}), randint(-3, 3, {2, 3, 2, 2, 3, 2, 2}),
        [](const Tensor& x) { return x.permute({6, 4, 5, 3, 1, 2, 0}); });
  check(eighths({9, 5}), eighths({5}),
        [](const Tensor& x) -> Tensor { return x[indexing::slice(indexing::_, indexing::_, -2)]; });
}

// A fused multiply-add would keep the 2^-24 that rounding the product loses.
TEST_F(OnDevice, FusedChainsRoundEachStep) {
  const detail::KeptAttrs attrs = detail::fused_attrs(float32, 2, {step("mul", {0, 0}), step("sub", {2, 1}, 0)});
  for (const int count : {3, 1 << 17}) {
    const Tensor x = full({count}, 1 + 0x1p-12F, {.device = device});
    EXPECT_TRUE(identical(apply(find_op("fused"), {x, tensor(1 + 0x1p-11F)}, attrs.list()), zeros({count})));
  }
}

TEST_F(OnDevice, FusedChainsOfTheGreatestLengthShareAKernelAndWriteInPlace) {
  std::vector<Tensor> inputs(detail::kMostFusedInputs);
  for (Tensor& input : inputs) input = rand({3, 4}).to(device);
  const std::vector<TensorRef> refs(inputs.begin(), inputs.end());
  std::int64_t compilations = 0;
  for (const char* op : {"add", "sub"}) {
    Tensor want = inputs.back().to("cpu");
    std::vector<FusedStep> steps;
    for (std::uint8_t i = 0; i < detail::kMostFusedSteps; ++i) {
      const std::uint8_t other = i % detail::kMostFusedInputs;
      steps.push_back(step(op, {static_cast<std::uint8_t>(detail::kMostFusedInputs - 1 + i), other}));
      want = apply(find_op(op), {want, inputs[other].to("cpu")});
    }
    steps.back().output = 0;
    compilations = counters().compilations;
    apply_into(inputs[0], find_op("fused"), refs, detail::fused_attrs(float32, refs.size(), steps).list());
    EXPECT_TRUE(identical(inputs[0], want));
  }
  EXPECT_EQ(counters().compilations, compilations);
}

}  // namespace
}  // namespace reel::test
