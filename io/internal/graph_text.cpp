#include <reel/io/internal/graph_text.h>

#include <reel/core/dispatch.h>
#include <reel/core/grad_mode.h>
#include <reel/core/internal/builtin.h>
#include <reel/graph/internal/builder.h>

#include <charconv>
#include <cmath>
#include <deque>
#include <nlohmann/json.hpp>

namespace reel::io::detail {
namespace {

using graph::detail::Buffer;
using graph::detail::Definition;
using graph::detail::kAbsent;
using graph::detail::Node;
using graph::detail::Role;
using Json = nlohmann::json;

Json json_of(Dim size) { return size.is_symbolic() ? Json(to_string(size)) : Json(size.code()); }

template <class T>
Json json_of(const PerAxis<T>& list) {
  Json items = Json::array();
  for (const T item : list) {
    if constexpr (std::is_same_v<T, Dim>) {
      items.push_back(json_of(item));
    } else {
      items.push_back(item);
    }
  }
  return items;
}

Json json_of(const Attr& attr) {
  switch (attr.kind()) {
    case Attr::Kind::integer: return json_of(attr.dim());
    case Attr::Kind::real: return std::isfinite(attr.real()) ? Json(attr.real()) : Json(std::to_string(attr.real()));
    case Attr::Kind::dtype: return to_string(attr.dtype());
    case Attr::Kind::device: return nullptr;  // always the session's
    case Attr::Kind::ints: return json_of(attr.ints());
    default: return json_of(attr.shape());
  }
}

class Writer {
 public:
  explicit Writer(const Definition& graph) : graph_(graph), numbers_(graph.program.values.size(), kAbsent) {}

  GraphText write() {
    const graph::detail::Program& program = graph_.program;
    for (std::size_t i = 0; i < graph_.inputs.size(); ++i) {
      const graph::Port& port = graph_.inputs[i];
      steps_.push_back({{"input", port.name}, {"dtype", to_string(port.dtype)}, {"shape", json_of(port.shape)}});
      numbers_[program.arguments[i]] = count_++;
    }
    for (const Node& node : program.nodes) add(node);
    for (std::size_t i = 0; i < graph_.outputs.size(); ++i) {
      const graph::Port& port = graph_.outputs[i];
      Json step = {{"output", port.name}, {"dtype", to_string(port.dtype)}, {"shape", json_of(port.shape)}};
      step["value"] = number_of(program.results[i]);
      steps_.push_back(std::move(step));
    }
    try {
      return {steps_.dump(), std::move(constants_)};
    } catch (const Json::type_error&) {
      fail<ValueError>("a name in the graph is not UTF-8");
    }
  }

 private:
  // A source is written when it is first needed.
  Json number_of(int value) {
    if (value == kAbsent) return nullptr;
    if (numbers_[value] != kAbsent) return numbers_[value];
    const Buffer& buffer = graph_.program.buffer_of(value);
    if (buffer.role == Role::size) {
      steps_.push_back({{"size", json_of(buffer.size)}, {"dtype", to_string(graph_.program.values[value].dtype)}});
    } else if (buffer.role == Role::generator) {
      steps_.push_back({{"generator", true}});
    } else {
      std::string key = buffer.name;
      while (key.empty() || constants_.contains(key)) key += message("%", count_);
      constants_.set(key, buffer.memory);
      steps_.push_back({{buffer.memory.impl().is_number ? "number" : "constant", key}});
    }
    return numbers_[value] = count_++;
  }

  void add(const Node& node) {
    if (node.is("fused")) fail<ValueError>("the op 'fused' belongs to plans, and cannot be stored");
    Json step = {{"op", node.op->name}, {"inputs", Json::array()}, {"attributes", Json::object()}};
    for (const int value : node.inputs) step["inputs"].push_back(number_of(value));
    for (int i = 0; i < node.attrs.list().size(); ++i)
      step["attributes"][node.op->attrs[i].name] = json_of(node.attrs[i]);
    if (node.into) {
      step["into"] = number_of(node.outputs[0]);
    } else {
      for (const int value : node.outputs) numbers_[value] = count_++;
    }
    steps_.push_back(std::move(step));
  }

  const Definition& graph_;
  Json steps_ = Json::array();
  TensorDict constants_;
  std::vector<int> numbers_;
  int count_ = 0;
};

std::int64_t integer_from(const Json& json) {
  if (!json.is_number_integer() || (json.is_number_unsigned() && json.get<std::uint64_t>() > INT64_MAX))
    fail<ValueError>("expected a 64-bit integer, but found a ", json.type_name());
  return json.get<std::int64_t>();
}

Dim dim_from(const Json& json) {
  if (!json.is_string()) return integer_from(json);
  return reel::detail::parse_dim(
      json.get<std::string>(), [](void*, const std::string& name) { return Dim(name); }, nullptr);
}

template <class T>
PerAxis<T> list_from(const Json& json, T (*read)(const Json&)) {
  PerAxis<T> list;
  for (const Json& item : json.get_ref<const Json::array_t&>()) list.push_back(read(item));
  return list;
}

double real_from(const Json& json) {
  if (!json.is_string()) return json.get<double>();
  const auto text = json.get<std::string>();
  double value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc())
    fail<ValueError>("expected a number, but found '", text, "'");
  return value;
}

DType dtype_from(const Json& json) {
  const auto name = json.get<std::string>();
  for (int i = 0; i <= static_cast<int>(float64); ++i) {
    if (to_string(static_cast<DType>(i)) == name) return static_cast<DType>(i);
  }
  fail<ValueError>("expected a dtype such as float32, but found '", name, "'");
}

// Brackets are cheap to write, and costly to hold.
void check_depth(const std::string& json) {
  constexpr int kDeepest = 4;
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < json.size(); ++i) {
    const char c = json[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > kDeepest)
      fail<ValueError>("the graph's text is nested more deeply than any step");
  }
}

// Builds the graph anew, so that every op checks its own call.
class Reader {
 public:
  explicit Reader(const TensorDict& constants) : constants_(constants) {}

  void read(const Json& step) {
    if (step.contains("op")) {
      apply_op(step);
    } else if (step.contains("input")) {
      values_.push_back(
          graph.input(step.at("input"), list_from(step.at("shape"), dim_from), dtype_from(step.at("dtype"))));
    } else if (step.contains("output")) {
      graph.output(step.at("output"), value(step.at("value")), list_from(step.at("shape"), dim_from),
                   dtype_from(step.at("dtype")));
    } else if (step.contains("constant")) {
      const std::string key = step.at("constant");
      values_.push_back(graph.builder().constant(constants_.at(key), key.starts_with('%') ? "" : key));
    } else if (step.contains("number")) {
      values_.push_back(constants_.at(step.at("number")).clone());
      if (values_.back().ndim() != 0) fail<ShapeError>("a number must have no axes, but is ", values_.back().shape());
      values_.back().impl().is_number = true;
    } else if (step.contains("size")) {
      values_.push_back(reel::detail::traced_size(dim_from(step.at("size")), dtype_from(step.at("dtype"))));
    } else if (step.contains("generator")) {
      values_.push_back(reel::detail::traced_generator());
    } else {
      fail<ValueError>("expected an input, constant, number, size, generator, op or output");
    }
  }

  graph::Graph graph;

 private:
  const Tensor& value(const Json& json) const {
    const std::int64_t number = integer_from(json);
    if (number < 0 || number >= std::ssize(values_))
      fail<ValueError>("expected one of the ", values_.size(), " values so far, but found number ", number);
    return values_[number];
  }

  void apply_op(const Json& step) {
    const std::string op_name = step.at("op");
    const Op& op = op_named(op_name);
    std::vector<Tensor> inputs;
    for (const Json& input : step.at("inputs").get_ref<const Json::array_t&>())
      inputs.push_back(input.is_null() ? Tensor() : value(input));
    const Json& stored = step.at("attributes");
    std::deque<Shape> shapes;
    std::deque<Strides> lists;
    std::vector<Attr> attrs;
    for (const auto& [name, kind] : op.attrs) {
      if (!stored.contains(name)) fail<ValueError>(op.name, ": expected the attribute '", name, "'");
      const Json& json = stored.at(name);
      switch (kind) {
        case Attr::Kind::integer: attrs.emplace_back(dim_from(json)); break;
        case Attr::Kind::real: attrs.emplace_back(real_from(json)); break;
        case Attr::Kind::dtype: attrs.emplace_back(dtype_from(json)); break;
        case Attr::Kind::device: attrs.emplace_back(Device(DeviceType::meta)); break;
        case Attr::Kind::ints: attrs.emplace_back(lists.emplace_back(list_from(json, integer_from))); break;
        case Attr::Kind::shape: attrs.emplace_back(shapes.emplace_back(list_from(json, dim_from)));
      }
    }
    if (stored.size() != attrs.size())
      fail<ValueError>(op.name, ": expected ", attrs.size(), " attributes, but found ", stored.size());
    if (step.contains("into")) {
      apply_into(value(step.at("into")), op, reel::detail::refs(inputs), attrs);
    } else {
      for (const Tensor& output : apply_all(op, reel::detail::refs(inputs), attrs)) values_.push_back(output);
    }
  }

  static const Op& op_named(const std::string& name) {
    try {
      if (name != "fused") return find_op(name);
    } catch (const ValueError&) {  // NOLINT(bugprone-empty-catch): said better below
    }
    fail<ValueError>("there is no op named '", name, "'; declare a custom op before loading, or use a newer reel");
  }

  const TensorDict& constants_;
  std::vector<Tensor> values_;
};

}  // namespace

GraphText write_graph_text(const graph::Graph& graph) {
  const Definition definition = graph.builder().definition();
  if (!definition.deferred.empty()) {
    fail<ValueError>("the output '", definition.deferred[0].outputs[0],
                     "' is deferred to a C++ function, which cannot be stored");
  }
  return Writer(definition).write();
}

graph::Graph read_graph_text(const GraphText& text) {
  const NoGrad no_grad;
  check_depth(text.json);
  const Json steps = Json::parse(text.json, nullptr, false);
  if (!steps.is_array()) fail<ValueError>("expected the graph's steps as a JSON list");
  Reader reader(text.constants);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    try {
      reader.read(steps[i]);
    } catch (const Json::exception& error) {
      fail<ValueError>("step ", i, " of the graph: ", error.what());
    } catch (const MemoryError&) {
      throw;
    } catch (const Error& error) {
      fail<ValueError>("step ", i, " of the graph: ", error.what());
    }
  }
  return std::move(reader.graph);
}

}  // namespace reel::io::detail
