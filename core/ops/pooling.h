#pragma once

#include <reel/core/tensor.h>

namespace reel {

/// Each list is one number for both axes, or `{height, width}`.
struct PoolOptions {
  Ints stride = {};  ///< The window's size, if empty.
  Ints padding = 0;  ///< At most half of the window.
};

/// The maximum of each window of x [N, C, H, W]. NaN wins, and the first of tied cells gets the gradient.
Tensor max_pool2d(const Tensor& x, const Ints& window, const PoolOptions& options = {});

/// The mean of each window, with padding counted as zeros.
Tensor avg_pool2d(const Tensor& x, const Ints& window, const PoolOptions& options = {});

}  // namespace reel
