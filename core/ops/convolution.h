#pragma once

#include <reel/core/ops/activations.h>
#include <reel/core/tensor.h>

#include <cstdint>

namespace reel {

/// Each list is one number for both axes, or `{height, width}`.
struct ConvOptions {
  Ints stride = 1;
  Ints padding = 0;
  Ints dilation = 1;
  std::int64_t groups = 1;
  Activation activation = Activation::none;
};

/// Cross-correlates x [N, C, H, W] with weight [O, C / groups, KH, KW] and adds an optional bias [O].
/// The result is stored channels last.
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {});

}  // namespace reel
