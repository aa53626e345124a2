#pragma once

#include <reel/core/ops/activations.h>
#include <reel/nn/layer.h>

#include <cstdint>

namespace reel::nn {

/// Each list is one number for both axes, or `{height, width}`.
struct Conv2DOptions {
  Ints stride = 1;
  Ints padding = 0;
  Ints dilation = 1;
  std::int64_t groups = 1;  ///< Must divide both the channels and the filters.
  bool bias = true;
};

/// A convolution from [N, C, H, W] to [N, filters, H', W']: `Conv2D(32, 3, {.padding = 1})`.
class Conv2D : public LazyLayer {
 public:
  Conv2D(std::int64_t filters, const Ints& kernel_size, const Conv2DOptions& options = {});

  /// [filters, C / groups, height, width].
  const Tensor& weight() const;
  /// [filters]; undefined if there is none.
  const Tensor& bias() const;

 protected:
  Tensor forward(const Tensor& x) override;
  void initialize(const Shape& input) override;
  Shape input_shape_for(const TensorDict& stored) const override;

 private:
  friend class Sequential;
  Tensor forward_with(const Tensor& x, Activation activation) const;

  std::int64_t filters_;
  Ints kernel_size_;
  Conv2DOptions options_;
  Tensor weight_;
  Tensor bias_;
};

}  // namespace reel::nn
