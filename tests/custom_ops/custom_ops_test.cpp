// Users' ops, on the device under test. The first two are declared before any back end is loaded, and the rest after.
#include <dlfcn.h>
#include <reel/autograd/gradcheck.h>
#include <reel/core/core.h>
#include <reel/graph/capture.h>
#include <reel/graph/session.h>
#include <reel/runtime/custom_op.h>

#include <fstream>
#include <sstream>

#include "tests/support/checks.h"
#include "tests/support/device.h"

namespace reel::test {
namespace {

const Op& blend_op = declare_pointwise_op({
    .name = "test.blend",
    .cpu = [](auto x, auto y, auto z) { return x + z * (y - x); },
    .gpu = "x +\n z * (y - x)",
    .gradient =
        [](Backward& b) {
          b.set(0, b.grad() * (1 - b.input(2)));
          b.set(1, b.grad() * b.input(2));
          b.set(2, b.grad() * (b.input(1) - b.input(0)));
        },
});

template <class T>
void scale_and_count_on_cpu(const KernelCall& call) {
  const Tensor& x = call.input(0);
  call.outputs[1].data<std::int64_t>()[0] = 0;
  for (std::int64_t i = 0; i < x.numel(); ++i) {
    call.outputs[0].data<T>()[i] = x.data<T>()[i] * static_cast<T>(call.attrs[0].real()) * static_cast<T>(i);
    call.outputs[1].data<std::int64_t>()[0] += x.data<T>()[i] > 0 ? 1 : 0;
  }
}

// Scales each element by a factor and by its place in row-major order, and counts the positive ones.
const Op& scale_and_count = declare_custom_op({
    .name = "test.scale_and_count",
    .attrs = {{"factor", Attr::Kind::real}},
    .shape =
        [](const Call& call, Outputs& out) {
          out.add_like(call.input(0), call.input(0).dtype());
          out.add({}, int64);
        },
    .cpu =
        [](const KernelCall& call) {
          (call.input(0).dtype() == float64 ? scale_and_count_on_cpu<double> : scale_and_count_on_cpu<float>)(call);
        },
    .gpu_source = R"(
      KERNEL void scale(BUFFER(STORED(OUT0), out), BUFFER(const STORED(IN0), x), i64 count, real_t factor) {
        OPEN(out);
        OPEN(x);
        FOR_EACH(i, count) STORE(OUT0, out, i, LOAD(T, x, i) * factor * (real_t)i);
      }

      KERNEL void count_positive(BUFFER(i64, out), BUFFER(const real_t, x), i64 count) {
        SHARED i64 parts[4];
        OPEN(out);
        OPEN(x);
        parts[LOCAL_ID(0)] = 0;
        FOR_EACH(i, count) parts[LOCAL_ID(0)] += x[i] > 0;
        BARRIER();
        if (LOCAL_ID(0) == 0) out[0] = parts[0] + parts[1] + parts[2] + parts[3];
      })",
    .gpu =
        [](const GpuCall& call) {
          const Tensor& x = call.input(0);
          call.launch("scale", x.numel(), {call.outputs[0], x, x.numel(), call.attrs[0].real()});
          call.launch("count_positive", 1, 4, {call.outputs[1], x, x.numel()});
        },
    .gradient = [](Backward& b) { b.set(0, apply(find_op("test.scale_and_count"), {b.grad()}, b.attrs())); },
});

Tensor blend(const Tensor& x, const Tensor& y, const Tensor& z) { return apply(blend_op, {x, y, z}); }
Tensor scale(const Tensor& x) { return apply(scale_and_count, {x}, {0.5}); }
Tensor plain_scale(const Tensor& x) { return x * 0.5 * arange(x.numel()).reshape(x.shape()).to(x.device()); }

class CustomOps : public testing::Test {
 protected:
  const Device device = test_device();
};

TEST_F(CustomOps, PointwiseOnesTakeAnyStridesDTypesAndSizes) {
  for (const int rows : {3, 1031}) {
    const Tensor x = randn({131, rows});
    const Tensor y = randint(-5, 5, {131});
    EXPECT_TRUE(
        near(blend(x.to(device).transpose(), y.to(device), tensor(0.25)), x.transpose() + 0.25 * (y - x.transpose())));
  }
  const Tensor whole = tensor({2, 4}).to(device);
  EXPECT_TRUE(identical(blend(whole, whole * 2, whole), tensor({6.F, 20.F})));
  const Tensor half = whole.to(float16);
  apply_into(half, blend_op, {half, tensor(1), tensor(0.5)});
  EXPECT_TRUE(identical(half, tensor({1.5, 2.5}, {.dtype = float16})));
}

TEST_F(CustomOps, KernelsSeeContiguousOperands) {
  for (const DType dtype : {float32, float64, float16}) {
    const Tensor x = randint(-4, 5, {3, 5}).to(dtype);
    const Outputs got = apply_all(scale_and_count, {x.to(device).transpose()}, {0.5});
    EXPECT_TRUE(near(got[0], plain_scale(x.transpose()), 0, 0));
    EXPECT_EQ(got[0].dtype(), dtype);
    EXPECT_TRUE(identical(got[1], sum(x > 0)));
  }
}

TEST_F(CustomOps, PassGradcheck) {
  const TensorOptions options{.dtype = float64, .device = device, .requires_grad = true};
  EXPECT_TRUE(autograd::gradcheck([](const auto& in) { return scale(blend(in[0], in[1], in[2])); },
                                  {randn({2, 2}, options), randn({2}, options), randn({}, options)}, {.order = 2}));
}

TEST_F(CustomOps, RunInSessionsAndCapturedSteps) {
  const auto function = [](const Tensor& x) { return scale(blend(x + 1, x * 2, x).transpose()) - 1; };
  const auto plain = [](const Tensor& x) { return plain_scale((x + 1 + x * (x - 1)).transpose()) - 1; };
  graph::Graph g;
  g.output("y", function(g.input("x", {Dim("batch"), 3})));
  const graph::Session session(g, {.device = device});
  const Tensor weight = randn({2, 3}, {.device = device, .requires_grad = true});
  const auto gradient_of = [&](const auto& f, const Tensor& x) {
    weight.set_grad({});
    sum(f(x * weight)).backward();
    return weight.grad().clone();
  };
  auto step = graph::capture([&](const Tensor& x) { return gradient_of(function, x); });
  for (const int batch : {2, 5, 2, 2}) {
    const Tensor x = randn({batch, 3}, {.device = device});
    EXPECT_TRUE(near(session.run({{"x", x}}).at("y"), plain(x), 1e-5, 1e-5));
    const Tensor rows = randn({2, 3}, {.device = device});
    const Tensor replayed = step(rows);
    EXPECT_TRUE(near(replayed, gradient_of(plain, rows), 1e-5, 1e-5));
  }
  EXPECT_LE(step.recordings(), 2);
}

TEST_F(CustomOps, WhatIsMissingOrWrongIsNamedAndBreaksNothingElse) {
  const auto twice = [](auto x) { return 2 * x; };
  const Tensor x = ones({2}, {.device = device, .requires_grad = true});
  const Op& bare = declare_pointwise_op({.name = "test.bare", .cpu = twice});
  const Op& wrong = declare_pointwise_op({.name = "test.wrong", .cpu = twice, .gpu = "2 * typo"});
  if (!device.is_cpu()) {
    EXPECT_TRUE(throws<DeviceError>([&] { apply(bare, {x}); }, {"test.bare", "no kernel"}));
    EXPECT_TRUE(throws<DeviceError>([&] { apply(wrong, {x}); }, {"test.wrong", "typo"}));
  }
  EXPECT_TRUE(identical(blend(x, x + 1, x), full({2}, 2.F)));
  EXPECT_TRUE(throws<GradientError>([&] { sum(apply(bare, {x.to("cpu")})).backward(); }, {"test.bare"}));

  EXPECT_TRUE(throws<ValueError>([&] { declare_pointwise_op({.name = "relu", .cpu = twice}); }, {"relu", "already"}));
  EXPECT_TRUE(throws<ValueError>([&] { declare_pointwise_op({.name = "test.none"}); }, {"CPU"}));
  const CustomOp sound{.name = "test.empty", .shape = [](const Call&, Outputs&) {}, .cpu = [](const KernelCall&) {}};
  const auto refuses = [&](void (*spoil)(CustomOp&), const char* word) {
    CustomOp op = sound;
    spoil(op);
    return throws<ValueError>([&] { declare_custom_op(op); }, {"test.empty", word});
  };
  EXPECT_TRUE(refuses([](CustomOp& op) { op.shape = nullptr; }, "shape rule"));
  EXPECT_TRUE(refuses([](CustomOp& op) { op.cpu = nullptr; }, "CPU"));
  EXPECT_TRUE(refuses([](CustomOp& op) { op.inputs = 5; }, "inputs"));
  EXPECT_TRUE(refuses([](CustomOp& op) { op.gpu_source = "KERNEL void f() {}"; }, "gpu_source"));
  EXPECT_TRUE(throws<ValueError>([&] { apply(declare_custom_op(sound), {x}); }, {"no output"}));
}

TEST_F(CustomOps, LoadNoGpuLibraryOnTheCpu) {
  if (!device.is_cpu()) GTEST_SKIP() << "the device under test needs them";
  std::ostringstream maps;
  maps << std::ifstream("/proc/self/maps").rdbuf();
  EXPECT_TRUE(mentions(maps.str(), {"test_custom_ops"}));
  for (const char* library : {"libOpenCL", "libcuda", "libnvrtc"}) EXPECT_FALSE(mentions(maps.str(), {library}));
}

#ifdef PLUGIN
TEST_F(CustomOps, ComeFromASharedLibraryAndOutlastItsClosing) {
  EXPECT_THROW(find_op("plugin.cube"), ValueError);
  void* library = dlopen(PLUGIN, RTLD_NOW);
  ASSERT_NE(library, nullptr);
  ASSERT_EQ(dlclose(library), 0);
  const Tensor x = tensor({2.F, -3.F}, {.device = device, .requires_grad = true});
  const Tensor y = apply(find_op("plugin.cube"), {x});
  sum(y).backward();
  EXPECT_TRUE(identical(y, tensor({8.F, -27.F})));
  EXPECT_TRUE(identical(x.grad(), tensor({12.F, 27.F})));
}
#endif

}  // namespace
}  // namespace reel::test
