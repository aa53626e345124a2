#pragma once

#include <reel/core/tensor.h>

#include <cstdint>
#include <initializer_list>
#include <vector>

namespace reel {

/// Joins tensors along an axis that they have.
Tensor cat(const std::vector<Tensor>& tensors, std::int64_t axis = 0);

/// Joins tensors of one shape along a new axis.
Tensor stack(const std::vector<Tensor>& tensors, std::int64_t axis = 0);

// These cut a tensor into views.

/// Pieces of one size, but for a shorter last one.
std::vector<Tensor> split(const Tensor& x, Dim size, std::int64_t axis = 0);
/// Pieces of these sizes, which add up to the axis's.
std::vector<Tensor> split(const Tensor& x, const std::vector<std::int64_t>& sizes, std::int64_t axis = 0);
std::vector<Tensor> split(const Tensor& x, std::initializer_list<Dim> sizes, std::int64_t axis = 0);
/// Pieces of the least size that makes no more than `count`. There may be fewer.
std::vector<Tensor> chunk(const Tensor& x, std::int64_t count, std::int64_t axis = 0);
/// Each slice along an axis, without it.
std::vector<Tensor> unbind(const Tensor& x, std::int64_t axis = 0);

}  // namespace reel
