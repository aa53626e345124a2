#include <reel/nn/layers/sequential.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/nn/internal/blueprint.h>
#include <reel/nn/internal/run.h>
#include <reel/nn/layers/activations.h>
#include <reel/nn/layers/attention.h>
#include <reel/nn/layers/convolution.h>
#include <reel/nn/layers/dense.h>
#include <reel/nn/layers/graph_convolution.h>
#include <reel/nn/layers/pooling.h>
#include <reel/nn/layers/recurrent.h>
#include <reel/nn/layers/residual.h>

#include <algorithm>
#include <typeinfo>

namespace reel::nn {

using detail::Run;

namespace {

// A ReLU gives the same values and gradients after a max pool as before it, and its gradient then has far fewer cells
// to pass over. On a GPU that would not repay one more launch.
bool may_pool_first(const Layer& layer, const Layer& next, const Tensor& x) {
  return x.defined() && x.ndim() == 4 && typeid(layer) == typeid(ReLU) && typeid(next) == typeid(MaxPool2D) &&
         x.device().is_cpu() && is_grad_enabled();
}

template <class... Kinds>
bool is_one_of(const Layer& layer) {
  return (... || (dynamic_cast<const Kinds*>(&layer) != nullptr));
}

// A user's layer at the start gives all inputs a meaning of its own.
bool starts_with_own_layer(const Layer& layer) {
  const std::vector<detail::Child>& children = layer.layer_state().children;
  if (is_one_of<Sequential, Residual>(layer)) return !children.empty() && starts_with_own_layer(*children[0].layer);
  const auto is_its_type = [&](const detail::BuiltInLayer& known) { return *known.type == typeid(layer); };
  return typeid(layer) != typeid(Lambda) && std::ranges::none_of(detail::built_in_layers(), is_its_type);
}

// Whether its inputs after the first are lengths, a mask or edges, which hold for every such layer of a model.
bool takes_context(const Layer& layer) {
  if (is_one_of<Recurrent, MultiHeadAttention, TransformerBlock, GraphConv>(layer)) return true;
  const std::vector<detail::Child>& children = layer.layer_state().children;
  if (!is_one_of<Sequential, Residual>(layer) || children.empty()) return false;
  if (takes_context(*children[0].layer)) return true;
  return !is_one_of<Residual>(layer) && !starts_with_own_layer(layer) &&
         std::ranges::any_of(children, [](const detail::Child& child) { return takes_context(*child.layer); });
}

// Runs all layers but the last, and returns that one's inputs.
std::vector<Tensor> inputs_of_last(const Sequential& model, std::vector<Tensor> inputs) {
  const auto inputs_of = [&](const Layer& layer) { return takes_context(layer) ? inputs : std::vector{inputs[0]}; };
  for (std::int64_t i = 0; i + 1 < model.size(); ++i) inputs[0] = model[i](inputs_of(model[i]));
  return inputs_of(model[-1]);
}

}  // namespace

Sequential::Sequential() { declare_static(); }
Sequential::Sequential(Sequential&& other) noexcept = default;
Sequential& Sequential::operator=(Sequential&& other) noexcept = default;
Sequential::~Sequential() = default;

template <class L>
Tensor Sequential::run_with_relu(Layer& layer, const Tensor& x) {
  return Run::current()->enter(layer, {&x, 1},
                               [&] { return static_cast<L&>(layer).forward_with(x, Activation::relu); });
}

Layer& Sequential::add(std::unique_ptr<Layer> layer) { return add(std::to_string(steps_.size()), std::move(layer)); }

Layer& Sequential::add(const std::string& name, std::unique_ptr<Layer> layer) {
  Layer& added = Layer::add(name, std::move(layer));
  // The types must match exactly, since a subclass may compute something else.
  if (!steps_.empty() && typeid(added) == typeid(ReLU)) {
    const Layer& before = *steps_.back().layer;
    if (typeid(before) == typeid(Dense)) steps_.back().with_relu = run_with_relu<Dense>;
    if (typeid(before) == typeid(Conv1D) || typeid(before) == typeid(Conv2D) || typeid(before) == typeid(Conv3D))
      steps_.back().with_relu = run_with_relu<Convolution>;
  }
  steps_.push_back({&added, nullptr});
  return added;
}

Layer& Sequential::operator[](std::int64_t position) const {
  if (position < -size() || position >= size()) {
    fail<IndexError>("Sequential: there is no layer ", position, " among ", size());
  }
  return *steps_[position < 0 ? position + size() : position].layer;
}

Tensor Sequential::forward(const Tensor& x) { return run_steps(0, steps_.size(), x); }

Tensor Sequential::forward(const std::vector<Tensor>& inputs) {
  if (steps_.empty()) fail<ValueError>("Sequential: there is no layer to take ", inputs.size(), " inputs");
  if (inputs.size() > 1 && takes_context(*this)) return (*steps_.back().layer)(inputs_of_last(*this, inputs));
  return run_steps(1, steps_.size(), (*steps_.front().layer)(inputs));
}

TensorDict Sequential::forward_all(const std::vector<Tensor>& inputs) {
  // A subclass may have a forward of its own, and a last ReLU may be fused into the layer before it.
  if (typeid(*this) != typeid(Sequential) || steps_.empty()) return Layer::forward_all(inputs);
  const std::size_t last = steps_.size() - 1;
  if (last == 0) return steps_[0].layer->call_all(inputs);
  if (inputs.size() > 1 && takes_context(*this)) return steps_[last].layer->call_all(inputs_of_last(*this, inputs));
  if (steps_[last - 1].with_relu != nullptr) return Layer::forward_all(inputs);
  return steps_[last].layer->call_all(inputs.size() == 1 ? run_steps(0, last, inputs[0])
                                                         : run_steps(1, last, (*steps_[0].layer)(inputs)));
}

Tensor Sequential::run_steps(std::size_t first, std::size_t end, const Tensor& x) {
  const Run* run = Run::current();
  // A summary lists each layer's own output, and a probe may want it.
  const bool fuse =
      run != nullptr && !run->is_rehearsal() && reel::detail::may_take(reel::detail::Shortcut::fused_layers);
  Tensor y;
  const Tensor* input = &x;
  const auto pools_first = [&](std::size_t i) {
    return fuse && i + 1 < end && may_pool_first(*steps_[i].layer, *steps_[i + 1].layer, *input);
  };
  for (std::size_t i = first; i < end; ++i, input = &y) {
    const Step& step = steps_[i];
    if (pools_first(i)) {
      y = (*step.layer)((*steps_[i + 1].layer)(*input));
      ++i;
    } else if (fuse && step.with_relu != nullptr && !pools_first(i + 1)) {
      y = step.with_relu(*step.layer, *input);
      ++i;
    } else {
      y = (*step.layer)(*input);
    }
  }
  if (input == &x) y = x;
  return y;
}

}  // namespace reel::nn
