// Builds the model that is exported.
#pragma once

#include <reel/graph/graph.h>
#include <reel/io/internal/onnx/model.h>

#include <map>
#include <set>

namespace reel::io::onnx {

/// A value of the model. An absent input has no name.
struct Operand {
  std::string name = {};
  Shape shape = {};
  DType dtype = float32;
  bool is_number = false;
  Tensor constant = {};

  bool defined() const { return !name.empty(); }
};

using Operands = std::vector<Operand>;
using Attributes = std::vector<Attribute>;

/// Nodes that no output needs are dropped at the end. Each function gives the name of what it has added.
class Emitter {
 public:
  Emitter(const std::vector<graph::Port>& inputs, const std::vector<graph::Port>& outputs);

  const std::vector<graph::Port>& inputs() const { return inputs_; }

  std::string add(const char* op, Names inputs, Attributes attributes = {});
  Names add_several(const char* op, Names inputs, Attributes attributes, int outputs);
  /// A value that cannot be exported. If an output needs it, `finish` gives the reason.
  std::string refused(const std::string& reason);

  Operand constant(const Tensor& values, const std::string& name = "");
  std::string scalar(double value, DType dtype);
  std::string integers(const Integers& values);
  /// An int64 vector. Symbols come from the shapes of the inputs.
  std::string sizes(const Shape& shape);
  /// An int64 with no axes.
  std::string size(Dim value);

  std::string cast(const Operand& x, DType dtype);
  std::string reshape(const std::string& x, const Shape& shape);
  std::string expand(const std::string& x, const Shape& shape);

  void add_output(const std::string& name, const Operand& value);
  /// A name like this one that nothing has yet.
  std::string fresh(const std::string& wanted);
  Model finish();

  /// For a result of `linear` with no activation, also once reshaped: its input, weight and bias.
  std::map<std::string, Operands> factors;
  /// How many decompositions are under way.
  int depth = 0;

 private:
  class SizeReader;

  std::string symbol(const std::string& name);

  std::vector<graph::Port> inputs_;
  Model model_;
  std::set<std::string> names_;
  std::map<std::string, std::string> shared_;  // small constants and sizes, by their text
  std::vector<std::pair<std::string, std::string>> results_;
};

}  // namespace reel::io::onnx
