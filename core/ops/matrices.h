// Triangles and diagonals. A positive offset names a diagonal above the main one.
#pragma once

#include <reel/core/tensor.h>

#include <cstdint>

namespace reel {

/// Zeroes what lies above a diagonal of the last two axes.
Tensor tril(const Tensor& x, Dim offset = 0);
/// Zeroes what lies below it.
Tensor triu(const Tensor& x, Dim offset = 0);

/// A view in which two axes give way to a last one that runs along their diagonal.
Tensor diagonal(const Tensor& x, std::int64_t offset = 0, std::int64_t rows = 0, std::int64_t columns = 1);
/// Square matrices with the last axis of `x` on a diagonal.
Tensor diag_embed(const Tensor& x, std::int64_t offset = 0);
/// `diag_embed` of a vector, or a copy of a matrix's diagonal.
Tensor diag(const Tensor& x, std::int64_t offset = 0);
/// The sum of a matrix's diagonal.
Tensor trace(const Tensor& x);

/// `a[i] * b[j]`, of two vectors.
Tensor outer(const Tensor& a, const Tensor& b);

}  // namespace reel
