#include <reel/nn/internal/architecture.h>

#include <reel/core/internal/fail.h>
#include <reel/io/internal/input_file.h>
#include <reel/nn/internal/blueprint.h>
#include <reel/nn/internal/layer_state.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace reel::nn::detail {
namespace {

using Json = nlohmann::json;

constexpr int kDeepest = 100;
constexpr int kMostLayers = 10'000;
constexpr const char* kSequential = "Sequential";

void expect_shallow(int depth) {
  if (depth > kDeepest) fail<ValueError>("the layers are nested more than ", kDeepest, " deep");
}

void count_layer(int& layers) {
  if (++layers > kMostLayers) fail<ValueError>("there are more than ", kMostLayers, " layers");
}

Json written(const Layer& layer, int depth);

Json written(const Layer& owner, const Argument& argument, int depth) {
  return std::visit(
      [&]<class T>(const T& value) -> Json {
        if constexpr (std::same_as<T, std::monostate>) {
          return nullptr;
        } else if constexpr (std::same_as<T, const Layer*>) {
          return written(*value, depth + 1);
        } else if constexpr (std::same_as<T, Ints>) {
          return std::vector<std::int64_t>(value.begin(), value.end());
        } else {
          if constexpr (std::same_as<T, double>) {
            if (!std::isfinite(value)) fail<ValueError>("'", argument.name, "' of ", describe(owner), " is not finite");
          }
          return value;
        }
      },
      argument.value);
}

Json written(const Layer& layer, int depth) {
  expect_shallow(depth);
  const LayerState& state = layer.layer_state();
  Json node = Json::object();
  if (state.is_frozen()) node["frozen"] = true;
  if (typeid(layer) == typeid(Sequential)) {
    node["type"] = kSequential;
    Json& layers = node["layers"] = Json::array();
    for (const Child& child : state.children) {
      layers.push_back(written(*child.layer, depth + 1));
      layers.back()["name"] = child.name;
    }
    return node;
  }
  const auto rows = built_in_layers();
  const auto row = std::ranges::find_if(rows, [&](const BuiltInLayer& known) { return *known.type == typeid(layer); });
  if (row == rows.end()) {
    fail<ValueError>(describe(layer), " has code of its own, which a file cannot hold; use save_weights");
  }
  node["type"] = row->name;
  if (!state.arguments) return node;
  for (const Argument& argument : *state.arguments) node["arguments"][argument.name] = written(layer, argument, depth);
  return node;
}

const Json& member(const Json& node, const char* name) {
  if (!node.is_object() || !node.contains(name)) fail<ValueError>("a layer's '", name, "' is missing");
  return node[name];
}

const std::string& text_member(const Json& node, const char* name) {
  if (!member(node, name).is_string()) fail<ValueError>("a layer's '", name, "' is not text");
  return node[name].get_ref<const std::string&>();
}

bool is_int64(const Json& value) {
  return value.is_number_integer() && !(value.is_number_unsigned() && value.get<std::uint64_t>() > INT64_MAX);
}

// What the layers of one file have used so far.
struct Tally {
  std::int64_t elements_left;
  int layers = 0;
};

class StoredLayer : public Arguments {
 public:
  StoredLayer(const Json& node, int depth, Tally& tally) : node_(node), depth_(depth), tally_(tally) {}

  std::unique_ptr<Layer> make() const {
    expect_shallow(depth_);
    count_layer(tally_.layers);
    const std::string& type = text_member(node_, "type");
    std::unique_ptr<Layer> made = type == kSequential ? make_sequential() : make_built_in(type);
    // Sequential's layers have their own flags; other layers' parts follow the whole.
    if (node_.contains("frozen") && node_["frozen"] == true) {
      if (type == kSequential) {
        made->layer_state().frozen.set(1);
      } else {
        made->freeze();
      }
    }
    return made;
  }

  std::unique_ptr<Layer> layer(const char* name) const override { return inner(argument(name)); }

  void expect_stored(const Shape& shape) const override {
    double count = 1;
    for (const Dim size : shape) count *= static_cast<double>(std::int64_t{size});
    if (count > static_cast<double>(tally_.elements_left)) {
      fail<ValueError>("a layer claims a tensor ", shape, ", which is more than the file holds");
    }
    if (count > 0) tally_.elements_left -= static_cast<std::int64_t>(count);
  }

 private:
  const Json& argument(const char* name) const { return member(member(node_, "arguments"), name); }
  std::unique_ptr<Layer> inner(const Json& node) const { return StoredLayer(node, depth_ + 1, tally_).make(); }

  std::unique_ptr<Layer> make_sequential() const {
    const Json& layers = member(node_, "layers");
    if (!layers.is_array()) fail<ValueError>("a Sequential's 'layers' is not a list");
    auto sequence = std::make_unique<Sequential>();
    for (const Json& node : layers) sequence->add(text_member(node, "name"), inner(node));
    return sequence;
  }

  std::unique_ptr<Layer> make_built_in(const std::string& type) const {
    for (const BuiltInLayer& row : built_in_layers()) {
      if (row.name == type) return row.make(*this);
    }
    fail<ValueError>("this reel has no layer of the type ", io::excerpt(type));
  }

  bool is_null(const char* name) const override { return argument(name).is_null(); }

  Argument::Value read(const char* name, const Argument::Value& like) const override {
    const Json& value = argument(name);
    if (std::holds_alternative<bool>(like) && value.is_boolean()) return value.get<bool>();
    if (std::holds_alternative<std::int64_t>(like) && is_int64(value)) return value.get<std::int64_t>();
    if (std::holds_alternative<double>(like) && value.is_number()) return value.get<double>();
    if (std::holds_alternative<std::string>(like) && value.is_string()) return value.get<std::string>();
    if (std::holds_alternative<Ints>(like) && value.is_array() && std::all_of(value.begin(), value.end(), is_int64)) {
      return Ints(value.get<std::vector<std::int64_t>>());
    }
    fail<ValueError>("the argument '", name, "' of a ", text_member(node_, "type"), " is the wrong kind of value");
  }

  const Json& node_;
  int depth_;
  Tally& tally_;
};

}  // namespace

std::string architecture_of(const Sequential& model) try {
  int layers = 0;
  for_each_layer(model, [&](const Layer& /*layer*/, const std::string& /*prefix*/) { count_layer(layers); });
  return written(model, 0).dump();
} catch (const Json::type_error&) {
  fail<ValueError>("a layer's name or argument is not UTF-8");
}

Sequential from_architecture(const std::string& text, std::int64_t stored_elements) {
  const Json root = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (root.is_discarded()) fail<ValueError>("the architecture is not JSON");
  if (text_member(root, "type") != kSequential) fail<ValueError>("the model is no Sequential");
  Tally tally{stored_elements};
  const std::unique_ptr<Layer> model = StoredLayer(root, 0, tally).make();
  return std::move(static_cast<Sequential&>(*model));
}

}  // namespace reel::nn::detail
