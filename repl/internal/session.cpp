#include <reel/repl/internal/session.h>

#include <reel/core/error.h>
#include <reel/repl/internal/prelude.h>
#include <reel/repl/internal/prelude_text.h>
#include <reel/repl/internal/text/tokens.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <sstream>

namespace reel::repl {
namespace {

using Clock = std::chrono::steady_clock;
using Status = Outcome::Status;
using detail::prompt::Display;
using detail::prompt::Shown;

constexpr int kMostRewrites = 32;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

bool calls_for(const CompilerProcess::Answer& answer, Diagnostic::Remedy remedy) {
  return std::ranges::find(answer.diagnostics, remedy, &Diagnostic::remedy) != answer.diagnostics.end();
}

// In a namespace `main` is an ordinary function, which must return its value.
std::string with_main_returning(std::string text) {
  const Tokens tokens(text);
  for (std::size_t i = 0; i < tokens.size(); i = tokens.after(i)) {
    const Token& close = tokens[tokens[tokens.after(i + 2)].partner];
    if (tokens[i].is("int") && tokens[i + 1].is("main") && close.is("}"))
      return text.insert(close.offset, "return 0; ");
  }
  return text;
}

bool has_lasting_effect(std::string_view type) {
  if (type.starts_with("const ")) type.remove_prefix(type.find(' ') + 1);
  const Tokens tokens(type.substr(0, type.find('<')));
  const std::size_t last = tokens.size() - 1;
  if (tokens[last].is_any({"ofstream", "fstream", "basic_ofstream", "basic_fstream"})) return !type.ends_with('&');
  const bool is_tool = tokens[last - 2].is("debug") && tokens[last].is_any({"Profiler", "CheckFinite", "Activations"});
  return is_tool || tokens[last].is_any({"NoGrad", "GradMode", "Autocast"});
}

Step::Printing printing_for(Shown shown) {
  switch (shown) {
    case Shown::streamed: return Step::Printing::stream;
    case Shown::boolean: return Step::Printing::boolean;
    case Shown::figure: return Step::Printing::show;
    case Shown::described: return Step::Printing::discard;
    case Shown::nothing: break;
  }
  return Step::Printing::none;
}

}  // namespace

Session::Session(bool color) : color_(color), linker_(Runner::symbols()) {
  compiler_.wait_until_ready();
  // The first module brings the headers' own variables, and warms up all that the next will use.
  const Outcome first = run_own("__display, ::reel::Shape{1}");
  if (first.failed()) throw Error("cannot start the compiler: " + first.error);
}

Outcome Session::run(const std::string& input, const std::string& name, Timing* timing) {
  Outcome outcome;
  running_again_.clear();
  run_pieces(input, name, outcome, timing);
  outcome.warnings += included_.notes();
  return outcome;
}

// NOLINTBEGIN(misc-no-recursion): as deep as headers include each other

// Clang keeps what it first read, so an edited header is run as if typed, and its definitions replace the old ones.
void Session::run_again(const std::filesystem::path& header, Outcome& outcome, Timing* timing) {
  if (running_again_.contains(header)) return;
  const std::string text = text_to_run(header);
  running_again_.insert(header);
  run_pieces(text, header, outcome, timing);
  running_again_.erase(header);
  if (!outcome.failed()) included_.add(header);
}

void Session::run_pieces(const std::string& input, const std::string& name, Outcome& outcome, Timing* timing) {
  if (const std::optional<Diagnostic> error = find_imbalance(input, name)) {
    outcome.status = Status::compile_error;
    outcome.error = render({*error}, Diagnostic::Level::error, color_);
    return;
  }
  const std::vector<Piece> all = split_into_pieces(input);
  std::set<std::size_t> replaced;
  for (std::span<const Piece> pieces = all; !pieces.empty() && !outcome.failed();) {
    const std::optional<std::filesystem::path> header =
        file_included_by(std::string_view(input).substr(pieces[0].begin, pieces[0].end - pieces[0].begin));
    if (header && included_.is_stale(*header)) {
      run_again(*header, outcome, timing);
      pieces = pieces.subspan(1);
      continue;
    }
    const std::span<const Piece> rest = pieces;
    Attempt attempt = compile_next(input, name, pieces, timing);
    if (const std::string retirement = retirement_for(attempt.answer.compiled); !retirement.empty()) {
      compiler_.conclude(Request::Kind::drop);
      run_own(retirement);
      attempt = compile_next(input, name, pieces = rest, timing);
    }
    if (!link_and_run(attempt, outcome, timing)) break;
    replaced.insert(attempt.answer.compiled.replaced.begin(), attempt.answer.compiled.replaced.end());
    record(std::move(attempt));
    if (header && !included_.contains(*header)) included_.add(*header);
  }
  for (const std::size_t id : replaced) outcome.warnings += note_on_users(id);
}

// NOLINTEND(misc-no-recursion)

std::string Session::retirement_for(const Compiled& compiled) const {
  std::string statements;
  for (const std::size_t id : compiled.replaced) {
    const Entity& old = transcript_.entities[id];
    if (!old.is_nested && has_lasting_effect(old.type))
      statements += "::reel::detail::prompt::retire(" + old.name + ");";
  }
  return statements;
}

// Empty unless code that can still be called refers to the entity.
std::string Session::note_on_users(std::size_t replaced) const {
  std::string users;
  for (const Step& step : transcript_.steps) {
    if (std::ranges::find(step.mentions, replaced, &Mention::entity) == step.mentions.end()) continue;
    for (std::size_t id = step.first_entity; id < step.end_entity; ++id) {
      const Entity& user = transcript_.entities[id];
      const bool is_code =
          user.kind == Entity::Kind::function || user.kind == Entity::Kind::type || user.type.find("lambda") != kNone;
      if (is_code && !transcript_.is_replaced[id]) users += (users.empty() ? "" : ", ") + user.name;
    }
  }
  if (users.empty()) return "";
  return "note: the earlier '" + transcript_.entities[replaced].name + "' is still used by " + users + '\n';
}

Outcome Session::run_own(const std::string& statement) {
  Outcome outcome;
  Attempt attempt = compile(Role::statement, statement, {"reel"}, nullptr);
  link_and_run(attempt, outcome, nullptr);
  return outcome;
}

std::vector<std::string> Session::look_up(Request::Kind kind, const Name& name) {
  return compiler_.ask({.kind = kind, .name = name}).texts;
}

// A failure costs the compiler nothing, so the text is simply changed and tried again.
Session::Attempt Session::compile(Role role, const std::string& text, const Place& place, Timing* timing) {
  const Clock::time_point start = Clock::now();
  Attempt attempt{{.role = role, .code = {text, text}}, {}};
  Step& step = attempt.step;
  for (int rewrites = 0; rewrites <= kMostRewrites; ++rewrites) {
    attempt.answer = compiler_.ask(
        {.role = step.role, .text = step.code.global, .place = place, .time_templates = timing != nullptr});
    if (attempt.has_compiled()) {
      if (rewrites == kMostRewrites || !copies_variables(attempt)) break;
      compiler_.conclude(Request::Kind::drop);
    } else if (step.role == Role::declaration && calls_for(attempt.answer, Diagnostic::Remedy::place_globally)) {
      step.role = Role::global;
    } else if (!mend_captures(step.code, attempt.answer.diagnostics)) {
      break;
    }
  }
  if (timing != nullptr) timing->compile_seconds += seconds_since(start);
  return attempt;
}

// Takes one piece from the list, or a run of declarations if the first leaves something for the others to define.
Session::Attempt Session::compile_next(const std::string& input, const std::string& name,
                                       std::span<const Piece>& pieces, Timing* timing) {
  const Piece first = pieces.front();
  const auto compile_as = [&](Role role, std::size_t end, const char* before = "", const char* after = "") {
    const std::string text = with_main_returning(input.substr(first.begin, end - first.begin));
    return compile(role, before + text + after, place_of(input, first.begin, name), timing);
  };
  pieces = pieces.subspan(1);
  Attempt attempt;
  if (first.may_declare) {
    // As a statement, a declaration would pass too. Only as an expression does it fail.
    const std::size_t end = first.end - (input[first.end - 1] == ';' ? 1 : 0);
    attempt = first.role == Role::expression ? compile_as(first.role, end)
                                             : compile_as(first.role, end, "static_cast<void>(", ")");
    if (attempt.has_compiled()) return attempt;
    Attempt declaration = compile_as(Role::declaration, first.end);
    if (declaration.answer.compiled.declared.empty()) {  // a macro may also stand for a statement
      if (declaration.has_compiled()) compiler_.conclude(Request::Kind::drop);
      Attempt statement = compile_as(Role::statement, first.end);
      return statement.has_compiled() ? statement : attempt;
    }
    attempt = std::move(declaration);
  } else {
    attempt = compile_as(first.role, first.end);
  }
  const auto others = std::ranges::find_if(pieces, [](const Piece& piece) { return piece.role != Role::declaration; });
  if (!attempt.answer.compiled.lacks_definitions || others == pieces.begin()) return attempt;
  compiler_.conclude(Request::Kind::drop);
  pieces = {others, pieces.end()};
  return compile_as(Role::declaration, std::prev(others)->end);
}

// A function that is defined at the prompt sees its variables as the globals that they are.
bool Session::copies_variables(Attempt& attempt) const {
  const Compiled& compiled = attempt.answer.compiled;
  const auto is_variable = [](const Entity& entity) {
    return entity.kind == Entity::Kind::variable && !entity.is_nested;
  };
  if (attempt.step.role == Role::global || !std::ranges::all_of(compiled.declared, is_variable)) return false;
  std::vector<std::size_t> offsets;
  for (const Mention& mention : compiled.mentions) {
    if (mention.entity < transcript_.entities.size() && is_variable(transcript_.entities[mention.entity]))
      offsets.push_back(mention.offset);
  }
  return copy_into_lambdas(attempt.step.code, offsets);
}

bool Session::link_and_run(Attempt& attempt, Outcome& outcome, Timing* timing) {
  const auto fail = [&](Status status, std::string error) {
    outcome.status = status;
    outcome.error = status == Status::interrupted ? error_line("Interrupted", "", color_) : std::move(error);
    return false;
  };
  const CompilerProcess::Answer& answer = attempt.answer;
  if (Runner::is_interrupted()) {
    if (attempt.has_compiled()) compiler_.conclude(Request::Kind::drop);
    return fail(Status::interrupted, "");
  }
  if (!attempt.has_compiled()) {
    const std::string error = render(answer.diagnostics, Diagnostic::Level::error, color_);
    return fail(Status::compile_error,
                error.empty() ? error_line("error", "Clang crashed on this input", color_) : error);
  }
  outcome.warnings += render(answer.diagnostics, Diagnostic::Level::warning, color_);

  const Clock::time_point start = Clock::now();
  const Linker::Linked linked = linker_.link(answer.compiled.object, answer.compiled.entry);
  if (linked.entry == nullptr) {
    compiler_.conclude(Request::Kind::drop);
    return fail(Status::link_error, error_line("link error", linked.error, color_));
  }
  const double link_seconds = seconds_since(start);

  // A thread that is parked keeps its function, and so this.
  struct Result {
    std::ostringstream text;
    Display display{text};
    double seconds = 0;
  };
  const auto result = std::make_shared<Result>();
  const Runner::Ending ending = runner_.run([result, entry = linked.entry] {
    const Clock::time_point begun = Clock::now();
    reinterpret_cast<void (*)(Display&)>(entry)(result->display);
    result->seconds = seconds_since(begun);
  });
  compiler_.conclude(ending.status == Status::ok ? Request::Kind::publish : Request::Kind::keep);
  if (ending.status != Status::ok) {
    const std::string advice =
        "\n  the variables are kept, but memory may be damaged: save what matters"
        "\n  guards and debugging tools no longer have any effect";
    return fail(ending.status,
                error_line(ending.name, ending.text + (ending.status == Status::crashed ? advice : ""), color_));
  }
  outcome.text = without_cells(result->text.str());
  if (outcome.text.ends_with('\n')) outcome.text.pop_back();
  attempt.step.printing = printing_for(result->display.shown);
  if (timing != nullptr) {
    timing->compile_seconds += link_seconds;
    timing->optimising_seconds += answer.compiled.optimising_seconds;
    timing->run_seconds += result->seconds;
    timing->templates.insert(timing->templates.end(), answer.compiled.templates.begin(),
                             answer.compiled.templates.end());
  }
  return true;
}

void Session::record(Attempt attempt) {
  Compiled& compiled = attempt.answer.compiled;
  Step& step = transcript_.steps.emplace_back(std::move(attempt.step));
  step.first_entity = transcript_.entities.size();
  transcript_.entities.insert(transcript_.entities.end(), compiled.declared.begin(), compiled.declared.end());
  step.end_entity = transcript_.entities.size();
  step.mentions = std::move(compiled.mentions);
  transcript_.is_replaced.resize(step.end_entity);
  for (const std::size_t id : compiled.replaced) transcript_.is_replaced[id] = true;
}

}  // namespace reel::repl
