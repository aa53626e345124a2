#pragma once

#include <reel/core/tensor.h>

#include <cstdint>
#include <functional>

namespace reel::optim::detail {

/// The loss at some length along a direction.
struct LinePoint {
  double length = 0;
  double loss = 0;
  double slope = 0;
  Tensor gradient;
};

struct LineSearchLimits {
  std::int64_t trials;  ///< Evaluations after the first.
  double resolution;    ///< Lengths that differ by less count as one.
};

/// Looks, from `length` on, for a point that meets the strong Wolfe conditions: the loss has fallen enough, and the
/// slope has flattened. At a limit it gives the best point found, which may be `start`.
LinePoint search_line(const std::function<LinePoint(double length)>& evaluate, const LinePoint& start, double length,
                      const LineSearchLimits& limits);

}  // namespace reel::optim::detail
