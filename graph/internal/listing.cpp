#include <reel/graph/internal/listing.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/fused.h>
#include <reel/core/internal/recording.h>

#include <map>

namespace reel::graph::detail {
namespace {

std::string text_of(const Attr& attr) {
  switch (attr.kind()) {
    case Attr::Kind::integer: return message(attr.dim());
    case Attr::Kind::real: return message(attr.real());
    case Attr::Kind::dtype: return message(attr.dtype());
    case Attr::Kind::device: return attr.device().is_meta() ? "" : message(attr.device());
    case Attr::Kind::ints: return message(attr.ints());
    default: return message(attr.shape());
  }
}

void join(std::string& list, const std::string& item) {
  if (!item.empty()) list += message(list.empty() ? "" : ", ", item);
}

// Empty unless the value is best shown as a number.
std::string literal(const Program& program, int value) {
  const Buffer& buffer = program.buffer_of(value);
  if (buffer.role == Role::size) return message(buffer.size);
  if (buffer.role == Role::generator) return "generator";
  if (buffer.role != Role::constant || !program.values[value].is_number) return "";
  const reel::detail::Unobserved unobserved;
  const Tensor number = program.tensor_of(value);
  return is_floating(number.dtype()) ? message(number.item<double>()) : message(number.item<std::int64_t>());
}

}  // namespace

Listing::Listing(const Program& program, bool is_placed) : program_(program), names_(program.values.size()) {
  std::map<int, std::string> known;
  int unnamed = 0;
  const auto meet = [&](int value, bool is_source) {
    if (value == kAbsent || !names_[value].empty()) return;
    names_[value] = is_source ? literal(program, value) : "";
    if (!names_[value].empty()) return;
    const auto [entry, is_new] = known.try_emplace(is_placed ? program.values[value].buffer : value);
    if (is_new) {
      const std::string& own = program.buffer_of(value).name;
      entry->second = is_source && !own.empty() ? own : message("%", unnamed++);
      if (is_source) sources_.push_back(value);
    }
    names_[value] = entry->second;
  };
  for (const int value : program.arguments) meet(value, true);
  for (const Node& node : program.nodes) {
    for (const int value : node.inputs) meet(value, true);
    for (const int value : node.outputs) meet(value, node.into);
  }
  for (const int value : program.results) meet(value, true);
}

std::string Listing::type(int value) const {
  return message(program_.values[value].dtype, " ", program_.values[value].shape);
}

std::string Listing::line(const Node& node) const {
  std::string results;
  std::string types;
  std::string arguments;
  for (const int value : node.outputs) {
    join(results, name(value));
    join(types, type(value));
  }
  for (const int value : node.inputs) join(arguments, value != kAbsent ? name(value) : "none");
  join(arguments, attributes_of(node));
  const std::string call = message(node.op->name, "(", arguments, ")");
  return node.outputs.empty() ? call : message(results, node.into ? " <- " : " = ", call, ": ", types);
}

std::string attributes_of(const Node& node) {
  const Attrs attrs = node.attrs.list();
  std::string text;
  if (node.is("fused")) {
    for (int i = 0; i < reel::detail::fused_step_count(attrs); ++i)
      join(text, reel::detail::fusable_ops()[reel::detail::fused_step(attrs, i).op]->name);
    return message("steps=[", text, "]");
  }
  for (int i = 0; i < attrs.size(); ++i) {
    if (const std::string value = text_of(attrs[i]); !value.empty())
      join(text, message(node.op->attrs[i].name, "=", value));
  }
  return text;
}

}  // namespace reel::graph::detail
