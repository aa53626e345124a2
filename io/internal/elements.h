// From the elements in a file to a tensor.
#pragma once

#include <reel/core/tensor.h>

#include <bit>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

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

/// A row of a format's table of element types.
struct NamedEncoding {
  std::string_view name;
  Encoding encoding;
};

/// The first name that a dtype has in such a table.
std::string_view name_of(DType dtype, std::span<const NamedEncoding> table);

/// The bytes that a tensor takes in a file; none if its sizes are too large to compute with, even beside a 0.
std::optional<std::int64_t> stored_bytes(const Shape& shape, const Encoding& encoding);

/// A CPU tensor of the elements that `read(destination, count)` delivers as bytes, in row-major order. The caller has
/// checked that the file holds `stored_bytes`.
Tensor read_elements(const Shape& shape, const Encoding& encoding,
                     const std::function<void(void*, std::int64_t)>& read);

/// The first uint64 that `read_elements` could not fit into int64, if there is one.
std::optional<std::uint64_t> first_past_int64(const Tensor& loaded, const Encoding& encoding);

/// An error that starts with `subject`, unless the tensor has values to save.
void expect_values(const Tensor& tensor, const std::string& subject);

}  // namespace reel::io
