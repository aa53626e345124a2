// What is refused at load, also in a graph that is deferred and whose rules have therefore not all run.
#include <reel/io/internal/input_file.h>
#include <reel/io/internal/onnx/evaluator.h>
#include <reel/io/internal/onnx/use.h>

#include <algorithm>
#include <set>

namespace reel::io::onnx {
namespace {

constexpr std::int64_t kNewestOpset = 29;

std::vector<std::string_view> words_of(std::string_view text, char separator) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    words.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(words.back().size() + 1, text.size()));
  }
  return words;
}

Names choices_in(const Attribute& attribute) {
  if (const auto* integer = std::get_if<std::int64_t>(&attribute.value)) return {message(*integer)};
  if (const auto* text = std::get_if<std::string>(&attribute.value)) return {*text};
  const auto* texts = std::get_if<Names>(&attribute.value);
  return texts != nullptr ? *texts : Names{"?"};
}

void check_attribute(const Node& node, const Rule& rule, const Attribute& attribute) {
  const auto refuse = [&](const std::string& reason) {
    fail<ValueError>("the attribute ", excerpt(attribute.name), " of ", label_of(node), reason);
  };
  if (std::ranges::count(node.attributes, attribute.name, &Attribute::name) > 1) refuse(" is there twice");
  for (const std::string_view entry : words_of(rule.attributes, ' ')) {
    const std::vector<std::string_view> sides = words_of(entry, '=');
    if (sides[0] != attribute.name || attribute.value.index() == 0) continue;
    if (const auto* code = std::get_if<std::int64_t>(&attribute.value); code != nullptr && attribute.name == "to")
      dtype_from(*code, message("the result of ", label_of(node)));
    if (sides.size() == 1) return;
    for (const std::string& choice : choices_in(attribute)) {
      if (std::ranges::count(words_of(sides[1], '|'), choice) == 0)
        refuse(message(" is ", excerpt(choice), ", and reel handles only ", sides[1]));
    }
    return;
  }
  refuse(" is not handled");
}

void check_node(const Node& node, const Rule& rule, std::int64_t opset) {
  if (opset < rule.since)
    fail<ValueError>(label_of(node), " is handled from opset ", rule.since, " on, and the model has opset ", opset);
  const auto inputs = std::ssize(node.inputs);
  const auto required = rule.most_inputs == kAnyNumber ? inputs : rule.least_inputs;
  if (inputs < rule.least_inputs || inputs > rule.most_inputs ||
      std::count(node.inputs.begin(), node.inputs.begin() + required, "") > 0)
    fail<ValueError>(label_of(node), " lacks an input or has too many");
  if (node.outputs.empty() || std::ssize(node.outputs) > rule.body.most_outputs)
    fail<ValueError>(label_of(node), " has ", node.outputs.size(), " outputs, which is not handled");
  for (const Attribute& attribute : node.attributes) check_attribute(node, rule, attribute);
}

}  // namespace

std::string label_of(const Node& node) {
  if (!node.name.empty()) return message(node.op, " ", excerpt(node.name));
  return node.outputs.empty() ? node.op : message(node.op, " (which gives ", excerpt(node.outputs[0]), ")");
}

void check_nodes(const Model& model) {
  constexpr std::size_t kMostListed = 20;
  std::set<std::string> unknown;
  for (const Node& node : model.nodes) {
    if (rule_for(node.op) == nullptr && unknown.size() < kMostListed) unknown.insert(node.op);
  }
  std::string list;
  for (const std::string& op : unknown) list += message(list.empty() ? "" : ", ", excerpt(op));
  if (!list.empty()) fail<ValueError>("reel does not import the op", unknown.size() > 1 ? "s " : " ", list);
  if (model.opset > kNewestOpset)
    fail<ValueError>("it has opset ", model.opset, ", and the newest that reel knows is ", kNewestOpset);
  for (const Node& node : model.nodes) check_node(node, *rule_for(node.op), model.opset);
}

void check_names(const Model& model) {
  std::set<std::string_view> defined;
  const auto define = [&](const std::string& name) {
    if (!name.empty() && !defined.insert(name).second) fail<ValueError>("two values have the name ", excerpt(name));
  };
  for (const auto& [name, tensor] : model.initializers) define(name);
  for (const Declaration& input : model.inputs) define(input.name);
  for (const Node& node : model.nodes) {
    for (const std::string& name : node.inputs) {
      if (!name.empty() && !defined.contains(name))
        fail<ValueError>(label_of(node), " takes ", excerpt(name), ", which nothing before it gives");
    }
    for (const std::string& name : node.outputs) define(name);
  }
  if (model.outputs.empty()) fail<ValueError>("the model has no outputs");
  for (const Declaration& output : model.outputs) {
    if (!defined.contains(output.name)) fail<ValueError>("nothing gives the output ", excerpt(output.name));
  }
}

}  // namespace reel::io::onnx
