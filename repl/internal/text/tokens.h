// Enough of C++'s lexical rules to find an input's outline before Clang sees it.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <string_view>
#include <vector>

namespace reel::repl {

inline constexpr std::size_t kNone = std::string_view::npos;

bool is_word_character(char letter);

struct Token {
  /// A directive is one token, and so is `<<`, but not `>>`.
  enum class Kind { end, word, number, literal, punctuation, directive };

  Kind kind = Kind::end;
  std::string_view text = {};
  std::size_t offset = 0;
  std::size_t partner = kNone;  ///< The index of a bracket's other half.

  bool is(std::string_view other) const { return text == other; }
  bool is_any(std::initializer_list<std::string_view> others) const;
  bool is_word() const { return kind == Kind::word; }
  bool opens() const { return is_any({"(", "[", "{"}); }
  bool closes() const { return is_any({")", "]", "}"}); }
  std::size_t end() const { return offset + text.size(); }
};

/// The tokens of a text, which must outlive them.
class Tokens {
 public:
  explicit Tokens(std::string_view text);

  std::size_t size() const { return tokens_.size(); }
  /// Any index is allowed. Beyond either end there are empty tokens.
  const Token& operator[](std::size_t index) const { return index < size() ? tokens_[index] : end_; }
  auto begin() const { return tokens_.begin(); }
  auto end() const { return tokens_.end(); }

  /// The index after a token, or after all that it encloses.
  std::size_t after(std::size_t index) const;
  /// The index after the `>` that matches a `<`, or `kNone` if it rather means "less".
  std::size_t after_angles(std::size_t index) const;

  /// The brackets that are still open at the end, outermost first.
  const std::vector<std::size_t>& unclosed() const { return unclosed_; }
  /// The first closing bracket that matches none, or `kNone`.
  std::size_t stray() const { return stray_; }
  /// The offset of a comment or raw string that the text ends within, or of a last backslash; otherwise `kNone`.
  std::size_t unfinished() const { return unfinished_; }
  /// Whether a quote is not closed on its line.
  bool has_open_quote() const { return has_open_quote_; }

 private:
  std::size_t skip_blanks(std::size_t at);
  std::size_t end_of_directive(std::size_t at);
  std::size_t end_of_literal(std::size_t quote);
  std::size_t end_of_raw_literal(std::size_t quote);
  Token read(std::size_t at);
  void pair_last_bracket();

  std::string_view text_;
  std::vector<Token> tokens_;
  Token end_;
  std::vector<std::size_t> unclosed_;
  std::size_t stray_ = kNone;
  std::size_t unfinished_ = kNone;
  bool has_open_quote_ = false;
};

std::string_view trimmed(std::string_view text);

}  // namespace reel::repl
