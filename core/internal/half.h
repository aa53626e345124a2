// The two 16-bit floating-point formats, as storage only: arithmetic happens in float.
#pragma once

#include <bit>
#include <cstdint>

namespace reel::detail {

/// IEEE 754 binary16. Rounds to nearest, ties to even.
struct Float16 {
  Float16() = default;
  explicit Float16(float value) {
    const auto all = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = all & 0x7fffffffU;
    std::uint32_t result = 0;
    if (magnitude > 0x7f800000U) {
      result = 0x7e00;
    } else if (magnitude >= 0x477ff000U) {  // 65520, halfway past the largest finite value
      result = 0x7c00;
    } else if (magnitude < 0x38800000U) {  // below 2^-14: in 0.5 + x, the last place is worth the 2^-24 of a denormal
      result = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000U;
    } else {
      const std::uint32_t rebased = magnitude - (112U << 23);
      result = (rebased + 0xfffU + ((rebased >> 13) & 1U)) >> 13;
    }
    bits = static_cast<std::uint16_t>(result | ((all >> 16) & 0x8000U));
  }

  explicit operator float() const {
    const std::uint32_t magnitude = bits & 0x7fffU;
    const std::uint32_t rebase = magnitude >= 0x7c00U ? 224U << 23 : 112U << 23;
    const std::uint32_t result = magnitude < 0x400U
                                     ? std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F)
                                     : (magnitude << 13) + rebase;
    return std::bit_cast<float>(result | ((bits & 0x8000U) << 16));
  }

  std::uint16_t bits;
};

/// The upper half of a float. Rounds to nearest, ties to even.
struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto all = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (all & 0x7fffffffU) > 0x7f800000U;
    bits = static_cast<std::uint16_t>((is_nan ? all | 0x400000U : all + 0x7fffU + ((all >> 16) & 1U)) >> 16);
  }

  explicit operator float() const { return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16); }

  std::uint16_t bits;
};

}  // namespace reel::detail
