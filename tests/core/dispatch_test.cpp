// The catalogue, users' own ops, observers and errors.
#include <reel/autograd/gradcheck.h>
#include <reel/core/core.h>
#include <reel/core/dispatch.h>

#include <optional>
#include <thread>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

using Names = std::vector<std::string>;

class Recorder : public Observer {
 public:
  Names names;

  void observe(const Call& call, const Outputs& /*outputs*/) override { names.push_back(call.op.name); }
};

void like_first_input(const Call& call, Outputs& outputs) { outputs.add(call.input(0).shape(), call.input(0).dtype()); }

// Reverses float32 values by way of scratch memory, and scales them.
const Op& reversal() {
  static const Op& op = []() -> const Op& {
    const Op& declared = declare_op(
        {.name = "test_reversal", .inputs = 1, .attrs = {{"scale", Attr::Kind::real}}, .infer = like_first_input});
    const auto run = [](const KernelCall& call) {
      const std::int64_t count = call.input(0).numel();
      auto* reversed = static_cast<float*>(call.scratch);
      for (std::int64_t i = 0; i < count; ++i) reversed[count - 1 - i] = call.input(0).data<float>()[i];
      for (std::int64_t i = 0; i < count; ++i) call.outputs[0].data<float>()[i] = reversed[i] * call.attrs[0].real();
    };
    const auto scratch = [](const Call& call) { return call.input(0).numel() * sizeof(float); };
    set_kernel(declared.name, DeviceType::cpu, {run, scratch, {Layout::contiguous}, true});
    return declared;
  }();
  return op;
}

// Has two outputs, and neither a kernel nor a gradient rule.
const Op& sine_and_cosine() {
  static const Op& op = declare_op({
      .name = "test_sine_and_cosine",
      .inputs = 1,
      .infer =
          [](const Call& call, Outputs& outputs) {
            like_first_input(call, outputs);
            like_first_input(call, outputs);
          },
      .decompose = [](const Call& call) { return Outputs{sin(call.input(0)), cos(call.input(0))}; },
  });
  return op;
}

TEST(ApplyInto, RefusesAnOpWhoseKernelCannotWriteAnywhere) {
  const Tensor x = ones({2, 2});
  EXPECT_TRUE(throws<ValueError>([&] { apply_into(x.to(float16), find_op("softmax"), {x}); }, {"softmax"}));
  EXPECT_TRUE(throws<ValueError>([&] { apply_into(x, find_op("matmul"), {x, x}); }, {"matmul"}));
  EXPECT_TRUE(identical(x, ones({2, 2})));
}

TEST(CustomOp, GetsTheLayoutScratchAndWideningThatItsKernelAsksFor) {
  for (const DType dtype : {float32, float16}) {
    const Tensor x = tensor({{1, 2}, {3, 4}}, {.dtype = dtype}).transpose();
    EXPECT_TRUE(identical(apply(reversal(), {x}, {0.5}), tensor({{2.0, 1.0}, {1.5, 0.5}}, {.dtype = dtype})));
  }
  EXPECT_EQ(apply(reversal(), {ones({0, 2})}, {0.5}).shape(), (Shape{0, 2}));
  EXPECT_EQ(apply(reversal(), {empty({Dim("n")}, {.device = "meta"})}, {0.5}).shape(), Shape{Dim("n")});
}

TEST(CustomOp, IsCheckedAgainstItsSchema) {
  const Tensor x = ones({2});
  const Names name = {reversal().name};
  EXPECT_TRUE(throws([&] { apply(reversal(), {}, {0.5}); }, name));
  EXPECT_TRUE(throws([&] { apply(reversal(), {x, x}, {0.5}); }, name));
  EXPECT_TRUE(throws([&] { apply(reversal(), {Tensor()}, {0.5}); }, name));
  EXPECT_TRUE(throws([&] { apply(reversal(), {x}); }, name));
  EXPECT_TRUE(throws([&] { apply(reversal(), {x}, {float32}); }, {"scale"}));
}

TEST(Reductions, RefuseAMaskOfAxesThatTheInputLacks) {
  for (const char* name : {"sum", "mean", "amax", "argmin", "sum_of_squares"}) {
    for (const std::int64_t mask : {std::int64_t{4}, std::int64_t{-1}, INT64_MAX})
      EXPECT_TRUE(throws<ValueError>([&] { apply(find_op(name), {ones({2, 3})}, {mask, false}); }, {name, "mask"}));
  }
}

TEST(CustomOp, RunsAndDifferentiatesThroughItsDecomposition) {
  const auto product = [](const std::vector<Tensor>& x) {
    const Outputs parts = apply_all(sine_and_cosine(), {x[0]});
    return parts[0] * parts[1];
  };
  const Tensor x = randn({3}, {.dtype = float64, .requires_grad = true});
  EXPECT_TRUE(near(product({x}), sin(2 * x) / 2));
  EXPECT_TRUE(autograd::gradcheck(product, {x}, {.order = 2}));
}

TEST(CustomOp, WithNoKernelNamesTheDevice) {
  static const Op& op = declare_op({.name = "test_unimplemented", .inputs = 1, .infer = like_first_input});
  EXPECT_TRUE(throws<DeviceError>([] { apply(op, {ones({2})}); }, {"test_unimplemented", "cpu"}));
}

TEST(Catalogue, FindsOpsByName) {
  EXPECT_EQ(&find_op(reversal().name), &reversal());
  EXPECT_TRUE(identical(apply(find_op("relu"), {tensor({-1.0, 2.0})}), tensor({0.0, 2.0})));
  EXPECT_TRUE(throws<ValueError>([] { find_op("rellu"); }, {"rellu"}));
  EXPECT_TRUE(throws<ValueError>([] { set_kernel("rellu", DeviceType::cpu, {}); }, {"rellu"}));
  EXPECT_TRUE(throws<ValueError>([] { declare_op({.name = "relu", .infer = like_first_input}); }, {"relu"}));
  EXPECT_TRUE(throws<ValueError>([] { declare_op({.name = "test_no_shape_rule"}); }, {"test_no_shape_rule"}));
}

TEST(Observers, NestAndSeeOnlyTheirOwnThread) {
  const Tensor x = ones({2});
  Recorder outer;
  exp(x);
  {
    Recorder inner;
    EXPECT_EQ(inner.outer(), &outer);
    apply_all(sine_and_cosine(), {x});
    std::thread([&] { log(x); }).join();
    EXPECT_EQ(inner.names, (Names{"sin", "cos"}));
  }
  EXPECT_TRUE(throws([&] { softmax(x, 5); }));
  x += x;
  EXPECT_EQ(outer.names, (Names{"exp", "sin", "cos", "add"}));
}

TEST(Observers, SeeFinishedValuesOfTheBackwardPassToo) {
  class NaNLocator : public Observer {
   public:
    std::string culprit;

    void observe(const Call& call, const Outputs& outputs) override {
      if (!culprit.empty() || outputs.size() == 0 || !outputs[0].is_contiguous() || outputs[0].dtype() != float32)
        return;
      if (const float first = *outputs[0].data<float>(); first != first) culprit = call.op.name;
    }
  };
  const Tensor x = zeros({1}, {.requires_grad = true});
  NaNLocator locator;
  const Tensor y = sqrt(x) * 0;
  EXPECT_EQ(locator.culprit, "");
  y.backward();
  EXPECT_NE(locator.culprit, "");
}

// An observer makes every call go the long way through the dispatcher.
TEST(PlainCalls, DoWhatOthersDo) {
  for (const bool observed : {false, true}) {
    std::optional<Recorder> recorder;
    if (observed) recorder.emplace();

    // As many elements, in other shapes.
    EXPECT_TRUE(identical(ones({2, 1}) + ones({1, 2}), full({2, 2}, 2.0F)));
    EXPECT_TRUE(throws<ShapeError>([] { ones({2, 3}) + ones({3, 2}); }, {"[2, 3]", "[3, 2]"}));

    // A view that was made before its base gained history, on either side and as the source of a write.
    for (const int place : {0, 1, 2}) {
      const Tensor w = tensor({1.0F, 2.0F}).requires_grad_();
      const Tensor base = zeros({2});
      const Tensor view = base.reshape({2});
      base += w * 3;
      const Tensor other = ones({2});
      sum(place == 0 ? view * other : (place == 1 ? other* view : other *= view)).backward();
      EXPECT_TRUE(identical(w.grad(), full({2}, 3.0F))) << place;
    }

    // Memory that overlaps, through a storage of the caller's.
    const Tensor x = ones({100});
    const Tensor first = from_blob(x.data<float>(), {});
    x += first;
    EXPECT_TRUE(identical(x, full({100}, 2.0F)));

    // A write counts against a saved value.
    const Tensor saved = ones({2});
    const Tensor y = saved * ones({2}, {.requires_grad = true});
    saved += ones({2});
    EXPECT_TRUE(throws<GradientError>([&] { sum(y).backward(); }, {"overwritten"}));
  }
}

TEST(Errors, AreStandardExceptionsThatTakeContext) {
  ShapeError error("matmul: wrong");
  error.add_context("in layer 2");
  const std::exception& base = error;
  EXPECT_TRUE(std::string(base.what()).starts_with("matmul: wrong\n"));
  EXPECT_TRUE(std::string(base.what()).ends_with("in layer 2"));
}

}  // namespace
}  // namespace reel::test
