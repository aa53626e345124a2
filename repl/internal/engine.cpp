#include <reel/repl/internal/engine.h>

#include <reel/core/error.h>
#include <reel/repl/internal/commands.h>
#include <reel/repl/internal/installation.h>
#include <reel/repl/internal/session.h>
#include <reel/repl/internal/text/cursor.h>
#include <reel/repl/internal/text/tokens.h>

#include <algorithm>
#include <filesystem>

namespace reel::repl {
namespace {

namespace fs = std::filesystem;

// The matches that go on from `start`, with which the text before the cursor ends.
Completions matching(std::string_view before, std::string_view start, std::vector<std::string> candidates) {
  std::erase_if(candidates, [&](const std::string& candidate) { return !candidate.starts_with(start); });
  std::ranges::sort(candidates);
  candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());
  return {before.size() - start.size(), std::move(candidates)};
}

Completions complete_path(std::string_view before, std::string_view path) {
  const std::size_t cut = path.rfind('/') + 1;
  const std::string_view start = path.substr(cut);
  std::vector<std::string> names;
  std::error_code ignored;
  for (const auto& entry :
       fs::directory_iterator(cut == 0 ? "." : with_home_spelled_out(path.substr(0, cut)), ignored)) {
    const std::string name = entry.path().filename();
    if ((name.starts_with('.') && start.empty()) || printable(name) != name || name.find('\n') != kNone) continue;
    names.push_back(entry.is_directory(ignored) ? name + '/' : name);
  }
  return matching(before, start, std::move(names));
}

}  // namespace

class Engine::Impl {
 public:
  explicit Impl(const EngineOptions& chosen) : options(chosen), session(chosen.color) {}

  EngineOptions options;
  Session session;
  int next_number = 1;
};

Engine::Engine(const EngineOptions& options) : impl_(std::make_unique<Impl>(options)) { Runner::listen(); }
Engine::~Engine() = default;

int Engine::next_number() const { return impl_->next_number; }
void Engine::set_next_number(int number) { impl_->next_number = number; }

Outcome Engine::execute(std::string_view input) {
  if (trimmed(input).empty()) return {};
  Runner::listen(/*allows_exit=*/trimmed(input).starts_with("exit(") || trimmed(input).starts_with("std::exit("));
  const std::string name = "In[" + std::to_string(impl_->next_number++) + ']';
  try {
    std::optional<Outcome> outcome = run_command(impl_->session, input, name);
    return outcome ? std::move(*outcome) : impl_->session.run(std::string(input), name);
  } catch (const std::exception& error) {
    return {.status = Outcome::Status::bad_command, .error = error_line("error", error.what(), impl_->options.color)};
  }
}

Completions Engine::complete(std::string_view input, std::size_t cursor) {
  Runner::listen();
  const std::string_view before = input.substr(0, cursor);
  const std::string_view command = before.substr(std::min(before.find_first_not_of(" \n"), before.size()));
  if (command.starts_with('%') && command.find_first_of(" \n") == kNone)
    return matching(before, command, command_names());
  if (const std::optional<std::string_view> path = string_ending(before)) return complete_path(before, *path);
  for (const std::string_view start : {"%load ", "%save -f ", "%save "}) {
    if (command.starts_with(start)) return complete_path(before, command.substr(start.size()));
  }

  const Name name = name_ending(before);
  if (name.access == "." && name.owner.empty()) {
    const std::optional<Name> callee = callee_around_end(before);
    if (!callee) return {before.size()};
    return matching(before, name.word, impl_->session.look_up(Request::Kind::options, *callee));
  }
  std::vector<std::string> names = impl_->session.look_up(Request::Kind::complete, name);
  if (name.access.empty()) {
    // The input's own local names are not yet known to the compiler.
    const Tokens tokens(before.substr(0, before.size() - name.word.size()));
    for (std::size_t i = 1; i < tokens.size(); ++i) {
      const bool follows_type = tokens[i - 1].is_word() || tokens[i - 1].is_any({"&", ">"});
      if (tokens[i].is_word() && follows_type) names.emplace_back(tokens[i].text);
    }
  }
  return matching(before, name.word, std::move(names));
}

std::string Engine::help(std::string_view input, std::size_t cursor) {
  Runner::listen();
  while (cursor < input.size() && is_word_character(input[cursor])) ++cursor;
  const std::string_view before = input.substr(0, cursor);
  const Name name = name_ending(before);
  std::string text = name.word.empty() ? "" : help_on(impl_->session, name);
  const std::optional<Name> callee = callee_around_end(before);
  return text.empty() && callee ? help_on(impl_->session, *callee) : text;
}

}  // namespace reel::repl
