#pragma once

#include <reel/core/ops/pooling.h>
#include <reel/nn/layer.h>

namespace reel::nn {

/// The maximum of each window of [N, C, H, W]: `MaxPool2D(2)`, `MaxPool2D(3, {.stride = 2})`.
class MaxPool2D : public Layer {
 public:
  explicit MaxPool2D(const Ints& window, const PoolOptions& options = {});

 protected:
  Tensor forward(const Tensor& x) override;

 private:
  Ints window_;
  PoolOptions options_;
};

/// The mean of each window of [N, C, H, W], with padding counted as zeros.
class AvgPool2D : public Layer {
 public:
  explicit AvgPool2D(const Ints& window, const PoolOptions& options = {});

 protected:
  Tensor forward(const Tensor& x) override;

 private:
  Ints window_;
  PoolOptions options_;
};

}  // namespace reel::nn
