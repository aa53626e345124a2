// The plain arrays on which references compute. Nothing here runs an op of reel's.
#pragma once

#include <reel/core/dtype.h>

#include <cstdint>
#include <functional>
#include <vector>

namespace reel::test {

using Sizes = std::vector<std::int64_t>;
using Values = std::vector<double>;

/// Doubles in row-major order.
struct Array {
  Sizes shape;
  Values values;
  bool present = true;  ///< False for an optional input that is left out.

  std::int64_t rank() const { return static_cast<std::int64_t>(shape.size()); }
  std::int64_t size(std::int64_t axis) const { return shape[axis < 0 ? axis + rank() : axis]; }
  /// The index is matched from the right, and ignored along axes of size 1, as in broadcasting.
  std::int64_t position(const Sizes& index) const;
  double at(const Sizes& index) const { return values[position(index)]; }
};
using Arrays = std::vector<Array>;

std::int64_t count_of(const Sizes& shape);
Sizes broadcast_sizes(const Sizes& a, const Sizes& b);

/// Visits every index of a shape in row-major order.
void each_index(const Sizes& shape, const std::function<void(const Sizes&)>& visit);
/// The array whose element at each index is `element(index)`.
Array build(const Sizes& shape, const std::function<double(const Sizes&)>& element);
/// Broadcasts the arrays, and calls `formula` with one element of each.
Array each_element(const Arrays& arrays, const std::function<double(const Values&)>& formula);
/// Calls `formula` with the elements along `axes`, or along all axes if there are none.
Array reduce(const Array& x, const Sizes& axes, bool keepdim, const std::function<double(const Values&)>& formula);

/// The value that `dtype` would store: floats round to nearest even, and integers truncate and wrap.
double stored_as(DType dtype, double value);

struct FloatFormat {
  int fraction_bits;
  int least_exponent;  ///< Of a normal number.
};
FloatFormat format_of(DType dtype);

}  // namespace reel::test
