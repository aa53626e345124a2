#pragma once

#include <reel/repl/internal/protocol.h>

#include <string>
#include <vector>

namespace reel::repl {

/// The engine's end of reel-compiler. Clang runs there, so that its crash cannot take the user's variables with it.
class CompilerProcess {
 public:
  struct Answer {
    std::vector<Diagnostic> diagnostics = {};
    Compiled compiled = {};
    std::vector<std::string> texts = {};
    bool has_died = false;
  };

  /// Starts the program, and does not wait for it.
  CompilerProcess();
  CompilerProcess(const CompilerProcess&) = delete;
  CompilerProcess& operator=(const CompilerProcess&) = delete;
  ~CompilerProcess();

  /// Throws an Error that says why it cannot start.
  void wait_until_ready();

  /// Ctrl-C abandons the request. If there is an object file, `conclude` must come next.
  Answer ask(const Request& request);
  void conclude(Request::Kind verdict);

 private:
  void start(bool rebuilds_headers);
  void stop();

  int socket_ = -1;
  int process_ = 0;
};

}  // namespace reel::repl
