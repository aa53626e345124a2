#include "tests/ops/array.h"

#include <algorithm>
#include <cmath>

namespace reel::test {

std::int64_t Array::position(const Sizes& index) const {
  const std::size_t skipped = index.size() - shape.size();
  std::int64_t at = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    at = at * shape[axis] + (shape[axis] == 1 ? 0 : index[skipped + axis]);
  }
  return at;
}

std::int64_t count_of(const Sizes& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) count *= size;
  return count;
}

Sizes broadcast_sizes(const Sizes& a, const Sizes& b) {
  Sizes result = a.size() >= b.size() ? a : b;
  const Sizes& shorter = a.size() >= b.size() ? b : a;
  for (std::size_t i = 1; i <= shorter.size(); ++i) {
    if (result[result.size() - i] == 1) result[result.size() - i] = shorter[shorter.size() - i];
  }
  return result;
}

void each_index(const Sizes& shape, const std::function<void(const Sizes&)>& visit) {
  Sizes index(shape.size(), 0);
  for (std::int64_t left = count_of(shape); left > 0; --left) {
    visit(index);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) break;
      index[axis] = 0;
    }
  }
}

Array build(const Sizes& shape, const std::function<double(const Sizes&)>& element) {
  Array result{shape, {}};
  result.values.reserve(count_of(shape));
  each_index(shape, [&](const Sizes& index) { result.values.push_back(element(index)); });
  return result;
}

Array each_element(const Arrays& arrays, const std::function<double(const Values&)>& formula) {
  Sizes shape;
  for (const Array& array : arrays) shape = broadcast_sizes(shape, array.shape);
  Values operands(arrays.size());
  return build(shape, [&](const Sizes& index) {
    for (std::size_t i = 0; i < arrays.size(); ++i) operands[i] = arrays[i].at(index);
    return formula(operands);
  });
}

Array reduce(const Array& x, const Sizes& axes, bool keepdim, const std::function<double(const Values&)>& formula) {
  Array result;
  Sizes dropped;
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    const bool reduced = axes.empty() || std::ranges::count(axes, axis) + std::ranges::count(axes, axis - x.rank()) > 0;
    result.shape.push_back(reduced ? 1 : x.size(axis));
    if (!reduced) dropped.push_back(x.size(axis));
  }
  std::vector<Values> groups(count_of(result.shape));
  std::size_t next = 0;
  each_index(x.shape, [&](const Sizes& index) { groups[result.position(index)].push_back(x.values[next++]); });
  for (const Values& group : groups) result.values.push_back(formula(group));
  if (!keepdim) result.shape = dropped;
  return result;
}

FloatFormat format_of(DType dtype) {
  switch (dtype) {
    case float16: return {10, -14};
    case bfloat16: return {7, -126};
    case float32: return {23, -126};
    default: return {52, -1022};
  }
}

double stored_as(DType dtype, double value) {
  switch (dtype) {
    case bool_: return value != 0 ? 1 : 0;
    case uint8: return static_cast<std::uint8_t>(static_cast<std::int64_t>(value));
    case int8: return static_cast<std::int8_t>(static_cast<std::int64_t>(value));
    case int32: return static_cast<std::int32_t>(static_cast<std::int64_t>(value));
    case int64: return static_cast<double>(static_cast<std::int64_t>(value));
    case float32: return static_cast<float>(value);
    case float64: return value;
    default: break;
  }
  if (!std::isfinite(value) || value == 0) return value;
  const auto [fraction_bits, least_exponent] = format_of(dtype);
  const int unit = std::max(std::ilogb(value), least_exponent) - fraction_bits;
  const double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -unit)), unit);
  return std::abs(rounded) < std::ldexp(1.0, 2 - least_exponent) ? rounded : std::copysign(HUGE_VAL, value);
}

}  // namespace reel::test
