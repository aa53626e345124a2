// The metadata that docs/checkpoints.md and docs/graphs.md describe. No layer or op is made, so custom ops are listed
// too.
#include <reel/io/internal/stored_facts.h>

#include <reel/core/internal/fail.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

namespace reel::io {
namespace {

using Json = nlohmann::json;
using Facts = std::vector<FileSummary::Fact>;

// Past the depth of any model that can be saved. The parser has no limit, but what walks its result recurses.
constexpr int kDeepest = 400;

std::string plain(const Json& value) { return value.is_string() ? value.get<std::string>() : value.dump(); }

void add_to_list(std::string& list, const std::string& item) { list += list.empty() ? item : ", " + item; }

void add_layers(Facts& facts, const Json& layer, const std::string& path) {
  const auto path_to = [&](const std::string& name) { return path.empty() ? name : message(path, ".", name); };
  std::string arguments;
  std::vector<std::pair<std::string, const Json*>> children;
  if (layer.contains("arguments")) {
    for (const auto& [name, value] : layer["arguments"].items()) {
      if (value.is_object()) children.emplace_back(name, &value);
      if (!value.is_object() && !value.is_null()) add_to_list(arguments, message(name, " ", plain(value)));
    }
  }
  if (layer.contains("layers")) {
    for (const Json& child : layer["layers"]) children.emplace_back(plain(child.at("name")), &child);
  }
  if (layer.contains("frozen")) add_to_list(arguments, "frozen");
  facts.push_back({path.empty() ? "model" : "layer " + path,
                   plain(layer.at("type")) + (arguments.empty() ? "" : " (" + arguments + ")")});
  for (const auto& [name, child] : children) add_layers(facts, *child, path_to(name));
}

void add_steps(Facts& facts, const Json& steps) {
  std::map<std::string, std::int64_t> uses;
  for (const Json& step : steps) {
    if (step.contains("op")) ++uses[plain(step["op"])];
    for (const char* role : {"input", "output"}) {
      if (!step.contains(role)) continue;
      std::string sizes;
      for (const Json& size : step.at("shape")) add_to_list(sizes, plain(size));
      facts.push_back({message(role, " ", plain(step[role])), message(plain(step.at("dtype")), " [", sizes, "]")});
    }
  }
  for (const auto& [op, count] : uses) facts.push_back({"op " + op, message(count, count == 1 ? " call" : " calls")});
}

// Text that cannot be understood, as from a later version, stays in the metadata and is shown as it is.
template <class Add>
void unfold(Metadata& metadata, const char* key, Facts& facts, const Add& add) {
  const auto text = metadata.find(key);
  if (text == metadata.end()) return;
  const auto expect_shallow = [](int depth, Json::parse_event_t /*event*/, const Json& /*value*/) {
    if (depth > kDeepest) fail<ValueError>("too deep");
    return true;
  };
  Facts more;
  try {
    add(more, Json::parse(text->second, expect_shallow));
  } catch (const Json::exception&) {
    return;
  } catch (const ValueError&) {
    return;
  }
  if (more.empty()) return;
  facts.insert(facts.end(), more.begin(), more.end());
  metadata.erase(text);
}

}  // namespace

void add_stored_facts(FileSummary& summary, Metadata metadata) {
  constexpr auto kKinds =
      std::to_array<std::pair<const char*, const char*>>({{"reel.weights_version", "weights"},
                                                          {"reel.model_version", "saved model"},
                                                          {"reel.checkpoint_version", "checkpoint"}});
  const auto rename = [&](const char* key, const char* name) {
    const auto found = metadata.extract(key);
    if (found) summary.facts.push_back({name, found.mapped()});
    return !found.empty();
  };
  summary.format = "safetensors";
  for (const auto& [key, format] : kKinds) {
    if (rename(key, "version")) summary.format = format;
  }
  if (const auto format = metadata.find("format"); format != metadata.end() && format->second == "reel.graph") {
    summary.format = "graph";
    metadata.erase(format);
    rename("version", "version");
    unfold(metadata, "graph", summary.facts, add_steps);
  }
  rename("reel.optimizer", "optimizer");
  unfold(metadata, "reel.architecture", summary.facts,
         [](Facts& facts, const Json& model) { add_layers(facts, model, ""); });
  for (const auto& [key, value] : metadata) summary.facts.push_back({key, value});
}

}  // namespace reel::io
