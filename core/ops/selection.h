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

/// The coordinates of the elements that are not zero, as int64 [count, ndim]. Waits for the device.
Tensor nonzero(const Tensor& x, SourceLine line = SourceLine::current());

}  // namespace reel
