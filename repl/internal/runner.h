#pragma once

#include <reel/repl/internal/engine.h>

#include <functional>
#include <map>
#include <string>

namespace reel::repl {

/// Runs the user's code on a thread of its own, and handles signals for as long as it lives.
///
/// Ctrl-C becomes an exception at the code's next call. Where that cannot work, as in a loop with no calls or after a
/// crash, the thread is parked for good and another takes its place. Unlike a jump out, that leaves no pointer to a
/// dead stack, and none of the library's per-thread state half changed.
class Runner {
 public:
  struct Ending {
    Outcome::Status status = Outcome::Status::ok;
    std::string name = {};  ///< Such as an exception's type.
    std::string text = {};
  };

  Runner();
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  /// Runs the destructors that linked code has registered.
  ~Runner();

  /// What linked code needs of this program.
  static std::map<std::string, void*> symbols();

  /// Forgets any earlier Ctrl-C, at the start of an input. Unless allowed, `exit` ends only the running code.
  static void listen(bool allows_exit = false);
  static bool is_interrupted();

  /// Returns once the code has ended, and its output is flushed.
  Ending run(std::function<void()> code);
};

}  // namespace reel::repl
