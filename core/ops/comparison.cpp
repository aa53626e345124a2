#include <reel/core/ops/comparison.h>

#include <reel/core/internal/builtin.h>

#include <cmath>

namespace reel {

using detail::number;
using detail::op;

namespace {

void expect_bool(const char* who, const Tensor& x, const char* hint) {
  if (x.dtype() != bool_) fail<DTypeError>(who, ": needs a bool tensor, but got ", x.dtype(), "; ", hint);
}

void infer_where(const Call& call, Outputs& out) {
  expect_bool("where", call.input(0), "the condition can come from a comparison");
  detail::add_broadcast_output(call, out, detail::result_type(call.inputs));
}

void where_gradient(Backward& b) {
  if (b.needs(1)) b.set(1, where(b.input(0), b.grad(), 0));
  if (b.needs(2)) b.set(2, where(b.input(0), 0, b.grad()));
}

// A number is compared as the tensor would store it, so that a half-precision 0.1 equals 0.1.
Tensor comparable(Scalar value, const Tensor& x) {
  return is_half(x.dtype()) ? number(value, x).to(x.dtype()) : number(value, x);
}

}  // namespace

std::vector<Op> detail::comparison_ops() {
  return {
      pointwise("equal", 2, for_any_type("x == y"), Gives::boolean),
      pointwise("not_equal", 2, for_any_type("x != y"), Gives::boolean),
      pointwise("less", 2, for_any_type("x < y"), Gives::boolean),
      pointwise("less_equal", 2, for_any_type("x <= y"), Gives::boolean),
      pointwise("logical_and", 2, for_any_type("x != 0 && y != 0"), Gives::boolean),
      pointwise("logical_or", 2, for_any_type("x != 0 || y != 0"), Gives::boolean),
      {.name = "where",
       .inputs = 3,
       .infer = infer_where,
       .pointwise = true,
       .formula = for_any_type("x != 0 ? y : z"),
       .gradient = where_gradient,
       .saves_inputs = bit(0)},
  };
}

Tensor operator==(const Tensor& a, const Tensor& b) { return apply(op<"equal">(), {a, b}); }
Tensor operator!=(const Tensor& a, const Tensor& b) { return apply(op<"not_equal">(), {a, b}); }
Tensor operator<(const Tensor& a, const Tensor& b) { return apply(op<"less">(), {a, b}); }
Tensor operator<=(const Tensor& a, const Tensor& b) { return apply(op<"less_equal">(), {a, b}); }
Tensor operator>(const Tensor& a, const Tensor& b) { return b < a; }
Tensor operator>=(const Tensor& a, const Tensor& b) { return b <= a; }

Tensor operator==(const Tensor& a, Scalar b) { return a == comparable(b, a); }
Tensor operator==(Scalar a, const Tensor& b) { return comparable(a, b) == b; }
Tensor operator!=(const Tensor& a, Scalar b) { return a != comparable(b, a); }
Tensor operator!=(Scalar a, const Tensor& b) { return comparable(a, b) != b; }
Tensor operator<(const Tensor& a, Scalar b) { return a < comparable(b, a); }
Tensor operator<(Scalar a, const Tensor& b) { return comparable(a, b) < b; }
Tensor operator<=(const Tensor& a, Scalar b) { return a <= comparable(b, a); }
Tensor operator<=(Scalar a, const Tensor& b) { return comparable(a, b) <= b; }
Tensor operator>(const Tensor& a, Scalar b) { return a > comparable(b, a); }
Tensor operator>(Scalar a, const Tensor& b) { return comparable(a, b) > b; }
Tensor operator>=(const Tensor& a, Scalar b) { return a >= comparable(b, a); }
Tensor operator>=(Scalar a, const Tensor& b) { return comparable(a, b) >= b; }

Tensor logical_and(const Tensor& a, const Tensor& b) { return apply(op<"logical_and">(), {a, b}); }
Tensor logical_or(const Tensor& a, const Tensor& b) { return apply(op<"logical_or">(), {a, b}); }
Tensor logical_xor(const Tensor& a, const Tensor& b) { return a.to(bool_) != b.to(bool_); }
Tensor logical_not(const Tensor& x) { return x == 0; }

Tensor operator&(const Tensor& a, const Tensor& b) {
  for (const Tensor* x : {&a, &b}) expect_bool("operator&", *x, "use logical_and");
  return logical_and(a, b);
}

Tensor operator|(const Tensor& a, const Tensor& b) {
  for (const Tensor* x : {&a, &b}) expect_bool("operator|", *x, "use logical_or");
  return logical_or(a, b);
}

Tensor operator^(const Tensor& a, const Tensor& b) {
  for (const Tensor* x : {&a, &b}) expect_bool("operator^", *x, "use logical_xor");
  return a != b;
}

Tensor operator~(const Tensor& x) {
  expect_bool("operator~", x, "use logical_not");
  return logical_not(x);
}

Tensor isnan(const Tensor& x) { return x != x; }  // NOLINT(misc-redundant-expression)
Tensor isinf(const Tensor& x) { return (x == HUGE_VAL) | (x == -HUGE_VAL); }
Tensor isfinite(const Tensor& x) { return (x < HUGE_VAL) & (x > -HUGE_VAL); }

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  return apply(op<"where">(), {condition, a, b});
}
Tensor where(const Tensor& condition, const Tensor& a, Scalar b) {
  return where(condition, a, detail::candidate("where", b, a));
}
Tensor where(const Tensor& condition, Scalar a, const Tensor& b) {
  return where(condition, detail::candidate("where", a, b), b);
}
Tensor where(const Tensor& condition, Scalar a, Scalar b) {
  return where(condition, number(a, b.dtype()), number(b, a.dtype()));
}

bool allclose(const Tensor& a, const Tensor& b, const Tolerance& tolerance, SourceLine line) {
  broadcast_shapes(a.shape(), b.shape(), "allclose");
  const NoGrad no_grad;
  const DType dtype = a.dtype() == float32 && b.dtype() == float32 ? float32 : float64;
  const Tensor x = a.to(dtype);
  const Tensor y = b.to(dtype);
  const Tensor distance = abs(x - y);
  Tensor close = (x == y) | (isfinite(distance) & (distance <= tolerance.atol + tolerance.rtol * abs(y)));
  if (tolerance.equal_nan) close = close | (isnan(x) & isnan(y));
  return all(close).item<bool>(line);
}

bool equal(const Tensor& a, const Tensor& b, SourceLine line) {
  return a.shape() == b.shape() && all(a == b).item<bool>(line);
}

}  // namespace reel
