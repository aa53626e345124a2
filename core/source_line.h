#pragma once

namespace reel {

/// A place in the caller's source, for errors to name. Functions take it as a last argument that is left out.
struct SourceLine {
  const char* file = nullptr;
  int line = 0;

  /// As a default argument, the place of the call.
  static constexpr SourceLine current(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};

}  // namespace reel
