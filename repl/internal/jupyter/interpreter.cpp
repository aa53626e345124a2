#include <reel/repl/internal/jupyter/interpreter.h>

#include <algorithm>
#include <chrono>
#include <sstream>
#include <utility>
#include <vector>

namespace reel::repl::jupyter {
namespace {

using nl::json;
using Status = Outcome::Status;

constexpr int kMillisecondsBetweenOutputs = 25;

// Jupyter counts characters, and the engine bytes.
bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

std::size_t bytes_before(const std::string& code, int cursor) {
  if (cursor < 0) return code.size();
  const auto at = std::ranges::find_if(code, [&](char byte) { return starts_character(byte) && cursor-- == 0; });
  return at - code.begin();
}

std::ptrdiff_t characters_before(const std::string& code, std::size_t bytes) {
  return std::ranges::count_if(std::string_view(code).substr(0, bytes), starts_character);
}

std::string without_colors(std::string text) {
  for (std::size_t at = 0; (at = text.find('\x1b', at)) != std::string::npos;) {
    text.erase(at, std::min(text.find('m', at), text.size() - 1) + 1 - at);
  }
  return text;
}

// A notebook shows the traceback alone. The name and the value are for programs that run notebooks.
json error_of(const Outcome& outcome) {
  std::vector<std::string> lines;
  std::istringstream text(outcome.error);
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  std::string value = lines.empty() ? "" : without_colors(lines.front());
  std::string name;
  switch (outcome.status) {
    case Status::compile_error: name = "CompileError"; break;
    case Status::link_error: name = "LinkError"; break;
    case Status::interrupted: name = "KeyboardInterrupt"; break;
    case Status::bad_command: name = "UsageError"; break;
    default: name = value.substr(0, value.find(": ")); value.erase(0, name.size() + 2);
  }
  return {{"ename", name}, {"evalue", value}, {"traceback", lines}};
}

}  // namespace

Interpreter::Interpreter(EngineThread& engine, Output& output, std::function<void(int)> keep_up)
    : engine_(engine), output_(output), keep_up_(std::move(keep_up)) {}

std::string Interpreter::ask(std::function<void(Engine&)> task) {
  std::future<void> result = engine_.start(std::move(task), [&output = output_] { output.wake(); });
  while (result.wait_for(std::chrono::seconds(0)) != std::future_status::ready) keep_up_(kMillisecondsBetweenOutputs);
  keep_up_(0);
  try {
    result.get();
    return "";
  } catch (const std::exception& error) {
    return error.what();
  }
}

json Interpreter::kernel_info_request_impl() {
  return {{"status", "ok"},
          {"implementation", "reel"},
          {"implementation_version", REEL_VERSION_TEXT},
          {"banner", "reel " REEL_VERSION_TEXT ": deep learning in C++. %help lists the commands."},
          {"help_links", json::array()},
          {"language_info",
           {{"name", "c++"},
            {"version", "20"},
            {"mimetype", "text/x-c++src"},
            {"file_extension", ".cpp"},
            {"codemirror_mode", "text/x-c++src"},
            {"pygments_lexer", "cpp"}}}};
}

json Interpreter::execute_request_impl(int number, const std::string& code, bool silent, bool /*store_history*/,
                                       json /*user_expressions*/, bool /*allow_stdin*/) {
  Outcome outcome;
  const std::string failure = ask([&](Engine& engine) {
    engine.set_next_number(number);
    outcome = engine.execute(code);
  });
  if (!failure.empty()) outcome = {.status = Status::exception, .error = "Error: " + failure};
  if (!silent && !outcome.warnings.empty()) publish_stream("stderr", outcome.warnings);
  if (outcome.failed()) {
    json reply = error_of(outcome);
    if (!silent) publish_execution_error(reply["ename"], reply["evalue"], reply["traceback"]);
    reply["status"] = "error";
    return reply;
  }
  if (!silent && !outcome.text.empty())
    publish_execution_result(number, {{"text/plain", outcome.text}}, json::object());
  json payload = json::array();
  if (outcome.status == Status::quit) payload.push_back({{"source", "ask_exit"}, {"keepkernel", false}});
  return {{"status", "ok"}, {"payload", payload}, {"user_expressions", json::object()}};
}

json Interpreter::complete_request_impl(const std::string& code, int cursor) {
  const std::size_t end = bytes_before(code, cursor);
  Completions found{end};
  ask([&](Engine& engine) { found = engine.complete(code, end); });
  return {{"status", "ok"},
          {"matches", found.matches},
          {"cursor_start", characters_before(code, found.start)},
          {"cursor_end", characters_before(code, end)},
          {"metadata", json::object()}};
}

json Interpreter::inspect_request_impl(const std::string& code, int cursor, int /*detail_level*/) {
  std::string help;
  ask([&](Engine& engine) { help = engine.help(code, bytes_before(code, cursor)); });
  json data = json::object();
  if (!help.empty()) data["text/plain"] = help;
  return {{"status", "ok"}, {"found", !help.empty()}, {"data", data}, {"metadata", json::object()}};
}

json Interpreter::is_complete_request_impl(const std::string& code) {
  if (is_complete(code)) return {{"status", "complete"}};
  return {{"status", "incomplete"}, {"indent", std::string(indentation_after(code), ' ')}};
}

}  // namespace reel::repl::jupyter
