// Planning how a kernel finds the elements of a strided operand.
#pragma once

#include <reel/gpu/view.h>

#include <cstdint>

namespace reel::gpu {

inline constexpr int kWalkRank = 8;

/// Turns an element's number into its offset: `offset_in(&walk, i)` in a kernel, which takes the struct by value.
/// Axes that step through memory as one are merged, so that a contiguous operand costs no division. 200 bytes.
struct Walk {
  struct Axis {
    std::int64_t size = 1;
    std::int64_t stride = 0;
    std::uint32_t multiplier = 0;  ///< With `shift`, divides a 31-bit number by `size`.
    std::uint32_t shift = 0;
  };

  Axis axes[kWalkRank];  ///< The innermost first.
  std::int64_t rank = 1;
};

/// Sets `multiplier` and `shift` from `size`.
void prepare_division(Walk::Axis& axis);

/// Whether at most kWalkRank axes are left after merging. If not, `copy` the operand to scratch first.
bool fits_walk(const Shape& shape, const Strides& strides);
bool fits_walk(const Shape& shape, const Strides& strides, const Ints& axes);

/// Counts through all axes, or through `axes` alone, with the last moving fastest. One that does not fit is a
/// ShapeError.
Walk walk_of(const Shape& shape, const Strides& strides);
Walk walk_of(const Shape& shape, const Strides& strides, const Ints& axes);

/// The strides with which a view is seen as having `shape`: zero along the axes that it is broadcast over.
Strides broadcast_strides(const View& view, const Shape& shape);

/// Whether a count or an offset is too large for a 32-bit `index_t`, which is left room for a grid's stride.
constexpr bool needs_wide_offsets(std::int64_t count) { return count >= std::int64_t{1} << 30; }
bool needs_wide_offsets(const Shape& shape, const Strides& strides);
/// False for an undefined tensor.
bool needs_wide_offsets(const Tensor& x);

}  // namespace reel::gpu
