// Reasoning about strides.
#pragma once

#include <reel/core/op.h>

#include <cstdint>

namespace reel::detail {

/// Sets `numel` from the shape, and strides without gaps in the given layout.
void lay_out(TensorImpl& tensor, Layout layout);

/// Sets `contiguous` and `dense` from the shape and strides.
void classify(TensorImpl& tensor);

/// The axes from the outermost in memory to the innermost.
Ints memory_order(const Strides& strides);
Ints memory_order(const TensorImpl& tensor);

Ints inverse_permutation(const Ints& axes);

/// Whether the two step through memory alike, given equal shapes. Axes of size 1 do not count.
inline bool same_strides(const TensorImpl& a, const TensorImpl& b) {
  if (a.contiguous && b.contiguous) return true;
  const Dim* size = a.shape.begin();
  const std::int64_t* other = b.strides.begin();
  for (const std::int64_t stride : a.strides) {
    if (stride != *other && *size != 1) return false;
    ++size;
    ++other;
  }
  return true;
}

/// The offsets, from the first element, of the lowest and the highest one. The tensor must not be empty.
struct Reach {
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
};
Reach reach(const Shape& shape, const Strides& strides);

/// Whether two elements may lie at one address, as after `expand`.
bool may_overlap_itself(const TensorImpl& tensor);
bool may_overlap(const TensorImpl& a, const TensorImpl& b);

/// Finds strides with which `shape` covers the same elements in the same order, if there are any.
bool reshaped_strides(const TensorImpl& tensor, const Shape& shape, Strides& strides);

/// A new tensor on the same elements, with no history and no base.
Tensor alias_of(const TensorImpl& tensor);

}  // namespace reel::detail
