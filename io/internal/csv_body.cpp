#include <reel/io/internal/csv_body.h>

#include <reel/io/internal/csv_cell.h>

#include <algorithm>

namespace reel::io {

void CsvNotices::add(const CsvNotices& later) {
  if (comment == 0) comment = later.comment;
  if (empty_row == 0) empty_row = later.empty_row;
  if (ditto == 0) ditto = later.ditto;
}

CsvBody::CsvBody(const CsvContext& context, Place start, const char* end)
    : context_(context),
      records_(start, context.layout.dialect, context.skipped),
      end_(end),
      width_(context.layout.top.cells.size()),
      least_(width_) {
  while (least_ > 1 && context.layout.top.cells[least_ - 1].text.empty()) --least_;
}

bool CsvBody::next_unchecked() {
  while (place().at < end_ && records_.next(record_) && record_.start.at < end_) {
    const std::int64_t line = record_.start.line;
    if (record_.is_empty()) {
      if (record_.cells.size() > 1 || width_ == 1) notices_.add({.empty_row = line});
    } else if (is_remark()) {
      notices_.add({.comment = line});
    } else {
      if (record_.end.line > line + 1 && has_dittos()) notices_.add({.ditto = line});
      return true;
    }
  }
  if (!records_.fault().empty()) context_.file.reject(records_.fault());
  return false;
}

bool CsvBody::has_dittos() const {
  const auto is_boundary = [&](char letter) {
    return letter == context_.layout.dialect.delimiter || ends_line(letter);
  };
  return std::ranges::any_of(record_.cells, [&](const Cell& cell) {
    return cell.quoted && cell.text.find_first_of("\r\n") != std::string::npos && is_boundary(cell.text.front()) &&
           is_boundary(cell.text.back());
  });
}

bool CsvBody::next() {
  if (!next_unchecked()) return false;
  if (record_.cells.size() != width_) fit_to_width();
  return true;
}

// A full row is data, whatever it starts with.
bool CsvBody::is_remark() const {
  const char first = trimmed(record_.source).front();
  if (first != '#' && first != '`') return false;
  const std::vector<Cell>& cells = record_.cells;
  if (cells.size() < least_) return !context_.options.pad_short_rows || record_.is_comment();
  if (!record_.is_comment()) return false;
  return cells.size() > width_ || context_.layout.dialect.delimiter == ' ' || first == '`' ||
         (width_ > 1 &&
          std::all_of(cells.begin() + 1, cells.end(), [](const Cell& cell) { return cell.text.empty(); }));
}

void CsvBody::fit_to_width() {
  std::vector<Cell>& cells = record_.cells;
  while (cells.size() > width_ && cells.back().text.empty()) cells.pop_back();
  const bool is_short = cells.size() < least_ && !context_.options.pad_short_rows;
  if (is_short || cells.size() > width_) {
    context_.file.reject("line ", record_.start.line, ", column ", std::min(cells.size(), width_) + 1, ": the row has ",
                         cells.size(), cells.size() == 1 ? " cell" : " cells", ", but line ",
                         context_.layout.top.start.line, " has ", is_short ? least_ : width_, "; ",
                         is_short ? "if the file is not cut off, settle it with the option pad_short_rows, footer_rows"
                                  : "put text that has the delimiter in quotes, or use the option delimiter",
                         ", skip_lines or first_line");
  }
  cells.resize(width_);
}

}  // namespace reel::io
