// What the text of one cell means, and how text is written so that it stays text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace reel::io {

/// Without the spaces, tabs and no-break spaces at its ends.
inline std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\u00A0";
  const auto is_plain = [](char byte) { return static_cast<signed char>(byte) > ' '; };
  if (text.empty() || (is_plain(text.front()) && is_plain(text.back()))) return text;
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    if (text.starts_with(' ') || text.starts_with('\t')) text.remove_prefix(1);
    if (text.ends_with(' ') || text.ends_with('\t')) text.remove_suffix(1);
    if (text.starts_with(kNoBreakSpace)) text.remove_prefix(kNoBreakSpace.size());
    if (text.ends_with(kNoBreakSpace)) text.remove_suffix(kNoBreakSpace.size());
  }
  return text;
}

/// ASCII letters only, whatever the locale.
bool equal_ignoring_case(std::string_view a, std::string_view b);

/// Whether it starts as the first line with which Excel declares a delimiter, "sep=;".
bool starts_declaration(std::string_view text);

struct Number {
  double real = 0;
  std::int64_t whole = 0;
  bool is_whole = false;  ///< Spelled as an integer, and within int64.
};

/// A number as programs write it, with `mark` for the point. With a mark of 0, only integers.
bool read_plain(std::string_view text, char mark, Number& number);

/// The same as people write it: also with grouped thousands, a plus or a typographic minus.
std::optional<Number> read_number(std::string_view text, char mark);

/// Whether it is a number with either mark.
bool is_number(std::string_view text);

/// A number in a display format, such as $12, 12%, (12), 12- or 12 kg.
struct Formatted {
  std::string number;  ///< As `read_number` takes it. A percentage has become a fraction.
  std::string unit;
};
std::optional<Formatted> read_formatted(std::string_view text);

std::optional<bool> read_bool(std::string_view text);

/// The spellings of a missing value that programs write, such as NA.
bool is_missing_anywhere(std::string_view text);

/// Those, and the ones that say so only among numbers, such as ? and -.
bool is_missing_among_numbers(std::string_view text);

/// Text as a cell, in quotes wherever a reader could mistake it under any delimiter. With `guard`, an apostrophe goes
/// before text that a spreadsheet would run as a formula, or take for a number, a date or a truth value.
std::string csv_cell(std::string_view text, bool guard = true);

/// The text that stood between quotes, with doubled quotes and `csv_cell`'s apostrophe undone.
std::string from_quoted(std::string_view inside);

}  // namespace reel::io
