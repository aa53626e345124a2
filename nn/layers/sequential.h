#pragma once

#include <reel/core/std_handles.h>
#include <reel/nn/layer.h>

#include <concepts>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace reel::nn {

/// Layers that run one after another: `Sequential model{Dense(8), Tanh(), Dense(1)}`. They are named "0", "1", ...
/// Inputs after the first, such as lengths, a mask or edges, go to each recurrent, attention or graph layer; if the
/// first layer is your own, all go to it alone. The last layer may have several outputs.
class Sequential : public Layer {
 public:
  Sequential();
  template <std::derived_from<Layer>... Layers>
  Sequential(Layers&&... layers) : Sequential() {
    (add(std::forward<Layers>(layers)), ...);
  }
  Sequential(Sequential&& other) noexcept;
  Sequential& operator=(Sequential&& other) noexcept;
  ~Sequential() override;

  /// Appends a layer, under its position or the given name. The reference stays valid if the model moves.
  template <std::derived_from<Layer> L>
  L& add(L layer) {
    return static_cast<L&>(add(std::unique_ptr<Layer>(new L(std::move(layer)))));
  }
  template <std::derived_from<Layer> L>
  L& add(const std::string& name, L layer) {
    return static_cast<L&>(add(name, std::unique_ptr<Layer>(new L(std::move(layer)))));
  }
  Layer& add(std::unique_ptr<Layer> layer);
  Layer& add(const std::string& name, std::unique_ptr<Layer> layer);

  /// The number of layers.
  std::int64_t size() const { return static_cast<std::int64_t>(steps_.size()); }
  /// The layer at a position; a negative one counts from the end.
  Layer& operator[](std::int64_t position) const;

  /// Writes the layers and their weights to one safetensors file. Every layer must be built in, and built.
  void save(const std::string& path) const;
  /// Makes the model that `save` wrote, on the CPU.
  static Sequential load(const std::string& path);

 protected:
  Tensor forward(const Tensor& x) override;
  Tensor forward(const std::vector<Tensor>& inputs) override;
  TensorDict forward_all(const std::vector<Tensor>& inputs) override;

 private:
  struct Step {
    Layer* layer;
    Tensor (*with_relu)(Layer&, const Tensor&);  // runs the layer and the ReLU after it as one op, if they can be
  };

  template <class L>
  static Tensor run_with_relu(Layer& layer, const Tensor& x);
  Tensor run_steps(std::size_t first, std::size_t end, const Tensor& x);

  std::vector<Step> steps_;
};

}  // namespace reel::nn
