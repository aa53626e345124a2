// Columns of plain numbers are read in one pass over the text. The others take a second pass, and a closer look.
#include <reel/core/internal/log.h>
#include <reel/io/csv.h>
#include <reel/io/internal/csv_body.h>
#include <reel/io/internal/csv_columns.h>
#include <reel/io/internal/csv_scan.h>
#include <reel/io/internal/text_file.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

namespace reel::io {
namespace {

using detail::Column;

struct Draft {
  std::string name;
  bool is_named = false;
  bool is_text = false;
  ScannedColumn scanned = {};
  std::vector<Cell> cells = {};
};

// A column without a name is called by its position. A second "x" becomes "x.1".
std::vector<Draft> name_columns(const CsvContext& context) {
  const auto& [file, options, layout, skipped] = context;
  const std::vector<Cell>& top = layout.top.cells;
  const auto is_filled = [](const Cell& cell) { return !cell.text.empty(); };
  const std::size_t count = options.names.size();
  if (count > top.size() || (count > 0 && std::any_of(top.begin() + count, top.end(), is_filled))) {
    file.reject("the option names has ", count, " names, but line ", layout.top.start.line, " has ", top.size(),
                " cells");
  }

  std::vector<Draft> drafts(top.size());
  std::unordered_map<std::string, int> repeats;
  for (std::size_t i = 0; i < top.size(); ++i) {
    const std::string given = i < count ? options.names[i] : (layout.has_header ? top[i].value() : "");
    drafts[i].name = trimmed(given);
    drafts[i].is_named = !drafts[i].name.empty();
    if (!drafts[i].is_named) drafts[i].name = message(i);
    repeats.emplace(drafts[i].name, -1);
  }
  for (Draft& draft : drafts) {
    const std::string stem = draft.name;
    if (++repeats.at(stem) == 0) continue;
    while (!repeats.emplace(draft.name = message(stem, ".", repeats.at(stem)), 0).second) ++repeats.at(stem);
  }

  if (options.text_columns.empty()) return drafts;
  Table names;
  std::unordered_set<std::string> text;
  for (const Draft& draft : drafts) names.set(Column{.name = draft.name});
  for (const std::string& name : options.text_columns) {
    try {
      text.insert(names.column(name).name);
    } catch (const ValueError& error) {
      file.reject(error.what(), " (option text_columns)");
    }
  }
  for (Draft& draft : drafts) draft.is_text = text.contains(draft.name);
  return drafts;
}

void warn_of(const CsvScan& scan, const std::string& path) {
  const auto warn = [&](std::int64_t line, const char* what) {
    if (line != 0) logging::warn(message("'", path, "': ", what, ", first on line ", line));
  };
  warn(scan.notices.comment, "comments among the rows are left out");
  if (scan.notices.empty_row < scan.last.line)
    warn(scan.notices.empty_row, "empty rows are left out, and not read as missing values");
  warn(scan.notices.ditto, R"(a quote alone in its cell joins several lines into one row; write a ditto mark as """")");
}

// Gathers the cells of the columns that are not plain, and returns the line of each row.
std::vector<std::int64_t> second_pass(std::vector<Draft>& drafts, const CsvContext& context, std::int64_t rows) {
  std::vector<std::size_t> wanted;
  for (std::size_t i = 0; i < drafts.size(); ++i) {
    ScannedColumn& scanned = drafts[i].scanned;
    if (drafts[i].is_text || scanned.numbers.may_have_lost_digits()) scanned.is_plain = false;
    if (scanned.is_plain) continue;
    scanned.numbers = NumberColumn();
    wanted.push_back(i);
    drafts[i].cells.reserve(rows);
  }
  std::vector<std::int64_t> lines;
  CsvBody body(context, context.layout.body, context.layout.end);
  while (!wanted.empty() && std::ssize(lines) < rows && body.next()) {
    lines.push_back(body.record().start.line);
    for (const std::size_t i : wanted) drafts[i].cells.push_back(body.record().cells[i]);
  }
  return lines;
}

// Delimiters beside a table make columns with no name and no value. Without a header, inner ones keep their place.
void drop_margins(std::vector<Draft>& drafts, bool has_header) {
  const auto is_margin = [](const Draft& draft) { return !draft.is_named && draft.scanned.is_empty; };
  if (std::ranges::all_of(drafts, is_margin)) return;
  if (has_header) std::erase_if(drafts, is_margin);
  while (is_margin(drafts.back())) drafts.pop_back();
  drafts.erase(drafts.begin(), std::ranges::find_if_not(drafts, is_margin));
}

bool says_total(const Cell& cell) {
  const std::string_view word = cell.text.substr(0, cell.text.find_first_of(" :"));
  return std::ranges::any_of(std::initializer_list<std::string_view>{"total", "totals", "grand", "sum", "summe",
                                                                     "gesamt", "totaal", "totale", "suma", "somme"},
                             [&](std::string_view label) { return equal_ignoring_case(word, label); });
}

// A row of totals would pass for a sample, and a wild one.
void refuse_totals(const Table& table, const CsvContext& context, Place last) {
  Record record;
  if (table.rows() < 3 || !Records(last, context.layout.dialect, {}).next(record)) return;
  if (std::ranges::none_of(record.cells, says_total)) return;
  for (const std::string& name : table.columns()) {
    if (!table.column(name).numbers.defined()) continue;
    const std::vector<double> values = table.column(name).numbers.to_vector<double>();
    double sum = 0;
    for (const double value : std::span(values).first(values.size() - 1)) sum += std::isnan(value) ? 0 : value;
    if (std::abs(values.back() - sum) < 0.005 * std::abs(sum)) {
      context.file.reject("line ", last.line, ", column ", excerpt(name),
                          ": the last row holds the totals of the others; ",
                          "leave it out with the option footer_rows = 1, or keep it with 0");
    }
  }
}

}  // namespace

Table load_csv(const std::string& path, const CsvOptions& options) {
  expect_marks("load_csv", options.delimiter, options.decimal);
  expect_marks("load_csv", 0, options.usual_decimal);
  std::vector<std::int64_t> skipped = options.skip_lines;
  std::ranges::sort(skipped);
  if (options.first_line < 0 || options.footer_rows.value_or(0) < 0 || (!skipped.empty() && skipped[0] < 1)) {
    fail<ValueError>("load_csv: first_line and skip_lines count from 1, and footer_rows from 0");
  }

  const InputFile file(path);
  const Text text = read_text(file, options.encoding);
  const CsvLayout layout = find_layout(file, text.letters, options, skipped);
  const CsvContext context{file, options, layout, skipped};
  std::vector<Draft> drafts = name_columns(context);
  CsvScan scan = scan_csv(context);
  warn_of(scan, path);
  for (std::size_t i = 0; i < drafts.size(); ++i) drafts[i].scanned = std::move(scan.columns[i]);
  const std::vector<std::int64_t> lines = second_pass(drafts, context, scan.rows);
  drop_margins(drafts, layout.has_header);

  Table table;
  for (Draft& draft : drafts) {
    const std::vector<Cell> cells = std::move(draft.cells);
    Column column{.name = draft.name};
    if (draft.scanned.is_plain) {
      column.numbers = draft.scanned.numbers.finish();
    } else {
      column = draft.is_text ? text_column(draft.name, cells, options) : read_column(draft.name, cells, lines, context);
    }
    column.mark = layout.mark;
    column.mark_is_assumed = layout.mark_is_assumed;
    table.set(std::move(column));
  }
  if (!options.footer_rows) refuse_totals(table, context, scan.last);
  return table;
}

}  // namespace reel::io
