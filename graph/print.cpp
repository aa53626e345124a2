// A graph as text, and for Graphviz.
#include <reel/core/internal/fail.h>
#include <reel/graph/internal/builder.h>
#include <reel/graph/internal/listing.h>

#include <map>
#include <ostream>

namespace reel::graph {
namespace {

using detail::Definition;
using detail::Listing;
using detail::Role;

// A name stays text, whatever characters it has.
std::string dot_string(const std::string& text) {
  std::string escaped = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      escaped += {'\\', c};
    } else if (c == '&') {
      escaped += "&amp;";
    } else if (c == '\n') {
      escaped += "\\n";
    } else {
      escaped += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    }
  }
  return escaped + '"';
}

class Drawing {
 public:
  explicit Drawing(const Definition& graph) : graph_(graph), listing_(graph.program, false) {}

  std::string draw() {
    const detail::Program& program = graph_.program;
    for (const int value : listing_.sources()) {
      const bool is_input = program.buffer_of(value).role == Role::argument;
      boxes_[value] = add_box(message(listing_.name(value), "\n", listing_.type(value)), is_input ? "oval" : "note");
    }
    const std::map<int, std::string> sources = boxes_;
    for (const detail::Node& node : program.nodes) add_node(node);
    std::size_t known = 0;
    for (const Port& port : graph_.outputs) {
      const std::string box =
          add_box(port.is_known ? message(port.name, "\n", port.dtype, " ", port.shape) : port.name, "oval");
      if (port.is_known) {
        add_arrow(program.results[known++], box);
      } else {
        for (const int input : program.arguments)
          text_ += message("  ", sources.at(input), " -> ", box, " [style=dashed];\n");
      }
    }
    return message("digraph reel {\n", text_, "}\n");
  }

 private:
  std::string add_box(const std::string& label, const char* shape) {
    std::string box = message("n", count_++);
    text_ += message("  ", box, " [shape=", shape, ", label=", dot_string(label), "];\n");
    return box;
  }

  void add_arrow(int value, const std::string& to) {
    if (value == detail::kAbsent) return;
    const std::string from = boxes_.contains(value) ? boxes_[value] : add_box(listing_.name(value), "plain");
    text_ += message("  ", from, " -> ", to, ";\n");
  }

  void add_node(const detail::Node& node) {
    std::string label = node.op->name + (node.into ? ", in place" : "");
    if (const std::string attributes = detail::attributes_of(node); !attributes.empty()) label += "\n" + attributes;
    for (const int value : node.outputs) label += "\n" + listing_.type(value);
    const std::string box = add_box(label, "box");
    for (const int value : node.inputs) add_arrow(value, box);
    if (node.into) {
      if (node.inputs.empty() || node.inputs[0] != node.outputs[0]) add_arrow(node.outputs[0], box);
      // Whatever reads that memory afterwards, through any view, comes after the write.
      const std::vector<detail::Value>& values = graph_.program.values;
      for (auto& [value, source] : boxes_) {
        if (values[value].buffer == values[node.outputs[0]].buffer) source = box;
      }
    }
    for (const int value : node.outputs) boxes_[value] = box;
  }

  const Definition& graph_;
  Listing listing_;
  std::map<int, std::string> boxes_;  // where each value comes from
  std::string text_;
  int count_ = 0;
};

}  // namespace

std::string to_string(const Port& port) {
  return port.is_known ? message(port.name, ": ", port.dtype, " ", port.shape) : port.name + ": deferred";
}

std::string to_string(const Graph& graph) {
  const Definition definition = graph.builder().definition();
  const detail::Program& program = definition.program;
  const Listing listing(program, false);
  std::string text = "graph {\n";
  for (const int value : listing.sources()) {
    text += message(program.buffer_of(value).role == Role::argument ? "  input " : "  constant ", listing.name(value),
                    ": ", listing.type(value), "\n");
  }
  for (const detail::Node& node : program.nodes) text += message("  ", listing.line(node), "\n");
  std::size_t known = 0;
  for (const Port& port : definition.outputs) {
    text += message("  output ", port, port.is_known ? " = " + listing.name(program.results[known++]) : "", "\n");
  }
  return text + "}";
}

std::string to_dot(const Graph& graph) { return Drawing(graph.builder().definition()).draw(); }

std::ostream& operator<<(std::ostream& out, const Port& port) { return out << to_string(port); }
std::ostream& operator<<(std::ostream& out, const Graph& graph) { return out << to_string(graph); }

}  // namespace reel::graph
