#include <reel/io/internal/csv_layout.h>

#include <reel/core/internal/log.h>
#include <reel/io/internal/csv_cell.h>
#include <reel/io/internal/csv_sample.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

namespace reel::io {
namespace {

using Row = CsvSample::Row;

// Excel's "sep=;", which it may have quoted or padded. 0 if the line is something else.
char declared_delimiter(std::string_view line) {
  if (line.starts_with('"')) line.remove_prefix(1);
  if (line.size() < 5 || !starts_declaration(line)) return 0;
  if (line.substr(4).starts_with("\\t")) return '\t';
  const char delimiter = line[4];
  const bool is_sign = std::string_view(",;\t |:~^").find(delimiter) != std::string_view::npos;
  return is_sign && line.find_first_not_of(std::string{delimiter, '"', ' ', ','}, 5) == std::string::npos ? delimiter
                                                                                                          : '\0';
}

std::size_t filled(const Row& row) {
  return std::ranges::count_if(row.cells, [](const Cell& cell) { return !cell.text.empty(); });
}

double value_of(const Cell& cell) {
  const std::optional<Number> number = read_number(cell.text, '.');
  return number ? number->real : read_number(cell.text, ',').value_or(Number{.real = NAN}).real;
}

bool is_year(double value) { return value >= 1800 && value <= 2200 && value == std::trunc(value); }

// A number in the top row, and how it compares with its column.
struct NumberAbove {
  NumberAbove(const Cell& cell, const std::vector<const Cell*>& below)
      : value(value_of(cell)), is_integer(cell.text.find_first_of(".,") == std::string::npos) {
    for (const Cell* each : below) {
      const double other = value_of(*each);
      if (std::isnan(other)) continue;
      if (++count == 1) next = other;
      least = std::min(least, other);
      most = std::max(most, other);
      above_years |= is_year(other);
      above_fractions |= other != std::trunc(other);
    }
  }

  double distance() const { return std::max(least - value, value - most); }
  bool is_far_off() const {
    return count > 0 && (std::abs(value) > 10 * std::max({-least, most, 1.0}) ||
                         (count >= 3 && distance() > 5 * (most - least + 1)));
  }

  double value;
  bool is_integer;
  int count = 0;
  double next = NAN;
  double least = INFINITY;
  double most = -INFINITY;
  bool above_years = false;
  bool above_fractions = false;
};

bool is_monotonic(std::span<const NumberAbove> numbers) {
  const auto never = [&](auto order) {
    return std::ranges::adjacent_find(numbers, order, &NumberAbove::value) == numbers.end();
  };
  return never(std::greater_equal()) || never(std::less_equal());
}

// For a top row with no word above a numeric column. None if it could be either names or data.
std::optional<bool> are_names(std::span<const NumberAbove> numbers, const Row& row) {
  const auto all = [&](const auto& test) { return std::ranges::all_of(numbers, test); };
  const auto count = static_cast<double>(numbers.size());
  if (!all([](const NumberAbove& each) { return each.count > 0; }) || !is_monotonic(numbers)) return false;
  if (count >= 2 && all([](const NumberAbove& each) { return is_year(each.value) && !each.above_years; })) return true;

  const auto steps_by = [&](double step) {
    return all([&](const NumberAbove& each) {
      return each.is_integer && each.value == numbers[0].value + (step * static_cast<double>(&each - numbers.data()));
    });
  };
  const bool above_fractions = all(std::mem_fn(&NumberAbove::above_fractions));
  if (numbers[0].value == 0 && steps_by(1)) {    // pandas's own names
    if (row.cells[0].text.empty()) return true;  // beside its index
    const bool counts_on = all([&](const NumberAbove& each) { return each.next == each.value + count; });
    const bool fits =
        count == 2 && !above_fractions && all([](const NumberAbove& each) { return each.distance() <= 1; });
    return count == 1 || counts_on || fits ? std::optional(false) : std::nullopt;
  }
  const bool is_scale = count >= 3 && above_fractions && steps_by(numbers[1].value - numbers[0].value);
  const bool are_enough = count >= (kind_of(row.cells[0]) == CellKind::number ? 3 : 2);
  return is_scale || (are_enough && all(std::mem_fn(&NumberAbove::is_far_off))) ? std::nullopt : std::optional(false);
}

// Tells titles, a header and data apart, mainly by what a row has in the columns that hold numbers.
class TopFinder {
 public:
  TopFinder(const InputFile& file, const CsvSample& sample, const CsvOptions& options)
      : file_(file), sample_(sample), rows_(sample.rows), options_(options), numeric_(sample.width) {
    for (const Row& row : rows_) {
      if (row.cells.size() == sample.width && !row.is_comment()) full_rows_.push_back(&row);
    }
    for (std::size_t column = 0; column < sample.width; ++column) {
      int numbers = 0;
      int words = 0;
      bool used = false;
      for (const Cell* cell : cells_from(0, column)) {
        const CellKind kind = kind_of(*cell);
        numbers += kind == CellKind::number ? 1 : 0;
        words += kind == CellKind::word ? 1 : 0;
        used |= !cell->text.empty();
      }
      numeric_[column] = numbers > 0 && 2 * numbers >= words;
      used_ += used ? 1 : 0;
      if (used) reach_ = column + 1;
    }
  }

  // The position of the table's first row, and whether it is a header.
  std::pair<std::size_t, bool> find() const {
    if (options_.first_line > 0) return {0, is_header(0)};
    const std::size_t first = below_titles();
    const Counts counts = count(rows_[first]);
    if (first > 0 && !rows_[first].after_gap && is_like_names(rows_[first - 1]) && !has_distinct_words(rows_[first]) &&
        !options_.header && looks_like_header(first)) {
      refuse_rivals(rows_[first - 1], rows_[first]);
    }
    if (counts.words > 0 && counts.numbers == 0) return {first, is_header(first)};

    // The table may have begun further up, with a row that is too short, too long or too sparse.
    std::size_t top = first;
    for (; top > 0 && !rows_[top].after_gap; --top) {
      const Row& above = rows_[top - 1];
      const bool is_group_row = top == first && above.cells.size() == rows_[top].cells.size() &&
                                count(above).numbers == 0 && looks_like_header(top);
      if (above.source.starts_with('#') || above.is_comment() || is_group_row) break;
      if (filled(above) < 2 && count(above).numbers == 0 &&
          !(above.cells[0].quoted && rows_[top].cells[0].quoted && has_row_names(top - 1)))
        break;
    }
    if (options_.header == false || looks_like_header(top)) return {top, is_header(top)};
    // numpy.savetxt and gnuplot put the names in a comment.
    if (top > 0 && !rows_[top].after_gap && names_in_comment(rows_[top - 1]) == sample_.width) return {top - 1, true};
    return {top, is_header(top)};
  }

  std::size_t names_in_comment(const Row& row) const {
    if (!trimmed(row.source).starts_with('#')) return 0;
    return row.cells.size() - (sample_.dialect.delimiter == ' ' && row.cells[0].text == "#" ? 1 : 0);
  }

  // The decimal marks for which some numeric column speaks with one voice: {point, comma}.
  std::pair<bool, bool> marks_shown(std::size_t first) const {
    std::pair shown(false, false);
    for (std::size_t column = 0; column < sample_.width; ++column) {
      if (!numeric_[column]) continue;
      bool point = false;
      bool comma = false;
      for (const Cell* cell : cells_from(first, column)) {
        const bool by_point = read_number(cell->text, '.').has_value();
        const bool by_comma = read_number(cell->text, ',').has_value();
        point |= by_point && !by_comma;
        comma |= by_comma && !by_point && cell->text.find(',') != std::string::npos;
      }
      shown.first |= point && !comma;
      shown.second |= comma && !point;
    }
    return shown;
  }

  // The first number such as 1.234, and whether its column looks like counts in thousands: 1.234, 12.500 and 999.
  std::pair<const Cell*, bool> dotted_thousands(std::size_t first) const {
    const Cell* example = nullptr;
    for (std::size_t column = 0; column < sample_.width; ++column) {
      int dotted = 0;
      int bare = 0;
      for (const Cell* cell : cells_from(first, column)) {
        if (!numeric_[column] || !read_number(cell->text, '.') || !read_number(cell->text, ',')) continue;
        ++(cell->text.find('.') == std::string::npos ? bare : dotted);
        if (dotted > 0 && example == nullptr) example = cell;
      }
      if (dotted >= 2 && bare > 0) return {example, true};
    }
    return {example, false};
  }

  // R's write.table puts a name before each row, and nothing in the header for those.
  bool has_row_names(std::size_t top) const {
    const std::span body = std::span(rows_).subspan(top + 1);
    if (body.empty() || rows_[top].cells.size() + 1 != body[0].cells.size()) return false;
    const bool may_be_bare = sample_.dialect.delimiter == '\t' || sample_.dialect.delimiter == ' ';
    std::set<std::string_view> names;
    return std::ranges::any_of(body, [](const Row& row) { return !row.cells.back().text.empty(); }) &&
           std::ranges::all_of(body, [&](const Row& row) {
             const Cell& name = row.cells[0];
             return row.cells.size() == body[0].cells.size() && names.insert(name.text).second &&
                    (name.quoted || (body.size() > 1 && name.text == message(names.size())) ||
                     (may_be_bare && kind_of(name) == CellKind::word));
           });
  }

  // Whether the row under the header has words where all the rows below it have numbers, as a row of units has.
  bool is_wordy(std::size_t header) const {
    const Row& row = rows_[header + 1];
    if (sample_.width < 2 || row.cells.size() != rows_[header].cells.size() || row.is_comment()) return false;
    const auto is_in = [](const std::vector<std::string>& listed, const Cell& cell) {
      return std::ranges::any_of(listed, [&](const std::string& each) { return equal_ignoring_case(each, cell.text); });
    };
    for (std::size_t i = 0; i < std::min(row.cells.size(), sample_.width); ++i) {
      const bool is_settled =
          is_in(options_.missing, row.cells[i]) || is_in(options_.text_columns, rows_[header].cells[i]);
      if (numeric_[i] && is_settled && kind_of(row.cells[i]) == CellKind::word) return false;
    }
    const Counts counts = count(row);
    return counts.words > 0 && counts.numbers == 0 && !has_words_below(header + 1);
  }

  // Whether a row has something in a column of text, as a sample's name. A unit there is in brackets.
  bool has_text(const Row& row) const {
    for (std::size_t i = 0; i < std::min(row.cells.size(), sample_.width); ++i) {
      const std::string_view text = row.cells[i].text;
      if (!numeric_[i] && !is_missing_among_numbers(text) && text.find_first_of("([") != 0) return true;
    }
    return false;
  }

 private:
  // Of a row's cells in numeric columns.
  struct Counts {
    int numbers = 0;
    int words = 0;
    int marked_missing = 0;
  };

  Counts count(const Row& row) const {
    Counts counts;
    for (std::size_t column = 0; column < std::min(row.cells.size(), sample_.width); ++column) {
      if (!numeric_[column] || row.cells[column].text.empty()) continue;
      const CellKind kind = kind_of(row.cells[column]);
      ++(kind == CellKind::number ? counts.numbers : (kind == CellKind::word ? counts.words : counts.marked_missing));
    }
    return counts;
  }

  std::vector<const Cell*> cells_from(std::size_t first, std::size_t column) const {
    std::vector<const Cell*> cells;
    for (const Row* row : full_rows_) {
      if (row >= rows_.data() + first) cells.push_back(&row->cells[column]);
    }
    return cells;
  }

  bool spans_table(const Row& row) const {
    if (row.is_comment() || row.cells.size() < reach_ || filled(row) > sample_.width) return false;
    return 2 * filled(row) > used_ || (used_ == 2 && row.cells[0].text.empty());
  }

  std::size_t below_titles() const {
    const auto position = [&](const auto& test) -> std::size_t {
      return std::ranges::find_if(rows_, test) - rows_.begin();
    };
    std::size_t first = position([&](const Row& row) { return spans_table(row); });
    if (first == rows_.size()) {
      // If all are comments, the last may be a header with no rows.
      return std::min(position([](const Row& row) { return !row.is_comment(); }), rows_.size() - 1);
    }
    // Notes can be as wide as the table, so a second row of words may be the header. It may also be a row of data with
    // a word for a number, and then nothing above it may be dropped.
    const Row* rival = nullptr;
    for (std::size_t next = first + 1; next + 1 < rows_.size(); ++next) {
      if (const Counts above = count(rows_[next - 1]); above.numbers > 0 && (above.words == 0 || next > first + 1))
        break;
      const Row& row = rows_[next];
      const Counts own = count(row);
      if (own.words == 0 || own.numbers > 0 || !spans_table(row) || same_cells(rows_[first], row)) continue;
      const bool set_apart = row.after_gap && !rows_[next + 1].after_gap;
      const bool is_marked = set_apart || rows_[first].source.starts_with('#');
      if (leaves_numbers_unnamed(rows_[first], row) || (is_marked && has_distinct_words(row)) ||
          (set_apart && sample_.width == 1)) {
        first = next;
        rival = nullptr;
      } else if ((set_apart || sample_.width == 1) && !has_words_below(next)) {
        rival = &row;
      }
    }
    if (rival != nullptr) refuse_rivals(rows_[first], *rival);
    return first;
  }

  [[noreturn]] void refuse_rivals(const Row& upper, const Row& lower) const {
    file_.reject("line ", upper.start.line, ", ", excerpt(upper.source), ", and line ", lower.start.line, ", ",
                 excerpt(lower.source), ", could each be the header; say which with the option first_line");
  }

  // The first column does not count, as an index often has no name.
  bool leaves_numbers_unnamed(const Row& upper, const Row& lower) const {
    for (std::size_t i = 1; i < reach_; ++i) {
      if (numeric_[i] && upper.cells[i].text.empty() && !lower.cells[i].text.empty()) return true;
    }
    return false;
  }

  // Two different words above numbers are names, where one could be a way to say "unknown".
  bool has_distinct_words(const Row& row) const {
    std::string_view seen;
    for (std::size_t i = 0; i < std::min(row.cells.size(), sample_.width); ++i) {
      if (!numeric_[i] || kind_of(row.cells[i]) != CellKind::word) continue;
      if (!seen.empty() && seen != row.cells[i].text) return true;
      seen = row.cells[i].text;
    }
    return false;
  }

  bool has_words_below(std::size_t position) const {
    const Row* const own = &rows_[position];
    return std::ranges::any_of(full_rows_, [&](const Row* row) { return row > own && count(*row).words > 0; });
  }

  // "# of rooms,city" is laid out as names are, where a comment in prose has a space after its comma.
  bool is_like_names(const Row& comment) const {
    const char delimiter = sample_.dialect.delimiter;
    return comment.is_comment() && sample_.width > 1 && delimiter != ' ' && filled(comment) == sample_.width &&
           comment.source.find(std::string{delimiter, ' '}) == std::string::npos;
  }

  static bool same_cells(const Row& a, const Row& b) {
    return std::ranges::equal(a.cells, b.cells, {}, &Cell::text, &Cell::text);
  }

  // Whether most of a row's words come again further down in their own columns, as names do not.
  bool recurs(std::size_t position) const {
    const Row& row = rows_[position];
    std::vector<bool> found(row.cells.size());
    for (const Row& other : std::span(rows_).subspan(position + 1)) {
      if (same_cells(row, other)) continue;  // the header of a second file, joined to the first
      for (std::size_t i = 0; i < std::min(found.size(), other.cells.size()); ++i) {
        if (!row.cells[i].text.empty() && other.cells[i].text == row.cells[i].text) found[i] = true;
      }
    }
    const std::size_t recurring = std::count(found.begin(), found.end(), true);
    return 2 * recurring > filled(row);
  }

  // None if the row could be either.
  std::optional<bool> judge(std::size_t position) const {
    const Row& row = rows_[position];
    const Counts counts = count(row);
    if (counts.numbers == 0) return counts.words > 0 || (counts.marked_missing == 0 && !recurs(position));

    // The row has numbers, but names may be numbers too: years, wavelengths or positions.
    int odd_words = 0;
    bool set_off_by_quotes = true;
    std::vector<NumberAbove> numbers;
    for (std::size_t column = 0; column < std::min(row.cells.size(), sample_.width); ++column) {
      const Cell& own = row.cells[column];
      const CellKind kind = kind_of(own);
      if (!numeric_[column] || kind == CellKind::missing) continue;
      const std::vector<const Cell*> below = cells_from(position + 1, column);
      const auto any_below = [&](const auto& test) { return std::ranges::any_of(below, test); };
      if (kind == CellKind::word) {
        odd_words += any_below([](const Cell* cell) { return kind_of(*cell) == CellKind::word; }) ? 0 : 1;
        continue;
      }
      set_off_by_quotes &=
          own.quoted && own.text.find(',') == std::string::npos && !below.empty() &&
          !any_below([](const Cell* cell) { return cell->quoted && kind_of(*cell) == CellKind::number; });
      numbers.emplace_back(own, below);
    }
    if (set_off_by_quotes) return true;
    if (odd_words > 0) return is_monotonic(numbers) || odd_words >= counts.numbers ? std::optional(true) : std::nullopt;
    return are_names(numbers, row);
  }

  bool looks_like_header(std::size_t position) const { return judge(position).value_or(true); }

  bool is_header(std::size_t position) const {
    if (options_.header) return *options_.header;
    const Row& row = rows_[position];
    const std::optional<bool> verdict = judge(position);
    if (!verdict) {
      file_.reject("line ", row.start.line, ", ", excerpt(row.source),
                   ", could be names or data; say which with the option header");
    }
    const bool has_words =
        std::ranges::any_of(row.cells, [](const Cell& cell) { return kind_of(cell) == CellKind::word; });
    const bool may_be_position = row.cells.size() == 1 && row.cells[0].text == "0";
    if (*verdict ? count(row).numbers > 0 && !row.cells.back().quoted : has_words || may_be_position) {
      logging::warn(message("'", file_.path(), "': line ", row.start.line, " is read as ", *verdict ? "names" : "data",
                            " (option header)"));
    }
    return *verdict;
  }

  const InputFile& file_;
  const CsvSample& sample_;
  const std::vector<Row>& rows_;
  const CsvOptions& options_;
  std::vector<const Row*> full_rows_;
  std::vector<bool> numeric_;
  std::size_t used_ = 0;   // columns that are not empty
  std::size_t reach_ = 0;  // just past the last of those
};

void warn_of_titles(const InputFile& file, const CsvSample& sample, std::size_t top) {
  const std::span above(sample.rows.data(), top);
  const auto title = std::ranges::find_if(above, [&](const Row& row) {
    return !row.is_comment() || (sample.width > 1 && sample.dialect.delimiter != ' ' && filled(row) == sample.width);
  });
  if (title == above.end()) return;
  logging::warn(message("'", file.path(), "': the table is read from line ", sample.rows[top].start.line,
                        " (option first_line), without ", excerpt(title->source), " on line ", title->start.line));
}

// A line under the names, or a row of units that are all "none". It would pass for a row of missing values.
bool is_rule(const Row& row) {
  const auto is_dashes = [](const Cell& cell) { return cell.text.find_first_not_of("-=_") == std::string_view::npos; };
  return row.cells.size() > 1 && std::ranges::all_of(row.cells, is_dashes);
}

// Whether the row under the header is no data. Warns of that, and of a doubt.
bool is_subheading(const InputFile& file, const CsvSample& sample, const TopFinder& finder, std::size_t header) {
  if (header + 1 == sample.rows.size()) return false;
  const Row& row = sample.rows[header + 1];
  const auto warn = [&](const auto&... parts) {
    logging::warn(message("'", file.path(), "': line ", row.start.line, parts...));
  };
  if (is_rule(row)) {
    warn(" has only dashes, and is left out");
    return true;
  }
  if (!finder.is_wordy(header)) return false;
  const bool is_units = !finder.has_text(row);
  warn(", ", excerpt(row.source),
       is_units ? ", is taken for units, and left out (options missing and text_columns)"
                : ", may be units, but is read as data (option skip_lines)");
  return is_units;
}

void choose_marks(CsvLayout& layout, const TopFinder& finder, std::size_t first, const InputFile& file, char usual) {
  const char delimiter = layout.dialect.delimiter;
  const auto [shows_point, shows_comma] = finder.marks_shown(first);
  if (shows_point != shows_comma || (!shows_point && usual != 0)) {
    const char mark = shows_point ? '.' : (shows_comma ? ',' : usual);
    // Between commas, a quoted "1,5" could also be a list, and so says nothing of other columns.
    layout.mark = layout.plain_mark = mark == delimiter ? '\0' : mark;
  } else if (delimiter == ',') {
    layout.plain_mark = '.';
  } else if (delimiter != ';' && !shows_comma) {  // semicolons come with decimal commas
    const auto [example, is_like_thousands] = finder.dotted_thousands(first);
    if (is_like_thousands) return;
    layout.plain_mark = '.';
    layout.mark_is_assumed = example != nullptr;
    if (example == nullptr) return;
    logging::warn(message("'", file.path(), "': ", excerpt(example->text),
                          " is read as a number with decimals, and not with thousands (option decimal)"));
  }
}

}  // namespace

CsvLayout find_layout(const InputFile& file, std::string_view text, const CsvOptions& options,
                      std::span<const std::int64_t> skipped) {
  Place start{text.data()};  // NOLINT(bugprone-suspicious-stringview-data-usage): a NUL follows it
  Place second = start;
  const char declared = declared_delimiter(second.take_line());
  if (declared != 0) start = second;
  while (start.line < options.first_line && *start.at != '\0') start.take_line();

  const CsvSample sample = sample_csv(file, start, options.delimiter != 0 ? options.delimiter : declared, skipped);
  if (!sample.fault.empty()) file.reject(sample.fault);
  if (sample.rows.empty()) file.reject(options.first_line > 0 ? "it has no rows from first_line on" : "it is empty");

  const TopFinder finder(file, sample, options);
  const auto [top, has_header] = finder.find();
  warn_of_titles(file, sample, top);

  const Row& row = sample.rows[top];
  CsvLayout layout{.dialect = sample.dialect, .top = row, .has_header = has_header, .body = row.start};
  if (has_header) {
    if (finder.names_in_comment(row) == sample.width && row.cells.size() > sample.width)
      layout.top.cells.erase(layout.top.cells.begin());
    if (finder.has_row_names(top)) {
      layout.top.cells.insert(layout.top.cells.begin(), Cell());
      logging::warn(message("'", file.path(), "': line ", row.start.line,
                            " is one name short, so the first column is read as the rows' names"));
    }
    layout.body = row.end;
    if (is_subheading(file, sample, finder, top)) layout.body = sample.rows[top + 1].end;
  }
  layout.end = text.data() + text.size();
  if (options.decimal != 0) {
    layout.mark = layout.plain_mark = options.decimal;
  } else {
    choose_marks(layout, finder, top + (has_header ? 1 : 0), file, options.usual_decimal);
  }
  return layout;
}

}  // namespace reel::io
