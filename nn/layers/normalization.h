#pragma once

#include <reel/nn/layer.h>

#include <cstdint>
#include <optional>

namespace reel::nn {

/// Options of BatchNorm.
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

/// Options of LayerNorm.
struct LayerNormOptions {
  int last_axes = 1;  ///< How many of the last axes are standardised together.
  double eps = 1e-5;
  bool affine = true;  ///< Learns a scale and a shift.
  bool bias = true;    ///< False leaves out the shift.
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
  LayerNormOptions options_;
  Tensor weight_;
  Tensor bias_;
};

/// Options of RMSNorm.
struct RMSNormOptions {
  int last_axes = 1;                         ///< How many of the last axes are taken together.
  std::optional<double> eps = std::nullopt;  ///< As in `rms_norm`.
  bool affine = true;                        ///< Learns a scale.
};

/// Divides each sample by the root of its mean square over the last axis, or the last several.
class RMSNorm : public LazyLayer {
 public:
  explicit RMSNorm(const RMSNormOptions& options = {});

  /// Shaped as those axes, and undefined unless `affine`.
  const Tensor& weight() const;

 protected:
  Tensor forward(const Tensor& x) override;
  void initialize(const Shape& input) override;
  Shape input_shape_for(const TensorDict& stored) const override;

 private:
  RMSNormOptions options_;
  Tensor weight_;
};

/// Options of GroupNorm.
struct GroupNormOptions {
  double eps = 1e-5;
  bool affine = true;  ///< Learns a scale and a shift for each channel.
};

/// Standardises each sample of [N, C, ...] within each of `groups` runs of channels: `GroupNorm(8)`.
class GroupNorm : public LazyLayer {
 public:
  explicit GroupNorm(std::int64_t groups, const GroupNormOptions& options = {});

  /// Each is [C], and undefined unless `affine`.
  const Tensor& weight() const;
  const Tensor& bias() const;

 protected:
  Tensor forward(const Tensor& x) override;
  void initialize(const Shape& input) override;
  Shape input_shape_for(const TensorDict& stored) const override;

 private:
  std::int64_t groups_;
  GroupNormOptions options_;
  Tensor weight_;
  Tensor bias_;
};

}  // namespace reel::nn
