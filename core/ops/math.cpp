#include <reel/core/ops/math.h>

#include <reel/core/internal/builtin.h>

#include <numbers>

namespace reel {

using detail::op;

namespace {

// In the form that keeps its digits near 1 and -1.
Tensor one_less_square(const Tensor& x) { return (1 - x) * (1 + x); }

void atan2_gradient(Backward& b) {
  const Tensor y = b.input(0).to(detail::widened(b.grad().dtype()));
  const Tensor x = b.input(1).to(y.dtype());
  const Tensor distance = square(x) + square(y);
  const Tensor scale = b.grad() / where(distance == 0, 1, distance);
  if (b.needs(0)) b.set(0, scale * x);
  if (b.needs(1)) b.set(1, -scale * y);
}

}  // namespace

std::vector<Op> detail::math_ops() {
  const auto function = [](const char* name, const char* formula, Saves saves, void (*gradient)(Backward&)) {
    return pointwise(name, 1, {formula}, Gives::floating, saves, gradient);
  };
  return {
      function("exp", "exp(x)", Saves::output, [](Backward& b) { b.set(0, b.grad() * b.output()); }),
      function("expm1", "expm1(x)", Saves::inputs, [](Backward& b) { b.set(0, b.grad() * exp(b.input(0))); }),
      function("log", "log(x)", Saves::inputs, [](Backward& b) { b.set(0, b.grad() / b.input(0)); }),
      function("log1p", "log1p(x)", Saves::inputs, [](Backward& b) { b.set(0, b.grad() / (b.input(0) + 1)); }),
      function("sqrt", "sqrt(x)", Saves::output, [](Backward& b) { b.set(0, b.grad() / (2 * b.output())); }),
      function("rsqrt", "1 / sqrt(x)", Saves::output,
               [](Backward& b) { b.set(0, -0.5 * b.grad() * pow(b.output(), 3)); }),
      function("sin", "sin(x)", Saves::inputs, [](Backward& b) { b.set(0, b.grad() * cos(b.input(0))); }),
      function("cos", "cos(x)", Saves::inputs, [](Backward& b) { b.set(0, -b.grad() * sin(b.input(0))); }),
      function("erf", "erf(x)", Saves::inputs,
               [](Backward& b) { b.set(0, 2 * std::numbers::inv_sqrtpi * b.grad() * exp(-square(b.input(0)))); }),
      function("log2", "log2(x)", Saves::inputs,
               [](Backward& b) { b.set(0, b.grad() / (b.input(0) * std::numbers::ln2)); }),
      function("log10", "log10(x)", Saves::inputs,
               [](Backward& b) { b.set(0, b.grad() / (b.input(0) * std::numbers::ln10)); }),
      function("tan", "tan(x)", Saves::output, [](Backward& b) { b.set(0, b.grad() * (1 + square(b.output()))); }),
      function("asin", "asin(x)", Saves::inputs,
               [](Backward& b) { b.set(0, b.grad() * rsqrt(one_less_square(b.input(0)))); }),
      function("acos", "acos(x)", Saves::inputs,
               [](Backward& b) { b.set(0, -b.grad() * rsqrt(one_less_square(b.input(0)))); }),
      function("atan", "atan(x)", Saves::inputs, [](Backward& b) { b.set(0, b.grad() / (1 + square(b.input(0)))); }),
      pointwise("atan2", 2, {"atan2(x, y)"}, Gives::floating, Saves::inputs, atan2_gradient),
      function("sinh", "sinh(x)", Saves::inputs, [](Backward& b) { b.set(0, b.grad() * cosh(b.input(0))); }),
      function("cosh", "cosh(x)", Saves::inputs, [](Backward& b) { b.set(0, b.grad() * sinh(b.input(0))); }),
      function("asinh", "asinh(x)", Saves::inputs,
               [](Backward& b) { b.set(0, b.grad() * rsqrt(1 + square(b.input(0)))); }),
      function("acosh", "acosh(x)", Saves::inputs,
               [](Backward& b) { b.set(0, b.grad() * rsqrt((b.input(0) - 1) * (b.input(0) + 1))); }),
      function("atanh", "atanh(x)", Saves::inputs,
               [](Backward& b) { b.set(0, b.grad() / one_less_square(b.input(0))); }),
  };
}

Tensor exp(const Tensor& x) { return apply(op<"exp">(), {x}); }
Tensor expm1(const Tensor& x) { return apply(op<"expm1">(), {x}); }
Tensor log(const Tensor& x) { return apply(op<"log">(), {x}); }
Tensor log1p(const Tensor& x) { return apply(op<"log1p">(), {x}); }
Tensor sqrt(const Tensor& x) { return apply(op<"sqrt">(), {x}); }
Tensor rsqrt(const Tensor& x) { return apply(op<"rsqrt">(), {x}); }
Tensor sin(const Tensor& x) { return apply(op<"sin">(), {x}); }
Tensor cos(const Tensor& x) { return apply(op<"cos">(), {x}); }
Tensor erf(const Tensor& x) { return apply(op<"erf">(), {x}); }
Tensor log2(const Tensor& x) { return apply(op<"log2">(), {x}); }
Tensor log10(const Tensor& x) { return apply(op<"log10">(), {x}); }
Tensor tan(const Tensor& x) { return apply(op<"tan">(), {x}); }
Tensor asin(const Tensor& x) { return apply(op<"asin">(), {x}); }
Tensor acos(const Tensor& x) { return apply(op<"acos">(), {x}); }
Tensor atan(const Tensor& x) { return apply(op<"atan">(), {x}); }
Tensor atan2(const Tensor& y, const Tensor& x) { return apply(op<"atan2">(), {y, x}); }
Tensor sinh(const Tensor& x) { return apply(op<"sinh">(), {x}); }
Tensor cosh(const Tensor& x) { return apply(op<"cosh">(), {x}); }
Tensor asinh(const Tensor& x) { return apply(op<"asinh">(), {x}); }
Tensor acosh(const Tensor& x) { return apply(op<"acosh">(), {x}); }
Tensor atanh(const Tensor& x) { return apply(op<"atanh">(), {x}); }

}  // namespace reel
