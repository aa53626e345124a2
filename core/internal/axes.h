// Steps along one axis that composed functions share. Sizes may be symbolic, and axes count from the front.
#pragma once

#include <reel/core/tensor.h>

#include <cstdint>

namespace reel::detail {

/// Whether it is below 0 whatever positive sizes its symbols stand for, as `-1` and `-n` are and `n - 1` is not.
bool is_negative(Dim size);
inline bool exceeds(Dim size, Dim limit) { return is_negative(limit - size); }

inline Shape resized(Shape shape, std::int64_t axis, Dim size) {
  shape[axis] = size;
  return shape;
}

/// Like `axis_of`, but a 0-d tensor is a ShapeError.
int existing_axis(const char* who, std::int64_t axis, const Tensor& x);

/// A view that runs backwards.
Tensor reversed(const Tensor& x, int axis);
/// A copy with `value` before and after.
Tensor padded(const Tensor& x, int axis, Dim before, Dim after, Scalar value);
/// 0, 1, 2... along one axis of `x`, shaped to broadcast against it.
Tensor positions_along(const Tensor& x, int axis);

/// The running maximum, with no gradient. It takes float32, float64 and int64.
Tensor running_max(const Tensor& x, int axis);

}  // namespace reel::detail
