// Sorting and what rests on it. Sorts are stable, NaN counts as the largest value, and -0 equals 0.
#pragma once

#include <reel/core/ops/reductions.h>

#include <cstdint>

namespace reel {

/// The elements in order along an axis, and where each came from.
ValuesAndIndices sort(const Tensor& x, std::int64_t axis = -1, bool descending = false);
/// Those positions alone.
Tensor argsort(const Tensor& x, std::int64_t axis = -1, bool descending = false);
/// The `k` largest elements along an axis, largest first; or the smallest, smallest first.
ValuesAndIndices topk(const Tensor& x, Dim k, std::int64_t axis = -1, bool largest = true);

/// The lower of the two middle elements if the count is even, and NaN if there is one. Ties share the gradient.
Tensor median(const Tensor& x);
ValuesAndIndices median(const Tensor& x, std::int64_t axis, bool keepdim = false);

/// Where each value would go in the last axis of `sorted`: before its equals, or with `right` after them.
/// `sorted` is a vector, or has the same leading axes as `values`.
Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool right = false);
/// Stops NumPy's `"left"`, which would be taken for true.
Tensor searchsorted(const Tensor& sorted, const Tensor& values, const char* side) = delete;

/// The distinct elements, as a rising vector. No NaN equals another. Waits for the device.
Tensor unique(const Tensor& x, SourceLine line = SourceLine::current());

/// What `unique_all` gives.
struct Unique {
  Tensor values;
  Tensor inverse;  ///< Of `x`'s shape: where each element is among the values.
  Tensor counts;
};
/// `unique`, with where and how often each value occurs.
Unique unique_all(const Tensor& x, SourceLine line = SourceLine::current());

}  // namespace reel
