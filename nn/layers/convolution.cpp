#include <reel/nn/layers/convolution.h>

#include <reel/core/internal/fail.h>
#include <reel/nn/internal/arguments.h>
#include <reel/nn/internal/blueprint.h>
#include <reel/nn/internal/weights.h>

namespace reel::nn {

Convolution::Convolution(const char* name, int axes, std::int64_t filters, const Ints& kernel_size,
                         const ConvLayerOptions& options, const Ints* output_padding)
    : name_(name),
      axes_(axes),
      filters_(filters),
      kernel_size_(kernel_size),
      output_padding_(output_padding != nullptr ? *output_padding : Ints()),
      options_(options) {
  const auto keep = [&](const auto&... more) {
    detail::keep_arguments(*this, {{"filters", filters},
                                   {"kernel_size", kernel_size},
                                   {"stride", options.stride},
                                   {"padding", options.padding},
                                   {"dilation", options.dilation},
                                   {"groups", options.groups},
                                   {"bias", options.bias},
                                   more...});
  };
  output_padding != nullptr ? keep(detail::Argument("output_padding", output_padding_)) : keep();
  detail::expect_at_least(name, "filters", filters, 1);
  detail::expect_at_least(name, "groups", options.groups, 1);
  detail::expect_per_axis(name, "kernel_size", kernel_size, axes, 1);
  detail::expect_per_axis(name, "stride", options.stride, axes, 1);
  detail::expect_per_axis(name, "padding", options.padding, axes, 0);
  detail::expect_per_axis(name, "dilation", options.dilation, axes, 1);
  if (output_padding != nullptr) detail::expect_per_axis(name, "output_padding", *output_padding, axes, 0);
  if (filters % options.groups != 0) {
    fail<ValueError>(name, ": ", filters, " filters do not divide into ", options.groups, " groups");
  }
}

const Tensor& Convolution::weight() const { return once_built(weight_); }
const Tensor& Convolution::bias() const { return once_built(bias_); }

Shape Convolution::weight_shape(Dim channels) const {
  Shape shape =
      is_transposed() ? Shape{channels, filters_ / options_.groups} : Shape{filters_, channels / options_.groups};
  for (int axis = 0; axis < axes_; ++axis) shape.push_back(kernel_size_[kernel_size_.size() == 1 ? 0 : axis]);
  return shape;
}

void Convolution::initialize(const Shape& input) {
  constexpr const char* kInputs[] = {"[N, C, L]", "[N, C, H, W]", "[N, C, D, H, W]"};
  if (input.size() != 2 + axes_)
    fail<ShapeError>(name_, ": the input must be ", kInputs[axes_ - 1], ", but is ", input);
  const std::int64_t channels = input[1];
  if (channels % options_.groups != 0 || (channels == 0 && is_transposed())) {
    fail<ShapeError>(name_, ": the ", channels, " channels of ", input, " do not divide into ", options_.groups,
                     " groups");
  }
  const Shape shape = weight_shape(channels);
  weight_ = add_parameter("weight", detail::initial_weight(shape));
  if (options_.bias) bias_ = add_parameter("bias", detail::initial_bias(shape, filters_));
}

Shape Convolution::input_shape_for(const TensorDict& stored) const {
  Shape input = detail::stored_shape(stored, "weight", 2 + axes_);
  input[1] = is_transposed() ? input[0] : input[1] * options_.groups;
  detail::expect_stored_as(stored, "weight", weight_shape(input[1]));
  return input;
}

Tensor Convolution::forward(const Tensor& x) {
  if (!is_transposed()) return forward_with(x, Activation::none);
  return conv_transpose2d(x, weight_, bias_,
                          {.stride = options_.stride,
                           .padding = options_.padding,
                           .output_padding = output_padding_,
                           .dilation = options_.dilation,
                           .groups = options_.groups});
}

Tensor Convolution::forward_with(const Tensor& x, Activation activation) const {
  constexpr decltype(&conv2d) kFunctions[] = {conv1d, conv2d, conv3d};
  return kFunctions[axes_ - 1](x, weight_, bias_,
                               {.stride = options_.stride,
                                .padding = options_.padding,
                                .dilation = options_.dilation,
                                .groups = options_.groups,
                                .activation = activation});
}

Conv1D::Conv1D(std::int64_t filters, const Ints& kernel_size, const ConvLayerOptions& options)
    : Convolution("Conv1D", 1, filters, kernel_size, options) {
  declare_static();
}

Conv2D::Conv2D(std::int64_t filters, const Ints& kernel_size, const ConvLayerOptions& options)
    : Convolution("Conv2D", 2, filters, kernel_size, options) {
  declare_static();
}

Conv3D::Conv3D(std::int64_t filters, const Ints& kernel_size, const ConvLayerOptions& options)
    : Convolution("Conv3D", 3, filters, kernel_size, options) {
  declare_static();
}

ConvTranspose2D::ConvTranspose2D(std::int64_t filters, const Ints& kernel_size,
                                 const ConvTransposeLayerOptions& options)
    : Convolution("ConvTranspose2D", 2, filters, kernel_size,
                  {.stride = options.stride,
                   .padding = options.padding,
                   .dilation = options.dilation,
                   .groups = options.groups,
                   .bias = options.bias},
                  &options.output_padding) {
  declare_static();
}

}  // namespace reel::nn
