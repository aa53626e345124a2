#include <reel/core/internal/fail.h>

#include <array>
#include <charconv>

namespace reel::detail {

void append(std::string& text, std::string_view part) { text += part; }

void append_real(std::string& text, double part) {
  std::array<char, 32> digits{};
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), part, std::chars_format::general, 7).ptr);
}

void append_integer(std::string& text, std::int64_t part) { text += std::to_string(part); }

}  // namespace reel::detail
