#include <reel/core/internal/text_table.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdio>

namespace reel::detail {
namespace {

struct Character {
  char32_t code = 0;
  std::size_t bytes = 0;  // 0 if the text does not start with a valid one
};

Character first_character(std::string_view text) {
  constexpr std::array<char32_t, 5> kLeast = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text[0]);
  const std::size_t bytes = std::countl_one(lead);
  if (bytes == 0) return {lead, 1};
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return {};
  char32_t code = lead & (0x7F >> bytes);
  for (const char byte : text.substr(1, bytes - 1)) {
    if ((byte & 0xC0) != 0x80) return {};
    code = code << 6 | (byte & 0x3F);
  }
  if (code < kLeast[bytes] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) return {};
  return {code, bytes};
}

bool steers_the_display(char32_t code) {
  const auto within = [&](char32_t first, char32_t last) { return code >= first && code <= last; };
  return code < 0x20 || within(0x7F, 0x9F) || code == 0x61C || within(0x200E, 0x200F) || within(0x2028, 0x202E) ||
         within(0x2066, 0x2069);
}

std::string escape(bool is_byte, unsigned code) {
  if (code == '\n') return "\\n";
  std::array<char, 16> text{};
  std::snprintf(text.data(), text.size(), is_byte ? "\\x%02x" : "\\u%04x", code);
  return text.data();
}

}  // namespace

std::size_t characters_in(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const auto [code, bytes] = first_character(text);
    if (bytes == 0) {
      shown += escape(true, static_cast<unsigned char>(text[0]));
    } else if (steers_the_display(code)) {
      shown += escape(bytes == 1, code);
    } else {
      shown += text.substr(0, bytes);
    }
    text.remove_prefix(std::max<std::size_t>(bytes, 1));
  }
  return shown;
}

std::string with_commas(std::int64_t number) {
  std::string digits = std::to_string(number);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string three_digits(double value) {
  const double size = std::abs(value);
  std::array<char, 32> text{};
  const bool is_plain = size >= 0.9995 && size < 1e6;
  const int decimals = size < 9.995 ? 2 : size < 99.95 ? 1 : 0;
  return {text.data(),
          std::to_chars(text.begin(), text.end(), value,
                        is_plain ? std::chars_format::fixed : std::chars_format::general, is_plain ? decimals : 3)
              .ptr};
}

std::string format_bytes(std::int64_t bytes) {
  if (bytes < 1024) return std::to_string(bytes) + " B";
  constexpr std::array kUnits = {" KiB", " MiB", " GiB", " TiB", " PiB", " EiB"};
  const int unit = (static_cast<int>(std::bit_width(static_cast<std::uint64_t>(bytes))) - 1) / 10;
  return three_digits(std::ldexp(static_cast<double>(bytes), -10 * unit)) + kUnits.at(unit - 1);
}

std::string format_rows(std::string_view alignments, const std::vector<TextRow>& rows) {
  constexpr std::size_t kGap = 3;
  constexpr std::size_t kWidest = 100;  // one long name must not pad every other row
  std::vector<std::size_t> widths(alignments.size());
  for (const TextRow& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths.at(i) = std::clamp(characters_in(printable(row[i])), widths.at(i), kWidest);
  }
  std::string text;
  for (const TextRow& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      const std::size_t spare = widths[i] - std::min(widths[i], characters_in(cell));
      const std::size_t before = alignments[i] == 'r' ? spare : 0;
      line.append(before, ' ').append(cell).append(spare - before + kGap, ' ');
    }
    text.append(line, 0, line.find_last_not_of(' ') + 1).append("\n");
  }
  return text;
}

std::string format_table(std::string_view alignments, const std::vector<TextRow>& rows) {
  std::string text = format_rows(alignments, rows);
  const std::size_t end = text.find('\n');
  const std::string rule = std::string(characters_in(text.substr(0, end)), '-') + "\n";
  return text.insert(end + 1, rule) + rule;
}

}  // namespace reel::detail
