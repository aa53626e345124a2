// How an ONNX op becomes reel's: a rule, which sees one use of the op and calls public functions.
// The same rule traces a graph on meta, folds constants on the CPU, and runs in a deferred graph.
#pragma once

#include <reel/core/internal/axes.h>
#include <reel/core/internal/builtin.h>
#include <reel/io/internal/onnx/model.h>

#include <string_view>

namespace reel::io::onnx {

/// What a name of the model stands for.
struct Value {
  Tensor tensor = {};
  /// While tracing, the values of a small tensor that depends only on constants and on shapes.
  Tensor known = {};
  /// Then `known` is int64, and holds the codes of dims.
  bool is_symbolic = false;
};

Tensor codes_of(const std::vector<Dim>& sizes);
/// The known integers of a value.
std::vector<Dim> dims_of(const Value& value);

/// Whether `a <= b` whatever sizes the symbols stand for.
bool is_at_most(Dim a, Dim b);

/// Reading an input that has no values yet is a NoDataError, which defers the graph. So is using a symbol as a number.
class Use {
 public:
  Use(const Node& node, std::int64_t opset, std::vector<Value> inputs, Device device);

  std::int64_t opset() const { return opset_; }
  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(node_.outputs.size()); }
  bool wants(int output) const { return output < output_count() && !node_.outputs[output].empty(); }
  /// For a new tensor.
  TensorOptions options(DType dtype = int64) const { return {.dtype = dtype, .device = device_}; }

  /// Undefined if it is left out.
  Tensor operator[](int input) const { return input < input_count() ? inputs_[input].tensor : Tensor(); }
  Tensors inputs() const;
  /// The integers of an input; none if it is left out.
  std::vector<Dim> dims(int input) const;
  /// The same for a list that older opsets have as an attribute.
  std::vector<Dim> dims(int input, const char* attribute) const;
  /// The one element of an input.
  Dim dim(int input) const;
  double number(int input) const;

  bool has(const char* attribute) const { return find(attribute) != nullptr; }
  /// A required attribute.
  template <class T>
  const T& get(const char* attribute) const {
    const Attribute* found = find(attribute);
    const T* value = found != nullptr ? std::get_if<T>(&found->value) : nullptr;
    if (value == nullptr) refuse_attribute(attribute);
    return *value;
  }
  std::int64_t integer(const char* attribute, std::int64_t otherwise) const;
  bool flag(const char* attribute, bool otherwise = false) const { return integer(attribute, otherwise ? 1 : 0) != 0; }
  double real(const char* attribute, double otherwise) const;
  std::string text(const char* attribute, const char* otherwise) const;
  /// The attribute `axis`, counted from the front of the first input.
  int axis(std::int64_t otherwise) const;

 private:
  const Attribute* find(const char* attribute) const;
  [[noreturn]] void refuse_attribute(const char* attribute) const;
  Tensor values_of(int input) const;

  const Node& node_;
  std::int64_t opset_;
  std::vector<Value> inputs_;
  Device device_;
};

inline constexpr int kAnyNumber = INT32_MAX;

struct Rule {
  struct Body {
    Body(Tensor (*one_output)(const Use&)) : one(one_output) {}
    Body(Tensors (*all_outputs)(const Use&), int most) : all(all_outputs), most_outputs(most) {}

    Tensor (*one)(const Use&) = nullptr;
    Tensors (*all)(const Use&) = nullptr;
    int most_outputs = 1;
  };

  std::string_view op;
  int since;  ///< The first opset whose meaning the rule has.
  int least_inputs;
  int most_inputs;
  /// All that it handles, with the values that it does if not all: "axis mode=edge|wrap".
  std::string_view attributes;
  Body body;
};

std::vector<Rule> arithmetic_rules();
std::vector<Rule> layer_rules();
std::vector<Rule> recurrent_rules();
std::vector<Rule> shaping_rules();
std::vector<Rule> window_rules();

/// Null for an op that has none.
const Rule* rule_for(const std::string& op);

/// In the dtype that sums are kept in.
inline Tensor wide(const Tensor& x) { return reel::detail::at_least_float32(x); }

/// The sizes of the axes from `first` up to `last`.
Shape part_of(const Shape& shape, int first, int last);
/// The shape with these sizes in place of one axis.
Shape spliced(const Shape& shape, int axis, const Shape& sizes);

}  // namespace reel::io::onnx
