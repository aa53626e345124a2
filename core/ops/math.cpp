#include <reel/core/ops/math.h>

#include <reel/core/internal/builtin.h>

#include <numbers>

namespace reel {

using detail::op;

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

}  // namespace reel
