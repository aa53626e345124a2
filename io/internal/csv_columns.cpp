#include <reel/io/internal/csv_columns.h>

#include <reel/core/internal/log.h>
#include <reel/io/internal/number_column.h>

#include <algorithm>
#include <cmath>

namespace reel::io {
namespace {

using detail::Column;

constexpr std::int64_t kNone = -1;

bool is_missing_number(const Cell& cell, const CsvOptions& options) {
  return is_missing(cell, options) || (options.usual_missing && is_missing_among_numbers(cell.text));
}

// What the cells that are not missing could be. Rows are the first of their kind.
struct Census {
  Census(std::span<const Cell> cells, const CsvOptions& options) {
    for (std::int64_t row = 0; row < std::ssize(cells); ++row) {
      if (!is_missing_number(cells[row], options)) add(row, cells[row].text, options.decimal);
    }
  }

  void add(std::int64_t row, std::string_view text, char decimal) {
    const auto note = [&](std::int64_t& first) { first = first == kNone ? row : first; };
    const std::optional<Number> with_point = read_number(text, '.');
    const std::optional<Number> with_comma = read_number(text, ',');
    const bool by_point = with_point && decimal != ',';
    const bool by_comma = with_comma && decimal != '.';
    ++present;
    has_comma |= text.find(',') != std::string_view::npos;
    if (!by_point) note(not_by_point);
    if (!by_comma) note(not_by_comma);
    if (by_point && by_comma && with_point->real != with_comma->real && !std::isnan(with_point->real)) note(two_ways);
    if (by_point || by_comma) {
      ++numbers;
      all_integers &= text.find_first_not_of("+-0123456789") == std::string_view::npos;
      return;
    }
    note(stray);
    bools += read_bool(text).has_value() ? 1 : 0;
    formatted += read_formatted(text) ? 1 : 0;
  }

  std::int64_t present = 0;
  std::int64_t numbers = 0;
  std::int64_t formatted = 0;
  std::int64_t bools = 0;
  std::int64_t not_by_point = kNone;
  std::int64_t not_by_comma = kNone;
  std::int64_t two_ways = kNone;  // such as 1,234
  std::int64_t stray = kNone;
  bool has_comma = false;
  bool all_integers = true;
};

class ColumnReader {
 public:
  ColumnReader(const std::string& name, std::span<const Cell> cells, std::span<const std::int64_t> lines,
               const CsvContext& context)
      : name_(name), cells_(cells), lines_(lines), context_(context), census_(cells, context.options) {}

  Column read() const {
    if (census_.present == 0) {
      const auto is_plainly_missing = [&](const Cell& cell) { return is_missing(cell, context_.options); };
      return std::ranges::all_of(cells_, is_plainly_missing) ? numbers('.') : text();
    }
    if (census_.bools == census_.present) return bools();
    return census_.stray == kNone ? numbers_by_their_mark() : mixed();
  }

 private:
  Column text() const { return text_column(name_, cells_, context_.options); }

  Column doubtful_text(std::int64_t row, const std::string& reason, bool undecided) const {
    const std::string place =
        message("line ", lines_[row], ", column ", excerpt(name_), ": ", excerpt(cells_[row].text), " ", reason);
    Column column = text();
    column.undecided = undecided;
    column.doubt = undecided ? message("cannot read '", context_.file.path(), "': ", place)
                             : message("'", context_.file.path(), "': a column is text because of ", place);
    if (!undecided) logging::warn(column.doubt);
    return column;
  }

  Column numbers(char mark) const {
    NumberColumn values(cells_.size());
    std::int64_t longest = 0;
    for (std::int64_t row = 0; row < std::ssize(cells_); ++row) {
      if (is_missing_number(cells_[row], context_.options)) {
        values.add_missing();
      } else {
        values.add(*read_number(cells_[row].text, mark));
        if (cells_[row].text.size() > cells_[longest].text.size()) longest = row;
      }
    }
    if (!census_.all_integers || !values.may_have_lost_digits()) return {.name = name_, .numbers = values.finish()};
    return doubtful_text(longest, "would lose digits as a float (option text_columns)", false);
  }

  Column bools() const {
    NumberColumn values(cells_.size());
    for (const Cell& cell : cells_) {
      if (const std::optional<bool> truth = read_bool(cell.text); truth && !is_missing(cell, context_.options)) {
        values.add({.real = *truth ? 1.0 : 0.0, .whole = *truth ? 1 : 0, .is_whole = true});
      } else {
        values.add_missing();
      }
    }
    const Tensor result = values.finish();
    return {.name = name_, .numbers = result.dtype() == int64 ? result.to(bool_) : result};
  }

  Column numbers_by_their_mark() const {
    const CsvLayout& layout = context_.layout;
    const bool by_point = census_.not_by_point == kNone;
    const bool by_comma = census_.not_by_comma == kNone;
    const auto unsettled = [&](std::int64_t row, const char* reason) {
      return doubtful_text(row, message(reason, "; settle it with the option decimal or text_columns"), true);
    };
    if (!by_point && !by_comma) {
      return unsettled(std::max(census_.not_by_point, census_.not_by_comma),
                       "has another decimal mark than a number above it");
    }
    if (!by_point) {
      const bool doubted =
          layout.mark != ',' && (!census_.has_comma || (layout.dialect.delimiter == ',' && layout.plain_mark == '.' &&
                                                        context_.options.decimal == 0));
      return doubted ? unsettled(census_.not_by_point, "is a number only if the decimal mark is a comma")
                     : numbers(',');
    }
    if (!by_comma || census_.two_ways == kNone) return numbers('.');
    const char mark = census_.has_comma ? layout.mark : layout.plain_mark;
    return mark != 0 ? numbers(mark) : unsettled(census_.two_ways, "could have decimals, or grouped thousands");
  }

  // Words among numbers may be mistakes, or the numbers may be names, as those of tickets are.
  Column mixed() const {
    const std::int64_t strays = census_.present - census_.numbers;
    if (2 * (census_.numbers + census_.formatted) < census_.present) return text();
    if (strays == census_.formatted) {
      return doubtful_text(census_.stray,
                           context_.options.formatted_numbers
                               ? "has another unit than other cells (option text_columns)"
                               : "is not a plain number (options formatted_numbers and text_columns)",
                           census_.numbers > 0);
    }
    if (census_.numbers >= 3 && (strays == 1 || 10 * strays <= census_.present)) {
      return doubtful_text(
          census_.stray,
          "is not a number, unlike the others; settle it with the option missing, skip_lines or text_columns", true);
    }
    return doubtful_text(census_.stray, "is not a number (options missing and text_columns)", false);
  }

  const std::string& name_;
  std::span<const Cell> cells_;
  std::span<const std::int64_t> lines_;
  const CsvContext& context_;
  Census census_;
};

// None unless every cell that is there is a number, and those with a unit agree in it.
std::optional<Column> read_formatted_column(const std::string& name, std::span<const Cell> cells,
                                            std::span<const std::int64_t> lines, const CsvContext& context) {
  std::vector<std::string> bare(cells.size());
  std::vector<Cell> replaced(cells.begin(), cells.end());
  std::string unit;
  for (std::size_t row = 0; row < cells.size(); ++row) {
    if (is_missing_number(cells[row], context.options) || is_number(cells[row].text)) continue;
    const std::optional<Formatted> formatted = read_formatted(cells[row].text);
    if (!formatted || (!unit.empty() && !formatted->unit.empty() && formatted->unit != unit)) return std::nullopt;
    if (unit.empty()) unit = formatted->unit;
    replaced[row].text = bare[row] = formatted->number;
  }
  Column column = ColumnReader(name, replaced, lines, context).read();
  if (!column.numbers.defined()) column.text = text_column(name, cells, context.options).text;
  return column;
}

}  // namespace

bool is_missing(const Cell& cell, const CsvOptions& options) {
  return cell.text.empty() || (options.usual_missing && !cell.quoted && is_missing_anywhere(cell.text)) ||
         std::ranges::find(options.missing, cell.text) != options.missing.end();
}

Column text_column(const std::string& name, std::span<const Cell> cells, const CsvOptions& options) {
  Column column{.name = name};
  column.text.reserve(cells.size());
  for (const Cell& cell : cells) column.text.push_back(is_missing(cell, options) ? "" : cell.value());
  return column;
}

Column read_column(const std::string& name, std::span<const Cell> cells, std::span<const std::int64_t> lines,
                   const CsvContext& context) {
  if (context.options.formatted_numbers) {
    if (std::optional<Column> column = read_formatted_column(name, cells, lines, context)) return std::move(*column);
  }
  return ColumnReader(name, cells, lines, context).read();
}

}  // namespace reel::io
