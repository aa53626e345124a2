// Integers as int64 on `device`, once their range is checked there. One outside it is an IndexError that names it.
#pragma once

#include <reel/core/tensor.h>

namespace reel::detail {

/// From 0 to size - 1. Unlike a position, such an index never counts from the end.
Tensor checked_indices(const char* who, const Tensor& indices, Dim size, Device device);

/// From 0 to `steps`.
Tensor checked_lengths(const char* who, const Tensor& lengths, Dim steps, Device device);

}  // namespace reel::detail
