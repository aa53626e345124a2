// Sharing rows among the items of a launch, for the kernels that teams.cl serves.
#pragma once

#include <reel/gpu/kernels/plan.h>

namespace reel::gpu {

/// A team of `members` items takes one split of one row. It depends on shapes and the group's size alone, and so do
/// the bits of a sum.
struct Teams {
  std::int64_t rows = 1;
  std::int64_t length = 0;
  std::int64_t splits = 1;
  std::int64_t split_length = 0;
  std::int32_t members = 1;
  /// Whether neighbouring items take neighbouring rows, as opposed to neighbouring elements of a row.
  std::int32_t interleaved = 0;

  Grid grid(const Queue& queue) const;
};

/// Teams that each take a whole row.
Teams teams_for(const Queue& queue, std::int64_t rows, std::int64_t length, bool interleaved = false);

/// Cuts long rows into at most `most` splits, if there are too few rows to fill a device.
Teams split_rows(const Queue& queue, Teams teams, std::int64_t most = 1024);

/// A tensor seen as rows along the axes in a mask, with both kinds of axis in the order of memory.
class Rows {
 public:
  /// With `logical`, a row's elements are in row-major order instead, as positions need.
  Rows(const Shape& shape, const Strides& strides, std::int64_t mask, bool logical = false);

  /// `strides`, unless they need more axes than a Walk has; then others that need one for each walk.
  const Strides& strides() const { return strides_; }

  /// From a row's number to its start, from there to its elements, and to its place among row-major results.
  Walk kept() const;
  Walk reduced() const;
  Walk results() const;
  Teams teams(const Queue& queue) const;

 private:
  std::int64_t count_along(const Ints& axes) const;
  Walk walk(const Strides& strides, const Ints& axes) const;

  Shape shape_;
  Strides strides_;
  Strides result_strides_;
  Ints kept_;
  Ints reduced_;
};

/// A variant of FILE.cl that starts with values.cl and teams.cl.
Variant for_teams(std::string_view file, DType dtype, bool wide);

}  // namespace reel::gpu
