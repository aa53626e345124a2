#pragma once

#include <reel/core/ops/activations.h>
#include <reel/nn/layer.h>

#include <cstdint>

namespace reel::nn {

/// Options of Dense.
struct DenseOptions {
  bool bias = true;
};

/// A fully connected layer, from [..., in] to [..., units]: `Dense(128)`.
class Dense : public LazyLayer {
 public:
  explicit Dense(std::int64_t units, const DenseOptions& options = {});

  /// A layer whose weight is this very tensor [units, in], which another layer may have too. It gets a bias of its own:
  /// `Dense::tied_to(embedding.weight(), {.bias = false})`.
  static Dense tied_to(const Tensor& weight, const DenseOptions& options = {});

  /// [units, in].
  const Tensor& weight() const;
  /// [units]; undefined if there is none.
  const Tensor& bias() const;

 protected:
  Tensor forward(const Tensor& x) override;
  void initialize(const Shape& input) override;
  Shape input_shape_for(const TensorDict& stored) const override;

 private:
  friend class Sequential;
  Tensor forward_with(const Tensor& x, Activation activation) const;

  std::int64_t units_;
  DenseOptions options_;
  Tensor weight_;
  Tensor bias_;
};

}  // namespace reel::nn
