#include <reel/repl/internal/transcript.h>

#include <reel/repl/internal/prelude_text.h>
#include <reel/repl/internal/text/pieces.h>
#include <reel/repl/internal/text/tokens.h>

#include <algorithm>
#include <deque>
#include <map>
#include <ranges>
#include <set>
#include <sstream>
#include <utility>

namespace reel::repl {
namespace {

// The lines of a raw string or a macro must stay as they are.
std::string indented(const std::string& text) {
  if (text.find("R\"") != kNone || text.find("\\\n") != kNone) return "  " + text + '\n';
  std::string result;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) result += (line.empty() ? "" : "  ") + line + '\n';
  return result;
}

// Whether the text ends with the brace of a block or a function, as opposed to that of a class or an initialiser.
bool needs_semicolon(const std::string& text) {
  const Tokens tokens(text);
  if (tokens[tokens.size() - 1].is(";") || tokens[tokens.size() - 1].kind == Token::Kind::directive) return false;
  return split_into_pieces(text + "\nnext").back().begin < text.size();
}

bool is_operator(const Entity& entity) {
  return entity.name.starts_with("operator") && !std::ranges::all_of(entity.name, is_word_character);
}

// Definitions go ahead of the variables and statements that are waiting for `main`. What one of them needs is taken
// out of the queue, with all before it, and is run as the initialisers of global variables, which keep their order.
class ProgramWriter {
 public:
  explicit ProgramWriter(const Transcript& transcript) : transcript_(transcript) {
    for (const Step& step : transcript.steps) {
      for (const Token& token : Tokens(step.code.local)) used_names_.emplace(token.text);
    }
    space_ = fresh_name("session");
    for (std::size_t id = 0; id < transcript.entities.size(); ++id) {
      const Entity& entity = transcript.entities[id];
      if (transcript.is_replaced[id] && entity.kind != Entity::Kind::other && !is_operator(entity))
        new_names_[id] = fresh_name(entity.name);
    }
    std::istringstream prelude{std::string(prelude_text())};
    for (std::string line; std::getline(prelude, line);) {
      if (line.starts_with("#include")) includes_ += line + (line.ends_with("reel.h>") ? "\n\n" : "\n");
    }
    for (const Step& step : transcript.steps) add(step);
  }

  std::string program() {
    std::string body;
    for (const Step* step : waiting_) body += indented(text_of(*step, step->code.local));
    const std::string head = includes_ + "\nusing namespace reel;\nusing namespace reel::indexing;\n\n";
    if (definitions_.empty()) return head + "int main() {\n" + body + "}\n";
    const std::string run = fresh_name("run");
    return head + "// In a namespace, these names hide reel's, as they did at the prompt.\nnamespace " + space_ +
           " {\n\n" + definitions_ + "void " + run + "() {\n" + body + "}\n\n}  // namespace " + space_ +
           "\n\nint main() { " + space_ + "::" + run + "(); }\n";
  }

 private:
  std::string fresh_name(const std::string& wish) {
    std::string name = wish;
    for (int& number = last_numbers_[wish]; !used_names_.insert(name).second;)
      name = wish + (wish.ends_with('_') ? "" : "_") + std::to_string(++number);
    return name;
  }

  auto entities_of(const Step& step) const {
    return std::ranges::subrange(transcript_.entities.begin() + step.first_entity,
                                 transcript_.entities.begin() + step.end_entity);
  }

  static bool is_variable(const Entity& entity) { return entity.kind == Entity::Kind::variable; }

  bool fits_in_function(const Step& step) const {
    if (step.role != Role::declaration) return step.role == Role::statement || step.role == Role::expression;
    const Tokens tokens(step.code.local);
    const auto is_global_only = [](const Token& token) { return token.is_any({"namespace", "extern", "inline"}); };
    return !entities_of(step).empty() && std::ranges::all_of(entities_of(step), is_variable) &&
           std::ranges::none_of(tokens, is_global_only);
  }

  // The names that a step defines, to which an earlier use of the same word must not come to refer.
  std::set<std::string> names_of(const Step& step) const {
    std::set<std::string> names;
    for (const Entity& entity : entities_of(step)) names.insert(entity.name);
    for (const Token& token : Tokens(step.code.local)) {
      if (token.kind == Token::Kind::directive) names.emplace(Tokens(parts_of_directive(token.text).second)[0].text);
    }
    return names;
  }

  static bool uses_other(const Step& step, const std::set<std::string>& names) {
    const Tokens tokens(step.code.local);
    return std::ranges::any_of(tokens, [&](const Token& token) {
      return token.is_word() && names.contains(std::string(token.text)) &&
             std::ranges::find(step.mentions, token.offset, &Mention::offset) == step.mentions.end();
    });
  }

  void add(const Step& step) {
    if (step.role == Role::directive && parts_of_directive(Tokens(step.code.local)[0].text).first == "include") {
      const std::string line = std::string(Tokens(step.code.local)[0].text) + '\n';
      if (includes_.find(line) == kNone) includes_ += line;
      return;
    }
    const bool is_local = fits_in_function(step);
    const bool has_initialisers = !is_local && std::ranges::any_of(entities_of(step), is_variable);
    const std::set<std::string> names = is_local ? std::set<std::string>() : names_of(step);
    std::size_t count = waiting_.size();
    for (; count > 0 && !has_initialisers; --count) {
      const Step& earlier = *waiting_[count - 1];
      const auto needs_earlier = [&](const Mention& mention) {
        return mention.entity >= earlier.first_entity && mention.entity < earlier.end_entity &&
               (!is_local || needs_global(step.code.local, mention.offset));
      };
      if (std::ranges::any_of(step.mentions, needs_earlier) || (!is_local && uses_other(earlier, names))) break;
    }
    run_early(count);
    is_local ? waiting_.push_back(&step) : define(step);
  }

  void run_early(std::size_t count) {
    std::string statements;
    const auto end_statements = [&] {
      if (statements.empty()) return;
      definitions_ +=
          "const bool " + fresh_name("step") + " = ([] {\n" + std::exchange(statements, "") + "}(), true);\n\n";
    };
    for (; count > 0; --count, waiting_.pop_front()) {
      const Step& step = *waiting_.front();
      if (step.role == Role::declaration) {
        end_statements();
        define(step);
      } else {
        statements += indented(text_of(step, step.code.local));
      }
    }
    end_statements();
  }

  void define(const Step& step) {
    const std::string text = text_of(step, step.code.global);
    if (step.role == Role::global) {
      definitions_ += "}  // namespace " + space_ + "\n\nusing namespace " + space_ + ";\n" + text + "\n\nnamespace " +
                      space_ + " {\n\n";
    } else {
      definitions_ += text + "\n\n";
    }
  }

  std::string text_of(const Step& step, std::string text) const {
    for (const Mention& mention : std::views::reverse(step.mentions)) {
      const auto renamed = new_names_.find(mention.entity);
      if (renamed != new_names_.end())
        text.replace(mention.offset, transcript_.entities[mention.entity].name.size(), renamed->second);
    }
    // An operator cannot be renamed, so only its last definition stays.
    if (entities_of(step).size() == 1 && transcript_.is_replaced[step.first_entity] &&
        is_operator(entities_of(step)[0])) {
      const Tokens tokens(text);
      const std::size_t body = tokens[tokens[tokens.size() - (text.ends_with(';') ? 2 : 1)].partner].offset;
      return std::string(trimmed(text.substr(0, body))) + ';';
    }
    switch (step.printing) {
      case Step::Printing::stream: return "std::cout << " + as_operand(text) + " << '\\n';";
      case Step::Printing::boolean: return "std::cout << (" + as_operand(text) + R"( ? "true" : "false") << '\n';)";
      case Step::Printing::show: return as_operand(text) + ".show();";
      case Step::Printing::discard: return "static_cast<void>(" + text + ");";
      case Step::Printing::none: break;
    }
    if (step.role != Role::directive && needs_semicolon(text)) text += ';';
    // At the prompt, a `return` ended only its own statement.
    const bool may_return = step.role == Role::statement &&
                            std::ranges::any_of(Tokens(text), [](const Token& token) { return token.is("return"); });
    return may_return ? "[&] { " + text + " }();" : text;
  }

  static std::string as_operand(const std::string& expression) {
    const Tokens tokens(expression);
    for (std::size_t i = 0; i < tokens.size(); i = tokens.after(i)) {
      const bool binds_tightly =
          tokens[i].kind != Token::Kind::punctuation || tokens[i].opens() || tokens[i].is_any({".", "->", "::"});
      if (!binds_tightly || (tokens[i].is_word() && tokens[i + 1].is_word())) return '(' + expression + ')';
    }
    return expression;
  }

  const Transcript& transcript_;
  std::set<std::string> used_names_;
  std::map<std::string, int> last_numbers_;
  std::map<std::size_t, std::string> new_names_;
  std::string space_;
  std::string includes_;
  std::string definitions_;
  std::deque<const Step*> waiting_;
};

}  // namespace

std::string write_program(const Transcript& transcript) { return ProgramWriter(transcript).program(); }

}  // namespace reel::repl
