#include <reel/io/internal/elements.h>

#include <reel/core/internal/fail.h>
#include <reel/core/ops/creation.h>

#include <algorithm>
#include <cstring>

namespace reel::io {
namespace {

// Works from the last element down, so that none is overwritten before it has moved.
void widen_in_place(std::uint8_t* data, std::int64_t count, const Encoding& encoding) {
  const auto wide = static_cast<std::int64_t>(size_of(encoding.dtype));
  const std::int64_t narrow = encoding.bytes;
  for (std::int64_t i = count - 1; i >= 0; --i) {
    std::uint8_t* element = data + (i * wide);
    std::memmove(element, data + (i * narrow), narrow);
    const bool negative = !encoding.is_unsigned && element[narrow - 1] >= 0x80;
    std::memset(element + narrow, negative ? 0xFF : 0, wide - narrow);
  }
}

}  // namespace

std::string_view name_of(DType dtype, std::span<const NamedEncoding> table) {
  return std::ranges::find(table, dtype, [](const NamedEncoding& row) { return row.encoding.dtype; })->name;
}

std::optional<std::int64_t> stored_bytes(const Shape& shape, const Encoding& encoding) {
  auto in_memory = static_cast<std::int64_t>(size_of(encoding.dtype));
  for (const std::int64_t size : shape) {
    if (size != 0 && __builtin_mul_overflow(in_memory, size, &in_memory)) return std::nullopt;
  }
  return std::int64_t{numel(shape)} * encoding.bytes;
}

Tensor read_elements(const Shape& shape, const Encoding& encoding,
                     const std::function<void(void*, std::int64_t)>& read) {
  Tensor result = empty(shape, {.dtype = encoding.dtype});
  const std::int64_t count = result.numel();
  if (count == 0) return result;

  auto* const data = static_cast<std::uint8_t*>(result.raw_data());
  std::uint8_t* const end = data + (count * encoding.bytes);
  read(data, end - data);
  if (encoding.order != std::endian::native && encoding.bytes > 1) {
    for (std::uint8_t* at = data; at != end; at += encoding.bytes) std::reverse(at, at + encoding.bytes);
  }
  if (encoding.bytes < static_cast<int>(size_of(encoding.dtype))) widen_in_place(data, count, encoding);
  // Kernels rely on a bool being 0 or 1.
  if (encoding.dtype == bool_) std::replace_if(data, end, [](std::uint8_t byte) { return byte > 1; }, 1);
  return result;
}

std::optional<std::uint64_t> first_past_int64(const Tensor& loaded, const Encoding& encoding) {
  if (!encoding.is_unsigned || encoding.bytes != 8 || loaded.numel() == 0) return std::nullopt;
  for (const std::int64_t value : std::span(loaded.data<std::int64_t>(), loaded.numel())) {
    if (value < 0) return static_cast<std::uint64_t>(value);
  }
  return std::nullopt;
}

void expect_values(const Tensor& tensor, const std::string& subject) {
  if (!tensor.defined()) fail<ValueError>(subject, " is undefined");
  if (tensor.device().is_meta()) fail<NoDataError>(subject, " has no values");
}

}  // namespace reel::io
