#pragma once

#include <reel/core/tensor.h>

#include <cstdint>

namespace reel {

/// max(x, 0). NaN stays NaN, and the gradient at 0 is 0.
Tensor relu(const Tensor& x);
/// x where it is positive, and `negative_slope * x` elsewhere.
Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
/// x where it is positive, and `alpha * (exp(x) - 1)` elsewhere.
Tensor elu(const Tensor& x, double alpha = 1.0);
/// The exact form, with erf.
Tensor gelu(const Tensor& x);
/// x * sigmoid(x).
Tensor silu(const Tensor& x);
/// log(1 + exp(x)), without overflow.
Tensor softplus(const Tensor& x);
/// 1 / (1 + exp(-x)).
Tensor sigmoid(const Tensor& x);
/// The hyperbolic tangent.
Tensor tanh(const Tensor& x);

/// gelu's approximation by tanh, which GPT-2 uses.
Tensor gelu_tanh(const Tensor& x);
/// The scaled `elu` of self-normalising networks.
Tensor selu(const Tensor& x);
/// x * tanh(softplus(x)).
Tensor mish(const Tensor& x);
/// log(sigmoid(x)), without overflow.
Tensor log_sigmoid(const Tensor& x);
/// x / (1 + |x|).
Tensor softsign(const Tensor& x);
/// x held between `low` and `high`.
Tensor hardtanh(const Tensor& x, double low = -1, double high = 1);
/// x held between 0 and 6.
Tensor relu6(const Tensor& x);
/// relu6(x + 3) / 6.
Tensor hardsigmoid(const Tensor& x);
/// x * hardsigmoid(x).
Tensor hardswish(const Tensor& x);
/// The first half of an axis, times the sigmoid of the second.
Tensor glu(const Tensor& x, std::int64_t axis = -1);

/// exp(x) divided by its sum along an axis, without overflow.
Tensor softmax(const Tensor& x, std::int64_t axis = -1);
/// The logarithm of that, computed stably.
Tensor log_softmax(const Tensor& x, std::int64_t axis = -1);

/// What `linear` and `conv2d` can apply to their result while it is still in registers.
enum class Activation : std::uint8_t { none, relu };

}  // namespace reel
