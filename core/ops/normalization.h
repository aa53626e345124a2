#pragma once

#include <reel/core/tensor.h>

namespace reel {

/// Standardises over the last axes, whose sizes are `normalized_shape`, then applies an optional weight and bias.
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5);

struct BatchNormOptions {
  bool training = false;
  double momentum = 0.1;
  double eps = 1e-5;
};

/// Standardises each channel of x [N, C, ...]. In training it uses the batch's statistics and updates the running
/// ones, if given, in place. Otherwise it uses the running ones, as it also does for a training batch with one value
/// a channel, which has no variance.
Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight = {},
                  const Tensor& bias = {}, const BatchNormOptions& options = {});

}  // namespace reel
