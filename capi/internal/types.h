// The C++ types that a reel_arg can become.
#pragma once

#include <reel/reel_c.h>

#include <string>

namespace reel::capi::detail {

struct Type {
  std::string name;  ///< As a signature shows it.
  unsigned kinds;    ///< A bit for each kind of argument that it takes.
  /// Converts an argument that it accepts, and checks what that points to.
  void (*read)(const reel_arg& arg, const char* parameter, void* value);
  /// A default, as a signature shows it.
  std::string (*show)(const void* value);

  bool accepts(const reel_arg& arg) const { return arg.kind >= 0 && arg.kind < 32 && (kinds >> arg.kind & 1) != 0; }
};

/// types.cpp lists the types that have one.
template <class T>
const Type& type_of();

/// Such as "a tensor".
std::string kind_of(const reel_arg& arg);

}  // namespace reel::capi::detail
