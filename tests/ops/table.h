// The op table. Each row says what one function should compute, and every suite in suites.cpp runs every row.
// To add a row, copy a neighbour in one of the rows_*.cpp files.
#pragma once

#include <reel/core/core.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <typeinfo>
#include <vector>

#include "tests/ops/array.h"

namespace reel::test {

using Tensors = std::vector<Tensor>;
using Words = std::vector<std::string>;
/// A sample's plain arguments, such as axes and strides. Each row gives them its own meaning.
using Params = std::vector<std::int64_t>;

/// The dtype of an input or a result, given the dtype under test.
using DTypeRule = DType (*)(DType);
constexpr DType same_dtype(DType dtype) { return dtype; }
constexpr DType integers_to_float(DType dtype) { return is_floating(dtype) ? dtype : float32; }
constexpr DType integers_to_int64(DType dtype) { return is_floating(dtype) ? dtype : int64; }
constexpr DType bool_to_int64(DType dtype) { return dtype == bool_ ? int64 : dtype; }
constexpr DType halves_to_float32(DType dtype) { return is_half(dtype) ? float32 : dtype; }
template <DType kDType>
constexpr DType always(DType /*dtype*/) {
  return kDType;
}

/// Which dtypes a row takes. It must refuse the others with a DTypeError.
using DTypeFilter = bool (*)(DType);
constexpr bool any_dtype(DType /*dtype*/) { return true; }
constexpr bool is_number(DType dtype) { return dtype != bool_; }
constexpr bool is_bool(DType dtype) { return dtype == bool_; }

/// How to draw one input.
struct Arg {
  Sizes shape;
  double low = -1;  // not centred on zero, so that a long sum shows a lost element
  double high = 2;
  double step = 0;
  double share_of_zeros = 0;
  Values listed = {};
  DTypeRule dtype = same_dtype;
  bool present = true;
  bool spans_all_magnitudes = false;
  bool has_gradient = true;
  bool is_written = false;
  bool is_smooth = true;

  /// Uniform in a range; with a step, only `from + k * step`.
  Arg over(double from, double to, double in_steps_of = 0) const;
  /// Few distinct values, so that ties and zeros occur and finite differences do not apply.
  Arg tied() const;
  /// Drawn from these values only. Likewise.
  Arg among(const Values& values) const;
  /// Of either sign and any exponent that the dtype has.
  Arg any_magnitude() const;
  Arg mostly_zero() const;
  Arg as(DTypeRule rule) const;
  /// Gets no gradient.
  Arg constant() const;
  /// The function overwrites it.
  Arg written() const;
};

Arg in(const Sizes& shape);
/// Exactly these values, in row-major order.
Arg exactly(const Sizes& shape, const Values& values);
/// Integers from `low` up to but not including `high`.
Arg positions(const Sizes& shape, std::int64_t low, std::int64_t high);
Arg mask(const Sizes& shape);
Arg absent();

struct Sample {
  std::vector<Arg> args;
  Params params;
};

struct BadSample {
  Sample sample;
  const std::type_info* error;
  Words words;
};

using Function = std::function<Tensor(const Tensors&, const Params&)>;
using Reference = std::function<Array(const Arrays&, const Params&)>;

/// An element may be off by `epsilons * epsilon * (|wanted| + floor)`, with the epsilon of the result's dtype, and no
/// more than `half_epsilons` for a half-precision one. Unless `by_element`, the floor rises to the largest result.
struct Accuracy {
  double epsilons = 8;
  double floor = 1;
  double half_epsilons = 1;
  bool by_element = false;
  double underflow = 0;  ///< A further error allowed, in units of the least normal number.
};
inline constexpr Accuracy kExact = {.epsilons = 0, .floor = 0, .half_epsilons = 0, .by_element = true};

struct Row {
  std::string name;
  Function function;
  Reference reference;
  Words ops = {};
  std::vector<Sample> samples = {};
  std::vector<Sample> extreme_samples = {};
  std::vector<BadSample> bad_samples = {};
  DTypeFilter takes = any_dtype;
  DTypeRule result_dtype = same_dtype;
  Accuracy accuracy = {};
  bool is_differentiable = true;
  bool needs_values = false;
  bool runs_on_host = false;  ///< So that `capture` refuses it on a GPU.

  /// The ops of the catalogue that the row's forward or backward runs. By default, the one that the first word of
  /// its name names, if any.
  Row& covers(const Words& names);
  Row& on(DTypeFilter filter);
  Row& gives(DTypeRule rule);
  Row& within(const Accuracy& bound);
  Row& without_gradient();
  /// The result's shape depends on the values, so that the meta device must refuse it.
  Row& shaped_by_values();

  Row& sample(const std::vector<Arg>& args, const Params& params = {});
  /// NaN, infinities and the like. Only values are checked, and only in floating-point dtypes.
  Row& extreme(const std::vector<Arg>& args, const Params& params = {});
  template <class ErrorType>
  Row& refuses(const std::vector<Arg>& args, const Params& params, const Words& words) {
    bad_samples.push_back({{args, params}, &typeid(ErrorType), words});
    return *this;
  }
};

struct Table {
  std::deque<Row> rows;

  Row& add(const std::string& name, Function function, Reference reference);
};

const Table& op_table();

void add_pointwise_rows(Table& table);
void add_reduction_rows(Table& table);
void add_shaping_rows(Table& table);
void add_arranging_rows(Table& table);
void add_ordering_rows(Table& table);
void add_algebra_rows(Table& table);
void add_creation_rows(Table& table);
void add_product_rows(Table& table);
void add_network_rows(Table& table);
void add_loss_rows(Table& table);
void add_fused_rows(Table& table);
void add_layer_rows(Table& table);
void add_sequence_rows(Table& table);
void add_quantized_rows(Table& table);

// For rows' lambdas.
using X = const Tensors&;
using A = const Arrays&;
using P = const Params&;

inline constexpr double kNaN = __builtin_nan("");
inline constexpr double kInf = __builtin_inf();

/// The params from `first` on.
Params from(const Params& params, std::size_t first);

}  // namespace reel::test
