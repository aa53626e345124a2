#pragma once

#include <reel/core/ops/activations.h>
#include <reel/core/tensor.h>

namespace reel {

/// NumPy's matrix product: vectors are taken as rows or columns, and leading axes broadcast.
Tensor matmul(const Tensor& a, const Tensor& b);

/// `activation(x weight^T + bias)` for x [..., in], weight [out, in] and an optional bias [out].
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, Activation activation = Activation::none);

}  // namespace reel
