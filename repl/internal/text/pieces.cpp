#include <reel/repl/internal/text/pieces.h>

#include <reel/repl/internal/engine.h>
#include <reel/repl/internal/text/tokens.h>

#include <algorithm>

namespace reel::repl {
namespace {

constexpr int kIndent = 2;
constexpr int kDeepestControl = 256;  // Clang's own limit on nesting

bool starts_control(const Token& token) { return token.is_any({"{", "if", "for", "while", "switch", "do", "try"}); }

bool is_operator_word(const Token& token) {
  return token.is_any({"and", "or", "xor", "not", "not_eq", "bitand", "bitor", "compl", "new", "delete", "sizeof"});
}

bool is_class_key(const Token& token) { return token.is_any({"struct", "class", "union", "enum"}); }

bool is_assignment(const Token& token) {
  return token.is_any({"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="});
}

// Finds where pieces end, and what they are. An end is the index after a piece, or `kNone` if more must follow.
class Outline {
 public:
  enum class Form { declaration, expression, either };

  explicit Outline(const Tokens& tokens) : tokens_(tokens) {}

  std::size_t end_of(std::size_t first, int depth = 0) const {
    const Token& token = tokens_[first];
    if (first >= tokens_.size()) return kNone;
    if (depth > kDeepestControl) return tokens_.size();
    if (token.kind == Token::Kind::directive) return end_of_directive(first);
    if (!starts_control(token)) return end_of_plain(first);
    if (token.is("{")) return tokens_.after(first);
    if (token.is_any({"do", "try"})) return end_of_trailers(end_of(first + 1, depth + 1), token.is("do"));
    while (true) {
      const std::size_t condition = first + (tokens_[first + 1].is("constexpr") ? 2 : 1);
      const std::size_t end = end_of(tokens_.after(condition), depth + 1);
      if (!token.is("if") || !tokens_[end].is("else")) return end;
      if (!tokens_[end + 1].is("if")) return end_of(end + 1, depth + 1);
      first = end + 1;
    }
  }

  Form form_of(std::size_t first) const {
    const Token& token = tokens_[first];
    if (token.is_any({"namespace", "template", "using", "typedef", "static_assert", "extern", "auto", "const",
                      "constexpr", "static", "inline", "alignas", "__attribute__"}) ||
        is_class_key(token) || (token.is("[") && tokens_[first + 1].is("["))) {
      return Form::declaration;
    }
    if (starts_control(token) || is_operator_word(token) || token.is_any({"return", "throw", "else", "goto", "case"}))
      return Form::expression;
    const std::size_t next = after_name(first);
    if (next == first) return Form::expression;
    if (tokens_[next].is_word()) return is_operator_word(tokens_[next]) ? Form::expression : Form::declaration;
    if (tokens_[next].is("(")) {
      // A constructor outside its class, or a pointer to a function or array.
      const Token& beyond = tokens_[tokens_.after(next)];
      const bool is_pointer = tokens_[next + 1].is_any({"*", "&"}) && beyond.is_any({"(", "["});
      if (beyond.is_any({"{", ":", "noexcept"})) return Form::declaration;
      const bool is_macro = token.text.size() > 1 && token.text.find_first_of("abcdefghijklmnopqrstuvwxyz") == kNone &&
                            (beyond.is(";") || beyond.kind == Token::Kind::end);
      return is_pointer || is_macro ? Form::either : Form::expression;
    }
    std::size_t name = next;
    while (tokens_[name].is_any({"*", "&", "&&", "const"})) ++name;
    if (name == next || !tokens_[name].is_word()) return Form::expression;
    if (tokens_[name].is("operator")) return Form::declaration;
    const std::size_t rest = after_name(name);
    const bool has_body = tokens_[rest].is("(") && tokens_[tokens_.after(rest)].is_any({"{", "const", "noexcept"});
    return has_body || tokens_[rest].is("=") ? Form::declaration : Form::either;
  }

  Piece piece_of(std::size_t first, std::size_t end) const {
    if (tokens_[first].kind == Token::Kind::directive) return {role_of_directives(first, end)};
    const Form form = form_of(first);
    if (form == Form::declaration) {
      const bool reopens_library = tokens_[first].is("namespace") && tokens_[first + 1].is_any({"std", "reel"});
      return {reopens_library ? Role::global : Role::declaration};
    }
    bool has_value = !starts_control(tokens_[first]) && !tokens_[first].is("return") && !tokens_[end - 1].is(";");
    for (std::size_t i = first; i < end; i = tokens_.after(i)) has_value &= !is_assignment(tokens_[i]);
    return {.role = has_value ? Role::expression : Role::statement, .may_declare = form == Form::either};
  }

  // Whether the last piece is only the head of a definition, whose body would be on the next line.
  bool awaits_body(std::size_t first) const {
    const std::size_t last = tokens_.size() - 1;
    if (tokens_[last].is_any({";", "}"}) || form_of(first) == Form::expression) return false;
    if (tokens_[first].is("template") && after_template_head(first) > last) return true;
    first = after_template_head(first);
    std::size_t parameters = kNone;
    for (std::size_t i = first; i <= last; i = tokens_.after(i)) {
      if (tokens_[i].is_any({"=", "{"})) return false;
      if (tokens_[i].is("(")) parameters = i;
    }
    if (parameters == kNone) return is_class_key(tokens_[first]) || tokens_[first].is("namespace");
    if (tokens_[first].is_any({"extern", "static_assert", "typedef"}) || form_of(first) == Form::either) return false;
    return tokens_[parameters + 1].is(")") || form_of(parameters + 1) == Form::declaration;
  }

 private:
  // A name with its qualifiers and template arguments.
  std::size_t after_name(std::size_t first) const {
    if (tokens_[first].is("decltype")) return tokens_.after(first + 1);
    std::size_t end = first;
    for (std::size_t i = first + (tokens_[first].is("::") ? 1 : 0);; i = end + 1) {
      if (i > first && tokens_[i].is("~")) ++i;
      if (!tokens_[i].is_word()) return end;
      end = i + 1;
      if (tokens_[end].is("<") && tokens_.after_angles(end) != kNone) end = tokens_.after_angles(end);
      if (!tokens_[end].is("::")) return end;
    }
  }

  std::size_t after_template_head(std::size_t first) const {
    if (!tokens_[first].is("template") || !tokens_[first + 1].is("<")) return first;
    const std::size_t end = tokens_.after_angles(first + 1);
    return end != kNone ? end : first;
  }

  // A conditional group is one piece.
  std::size_t end_of_directive(std::size_t first) const {
    for (int depth = 0; first < tokens_.size(); ++first) {
      if (tokens_[first].kind != Token::Kind::directive) continue;
      const std::string_view name = parts_of_directive(tokens_[first].text).first;
      depth += name.starts_with("if") ? 1 : name == "endif" ? -1 : 0;
      if (depth <= 0) return first + 1;
    }
    return kNone;
  }

  Role role_of_directives(std::size_t first, std::size_t end) const {
    for (; first < end; ++first) {
      if (tokens_[first].kind != Token::Kind::directive)
        return form_of(first) == Form::declaration ? Role::declaration : Role::statement;
      if (parts_of_directive(tokens_[first].text).first == "include") break;
    }
    return Role::directive;
  }

  // The `while` of a `do`, or the handlers of a `try`.
  std::size_t end_of_trailers(std::size_t end, bool is_loop) const {
    if (end >= tokens_.size()) return kNone;
    if (is_loop) return end_of_plain(end);
    while (end != kNone && tokens_[end].is("catch")) {
      const std::size_t body = tokens_.after(end + 1);
      end = body < tokens_.size() ? tokens_.after(body) : kNone;
    }
    return end;
  }

  // At a semicolon, or at the brace that closes a function or a namespace.
  std::size_t end_of_plain(std::size_t first) const {
    const std::size_t start = after_template_head(first);
    const bool may_have_body = form_of(first) == Form::declaration && !is_class_key(tokens_[start]);
    bool expects_body = tokens_[start].is("namespace") || tokens_[start + 1].is("namespace") ||
                        (tokens_[start].is("extern") && tokens_[start + 2].is("{"));
    bool is_initialised = false;
    for (std::size_t i = start; i < tokens_.size(); i = tokens_.after(i)) {
      const Token& token = tokens_[i];
      if (token.is(";")) return i + 1;
      is_initialised |= token.is("=") && !tokens_[i - 1].is("operator");
      expects_body |= token.is("(");
      const bool goes_on = tokens_[tokens_.after(i)].is_any({",", ";", "{", "catch"});
      if (token.is("{") && may_have_body && expects_body && !is_initialised && !goes_on) return tokens_.after(i);
    }
    return tokens_.size();
  }

  const Tokens& tokens_;
};

// A comment on the line where the piece before ends is not this one's.
std::size_t start_with_comment(std::string_view input, const Tokens& tokens, std::size_t first) {
  const std::size_t begin = tokens[first].offset;
  std::size_t from = 0;
  if (first > 0) {
    from = input.find('\n', tokens[first - 1].end());
    if (from >= begin || input.substr(tokens[first - 1].end(), from - tokens[first - 1].end()).find("/*") != kNone)
      return begin;
  }
  return input.find_first_not_of(" \t\r\n", from);
}

bool ends_with_operator(const Tokens& tokens) {
  const Token& last = tokens[tokens.size() - 1];
  if (last.is(">")) return std::ranges::none_of(tokens, [](const Token& token) { return token.is("<"); });
  return last.kind == Token::Kind::punctuation && !last.closes() &&
         !last.is_any({";", "++", "--", "@", "$", "`", "..."});
}

}  // namespace

std::pair<std::string_view, std::string_view> parts_of_directive(std::string_view directive) {
  const std::string_view rest = trimmed(directive.substr(1));
  const std::size_t length = std::ranges::find_if_not(rest, is_word_character) - rest.begin();
  return {rest.substr(0, length), trimmed(rest.substr(length))};
}

Place place_of(std::string_view input, std::size_t offset, const std::string& name) {
  const std::string_view before = input.substr(0, offset);
  return {name, 1 + static_cast<int>(std::ranges::count(before, '\n')), static_cast<int>(offset - before.rfind('\n'))};
}

std::vector<Piece> split_into_pieces(std::string_view input) {
  const Tokens tokens(input);
  const Outline outline(tokens);
  std::vector<Piece> pieces;
  for (std::size_t first = 0, end = 0; first < tokens.size(); first = end) {
    end = std::min(outline.end_of(first), tokens.size());
    const auto [directive, argument] = parts_of_directive(tokens[first].text);
    const bool is_guard = tokens[first].text[0] == '#' && directive == "pragma" && argument.starts_with("once");
    if (tokens[first].is(";") || is_guard) continue;
    Piece& piece = pieces.emplace_back(outline.piece_of(first, end));
    piece.begin = piece.role == Role::expression ? tokens[first].offset : start_with_comment(input, tokens, first);
    piece.end = tokens[end - 1].end();
  }
  return pieces;
}

std::optional<Diagnostic> find_imbalance(std::string_view input, const std::string& name) {
  const Tokens tokens(input);
  const auto error = [&](std::size_t offset, std::string text) {
    Diagnostic diagnostic{.text = std::move(text), .place = place_of(input, offset, name), .in_input = true};
    const std::string_view rest = input.substr(offset + 1 - diagnostic.place.column);
    diagnostic.source_line = rest.substr(0, rest.find('\n'));
    return diagnostic;
  };
  if (tokens.unfinished() != kNone) return error(tokens.unfinished(), "the input ends before this does");
  for (const Token& token : tokens) {
    const bool is_open =
        token.kind == Token::Kind::literal && tokens.has_open_quote() && Tokens(token.text).has_open_quote();
    if (is_open) return error(token.offset, "this quote is not closed");
  }
  if (const Token& stray = tokens[tokens.stray()]; stray.closes())
    return error(stray.offset, "this '" + std::string(stray.text) + "' matches no open bracket");
  if (tokens.unclosed().empty()) return std::nullopt;
  const Token& open = tokens[tokens.unclosed().back()];
  return error(open.offset, "this '" + std::string(open.text) + "' is not closed");
}

bool continues_input(std::string_view input, std::string_view rest) {
  const Token next = Tokens(rest)[0];
  if (next.is_any({"else", "catch", ".", "->", "<<"})) return true;
  const Tokens tokens(input);
  const bool is_indented = next.offset > 0 && rest[next.offset - 1] != '\n';
  return is_indented && next.is_any({"+", "-", "*", "/", "&&", "||", "?", ":"}) &&
         !tokens[tokens.size() - 1].is_any({";", "}"});
}

bool asks_for_help(std::string_view input) {
  const Tokens tokens(input);
  for (std::size_t i = 0; i + 1 < tokens.size(); i = tokens.after(i)) {
    if (!tokens[i].is_word() && !tokens[i].opens() && !tokens[i].is_any({".", "->", "::"})) return false;
  }
  return tokens[tokens.size() - 1].is("?");
}

bool is_complete(std::string_view input) {
  input = trimmed(input);
  if (input.starts_with("%time")) input.remove_prefix(std::string_view("%time").size());
  if (input.starts_with('%') || input.starts_with('?') || asks_for_help(input)) return true;
  const Tokens tokens(input);
  if (tokens.unfinished() != kNone) return false;
  if (tokens.size() == 0 || tokens.stray() != kNone || tokens.has_open_quote()) return true;
  if (!tokens.unclosed().empty() || ends_with_operator(tokens)) return false;
  const Outline outline(tokens);
  for (std::size_t first = 0;;) {
    const std::size_t end = outline.end_of(first);
    if (end >= tokens.size()) return end != kNone && !outline.awaits_body(first);
    first = end;
  }
}

int indentation_after(std::string_view input) {
  const Tokens tokens(input);
  if (tokens.unfinished() != kNone) return 0;
  // Brackets that open on one line count once.
  int depth = 0;
  std::size_t last_line = kNone - 1;
  for (const std::size_t open : tokens.unclosed()) {
    const std::size_t line = input.rfind('\n', tokens[open].offset);
    if (line != last_line) ++depth;
    last_line = line;
  }
  return kIndent * std::max(depth, is_complete(input) ? 0 : 1);
}

}  // namespace reel::repl
