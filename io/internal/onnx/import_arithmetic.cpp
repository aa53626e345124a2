// Pointwise ops and reductions. In ONNX a result has its input's dtype, where reel would often promote it.
#include <reel/io/internal/onnx/use.h>

#include <cmath>

namespace reel::io::onnx {
namespace {

using reel::detail::existing_axis;
using reel::detail::reversed;

template <Tensor (*Function)(const Tensor&)>
Tensor unary(const Use& u) {
  return Function(u[0]).to(u[0].dtype());
}

template <Tensor (*Function)(const Tensor&, const Tensor&)>
Tensor combined(const Use& u) {
  Tensor result = u[0];
  for (int i = 1; i < u.input_count(); ++i) {
    reel::detail::expect_same_dtype("the inputs", u[0], u[i]);
    result = Function(result, u[i]);
  }
  return result;
}

Tensor real(const Tensor& x) { return is_floating(x.dtype()) ? wide(x) : x.to(float64); }

Tensor quotient(const Tensor& a, const Tensor& b) {
  return is_floating(a.dtype()) ? a / b : floor_divide(a - fmod(a, b), b);
}

Tensor power(const Use& u) {
  const Tensor base = u[0];
  const bool are_integers = !is_floating(base.dtype()) && !is_floating(u[1].dtype());
  const DType dtype = are_integers ? int64 : real(base).dtype();
  return pow(base.to(dtype), u[1].to(dtype)).to(base.dtype());
}

Tensor sign_or_nan(const Tensor& x) { return is_floating(x.dtype()) ? where(isnan(x), x, sign(x)) : sign(x); }

Tensor infinite(const Use& u) {
  const Tensor x = u[0];
  const bool below = u.flag("detect_negative", true);
  const bool above = u.flag("detect_positive", true);
  if (below == above) return below ? isinf(x) : zeros(x.shape(), u.options(bool_));
  return x == (above ? HUGE_VAL : -HUGE_VAL);
}

Tensor clip(const Use& u) {
  Tensor x = u[1].defined() || u[2].defined() ? clamp(u[0], u[1], u[2]) : u[0];
  if (u.has("min")) x = maximum(x, u.real("min", 0));
  return u.has("max") ? minimum(x, u.real("max", 0)) : x;
}

Tensor scaled_elu(const Use& u) {
  return (u.real("gamma", 1.0507009873554805) * elu(wide(u[0]), u.real("alpha", 1.6732632423543772))).to(u[0].dtype());
}

Tensor hard_sigmoid(const Use& u) {
  return clamp(wide(u[0]) * u.real("alpha", 0.2) + u.real("beta", 0.5), 0, 1).to(u[0].dtype());
}

// Before opset 13, all axes from `axis` on count as one.
template <Tensor (*Function)(const Tensor&, std::int64_t)>
Tensor normalized(const Use& u) {
  if (u.opset() >= 13) return Function(u[0], u.axis(-1));
  return Function(u[0].flatten(u.axis(1)), -1).reshape(u[0].shape());
}

Tensors inference_dropout(const Use& u) {
  if (u[2].defined() && u.number(2) != 0 && (!u[1].defined() || u.number(1) != 0))
    fail<ValueError>("Dropout in training_mode is refused, since reel cannot repeat another runtime's random draws");
  return {u[0], ones(u[0].shape(), u.options(u.opset() >= 10 ? bool_ : u[0].dtype()))};
}

using Reduction = Tensor (*)(const Tensor&, const Ints&, bool);

template <Reduction Reduce>
Tensor reduced(const Use& u) {
  const Ints axes = u.dims(1, "axes");
  if (axes.empty() && u.flag("noop_with_empty_axes")) return Reduce(u[0].unsqueeze(-1), -1, false).to(u[0].dtype());
  return Reduce(u[0], axes, u.flag("keepdims", true)).to(u[0].dtype());
}

Scalar end_of_range(DType dtype, bool upper) {
  switch (dtype) {
    case bool_: return upper;
    case uint8: return upper ? UINT8_MAX : 0;
    case int8: return upper ? INT8_MAX : INT8_MIN;
    case int32: return upper ? INT32_MAX : INT32_MIN;
    case int64: return upper ? INT64_MAX : INT64_MIN;
    default: return upper ? HUGE_VAL : -HUGE_VAL;
  }
}

// The largest of nothing is the dtype's least.
template <bool Largest>
Tensor extreme(const Tensor& x, const Ints& axes, bool keepdim) {
  if (numel(x.shape()) == 0) return full_like(sum(x, axes, keepdim).to(x.dtype()), end_of_range(x.dtype(), !Largest));
  return Largest ? amax(x, axes, keepdim) : amin(x, axes, keepdim);
}

Tensor average(const Tensor& x, const Ints& axes, bool keepdim) { return mean(real(x), axes, keepdim); }
Tensor l1(const Tensor& x, const Ints& axes, bool keepdim) { return sum(abs(x), axes, keepdim); }
Tensor l2(const Tensor& x, const Ints& axes, bool keepdim) { return sqrt(sum(square(real(x)), axes, keepdim)); }
Tensor squares(const Tensor& x, const Ints& axes, bool keepdim) { return sum(square(wide(x)), axes, keepdim); }
Tensor log_sum(const Tensor& x, const Ints& axes, bool keepdim) { return log(sum(real(x), axes, keepdim)); }

template <Tensor (*Find)(const Tensor&, std::int64_t, bool)>
Tensor position(const Use& u) {
  const int axis = u.axis(0);
  const bool keepdim = u.flag("keepdims", true);
  if (!u.flag("select_last_index")) return Find(u[0], axis, keepdim);
  return Scalar(u[0].shape()[axis] - 1) - Find(reversed(u[0], axis), axis, keepdim);
}

Tensor running_sum(const Use& u) {
  const int axis = existing_axis("CumSum", u.dim(1), u[0]);
  const auto oriented = [&](const Tensor& x) { return u.flag("reverse") ? reversed(x, axis) : x; };
  Tensor x = oriented(u[0]);
  if (u.flag("exclusive")) x = reel::detail::padded(x, axis, 1, 0, 0).narrow(axis, 0, x.shape()[axis]);
  return oriented(cumsum(x, axis).to(x.dtype()));
}

Tensors top(const Use& u) {
  const Dim count = u.has("k") ? Dim(u.get<std::int64_t>("k")) : u.dim(1);
  const auto [values, indices] = topk(u[0], count, u.axis(-1), u.flag("largest", true));
  return {values, indices};
}

}  // namespace

std::vector<Rule> arithmetic_rules() {
  constexpr std::string_view kReduce = "axes keepdims noop_with_empty_axes";
  constexpr std::string_view kFind = "axis keepdims select_last_index";
  using U = const Use&;
  return {
      {"Abs", 1, 1, 1, "", unary<abs>},
      {"Acos", 7, 1, 1, "", unary<acos>},
      {"Acosh", 9, 1, 1, "", unary<acosh>},
      {"Asin", 7, 1, 1, "", unary<asin>},
      {"Asinh", 9, 1, 1, "", unary<asinh>},
      {"Atan", 7, 1, 1, "", unary<atan>},
      {"Atanh", 9, 1, 1, "", unary<atanh>},
      {"Ceil", 1, 1, 1, "", unary<ceil>},
      {"Cos", 7, 1, 1, "", unary<cos>},
      {"Cosh", 9, 1, 1, "", unary<cosh>},
      {"Erf", 9, 1, 1, "", unary<erf>},
      {"Exp", 1, 1, 1, "", unary<exp>},
      {"Floor", 1, 1, 1, "", unary<floor>},
      {"HardSwish", 14, 1, 1, "", unary<hardswish>},
      {"Log", 1, 1, 1, "", unary<log>},
      {"Neg", 1, 1, 1, "", +[](U u) { return -u[0]; }},
      {"Not", 1, 1, 1, "", +[](U u) { return ~u[0]; }},
      {"Reciprocal", 1, 1, 1, "", unary<reciprocal>},
      {"Relu", 1, 1, 1, "", unary<relu>},
      {"Round", 11, 1, 1, "", unary<round>},
      {"Sigmoid", 1, 1, 1, "", unary<sigmoid>},
      {"Sign", 9, 1, 1, "", unary<sign_or_nan>},
      {"Sin", 7, 1, 1, "", unary<sin>},
      {"Sinh", 9, 1, 1, "", unary<sinh>},
      {"Softplus", 1, 1, 1, "", unary<softplus>},
      {"Sqrt", 1, 1, 1, "", unary<sqrt>},
      {"Tan", 7, 1, 1, "", unary<tan>},
      {"Tanh", 1, 1, 1, "", unary<tanh>},

      {"Add", 1, 2, 2, "", combined<(&reel::operator+)>},
      {"Sub", 1, 2, 2, "", combined<(&reel::operator-)>},
      {"Mul", 1, 2, 2, "", combined<(&reel::operator*)>},
      {"Div", 1, 2, 2, "", combined<quotient>},
      {"Mod", 10, 2, 2, "fmod=0|1", +[](U u) { return u.flag("fmod") ? combined<fmod>(u) : combined<remainder>(u); }},
      {"Pow", 1, 2, 2, "", power},
      {"Max", 1, 1, kAnyNumber, "", combined<maximum>},
      {"Min", 1, 1, kAnyNumber, "", combined<minimum>},
      {"Sum", 1, 1, kAnyNumber, "", combined<(&reel::operator+)>},
      {"Mean", 1, 1, kAnyNumber, "", +[](U u) { return combined<(&reel::operator+)>(u) / u.input_count(); }},

      {"And", 1, 2, 2, "", +[](U u) { return u[0] & u[1]; }},
      {"Or", 1, 2, 2, "", +[](U u) { return u[0] | u[1]; }},
      {"Xor", 1, 2, 2, "", +[](U u) { return u[0] ^ u[1]; }},
      {"Equal", 1, 2, 2, "", +[](U u) { return u[0] == u[1]; }},
      {"Greater", 1, 2, 2, "", +[](U u) { return u[0] > u[1]; }},
      {"GreaterOrEqual", 12, 2, 2, "", +[](U u) { return u[0] >= u[1]; }},
      {"Less", 1, 2, 2, "", +[](U u) { return u[0] < u[1]; }},
      {"LessOrEqual", 12, 2, 2, "", +[](U u) { return u[0] <= u[1]; }},
      {"IsInf", 10, 1, 1, "detect_negative detect_positive", infinite},
      {"IsNaN", 9, 1, 1, "", +[](U u) { return isnan(u[0]); }},
      {"Where", 9, 3, 3, "", +[](U u) { return where(u[0], u[1], u[2]); }},

      // `saturate` and `round_mode` concern only 8-bit floats.
      {"Cast", 6, 1, 1, "to saturate round_mode",
       +[](U u) { return u[0].to(dtype_from(u.get<std::int64_t>("to"), "the result")); }},
      {"CastLike", 15, 2, 2, "saturate round_mode", +[](U u) { return u[0].to(u[1].dtype()); }},
      {"Clip", 1, 1, 3, "min max", clip},
      {"Dropout", 7, 1, 3, "ratio seed", {inference_dropout, 2}},
      {"Elu", 1, 1, 1, "alpha", +[](U u) { return elu(u[0], u.real("alpha", 1)); }},
      {"Gelu", 20, 1, 1, "approximate=none|tanh",
       +[](U u) { return u.text("approximate", "none") == "tanh" ? gelu_tanh(u[0]) : gelu(u[0]); }},
      {"HardSigmoid", 1, 1, 1, "alpha beta", hard_sigmoid},
      {"LeakyRelu", 1, 1, 1, "alpha", +[](U u) { return leaky_relu(u[0], u.real("alpha", 0.01)); }},
      {"PRelu", 7, 2, 2, "", +[](U u) { return where(u[0] < 0, u[0] * u[1], u[0]); }},
      {"Selu", 6, 1, 1, "alpha gamma", scaled_elu},
      {"Softmax", 1, 1, 1, "axis", normalized<softmax>},
      {"LogSoftmax", 1, 1, 1, "axis", normalized<log_softmax>},

      {"ReduceL1", 1, 1, 2, kReduce, reduced<l1>},
      {"ReduceL2", 1, 1, 2, kReduce, reduced<l2>},
      {"ReduceLogSum", 1, 1, 2, kReduce, reduced<log_sum>},
      {"ReduceLogSumExp", 1, 1, 2, kReduce, reduced<logsumexp>},
      {"ReduceMax", 1, 1, 2, kReduce, reduced<extreme<true>>},
      {"ReduceMean", 1, 1, 2, kReduce, reduced<average>},
      {"ReduceMin", 1, 1, 2, kReduce, reduced<extreme<false>>},
      {"ReduceProd", 1, 1, 2, kReduce, reduced<prod>},
      {"ReduceSum", 1, 1, 2, kReduce, reduced<sum>},
      {"ReduceSumSquare", 1, 1, 2, kReduce, reduced<squares>},
      {"ArgMax", 1, 1, 1, kFind, position<argmax>},
      {"ArgMin", 1, 1, 1, kFind, position<argmin>},
      {"CumSum", 11, 2, 2, "exclusive reverse", running_sum},
      {"TopK", 1, 1, 2, "axis k largest sorted", {top, 2}},
  };
}

}  // namespace reel::io::onnx
