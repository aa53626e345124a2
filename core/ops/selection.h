// Picking elements by position. A negative position counts from the end, and one out of range is an IndexError.
#pragma once

#include <reel/core/tensor.h>

#include <cstdint>
#include <vector>

namespace reel {

/// The slices of `x` along `axis` at a vector of positions.
Tensor index_select(const Tensor& x, std::int64_t axis, const Tensor& positions);

/// For axis 1, `out[i][j] = x[i][positions[i][j]]`, and likewise for the others.
Tensor gather(const Tensor& x, std::int64_t axis, const Tensor& positions);

/// A copy of `x` with `values` at `positions`, which index its leading axes. Where a position repeats, the last
/// value wins, or with `accumulate` all are added.
Tensor index_put(const Tensor& x, const std::vector<Tensor>& positions, const Tensor& values, bool accumulate = false);

/// The reverse of `gather`: a copy of `x` with `out[i][positions[i][j]] = values[i][j]` for axis 1, and likewise for
/// the others. Where a position repeats, the last value wins.
Tensor scatter(const Tensor& x, std::int64_t axis, const Tensor& positions, const Tensor& values);
Tensor scatter(const Tensor& x, std::int64_t axis, const Tensor& positions, Scalar value);
/// The same, but all values are added, in an order that is the same on every device.
Tensor scatter_add(const Tensor& x, std::int64_t axis, const Tensor& positions, const Tensor& values);
/// A copy of `x` with the slices of `values` along `axis` added at a vector of positions.
Tensor index_add(const Tensor& x, std::int64_t axis, const Tensor& positions, const Tensor& values);

/// A copy of `x`, in its dtype, with `value` where the bool `mask` holds. The two broadcast.
Tensor masked_fill(const Tensor& x, const Tensor& mask, Scalar value);
/// The elements where the bool `mask` holds, as a vector. The two broadcast. Waits for the device.
Tensor masked_select(const Tensor& x, const Tensor& mask, SourceLine line = SourceLine::current());

/// int64 with a new last axis, on which each label has its 1. A negative label is an IndexError too.
Tensor one_hot(const Tensor& labels, Dim classes);

/// The coordinates of the elements that are not zero, as int64 [count, ndim]. Waits for the device.
Tensor nonzero(const Tensor& x, SourceLine line = SourceLine::current());

}  // namespace reel
