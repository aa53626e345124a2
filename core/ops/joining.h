#pragma once

#include <reel/core/tensor.h>

#include <cstdint>
#include <vector>

namespace reel {

/// Joins tensors along an axis that they have.
Tensor cat(const std::vector<Tensor>& tensors, std::int64_t axis = 0);

/// Joins tensors of one shape along a new axis.
Tensor stack(const std::vector<Tensor>& tensors, std::int64_t axis = 0);

}  // namespace reel
