#include <reel/data/transforms.h>

#include <reel/core/internal/fail.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/arranging.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/random.h>
#include <reel/core/ops/rounding.h>
#include <reel/core/ops/selection.h>

#include <algorithm>
#include <cmath>

namespace reel::data {
namespace {

void expect_image(const char* who, const Tensor& image) {
  if (image.ndim() < 3)
    fail<ShapeError>(who, ": the image must be [C, H, W] or a batch of such, but is ", image.shape());
}

void expect_pixels(const char* who, const Tensor& image) {
  expect_image(who, image);
  if (image.dtype() == uint8 || is_floating(image.dtype())) return;
  fail<DTypeError>(who, ": the image must be uint8 or floating-point, but is ", image.dtype());
}

std::pair<std::int64_t, std::int64_t> height_and_width(const char* who, const Ints& size) {
  if (size.empty() || size.size() > 2 || size[0] < 1 || size[-1] < 1) {
    fail<ValueError>(who, ": the size must be one positive number or {height, width}, but is ", size);
  }
  return {size[0], size[-1]};
}

// The size of a crop, which must lie within the picture.
std::pair<std::int64_t, std::int64_t> window(const char* who, const Tensor& image, const Ints& size,
                                             std::int64_t top = 0, std::int64_t left = 0) {
  expect_image(who, image);
  const auto [height, width] = height_and_width(who, size);
  if (top < 0 || left < 0 || height > image.size(-2) - top || width > image.size(-1) - left) {
    fail<ShapeError>(who, ": ", height, " x ", width, " at (", top, ", ", left, ") does not fit into ", image.shape());
  }
  return {height, width};
}

// The shape of one random draw for each picture.
Shape one_each(const Tensor& image) {
  Shape shape = image.shape();
  for (const int axis : {-3, -2, -1}) shape[axis] = 1;
  return shape;
}

// `interpolate` reads two neighbours however far it shrinks, and so aliases. Here the triangle widens with the step.
Tensor resample(const Tensor& image, int axis, std::int64_t size, DType dtype) {
  const std::int64_t given = image.size(axis);
  if (given == size) return image.to(dtype);
  const double step = static_cast<double>(given) / static_cast<double>(size);
  const double reach = std::max(step, 1.0);
  const std::int64_t taps = std::min(given, static_cast<std::int64_t>(std::ceil(2 * reach)));
  std::vector<std::int64_t> positions(taps * size);
  std::vector<double> weights(taps * size);
  for (std::int64_t i = 0; i < size; ++i) {
    const double centre = ((static_cast<double>(i) + 0.5) * step) - 0.5;
    const std::int64_t first = std::clamp<std::int64_t>(std::floor(centre - reach) + 1, 0, given - taps);
    double total = 0;
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      positions[(tap * size) + i] = first + tap;
      total += weights[(tap * size) + i] =
          std::max(0.0, 1 - (std::abs(static_cast<double>(first + tap) - centre) / reach));
    }
    for (std::int64_t tap = 0; tap < taps; ++tap) weights[(tap * size) + i] /= total;
  }

  const Tensor at = tensor(positions, {.device = image.device()}).reshape({taps, size});
  const Tensor by = tensor(weights, {.dtype = dtype, .device = image.device()})
                        .reshape(axis == -1 ? Shape{taps, size} : Shape{taps, size, 1});
  const auto term = [&](std::int64_t tap) { return index_select(image, axis, at.select(0, tap)) * by.select(0, tap); };
  Tensor result = term(0);
  for (std::int64_t tap = 1; tap < taps; ++tap) result = result + term(tap);
  return result;
}

Tensor random_window(const Tensor& image, int axis, std::int64_t size) {
  const Tensor start = randint(image.size(axis) - size + 1, one_each(image), {.device = image.device()});
  const Tensor steps = arange(size, {.device = image.device()});
  Shape shape = image.shape();
  shape[axis] = size;
  return gather(image, axis, (start + (axis == -1 ? steps : steps.unsqueeze(1))).expand(shape));
}

}  // namespace

Tensor resize(const Tensor& image, const Ints& size) {
  expect_pixels("resize", image);
  auto [height, width] = height_and_width("resize", size);
  const std::int64_t shorter = std::min(image.size(-2), image.size(-1));
  if (shorter == 0) fail<ShapeError>("resize: the image ", image.shape(), " has no pixels");
  if (size.size() == 1) {
    height = size[0] * image.size(-2) / shorter;
    width = size[0] * image.size(-1) / shorter;
  }
  const DType dtype = image.dtype() == float64 ? float64 : float32;
  const Tensor result = resample(resample(image, -2, height, dtype), -1, width, dtype);
  return (image.dtype() == uint8 ? round(result) : result).to(image.dtype());
}

Tensor crop(const Tensor& image, std::int64_t top, std::int64_t left, const Ints& size) {
  const auto [height, width] = window("crop", image, size, top, left);
  return image.narrow(-2, top, height).narrow(-1, left, width);
}

Tensor center_crop(const Tensor& image, const Ints& size) {
  const auto [height, width] = window("center_crop", image, size);
  return crop(image, (image.size(-2) - height) / 2, (image.size(-1) - width) / 2, size);
}

Tensor random_crop(const Tensor& image, const Ints& size, std::int64_t padding) {
  expect_image("random_crop", image);
  if (padding < 0) fail<ValueError>("random_crop: padding must not be negative, but is ", padding);
  const Tensor padded = padding == 0 ? image : pad(image, {padding, padding, padding, padding});
  const auto [height, width] = window("random_crop", padded, size);
  return random_window(random_window(padded, -2, height), -1, width);
}

Tensor random_flip(const Tensor& image, double p) {
  expect_image("random_flip", image);
  if (std::isnan(p) || p < 0 || p > 1) fail<ValueError>("random_flip: p must be from 0 to 1, but is ", p);
  return where(rand(one_each(image), {.device = image.device()}) < p, flip(image, -1), image);
}

Tensor normalize_image(const Tensor& image, const std::vector<double>& mean, const std::vector<double>& deviation) {
  expect_pixels("normalize_image", image);
  if (!std::ranges::all_of(deviation, [](double value) { return value > 0; })) {
    fail<ValueError>("normalize_image: each deviation must be above 0");
  }
  const Tensor values = image.dtype() == uint8 ? image.to(float32) / 255 : image;
  const auto per_channel = [&](const std::vector<double>& figures) {
    if (figures.size() != 1 && std::ssize(figures) != image.size(-3)) {
      fail<ShapeError>("normalize_image: ", figures.size(), " figures do not fit the channels of ", image.shape());
    }
    return tensor(figures, {.dtype = values.dtype(), .device = image.device()}).reshape({-1, 1, 1});
  };
  return (values - per_channel(mean)) / per_channel(deviation);
}

}  // namespace reel::data
