// Pointwise functions. Integers give float32, and special values follow IEEE 754.
#pragma once

#include <reel/core/tensor.h>

namespace reel {

/// e to the power of x.
Tensor exp(const Tensor& x);
/// exp(x) - 1, accurate near 0.
Tensor expm1(const Tensor& x);
/// The natural logarithm.
Tensor log(const Tensor& x);
/// log(1 + x), accurate near 0.
Tensor log1p(const Tensor& x);
/// The square root.
Tensor sqrt(const Tensor& x);
/// 1 / sqrt(x).
Tensor rsqrt(const Tensor& x);
/// Of an angle in radians.
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
/// The error function.
Tensor erf(const Tensor& x);

/// These are exact at whole powers of the base.
Tensor log2(const Tensor& x);
Tensor log10(const Tensor& x);

/// The tangent and the inverse functions, with angles in radians.
Tensor tan(const Tensor& x);
Tensor asin(const Tensor& x);
Tensor acos(const Tensor& x);
Tensor atan(const Tensor& x);
/// The angle of the point (x, y), from -pi to pi.
Tensor atan2(const Tensor& y, const Tensor& x);

/// The hyperbolic functions and their inverses. `tanh` is among the activations.
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor asinh(const Tensor& x);
Tensor acosh(const Tensor& x);
Tensor atanh(const Tensor& x);

}  // namespace reel
