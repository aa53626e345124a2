#include <reel/core/ops/rounding.h>

#include <reel/core/internal/builtin.h>

namespace reel {

using detail::op;

namespace {

void flat_gradient(Backward& b) {
  for (int i = 0; i < b.input_count(); ++i) {
    if (b.needs(i)) b.set(i, zeros_like(b.grad()));
  }
}

// A remainder is `a - b * quotient`, with a whole quotient. Found from the remainder, that is the one that it used.
template <Tensor (*Remainder)(const Tensor&, const Tensor&)>
void remainder_gradient(Backward& b) {
  if (b.needs(0)) b.set(0, b.grad());
  if (!b.needs(1)) return;
  const Tensor dividend = b.input(0).to(detail::widened(b.grad().dtype()));
  const Tensor divisor = b.input(1).to(dividend.dtype());
  b.set(1, b.grad() * round((Remainder(dividend, divisor) - dividend) / divisor));
}

Tensor divisor_for(const char* who, const Tensor& a, Scalar b) {
  if (!is_floating(a.dtype()) && !is_floating(b.dtype()) && b.size() == 0)
    fail<ValueError>(who, ": cannot divide integers by 0");
  return detail::number(b, a);
}

}  // namespace

std::vector<Op> detail::rounding_ops() {
  const auto rounding = [](const char* name, const char* formula) {
    return pointwise(name, 1, {formula, "x"}, Gives::number, Saves::nothing, flat_gradient);
  };
  return {
      rounding("floor", "floor(x)"),
      rounding("ceil", "ceil(x)"),
      rounding("round", "rint(x)"),
      rounding("trunc", "trunc(x)"),
      pointwise("floor_divide", 2, for_any_type("floored_quotient(x, y)"), Gives::number, Saves::nothing,
                flat_gradient),
      pointwise("remainder", 2, for_any_type("floored_remainder(x, y)"), Gives::number, Saves::inputs,
                remainder_gradient<remainder>),
      pointwise("fmod", 2, for_any_type("truncated_remainder(x, y)"), Gives::number, Saves::inputs,
                remainder_gradient<fmod>),
  };
}

Tensor floor(const Tensor& x) { return apply(op<"floor">(), {x}); }
Tensor ceil(const Tensor& x) { return apply(op<"ceil">(), {x}); }
Tensor round(const Tensor& x) { return apply(op<"round">(), {x}); }
Tensor trunc(const Tensor& x) { return apply(op<"trunc">(), {x}); }

Tensor floor_divide(const Tensor& a, const Tensor& b) { return apply(op<"floor_divide">(), {a, b}); }
Tensor floor_divide(const Tensor& a, Scalar b) { return floor_divide(a, divisor_for("floor_divide", a, b)); }
Tensor remainder(const Tensor& a, const Tensor& b) { return apply(op<"remainder">(), {a, b}); }
Tensor remainder(const Tensor& a, Scalar b) { return remainder(a, divisor_for("remainder", a, b)); }
Tensor operator%(const Tensor& a, const Tensor& b) { return remainder(a, b); }
Tensor operator%(const Tensor& a, Scalar b) { return remainder(a, b); }
Tensor fmod(const Tensor& a, const Tensor& b) { return apply(op<"fmod">(), {a, b}); }
Tensor fmod(const Tensor& a, Scalar b) { return fmod(a, divisor_for("fmod", a, b)); }

}  // namespace reel
