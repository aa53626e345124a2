// The layouts of packed weights. Scales are little-endian float16, and blocks have no alignment.
//
// Q8_0  scale, 32 int8                       value = scale * q
// Q4_0  scale, 16 bytes                      value = scale * (q - 8); low nibbles are the first 16, high the rest
// Q4_K  scale, floor scale, 12 bytes of 6-bit multipliers for both in each of 8 groups of 32, 128 bytes
//                                            value = scale * m * q - floor scale * n; two groups share 32 bytes
// Q6_K  128 bytes of low nibbles, 64 of high pairs of bits, an int8 multiplier for each 16 values, scale
//                                            value = scale * m * (q - 32)
#pragma once

#include <reel/core/ops/quantization.h>

#include <array>
#include <cstdint>

namespace reel::detail {

struct BlockFormat {
  Quantization encoding;
  const char* name;
  std::int64_t values;
  std::int64_t bytes;

  constexpr std::int64_t row_bytes(std::int64_t columns) const { return (columns + values - 1) / values * bytes; }
};

/// The most precise first.
inline constexpr std::array kBlockFormats = {
    BlockFormat{Quantization::bf16, "BF16", 1, 2}, BlockFormat{Quantization::q8_0, "Q8_0", 32, 34},
    BlockFormat{Quantization::q6_k, "Q6_K", 256, 210}, BlockFormat{Quantization::q4_k, "Q4_K", 256, 144},
    BlockFormat{Quantization::q4_0, "Q4_0", 32, 18}};

/// The format with one of GGUF's numbers, or null.
constexpr const BlockFormat* find_block_format(std::int64_t number) {
  for (const BlockFormat& format : kBlockFormats) {
    if (static_cast<std::int64_t>(format.encoding) == number) return &format;
  }
  return nullptr;
}

/// The same, or a ValueError.
const BlockFormat& block_format(const char* who, std::int64_t number);

/// The greatest size of a value that `encode_row` takes, but for BF16. Every scale then fits a float16.
inline constexpr float kLargestEncodable = 65504;

/// Fills `format.row_bytes(columns)` bytes.
void encode_row(const BlockFormat& format, const float* values, std::int64_t columns, std::uint8_t* blocks);

}  // namespace reel::detail
