#pragma once

#include <reel/core/std_handles.h>
#include <reel/nn/layer.h>

#include <cstdint>

namespace reel::nn {

/// max(x, 0). In a Sequential, it is fused into a Dense, Conv1D, Conv2D or Conv3D just before it.
class ReLU : public Layer {
 public:
  ReLU() { declare_static(); }

 protected:
  Tensor forward(const Tensor& x) override;
};

/// x times the normal distribution function of x, in its exact form.
class GELU : public Layer {
 public:
  GELU() { declare_static(); }

 protected:
  Tensor forward(const Tensor& x) override;
};

/// x * sigmoid(x).
class SiLU : public Layer {
 public:
  SiLU() { declare_static(); }

 protected:
  Tensor forward(const Tensor& x) override;
};

/// log(1 + exp(x)).
class Softplus : public Layer {
 public:
  Softplus() { declare_static(); }

 protected:
  Tensor forward(const Tensor& x) override;
};

/// 1 / (1 + exp(-x)). Losses take logits, so a model seldom needs to end in it.
class Sigmoid : public Layer {
 public:
  Sigmoid() { declare_static(); }

 protected:
  Tensor forward(const Tensor& x) override;
};

/// The hyperbolic tangent.
class Tanh : public Layer {
 public:
  Tanh() { declare_static(); }

 protected:
  Tensor forward(const Tensor& x) override;
};

/// x where it is positive, and `negative_slope * x` elsewhere.
class LeakyReLU : public Layer {
 public:
  explicit LeakyReLU(double negative_slope = 0.01);

 protected:
  Tensor forward(const Tensor& x) override;

 private:
  double negative_slope_;
};

/// x where it is positive, and `alpha * (exp(x) - 1)` elsewhere.
class ELU : public Layer {
 public:
  explicit ELU(double alpha = 1.0);

 protected:
  Tensor forward(const Tensor& x) override;

 private:
  double alpha_;
};

/// Probabilities along an axis. Losses take logits, so a model seldom needs to end in it.
class Softmax : public Layer {
 public:
  explicit Softmax(std::int64_t axis = -1);

 protected:
  Tensor forward(const Tensor& x) override;

 private:
  std::int64_t axis_;
};

/// The logarithm of Softmax, computed stably.
class LogSoftmax : public Layer {
 public:
  explicit LogSoftmax(std::int64_t axis = -1);

 protected:
  Tensor forward(const Tensor& x) override;

 private:
  std::int64_t axis_;
};

/// Any function without parameters, as a layer: `Lambda([](const Tensor& x) { return sin(x); })`.
class Lambda : public Layer {
 public:
  explicit Lambda(std::function<Tensor(const Tensor&)> function);

 protected:
  Tensor forward(const Tensor& x) override;

 private:
  std::function<Tensor(const Tensor&)> function_;
};

}  // namespace reel::nn
