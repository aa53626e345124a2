// Reads a dim back from its text, which is also how one is evaluated.
#include <reel/core/dim.h>

#include <reel/core/internal/fail.h>

#include <cctype>
#include <charconv>
#include <string_view>

namespace reel::detail {
namespace {

constexpr std::size_t kLongestText = 4096;
constexpr int kDeepest = 64;

// NOLINTBEGIN(misc-no-recursion): at most kDeepest levels
class DimParser {
 public:
  DimParser(const std::string& text, Dim (*lookup)(void*, const std::string&), void* context)
      : text_(text), rest_(text), lookup_(lookup), context_(context) {}

  Dim whole() {
    if (text_.size() > kLongestText) refuse();
    const Dim size = sum(0);
    if (!rest_.empty()) refuse();
    return size;
  }

 private:
  Dim sum(int depth) {
    if (depth > kDeepest) refuse();
    Dim total = take("-") ? 0 - product(depth) : product(depth);
    while (true) {
      if (take(" + ")) {
        total = total + product(depth);
      } else if (take(" - ")) {
        total = total - product(depth);
      } else {
        return total;
      }
    }
  }

  Dim product(int depth) {
    Dim total = factor(depth);
    while (take("*")) total = total * factor(depth);
    return total;
  }

  Dim factor(int depth) {
    if (take("((")) {
      const Dim dividend = sum(depth + 1);
      if (!take(") / (")) refuse();
      const Dim divisor = sum(depth + 1);
      if (!take("))")) refuse();
      return dividend / divisor;
    }
    const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c >= 0x80; };
    std::size_t length = 0;
    while (length < rest_.size() && is_word(rest_[length])) ++length;
    const std::string word(rest_.substr(0, length));
    rest_.remove_prefix(length);
    if (word.empty()) refuse();
    if (std::isdigit(static_cast<unsigned char>(word[0])) == 0) return lookup_(context_, word);
    std::int64_t number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + length, number);
    if (error != std::errc() || end != word.data() + length) refuse();
    return number;
  }

  bool take(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  [[noreturn]] void refuse() const {
    fail<ValueError>("'", text_.substr(0, 80), "' is not a size such as 4*batch + 1, or is too long");
  }

  const std::string& text_;
  std::string_view rest_;
  Dim (*lookup_)(void*, const std::string&);
  void* context_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

Dim parse_dim(const std::string& text, Dim (*lookup)(void*, const std::string&), void* context) {
  return DimParser(text, lookup, context).whole();
}

}  // namespace reel::detail
