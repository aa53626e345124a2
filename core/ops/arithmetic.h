// Pointwise arithmetic, with NumPy's broadcasting and PyTorch's type promotion.
#pragma once

#include <reel/core/tensor.h>

#include <optional>

namespace reel {

/// The sum, the difference and the product.
Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator+(const Tensor& a, Scalar b);
Tensor operator+(Scalar a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, Scalar b);
Tensor operator-(Scalar a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, Scalar b);
Tensor operator*(Scalar a, const Tensor& b);
/// True division: integers give float32.
Tensor operator/(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, Scalar b);
Tensor operator/(Scalar a, const Tensor& b);
/// The negative.
Tensor operator-(const Tensor& x);

/// `base` to the power of `exponent`.
Tensor pow(const Tensor& base, const Tensor& exponent);
Tensor pow(const Tensor& base, Scalar exponent);
Tensor pow(Scalar base, const Tensor& exponent);
/// x * x.
Tensor square(const Tensor& x);
/// 1 / x.
Tensor reciprocal(const Tensor& x);

/// The gradient at 0 is 0.
Tensor abs(const Tensor& x);
/// -1, 0 or 1; 0 for NaN.
Tensor sign(const Tensor& x);

/// NaN wins. At a tie, each side gets half of the gradient.
Tensor maximum(const Tensor& a, const Tensor& b);
Tensor maximum(const Tensor& a, Scalar b);
Tensor minimum(const Tensor& a, const Tensor& b);
Tensor minimum(const Tensor& a, Scalar b);
/// Either bound may be `std::nullopt`. The gradient at the bounds is 0.
Tensor clamp(const Tensor& x, std::optional<Scalar> low, std::optional<Scalar> high = std::nullopt);
/// The same with bounds that broadcast, of which either may be undefined. At a tie, a bound gets half of the gradient.
Tensor clamp(const Tensor& x, const Tensor& low, const Tensor& high = {});
/// Replaces NaN and the infinities; those by default with the dtype's largest and lowest numbers.
Tensor nan_to_num(const Tensor& x, double nan = 0, std::optional<double> positive_infinity = std::nullopt,
                  std::optional<double> negative_infinity = std::nullopt);

/// The product of complex numbers that lie along the last axis as pairs: real, imaginary, real...
/// The pairs broadcast, as do the other axes.
Tensor complex_mul(const Tensor& a, const Tensor& b);

}  // namespace reel
