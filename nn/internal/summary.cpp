#include <reel/nn/internal/summary.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/text_table.h>

#include <unordered_map>

namespace reel::nn::detail {
namespace {

using reel::detail::with_commas;

std::string own_parameter_count(const LayerState& state) {
  if (!state.initialized) return "unbuilt";
  std::int64_t count = 0;
  for (const auto& [name, parameter] : state.parameters) count += parameter.numel();
  return with_commas(count);
}

std::string totals(const Layer& model) {
  std::int64_t count = 0;
  std::int64_t frozen = 0;
  for (const auto& [name, parameter] : built_parameters(model)) {
    count += parameter.numel();
    if (!parameter.requires_grad()) frozen += parameter.numel();
  }
  std::string line = message(with_commas(count), count == 1 ? " parameter" : " parameters");
  if (!model.built()) line += " so far";
  if (frozen > 0) line += message(", ", with_commas(frozen), " frozen");
  return line + "\n";
}

}  // namespace

std::string format_summary(const Layer& model, const std::vector<Run::Output>& outputs) {
  std::unordered_map<const Layer*, std::string> shapes;
  for (const auto& [layer, shape] : outputs) {
    const auto [entry, added] = shapes.emplace(layer, shape);
    if (!added && entry->second != shape) entry->second = "varies";
  }
  std::vector<reel::detail::TextRow> rows{{"Layer", "Type", "Output", "Parameters"}};
  for_each_layer(model, [&](const Layer& layer, const std::string& prefix) {
    const LayerState& state = layer.layer_state();
    const bool only_contains = state.parameters.empty() && !state.children.empty();
    const auto shape = shapes.find(&layer);
    const bool names_outputs = shape != shapes.end() && shape->second.find("], ") != std::string::npos;
    if (prefix.empty() && only_contains && !names_outputs) return;
    rows.push_back({prefix.empty() ? "(model)" : prefix.substr(0, prefix.size() - 1), type_name(layer),
                    shape != shapes.end() ? shape->second : "?", own_parameter_count(state)});
  });
  return reel::detail::format_table("lllr", rows) + totals(model);
}

}  // namespace reel::nn::detail
