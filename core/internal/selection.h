// The two primitives behind all indexing by tensors. In both, the positions index the leading axes.
#pragma once

#include <reel/core/tensor.h>

#include <vector>

namespace reel::detail {

/// The positions as int64 views of one shape, on `device`.
std::vector<Tensor> broadcast_positions(const char* who, const std::vector<Tensor>& positions, Device device);

/// The result has the positions' shape, followed by the rest of `x`'s.
Tensor take(const Tensor& x, const std::vector<Tensor>& positions);

/// Writes values of the shape that `take` gives.
void put_into(const Tensor& x, const std::vector<Tensor>& positions, const Tensor& values);

}  // namespace reel::detail
