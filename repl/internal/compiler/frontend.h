// Clang's interpreter, which parses each piece of input as more of one translation unit.
#pragma once

#include <reel/repl/internal/protocol.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace reel::repl {

std::string clang_version();

/// Returns the paths of the files that it read, or none if it failed, which it explains on the error stream.
std::vector<std::string> precompile(std::vector<std::string> arguments, const std::string& header,
                                    const std::string& output);

/// After anything but a `compile` that succeeded and its `conclude`, it must not be used again.
class Frontend {
 public:
  explicit Frontend(const std::vector<std::string>& arguments);
  ~Frontend();

  Compiled compile(const Request& request, std::function<void(const Diagnostic&)> report);
  void conclude(bool publishes);

  /// Answers a request for completions, options or help.
  std::vector<std::string> look_up(const Request& request);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace reel::repl
