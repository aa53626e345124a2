// reel-repl: the prompt in a terminal, or the same inputs from a pipe or a file.
#include <reel/repl/internal/engine.h>
#include <reel/repl/internal/installation.h>
#include <reel/repl/internal/terminal/editor.h>
#include <reel/repl/internal/text/pieces.h>
#include <reel/repl/internal/text/tokens.h>

#include <poll.h>
#include <unistd.h>

#include <array>
#include <exception>
#include <iostream>
#include <optional>
#include <string>

namespace reel::repl {
namespace {

using Status = Outcome::Status;

constexpr int kInterruptedStatus = 130;

bool has_color(int stream) {
  return isatty(stream) != 0 && environment_variable("NO_COLOR").empty() && environment_variable("TERM") != "dumb";
}

Status run_and_show(Engine& engine, const std::string& input) {
  const Outcome outcome = engine.execute(input);
  // The echo of Ctrl-C has left the cursor within a line.
  if (outcome.status == Status::interrupted && isatty(STDERR_FILENO) != 0) std::cerr << '\n';
  std::cerr << outcome.warnings << outcome.error;
  std::cout << outcome.text << (outcome.text.empty() ? "" : "\n") << std::flush;
  return outcome.status;
}

// Cuts standard input into the inputs that Enter would have ended.
class PipedInput {
 public:
  std::optional<std::string> read() {
    std::string input;
    while (has_line(true)) {
      const std::size_t end = pending_.find('\n');
      const std::string_view line = std::string_view(pending_).substr(0, end);
      input += line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0));
      pending_.erase(0, end + 1);
      if (input.starts_with("\xEF\xBB\xBF")) input.erase(0, 3);
      // A writer may be waiting for the answer, so only a line that has already come can go on from a whole input.
      const bool is_whole = Tokens(input).size() > 0 && is_complete(input);
      if (is_whole && !(has_line(false) && continues_input(input, pending_))) return input;
      input += trimmed(input).empty() ? "" : "\n";
    }
    return trimmed(input).empty() || is_interrupted_ ? std::nullopt : std::optional(input);
  }

  bool is_interrupted() const { return is_interrupted_; }

 private:
  bool has_line(bool waits) {
    while (pending_.find('\n') == kNone && !has_ended_) {
      pollfd watched = {STDIN_FILENO, POLLIN, 0};
      const int ready = poll(&watched, 1, waits ? -1 : 0);
      is_interrupted_ = ready < 0;
      if (ready <= 0) return false;
      std::array<char, 4096> bytes = {};
      const ssize_t count = ::read(STDIN_FILENO, bytes.data(), bytes.size());
      has_ended_ = count <= 0;
      has_ended_ ? pending_.append(pending_.empty() ? "" : "\n") : pending_.append(bytes.data(), count);
    }
    return !pending_.empty();
  }

  std::string pending_;
  bool has_ended_ = false;
  bool is_interrupted_ = false;
};

// Ctrl-C ends a script, but not the session of a user who types and has only sent the output elsewhere.
int run_piped(Engine& engine) {
  PipedInput inputs;
  bool has_failed = false;
  while (true) {
    const std::optional<std::string> input = inputs.read();
    const Status without_input = inputs.is_interrupted() ? Status::interrupted : Status::quit;
    const Status status = input ? run_and_show(engine, *input) : without_input;
    if (status == Status::interrupted && isatty(STDIN_FILENO) == 0) return kInterruptedStatus;
    if (status == Status::quit) return has_failed ? 1 : 0;
    has_failed |= status != Status::ok;
  }
}

int run_prompt(Engine& engine) {
  std::cout << "reel " REEL_VERSION_TEXT ": C++20 with the library included. Type %help for help, Ctrl-D to leave.\n";
  Editor editor(engine, has_color(STDOUT_FILENO));
  while (const std::optional<std::string> input = editor.read()) {
    if (run_and_show(engine, *input) == Status::quit) break;
  }
  return 0;
}

}  // namespace
}  // namespace reel::repl

int main() try {
  using namespace reel::repl;
  Engine engine({.color = has_color(STDERR_FILENO)});
  return isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0 ? run_prompt(engine) : run_piped(engine);
} catch (const std::exception& error) {
  std::cerr << "reel: " << error.what() << '\n';
  return 1;
}
