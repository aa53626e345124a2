#include <reel/core/ops/arithmetic.h>

#include <reel/core/internal/axes.h>
#include <reel/core/internal/builtin.h>

#include <cfloat>
#include <cmath>

namespace reel {

using detail::Gives;
using detail::number;
using detail::op;
using detail::Saves;
using detail::without_last;

namespace {

void pow_gradient(Backward& b) {
  const auto real = [&](const Tensor& x) { return is_floating(x.dtype()) ? x : x.to(b.grad().dtype()); };
  const Tensor base = real(b.input(0));
  const Tensor exponent = real(b.input(1));
  // At a base of 0, each formula would multiply 0 by infinity where the true slope is 0.
  if (b.needs(0)) b.set(0, b.grad() * exponent * pow(base, where((base == 0) & (exponent == 0), 0, exponent - 1)));
  if (b.needs(1)) b.set(1, b.grad() * pow(base, exponent) * log(where((base == 0) & (exponent >= 0), 1, base)));
}

// A bound must fit an integer tensor's dtype only on the side where it would be chosen.
Tensor lower_bound(const char* who, Scalar value, const Tensor& x) {
  return !value.is_symbolic() && value.real() > 0 ? detail::candidate(who, value, x) : number(value, x);
}

Tensor upper_bound(const char* who, Scalar value, const Tensor& x) {
  return !value.is_symbolic() && value.real() < 0 ? detail::candidate(who, value, x) : number(value, x);
}

// `lost(a, b)` says where `a` was not chosen.
void extreme_gradient(Backward& b, Tensor (*lost)(const Tensor&, const Tensor&)) {
  const Tensor share = where(b.input(0) == b.input(1), b.grad() / 2, b.grad());
  for (const int i : {0, 1}) {
    if (b.needs(i)) b.set(i, where(lost(b.input(i), b.input(1 - i)), 0, share));
  }
}

double largest_finite(DType dtype) {
  switch (dtype) {
    case float16: return 0x1.ffcp15;
    case bfloat16: return 0x1.fep127;
    case float32: return FLT_MAX;
    default: return DBL_MAX;
  }
}

Op mul_op() {
  Op made = detail::pointwise("mul", 2, {"x * y", "(u64)x * y"}, Gives::same, Saves::inputs, [](Backward& b) {
    if (b.needs(0)) b.set(0, b.grad() * b.input(1));
    if (b.needs(1)) b.set(1, b.grad() * b.input(0));
  });
  made.reads = detail::each_for_the_other;
  return made;
}

Op div_op() {
  Op made = detail::pointwise("div", 2, {"x / y"}, Gives::floating, Saves::inputs, [](Backward& b) {
    const Tensor scaled = b.grad() / b.input(1);
    if (b.needs(0)) b.set(0, scaled);
    if (b.needs(1)) b.set(1, -scaled * (b.input(0) / b.input(1)));
  });
  made.reads = [](const Call& call) { return SavedValues{.inputs = detail::each_for_the_other(call).inputs | bit(1)}; };
  return made;
}

// The inputs are x and its bounds. A bound of NaN is none.
Op clamp_op() {
  Op made =
      detail::fused_pointwise("clamp", 3, "(x <= y ? y : x) >= z ? z : (x <= y ? y : x)", [](const Call& c) -> Outputs {
        const Tensor raised = where(c.input(0) <= c.input(1), c.input(1), c.input(0));
        return where(raised >= c.input(2), c.input(2), raised);
      });
  made.saves_inputs = ~0U;
  made.gradient = [](Backward& b) {
    const Tensor is_low = b.input(0) <= b.input(1);
    const Tensor is_high = (b.input(0) >= b.input(2)) | (is_low & (b.input(1) >= b.input(2)));
    if (b.needs(0)) b.set(0, where(is_low | is_high, 0, b.grad()));
    if (b.needs(1)) b.set(1, where(is_low & ~is_high, b.grad(), 0));
    if (b.needs(2)) b.set(2, where(is_high, b.grad(), 0));
  };
  return made;
}

// With a last axis for the real and the imaginary part.
Tensor as_pairs(const Tensor& x, DType dtype) {
  const Dim size = x.ndim() == 0 ? Dim(1) : x.shape()[-1];
  if (!size.is_symbolic() && size % 2 != 0)
    fail<ShapeError>("complex_mul: the last axis of ", x.shape(), " must hold pairs, and so have an even size");
  Shape pairs = detail::resized(x.shape(), -1, size / 2);
  pairs.push_back(2);
  return x.to(dtype).reshape(pairs);
}

Shape product_shape(const Tensor& a, const Tensor& b) {
  for (const Tensor* x : {&a, &b}) {
    if (x->ndim() == 0 || x->shape()[-1] != 2)
      fail<ShapeError>("complex_mul: the op takes pairs, but got ", x->shape());
  }
  if (a.shape() == b.shape()) return a.shape();
  Shape shape = broadcast_shapes(without_last(a.shape(), 1), without_last(b.shape(), 1), "complex_mul, counting pairs");
  shape.push_back(2);
  return shape;
}

Tensor product_by_parts(const Tensor& a, const Tensor& b) {
  product_shape(a, b);
  const std::vector<Tensor> u = unbind(a, -1);
  const std::vector<Tensor> v = unbind(b, -1);
  return stack({u[0] * v[0] - u[1] * v[1], u[0] * v[1] + u[1] * v[0]}, -1);
}

void infer_complex_mul(const Call& call, Outputs& out) {
  detail::expect_same_dtype("complex_mul", call.input(0), call.input(1));
  if (call.input(0).dtype() < float32)
    fail<DTypeError>("complex_mul: the op takes float32 or float64, but got ", call.input(0).dtype());
  out.add(product_shape(call.input(0), call.input(1)), call.input(0).dtype());
}

void complex_mul_gradient(Backward& b) {
  for (const int i : {0, 1}) {
    if (!b.needs(i)) continue;
    const std::vector<Tensor> other = unbind(b.input(1 - i), -1);
    b.set(i, sum_to(apply(op<"complex_mul">(), {b.grad(), stack({other[0], -other[1]}, -1)}), b.input_shape(i)));
  }
}

}  // namespace

std::vector<Op> detail::arithmetic_ops() {
  return {
      pointwise("add", 2, {"x + y", "(u64)x + y"}, Gives::same, Saves::nothing,
                [](Backward& b) {
                  if (b.needs(0)) b.set(0, b.grad());
                  if (b.needs(1)) b.set(1, b.grad());
                }),
      pointwise("sub", 2, {"x - y", "(u64)x - y"}, Gives::number, Saves::nothing,
                [](Backward& b) {
                  if (b.needs(0)) b.set(0, b.grad());
                  if (b.needs(1)) b.set(1, -b.grad());
                }),
      mul_op(),
      div_op(),
      pointwise("neg", 1, {"-x", "-(u64)x"}, Gives::number, Saves::nothing, [](Backward& b) { b.set(0, -b.grad()); }),
      pointwise("pow", 2, {"pow(x, y)", "integer_power(x, y)"}, Gives::number, Saves::inputs, pow_gradient),
      pointwise("abs", 1, {"fabs(x)", "x < 0 ? -(u64)x : x"}, Gives::number, Saves::inputs,
                [](Backward& b) { b.set(0, b.grad() * sign(b.input(0))); }),
      pointwise("sign", 1, for_any_type("(x > 0) - (x < 0)"), Gives::same, Saves::nothing,
                [](Backward& b) { b.set(0, zeros_like(b.grad())); }),
      pointwise("maximum", 2, for_any_type("larger(x, y)"), Gives::same, Saves::inputs,
                [](Backward& b) { extreme_gradient(b, reel::operator<); }),
      pointwise("minimum", 2, for_any_type("smaller(x, y)"), Gives::same, Saves::inputs,
                [](Backward& b) { extreme_gradient(b, reel::operator>); }),
      clamp_op(),
      {.name = "complex_mul",
       .inputs = 2,
       .infer = infer_complex_mul,
       .gradient = complex_mul_gradient,
       .saves_inputs = bit(0) | bit(1),
       .reads = each_for_the_other,
       .decompose = [](const Call& c) -> Outputs { return product_by_parts(c.input(0), c.input(1)); }},
  };
}

Tensor operator+(const Tensor& a, const Tensor& b) { return apply(op<"add">(), {a, b}); }
Tensor operator+(const Tensor& a, Scalar b) { return a + number(b, a); }
Tensor operator+(Scalar a, const Tensor& b) { return number(a, b) + b; }
Tensor operator-(const Tensor& a, const Tensor& b) { return apply(op<"sub">(), {a, b}); }
Tensor operator-(const Tensor& a, Scalar b) { return a - number(b, a); }
Tensor operator-(Scalar a, const Tensor& b) { return number(a, b) - b; }
Tensor operator*(const Tensor& a, const Tensor& b) { return apply(op<"mul">(), {a, b}); }
Tensor operator*(const Tensor& a, Scalar b) { return a * number(b, a); }
Tensor operator*(Scalar a, const Tensor& b) { return number(a, b) * b; }
Tensor operator/(const Tensor& a, const Tensor& b) { return apply(op<"div">(), {a, b}); }
Tensor operator/(const Tensor& a, Scalar b) { return a / number(b, a); }
Tensor operator/(Scalar a, const Tensor& b) { return number(a, b) / b; }
Tensor operator-(const Tensor& x) { return apply(op<"neg">(), {x}); }

const Tensor& Tensor::operator+=(const Tensor& other) const {
  apply_into(*this, op<"add">(), {*this, other});
  return *this;
}

const Tensor& Tensor::operator-=(const Tensor& other) const {
  apply_into(*this, op<"sub">(), {*this, other});
  return *this;
}

const Tensor& Tensor::operator*=(const Tensor& other) const {
  apply_into(*this, op<"mul">(), {*this, other});
  return *this;
}

const Tensor& Tensor::operator/=(const Tensor& other) const {
  apply_into(*this, op<"div">(), {*this, other});
  return *this;
}

const Tensor& Tensor::operator+=(Scalar other) const { return *this += number(other, *this); }
const Tensor& Tensor::operator-=(Scalar other) const { return *this -= number(other, *this); }
const Tensor& Tensor::operator*=(Scalar other) const { return *this *= number(other, *this); }
const Tensor& Tensor::operator/=(Scalar other) const { return *this /= number(other, *this); }

Tensor pow(const Tensor& base, const Tensor& exponent) { return apply(op<"pow">(), {base, exponent}); }
Tensor pow(Scalar base, const Tensor& exponent) { return pow(number(base, exponent), exponent); }

Tensor pow(const Tensor& base, Scalar exponent) {
  if (exponent.is_symbolic()) return pow(base, number(exponent, base));
  if (base.dtype() >= float32) {
    if (exponent.real() == 2) return square(base);
    if (exponent.real() == 3) return square(base) * base;
  } else if (!is_floating(base.dtype()) && exponent.integer() < 0) {
    fail<ValueError>("pow: an integer tensor cannot be raised to the negative power ", exponent.integer(),
                     "; convert it with to(float32)");
  }
  return pow(base, number(exponent, base));
}

Tensor square(const Tensor& x) { return x.dtype() == bool_ ? x.to(int64) : x * x; }
Tensor reciprocal(const Tensor& x) { return 1 / x; }
Tensor abs(const Tensor& x) { return apply(op<"abs">(), {x}); }
Tensor sign(const Tensor& x) { return apply(op<"sign">(), {x}); }
Tensor maximum(const Tensor& a, const Tensor& b) { return apply(op<"maximum">(), {a, b}); }
Tensor maximum(const Tensor& a, Scalar b) { return maximum(a, lower_bound("maximum", b, a)); }
Tensor minimum(const Tensor& a, const Tensor& b) { return apply(op<"minimum">(), {a, b}); }
Tensor minimum(const Tensor& a, Scalar b) { return minimum(a, upper_bound("minimum", b, a)); }

Tensor clamp(const Tensor& x, std::optional<Scalar> low, std::optional<Scalar> high) {
  if (!low && !high) fail<ValueError>("clamp: needs a lower bound, an upper bound or both");
  if (x.dtype() >= float32)
    return apply(op<"clamp">(), {x, number(low.value_or(NAN), x), number(high.value_or(NAN), x)});
  const Tensor raised = low ? where(x <= *low, lower_bound("clamp", *low, x), x) : x;
  return high ? where(raised >= *high, upper_bound("clamp", *high, raised), raised) : raised;
}

Tensor clamp(const Tensor& x, const Tensor& low, const Tensor& high) {
  if (!low.defined() && !high.defined()) fail<ValueError>("clamp: needs a lower bound, an upper bound or both");
  const Tensor raised = low.defined() ? maximum(x, low) : x;
  return high.defined() ? minimum(raised, high) : raised;
}

Tensor nan_to_num(const Tensor& x, double nan, std::optional<double> positive_infinity,
                  std::optional<double> negative_infinity) {
  if (!is_floating(x.dtype())) return x.clone();
  const double largest = largest_finite(x.dtype());
  const Tensor capped = where(x == HUGE_VAL, positive_infinity.value_or(largest), where(isnan(x), nan, x));
  return where(x == -HUGE_VAL, negative_infinity.value_or(-largest), capped);
}

Tensor complex_mul(const Tensor& a, const Tensor& b) {
  const DType dtype = promote_types(a.dtype(), b.dtype());
  const Tensor u = as_pairs(a, detail::widened(dtype));
  const Tensor v = as_pairs(b, detail::widened(dtype));
  return (is_floating(dtype) ? apply(op<"complex_mul">(), {u, v}) : product_by_parts(u, v)).flatten(-2).to(dtype);
}

}  // namespace reel
