// What a Layer holds. It lives on the heap, so that children can point to their parent across a move.
#pragma once

#include <reel/core/setting.h>
#include <reel/nn/layer.h>

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <typeinfo>
#include <vector>

namespace reel::nn {
class Replicas;
}

namespace reel::nn::detail {

struct Argument;
struct Compiled;

struct InputSpec {
  Shape shape;
  DType dtype;
  Device device;
};

/// Where new parameters go; whatever is not set stays as the parameter has it.
struct Placement {
  std::optional<Device> device = std::nullopt;
  std::optional<DType> dtype = std::nullopt;
};

struct Child {
  std::string name;
  std::unique_ptr<Layer> layer;
};

struct LayerState {
  LayerState() = default;
  LayerState(const LayerState&) = delete;
  LayerState& operator=(const LayerState&) = delete;
  ~LayerState();

  bool is_training() const { return training.get() != 0; }
  void set_training(bool enabled) const { training.set(enabled ? 1 : 0); }
  bool is_frozen() const { return frozen.get() != 0; }
  /// Has a captured step that ran this layer recorded anew.
  void note_change() const { revision.set(revision.get() + 1); }

  LayerState* parent = nullptr;
  std::string name;  // in the parent
  std::vector<Child> children;
  std::vector<TensorDict::Entry> parameters;
  std::vector<TensorDict::Entry> buffers;

  bool initialized = true;  // false while a lazy layer lacks its own parameters
  Setting training = Setting(1);
  Setting frozen;
  Setting revision;
  const std::type_info* static_type = nullptr;  // the class that has declared itself static
  bool mode_chosen = false;                     // by train() or eval(), as opposed to the default
  Placement placement;

  // The inputs of `build` or of the first call. The flag comes last, since threads may share a model for inference.
  std::vector<InputSpec> example;
  std::atomic<bool> has_example = false;

  std::string final_activation;  // "Sigmoid" or "Softmax", if `build` saw the output come from one
  std::shared_ptr<Compiled> compiled;
  std::shared_ptr<Replicas> replicas;
  std::shared_ptr<const std::vector<Argument>> arguments;  // of a built-in layer's constructor
};

/// Calls `visit` with a layer and each one inside it, parents first, and the start of its tensors' names ("a.b.").
void for_each_layer(const Layer& root, const std::function<void(Layer&, const std::string& prefix)>& visit);

/// A class's name, without namespaces.
std::string type_name(const std::type_info& type);
std::string type_name(const Layer& layer);
/// "layer 'block.0' (Dense)", or the class alone for a layer that is in no model.
std::string describe(const Layer& layer);

/// The first layer, this one included, that lacks its parameters; null if there is none.
const Layer* first_unbuilt(const Layer& layer);
/// A ValueError that names the first unbuilt layer, if there is one.
void expect_built(const Layer& layer, const char* who);

/// Whether a parameter of the layer, or of one inside it, has a hook.
bool has_hooks(const Layer& layer);
/// Whether the layer and all inside it have declared themselves static, and no parameter has a hook.
bool is_static(const Layer& layer);

/// The parameters that exist so far, each once.
TensorDict built_parameters(const Layer& layer);
/// The parameters and buffers that exist so far. A shared one appears under each of its names.
TensorDict tensors_of(const Layer& model);
/// The placement that `to` chose, with its gaps filled from the first floating-point tensors that the layer has.
Placement placement_of(const Layer& layer);

}  // namespace reel::nn::detail
