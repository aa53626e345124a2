#include <reel/nn/layers/pooling.h>

#include <reel/nn/internal/arguments.h>
#include <reel/nn/internal/blueprint.h>

namespace reel::nn {
namespace {

void check_pooling(const char* who, const Ints& window, const PoolOptions& options) {
  detail::expect_height_and_width(who, "window", window, 1);
  detail::expect_height_and_width(who, "padding", options.padding, 0);
  if (!options.stride.empty()) detail::expect_height_and_width(who, "stride", options.stride, 1);
}

}  // namespace

MaxPool2D::MaxPool2D(const Ints& window, const PoolOptions& options) : window_(window), options_(options) {
  declare_static();
  detail::keep_arguments(*this, {{"window", window}, {"stride", options.stride}, {"padding", options.padding}});
  check_pooling("MaxPool2D", window, options);
}

Tensor MaxPool2D::forward(const Tensor& x) { return max_pool2d(x, window_, options_); }

AvgPool2D::AvgPool2D(const Ints& window, const PoolOptions& options) : window_(window), options_(options) {
  declare_static();
  detail::keep_arguments(*this, {{"window", window}, {"stride", options.stride}, {"padding", options.padding}});
  check_pooling("AvgPool2D", window, options);
}

Tensor AvgPool2D::forward(const Tensor& x) { return avg_pool2d(x, window_, options_); }

}  // namespace reel::nn
