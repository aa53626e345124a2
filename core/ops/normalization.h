#pragma once

#include <reel/core/tensor.h>

#include <cstdint>
#include <optional>

namespace reel {

/// Standardises over the last axes, whose sizes are `normalized_shape`, then applies an optional weight and bias.
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5);

/// Divides by the root of the mean square over the last axes, then applies an optional weight. If not given, eps is
/// the spacing of float32 at 1, or that of float64 for a float64 input.
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                std::optional<double> eps = std::nullopt);

/// Standardises each sample of x [N, C, ...] within each of `groups` runs of channels. Weight and bias are [C].
Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5);

/// Options of `batch_norm`.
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
