#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace reel::repl {

/// The prelude, precompiled. It depends on the machine's standard library and on where reel lies, so it cannot be
/// shipped: it is built in the user's cache, and again whenever a file that went into it has changed.
class Headers {
 public:
  /// Throws a std::exception that says what is missing.
  explicit Headers(bool rebuilds);
  Headers(const Headers&) = delete;
  Headers& operator=(const Headers&) = delete;
  /// Removes the files if the cache could not take them.
  ~Headers();

  /// The arguments for a compiler that is to use them.
  const std::vector<std::string>& arguments() const { return arguments_; }

 private:
  std::vector<std::string> arguments_;
  std::filesystem::path temporary_folder_;
};

}  // namespace reel::repl
