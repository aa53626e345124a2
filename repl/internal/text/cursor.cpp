#include <reel/repl/internal/text/cursor.h>

#include <reel/repl/internal/text/tokens.h>

#include <ranges>

namespace reel::repl {
namespace {

bool is_access(const Token& token) { return token.is_any({".", "->", "::"}); }

// The `<` that a `>` closes, or `kNone`.
std::size_t opening_angle(const Tokens& tokens, std::size_t close) {
  for (std::size_t i = close; i-- > 0;) {
    if (tokens[i].is("<") && tokens.after_angles(i) == close + 1) return i;
  }
  return kNone;
}

// The first token of the chain of names, calls and subscripts that stands before `end`.
std::size_t start_of_operand(const Tokens& tokens, std::size_t end) {
  while (true) {
    const Token& last = tokens[end - 1];
    const bool follows_word = tokens[end].is_word();
    if (is_access(last) && follows_word) {
      --end;
    } else if (follows_word) {
      return end;
    } else if (last.is_word() && !last.is("return")) {
      --end;
    } else {
      const std::size_t open = last.is(">") ? opening_angle(tokens, end - 1) : last.closes() ? last.partner : kNone;
      if (open == kNone) return end;
      end = open;
    }
  }
}

// `word` is the index that the name's last word has, or would have.
Name name_at(std::string_view text, const Tokens& tokens, std::size_t word) {
  Name name{.word = std::string(tokens[word].text)};
  const Token& access = tokens[word - 1];
  if (!is_access(access)) return name;
  name.access = access.text;
  const std::size_t begin = tokens[start_of_operand(tokens, word - 1)].offset;
  name.owner = text.substr(begin, access.offset - begin);
  return name;
}

}  // namespace

Name name_ending(std::string_view text) {
  const Tokens tokens(text);
  const Token& last = tokens[tokens.size() - 1];
  return name_at(text, tokens, tokens.size() - (last.is_word() && last.end() == text.size() ? 1 : 0));
}

std::optional<Name> callee_around_end(std::string_view text) {
  const Tokens tokens(text);
  for (const std::size_t open : std::views::reverse(tokens.unclosed())) {
    if (tokens[open].is("[") || !tokens[open - 1].is_word()) continue;
    // In `nn::Dense layer(`, it is the type.
    const bool is_variable = tokens[open - 2].is_word() && !tokens[open - 2].is("return");
    return name_at(text, tokens, open - (is_variable ? 2 : 1));
  }
  return std::nullopt;
}

std::optional<std::string_view> string_ending(std::string_view text) {
  const Tokens tokens(text);
  const Token& last = tokens[tokens.size() - 1];
  if (!last.text.starts_with('"') || !Tokens(last.text).has_open_quote() || last.end() != text.size())
    return std::nullopt;
  return last.text.substr(1);
}

}  // namespace reel::repl
