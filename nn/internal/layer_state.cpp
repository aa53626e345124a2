#include <reel/nn/internal/layer_state.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/recording.h>
#include <reel/core/internal/tape.h>

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <new>
#include <typeinfo>
#include <unordered_set>

namespace reel::nn::detail {
namespace {

void visit_from(Layer& layer, const std::string& prefix, const std::function<void(Layer&, const std::string&)>& visit) {
  visit(layer, prefix);
  for (const Child& child : layer.layer_state().children) visit_from(*child.layer, prefix + child.name + ".", visit);
}

void fill_gaps(const LayerState& state, Placement& placement) {
  for (const auto* tensors : {&state.parameters, &state.buffers}) {
    for (const auto& [name, tensor] : *tensors) {
      if (!placement.device) placement.device = tensor.device();
      if (!placement.dtype && is_floating(tensor.dtype())) placement.dtype = tensor.dtype();
    }
  }
  for (const Child& child : state.children) {
    if (placement.device && placement.dtype) return;
    fill_gaps(child.layer->layer_state(), placement);
  }
}

bool has_declared_static(const Layer& layer) {
  const LayerState& state = layer.layer_state();
  return state.static_type != nullptr && *state.static_type == typeid(layer) &&
         std::ranges::all_of(state.children, [](const Child& child) { return has_declared_static(*child.layer); });
}

}  // namespace

LayerState::~LayerState() {
  try {
    note_change();
  } catch (const std::bad_alloc&) {
    const reel::detail::Unobserved aside;  // the recording has no room to note it, and will find the revision changed
    note_change();
  }
}

void for_each_layer(const Layer& root, const std::function<void(Layer&, const std::string&)>& visit) {
  visit_from(const_cast<Layer&>(root), "", visit);  // as with a Tensor, const fixes the handle and not the values
}

std::string type_name(const Layer& layer) { return type_name(typeid(layer)); }

std::string type_name(const std::type_info& type) {
  const char* mangled = type.name();
  const std::unique_ptr<char, void (*)(void*)> readable(abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr),
                                                        std::free);
  std::string name = readable ? readable.get() : mangled;
  const std::size_t scope = name.rfind("::", name.ends_with('>') ? name.find('<') : std::string::npos);
  return scope == std::string::npos ? name : name.substr(scope + 2);
}

std::string describe(const Layer& layer) {
  std::string path;
  for (const LayerState* state = &layer.layer_state(); state->parent != nullptr; state = state->parent) {
    path.insert(0, path.empty() ? state->name : state->name + ".");
  }
  return path.empty() ? type_name(layer) : message("layer '", path, "' (", type_name(layer), ")");
}

const Layer* first_unbuilt(const Layer& layer) {
  const LayerState& state = layer.layer_state();
  if (!state.initialized) return &layer;
  for (const Child& child : state.children) {
    if (const Layer* found = first_unbuilt(*child.layer)) return found;
  }
  return nullptr;
}

void expect_built(const Layer& layer, const char* who) {
  if (const Layer* unbuilt = first_unbuilt(layer)) {
    fail<ValueError>(who, ": ", describe(*unbuilt), " is not built yet; call build(input shape), or run it once");
  }
}

bool has_hooks(const Layer& layer) {
  const LayerState& state = layer.layer_state();
  const auto is_hooked = [](const TensorDict::Entry& entry) { return reel::detail::has_hooks(entry.second.impl()); };
  return std::ranges::any_of(state.parameters, is_hooked) ||
         std::ranges::any_of(state.children, [](const Child& child) { return has_hooks(*child.layer); });
}

bool is_static(const Layer& layer) { return has_declared_static(layer) && !has_hooks(layer); }

TensorDict tensors_of(const Layer& model) {
  TensorDict named;
  for_each_layer(model, [&](const Layer& layer, const std::string& prefix) {
    for (const auto& [name, parameter] : layer.layer_state().parameters) named.set(prefix + name, parameter);
    for (const auto& [name, buffer] : layer.layer_state().buffers) named.set(prefix + name, buffer);
  });
  return named;
}

TensorDict built_parameters(const Layer& layer) {
  TensorDict named;
  std::unordered_set<const void*> seen;
  for_each_layer(layer, [&](const Layer& part, const std::string& prefix) {
    for (const auto& [name, parameter] : part.layer_state().parameters) {
      if (seen.insert(&parameter.impl()).second) named.set(prefix + name, parameter);
    }
  });
  return named;
}

Placement placement_of(const Layer& layer) {
  Placement placement = layer.layer_state().placement;
  fill_gaps(layer.layer_state(), placement);
  return placement;
}

}  // namespace reel::nn::detail
