#pragma once

#include <reel/core/std_handles.h>
#include <reel/nn/layers/sequential.h>

#include <concepts>
#include <utility>
#include <vector>

namespace reel::nn {

/// Adds its input to what its layers make of it: `Residual{Dense(64), ReLU(), Dense(64)}`. They are named "body.0",
/// "body.1", ... Several inputs are shared as in a Sequential, and the first is the one that is added.
class Residual : public Layer {
 public:
  /// With these layers, one after another, as its body.
  template <std::derived_from<Layer> First, std::derived_from<Layer>... Rest>
  explicit Residual(First first, Rest... rest) : Residual(body_of(std::move(first), std::move(rest)...)) {}
  /// With any one layer as "body".
  explicit Residual(std::unique_ptr<Layer> body);

  /// Passes the input through a layer, "shortcut", before adding it. That is needed where the body changes the shape:
  /// `Residual{Conv2D(64, 3, {.padding = 1})}.with_shortcut(Conv2D(64, 1))`.
  template <std::derived_from<Layer> L>
  Residual with_shortcut(L layer) && {
    return std::move(*this).with_shortcut(std::unique_ptr<Layer>(new L(std::move(layer))));
  }
  Residual with_shortcut(std::unique_ptr<Layer> layer) &&;

 protected:
  Tensor forward(const Tensor& x) override;
  Tensor forward(const std::vector<Tensor>& inputs) override;

 private:
  template <class... Layers>
  static std::unique_ptr<Layer> body_of(Layers... layers) {
    Sequential body;
    (body.add(std::move(layers)), ...);
    return on_heap(std::move(body));
  }
  static std::unique_ptr<Layer> on_heap(Sequential&& body);
  Tensor joined(const Tensor& x, const Tensor& y) const;

  Layer* body_;
  Layer* shortcut_ = nullptr;
};

}  // namespace reel::nn
