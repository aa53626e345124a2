#pragma once

#include <reel/core/ops/embedding.h>
#include <reel/nn/layer.h>

#include <cstdint>

namespace reel::nn {

/// A table of vectors, from integer ids of any shape to [..., features]: `Embedding(10000, 64)`.
/// An id outside 0 to count - 1 is an IndexError that names it.
class Embedding : public Layer {
 public:
  Embedding(std::int64_t count, std::int64_t features, const EmbeddingOptions& options = {});

  /// [count, features], standard normal at first. The row at `padding_index` starts as zeros.
  const Tensor& weight() const { return weight_; }

 protected:
  Tensor forward(const Tensor& ids) override;

 private:
  EmbeddingOptions options_;
  Tensor weight_;
};

/// Adds a learned vector for each position to [..., T, features], where T is at most `max_length`.
class PositionEmbedding : public LazyLayer {
 public:
  explicit PositionEmbedding(std::int64_t max_length);

  /// [max_length, features], normal at first with a standard deviation of 0.02.
  const Tensor& weight() const;

 protected:
  Tensor forward(const Tensor& x) override;
  void initialize(const Shape& input) override;
  Shape input_shape_for(const TensorDict& stored) const override;

 private:
  std::int64_t max_length_;
  Tensor weight_;
};

}  // namespace reel::nn
