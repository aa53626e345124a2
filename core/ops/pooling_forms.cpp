// Pooling along one axis, and to a given size.
#include <reel/core/ops/pooling.h>

#include <reel/core/internal/builtin.h>

#include <algorithm>

namespace reel {
namespace {

Tensor pool_line(const char* who, Tensor (*pool)(const Tensor&, const Ints&, const PoolOptions&), const Tensor& x,
                 std::int64_t window, const PoolOptions& options) {
  detail::expect_floating(who, x);
  detail::expect_rank(who, "the input", x, 3, "[N, C, L]");
  const Ints stride = options.stride.empty() ? Ints(window) : options.stride;
  const Ints& padding = options.padding;
  if (window < 1 || stride.size() != 1 || stride[0] < 1 || padding.size() != 1 || padding[0] < 0 ||
      padding[0] > window / 2) {
    fail<ValueError>(who, ": the window ", window, ", stride ", stride, " and padding ", padding, " do not fit",
                     "\n  each is one number: the first two from 1 up, and the padding from 0 to half of the window");
  }
  detail::window_positions(who, x.shape(), 2, window, stride[0], padding[0]);
  return pool(x.unsqueeze(2), {1, window}, {.stride = {1, stride[0]}, .padding = {0, padding[0]}}).squeeze(2);
}

// Window i runs from floor(i * length / count) to ceil((i + 1) * length / count).
Tensor pool_axis(const Tensor& x, int axis, std::int64_t count, bool averages) {
  const auto reduce = [&](const Tensor& windows, int along, bool keepdim) {
    return averages ? mean(windows, along, keepdim) : max(windows, along, keepdim).values;
  };
  if (count == 1) return reduce(x, axis, true);
  const std::int64_t length = x.size(axis);
  const auto in_windows = [&](const Tensor& cells, std::int64_t width) {
    Shape shape;
    for (int i = 0; i < x.ndim(); ++i) {
      if (i == axis) shape.push_back(count);
      shape.push_back(i == axis ? Dim(width) : x.shape()[i]);
    }
    return cells.reshape(shape);
  };
  if (length % count == 0) return reduce(in_windows(x, length / count), axis + 1, false);

  // A window that is shorter than the widest repeats its last cell, which a mean then leaves out.
  const std::int64_t width = length / count + 2;
  std::vector<std::int64_t> cells;
  std::vector<double> shares;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t begin = Dim(i) * length / count;
    const std::int64_t end = (Dim(i + 1) * length + count - 1) / count;
    for (std::int64_t cell = begin; cell < begin + width; ++cell) {
      cells.push_back(std::min(cell, end - 1));
      shares.push_back(cell < end ? 1 / static_cast<double>(end - begin) : 0);
    }
  }
  const Tensor windows = in_windows(index_select(x, axis, tensor(cells)), width);
  if (!averages) return reduce(windows, axis + 1, false);
  Shape along{count, width};
  for (int later = axis + 1; later < x.ndim(); ++later) along.push_back(1);
  const Tensor share = tensor(shares, {.dtype = x.dtype(), .device = x.device()}).reshape(along);
  return sum(where(share > 0, windows, 0) * share, axis + 1);
}

Tensor adaptive_pool(const char* who, const Tensor& x, const Ints& sizes, int axes, bool averages) {
  constexpr const char* kAxes[] = {"[N, C, L]", "[N, C, H, W]", "[N, C, D, H, W]"};
  detail::expect_floating(who, x);
  detail::expect_rank(who, "the input", x, 2 + axes, kAxes[axes - 1]);
  if ((sizes.size() != 1 && sizes.size() != axes) || std::ranges::min(sizes) < 1)
    fail<ValueError>(who, ": the output size must be one number or one for each axis, from 1 up, but is ", sizes);
  if (std::find(x.shape().begin() + 2, x.shape().end(), 0) != x.shape().end())
    fail<ShapeError>(who, ": the input ", x.shape(), " has nothing to pool");
  for (int i = 0; i < axes; ++i) {
    // The windows are listed on the host.
    constexpr std::int64_t kMostEnlarged = 1 << 24;
    const std::int64_t size = sizes[sizes.size() == 1 ? 0 : i];
    if (size > kMostEnlarged && size > x.size(2 + i))
      fail<ValueError>(who, ": cannot enlarge ", x.shape(), " past ", kMostEnlarged, " along an axis, to ", sizes);
  }
  // The last axis goes first, so that of tied cells the first in row-major order gets the gradient.
  Tensor y = x.to(detail::widened(x.dtype()));
  for (int i = axes - 1; i >= 0; --i) y = pool_axis(y, 2 + i, sizes[sizes.size() == 1 ? 0 : i], averages);
  return y.to(x.dtype());
}

}  // namespace

Tensor max_pool1d(const Tensor& x, std::int64_t window, const PoolOptions& options) {
  return pool_line("max_pool1d", max_pool2d, x, window, options);
}
Tensor avg_pool1d(const Tensor& x, std::int64_t window, const PoolOptions& options) {
  return pool_line("avg_pool1d", avg_pool2d, x, window, options);
}

Tensor adaptive_avg_pool1d(const Tensor& x, const Ints& size) {
  return adaptive_pool("adaptive_avg_pool1d", x, size, 1, true);
}
Tensor adaptive_avg_pool2d(const Tensor& x, const Ints& size) {
  return adaptive_pool("adaptive_avg_pool2d", x, size, 2, true);
}
Tensor adaptive_avg_pool3d(const Tensor& x, const Ints& size) {
  return adaptive_pool("adaptive_avg_pool3d", x, size, 3, true);
}
Tensor adaptive_max_pool1d(const Tensor& x, const Ints& size) {
  return adaptive_pool("adaptive_max_pool1d", x, size, 1, false);
}
Tensor adaptive_max_pool2d(const Tensor& x, const Ints& size) {
  return adaptive_pool("adaptive_max_pool2d", x, size, 2, false);
}
Tensor adaptive_max_pool3d(const Tensor& x, const Ints& size) {
  return adaptive_pool("adaptive_max_pool3d", x, size, 3, false);
}

}  // namespace reel
