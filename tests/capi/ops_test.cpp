// Ops by name give what C++ gives. test_signatures.py checks that none is missing.
#include <reel/runtime/custom_op.h>

#include <set>

#include "tests/capi/helpers.h"

namespace reel::test {
namespace {

class Ops : public testing::Test, public Caller {
 protected:
  void expect(const Tensor& got, const Tensor& wanted, SourceLine where = SourceLine::current()) {
    EXPECT_TRUE(identical(got, wanted)) << "at line " << where.line;
  }
  void expect_all(reel_status status, const std::vector<Tensor>& wanted, SourceLine where = SourceLine::current()) {
    ASSERT_TRUE(succeeds(status) && results.size() == wanted.size()) << "at line " << where.line;
    for (std::size_t i = 0; i < wanted.size(); ++i) expect(results[i], wanted[i], where);
  }

  using List = std::vector<Tensor>;
  Tensor a = randn({3, 3});
  Tensor b = randn({3, 3});
  Tensor images = randn({2, 4, 6, 6});
  Tensor labels = tensor({2, 0, 1});
};

// The same arguments go to the function of the same name.
#define SAME(function, ...) expect(call(#function, __VA_ARGS__), function(__VA_ARGS__))

TEST_F(Ops, NamesLeadToTheirFunctions) {
  const Tensor x = tensor({-7.5, -1.4, -0.6, 0.0, 0.3, 0.7, 1.6, 7.5});
  // clang-format off
  SAME(square, x); SAME(reciprocal, x); SAME(abs, x); SAME(sign, x); SAME(floor, x); SAME(ceil, x); SAME(round, x);
  SAME(trunc, x); SAME(exp, x); SAME(expm1, x); SAME(log, x); SAME(log1p, x); SAME(log2, x); SAME(log10, x);
  SAME(sqrt, x); SAME(rsqrt, x); SAME(sin, x); SAME(cos, x); SAME(tan, x); SAME(asin, x); SAME(acos, x); SAME(atan, x);
  SAME(sinh, x); SAME(cosh, x); SAME(asinh, x); SAME(acosh, x); SAME(atanh, x); SAME(erf, x);
  SAME(relu, x); SAME(gelu, x); SAME(silu, x); SAME(softplus, x); SAME(sigmoid, x); SAME(tanh, x); SAME(gelu_tanh, x);
  SAME(selu, x); SAME(mish, x); SAME(log_sigmoid, x); SAME(softsign, x); SAME(relu6, x); SAME(hardswish, x);
  SAME(hardsigmoid, x); SAME(leaky_relu, x); SAME(elu, x, 2.0); SAME(hardtanh, x); SAME(glu, x); SAME(softmax, x);
  SAME(log_softmax, a, 0); SAME(sum, a); SAME(mean, a, 1); SAME(prod, a, 1, true); SAME(logsumexp, a); SAME(amax, a);
  SAME(amin, a); SAME(any, x); SAME(all, x); SAME(count_nonzero, x); SAME(var, a); SAME(stddev, a, 0); SAME(norm, a, 1);
  SAME(max, a); SAME(min, a); SAME(argmax, a, 1); SAME(argmin, a); SAME(cumsum, a, 1); SAME(cumprod, a, 0);
  SAME(pow, a, 2); SAME(pow, 2.5, a); SAME(maximum, a, b); SAME(minimum, a, 0.5); SAME(remainder, a, b);
  SAME(fmod, a, b); SAME(floor_divide, a, b); SAME(clamp, a, -0.5, 0.5); SAME(clamp, a, b); SAME(where, a > 0, 1, b);
  SAME(matmul, a, b); SAME(linear, a, b); SAME(tril, a); SAME(triu, a, 1); SAME(diagonal, a); SAME(one_hot, labels, 3);
  SAME(cat, List{a, b}); SAME(stack, List{a, b}, 1); SAME(einsum, "ij,kj", List{a, b}); SAME(flip, a, Ints{0, 1});
  SAME(index_select, a, 1, labels); SAME(nonzero, x); SAME(arange, 1, 7, 2); SAME(arange, 2.5); SAME(eye, 2);
  SAME(mse_loss, a, b); SAME(l1_loss, a, b); SAME(huber_loss, a, b); SAME(cross_entropy, a, labels);
  SAME(nll_loss, a, labels); SAME(max_pool2d, images, 2); SAME(avg_pool2d, images, 3); SAME(group_norm, images, 2);
  SAME(adaptive_avg_pool2d, images, 2); SAME(adaptive_max_pool2d, images, 2); SAME(embedding, labels, a);
  // clang-format on
}

TEST_F(Ops, OperatorsAndMembersHaveNames) {
  const Tensor whole = labels.to(int32);  // which a number does not widen
  const auto each_form = [&](const char* name, const auto& op) {
    expect(call(name, whole, labels.flatten().narrow(0, 2, 1)), op(whole, labels.narrow(0, 2, 1)));
    expect(call(name, whole, 1), op(whole, 1));
    expect(call(name, 1.0, whole), op(1.0, whole));
  };
  each_form("add", std::plus());
  each_form("sub", std::minus());
  each_form("mul", std::multiplies());
  each_form("div", std::divides());
  each_form("eq", std::equal_to());
  each_form("ne", std::not_equal_to());
  each_form("lt", std::less());
  each_form("le", std::less_equal());
  each_form("gt", std::greater());
  each_form("ge", std::greater_equal());
  expect(call("neg", a), -a);
  expect(call("equal", a, a), tensor(true));
  expect(call("allclose", a, a + 0.1), tensor(false));
  expect(call("allclose", a, a + 0.1, named("atol", 1)), tensor(true));

  using namespace indexing;
  expect(call("to", a, reel_dtype_arg(REEL_FLOAT64)), a.to(float64));
  EXPECT_TRUE(call("to", a, "meta").device().is_meta());
  EXPECT_TRUE(call("contiguous", a.transpose()).is_contiguous());
  expect(call("reshape", images, Ints{-1, 9}), images.reshape({32, 9}));
  expect(call("flatten", images, 1), images.flatten(1));
  expect(call("squeeze", call("unsqueeze", a, 1)), a);
  expect(call("permute", images, Ints{1, 3, 0, 2}), images.permute({1, 3, 0, 2}));
  expect(call("transpose", images), images.transpose());
  expect(call("expand", labels, Ints{2, 3}), labels.expand({2, 3}));
  expect(call("narrow", images, 2, 1, 3), images.narrow(2, 1, 3));
  expect(call("select", images, 1, 3), images.select(1, 3));
  expect(call("slice", images, -1, 4, named("step", -2)), images[{ellipsis, slice(4, _, -2)}]);
  expect(call("slice", a, 0, reel_none_arg(), 2), a[slice(_, 2)]);
  expect(call("index", a, a > 0), a[a > 0]);
}

TEST_F(Ops, ThoseWithAnUnderscoreWriteInPlace) {
  const Tensor x = zeros({2});
  call("fill_", x, 3);
  call("add_", x, tensor({1, 3}));
  call("mul_", x, 4);
  call("sub_", x, 2.0);
  const Args args{arg(x), arg(2)};
  EXPECT_TRUE(succeeds(reel_call("div_", args.data(), 2, nullptr)));
  expect(x, tensor({7.0, 11.0}));
  EXPECT_TRUE(call("copy_", x, tensor({5, 6})).is_same(x));
  expect(x, tensor({5.0, 6.0}));
  expect(call("zero_", x), zeros({2}));
  EXPECT_TRUE(call("requires_grad_", x).requires_grad());
  EXPECT_FALSE(call("detach", x).requires_grad());
}

TEST_F(Ops, OptionsAreNamedAsInTheirStructs) {
  const Tensor filters = randn({2, 2, 3, 3});
  const Tensor weights = rand({3});
  expect(call("conv2d", images, filters, named("padding", Ints{1, 2}), named("groups", 2), named("stride", 2),
              named("activation", "relu"), named("bias", ones({2}))),
         conv2d(images, filters, ones({2}),
                {.stride = 2, .padding = {1, 2}, .groups = 2, .activation = Activation::relu}));
  expect(call("cross_entropy", named("target", labels), named("logits", a), named("reduction", "none"),
              named("ignore_index", 0), named("class_weight", weights), named("label_smoothing", 0.1)),
         cross_entropy(
             a, labels,
             {.reduction = Reduction::none, .class_weight = weights, .ignore_index = 0, .label_smoothing = 0.1}));
  expect(call("pad", a, Ints{1, 2}, named("value", 7)), pad(a, {1, 2}, {.value = 7}));
  expect(call("pad", a, Ints{1, 2}, named("mode", "circular")), pad(a, {1, 2}, {.mode = PadMode::circular}));
  const double factors[] = {1.5, 2};
  expect(call("interpolate", images, named("scale_factor", reel_reals_arg(factors, 2)), named("mode", "bilinear")),
         interpolate(images, {.scale_factor = {1.5, 2}, .mode = Interpolation::bilinear}));
  expect(call("scaled_dot_product_attention", a, b, a, named("causal", true), named("scale", 2)),
         scaled_dot_product_attention(a, b, a, {.causal = true, .scale = 2}));
  expect(call("sum", a, reel_none_arg(), true), sum(a, {}, true));
  expect(call("ones", 2, named("dtype", reel_dtype_arg(REEL_INT8))), ones({2}, {.dtype = int8}));

  reel_manual_seed(5);
  const Tensor drawn = call("randn", Ints{2, 2}, named("requires_grad", true));
  manual_seed(5);
  expect(drawn, randn({2, 2}));
  EXPECT_TRUE(drawn.requires_grad());

  const QuantizedTensor packed = quantize(a, Quantization::q4_0);
  expect(call("quantize", a, "Q4_0"), packed.blocks);
  expect(call("qmatmul", b, packed.blocks, "Q4_0", 3, weights), qmatmul(b, packed, weights));
}

TEST_F(Ops, SomeGiveSeveralResults) {
  expect_all(attempt("topk", a, 2), {topk(a, 2).values, topk(a, 2).indices});
  expect_all(attempt("max", a, named("axis", 0)), {max(a, 0).values, max(a, 0).indices});
  expect_all(attempt("split", a, 2), split(a, 2));
  expect_all(attempt("split", a, Ints{1, 2}, 1), split(a, {1, 2}, 1));
  const auto [values, inverse, counts] = unique_all(labels / 2);
  expect_all(attempt("unique_all", labels / 2), {values, inverse, counts});
  const auto [u, s, vh] = linalg::svd(a);
  expect_all(attempt("linalg.svd", a), {u, s, vh});
  expect_all(attempt("linalg.qr", a), {linalg::qr(a).q, linalg::qr(a).r});
  expect_all(attempt("linalg.lu", a), {linalg::lu(a).p, linalg::lu(a).l, linalg::lu(a).u});
  expect_all(attempt("linalg.eigh", a), {linalg::eigh(a).eigenvalues, linalg::eigh(a).eigenvectors});
  expect_all(attempt("linalg.slogdet", a), {linalg::slogdet(a).sign, linalg::slogdet(a).logabsdet});
  const auto [solution, residuals, rank, singular_values] = linalg::lstsq(a, b);
  expect_all(attempt("linalg.lstsq", a, b), {solution, residuals, rank, singular_values});

  const Tensor steps = images[0];
  const RecurrentWeights cell{randn({8, 6}), randn({8, 2}), randn({8})};
  const Tensor memory = randn({4, 2});
  const auto [output, state] = lstm(steps, cell, {.cell = memory}, {.reverse = true});
  expect_all(attempt("lstm", steps, cell.weight_ih, cell.weight_hh, cell.bias_ih, named("cell", memory),
                     named("reverse", true)),
             {output, state.hidden, state.cell});

  const Args args{arg(a)};
  reel_tensor* given[2] = {};
  std::size_t count = 0;
  EXPECT_TRUE(fails(reel_call("unbind", args.data(), 1, given), REEL_ERROR_ARGUMENT, {"3 results", "reel_call_all"}));
  EXPECT_TRUE(fails(reel_call_all("unbind", args.data(), 1, given, 2, &count), REEL_ERROR_ARGUMENT));
  EXPECT_TRUE(count == 3 && given[0] == nullptr);
}

TEST_F(Ops, AMistakeIsNamedBesideTheSignature) {
  const std::string sum = "sum(x: tensor, axes: ints = none, keepdim: bool = false)";
  EXPECT_TRUE(fails(attempt("sum"), REEL_ERROR_ARGUMENT, {"'x' is missing", sum}));
  EXPECT_TRUE(fails(attempt("sum", reel_none_arg()), REEL_ERROR_ARGUMENT, {"'x' takes tensor, but got none"}));
  EXPECT_TRUE(fails(attempt("sum", a, 0.5), REEL_ERROR_ARGUMENT, {"'axes' takes ints, but got a real"}));
  EXPECT_TRUE(fails(attempt("sum", a, named("dim", 0)), REEL_ERROR_ARGUMENT, {"no parameter is named 'dim'"}));
  EXPECT_TRUE(fails(attempt("sum", a, named("x", a)), REEL_ERROR_ARGUMENT, {"'x' is given twice"}));
  EXPECT_TRUE(fails(attempt("sum", named("x", a), 0), REEL_ERROR_ARGUMENT, {"follows 'x'"}));
  EXPECT_TRUE(fails(attempt("mse_loss", a, b, "sum"), REEL_ERROR_ARGUMENT, {"at most 2", "*, reduction"}));
  EXPECT_TRUE(fails(attempt("mse_loss", a, b, named("reduction", "max")), REEL_ERROR_VALUE, {"mean|sum", "'max'"}));
  EXPECT_TRUE(fails(attempt("add", 1, 2), REEL_ERROR_ARGUMENT, {"none of its overloads", "add(a: number, b: tensor)"}));
  EXPECT_TRUE(fails(attempt("svd", a), REEL_ERROR_VALUE, {"did you mean 'linalg.svd'"}));
}

TEST_F(Ops, TheListHasEveryOpOfTheCatalogueEvenALateOne) {
  std::size_t count = 0;
  ASSERT_TRUE(succeeds(reel_op_count(&count)));
  [[maybe_unused]] static const Op& cube = declare_pointwise_op({
      .name = "capi_cube",
      .cpu = [](auto x) { return x * x * x; },
      .gradient = [](Backward& rule) { rule.set(0, 3 * rule.input(0) * rule.input(0) * rule.grad()); },
  });
  const Tensor x = tensor(2.0, {.requires_grad = true});
  expect(call("op.capi_cube", x), tensor(8.0));
  expect(call("autograd.grad", results[0], List{x}), tensor(12.0));
  expect(call("op.cat", List{a, b}, named("axis", 1)), cat({a, b}, 1));
  expect(call("op.linear", a, b, named("activation", 1)), relu(linear(a, b)));
  EXPECT_TRUE(fails(attempt("capi_cube", x), REEL_ERROR_VALUE, {"did you mean 'op.capi_cube'"}));

  std::set<std::string> names;
  const char* text = nullptr;
  ASSERT_TRUE(succeeds(reel_op_count(&count)));
  for (std::size_t i = 0; i < count; ++i) {
    ASSERT_TRUE(succeeds(reel_op_name(i, &text)));
    const std::string name = *names.insert(text).first;
    ASSERT_TRUE(succeeds(reel_op_signature(name.c_str(), &text)));
    EXPECT_TRUE(std::string(text).starts_with(name + "(")) << text;
    EXPECT_TRUE(fails(attempt(name.c_str(), reel_arg{}), REEL_ERROR_ARGUMENT, {name}));
  }
  EXPECT_EQ(names.size(), count);
  EXPECT_TRUE(fails(reel_op_name(count, &text), REEL_ERROR_INDEX));
  EXPECT_TRUE(names.contains("conv2d"));
  for (const Op* op : all_ops()) EXPECT_TRUE(names.contains("op." + op->name)) << op->name;
}

}  // namespace
}  // namespace reel::test
