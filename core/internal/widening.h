// Half precision is stored in 16 bits, and summed in float32.
#pragma once

#include <reel/core/tensor.h>

namespace reel::detail {

/// The dtype in which sums and statistics of `dtype` are kept.
constexpr DType widened(DType dtype) { return is_half(dtype) ? float32 : dtype; }

/// `x` in that dtype.
inline Tensor at_least_float32(const Tensor& x) { return is_half(x.dtype()) ? x.to(float32) : x; }

}  // namespace reel::detail
