#include <reel/repl/internal/text/tokens.h>

#include <algorithm>
#include <string>

namespace reel::repl {
namespace {

constexpr std::string_view kBlanks = " \t\r\n\f\v";

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

std::size_t length_of_punctuation(std::string_view rest) {
  for (const std::string_view sign : {"<<=", ">>=", "<=>", "...", "::", "->", "++", "--", "&&", "||", "<<", "==",
                                      "!=",  "<=",  ">=",  "+=",  "-=", "*=", "/=", "%=", "&=", "|=", "^="}) {
    if (rest.starts_with(sign)) return sign.size();
  }
  return 1;
}

}  // namespace

bool is_word_character(char letter) {
  const bool is_latin = (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
  return is_latin || is_digit(letter) || letter == '_' || static_cast<unsigned char>(letter) >= 0x80;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

bool Token::is_any(std::initializer_list<std::string_view> others) const {
  return std::ranges::find(others, text) != others.end();
}

Tokens::Tokens(std::string_view text) : text_(text), end_{.offset = text.size()} {
  for (std::size_t at = skip_blanks(0); at < text.size(); at = skip_blanks(tokens_.back().end())) {
    tokens_.push_back(read(at));
    pair_last_bracket();
  }
  if (unfinished_ == kNone && trimmed(text).ends_with('\\')) unfinished_ = text.rfind('\\');
}

std::size_t Tokens::after(std::size_t index) const {
  const Token& token = (*this)[index];
  if (!token.opens()) return index + 1;
  return token.partner == kNone ? size() : token.partner + 1;
}

std::size_t Tokens::after_angles(std::size_t index) const {
  for (int depth = 0; index < size(); index = after(index)) {
    const Token& token = tokens_[index];
    if (token.is("<")) ++depth;
    if (token.is(">") && --depth == 0) return index + 1;
    const bool joins_conditions = token.is_any({"&&", "||"}) && !(*this)[index + 1].is_any({">", ",", "..."});
    if (joins_conditions || token.closes() || token.is_any({";", "?"})) break;
  }
  return kNone;
}

std::size_t Tokens::skip_blanks(std::size_t at) {
  while ((at = text_.find_first_not_of(kBlanks, at)) != kNone) {
    const std::string_view rest = text_.substr(at);
    if (rest.starts_with("\\\n")) {
      at += 2;
    } else if (rest.starts_with("//")) {
      at = text_.find('\n', at);
    } else if (!rest.starts_with("/*")) {
      break;
    } else if (const std::size_t close = rest.find("*/", 2); close != kNone) {
      at += close + 2;
    } else {
      unfinished_ = at;
      return kNone;
    }
  }
  return at;
}

std::size_t Tokens::end_of_directive(std::size_t at) {
  while ((at = text_.find('\n', at)) != kNone &&
         trimmed(text_.substr(at - std::min<std::size_t>(at, 2), 2)).ends_with('\\'))
    ++at;
  return std::min(at, text_.size());
}

std::size_t Tokens::end_of_literal(std::size_t quote) {
  std::size_t at = quote + 1;
  for (; at < text_.size() && text_[at] != '\n'; at += text_[at] == '\\' ? 2 : 1) {
    if (text_[at] == text_[quote]) return at + 1;
  }
  has_open_quote_ = true;
  return std::min(at, text_.size());
}

std::size_t Tokens::end_of_raw_literal(std::size_t quote) {
  const std::size_t open = text_.find_first_of("(\n", quote);
  if (open == kNone || text_[open] != '(') return end_of_literal(quote);
  const std::string closing = ')' + std::string(text_.substr(quote + 1, open - quote - 1)) + '"';
  const std::size_t close = text_.find(closing, open);
  if (close != kNone) return close + closing.size();
  unfinished_ = quote;
  return text_.size();
}

Token Tokens::read(std::size_t at) {
  const auto up_to = [&](Token::Kind kind, std::size_t end) { return Token{kind, text_.substr(at, end - at), at}; };
  const auto letter = [&](std::size_t offset) { return offset < text_.size() ? text_[offset] : '\0'; };
  const char first = text_[at];
  if (first == '#') return up_to(Token::Kind::directive, end_of_directive(at));
  if (first == '"' || first == '\'') return up_to(Token::Kind::literal, end_of_literal(at));
  std::size_t end = at + 1;
  if (is_digit(first) || (first == '.' && is_digit(letter(end)))) {
    while (is_word_character(letter(end)) || letter(end) == '.' ||
           (letter(end) == '\'' && is_word_character(letter(end + 1))))
      ++end;
    return up_to(Token::Kind::number, end);
  }
  if (!is_word_character(first)) return up_to(Token::Kind::punctuation, at + length_of_punctuation(text_.substr(at)));
  while (is_word_character(letter(end))) ++end;
  const Token word = up_to(Token::Kind::word, end);
  const bool is_raw = letter(end) == '"' && word.is_any({"R", "u8R", "uR", "UR", "LR"});
  return is_raw ? up_to(Token::Kind::literal, end_of_raw_literal(end)) : word;
}

void Tokens::pair_last_bracket() {
  const std::size_t index = size() - 1;
  Token& token = tokens_[index];
  if (token.opens()) unclosed_.push_back(index);
  if (!token.closes()) return;
  const char wanted = token.is(")") ? '(' : token.is("]") ? '[' : '{';
  if (unclosed_.empty() || tokens_[unclosed_.back()].text[0] != wanted) {
    stray_ = std::min(stray_, index);
    return;
  }
  token.partner = unclosed_.back();
  tokens_[token.partner].partner = index;
  unclosed_.pop_back();
}

}  // namespace reel::repl
