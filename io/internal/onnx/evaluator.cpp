// Exporters compute shapes with ordinary ops, as in Shape, Gather, Concat, Reshape. While tracing, each node whose
// inputs are small and known therefore also runs on the CPU, where a symbolic size is an integer that holds its code.
#include <reel/io/internal/onnx/evaluator.h>

#include <reel/core/internal/trace.h>
#include <reel/io/internal/input_file.h>
#include <reel/io/internal/onnx/use.h>

#include <algorithm>
#include <set>
#include <unordered_map>

namespace reel::io::onnx {
namespace {

using Values = std::vector<Value>;

constexpr std::int64_t kMostKnown = 256;         // elements
constexpr std::int64_t kMostWorkedOn = 1 << 14;  // elements of any tensor on the way to those
constexpr std::size_t kLongestSizeText = 200;    // repeated products of sums would grow without end

// An empty tensor counts by its other axes, since a rule may make something of their length.
bool is_within(const Shape& shape, std::int64_t elements) {
  for (const Dim size : shape) {
    if (size.is_symbolic()) return false;
    elements /= std::max<std::int64_t>(size, 1);
  }
  return elements > 0;
}

bool is_small(const Tensor& x) { return is_within(x.shape(), kMostKnown); }

// Small results can come by way of huge tensors, as with a padding and a stride of a billion.
// Known inputs are constants or sizes, so the walk ends there.
bool are_cheap(const Tensors& results) {
  std::set<const reel::detail::TraceNode*> seen;
  std::vector<reel::detail::TraceOperand> pending;
  for (const Tensor& result : results) {
    if (!result.defined() || !is_small(result)) return false;
    pending.push_back(reel::detail::operand_of(result));
  }
  while (!pending.empty()) {
    const reel::detail::TraceOperand operand = std::move(pending.back());
    pending.pop_back();
    for (const auto* node : {operand.producer.get(), operand.last_write.get()}) {
      if (node == nullptr || !seen.insert(node).second) continue;
      for (const auto& output : node->outputs) {
        if (!is_within(output.shape, kMostWorkedOn)) return false;
      }
      pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
    }
  }
  return true;
}

bool involves_symbols(const Value& value) {
  return value.is_symbolic || (value.tensor.defined() && std::ranges::any_of(value.tensor.shape(), &Dim::is_symbolic));
}

bool is_one_of(const std::string& op, std::initializer_list<std::string_view> ops) {
  return std::ranges::find(ops, op) != ops.end();
}

// Whether the op only moves the elements of this input, and so can move codes as well.
bool only_moves(const std::string& op, std::size_t input) {
  if (op == "Concat" || op == "Where") return op == "Concat" || input > 0;
  return input == 0 && is_one_of(op, {"Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze",
                                      "Tile", "Transpose", "Unsqueeze"});
}

// Nothing if the result depends on what the symbols stand for.
std::optional<Dim> combined_sizes(const std::string& op, Dim a, Dim b, bool truncates) {
  const bool a_is_less = is_at_most(a + 1, b);
  const bool b_is_less = is_at_most(b + 1, a);
  if (op == "Add") return a + b;
  if (op == "Sub") return a - b;
  if (op == "Mul") return a * b;
  if ((op == "Div" || op == "Mod") && b != 0) {
    const bool rounds_down = !truncates || a / b * b == a || (is_at_most(0, a) && is_at_most(0, b));
    if (rounds_down) return op == "Div" ? a / b : a - a / b * b;
  }
  if ((op == "Max" || op == "Min") && (is_at_most(a, b) || is_at_most(b, a)))
    return is_at_most(a, b) == (op == "Max") ? b : a;
  if (op == "Equal" && (a == b || a_is_less || b_is_less)) return Dim(a == b);
  if (op == "Less" && (a_is_less || is_at_most(b, a))) return Dim(a_is_less);
  if (op == "Greater" && (b_is_less || is_at_most(a, b))) return Dim(b_is_less);
  return std::nullopt;
}

class Evaluator {
 public:
  Evaluator(const Model& model, Device device) : model_(model), device_(device) {}

  TensorDict run(const TensorDict& inputs) {
    for (const auto& [name, tensor] : inputs) values_[name].tensor = tensor;
    std::unordered_map<std::string_view, const Node*> last_users;
    for (const Node& node : model_.nodes) {
      for (const std::string& name : node.inputs) last_users[name] = &node;
    }
    for (const Declaration& output : model_.outputs) last_users[output.name] = nullptr;
    for (const Node& node : model_.nodes) {
      run(node);
      for (const std::string& name : node.inputs) {
        if (last_users[name] == &node) values_.erase(name);
      }
    }
    TensorDict outputs;
    for (const Declaration& declared : model_.outputs) {
      const Tensor output = value_of(declared.name).tensor;
      if (output.dtype() != declared.dtype.value_or(output.dtype()))
        fail<DTypeError>("the output ", excerpt(declared.name), " is declared as ", *declared.dtype, ", but is ",
                         output.dtype());
      outputs.set(declared.name, output);
    }
    return outputs;
  }

 private:
  Value value_of(const std::string& name) {
    if (name.empty()) return {};
    const auto [entry, is_new] = values_.try_emplace(name);
    if (is_new) entry->second = constant(model_.initializers.at(name), name);
    return entry->second;
  }

  Value constant(const Tensor& values, const std::string& name = "") const {
    if (!device_.is_meta()) return {values.to(device_)};
    const Value value{values.to(device_), is_small(values) ? values : Tensor()};
    reel::detail::operand_of(value.tensor).producer->name = name;
    return value;
  }

  Value sizes(const Tensor& codes, DType dtype) const {
    if (!device_.is_meta()) return constant(codes);
    const std::vector<Dim> all = dims_of({.known = codes, .is_symbolic = true});
    if (std::ranges::none_of(all, &Dim::is_symbolic)) return constant(codes.to(dtype));
    Tensors elements;
    elements.reserve(all.size());
    for (const Dim size : all) elements.push_back(zeros({1}, {.dtype = int64, .device = device_}) + size);
    return {cat(elements).reshape(codes.shape()).to(dtype), codes, true};
  }

  void run(const Node& node) {
    Values inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& name : node.inputs) inputs.push_back(value_of(name));
    try {
      const Values outputs = outputs_of(node, inputs);
      for (std::size_t i = 0; i < outputs.size(); ++i) values_[node.outputs[i]] = outputs[i];
    } catch (Error& error) {
      error.add_context(message("in the ONNX node ", label_of(node)));
      // Sizes that differ as symbols may be equal, or 1, when the graph runs.
      const bool is_about_sizes = dynamic_cast<ShapeError*>(&error) != nullptr;
      if (is_about_sizes && std::ranges::any_of(inputs, involves_symbols)) throw NoDataError(error.what());
      throw;
    }
  }

  Tensors apply_rule(const Node& node, const Values& inputs, Device device) const {
    const Use use(node, model_.opset, inputs, device);
    const Rule::Body& body = rule_for(node.op)->body;
    Tensors outputs = body.one != nullptr ? Tensors{body.one(use)} : body.all(use);
    outputs.resize(node.outputs.size());
    return outputs;
  }

  Values outputs_of(const Node& node, const Values& inputs) const {
    const Tensors results = apply_rule(node, inputs, device_);
    if (node.op == "Constant") return {constant(results[0])};
    if (node.op == "Shape" || node.op == "Size") return {sizes(results[0], int64)};
    const auto is_known = [](const Value& input) { return input.known.defined() || !input.tensor.defined(); };
    Values outputs;
    if (device_.is_meta() && std::ranges::all_of(inputs, is_known) && are_cheap(results))
      outputs = folded(node, inputs, results);
    for (std::size_t i = outputs.size(); i < results.size(); ++i) outputs.push_back({results[i]});
    return outputs;
  }

  // None if they cannot be known yet.
  Values folded(const Node& node, Values inputs, const Tensors& traced) const {
    const bool has_codes = std::ranges::any_of(inputs, &Value::is_symbolic);
    for (std::size_t i = 0; i < inputs.size() && has_codes; ++i) {
      if (inputs[i].is_symbolic && !only_moves(node.op, i)) return computed_sizes(node, inputs, traced[0]);
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      Value& input = inputs[i];
      const bool as_codes = has_codes && only_moves(node.op, i);
      input.tensor = as_codes ? codes_of(dims_of(input)).reshape(input.known.shape()) : input.known;
    }
    Values outputs;
    for (const Tensor& result : apply_rule(node, inputs, Device()))
      outputs.push_back(has_codes ? sizes(result, traced[outputs.size()].dtype()) : constant(result));
    return outputs;
  }

  Values computed_sizes(const Node& node, const Values& inputs, const Tensor& traced) const {
    if (traced.dtype() != int64 && traced.dtype() != int32 && (traced.dtype() != bool_ || inputs.size() != 2))
      return {};
    const auto elements = [&](const Value& input) {
      return dims_of({.known = input.known.expand(traced.shape()), .is_symbolic = input.is_symbolic});
    };
    std::vector<Dim> results;
    if (node.op == "Cast" || node.op == "Neg") {
      for (const Dim size : elements(inputs[0])) results.push_back(node.op == "Neg" ? 0 - size : size);
    } else if (node.op == "ReduceProd" && traced.numel() == 1 && inputs[0].known.numel() <= kMaxRank) {
      results = {numel(dims_of(inputs[0]))};
    } else if (inputs.size() == 2 &&
               is_one_of(node.op, {"Add", "Sub", "Mul", "Div", "Mod", "Max", "Min", "Equal", "Less", "Greater"})) {
      const bool truncates = node.op == "Div" || Use(node, model_.opset, {}, device_).flag("fmod");
      const std::vector<Dim> right = elements(inputs[1]);
      for (const Dim left : elements(inputs[0])) {
        const std::optional<Dim> result = combined_sizes(node.op, left, right[results.size()], truncates);
        if (!result || to_string(*result).size() > kLongestSizeText) return {};
        results.push_back(*result);
      }
    } else {
      return {};
    }
    return {sizes(codes_of(results).reshape(traced.shape()), traced.dtype())};
  }

  const Model& model_;
  Device device_;
  std::unordered_map<std::string, Value> values_;
};

}  // namespace

TensorDict evaluate(const Model& model, const TensorDict& inputs, Device device) {
  return Evaluator(model, device).run(inputs);
}

}  // namespace reel::io::onnx
