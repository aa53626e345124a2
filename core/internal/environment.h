#pragma once

#include <cstdlib>
#include <string>

namespace reel {

/// An environment variable's value; empty if it is not set.
inline std::string environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): reel never sets one
  return value != nullptr ? value : "";
}

}  // namespace reel
