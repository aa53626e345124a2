#include <reel/plot/internal/text.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <clocale>
#include <cmath>
#include <cwchar>

namespace reel::plot::detail {
namespace {

constexpr std::string_view kPlain = "\x1b[0m";

struct Character {
  char32_t code = 0;
  std::size_t bytes = 1;
  bool valid = false;
};

Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return {lead, 1, true};
  const std::size_t bytes = std::countl_one(lead);
  if (bytes < 2 || bytes > 4 || bytes > text.size()) return {lead};
  char32_t code = lead & (0x7F >> bytes);
  for (std::size_t i = 1; i < bytes; ++i) {
    if ((text[i] & 0xC0) != 0x80) return {lead};
    code = (code << 6) | (text[i] & 0x3F);
  }
  constexpr std::array<char32_t, 5> kLeast{0, 0, 0x80, 0x800, 0x10000};
  if (code < kLeast[bytes] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) return {lead};
  return {code, bytes, true};
}

bool is_harmless(char32_t code) {
  const auto within = [code](char32_t first, char32_t last) { return code >= first && code <= last; };
  return !(code < 0x20 || within(0x7F, 0x9F) || within(0x2028, 0x202E) || within(0x2066, 0x2069) ||
           within(0xFFFE, 0xFFFF));
}

std::string spelt(const Character& character) {
  const char32_t code = character.code;
  if (code == '\n') return "\\n";
  if (code == '\t') return "\\t";
  const bool is_byte = !character.valid || code < 0x80;
  std::string text = is_byte ? "\\x" : (code <= 0xFFFF ? "\\u" : "\\U");
  for (int shift = is_byte ? 4 : (code <= 0xFFFF ? 12 : 28); shift >= 0; shift -= 4) {
    text += "0123456789abcdef"[(code >> shift) & 15];
  }
  return text;
}

// The C library knows the widths, but only in a UTF-8 locale, which the program may not have chosen.
int columns_of(char32_t code) {
  if (code < 0x300) return 1;
  static const auto utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const auto earlier = uselocale(utf8);
  const int columns = wcwidth(static_cast<wchar_t>(code));
  uselocale(earlier);
  return columns < 0 ? 1 : columns;
}

struct Prefix {
  std::size_t bytes = 0;
  int columns = 0;
  bool has_style = false;
};

Prefix longest_prefix(std::string_view text, int columns) {
  Prefix prefix;
  while (prefix.bytes < text.size()) {
    if (text[prefix.bytes] == '\x1b') {
      prefix.bytes = text.find('m', prefix.bytes) + 1;
      prefix.has_style = true;
      continue;
    }
    const Character next = first_character(text.substr(prefix.bytes));
    const int width = columns_of(next.code);
    if (width > columns - prefix.columns) break;
    prefix.bytes += next.bytes;
    prefix.columns += width;
  }
  return prefix;
}

// xterm's palette has 24 greys, and a cube with six levels of each primary.
std::string color_parameters(Rgb color, const Terminal& terminal) {
  using std::to_string;
  const auto [red, green, blue] = color;
  if (terminal.true_color) return "2;" + to_string(red) + ';' + to_string(green) + ';' + to_string(blue);
  const auto [least, most] = std::minmax({red, green, blue});
  if (most - least < 16 && green > 3 && green < 247) return "5;" + to_string(232 + std::min((green - 3) / 10, 23));
  const auto level = [](int value) { return value < 48 ? 0 : std::max(1, (value - 35) / 40); };
  return "5;" + to_string(16 + (36 * level(red)) + (6 * level(green)) + level(blue));
}

}  // namespace

std::string printable(std::string_view text, bool unicode) {
  std::string result;
  while (!text.empty()) {
    const Character next = first_character(text);
    const bool stays = next.valid && is_harmless(next.code) && (unicode || next.code < 0x80);
    result += stays ? std::string(text.substr(0, next.bytes)) : spelt(next);
    text.remove_prefix(next.bytes);
  }
  return result;
}

std::string shortened(std::string_view text, int columns, bool unicode) {
  std::string whole = printable(text, unicode);
  if (width_of(whole) <= columns) return whole;
  if (columns < 3) return clipped(whole, columns);
  return unicode ? clipped(whole, columns - 1) + "…" : clipped(whole, columns - 2) + "..";
}

std::vector<std::string> wrapped(std::string_view text, int columns, bool unicode) {
  const std::string whole = printable(text, unicode);
  std::vector<std::string> lines;
  for (std::string_view rest = whole; !rest.empty();) {
    std::size_t end = longest_prefix(rest, std::max(columns, 2)).bytes;
    const std::size_t space = end < rest.size() ? rest.rfind(' ', end) : std::string_view::npos;
    if (space != std::string_view::npos) end = space;
    lines.emplace_back(rest.substr(0, end));
    rest.remove_prefix(space != std::string_view::npos ? end + 1 : end);
  }
  return lines;
}

int width_of(std::string_view text) { return longest_prefix(text, 1 << 30).columns; }

std::string clipped(std::string_view text, int columns) {
  const Prefix prefix = longest_prefix(text, columns);
  std::string result(text.substr(0, prefix.bytes));
  if (prefix.has_style && prefix.bytes < text.size()) result += kPlain;
  return result;
}

std::string padded(const std::string& text, int columns, Align align) {
  const int spare = std::max(columns - width_of(text), 0);
  const int before = spare * static_cast<int>(align) / 2;
  return repeated(" ", before) + text + repeated(" ", spare - before);
}

std::string repeated(std::string_view text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

std::string brief(double value) {
  if (std::isnan(value)) return "NaN";
  if (value == std::floor(value) && std::abs(value) < 1e15) return std::to_string(static_cast<std::int64_t>(value));
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value, std::chars_format::general, 6).ptr};
}

std::string counted(std::int64_t count, const std::string& noun) {
  return std::to_string(count) + ' ' + noun + (count == 1 ? "" : "s");
}

std::string foreground(Rgb color, const Terminal& terminal) { return "38;" + color_parameters(color, terminal); }

std::string background(Rgb color, const Terminal& terminal) { return "48;" + color_parameters(color, terminal); }

std::string styled(const std::string& text, const std::string& style, const Terminal& terminal) {
  if (!terminal.color || text.empty()) return text;
  return ("\x1b[" + style + 'm' + text).append(kPlain);
}

void append_title(std::vector<std::string>& lines, const std::string& title, const Terminal& terminal) {
  if (!title.empty()) lines.push_back(styled(shortened(title, terminal.columns, terminal.unicode), kBold, terminal));
}

void append_note(std::vector<std::string>& lines, const std::string& note, const Terminal& terminal) {
  for (const std::string& line : wrapped(note, terminal.columns)) lines.push_back(styled(line, kFaint, terminal));
}

void append_row(std::vector<std::string>& lines, const std::vector<std::vector<std::string>>& blocks, int columns,
                int gap) {
  std::size_t height = 0;
  for (const auto& block : blocks) height = std::max(height, block.size());
  for (std::size_t row = 0; row < height; ++row) {
    std::string line;
    for (const auto& block : blocks)
      line += padded(row < block.size() ? clipped(block[row], columns) : "", columns + gap);
    lines.push_back(line);
  }
}

}  // namespace reel::plot::detail
