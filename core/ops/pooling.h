#pragma once

#include <reel/core/tensor.h>

#include <cstdint>

namespace reel {

/// Each list is one number for both axes, or `{height, width}`.
struct PoolOptions {
  detail::ByName by_name = {};
  Ints stride = {};  ///< The window's size, if empty.
  Ints padding = 0;  ///< At most half of the window.
};

/// The maximum of each window of x [N, C, H, W]. NaN wins, and the first of tied cells gets the gradient.
Tensor max_pool2d(const Tensor& x, const Ints& window, const PoolOptions& options = {});

/// The mean of each window, with padding counted as zeros.
Tensor avg_pool2d(const Tensor& x, const Ints& window, const PoolOptions& options = {});

/// The same pair for x [N, C, L].
Tensor max_pool1d(const Tensor& x, std::int64_t window, const PoolOptions& options = {});
Tensor avg_pool1d(const Tensor& x, std::int64_t window, const PoolOptions& options = {});

/// Pools the axes after [N, C] to `size`, which is one number or one for each. Along an axis of length L, window i
/// runs from floor(i * L / size) to ceil((i + 1) * L / size).
Tensor adaptive_avg_pool1d(const Tensor& x, const Ints& size);
Tensor adaptive_avg_pool2d(const Tensor& x, const Ints& size);
Tensor adaptive_avg_pool3d(const Tensor& x, const Ints& size);
Tensor adaptive_max_pool1d(const Tensor& x, const Ints& size);
Tensor adaptive_max_pool2d(const Tensor& x, const Ints& size);
Tensor adaptive_max_pool3d(const Tensor& x, const Ints& size);

}  // namespace reel
