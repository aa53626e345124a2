// A pass through a model. It builds lazy layers as it reaches them, and undoes its effects unless it is committed.
#pragma once

#include <reel/core/error.h>
#include <reel/core/internal/probe.h>
#include <reel/core/op.h>
#include <reel/nn/internal/layer_state.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace reel::nn::detail {

class Run {
 public:
  enum class Purpose : std::uint8_t {
    call,
    inference,  ///< In evaluation mode, on this thread alone.
    rehearsal   ///< Only to build or to check: even a commit puts back buffers, and draws that initialised nothing.
  };

  struct Output {
    const Layer* layer;
    std::string shapes;  ///< "[2, 3]", or "a [2, 3], b [2]".
  };

  Run(Layer& model, Purpose purpose);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  /// The run whose `forward` this thread is in, if any.
  static Run* current();
  /// Whether that run is for inference.
  static bool is_inferring();

  /// Calls the model. A run may do so many times.
  Tensor forward(Borrowed<Tensor> inputs);
  TensorDict forward_all(Borrowed<Tensor> inputs);
  /// Calls a layer from inside `forward`.
  Tensor call(Layer& layer, Borrowed<Tensor> inputs);
  TensorDict call_all(Layer& layer, Borrowed<Tensor> inputs);
  /// The same, with `compute` in place of the layer's own `forward`.
  template <class Compute>
  auto enter(Layer& layer, Borrowed<Tensor> inputs, const Compute& compute);

  /// Builds a lazy layer to fit stored tensors, which have the layer's own names.
  void initialize_for(Layer& layer, const TensorDict& stored);

  /// Keeps the layers that were built.
  void commit();

  /// The device for layers that are built from inputs without data.
  void set_default_device(Device device) { default_device_ = device; }

  bool is_inference() const { return purpose_ == Purpose::inference; }
  bool is_rehearsal() const { return purpose_ == Purpose::rehearsal; }
  bool has_built_layers() const { return !built_.empty(); }
  /// What each call of a layer gave; kept in rehearsals only.
  const std::vector<Output>& outputs() const { return outputs_; }

 private:
  struct Safeguard;

  /// How much a lazy layer had before it was initialised.
  struct Built {
    LayerState* state;
    std::size_t children;
    std::size_t parameters;
    std::size_t buffers;
    Placement placement;
  };

  void safeguard();
  void undo() noexcept;
  void begin(Borrowed<Tensor> inputs);
  void prepare(Layer& layer, Borrowed<Tensor> inputs);
  void check_membership(Layer& layer) const;
  void initialize(Layer& layer, const Shape& input, const Placement& inferred);
  static bool is_whole(const Tensor& output) { return output.defined(); }
  static bool is_whole(const TensorDict& outputs);
  void finish(const Layer& layer, const Tensor& output);
  void finish(const Layer& layer, const TensorDict& outputs);
  void show(const Layer& layer, const Tensor& output, const std::string& name = {}) const;
  void show(const Layer& layer, const TensorDict& outputs) const;
  void locate(Error& error, const Layer& layer, Borrowed<Tensor> inputs);

  Layer& model_;
  Purpose purpose_;
  bool committed_ = false;
  bool located_ = false;  // the error in flight already names its layer
  Device default_device_;
  const LayerState* running_ = nullptr;
  std::vector<Built> built_;
  std::vector<Output> outputs_;
  std::unique_ptr<Safeguard> safeguard_;
};

template <class Compute>
auto Run::enter(Layer& layer, Borrowed<Tensor> inputs, const Compute& compute) {
  const LayerState& state = layer.layer_state();
  const LayerState* outer = running_;
  located_ = false;
  if (outer != nullptr && state.parent != outer) [[unlikely]]
    check_membership(layer);
  running_ = &state;
  state.revision.get();  // for a step that is being recorded
  try {
    const reel::detail::Probed probed(reel::detail::Region::layer, &layer);
    if (!state.initialized) [[unlikely]]
      prepare(layer, inputs);
    auto output = compute();
    if (is_rehearsal() || !is_whole(output)) [[unlikely]]
      finish(layer, output);
    if (probed.is_observed()) [[unlikely]]
      show(layer, output);
    running_ = outer;
    return output;
  } catch (Error& error) {
    running_ = outer;
    locate(error, layer, inputs);
    throw;
  } catch (...) {
    running_ = outer;
    throw;
  }
}

}  // namespace reel::nn::detail
