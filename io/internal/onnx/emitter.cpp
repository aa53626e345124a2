#include <reel/io/internal/onnx/emitter.h>

#include <reel/core/internal/fail.h>
#include <reel/core/ops/creation.h>

#include <algorithm>
#include <bit>
#include <cctype>

namespace reel::io::onnx {
namespace {

constexpr std::int64_t kOpset = 18;

Declaration declaration_of(const std::string& name, const Shape& shape, DType dtype) {
  Declaration declared{name, dtype, {}};
  for (const Dim size : shape) declared.shape.push_back(size.is_symbolic() ? Size{-1, to_string(size)} : Size{size});
  return declared;
}

}  // namespace

// Turns the text of a Dim, such as "2*n - ((n) / (3))", into nodes.
// NOLINTBEGIN(misc-no-recursion): as deep as its quotients
class Emitter::SizeReader {
 public:
  SizeReader(Emitter& out, std::string_view text) : out_(out), rest_(text) {}

  std::string sum() {
    std::string total = product();
    while (rest_.starts_with(" + ") || rest_.starts_with(" - ")) {
      const char* op = rest_[1] == '+' ? "Add" : "Sub";
      rest_.remove_prefix(3);
      total = out_.add(op, {total, product()});
    }
    return total;
  }

 private:
  std::string product() {
    std::string total = factor();
    while (take("*")) total = out_.add("Mul", {total, factor()});
    return total;
  }

  std::string factor() {
    if (take("((")) {
      const std::string dividend = sum();
      take(") / (");
      const std::string divisor = sum();
      take("))");
      // Div rounds towards zero, and a Dim down.
      return out_.add("Div", {out_.add("Sub", {dividend, out_.add("Mod", {dividend, divisor})}), divisor});
    }
    const std::string word(rest_.substr(0, rest_.find_first_of(" *)")));
    rest_.remove_prefix(word.size());
    const bool is_number = word[0] == '-' || std::isdigit(static_cast<unsigned char>(word[0])) != 0;
    return is_number ? out_.integers({std::stoll(word)}) : out_.symbol(word);
  }

  bool take(std::string_view token) {
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }

  Emitter& out_;
  std::string_view rest_;
};
// NOLINTEND(misc-no-recursion)

Emitter::Emitter(const std::vector<graph::Port>& inputs, const std::vector<graph::Port>& outputs) : inputs_(inputs) {
  model_.opset = kOpset;
  for (const graph::Port& port : inputs) {
    names_.insert(port.name);
    model_.inputs.push_back(declaration_of(port.name, port.shape, port.dtype));
  }
  for (const graph::Port& port : outputs) names_.insert(port.name);
}

std::string Emitter::fresh(const std::string& wanted) {
  std::string name = wanted;
  while (!names_.insert(name).second) name += message("_", names_.size());
  return name;
}

Names Emitter::add_several(const char* op, Names inputs, Attributes attributes, int outputs) {
  while (!inputs.empty() && inputs.back().empty()) inputs.pop_back();
  Names names(outputs);
  for (std::string& name : names) name = fresh(message(op, "_", model_.nodes.size()));
  model_.nodes.push_back({op, std::move(inputs), names, std::move(attributes)});
  return names;
}

std::string Emitter::add(const char* op, Names inputs, Attributes attributes) {
  return add_several(op, std::move(inputs), std::move(attributes), 1)[0];
}

std::string Emitter::refused(const std::string& reason) {
  std::string name = add("", {});
  model_.nodes.back().name = reason;
  return name;
}

Operand Emitter::constant(const Tensor& values, const std::string& name) {
  const std::string own = fresh(name.empty() ? message("constant_", model_.initializers.size()) : name);
  model_.initializers.set(own, values);
  return {own, values.shape(), values.dtype(), values.impl().is_number, values};
}

std::string Emitter::scalar(double value, DType dtype) {
  std::string& name = shared_[message(dtype, " ", std::bit_cast<std::int64_t>(value))];
  if (name.empty()) name = constant(tensor(value, {.dtype = dtype})).name;
  return name;
}

std::string Emitter::integers(const Integers& values) {
  std::string key = "list";
  for (const std::int64_t value : values) key += message(" ", value);
  std::string& name = shared_[key];
  if (name.empty()) name = constant(tensor(values)).name;
  return name;
}

std::string Emitter::symbol(const std::string& name) {
  std::string& known = shared_["symbol " + name];
  for (const graph::Port& port : inputs_) {
    const std::int64_t axis = std::ranges::find(port.shape, Dim(name)) - port.shape.begin();
    if (known.empty() && axis < port.shape.size())
      known = add("Shape", {port.name}, {{"start", axis}, {"end", axis + 1}});
  }
  return known;
}

std::string Emitter::sizes(const Shape& shape) {
  if (std::ranges::none_of(shape, &Dim::is_symbolic)) return integers({shape.begin(), shape.end()});
  std::string& name = shared_[to_string(shape)];
  if (!name.empty()) return name;
  if (shape.size() == 1) return name = SizeReader(*this, to_string(shape[0])).sum();
  Names parts;
  for (const Dim size : shape) parts.push_back(sizes({size}));
  return name = add("Concat", parts, {{"axis", 0}});
}

std::string Emitter::size(Dim value) {
  return value.is_symbolic() ? add("Squeeze", {sizes({value}), integers({0})}) : constant(tensor(value)).name;
}

std::string Emitter::cast(const Operand& x, DType dtype) {
  if (x.dtype == dtype || !x.defined()) return x.name;
  if (x.is_number && x.constant.defined()) return constant(x.constant.to(dtype)).name;
  return add("Cast", {x.name}, {{"to", code_of(dtype)}});
}

std::string Emitter::reshape(const std::string& x, const Shape& shape) {
  if (std::ranges::count(shape, Dim(0)) > 0 || std::ranges::count_if(shape, &Dim::is_symbolic) > 1)
    return add("Reshape", {x, sizes(shape)}, {{"allowzero", 1}});
  Shape inferred = shape;
  std::ranges::replace_if(inferred, &Dim::is_symbolic, Dim(-1));
  return add("Reshape", {x, sizes(inferred)});
}

std::string Emitter::expand(const std::string& x, const Shape& shape) {
  return shape.empty() ? x : add("Expand", {x, sizes(shape)});
}

void Emitter::add_output(const std::string& name, const Operand& value) {
  if (name != value.name && std::ranges::find(inputs_, name, &graph::Port::name) != inputs_.end())
    fail<ValueError>("'", name, "' names both an input and an output, and in ONNX a name has one value");
  model_.outputs.push_back(declaration_of(name, value.shape, value.dtype));
  results_.emplace_back(name, value.name);
}

Model Emitter::finish() {
  // A node's result takes the name of the first output that it is.
  std::map<std::string, std::string> renamed;
  std::set<std::string> needed;
  for (const auto& [name, value] : results_) {
    const bool is_source =
        model_.initializers.contains(value) || std::ranges::find(inputs_, value, &graph::Port::name) != inputs_.end();
    if (name != value && (is_source || !renamed.emplace(value, name).second)) {
      model_.nodes.push_back({"Identity", {value}, {name}});
      needed.insert(name);
    }
    needed.insert(value);
  }
  std::vector<Node> kept;
  std::string refusal;
  for (auto node = model_.nodes.rbegin(); node != model_.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](const std::string& name) { return needed.contains(name); })) continue;
    if (node->op.empty()) refusal = node->name;
    needed.insert(node->inputs.begin(), node->inputs.end());
    for (Names* names : {&node->inputs, &node->outputs}) {
      for (std::string& name : *names) {
        if (const auto found = renamed.find(name); found != renamed.end()) name = found->second;
      }
    }
    kept.push_back(std::move(*node));
  }
  if (!refusal.empty()) throw ValueError(refusal);
  model_.nodes.assign(kept.rbegin(), kept.rend());
  TensorDict initializers;
  for (const auto& [name, tensor] : model_.initializers) {
    if (needed.contains(name)) initializers.set(name, tensor);
  }
  model_.initializers = std::move(initializers);
  return std::move(model_);
}

}  // namespace reel::io::onnx
