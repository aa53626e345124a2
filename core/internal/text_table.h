// Reports for a terminal.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace reel::detail {

/// UTF-8 that a terminal only shows: control characters, marks that reorder text and stray bytes become escapes.
std::string printable(std::string_view text);

/// How many code points UTF-8 text has.
std::size_t characters_in(std::string_view text);

/// A count, as "12,345".
std::string with_commas(std::int64_t number);
/// "512 B", "1.50 MiB".
std::string format_bytes(std::int64_t bytes);
/// With three digits, or more before the point: "0.123", "12.3", "1234".
std::string three_digits(double value);

using TextRow = std::vector<std::string>;

/// The rows, made printable and lined up. `alignments` has an 'l' or an 'r' for each column.
std::string format_rows(std::string_view alignments, const std::vector<TextRow>& rows);
/// The same, with a rule under the first row and under the last.
std::string format_table(std::string_view alignments, const std::vector<TextRow>& rows);

}  // namespace reel::detail
