// A layer's place in the tree: its children, tensors, mode and device.
#include <reel/nn/layer.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/nn/internal/layer_state.h>
#include <reel/nn/internal/replica.h>
#include <reel/nn/internal/run.h>

#include <algorithm>

namespace reel::nn {
namespace {

using detail::Child;
using detail::LayerState;
using detail::Placement;
using detail::Run;

void expect_new_name(const Layer& layer, const std::string& name) {
  const LayerState& state = layer.layer_state();
  if (name.empty() || name.find('.') != std::string::npos) {
    fail<ValueError>(detail::describe(layer), ": '", name, "' cannot be a name, since it is empty or has a dot");
  }
  const auto has = [&](const auto& items, auto key) { return std::ranges::find(items, name, key) != items.end(); };
  if (has(state.children, &Child::name) || has(state.parameters, &TensorDict::Entry::first) ||
      has(state.buffers, &TensorDict::Entry::first)) {
    fail<ValueError>(detail::describe(layer), ": the name '", name, "' is taken");
  }
}

Tensor placed(const Tensor& tensor, const Placement& placement) {
  Tensor result = tensor;
  if (placement.dtype && is_floating(tensor.dtype())) result = result.to(*placement.dtype);
  if (placement.device) result = result.to(*placement.device);
  return result;
}

void place(Layer& root, const Placement& placement) {
  const NoGrad no_grad;
  // Every copy is made before any tensor changes, so that running out of memory leaves the model whole.
  std::vector<std::pair<Tensor, Tensor>> moves;
  detail::for_each_layer(root, [&](const Layer& layer, const std::string& /*prefix*/) {
    for (const auto* tensors : {&layer.layer_state().parameters, &layer.layer_state().buffers}) {
      for (const auto& [name, tensor] : *tensors) {
        if (Tensor data = placed(tensor, placement); !data.is_same(tensor)) moves.emplace_back(tensor, std::move(data));
      }
    }
  });
  for (const auto& [tensor, data] : moves) tensor.set_data(data);
  detail::for_each_layer(root, [&](const Layer& layer, const std::string& /*prefix*/) {
    if (placement.device) layer.layer_state().placement.device = placement.device;
    if (placement.dtype) layer.layer_state().placement.dtype = placement.dtype;
  });
}

Tensor call(Layer& layer, Borrowed<Tensor> inputs) {
  if (Run* outer = Run::current()) return outer->call(layer, inputs);
  const auto announced = detail::replicated_part(layer) != nullptr ? detail::announce_call(layer, inputs) : nullptr;
  Run run(layer, Run::Purpose::call);
  Tensor output = run.forward(inputs);
  run.commit();
  if (announced) announced->note(output);
  return output;
}

}  // namespace

Layer::Layer() : state_(std::make_unique<LayerState>()) {}
Layer::~Layer() = default;

Layer::Layer(Layer&& other) noexcept : state_(std::move(other.state_)) {
  if (state_) state_->parent = nullptr;
}

Layer& Layer::operator=(Layer&& other) noexcept {
  std::unique_ptr<LayerState> incoming = std::move(other.state_);
  if (incoming) {  // a child that is assigned to keeps its place in the model
    incoming->parent = state_ ? state_->parent : nullptr;
    if (state_) incoming->name = std::move(state_->name);
  }
  state_ = std::move(incoming);
  return *this;
}

LayerState& Layer::layer_state() const {
  if (!state_) fail<ValueError>("a layer was used after it had been moved; use the reference that add() returns");
  return *state_;
}

Tensor Layer::operator()(const Tensor& x) { return call(*this, {&x, 1}); }
Tensor Layer::operator()(const std::vector<Tensor>& inputs) { return call(*this, inputs); }

TensorDict Layer::call_all(const Tensors& x) {
  if (Run* outer = Run::current()) return outer->call_all(*this, x.list());
  const auto announced = detail::replicated_part(*this) != nullptr ? detail::announce_call(*this, x.list()) : nullptr;
  Run run(*this, Run::Purpose::call);
  TensorDict outputs = run.forward_all(x.list());
  run.commit();
  if (announced) {
    for (const auto& [name, output] : outputs) announced->note(output);
  }
  return outputs;
}

Tensor Layer::forward(const Tensor& x) { return forward(std::vector<Tensor>{x}); }

Tensor Layer::forward(const std::vector<Tensor>& inputs) {
  fail<ValueError>(detail::type_name(*this), " has no forward for ", inputs.size(),
                   inputs.size() == 1 ? " input" : " inputs", "; if it has several outputs, use call_all");
}

TensorDict Layer::forward_all(const std::vector<Tensor>& inputs) {
  return {{"output", inputs.size() == 1 ? forward(inputs[0]) : forward(inputs)}};
}

Layer& Layer::add(const std::string& name, std::unique_ptr<Layer> layer) {
  expect_new_name(*this, name);
  if (!layer) fail<ValueError>(detail::describe(*this), ": the child '", name, "' is null");
  LayerState& state = layer_state();
  if (state.placement.device || state.placement.dtype) place(*layer, state.placement);
  if (!state.is_training()) layer->eval();
  if (state.is_frozen()) layer->freeze();
  layer->layer_state().parent = &state;
  layer->layer_state().name = name;
  state.final_activation.clear();
  state.note_change();
  state.children.push_back({name, std::move(layer)});
  return *state.children.back().layer;
}

Tensor Layer::add_parameter(const std::string& name, const Tensor& value) {
  expect_new_name(*this, name);
  if (!is_floating(value.dtype())) {
    fail<DTypeError>("add_parameter: '", name, "' must be floating-point, but is ", value.dtype(), "; use add_buffer");
  }
  const NoGrad no_grad;
  const Tensor parameter = value.is_leaf() && value.requires_grad() ? value : value.detach().clone().requires_grad_();
  if (const Tensor data = placed(parameter, layer_state().placement); !data.is_same(parameter)) {
    parameter.set_data(data);
  }
  if (frozen()) parameter.requires_grad_(false);
  return layer_state().parameters.emplace_back(name, parameter).second;
}

Tensor Layer::add_buffer(const std::string& name, const Tensor& value) {
  expect_new_name(*this, name);
  return layer_state().buffers.emplace_back(name, placed(value.detach().clone(), layer_state().placement)).second;
}

void Layer::declare_static() { layer_state().static_type = &typeid(*this); }

bool Layer::built() const { return detail::first_unbuilt(*this) == nullptr; }

std::vector<Tensor> Layer::parameters() const {
  std::vector<Tensor> tensors;
  for (const auto& [name, parameter] : named_parameters()) tensors.push_back(parameter);
  return tensors;
}

TensorDict Layer::named_parameters() const {
  detail::expect_built(*this, "parameters");
  return detail::built_parameters(*this);
}

TensorDict Layer::named_buffers() const {
  detail::expect_built(*this, "named_buffers");
  TensorDict named;
  detail::for_each_layer(*this, [&](const Layer& layer, const std::string& prefix) {
    for (const auto& [name, buffer] : layer.layer_state().buffers) named.set(prefix + name, buffer);
  });
  return named;
}

void Layer::zero_grad() {
  for (const auto& [name, parameter] : layer_state().parameters) parameter.set_grad({});
  for (const Child& child : layer_state().children) child.layer->zero_grad();
}

Layer& Layer::freeze(bool frozen) {
  LayerState& state = layer_state();
  state.frozen.set(frozen ? 1 : 0);
  for (const auto& [name, parameter] : state.parameters) {
    if (frozen) parameter.set_grad({});  // or an optimizer would still apply it
    parameter.requires_grad_(!frozen);
  }
  for (const Child& child : state.children) child.layer->freeze(frozen);
  return *this;
}

Layer& Layer::unfreeze() { return freeze(false); }

bool Layer::frozen() const { return layer_state().is_frozen(); }

Layer& Layer::train(bool enabled) {
  LayerState& state = layer_state();
  state.set_training(enabled);
  state.mode_chosen = true;
  for (const Child& child : state.children) child.layer->train(enabled);
  return *this;
}

Layer& Layer::eval() { return train(false); }

bool Layer::training() const { return layer_state().is_training() && !Run::is_inferring(); }

Layer& Layer::to(Device device) {
  if (device.is_meta()) fail<DeviceError>("to: a layer cannot move to meta, where it would lose its values");
  place(*this, {.device = device});
  return *this;
}

Layer& Layer::to(DType dtype) {
  if (!is_floating(dtype)) fail<DTypeError>("to: a layer's dtype must be floating-point, not ", dtype);
  place(*this, {.dtype = dtype});
  return *this;
}

Device Layer::device() const { return detail::placement_of(*this).device.value_or(Device()); }

LazyLayer::LazyLayer() { layer_state().initialized = false; }

Shape LazyLayer::input_shape_for(const TensorDict& /*stored*/) const {
  fail<ValueError>("it cannot be built from stored shapes; call build(input shape) first");
}

const Tensor& LazyLayer::once_built(const Tensor& member) const {
  if (!layer_state().initialized) detail::expect_built(*this, "parameters");
  return member;  // NOLINT(bugprone-return-const-ref-from-parameter): it is a member of this layer
}

}  // namespace reel::nn
