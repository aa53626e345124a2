#include <reel/repl/internal/commands.h>

#include <reel/core/error.h>
#include <reel/io/text.h>
#include <reel/repl/internal/installation.h>
#include <reel/repl/internal/sources.h>
#include <reel/repl/internal/text/cursor.h>
#include <reel/repl/internal/text/tokens.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <sstream>

namespace reel::repl {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kWidestCell = 48;
constexpr std::size_t kWidestParagraph = 80;

struct Call {
  Session& session;
  std::string argument;
  const std::string& input_name;
};

struct Command {
  std::string_view name;
  std::string_view argument;
  std::string_view summary;
  Outcome (*run)(const Call&);
};

Outcome help(const Call& call);

fs::path path_from(std::string_view argument, const std::string& command) {
  if (argument.size() >= 2 && argument.starts_with('"') && argument.ends_with('"'))
    argument = argument.substr(1, argument.size() - 2);
  if (argument.empty()) throw ValueError(command + " needs a file's name");
  return with_home_spelled_out(argument);
}

std::string shortened(std::string_view text) {
  std::size_t end = std::min({text.size(), text.find('\n'), kWidestCell});
  while (end > 0 && end < text.size() && (static_cast<unsigned char>(text[end]) & 0xC0) == 0x80) --end;
  return printable(text.substr(0, end)) + (end < text.size() ? "..." : "");
}

Outcome list_variables(const Call& call) {
  if (!call.argument.empty()) throw ValueError("%vars takes no argument");
  const Transcript& transcript = call.session.transcript();
  std::vector<std::vector<std::string>> rows = {{"Name", "Type", "Value"}};
  std::string statement;
  for (std::size_t id = 0; id < transcript.entities.size(); ++id) {
    const Entity& entity = transcript.entities[id];
    if (entity.type.empty() || entity.is_nested || transcript.is_replaced[id]) continue;
    rows.push_back({entity.name, shortened(entity.type)});
    statement += "::reel::detail::prompt::summarise(__display, " + entity.name + ");";
  }
  if (statement.empty()) return {.text = "There are no variables."};
  // If the values cannot be had, as when one is declared but not defined, the names are still worth listing.
  std::istringstream summaries(call.session.run_own(statement).text);
  std::string summary;
  for (std::size_t i = 1; i < rows.size() && std::getline(summaries, summary, '\0'); ++i)
    rows[i].push_back(shortened(summary));
  return {.text = render_table(rows)};
}

Outcome time_code(const Call& call) {
  if (call.argument.empty()) throw ValueError("%time needs code to run");
  Timing timing;
  Outcome outcome = call.session.run(call.argument, call.input_name, &timing);
  if (!outcome.failed()) outcome.text += (outcome.text.empty() ? "" : "\n") + render(std::move(timing));
  return outcome;
}

Outcome load(const Call& call) {
  const fs::path path = path_from(call.argument, "%load");
  return call.session.run(text_to_run(path), path);
}

Outcome save(const Call& call) {
  const bool overwrites = call.argument == "-f" || call.argument.starts_with("-f ");
  const std::string path = path_from(trimmed(std::string_view(call.argument).substr(overwrites ? 2 : 0)), "%save");
  std::error_code ignored;
  if (!overwrites && fs::exists(fs::symlink_status(path, ignored)))
    throw IOError("'" + path + "' exists; `%save -f " + call.argument + "` would overwrite it");
  io::save_text(path, write_program(call.session.transcript()));
  return {.text = "Saved the inputs that worked to '" + printable(path) + "'"};
}

Outcome quit(const Call& /*call*/) { return {Outcome::Status::quit}; }

constexpr std::array kCommands = {
    Command{"%help", "[NAME]", "Shows a name's declarations and comments, as does NAME?", help},
    Command{"%load", "FILE", "Runs a file as if it were typed", load},
    Command{"%quit", "", "Leaves, as does Ctrl-D", quit},
    Command{"%save", "[-f] FILE", "Saves the inputs that worked as a program; -f overwrites", save},
    Command{"%time", "CODE", "Runs the code, and times compiling and running apart", time_code},
    Command{"%vars", "", "Lists the variables, with their types and shapes", list_variables},
};

Outcome help(const Call& call) {
  if (call.argument.empty()) {
    std::vector<std::vector<std::string>> rows;
    rows.reserve(kCommands.size());
    for (const Command& command : kCommands)
      rows.push_back({std::string(command.name) + ' ' + std::string(command.argument), std::string(command.summary)});
    return {.text =
                "Type C++. A last expression without a semicolon shows its value, and any name\n"
                "can be defined again. Tab completes, and Ctrl-C stops the running code.\n\n" +
                render_table(rows)};
  }
  std::string_view subject = call.argument;
  if (subject.ends_with("()")) subject.remove_suffix(2);
  const std::string text = help_on(call.session, name_ending(subject));
  if (text.empty()) throw ValueError("nothing is named '" + call.argument + "'");
  return {.text = text};
}

std::string wrapped(std::string words) {
  for (std::size_t line = 0; words.size() - line > kWidestParagraph;) {
    const std::size_t space = words.rfind(' ', line + kWidestParagraph);
    if (space == kNone || space < line) break;
    words[space] = '\n';
    line = space + 1;
  }
  return words;
}

}  // namespace

std::vector<std::string> command_names() {
  std::vector<std::string> names;
  names.reserve(kCommands.size());
  for (const Command& command : kCommands) names.emplace_back(command.name);
  return names;
}

std::optional<Outcome> run_command(Session& session, std::string_view input, const std::string& input_name) {
  input = trimmed(input);
  const auto call_with = [&](std::string_view argument) {
    return Call{session, std::string(trimmed(argument)), input_name};
  };
  if (input == "exit" || input == "quit" || input == "help") {  // unless the user has taken the name
    if (std::ranges::count(session.transcript().entities, input, &Entity::name) == 0)
      return input == "help" ? help(call_with("")) : quit(call_with(""));
  }
  if (input.starts_with('?')) return help(call_with(input.substr(1)));
  if (asks_for_help(input)) return help(call_with(input.substr(0, input.rfind('?'))));
  if (!input.starts_with('%')) return std::nullopt;
  const std::string_view name = input.substr(0, input.find_first_of(" \t\n"));
  const auto command = std::ranges::find(kCommands, name, &Command::name);
  if (command == kCommands.end()) throw ValueError("there is no command " + std::string(name) + "; %help lists them");
  return command->run(call_with(input.substr(name.size())));
}

std::string help_on(Session& session, const Name& name) {
  const std::vector<std::string> texts = session.look_up(Request::Kind::help, name);
  if (texts.empty()) return "";
  std::string text = texts.front() + '\n';
  for (const std::string& each : std::span(texts).subspan(1))
    text += '\n' + (texts.front().starts_with("namespace ") ? wrapped(each) : each);
  return printable(text);
}

}  // namespace reel::repl
