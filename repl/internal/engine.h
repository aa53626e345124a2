// C++ that is compiled and run one input at a time. The terminal and the Jupyter kernel are two faces of it.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace reel::repl {

struct EngineOptions {
  bool color = false;  ///< Whether the compiler's messages have terminal colours.
};

/// What became of an input. Whatever its code prints goes to the process's own output, which is flushed by then.
struct Outcome {
  enum class Status { ok, compile_error, link_error, exception, interrupted, crashed, bad_command, quit };

  Status status = Status::ok;
  std::string text = {};      ///< The value of a bare expression or a command's answer, with no last newline.
  std::string warnings = {};  ///< The compiler's, in whole lines.
  std::string error = {};     ///< Why the input failed, in whole lines.

  bool failed() const { return status != Status::ok && status != Status::quit; }
};

struct Completions {
  std::size_t start = 0;  ///< Each match replaces the bytes from here to the cursor.
  std::vector<std::string> matches = {};
};

/// A process has one engine at a time, and calls it from one thread. The user's code runs on another, which is replaced
/// after a crash. The engine handles SIGINT and the signals of crashes for as long as it lives.
class Engine {
 public:
  /// Throws an Error if the compiler cannot start.
  explicit Engine(const EngineOptions& options = {});
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  /// Destroys the user's variables.
  ~Engine();

  /// Runs any number of declarations and statements up to the first that fails, or one command such as `%vars`.
  Outcome execute(std::string_view input);

  /// The number that messages give the next input, as in `In[3]`. It starts at 1, and blank inputs do not count.
  int next_number() const;
  void set_next_number(int number);

  /// The names, members, commands or paths that could go on from the byte `cursor`, in order.
  Completions complete(std::string_view input, std::size_t cursor);

  /// The declarations and comments of the name at the byte `cursor`, or of the call around it. Empty if there is none.
  std::string help(std::string_view input, std::size_t cursor);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// False if more lines should follow, as after an open bracket or a last operator.
bool is_complete(std::string_view input);

/// How many spaces the next line of an incomplete input should start with.
int indentation_after(std::string_view input);

}  // namespace reel::repl
