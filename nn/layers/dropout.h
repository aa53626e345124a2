#pragma once

#include <reel/nn/layer.h>

namespace reel::nn {

/// In training, zeroes each element with probability `p` and scales the rest by 1 / (1 - p). Otherwise does nothing.
class Dropout : public Layer {
 public:
  explicit Dropout(double p = 0.5);

 protected:
  Tensor forward(const Tensor& x) override;

 private:
  double p_;
};

}  // namespace reel::nn
