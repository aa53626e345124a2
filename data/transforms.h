// Changes to a picture [C, H, W] or to a batch of them, on any device. A size is {height, width}.
#pragma once

#include <reel/core/tensor.h>

#include <cstdint>
#include <vector>

namespace reel::data {

/// Bilinear, and averaged where it shrinks, as Pillow and torchvision do. With one number for the size, the shorter
/// side gets that and the proportions stay. Takes uint8 or floats, and keeps the dtype.
Tensor resize(const Tensor& image, const Ints& size);

/// A view. In these three, one number for the size makes a square.
Tensor crop(const Tensor& image, std::int64_t top, std::int64_t left, const Ints& size);
Tensor center_crop(const Tensor& image, const Ints& size);
/// From a random place in each picture, after `padding` zeros have been put round it.
Tensor random_crop(const Tensor& image, const Ints& size, std::int64_t padding = 0);

/// Mirrors each picture left to right with probability `p`. To mirror all, use `flip(image, -1)`.
Tensor random_flip(const Tensor& image, double p = 0.5);

/// (image - mean) / deviation, with one figure for each channel or one for all. uint8 is first scaled to 0..1.
Tensor normalize_image(const Tensor& image, const std::vector<double>& mean, const std::vector<double>& deviation);

}  // namespace reel::data
