// How one element becomes one of another dtype.
#pragma once

#include <reel/core/internal/half.h>

#include <cmath>
#include <cstdint>
#include <type_traits>

namespace reel::cpu {

/// Any byte but zero is true, since a caller's memory may hold more than 0 and 1.
enum class Bool : std::uint8_t {};

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<From, Bool>) {
    return convert<To>(static_cast<std::int32_t>(value != Bool{}));
  } else if constexpr (std::is_class_v<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Bool>) {
    return static_cast<Bool>(value != 0);
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    if (std::abs(value) < 0x1p63F) return static_cast<To>(static_cast<std::int64_t>(value));
    if (std::isnan(value)) return 0;
    return static_cast<To>(value > 0 ? INT64_MAX : INT64_MIN);
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace reel::cpu
