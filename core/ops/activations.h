#pragma once

#include <reel/core/tensor.h>

#include <cstdint>

namespace reel {

/// max(x, 0). NaN stays NaN, and the gradient at 0 is 0.
Tensor relu(const Tensor& x);
Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
Tensor elu(const Tensor& x, double alpha = 1.0);
/// The exact form, with erf.
Tensor gelu(const Tensor& x);
/// x * sigmoid(x).
Tensor silu(const Tensor& x);
/// log(1 + exp(x)), without overflow.
Tensor softplus(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor tanh(const Tensor& x);

Tensor softmax(const Tensor& x, std::int64_t axis = -1);
Tensor log_softmax(const Tensor& x, std::int64_t axis = -1);

/// What `linear` and `conv2d` can apply to their result while it is still in registers.
enum class Activation : std::uint8_t { none, relu };

}  // namespace reel
