#pragma once

#include <reel/nn/layer.h>

#include <cstdint>

namespace reel::nn {

struct BatchNormLayerOptions {
  double momentum = 0.1;  ///< The weight of each new batch in the running statistics.
  double eps = 1e-5;
  bool affine = true;  ///< Learns a scale and a shift.
};

/// Standardises each channel of [N, C, ...]: by the batch's statistics in training, and otherwise by running ones.
class BatchNorm : public LazyLayer {
 public:
  explicit BatchNorm(const BatchNormLayerOptions& options = {});

  /// Each is [C]. The weight and the bias are undefined unless `affine`.
  const Tensor& weight() const;
  const Tensor& bias() const;
  const Tensor& running_mean() const;
  const Tensor& running_var() const;

 protected:
  Tensor forward(const Tensor& x) override;
  void initialize(const Shape& input) override;
  Shape input_shape_for(const TensorDict& stored) const override;

 private:
  BatchNormLayerOptions options_;
  Tensor weight_;
  Tensor bias_;
  Tensor running_mean_;
  Tensor running_var_;
  Tensor batches_;
};

struct LayerNormOptions {
  int axes = 1;  ///< How many of the last axes are standardised together.
  double eps = 1e-5;
  bool affine = true;  ///< Learns a scale and a shift.
};

/// Standardises each sample over its last axis, or its last several.
class LayerNorm : public LazyLayer {
 public:
  explicit LayerNorm(const LayerNormOptions& options = {});

  /// Each is shaped as the standardised axes, and undefined unless `affine`.
  const Tensor& weight() const;
  const Tensor& bias() const;

 protected:
  Tensor forward(const Tensor& x) override;
  void initialize(const Shape& input) override;
  Shape input_shape_for(const TensorDict& stored) const override;

 private:
  Shape last_axes(const Shape& input) const;

  LayerNormOptions options_;
  Tensor weight_;
  Tensor bias_;
};

}  // namespace reel::nn
