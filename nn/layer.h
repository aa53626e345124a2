#pragma once

#include <reel/core/std_handles.h>
#include <reel/core/tensor.h>
#include <reel/core/tensor_dict.h>
#include <reel/nn/history.h>
#include <reel/nn/losses.h>
#include <reel/nn/metrics.h>
#include <reel/nn/options.h>
#include <reel/optim/optimizer.h>

#include <concepts>
#include <string>
#include <utility>
#include <vector>

namespace reel::nn {

namespace detail {
struct LayerState;
class Run;
}  // namespace detail

/// How one of a model's several outputs is trained and scored.
struct Objective {
  std::string output;
  Loss loss;
  double weight = 1;  ///< Its factor in the sum that is minimised.
  std::vector<Metric> metrics = {};
};

/// The base of every layer and model. A layer of one's own adds its parts and overrides `forward`:
///
///     struct Gated : nn::Layer {
///       nn::Dense& inner = add("inner", nn::Dense(32));
///       Tensor gain = add_parameter("gain", ones({1}));
///       Tensor forward(const Tensor& x) override { return x + gain * relu(inner(x)); }
///     };
///
/// Layers move and do not copy. References to children survive a move.
class Layer {
 public:
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;
  virtual ~Layer();

  /// Runs `forward`. The first call builds the layer; if it fails, the layer stays unbuilt.
  Tensor operator()(const Tensor& x);
  Tensor operator()(const std::vector<Tensor>& inputs);
  /// The same for a layer with several outputs. A single one is named "output".
  TensorDict call_all(const Tensors& x);

  // Building. These run `forward` without data if they can. They change no buffer, and draw only to initialise.

  /// Makes the parameters for a floating-point input of this shape, batch axis included.
  void build(const Shape& input);
  /// The same from example inputs, which may be integers, or several.
  void build(const Tensors& examples);
  /// Whether this layer and all inside it have their parameters.
  bool built() const;
  /// A table of the layers with their output shapes and parameter counts, for the input of `build` or the first call.
  std::string summary();

  // Parameters and buffers, under PyTorch's names. An unbuilt child is a ValueError that names it.

  /// Every parameter of this layer and those inside it, each once.
  std::vector<Tensor> parameters() const;
  TensorDict named_parameters() const;
  /// State that is saved but not trained, such as running statistics.
  TensorDict named_buffers() const;
  /// Clears the parameters' gradients.
  void zero_grad();

  /// Keeps this layer and all inside it from learning: their parameters, built or not, get no gradients, and a
  /// BatchNorm uses its running statistics even in training mode.
  Layer& freeze(bool frozen = true);
  Layer& unfreeze();
  bool frozen() const;
  /// Stops `freeze("encoder")` and `freeze(3)`, which would be taken for true. Call `freeze` on the child.
  template <class NoFlag>
  Layer& freeze(NoFlag) = delete;

  /// Parameters and buffers together. They share the layer's memory; `clone` them to keep their present values.
  TensorDict state_dict() const;
  /// Copies values in, and builds unbuilt layers from the stored shapes. Unless the load is partial, any difference in
  /// names or shapes is an error that changes nothing.
  LoadReport load_state_dict(const TensorDict& state, const LoadOptions& options = {});
  /// The same pair, through a safetensors file. A checkpoint or a saved model loads too.
  void save_weights(const std::string& path) const;
  LoadReport load_weights(const std::string& path, const LoadOptions& options = {});

  // Mode and placement, of this layer and all inside it.

  /// A layer starts in training mode.
  Layer& train(bool enabled = true);
  Layer& eval();
  bool training() const;

  /// Moves parameters and buffers, including those not built yet. Handles to them stay valid.
  Layer& to(Device device);
  /// Converts the floating-point ones likewise.
  Layer& to(DType dtype);
  /// Where the parameters are, or will be.
  Device device() const;

  // Training. These move batches to the model's device, and leave its mode as it was.

  /// Chooses how to train. An optimizer without parameters gets all of the model's.
  void compile(const optim::Optimizer& optimizer, const Loss& loss, const std::vector<Metric>& metrics = {});
  /// The same for several outputs. Their targets then come in this order.
  void compile(const optim::Optimizer& optimizer, const std::vector<Objective>& objectives);
  /// The optimizer given to `compile`.
  optim::Optimizer optimizer() const;

  /// Trains on samples, which axis 0 counts. Shapes and labels are checked before the first update.
  /// A loss that is not finite is a ValueError.
  History fit(const Tensors& x, const Tensors& y, const FitOptions& options = {});
  /// The same from a loader, whose options then set the batches and their order.
  History fit(const data::DataLoader& loader, const FitOptions& options = {});
  /// "loss" and each metric, as means over the samples, in evaluation mode.
  Logs evaluate(const Tensors& x, const Tensors& y, const EvaluateOptions& options = {});
  Logs evaluate(const data::DataLoader& loader);
  /// The output for each sample, in evaluation mode, on the model's device and without gradients.
  Tensor predict(const Tensors& x, const PredictOptions& options = {});
  Tensor predict(const data::DataLoader& loader);
  /// The same for several outputs.
  TensorDict predict_all(const Tensors& x, const PredictOptions& options = {});
  TensorDict predict_all(const data::DataLoader& loader);

  /// For the library's own use.
  detail::LayerState& layer_state() const;

 protected:
  Layer();
  Layer(Layer&& other) noexcept;
  Layer& operator=(Layer&& other) noexcept;

  /// What the layer computes. Override the first for one input, or the second for several.
  virtual Tensor forward(const Tensor& x);
  virtual Tensor forward(const std::vector<Tensor>& inputs);
  /// Override this instead for several outputs: `return {{"kind", kind(h)}, {"price", price(h)}};`.
  virtual TensorDict forward_all(const std::vector<Tensor>& inputs);

  /// Takes a layer as a child. Its parameters' names start with `name` and a dot.
  template <std::derived_from<Layer> L>
  L& add(const std::string& name, L layer) {
    return static_cast<L&>(add(name, std::unique_ptr<Layer>(new L(std::move(layer)))));
  }
  Layer& add(const std::string& name, std::unique_ptr<Layer> layer);

  /// Returns a trainable copy of `value`. A leaf that requires a gradient is not copied, so layers can share it.
  Tensor add_parameter(const std::string& name, const Tensor& value);
  /// Returns a copy of `value` that is saved and moved with the layer, but not trained. Update it in place.
  Tensor add_buffer(const std::string& name, const Tensor& value);

  /// Promises, from a constructor, that the ops which `forward` runs depend on nothing but its inputs' shapes, the
  /// mode and Settings. `fit` then captures its steps. A subclass has to make the promise anew.
  void declare_static();

 private:
  friend class detail::Run;

  std::unique_ptr<detail::LayerState> state_;
};

/// A layer whose parameters' shapes depend on its input. Unless `to` says otherwise, they take the device and the
/// floating-point dtype of the first input.
class LazyLayer : public Layer {
 protected:
  LazyLayer();

  /// Adds the parameters and buffers, before the first `forward`. With several inputs, this is the first one's shape.
  virtual void initialize(const Shape& input) = 0;

  /// The shape of an input for which `initialize` would make tensors like these, which have the layer's own names.
  /// Without an override, the layer must be built before it loads weights.
  virtual Shape input_shape_for(const TensorDict& stored) const;

  /// For accessors: returns one of the layer's tensors, or throws a ValueError if the layer is not built.
  const Tensor& once_built(const Tensor& member) const;

 private:
  friend class detail::Run;
};

}  // namespace reel::nn
