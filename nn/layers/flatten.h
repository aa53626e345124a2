#pragma once

#include <reel/nn/layer.h>

namespace reel::nn {

/// Joins all axes but the first: [N, ...] becomes [N, features].
class Flatten : public Layer {
 public:
  Flatten() { declare_static(); }

 protected:
  Tensor forward(const Tensor& x) override;
};

}  // namespace reel::nn
