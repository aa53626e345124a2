#include "tests/properties/naive.h"

#include <algorithm>
#include <cmath>

namespace naive {
namespace {

Sizes position_of(std::int64_t index, const Sizes& shape) {
  Sizes position(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) position[axis] = index % shape[axis];
  return position;
}

// An axis of size 1 takes any position.
std::int64_t index_of(const Sizes& position, const Sizes& shape) {
  std::int64_t index = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) index = index * shape[axis] + position[axis];
  }
  return index;
}

long double result_of(Calculation::Operation operation, long double left, long double right) {
  switch (operation) {
    case Calculation::add: return left + right;
    case Calculation::subtract: return left - right;
    case Calculation::multiply: return left * right;
    case Calculation::divide: return left / right;
    case Calculation::tanh: return std::tanh(left);
    case Calculation::exp: return std::exp(left);
    default: return std::log(left);
  }
}

}  // namespace

std::int64_t count_of(const Sizes& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) count *= size;
  return count;
}

Array rearranged(const Array& a, const Sizes& shape, const std::function<void(Sizes&)>& source) {
  Array result{shape, std::vector<int>(count_of(shape))};
  for (std::int64_t i = 0; i < std::ssize(result.items); ++i) {
    Sizes position = position_of(i, shape);
    source(position);
    result.items[i] = a.items.at(index_of(position, a.shape));
  }
  return result;
}

Array taken(const Array& a, int axis, const Sizes& positions) {
  Sizes shape = a.shape;
  shape[axis] = std::ssize(positions);
  return rearranged(a, shape, [&](Sizes& at) { at[axis] = positions[at[axis]]; });
}

Array permuted(const Array& a, const Sizes& axes) {
  Sizes shape;
  for (const std::int64_t axis : axes) shape.push_back(a.shape[axis]);
  return rearranged(a, shape, [&](Sizes& at) {
    const Sizes own = at;
    for (std::size_t i = 0; i < axes.size(); ++i) at[axes[i]] = own[i];
  });
}

Array broadcast(const Array& a, const Sizes& shape) {
  if (a.shape == shape) return a;
  return rearranged(a, shape, [&](Sizes& at) { at.erase(at.begin(), at.end() - std::ssize(a.shape)); });
}

Sizes broadcast_shape(const Sizes& a, const Sizes& b) {
  if (a.size() < b.size()) return broadcast_shape(b, a);
  Sizes shape = a;
  for (std::size_t back = 1; back <= b.size(); ++back) {
    if (a[a.size() - back] == 1) shape[a.size() - back] = b[b.size() - back];
  }
  return shape;
}

Array reduced(const Array& a, const Sizes& axes, const std::function<int(const std::vector<int>&)>& combine) {
  Array result{a.shape, {}};
  for (const std::int64_t axis : axes) result.shape[axis] = 1;
  std::vector<std::vector<int>> groups(count_of(result.shape));
  for (std::int64_t i = 0; i < std::ssize(a.items); ++i)
    groups[index_of(position_of(i, a.shape), result.shape)].push_back(a.items[i]);
  for (const std::vector<int>& group : groups) result.items.push_back(combine(group));
  return result;
}

Sizes sliced(std::int64_t size, std::optional<std::int64_t> start, std::optional<std::int64_t> stop,
             std::int64_t step) {
  const auto from_front = [&](std::int64_t bound) { return bound < 0 ? bound + size : bound; };
  Sizes within;
  for (std::int64_t i = 0; i < size; ++i) {
    const std::int64_t at = step > 0 ? i : size - 1 - i;
    const auto has_reached = [&](std::int64_t bound) { return (at - from_front(bound)) * step >= 0; };
    if ((!start || has_reached(*start)) && !(stop && has_reached(*stop))) within.push_back(at);
  }
  Sizes positions;
  for (std::size_t i = 0; i < within.size(); i += std::abs(step)) positions.push_back(within[i]);
  return positions;
}

int Calculation::push(const Term& term) {
  terms_.push_back(term);
  return static_cast<int>(terms_.size()) - 1;
}

int Calculation::new_input(long double value) { return push({input, 0, 0, value}); }
int Calculation::new_constant(long double value) { return push({constant, 0, 0, value}); }

int Calculation::apply(Operation operation, int left, int right) {
  return push({operation, left, right, result_of(operation, value_of(left), value_of(right))});
}

long double Calculation::value_of(int term, const Numbers& moves) const {
  Numbers all(term + 1);
  long double* const values = all.data();
  const Term* const terms = terms_.data();
  for (int i = 0, inputs = 0; i <= term; ++i) {
    const Term& each = terms[i];
    if (each.operation < input) {
      values[i] = result_of(each.operation, values[each.left], values[each.right]);
    } else {
      values[i] = each.value + (each.operation == input ? moves[inputs++] : 0);
    }
  }
  return values[term];
}

}  // namespace naive
