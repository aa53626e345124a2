#include <reel/nn/layers/convolution.h>

#include <reel/core/internal/fail.h>
#include <reel/core/ops/convolution.h>
#include <reel/nn/internal/arguments.h>
#include <reel/nn/internal/blueprint.h>
#include <reel/nn/internal/weights.h>

namespace reel::nn {

Conv2D::Conv2D(std::int64_t filters, const Ints& kernel_size, const Conv2DOptions& options)
    : filters_(filters), kernel_size_(kernel_size), options_(options) {
  declare_static();
  detail::keep_arguments(*this, {{"filters", filters},
                                 {"kernel_size", kernel_size},
                                 {"stride", options.stride},
                                 {"padding", options.padding},
                                 {"dilation", options.dilation},
                                 {"groups", options.groups},
                                 {"bias", options.bias}});
  detail::expect_at_least("Conv2D", "filters", filters, 1);
  detail::expect_at_least("Conv2D", "groups", options.groups, 1);
  detail::expect_height_and_width("Conv2D", "kernel_size", kernel_size, 1);
  detail::expect_height_and_width("Conv2D", "stride", options.stride, 1);
  detail::expect_height_and_width("Conv2D", "padding", options.padding, 0);
  detail::expect_height_and_width("Conv2D", "dilation", options.dilation, 1);
  if (filters % options.groups != 0) {
    fail<ValueError>("Conv2D: ", filters, " filters do not divide into ", options.groups, " groups");
  }
}

const Tensor& Conv2D::weight() const { return once_built(weight_); }
const Tensor& Conv2D::bias() const { return once_built(bias_); }

void Conv2D::initialize(const Shape& input) {
  if (input.size() != 4) fail<ShapeError>("Conv2D: the input must be [N, C, H, W], but is ", input);
  const std::int64_t channels = input[1];
  if (channels % options_.groups != 0) {
    fail<ShapeError>("Conv2D: the ", channels, " channels of ", input, " do not divide into ", options_.groups,
                     " groups");
  }
  const Shape shape{filters_, channels / options_.groups, kernel_size_[0], kernel_size_[-1]};
  weight_ = add_parameter("weight", detail::initial_weight(shape));
  if (options_.bias) bias_ = add_parameter("bias", detail::initial_bias(shape));
}

Shape Conv2D::input_shape_for(const TensorDict& stored) const {
  const Shape& weight = detail::stored_shape(stored, "weight", 4);
  const Shape own{filters_, weight[1], kernel_size_[0], kernel_size_[-1]};
  if (weight != own) fail<ShapeError>("'weight' is stored as ", weight, ", but the layer would have ", own);
  return {1, weight[1] * options_.groups, weight[2], weight[3]};
}

Tensor Conv2D::forward(const Tensor& x) { return forward_with(x, Activation::none); }

Tensor Conv2D::forward_with(const Tensor& x, Activation activation) const {
  return conv2d(x, weight_, bias_, {options_.stride, options_.padding, options_.dilation, options_.groups, activation});
}

}  // namespace reel::nn
