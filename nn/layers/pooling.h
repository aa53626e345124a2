#pragma once

#include <reel/core/ops/pooling.h>
#include <reel/nn/layer.h>

#include <cstdint>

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

/// The maximum of each window of [N, C, L].
class MaxPool1D : public Layer {
 public:
  explicit MaxPool1D(std::int64_t window, const PoolOptions& options = {});

 protected:
  Tensor forward(const Tensor& x) override;

 private:
  std::int64_t window_;
  PoolOptions options_;
};

/// The mean of each window of [N, C, L], with padding counted as zeros.
class AvgPool1D : public Layer {
 public:
  explicit AvgPool1D(std::int64_t window, const PoolOptions& options = {});

 protected:
  Tensor forward(const Tensor& x) override;

 private:
  std::int64_t window_;
  PoolOptions options_;
};

/// Averages the one to three axes after [N, C] to `size`, one number or one for each: `AdaptiveAvgPool({4, 6})`.
class AdaptiveAvgPool : public Layer {
 public:
  explicit AdaptiveAvgPool(const Ints& size);

 protected:
  Tensor forward(const Tensor& x) override;

 private:
  Ints size_;
};

/// The same with the maximum.
class AdaptiveMaxPool : public Layer {
 public:
  explicit AdaptiveMaxPool(const Ints& size);

 protected:
  Tensor forward(const Tensor& x) override;

 private:
  Ints size_;
};

/// The mean over all axes after [N, C], which are dropped.
class GlobalAvgPool : public Layer {
 public:
  GlobalAvgPool() { declare_static(); }

 protected:
  Tensor forward(const Tensor& x) override;
};

/// The same with the maximum.
class GlobalMaxPool : public Layer {
 public:
  GlobalMaxPool() { declare_static(); }

 protected:
  Tensor forward(const Tensor& x) override;
};

}  // namespace reel::nn
