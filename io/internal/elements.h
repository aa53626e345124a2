// From the elements in a file to a tensor.
#pragma once

#include <reel/core/tensor.h>

#include <bit>
#include <cstdint>
#include <functional>
#include <optional>

namespace reel::io {

static_assert(std::endian::native == std::endian::little, "the file formats assume a little-endian machine");

/// How a file stores the elements of one tensor.
struct Encoding {
  /// The dtype that they become, which may be a wider integer.
  DType dtype = uint8;
  /// The size of each in the file.
  int bytes = 1;
  /// Whether they are widened with zeros rather than with their sign.
  bool is_unsigned = false;
  std::endian order = std::endian::little;
};

/// The bytes that a tensor takes in a file; none if its sizes are too large to compute with, even beside a 0.
std::optional<std::int64_t> stored_bytes(const Shape& shape, const Encoding& encoding);

/// A CPU tensor of the elements that `read(destination, count)` delivers as bytes, in row-major order. The caller has
/// checked that the file holds `stored_bytes`.
Tensor read_elements(const Shape& shape, const Encoding& encoding,
                     const std::function<void(void*, std::int64_t)>& read);

}  // namespace reel::io
