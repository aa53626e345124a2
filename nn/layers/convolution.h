#pragma once

#include <reel/core/ops/convolution.h>
#include <reel/nn/layer.h>

#include <cstdint>

namespace reel::nn {

/// Each list is one number for all axes, or one for each, as in `{height, width}`.
struct ConvLayerOptions {
  reel::detail::ByName by_name = {};
  Ints stride = 1;
  Ints padding = 0;
  Ints dilation = 1;
  std::int64_t groups = 1;  ///< Must divide both the channels and the filters.
  bool bias = true;
};

/// What the convolutions share.
class Convolution : public LazyLayer {
 public:
  /// [filters, C / groups, kernel_size...]; for ConvTranspose2D, [C, filters / groups, kernel_size...].
  const Tensor& weight() const;
  /// [filters]; undefined if there is none.
  const Tensor& bias() const;

 protected:
  /// Only a transposed convolution has an `output_padding`.
  Convolution(const char* name, int axes, std::int64_t filters, const Ints& kernel_size,
              const ConvLayerOptions& options, const Ints* output_padding = nullptr);

  Tensor forward(const Tensor& x) override;
  void initialize(const Shape& input) override;
  Shape input_shape_for(const TensorDict& stored) const override;

 private:
  friend class Sequential;
  Tensor forward_with(const Tensor& x, Activation activation) const;
  Shape weight_shape(Dim channels) const;
  bool is_transposed() const { return !output_padding_.empty(); }

  const char* name_;
  int axes_;
  std::int64_t filters_;
  Ints kernel_size_;
  Ints output_padding_;
  ConvLayerOptions options_;
  Tensor weight_;
  Tensor bias_;
};

/// From [N, C, L] to [N, filters, L'].
class Conv1D : public Convolution {
 public:
  Conv1D(std::int64_t filters, const Ints& kernel_size, const ConvLayerOptions& options = {});
};

/// From [N, C, H, W] to [N, filters, H', W']: `Conv2D(32, 3, {.padding = 1})`.
class Conv2D : public Convolution {
 public:
  Conv2D(std::int64_t filters, const Ints& kernel_size, const ConvLayerOptions& options = {});
};

/// From [N, C, D, H, W] to [N, filters, D', H', W'].
class Conv3D : public Convolution {
 public:
  Conv3D(std::int64_t filters, const Ints& kernel_size, const ConvLayerOptions& options = {});
};

/// Options of ConvTranspose2D.
struct ConvTransposeLayerOptions {
  reel::detail::ByName by_name = {};
  Ints stride = 1;
  Ints padding = 0;
  Ints output_padding = 0;
  Ints dilation = 1;
  std::int64_t groups = 1;
  bool bias = true;
};

/// `conv_transpose2d` as a layer. `ConvTranspose2D(16, 4, {.stride = 2, .padding = 1})` doubles an image's size.
class ConvTranspose2D : public Convolution {
 public:
  ConvTranspose2D(std::int64_t filters, const Ints& kernel_size, const ConvTransposeLayerOptions& options = {});
};

}  // namespace reel::nn
