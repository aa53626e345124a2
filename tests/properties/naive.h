// A model of tensors that uses nothing of reel's, and knows no strides. An array lists its items one by one, and each
// number is a term in one long scalar calculation, which can be run again from other inputs.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

namespace naive {

using Sizes = std::vector<std::int64_t>;
using Numbers = std::vector<long double>;

/// Items in row-major order. They are terms, or the places in memory that hold terms.
struct Array {
  Sizes shape;
  std::vector<int> items;
};

std::int64_t count_of(const Sizes& shape);

/// An array of `shape`, in which each item comes from the position of `a` that `source` turns its own into.
Array rearranged(const Array& a, const Sizes& shape, const std::function<void(Sizes&)>& source);
Array taken(const Array& a, int axis, const Sizes& positions);
Array permuted(const Array& a, const Sizes& axes);
Array broadcast(const Array& a, const Sizes& shape);
Sizes broadcast_shape(const Sizes& a, const Sizes& b);
/// Combines the items that differ only along the axes, which keep a size of 1.
Array reduced(const Array& a, const Sizes& axes, const std::function<int(const std::vector<int>&)>& combine);
/// Python's `range(size)[start:stop:step]`.
Sizes sliced(std::int64_t size, std::optional<std::int64_t> start, std::optional<std::int64_t> stop, std::int64_t step);

class Calculation {
 public:
  enum Operation : std::uint8_t { add, subtract, multiply, divide, tanh, exp, log, input, constant };

  /// These return a new term. `apply` takes the same term twice for an operation on one.
  int new_input(long double value);
  int new_constant(long double value);
  int apply(Operation operation, int left, int right);

  long double value_of(int term) const { return terms_[term].value; }
  /// The same, had each input been moved by so much.
  long double value_of(int term, const Numbers& moves) const;

 private:
  struct Term {
    Operation operation;
    int left;
    int right;
    long double value;
  };

  int push(const Term& term);

  std::vector<Term> terms_;
};

}  // namespace naive
