// Files that a release wrote, and that every later one must read.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

namespace reel::test {

/// Returns `path`. With REEL_RECORD=1, `write(path)` first makes a fixture that is missing; none is ever replaced.
template <class Write>
std::string fixture(const std::string& path, const Write& write) {
  const char* record = std::getenv("REEL_RECORD");  // NOLINT(concurrency-mt-unsafe): no other thread runs
  if (record != nullptr && std::string(record) == "1" && !std::filesystem::exists(path)) write(path);
  return path;
}

}  // namespace reel::test
