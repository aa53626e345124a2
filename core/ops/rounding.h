// Rounding to whole numbers, and division that rounds. Results keep the promoted dtype; bool is refused.
#pragma once

#include <reel/core/tensor.h>

namespace reel {

/// The gradient of each is 0.
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
/// Halves go to the even neighbour.
Tensor round(const Tensor& x);
Tensor trunc(const Tensor& x);

// In these, an integer that is divided by an element 0 gives 0. Dividing it by the number 0 is a ValueError.

/// The quotient, rounded down.
Tensor floor_divide(const Tensor& a, const Tensor& b);
Tensor floor_divide(const Tensor& a, Scalar b);
/// What `floor_divide` leaves. It has the sign of `b`, as in Python.
Tensor remainder(const Tensor& a, const Tensor& b);
Tensor remainder(const Tensor& a, Scalar b);
Tensor operator%(const Tensor& a, const Tensor& b);
Tensor operator%(const Tensor& a, Scalar b);
/// The remainder with the sign of `a`, as in C.
Tensor fmod(const Tensor& a, const Tensor& b);
Tensor fmod(const Tensor& a, Scalar b);

}  // namespace reel
