// A random chain of views, broadcasts, reductions and writes in place, run in reel and in the naive model side by side.
#pragma once

#include <reel/core/tensor.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tests/properties/naive.h"

namespace reel::test {

/// Its functions throw std::runtime_error where reel and the model differ.
class Chain {
 public:
  struct Loss {
    Tensor tensor;
    int term;
  };

  /// Makes the leaves, and a few tensors to start from.
  Chain(std::uint32_t seed, bool requires_grad);

  /// Takes one step, which the seed picks along with its operands. One that does not suit them is left out.
  void extend(std::uint32_t seed);
  /// Compares every tensor, and gives a number that depends on many of them.
  Loss finish();

  /// A number from -1 to 1.
  double real();

  std::vector<Tensor> leaves;  ///< Their elements are the calculation's inputs, in order.
  naive::Calculation calculation;
  /// Whether memory was written after an op had used it in a way that a gradient rule may need.
  bool has_overwritten_operand = false;
  std::set<std::string> cases;  ///< The kinds of case that it has met.
  std::string log;

 private:
  using Array = naive::Array;
  using Operation = naive::Calculation::Operation;
  using Sizes = naive::Sizes;

  struct Value {
    Tensor tensor;
    Array places;
    int buffer = 0;
    int depth = 0;  // of views on views
    bool is_reversed = false;
    bool is_detached = false;
  };

  std::int64_t below(std::int64_t count);
  bool one_in(std::int64_t count) { return below(count) == 0; }
  int axis_of(const Value& a);
  Sizes random_shape();
  Value random_values(const Sizes& shape, bool are_inputs);
  Value recent();
  Value partner(const Value& a, bool may_be_larger);

  Array terms_of(const Value& a);
  Array combined(Operation operation, const Array& a, const Array& b);
  Value stored(const Tensor& tensor, const Array& terms);
  Value viewed(const Value& a, const Tensor& tensor, const Array& places, const std::string& how);
  Value needed_later(const Value& a);
  void compare(const Value& a);

  Value slice_of(const Value& a, int axis, std::optional<std::int64_t> start, std::optional<std::int64_t> stop,
                 std::int64_t step);
  Value select_of(const Value& a, int axis);
  Value permutation_of(const Value& a);
  Value expansion_of(const Value& a);
  Value reshaping_of(const Value& a);
  Value view_of(const Value& a);
  void add_pieces_of(const Value& a);
  Value pointwise_of(const Value& a);
  Value reduction_of(const Value& a);
  void write_to(const Value& target);
  void write(const Value& target, const Array& places, const Array& terms, const std::function<void()>& action);

  std::uint64_t state_;
  bool requires_grad_;
  bool is_careless_ = false;  // it may overwrite what backward needs
  std::vector<int> memory_;   // the term at each place
  int buffers_ = 0;
  std::set<int> needed_buffers_;
  std::vector<Value> values_;
};

}  // namespace reel::test
