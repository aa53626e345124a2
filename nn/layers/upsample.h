#pragma once

#include <reel/core/ops/interpolation.h>
#include <reel/nn/layer.h>

namespace reel::nn {

/// `interpolate` as a layer, on [N, C, ...]: `Upsample({.scale_factor = 2, .mode = Interpolation::bilinear})`.
class Upsample : public Layer {
 public:
  explicit Upsample(const InterpolateOptions& options);

 protected:
  Tensor forward(const Tensor& x) override;

 private:
  InterpolateOptions options_;
};

}  // namespace reel::nn
