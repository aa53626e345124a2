#include <reel/nn/layers/pooling.h>

#include <reel/core/ops/reductions.h>
#include <reel/nn/internal/arguments.h>
#include <reel/nn/internal/blueprint.h>

#include <array>

namespace reel::nn {
namespace {

template <class Window>
void take_options(const Layer& layer, const char* who, int axes, const Window& window, const PoolOptions& options) {
  detail::keep_arguments(layer, {{"window", window}, {"stride", options.stride}, {"padding", options.padding}});
  detail::expect_per_axis(who, "window", window, axes, 1);
  detail::expect_per_axis(who, "padding", options.padding, axes, 0);
  if (!options.stride.empty()) detail::expect_per_axis(who, "stride", options.stride, axes, 1);
}

void take_size(const Layer& layer, const char* who, const Ints& size) {
  detail::keep_arguments(layer, {{"size", size}});
  if (size.empty() || size.size() > 3) fail<ValueError>(who, ": size must be one to three numbers, but is ", size);
  for (const std::int64_t length : size) detail::expect_at_least(who, "size", length, 1);
}

Tensor by_rank(const char* who, const std::array<decltype(&adaptive_avg_pool1d), 3>& pools, const Tensor& x,
               const Ints& size) {
  if (x.ndim() < 3 || x.ndim() > 5)
    fail<ShapeError>(who, ": the input must be [N, C] and one to three more axes, but is ", x.shape());
  return pools[x.ndim() - 3](x, size);
}

void expect_axes_to_pool(const char* who, const Tensor& x) {
  if (x.ndim() < 3) fail<ShapeError>(who, ": the input must be [N, C] and at least one more axis, but is ", x.shape());
}

}  // namespace

MaxPool2D::MaxPool2D(const Ints& window, const PoolOptions& options) : window_(window), options_(options) {
  declare_static();
  take_options(*this, "MaxPool2D", 2, window, options);
}

Tensor MaxPool2D::forward(const Tensor& x) { return max_pool2d(x, window_, options_); }

AvgPool2D::AvgPool2D(const Ints& window, const PoolOptions& options) : window_(window), options_(options) {
  declare_static();
  take_options(*this, "AvgPool2D", 2, window, options);
}

Tensor AvgPool2D::forward(const Tensor& x) { return avg_pool2d(x, window_, options_); }

MaxPool1D::MaxPool1D(std::int64_t window, const PoolOptions& options) : window_(window), options_(options) {
  declare_static();
  take_options(*this, "MaxPool1D", 1, window, options);
}

Tensor MaxPool1D::forward(const Tensor& x) { return max_pool1d(x, window_, options_); }

AvgPool1D::AvgPool1D(std::int64_t window, const PoolOptions& options) : window_(window), options_(options) {
  declare_static();
  take_options(*this, "AvgPool1D", 1, window, options);
}

Tensor AvgPool1D::forward(const Tensor& x) { return avg_pool1d(x, window_, options_); }

AdaptiveAvgPool::AdaptiveAvgPool(const Ints& size) : size_(size) {
  declare_static();
  take_size(*this, "AdaptiveAvgPool", size);
}

Tensor AdaptiveAvgPool::forward(const Tensor& x) {
  return by_rank("AdaptiveAvgPool", {adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d}, x, size_);
}

AdaptiveMaxPool::AdaptiveMaxPool(const Ints& size) : size_(size) {
  declare_static();
  take_size(*this, "AdaptiveMaxPool", size);
}

Tensor AdaptiveMaxPool::forward(const Tensor& x) {
  return by_rank("AdaptiveMaxPool", {adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d}, x, size_);
}

Tensor GlobalAvgPool::forward(const Tensor& x) {
  expect_axes_to_pool("GlobalAvgPool", x);
  return mean(x.flatten(2), 2);
}

Tensor GlobalMaxPool::forward(const Tensor& x) {
  expect_axes_to_pool("GlobalMaxPool", x);
  return max(x.flatten(2), 2).values;
}

}  // namespace reel::nn
