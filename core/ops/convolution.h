#pragma once

#include <reel/core/ops/activations.h>
#include <reel/core/tensor.h>

#include <cstdint>

namespace reel {

/// Each list is one number for all axes, or one for each, as in `{height, width}`.
struct ConvOptions {
  detail::ByName by_name = {};
  Ints stride = 1;
  Ints padding = 0;
  Ints dilation = 1;
  std::int64_t groups = 1;
  Activation activation = Activation::none;
};

/// Cross-correlates x [N, C, H, W] with weight [O, C / groups, KH, KW] and adds an optional bias [O].
/// The result is stored channels last.
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {});
/// The same for x [N, C, L] and weight [O, C / groups, K].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {});
/// The same for x [N, C, D, H, W] and weight [O, C / groups, KD, KH, KW].
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {});

/// Options of `conv_transpose2d`.
struct ConvTransposeOptions {
  detail::ByName by_name = {};
  Ints stride = 1;
  Ints padding = 0;
  Ints output_padding = 0;  ///< Added at the end of each axis; less than the stride or the dilation.
  Ints dilation = 1;
  std::int64_t groups = 1;
};

/// The gradient of conv2d's input, as a function of x [N, C, H, W] and weight [C, O / groups, KH, KW]. The height
/// becomes (H - 1) * stride - 2 * padding + dilation * (KH - 1) + output_padding + 1, and the width likewise.
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});

}  // namespace reel
