#pragma once

#include <string>

namespace reel::debug {

/// Names a part of your code for the Profiler and for CheckFinite, until the end of the C++ scope:
///
///     const debug::Scope scope("augment");
///
/// With neither of those at work, it does nothing.
class Scope {
 public:
  [[nodiscard]] explicit Scope(const char* name);
  [[nodiscard]] explicit Scope(const std::string& name);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();
};

/// Stops the Profiler's clock on this thread for a C++ scope, as around a wait for input. Calls are still counted.
class Untimed {
 public:
  [[nodiscard]] Untimed();
  Untimed(const Untimed&) = delete;
  Untimed& operator=(const Untimed&) = delete;
  ~Untimed();
};

/// Has CheckFinite overlook the ops of a C++ scope, and their gradients.
class AllowNonFinite {
 public:
  [[nodiscard]] AllowNonFinite();
  AllowNonFinite(const AllowNonFinite&) = delete;
  AllowNonFinite& operator=(const AllowNonFinite&) = delete;
  ~AllowNonFinite();
};

}  // namespace reel::debug
