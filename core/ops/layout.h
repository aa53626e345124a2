#pragma once

#include <reel/core/op.h>

namespace reel {

/// Whether the elements lie in memory in this order, with no gaps.
bool has_layout(const Tensor& x, Layout layout);

/// The same values in the given order in memory; `x` itself if it has that layout already.
/// Layouts change only speed and rounding. A convolution's weight is fastest as `Layout::filters_last`.
Tensor with_layout(const Tensor& x, Layout layout);

}  // namespace reel
