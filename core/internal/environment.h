#pragma once

#include <cstdlib>
#include <string>

namespace reel {

/// An environment variable's value; empty if it is not set.
inline std::string environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): reel never sets one
  return value != nullptr ? value : "";
}

/// The folder that `variable` names, or else `name` in reel's part of the user's cache; empty if there is no home.
inline std::string cache_folder(const char* variable, const char* name) {
  if (std::string chosen = environment(variable); !chosen.empty()) return chosen;
  if (const std::string cache = environment("XDG_CACHE_HOME"); cache.starts_with('/')) return cache + "/reel/" + name;
  const std::string home = environment("HOME");
  return home.empty() ? "" : home + "/.cache/reel/" + name;
}

}  // namespace reel
