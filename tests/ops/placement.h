// Moving values between plain arrays and tensors, by reading and writing memory directly.
#pragma once

#include <reel/core/tensor.h>

#include <cstdint>
#include <string>
#include <vector>

#include "tests/ops/array.h"
#include "tests/support/device.h"

namespace reel::test {

/// How an input lies in memory. Gaps hold NaN, or a large integer.
enum class Placement : std::uint8_t {
  contiguous,
  transposed,
  padded,
  padded_transposed,
  stepped,
  reversed,
  channels_last,
  filters_last,
  repeated_first,  ///< A stride of 0 along the first axis.
  repeated_last,
};
std::string name_of(Placement placement);
constexpr bool repeats(Placement placement) { return placement >= Placement::repeated_first; }

/// The values that a placement can hold: those of `array`, but the same all along an axis that repeats.
Array fitted(const Array& array, Placement placement);

/// A tensor on the test device, inside a larger block of memory that can be checked for stray writes.
class Placed {
 public:
  Placed(const Array& array, DType dtype, Placement placement);

  const Tensor& tensor() const { return tensor_; }
  bool is_unchanged() const;
  bool gaps_are_unchanged() const;

 private:
  std::vector<unsigned char> block_bytes() const;

  Tensor block_;
  Tensor tensor_;
  std::vector<unsigned char> original_;
  Sizes offsets_;
};

Array read_array(const Tensor& tensor);
Sizes sizes_of(const Shape& shape);

}  // namespace reel::test
