// First layers that keep, in the model, the figures by which its data was prepared.
#pragma once

#include <reel/data/table_encoder.h>
#include <reel/nn/layer.h>

#include <cstdint>

namespace reel::nn {

/// Options of Standardize.
struct StandardizeOptions {
  std::int64_t axis = 1;  ///< The features or channels. Each has figures of its own.
};

/// (x - mean) / deviation by fixed figures, which are buffers: `Sequential model{Standardize(train.x), Dense(1)}`.
/// NaN stands for a missing value, and becomes 0, which is the mean.
class Standardize : public Layer {
 public:
  /// Takes the figures from training samples, passing over NaN. A constant feature gets a deviation of 1.
  explicit Standardize(const Tensor& samples, const StandardizeOptions& options = {});
  /// From two vectors of known figures.
  Standardize(const Tensor& mean, const Tensor& deviation, const StandardizeOptions& options = {});

  /// The figures, one for each feature.
  const Tensor& mean() const { return mean_; }
  const Tensor& deviation() const { return deviation_; }

 protected:
  Tensor forward(const Tensor& x) override;

 private:
  struct Figures;
  Standardize(const Figures& figures, std::int64_t axis);

  std::int64_t axis_;
  Tensor mean_;
  Tensor deviation_;
};

/// Carries a TableEncoder, so that `Sequential::save` stores it. It passes on what the encoder's `inputs` has made.
class TableInput : public Layer {
 public:
  explicit TableInput(const data::TableEncoder& encoder);

  /// The one that it carries.
  const data::TableEncoder& encoder() const { return encoder_; }

 protected:
  Tensor forward(const Tensor& x) override;

 private:
  data::TableEncoder encoder_;
  std::int64_t features_;
};

/// The encoder of the TableInput in a model, such as one from `Sequential::load`. A ValueError if it has none.
data::TableEncoder table_encoder(const Layer& model);

}  // namespace reel::nn
