#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

namespace reel {

/// The type of a tensor's elements. Integers, then floats, stand in order of width.
enum class DType : std::uint8_t { bool_, uint8, int8, int32, int64, float16, bfloat16, float32, float64 };
using enum DType;

/// Whether it holds floating-point numbers.
constexpr bool is_floating(DType dtype) { return dtype >= float16; }
/// Whether it is one of the two 16-bit floats.
constexpr bool is_half(DType dtype) { return dtype == float16 || dtype == bfloat16; }

/// Bytes in one element.
constexpr std::size_t size_of(DType dtype) {
  switch (dtype) {
    case float64:
    case int64: return 8;
    case float32:
    case int32: return 4;
    case float16:
    case bfloat16: return 2;
    default: return 1;
  }
}

/// The narrowest dtype that both convert to, by PyTorch's rules. uint8 with int8 gives int32, as there is no int16.
DType promote_types(DType a, DType b);

/// Such as "float32".
std::string to_string(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

/// The dtype that stores a C++ type.
template <class T>
consteval DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return bool_;
  } else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return sizeof(T) == 4 ? float32 : float64;
  } else if constexpr (std::is_integral_v<T> && sizeof(T) == 1) {
    return std::is_signed_v<T> ? int8 : uint8;
  } else {
    static_assert(std::is_integral_v<T> && std::is_signed_v<T> && (sizeof(T) == 4 || sizeof(T) == 8),
                  "use float, double, bool, uint8_t, int8_t, int32_t or int64_t");
    return sizeof(T) == 4 ? int32 : int64;
  }
}

}  // namespace reel
