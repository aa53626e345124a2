#pragma once

#include <reel/core/tensor.h>

#include <cstdint>

namespace reel {

/// Each works on any number of axes.
enum class Interpolation : std::uint8_t {
  nearest,        ///< Rounds positions down, as PyTorch and OpenCV do.
  nearest_exact,  ///< Takes the cell whose centre is nearest, as Pillow does.
  linear,
  cubic,
  bilinear = linear,
  trilinear = linear,
  bicubic = cubic,
};

/// One factor for all axes, or one for each: `2` or `{1.5, 2}`.
struct ScaleFactors {
  constexpr ScaleFactors() = default;
  constexpr ScaleFactors(double all) : values{all}, count(1) {}
  constexpr ScaleFactors(double height, double width) : values{height, width}, count(2) {}
  constexpr ScaleFactors(double depth, double height, double width) : values{depth, height, width}, count(3) {}

  double values[3] = {};
  int count = 0;
};

/// Give either the size or the scale factor.
struct InterpolateOptions {
  /// Of each axis after the first two, or one for all of them.
  Shape size = {};
  /// The sizes are the input's times this, rounded down.
  ScaleFactors scale_factor = {};
  Interpolation mode = Interpolation::nearest;
  /// Lines up the centres of the corner cells, instead of their outer edges. For `linear` and `cubic`.
  bool align_corners = false;
};

/// Resizes [N, C, ...]: `interpolate(images, {.size = {64, 64}, .mode = Interpolation::bilinear})`.
/// Only the nearest modes take integers.
Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

}  // namespace reel
