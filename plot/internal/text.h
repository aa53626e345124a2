// Users' texts made harmless, and text laid out in a terminal's columns.
#pragma once

#include <reel/core/terminal.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace reel::plot::detail {

/// Valid UTF-8 on one line. Controls, marks that reorder text, invalid bytes and, without `unicode`, all that is not
/// ASCII are spelt as in C++: \n, \x1b, \u202e.
std::string printable(std::string_view text, bool unicode = true);

/// The same, ending in an ellipsis if it would take more columns than it has.
std::string shortened(std::string_view text, int columns, bool unicode = true);

/// The same on as many lines as it takes, broken at spaces.
std::vector<std::string> wrapped(std::string_view text, int columns, bool unicode = true);

// These take printable text, which may have been styled.

int width_of(std::string_view text);
std::string clipped(std::string_view text, int columns);
enum class Align { left, center, right };
std::string padded(const std::string& text, int columns, Align align = Align::left);

std::string repeated(std::string_view text, int count);

/// Six digits at most, but whole numbers in full.
std::string brief(double value);
/// "1 value", "3 values".
std::string counted(std::int64_t count, const std::string& noun);

struct Rgb {
  std::uint8_t red = 0;
  std::uint8_t green = 0;
  std::uint8_t blue = 0;
};

/// Parameters of the escape sequence that selects a style.
inline constexpr const char* kBold = "1";
inline constexpr const char* kFaint = "2";
std::string foreground(Rgb color, const Terminal& terminal);
std::string background(Rgb color, const Terminal& terminal);
/// Without colour, the text as it is.
std::string styled(const std::string& text, const std::string& style, const Terminal& terminal);

/// Add a figure's title and its notes, if it has any.
void append_title(std::vector<std::string>& lines, const std::string& title, const Terminal& terminal);
void append_note(std::vector<std::string>& lines, const std::string& note, const Terminal& terminal);
/// Adds blocks of lines side by side, each `columns` wide.
void append_row(std::vector<std::string>& lines, const std::vector<std::vector<std::string>>& blocks, int columns,
                int gap);

}  // namespace reel::plot::detail
