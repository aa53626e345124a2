// One tiled product for matrices and for convolution, which never unfolds its image in memory:
//
//     c[batch, row, column] = relu(sum over steps of a[batch, row, step] * b[batch, step, column] + bias)
//
// A row or a step is a number with three digits, such as (image, y, x) or (window y, window x, channel). Each digit
// moves through the operands, and through the coordinates of a pixel of `a`. Outside its image, `a` is zero.
#pragma once

#include <reel/gpu/kernels/plan.h>

namespace reel::gpu {

struct Digit {
  std::int64_t size = 1;
  std::int64_t a = 0;      ///< Its stride in `a`.
  std::int64_t other = 0;  ///< For a row, its stride in `c`; for a step, in `b`.
  std::int64_t y = 0;
  std::int64_t x = 0;
};

/// The slowest digit first.
using Counter = std::array<Digit, 3>;

/// Strides are in elements. Neighbouring columns are neighbours in `c`. Only the steps may be none.
struct Contraction {
  DType dtype = float32;
  Buffer a;
  Buffer b;
  Buffer c;
  Counter rows = {};
  Counter steps = {};
  std::int64_t columns = 1;
  std::int64_t b_column_stride = 1;

  std::int64_t batches = 1;
  Walk a_batches = {};
  Walk b_batches = {};
  std::int64_t c_batch_stride = 0;

  /// The offset and the pixel at which the first row and step meet `a`, which may lie outside the image.
  std::int64_t a_origin = 0;
  std::int64_t top = 0;
  std::int64_t left = 0;
  std::int64_t height = 1;
  std::int64_t width = 1;

  Buffer bias = {};  ///< [batches, columns] without gaps, or null.
  bool relu = false;
  /// Whether a small result with many steps may take scratch, to share them among groups.
  bool may_split = true;
};

void contract(Plan& plan, const Contraction& work);

/// Writes relu(a b + bias) to the plan's output, by the best means. The last two axes are the matrices.
void multiply(Plan& plan, View a, View b, Buffer bias, bool relu);

void add_contraction_variants(std::vector<Variant>& variants);

}  // namespace reel::gpu
