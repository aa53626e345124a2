#pragma once

#include <reel/repl/internal/compiler_process.h>
#include <reel/repl/internal/engine.h>
#include <reel/repl/internal/linker.h>
#include <reel/repl/internal/messages.h>
#include <reel/repl/internal/runner.h>
#include <reel/repl/internal/sources.h>
#include <reel/repl/internal/text/pieces.h>
#include <reel/repl/internal/transcript.h>

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace reel::repl {

/// Takes C++ through the compiler, the linker and the runner, and remembers what worked.
class Session {
 public:
  explicit Session(bool color);

  /// Runs the pieces of an input up to the first that fails. `name` is for messages.
  Outcome run(const std::string& input, const std::string& name, Timing* timing = nullptr);

  /// Runs a statement of the engine's own, which may write to `__display`, and leaves it out of the transcript.
  Outcome run_own(const std::string& statement);

  std::vector<std::string> look_up(Request::Kind kind, const Name& name);

  const Transcript& transcript() const { return transcript_; }

 private:
  struct Attempt {
    Step step;
    CompilerProcess::Answer answer;

    bool has_compiled() const { return !answer.compiled.object.empty(); }
  };

  void run_pieces(const std::string& input, const std::string& name, Outcome& outcome, Timing* timing);
  void run_again(const std::filesystem::path& header, Outcome& outcome, Timing* timing);
  Attempt compile(Role role, const std::string& text, const Place& place, Timing* timing);
  Attempt compile_next(const std::string& input, const std::string& name, std::span<const Piece>& pieces,
                       Timing* timing);
  bool copies_variables(Attempt& attempt) const;
  bool link_and_run(Attempt& attempt, Outcome& outcome, Timing* timing);
  void record(Attempt attempt);
  std::string retirement_for(const Compiled& compiled) const;
  std::string note_on_users(std::size_t replaced) const;

  bool color_;
  CompilerProcess compiler_;
  Linker linker_;
  Runner runner_;
  Transcript transcript_;
  IncludedFiles included_;
  std::set<std::filesystem::path> running_again_;  // since headers may include each other
};

}  // namespace reel::repl
