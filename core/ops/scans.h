// Running results along an axis.
#pragma once

#include <reel/core/ops/reductions.h>

#include <cstdint>

namespace reel {

/// Integers and bools give int64.
Tensor cumsum(const Tensor& x, std::int64_t axis);
/// Likewise. The gradient is right at zeros too.
Tensor cumprod(const Tensor& x, std::int64_t axis);

/// NaN wins. Of tied elements, the last is chosen and gets all of the gradient.
ValuesAndIndices cummax(const Tensor& x, std::int64_t axis);
ValuesAndIndices cummin(const Tensor& x, std::int64_t axis);

/// `y[i] = a[i] * y[i - 1] + b[i]` from `y[0] = b[0]`, as in state space models and discounted returns.
/// The floating-point tensors `a` and `b` broadcast.
Tensor linear_scan(const Tensor& a, const Tensor& b, std::int64_t axis);

}  // namespace reel
