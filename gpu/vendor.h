// Work that a vendor's library may take over from the portable kernels.
#pragma once

#include <reel/gpu/view.h>

#include <array>
#include <cstdint>

namespace reel::gpu {

/// Element (batch, i, j) lies `batch * batch_stride + i * row_stride + j * column_stride` elements after `data`.
/// A stride may be zero or negative, and that of an axis of size 1 may be anything.
struct Matrix {
  Buffer data;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  std::int64_t batch_stride = 0;
};

/// c = relu(a @ b + bias) for each batch, with a [m, k], b [k, n], and c [m, n] row-major. No size is zero.
struct Product {
  DType dtype = float32;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t batches = 1;
  Matrix a;
  Matrix b;
  Matrix c;
  Buffer bias = {};  ///< n elements without gaps, or null.
  bool relu = false;
};

/// A cross-correlation y = relu(x * weight + bias), or one of its gradients. No size is zero.
struct Convolution {
  /// Which of the three views is written; the other two are read.
  enum class Pass : std::uint8_t { forward /* y */, input_gradient /* x */, weight_gradient /* weight */ };

  Pass pass = Pass::forward;
  View x;       ///< [N, C, H, W], in Layout::channels_last.
  View weight;  ///< [O, C / groups, KH, KW], in Layout::filters_last.
  View y;       ///< [N, O, OH, OW], in Layout::channels_last.
  std::array<std::int64_t, 2> stride = {1, 1};
  std::array<std::int64_t, 2> padding = {0, 0};
  std::array<std::int64_t, 2> dilation = {1, 1};
  std::int64_t groups = 1;
  Buffer bias = {};  ///< O elements without gaps, or null. Only the forward pass has a bias or a ReLU.
  bool relu = false;
};

}  // namespace reel::gpu
