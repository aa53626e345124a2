// Steps through the elements of several strided arrays together.
#pragma once

#include <reel/core/tensor.h>

#include <algorithm>
#include <array>
#include <cstdint>

namespace reel::cpu {

/// The stride of `x` along an axis of a shape that it broadcasts to.
inline std::int64_t broadcast_stride(const Tensor& x, int rank, std::int64_t axis) {
  const std::int64_t own = axis - (rank - x.ndim());
  return own >= 0 && x.shape().begin()[own] != 1 ? x.strides().begin()[own] : 0;
}

/// Axes that continue each other in every array are merged. The innermost comes first, and the second is always set.
template <int Arrays>
struct Walk {
  using Steps = std::array<std::int64_t, Arrays>;  // one for each array

  /// With the axes nested as in `order`, outermost first. Those that it leaves out stay at 0.
  template <class StridesOf>
  Walk(const Shape& shape, const Ints& order, const StridesOf& strides_of) {
    sizes[0] = sizes[1] = 1;
    strides[0].fill(1);
    strides[1].fill(0);
    for (const std::int64_t* axis = order.end(); axis-- != order.begin();) {
      // With an empty axis, no element is ever asked for.
      if (const std::int64_t size = shape.begin()[*axis].code(); size > 1) add_outer_axis(size, strides_of(*axis));
    }
  }

  /// Covers `count` elements from `begin`. `visit(offsets, done, rows, length)` gets stretches of the innermost axis
  /// that follow each other along the second.
  template <class Visit>
  void for_each_plane(std::int64_t begin, std::int64_t count, const Visit& visit) const {
    if (count == 0) return;
    std::int64_t position[kMaxRank];
    position[0] = position[1] = 0;
    Steps at = {};
    for (int axis = 0; axis < rank; ++axis) {
      const bool within = begin < sizes[axis];  // spares most calls the divisions
      position[axis] = within ? begin : begin % sizes[axis];
      begin = within ? 0 : begin / sizes[axis];
      advance(at, axis, position[axis]);
    }
    for (std::int64_t done = 0;;) {
      const std::int64_t length = std::min(sizes[0] - position[0], count - done);
      std::int64_t rows = length < sizes[0] ? 1 : sizes[1] - position[1];
      if (rows * length > count - done) rows = (count - done) / length;
      visit(at, done, rows, length);
      done += rows * length;
      if (done == count) return;
      advance(at, 0, -position[0]);
      position[0] = 0;
      for (int axis = 1; axis < rank; ++axis, rows = 1) {
        advance(at, axis, rows);
        position[axis] += rows;
        if (position[axis] < sizes[axis]) break;
        advance(at, axis, -sizes[axis]);
        position[axis] = 0;
      }
    }
  }

  /// The same, with `visit(offsets, length)` for each stretch.
  template <class Visit>
  void for_each_run(std::int64_t begin, std::int64_t count, const Visit& visit) const {
    for_each_plane(begin, count, [&](Steps at, std::int64_t /*done*/, std::int64_t rows, std::int64_t length) {
      const Steps next = strides[1];
      for (; rows > 0; --rows) {
        visit(at, length);
#pragma GCC unroll 4
        for (int i = 0; i < Arrays; ++i) at[i] += next[i];
      }
    });
  }

  int rank = 1;
  std::int64_t sizes[kMaxRank];
  Steps strides[kMaxRank];

 private:
  void advance(Steps& at, int axis, std::int64_t count) const {
#pragma GCC unroll 4
    for (int i = 0; i < Arrays; ++i) at[i] += count * strides[axis][i];
  }

  void add_outer_axis(std::int64_t size, const Steps& steps) {
    if (sizes[rank - 1] != 1) {
      Steps continued = {};
      advance(continued, rank - 1, sizes[rank - 1]);
      if (steps == continued) {
        sizes[rank - 1] *= size;
        return;
      }
      ++rank;
    }
    sizes[rank - 1] = size;
    strides[rank - 1] = steps;
  }
};

}  // namespace reel::cpu
