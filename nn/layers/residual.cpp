#include <reel/nn/layers/residual.h>

#include <reel/core/internal/fail.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/nn/internal/blueprint.h>

#include <memory>

namespace reel::nn {

Residual::Residual(std::unique_ptr<Layer> body) : body_(&add("body", std::move(body))) {
  declare_static();
  detail::keep_arguments(*this, {{"body", *body_}, {"has_shortcut", false}});
}

Residual Residual::with_shortcut(std::unique_ptr<Layer> layer) && {
  shortcut_ = &add("shortcut", std::move(layer));
  detail::keep_arguments(*this, {{"body", *body_}, {"has_shortcut", true}, {"shortcut", *shortcut_}});
  return std::move(*this);
}

std::unique_ptr<Layer> Residual::on_heap(Sequential&& body) { return std::make_unique<Sequential>(std::move(body)); }

Tensor Residual::joined(const Tensor& x, const Tensor& y) const {
  const Tensor skipped = shortcut_ != nullptr ? (*shortcut_)(x) : x;
  if (skipped.shape() != y.shape()) {
    fail<ShapeError>("Residual: the body gives ", y.shape(), ", which cannot be added to ", skipped.shape(),
                     shortcut_ != nullptr ? " from the shortcut" : "\n  to change the shape, use with_shortcut");
  }
  return skipped + y;
}

Tensor Residual::forward(const Tensor& x) { return joined(x, (*body_)(x)); }

Tensor Residual::forward(const std::vector<Tensor>& inputs) {
  const Tensor y = (*body_)(inputs);
  return joined(inputs.at(0), y);
}

}  // namespace reel::nn
