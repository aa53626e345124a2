// What reel needs of an ONNX model, in plain types. Only model_file.cpp sees protobuf, whose headers are slow to
// compile.
#pragma once

#include <reel/core/tensor_dict.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace reel::io::onnx {

using Integers = std::vector<std::int64_t>;
using Names = std::vector<std::string>;
using Tensors = std::vector<Tensor>;

struct Attribute {
  std::string name;
  /// Empty for a kind that no op of ours takes, such as a subgraph.
  std::variant<std::monostate, std::int64_t, float, std::string, Integers, std::vector<float>, Names, Tensor> value;
};

struct Node {
  std::string op;  ///< With its domain in front, unless that is the standard one.
  Names inputs;    ///< An optional one that is left out has no name. So has such an output.
  Names outputs;
  std::vector<Attribute> attributes = {};
  std::string name = {};
};

/// A number, a name, or neither.
struct Size {
  std::int64_t number = -1;
  std::string name = {};
};

/// An input or an output. Only an output may lack its dtype.
struct Declaration {
  std::string name;
  std::optional<DType> dtype;
  std::vector<Size> shape;
};

struct Model {
  std::int64_t opset = 0;
  std::vector<Node> nodes;
  std::vector<Declaration> inputs;  ///< Without those that are initializers too.
  std::vector<Declaration> outputs;
  TensorDict initializers;
};

/// ONNX's number for a dtype, and back. One that reel lacks is a DTypeError that starts with `subject`.
std::int64_t code_of(DType dtype);
DType dtype_from(std::int64_t code, const std::string& subject);

/// `check` sees the model as soon as it has its opset and nodes, so that it can refuse it before any weight is read.
Model read_model(const std::string& path, const std::function<void(const Model&)>& check);
void write_model(const std::string& path, const Model& model, bool external_data);

}  // namespace reel::io::onnx
