// What losses and metrics have in common.
#pragma once

#include <reel/core/tensor.h>

namespace reel::detail {

/// An IndexError, which a GPU raises at the next read, unless each of a vector of int64 is from 0 to `count` - 1.
void check_classes(const char* who, const Tensor& classes, Dim count);

/// Weights whose shape starts `shape`, with axes of size 1 added so that they broadcast to it.
Tensor along_first_axes(const char* who, const Tensor& sample_weight, const Shape& shape);

}  // namespace reel::detail
