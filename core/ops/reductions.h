// Reductions over one axis, several (`{0, 2}`) or, if none is given, all. `keepdim` leaves them with size 1.
#pragma once

#include <reel/core/tensor.h>

#include <cstdint>

namespace reel {

/// Integers and bools sum to int64. Long sums keep their accuracy along every axis.
Tensor sum(const Tensor& x, const Ints& axes = {}, bool keepdim = false);
/// Of floating-point tensors only. The mean of nothing is NaN.
Tensor mean(const Tensor& x, const Ints& axes = {}, bool keepdim = false);

/// Options of `var` and `stddev`.
struct VarianceOptions {
  /// Divides by the count less this: 1 for a sample's estimate, 0 for a population's variance.
  std::int64_t correction = 1;
  bool keepdim = false;
};
/// The variance; by default a sample's estimate.
Tensor var(const Tensor& x, const Ints& axes = {}, const VarianceOptions& options = {});
/// The standard deviation, which PyTorch calls `std`. Where it is 0, so is the gradient.
Tensor stddev(const Tensor& x, const Ints& axes = {}, const VarianceOptions& options = {});

/// Integers and bools give int64. The gradient is right at zeros too.
Tensor prod(const Tensor& x, const Ints& axes = {}, bool keepdim = false);
/// log(sum(exp(x))), without overflow.
Tensor logsumexp(const Tensor& x, const Ints& axes = {}, bool keepdim = false);
/// The vector norm of order `p`, which may be 0, negative or infinite. Where it is 0, so is the gradient.
Tensor norm(const Tensor& x, double p = 2, const Ints& axes = {}, bool keepdim = false);
/// `x` divided by its norm along an axis, or by `eps` if that is larger.
Tensor normalize(const Tensor& x, double p = 2, std::int64_t axis = 1, double eps = 1e-12);

/// NaN wins, and tied elements share the gradient evenly.
Tensor amax(const Tensor& x, const Ints& axes = {}, bool keepdim = false);
Tensor amin(const Tensor& x, const Ints& axes = {}, bool keepdim = false);
/// The largest or the smallest of all elements.
Tensor max(const Tensor& x);
Tensor min(const Tensor& x);

/// Elements that were picked along an axis, and their positions on it as int64.
struct ValuesAndIndices {
  Tensor values;
  Tensor indices;
};

/// Of tied elements, the first is chosen and gets all of the gradient.
ValuesAndIndices max(const Tensor& x, std::int64_t axis, bool keepdim = false);
ValuesAndIndices min(const Tensor& x, std::int64_t axis, bool keepdim = false);

/// The position of the first extreme; without an axis, in the flattened tensor.
Tensor argmax(const Tensor& x);
Tensor argmax(const Tensor& x, std::int64_t axis, bool keepdim = false);
Tensor argmin(const Tensor& x);
Tensor argmin(const Tensor& x, std::int64_t axis, bool keepdim = false);

/// Whether any element, or every one, is not zero.
Tensor any(const Tensor& x, const Ints& axes = {}, bool keepdim = false);
Tensor all(const Tensor& x, const Ints& axes = {}, bool keepdim = false);
/// How many elements are not zero, as int64.
Tensor count_nonzero(const Tensor& x, const Ints& axes = {}, bool keepdim = false);

/// Undoes broadcasting: sums over the axes along which `shape` would be expanded to `x`'s.
Tensor sum_to(const Tensor& x, const Shape& shape);

}  // namespace reel
