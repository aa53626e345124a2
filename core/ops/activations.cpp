#include <reel/core/ops/activations.h>

#include <reel/core/internal/builtin.h>
#include <reel/core/internal/geometry.h>
#include <reel/core/internal/owning_backward.h>

#include <numbers>

namespace reel {

using detail::op;

namespace {

// The softmax ops work along the last axis.
void infer_softmax(const Call& call, Outputs& out) {
  const Tensor& x = call.input(0);
  detail::expect_floating(call.op.name.c_str(), x);
  if (x.ndim() == 0) fail<ShapeError>(call.op.name, ": needs a tensor with an axis");
  out.add(x.shape(), x.dtype());
}

Tensor along_axis(const Op& normalize, const Tensor& x, std::int64_t axis) {
  const int at = detail::axis_of(normalize.name.c_str(), axis, x.shape());
  if (x.ndim() == 0) return apply(normalize, {x.unsqueeze(0)}).squeeze();
  if (at == x.ndim() - 1) return apply(normalize, {x});
  return apply(normalize, {x.transpose(at, -1)}).transpose(at, -1);
}

// Computes a composite in float32, so that a half-precision result is rounded only once.
Tensor rounded_once(const Tensor& x, Tensor (*function)(const Tensor&)) {
  return is_half(x.dtype()) ? function(x.to(float32)).to(x.dtype()) : function(x);
}

// `slope(gradient, saved)`. Overwriting the gradient spares a third of the memory traffic, where it has the result's
// layout.
Tensor chained(const Backward& b, const Op& slope, const Tensor& saved) {
  constexpr std::int64_t kLeast = 4096;  // with fewer elements, the checks cost more than they spare
  const Tensor& grad = b.grad();
  if (grad.impl().numel < kLeast || !detail::owns_grad(b) || grad.dtype() != saved.dtype() ||
      !detail::same_strides(grad.impl(), saved.impl()))
    return apply(slope, {grad, saved});
  apply_into(grad, slope, {grad, saved});
  return grad;
}

Outputs decompose_gelu_backward(const Call& call) {
  constexpr double kRootHalf = std::numbers::sqrt2 / 2;
  const Tensor x = call.input(1).to(detail::widened(call.input(1).dtype()));
  const Tensor density = exp(-0.5 * square(x)) * (std::numbers::inv_sqrtpi * kRootHalf);
  return (call.input(0) * (0.5 * (1 + erf(x * kRootHalf)) + x * density)).to(call.input(0).dtype());
}

// The second input is the slope.
Op leaky_relu_op() {
  Op leaky = detail::fused_pointwise("leaky_relu", 2, "x > 0 ? x : x * y", [](const Call& c) -> Outputs {
    return where(c.input(0) > 0, c.input(0), c.input(0) * c.input(1));
  });
  leaky.saves_inputs = bit(0) | bit(1);
  leaky.gradient = [](Backward& b) {
    const Tensor positive = b.input(0) > 0;
    if (b.needs(0)) b.set(0, where(positive, b.grad(), b.grad() * b.input(1)));
    if (b.needs(1)) b.set(1, where(positive, 0, b.grad() * b.input(0)));
  };
  return leaky;
}

// The branch of elu that is not taken must stay finite, or its gradient of 0 would become NaN.
Tensor negative_part(const Tensor& x) { return where(x > 0, 0, x); }

// The second input is alpha.
Op elu_op() {
  Op curved = detail::fused_pointwise("elu", 2, "x > 0 ? x : y * expm1(x)", [](const Call& c) -> Outputs {
    return where(c.input(0) > 0, c.input(0), c.input(1) * expm1(negative_part(c.input(0))));
  });
  curved.saves_inputs = bit(0) | bit(1);
  curved.gradient = [](Backward& b) {
    const Tensor x = negative_part(b.input(0));
    if (b.needs(0)) b.set(0, where(b.input(0) > 0, b.grad(), b.grad() * b.input(1) * exp(x)));
    if (b.needs(1)) b.set(1, b.grad() * expm1(x));
  };
  return curved;
}

Op silu_op() {
  Op gated = detail::fused_pointwise("silu", 1, "x * ((x > 0 ? 1 : exp(-fabs(x))) / (1 + exp(-fabs(x))))",
                                     [](const Call& c) -> Outputs { return c.input(0) * sigmoid(c.input(0)); });
  gated.saves_inputs = bit(0);
  gated.gradient = [](Backward& b) {
    const Tensor gate = sigmoid(b.input(0));
    b.set(0, b.grad() * (gate + apply(op<"sigmoid_backward">(), {b.input(0), gate})));
  };
  return gated;
}

}  // namespace

std::vector<Op> detail::activation_ops() {
  return {
      pointwise("relu", 1, for_any_type("larger(x, 0)"), Gives::number, Saves::output,
                [](Backward& b) { b.set(0, chained(b, op<"relu_backward">(), b.output())); }),
      fused_pointwise("relu_backward", 2, "y <= 0 ? 0 : x",
                      [](const Call& c) -> Outputs { return where(c.input(1) <= 0, 0, c.input(0)); }),
      leaky_relu_op(),
      elu_op(),
      silu_op(),
      pointwise("sigmoid", 1, {"(x > 0 ? 1 : exp(-fabs(x))) / (1 + exp(-fabs(x)))"}, Gives::floating, Saves::output,
                [](Backward& b) { b.set(0, chained(b, op<"sigmoid_backward">(), b.output())); }),
      fused_pointwise("sigmoid_backward", 2, "x * (y * (1 - y))",
                      [](const Call& c) -> Outputs { return c.input(0) * (c.input(1) * (1 - c.input(1))); }),
      pointwise("tanh", 1, {"tanh(x)"}, Gives::floating, Saves::output,
                [](Backward& b) { b.set(0, chained(b, op<"tanh_backward">(), b.output())); }),
      fused_pointwise("tanh_backward", 2, "x * (1 - y * y)",
                      [](const Call& c) -> Outputs { return c.input(0) * (1 - square(c.input(1))); }),
      pointwise("softplus", 1, {"larger(x, 0) + log1p(exp(-fabs(x)))"}, Gives::floating, Saves::inputs,
                [](Backward& b) { b.set(0, b.grad() * sigmoid(b.input(0))); }),
      // A device may lack doubles, so the formulas have no such literals. The fraction is 1 / sqrt(2 pi).
      pointwise("gelu", 1, {"x * ((1 + erf(x * sqrt((Value)0.5f))) / 2)"}, Gives::floating, Saves::inputs,
                [](Backward& b) { b.set(0, chained(b, op<"gelu_backward">(), b.input(0))); }),
      fused_pointwise("gelu_backward", 2,
                      "x * ((1 + erf(y * sqrt((Value)0.5f))) / 2 + "
                      "y * exp(-y * y / 2) * ((Value)3989422804014327 / (Value)10000000000000000))",
                      decompose_gelu_backward),
      {.name = "softmax",
       .inputs = 1,
       .infer = infer_softmax,
       .gradient = [](Backward& b) { b.set(0, b.output() * (b.grad() - sum(b.grad() * b.output(), -1, true))); },
       .saves_outputs = bit(0)},
      {.name = "log_softmax",
       .inputs = 1,
       .infer = infer_softmax,
       .gradient = [](Backward& b) { b.set(0, b.grad() - exp(b.output()) * sum(b.grad(), -1, true)); },
       .saves_outputs = bit(0)},
  };
}

Tensor detail::before_activation(Backward& b, const Attr& activation) {
  return activation.flag() ? chained(b, op<"relu_backward">(), b.output()) : b.grad();
}

Tensor relu(const Tensor& x) { return apply(op<"relu">(), {x}); }
Tensor sigmoid(const Tensor& x) { return apply(op<"sigmoid">(), {x}); }
Tensor tanh(const Tensor& x) { return apply(op<"tanh">(), {x}); }
Tensor gelu(const Tensor& x) { return apply(op<"gelu">(), {x}); }
Tensor softplus(const Tensor& x) { return apply(op<"softplus">(), {x}); }
Tensor leaky_relu(const Tensor& x, double negative_slope) {
  return apply(op<"leaky_relu">(), {x, detail::number(negative_slope, x)});
}

Tensor elu(const Tensor& x, double alpha) { return apply(op<"elu">(), {x, detail::number(alpha, x)}); }

Tensor silu(const Tensor& x) {
  return rounded_once(x, [](const Tensor& v) { return apply(op<"silu">(), {v}); });
}

Tensor gelu_tanh(const Tensor& x) {
  // (1 + tanh(u)) / 2 is sigmoid(2 u), which keeps its digits far below 0.
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return rounded_once(x, [](const Tensor& v) { return v * sigmoid(v * (kScale + kScale * 0.044715 * v * v)); });
}

Tensor selu(const Tensor& x) {
  return rounded_once(x, [](const Tensor& v) { return 1.0507009873554805 * elu(v, 1.6732632423543772); });
}

Tensor mish(const Tensor& x) {
  return rounded_once(x, [](const Tensor& v) { return v * tanh(softplus(v)); });
}

Tensor log_sigmoid(const Tensor& x) { return -softplus(x * -1.0); }

Tensor softsign(const Tensor& x) {
  return rounded_once(x, [](const Tensor& v) { return v / (1 + abs(v * 1.0)); });
}

Tensor hardtanh(const Tensor& x, double low, double high) {
  if (!(low <= high)) fail<ValueError>("hardtanh: low must not exceed high, but they are ", low, " and ", high);
  return clamp(x, low, high);
}

Tensor relu6(const Tensor& x) { return where(x >= 6, 6, relu(x)); }

Tensor hardsigmoid(const Tensor& x) {
  return rounded_once(x, [](const Tensor& v) { return relu6(v + 3.0) / 6; });
}

Tensor hardswish(const Tensor& x) {
  return rounded_once(x, [](const Tensor& v) { return v * hardsigmoid(v); });
}

Tensor glu(const Tensor& x, std::int64_t axis) {
  detail::expect_floating("glu", x);
  const int at = detail::axis_of("glu", axis, x.shape());
  const Dim size = x.ndim() == 0 ? Dim(1) : x.shape()[at];
  if (!size.is_symbolic() && size % 2 != 0)
    fail<ShapeError>("glu: axis ", axis, " of ", x.shape(), " must have an even size");
  const Tensor wide = x.to(detail::widened(x.dtype()));
  return (wide.narrow(at, 0, size / 2) * sigmoid(wide.narrow(at, size / 2, size - size / 2))).to(x.dtype());
}

Tensor softmax(const Tensor& x, std::int64_t axis) { return along_axis(op<"softmax">(), x, axis); }
Tensor log_softmax(const Tensor& x, std::int64_t axis) { return along_axis(op<"log_softmax">(), x, axis); }

}  // namespace reel
