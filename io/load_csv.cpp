// Columns of plain numbers are read in one pass over the text. The others take a second pass, and a closer look.
#include <reel/core/internal/log.h>
#include <reel/io/csv.h>
#include <reel/io/internal/csv_columns.h>
#include <reel/io/internal/text_file.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace reel::io {
namespace {

using detail::Column;

// The table's rows, each with as many cells as the table has columns.
class Body {
 public:
  Body(const CsvContext& context, std::span<const std::int64_t> skipped)
      : context_(context), records_(context.layout.body, context.layout.dialect, skipped) {
    const std::vector<Cell>& top = context.layout.top.cells;
    width_ = top.size();
    for (least_ = width_; least_ > 1 && top[least_ - 1].text.empty();) --least_;
  }

  // Does not look at the cells, since a footer need not fit the table.
  bool next_unchecked() {
    while (records_.next(record_)) {
      if (record_.is_empty()) continue;
      if (!is_remark()) return true;
      if (first_remark_ == 0) first_remark_ = record_.start.line;
    }
    if (!records_.fault().empty()) context_.file.reject(records_.fault());
    return false;
  }

  bool next() {
    if (!next_unchecked()) return false;
    if (record_.cells.size() != width_) fit_to_width();
    return true;
  }

  const Record& record() const { return record_; }
  std::int64_t first_remark() const { return first_remark_; }

 private:
  // A full row is data, whatever it starts with.
  bool is_remark() const {
    const char first = trimmed(record_.source).front();
    if (first != '#' && first != '`') return false;
    const std::vector<Cell>& cells = record_.cells;
    if (cells.size() < least_) return !context_.options.pad_short_rows || record_.is_comment();
    if (!record_.is_comment()) return false;
    return cells.size() > width_ || context_.layout.dialect.delimiter == ' ' || first == '`' ||
           (width_ > 1 &&
            std::all_of(cells.begin() + 1, cells.end(), [](const Cell& cell) { return cell.text.empty(); }));
  }

  void fit_to_width() {
    std::vector<Cell>& cells = record_.cells;
    while (cells.size() > width_ && cells.back().text.empty()) cells.pop_back();
    const bool is_short = cells.size() < least_ && !context_.options.pad_short_rows;
    if (is_short || cells.size() > width_) {
      context_.file.reject("line ", record_.start.line, ", column ", std::min(cells.size(), width_) + 1,
                           ": the row has ", cells.size(), cells.size() == 1 ? " cell" : " cells", ", but line ",
                           context_.layout.top.start.line, " has ", is_short ? least_ : width_, "; ",
                           is_short
                               ? "if the file is not cut off, settle it with the option pad_short_rows, footer_rows"
                               : "put text that has the delimiter in quotes, or use the option delimiter",
                           ", skip_lines or first_line");
    }
    cells.resize(width_);
  }

  const CsvContext& context_;
  Records records_;
  Record record_;
  std::size_t width_ = 0;
  std::size_t least_ = 0;  // a row may lack the cells after these, which have no names
  std::int64_t first_remark_ = 0;
};

struct Draft {
  std::string name;
  bool is_named = false;
  bool is_text = false;
  bool is_plain = true;  // so far
  bool is_empty = true;
  NumberColumn numbers = {};
  std::vector<Cell> cells = {};
};

// A column without a name is called by its position. A second "x" becomes "x.1".
std::vector<Draft> name_columns(const CsvContext& context) {
  const auto& [file, options, layout, lines] = context;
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
  for (const Draft& draft : drafts) names.set(Column{.name = draft.name});
  for (const std::string& name : options.text_columns) {
    if (!names.contains(name)) file.reject("it has no column ", excerpt(name), ", which text_columns names");
    Draft& draft = *std::ranges::find(drafts, names.column(name).name, &Draft::name);
    draft.is_text = true;
    draft.is_plain = false;
  }
  return drafts;
}

void add_plain(Draft& draft, const Cell& cell, const CsvContext& context) {
  Number number;
  const bool is_number = read_plain(cell.text, context.layout.plain_mark, number) && !std::isnan(number.real);
  if (is_number && context.options.missing.empty()) [[likely]] {
    draft.numbers.add(number);
  } else if (is_missing(cell, context.options)) {
    draft.numbers.add_missing();
  } else if (is_number) {
    draft.numbers.add(number);
  } else {
    draft.is_plain = false;
    draft.numbers = {};
  }
}

// Returns the number of rows, and where the last one starts.
std::pair<std::int64_t, Place> first_pass(std::vector<Draft>& drafts, const CsvContext& context, std::size_t bytes,
                                          std::span<const std::int64_t> skipped) {
  std::int64_t wanted = INT64_MAX;
  if (context.options.footer_rows.value_or(0) > 0) {
    wanted = -*context.options.footer_rows;
    for (Body all(context, skipped); all.next_unchecked();) ++wanted;
  }
  // Short rows are padded, so without a limit a small file could fill the memory.
  const std::size_t most_rows = ((4 * bytes) + (1 << 22)) / drafts.size();
  const double likely_rows = 1.05 * static_cast<double>(bytes) / context.layout.bytes_per_row;
  for (Draft& draft : drafts) draft.numbers.reserve(std::min<std::size_t>(likely_rows, bytes / drafts.size()));

  Body body(context, skipped);
  std::int64_t rows = 0;
  Place last;
  for (; rows < wanted && body.next(); ++rows) {
    last = body.record().start;
    if (std::cmp_greater(rows, most_rows)) {
      context.file.reject("by line ", last.line, ", padding its rows to ", drafts.size(), " columns is past the limit");
    }
    const Cell* cell = body.record().cells.data();
    for (Draft& draft : drafts) {
      draft.is_empty &= cell->text.empty();
      if (draft.is_plain) add_plain(draft, *cell, context);
      ++cell;
    }
  }
  if (body.first_remark() != 0) {
    logging::warn(message("'", context.file.path(), "': comments among the rows are left out, first on line ",
                          body.first_remark()));
  }
  return {rows, last};
}

// Gathers the cells of the columns that are not plain, and returns the line of each row.
std::vector<std::int64_t> second_pass(std::vector<Draft>& drafts, const CsvContext& context, std::int64_t rows,
                                      std::span<const std::int64_t> skipped) {
  std::vector<std::size_t> wanted;
  for (std::size_t i = 0; i < drafts.size(); ++i) {
    if (drafts[i].numbers.may_have_lost_digits()) drafts[i].is_plain = false;
    if (drafts[i].is_plain) continue;
    wanted.push_back(i);
    drafts[i].cells.reserve(rows);
  }
  std::vector<std::int64_t> lines;
  for (Body body(context, skipped); !wanted.empty() && std::ssize(lines) < rows && body.next();) {
    lines.push_back(body.record().start.line);
    for (const std::size_t i : wanted) drafts[i].cells.push_back(body.record().cells[i]);
  }
  return lines;
}

// Delimiters beside a table make columns with no name and no value. Without a header, inner ones keep their place.
void drop_margins(std::vector<Draft>& drafts, bool has_header) {
  const auto is_margin = [](const Draft& draft) { return !draft.is_named && draft.is_empty; };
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
  std::vector<std::int64_t> skipped = options.skip_lines;
  std::ranges::sort(skipped);
  if (options.first_line < 0 || options.footer_rows.value_or(0) < 0 || (!skipped.empty() && skipped[0] < 1)) {
    fail<ValueError>("load_csv: first_line and skip_lines count from 1, and footer_rows from 0");
  }

  const InputFile file(path);
  const std::string text = read_text(file, options.encoding);
  const CsvLayout layout = find_layout(file, text, options, skipped);
  CsvContext context{file, options, layout, {}};
  std::vector<Draft> drafts = name_columns(context);
  const auto [rows, last] = first_pass(drafts, context, text.size(), skipped);
  const std::vector<std::int64_t> lines = second_pass(drafts, context, rows, skipped);
  context.lines = lines;
  drop_margins(drafts, layout.has_header);

  Table table;
  for (Draft& draft : drafts) {
    const std::vector<Cell> cells = std::move(draft.cells);
    if (draft.is_plain) {
      table.set(Column{.name = draft.name, .numbers = draft.numbers.finish()});
    } else {
      table.set(draft.is_text ? text_column(draft.name, cells, options) : read_column(draft.name, cells, context));
    }
  }
  if (!options.footer_rows) refuse_totals(table, context, last);
  return table;
}

}  // namespace reel::io
