// Building messages and throwing, with all the work kept off the caller's path.
#pragma once

#include <reel/core/device.h>
#include <reel/core/dtype.h>
#include <reel/core/error.h>
#include <reel/core/shape.h>

#include <string>
#include <string_view>
#include <type_traits>

namespace reel {
namespace detail {

void append(std::string& text, std::string_view part);
void append_real(std::string& text, double part);
void append_integer(std::string& text, std::int64_t part);

template <class T>
  requires(!std::is_convertible_v<T, std::string_view>)
void append(std::string& text, const T& part) {
  if constexpr (std::is_floating_point_v<T>) {
    append_real(text, part);
  } else if constexpr (std::is_unsigned_v<T>) {
    append(text, std::to_string(part));
  } else if constexpr (std::is_integral_v<T>) {
    append_integer(text, part);
  } else {
    append(text, to_string(part));
  }
}

}  // namespace detail

/// Joins text, numbers and anything with a `to_string`.
template <class... Parts>
std::string message(const Parts&... parts) {
  std::string text;
  (detail::append(text, parts), ...);
  return text;
}

template <class ErrorType, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw ErrorType(message(parts...));
}

}  // namespace reel
