#include <reel/gpu/walk.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/geometry.h>

#include <algorithm>
#include <bit>
#include <optional>

namespace reel::gpu {
namespace {

Ints all_axes(const Shape& shape) {
  Ints axes;
  for (int axis = 0; axis < shape.size(); ++axis) axes.push_back(axis);
  return axes;
}

std::optional<Walk> merge_axes(const Shape& shape, const Strides& strides, const Ints& axes) {
  Walk walk;
  Walk::Axis* last = walk.axes;
  for (int i = axes.size() - 1; i >= 0; --i) {
    const std::int64_t size = shape[axes[i]];
    const std::int64_t stride = strides[axes[i]];
    if (size <= 1) continue;
    if (last->size == 1) {
      *last = {size, stride};
    } else if (stride == last->size * last->stride) {
      last->size *= size;
    } else if (walk.rank++ == kWalkRank) {
      return std::nullopt;
    } else {
      prepare_division(*last);
      *++last = {size, stride};
    }
  }
  return walk;
}

}  // namespace

// Granlund and Montgomery, "Division by Invariant Integers using Multiplication" (1994), figure 4.1.
void prepare_division(Walk::Axis& axis) {
  if (axis.size > INT32_MAX) return;
  const auto size = static_cast<std::uint64_t>(axis.size);
  axis.shift = std::bit_width(size - 1);
  axis.multiplier = static_cast<std::uint32_t>((((std::uint64_t{1} << axis.shift) - size) << 32) / size + 1);
}

bool fits_walk(const Shape& shape, const Strides& strides) { return fits_walk(shape, strides, all_axes(shape)); }

bool fits_walk(const Shape& shape, const Strides& strides, const Ints& axes) {
  return axes.size() <= kWalkRank || merge_axes(shape, strides, axes).has_value();
}

Walk walk_of(const Shape& shape, const Strides& strides) { return walk_of(shape, strides, all_axes(shape)); }

Walk walk_of(const Shape& shape, const Strides& strides, const Ints& axes) {
  if (const std::optional<Walk> walk = merge_axes(shape, strides, axes)) return *walk;
  fail<ShapeError>("a GPU kernel cannot go through ", shape, " with strides ", strides, "; call contiguous() first");
}

Strides broadcast_strides(const View& view, const Shape& shape) {
  Strides strides;
  for (int axis = -shape.size(); axis < 0; ++axis)
    strides.push_back(axis < -view.shape.size() || view.shape[axis] == 1 ? 0 : view.strides[axis]);
  return strides;
}

bool needs_wide_offsets(const Shape& shape, const Strides& strides) {
  const std::int64_t count = numel(shape);
  if (count == 0) return false;
  const auto [lowest, highest] = detail::reach(shape, strides);
  return needs_wide_offsets(std::max(count, highest - lowest));
}

bool needs_wide_offsets(const Tensor& x) { return x.defined() && needs_wide_offsets(x.shape(), x.strides()); }

}  // namespace reel::gpu
