#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace reel::repl {

/// The inputs of this session and earlier ones. Each is added to the file at once, so sessions can run side by side,
/// and one that is killed loses nothing. A file that cannot be used is done without.
class InputHistory {
 public:
  explicit InputHistory(std::filesystem::path file);

  /// The oldest comes first.
  const std::vector<std::string>& inputs() const { return inputs_; }
  /// Returns false for a repeat of the last, which is left out.
  bool add(const std::string& input);

 private:
  std::filesystem::path file_;
  std::vector<std::string> inputs_;
};

}  // namespace reel::repl
