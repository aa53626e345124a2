#include <reel/io/csv.h>
#include <reel/io/internal/atomic_file.h>
#include <reel/io/internal/column.h>
#include <reel/io/internal/csv_cell.h>
#include <reel/io/internal/csv_records.h>
#include <reel/io/internal/text_file.h>

#include <algorithm>

namespace reel::io {
namespace {

using detail::Column;

// Checks that the text can be read back, and tells whether it is all ASCII.
bool check_text(const Column& column, std::string_view text) {
  if (text.find('\0') != std::string_view::npos || !is_utf8(text)) {
    fail<ValueError>("save_csv: column ", excerpt(column.name), " has text with a NUL, or that is not UTF-8");
  }
  return std::ranges::all_of(text, [](char byte) { return (byte & 0x80) == 0; });
}

void append_numeric_cell(std::string& out, const Column& column, std::int64_t row, char delimiter, char decimal) {
  const std::size_t start = out.size();
  detail::append_number(out, column, row);
  if (!is_floating(column.numbers.dtype()) || out.size() == start) return;
  if (out.find_first_not_of("-0123456789", start) == std::string::npos) out += ".0";  // so that it stays a float
  const std::size_t point = out.find('.', start);
  if (point == std::string::npos) return;
  out[point] = decimal;
  // Three decimals could be read as a group of thousands.
  if (delimiter != ',' && out.size() - point == 4) out += '0';
}

}  // namespace

void save_csv(const std::string& path, const Table& table, const SaveCsvOptions& options) {
  const bool is_tsv = path.size() >= 4 && equal_ignoring_case(path.substr(path.size() - 4), ".tsv");
  const char usual = options.decimal == ',' ? ';' : ',';
  const char delimiter = options.delimiter != 0 ? options.delimiter : (is_tsv ? '\t' : usual);
  expect_marks("save_csv", delimiter, options.decimal);
  if (delimiter == options.decimal || options.decimal == 0) {
    fail<ValueError>("save_csv: the decimal mark must be given, and differ from the delimiter");
  }

  std::vector<const Column*> columns;
  bool is_ascii = true;
  for (const std::string& name : table.columns()) {
    const Column& column = *columns.emplace_back(&table.column(name));
    is_ascii &= check_text(column, name);
    for (const std::string& text : column.text) is_ascii &= check_text(column, text);
  }
  if (columns.empty()) fail<ValueError>("save_csv: the table has no columns");

  AtomicFile file(path);
  std::string out = options.for_spreadsheets && !is_ascii ? "\uFEFF" : "";
  for (std::size_t i = 0; options.header && i < columns.size(); ++i) {
    const std::string& name = columns[i]->name;
    const bool is_digits = name.find_first_not_of("0123456789") == std::string::npos;  // harmless, and common
    out += name.empty() ? "\"\"" : csv_cell(name, options.for_spreadsheets && !is_digits);
    out += i + 1 < columns.size() ? delimiter : '\n';
  }
  for (std::int64_t row = 0; row < table.rows(); ++row) {
    const std::size_t row_start = out.size();
    for (const Column* column : columns) {
      const std::size_t cell_start = out.size();
      if (column->numbers.defined()) {
        append_numeric_cell(out, *column, row, delimiter, options.decimal);
      } else {
        out += csv_cell(column->text[row], options.for_spreadsheets);
      }
      if (delimiter == ' ' && out.size() == cell_start) out += "NA";
      out += delimiter;
    }
    out.back() = '\n';
    if (out.size() - row_start == columns.size()) out.insert(row_start, "NA");  // readers pass over an empty row
    if (out.size() < 1 << 16) continue;
    file.write(out.data(), out.size());
    out.clear();
  }
  file.write(out.data(), out.size());
  file.commit();
}

}  // namespace reel::io
