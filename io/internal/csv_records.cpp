#include <reel/io/internal/csv_records.h>

#include <reel/core/internal/fail.h>
#include <reel/io/internal/csv_cell.h>

#include <algorithm>
#include <cstring>

namespace reel::io {

void expect_marks(const char* who, char delimiter, char decimal) {
  if (delimiter != 0 && std::strchr(",;\t |:~^!&*/\x01\x1F", delimiter) == nullptr) {
    fail<ValueError>(who, ": the delimiter must be a tab, a space, \\x01, \\x1F or one of ,;|:~^!&*/");
  }
  if (decimal != 0 && decimal != '.' && decimal != ',') fail<ValueError>(who, ": decimal must be '.' or ','");
}

std::string Cell::value() const { return quoted ? from_quoted(text) : std::string(text); }

std::string_view Place::take_line() {
  const std::string_view taken(at, std::strcspn(at, "\r\n"));
  at = past_line_end(at + taken.size());
  ++line;
  return taken;
}

bool Record::is_empty() const {
  return std::ranges::all_of(cells, [](const Cell& cell) { return cell.text.empty(); }) &&
         !(cells.size() == 1 && cells[0].quoted);
}

bool Record::is_comment() const {
  const std::string_view text = trimmed(source);
  return text == "#" || text.starts_with("# ") || text.starts_with("##") || text.starts_with("```");
}

Records::Records(Place start, Dialect dialect, std::span<const std::int64_t> skipped)
    : place_(start), dialect_(dialect), skipped_(skipped) {
  for (const char stop : {'\0', '\n', '\r', dialect.delimiter, dialect.runs ? '\t' : '\0'}) {
    stops_[static_cast<unsigned char>(stop)] = true;
  }
}

const char* Records::skip_padding(const char* at) const {
  while ((*at == ' ' || *at == '\t') && (dialect_.runs || *at != dialect_.delimiter)) ++at;
  return at;
}

// Returns the end of the cell; null if the quote is only part of the text, as in `"Big" Joe`, or after a fault.
const char* Records::take_quoted(const char* opening, Record& record) {
  const char* at = opening + 1;
  std::int64_t lines = 0;
  for (; *at != '\0' && (*at != '"' || at[1] == '"'); at += *at == '"' ? 2 : 1) {
    if (*at == '\n' || (*at == '\r' && at[1] != '\n')) ++lines;
  }
  const char* end = *at == '\0' || dialect_.runs ? at + (*at == '\0' ? 0 : 1) : skip_padding(at + 1);
  if (*at == '"' && is_stop(end)) {
    record.cells.push_back({{opening + 1, at}, true});
    place_.line += lines;
    return end;
  }
  if ((*at == '\0' || lines > 0) && *record.start.at != '#') {
    fault_ = message("line ", place_.line, ", column ", record.cells.size() + 1,
                     ": a quote opens and is not closed, so the file is damaged or cut off");
  }
  return nullptr;
}

bool Records::next(Record& record) {
  for (; !skipped_.empty() && skipped_.front() <= place_.line; skipped_ = skipped_.subspan(1)) {
    if (skipped_.front() == place_.line) place_.take_line();
  }
  if (*place_.at == '\0') return false;
  record.start = place_;
  record.cells.clear();
  const char* at = place_.at;
  for (;; ++at) {
    at = skip_padding(at);
    if (dialect_.runs && ends_line(*at)) break;
    if (const char* end = *at == '"' ? take_quoted(at, record) : nullptr) {
      at = end;
    } else {
      if (!fault_.empty()) return false;
      const char* const begin = at;
      while (!is_stop(at)) ++at;
      record.cells.push_back({trimmed({begin, at}), false});
    }
    if (ends_line(*at)) break;
    if (record.cells.size() >= kMaxColumns) {
      fault_ = message("line ", place_.line, " is past the limit of ", kMaxColumns, " columns");
      return false;
    }
  }
  record.source = {place_.at, at};
  record.end = place_ = {past_line_end(at), place_.line + 1};
  return true;
}

}  // namespace reel::io
