#include <reel/io/internal/csv_scan.h>

#include <reel/core/threads.h>
#include <reel/io/internal/bulk.h>
#include <reel/io/internal/csv_columns.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

namespace reel::io {
namespace {

// Whole lines that one thread reads.
struct Part {
  std::string_view text;
  std::int64_t first_line = 0;
  std::int64_t most_rows = 0;
  CsvScan scan = {};
  bool has_quote = false;
};

// In pieces, so that the second and third search find the text in the cache.
void survey(Part& part) {
  constexpr std::size_t kPiece = 1 << 16;
  const std::string_view text = part.text;
  part.most_rows = text.empty() || ends_line(text.back()) ? 0 : 1;
  for (std::size_t start = 0; start < text.size(); start += kPiece) {
    const std::string_view so_far = text.substr(0, start + kPiece);
    for (const char end : {'\n', '\r'}) {
      for (std::size_t at = so_far.find(end, start); at != std::string_view::npos; at = so_far.find(end, at + 1))
        part.most_rows += text.substr(at, 2) == "\r\n" ? 0 : 1;
    }
    part.has_quote = part.has_quote || so_far.find('"', start) != std::string_view::npos;
  }
}

std::vector<Part> divide(const CsvContext& context) {
  const CsvLayout& layout = context.layout;
  const std::string_view text(layout.body.at, layout.end);
  const std::size_t width = layout.top.cells.size();
  const std::size_t least_bytes = (1 << 19) + (256 * width);
  std::size_t count = std::clamp<std::size_t>(text.size() / least_bytes, 1, num_threads());

  std::vector<Part> parts;
  for (std::string_view rest = text; count > 0; --count) {
    const std::size_t cut = rest.find('\n', rest.size() / count);
    parts.push_back({rest.substr(0, cut == std::string_view::npos ? cut : cut + 1)});
    rest.remove_prefix(parts.back().text.size());
  }
  for_each_in_parallel(parts.size(), [&](std::size_t i) { survey(parts[i]); });
  std::int64_t lines = 0;
  for (Part& part : parts) {
    part.first_line = layout.body.line + lines;
    lines += part.most_rows;
  }
  // A line end could lie inside a quoted cell.
  if (std::ranges::any_of(parts, &Part::has_quote)) parts = {{text, layout.body.line, lines}};

  // Short rows are padded, so without a limit a small file could fill the memory.
  const auto limit = static_cast<std::int64_t>(((4 * text.size()) + (1 << 22)) / width);
  const int footer = context.options.footer_rows.value_or(0);
  if (lines <= limit && footer == 0) return parts;
  std::int64_t rows = -footer;
  for (CsvBody body(context, layout.body, layout.end); body.next_unchecked();) ++rows;
  if (rows > limit) context.file.reject("padding its ", rows, " rows to ", width, " columns is past the limit");
  return {{text, layout.body.line, std::max<std::int64_t>(rows, 0)}};
}

constexpr int kMostDigits = 19;  // that always fit in 64 bits
constexpr auto kPowersOfTen = [] {
  std::array<std::uint64_t, kMostDigits + 1> powers = {1};
  for (int i = 1; i <= kMostDigits; ++i) powers[i] = 10 * powers[i - 1];
  return powers;
}();

// The double nearest to digits / 10^places.
double quotient(std::uint64_t digits, std::ptrdiff_t places) {
  const std::uint64_t divisor = kPowersOfTen[places];
  // Here both sides are exact in a double.
  if (digits < std::uint64_t{1} << 53) return static_cast<double>(digits) / static_cast<double>(divisor);
  // 62 or 63 bits of the quotient, the last of which tells whether any more follow, round as all of them would.
  const int shift = 62 + std::countl_zero(digits) - std::countl_zero(divisor);
  const auto scaled = static_cast<__uint128_t>(digits) << shift;
  const auto bits = static_cast<std::uint64_t>(scaled / divisor);
  const bool inexact = bits * divisor != static_cast<std::uint64_t>(scaled);
  const auto scale = std::bit_cast<double>(static_cast<std::uint64_t>(1023 - shift) << 52);
  return static_cast<double>(static_cast<std::int64_t>(bits | (inexact ? 1 : 0))) * scale;
}

// Appends a run of digits to `value`, and returns its length.
std::ptrdiff_t take_digits(const char*& at, std::uint64_t& value) {
  const char* const first = at;
  for (unsigned digit = 0; (digit = static_cast<unsigned char>(*at) - '0') <= 9; ++at) value = (10 * value) + digit;
  return at - first;
}

// Reads a number that starts with a digit or a minus and a digit, and returns its end; null for anything else.
const char* scan_number(const char* start, const char* end, char mark, Number& number) {
  const std::int64_t negative = *start == '-';
  const std::int64_t sign = 1 - (2 * negative);
  const char* at = start + negative;
  std::uint64_t digits = 0;
  const std::ptrdiff_t before = take_digits(at, digits);
  if (before == 0 || before > 18) return nullptr;
  if ((*at != mark || mark == 0) && *at != 'e' && *at != 'E') {
    const std::int64_t whole = sign * static_cast<std::int64_t>(digits);
    number = {.real = static_cast<double>(whole), .whole = whole, .is_whole = true};
    return at;
  }
  number.is_whole = false;
  if (*at == mark) {
    const std::ptrdiff_t leading = digits == 0 ? 0 : before;
    const std::ptrdiff_t after = take_digits(++at, digits);
    if (leading + after <= kMostDigits && *at != 'e' && *at != 'E') {
      number.real = static_cast<double>(sign) * quotient(digits, after);
      return at;
    }
  }
  if (mark != '.') return nullptr;
  const auto [stop, error] = std::from_chars(start, end, number.real);
  return error == std::errc() ? stop : nullptr;
}

class Scanner {
 public:
  Scanner(const CsvContext& context, Part& part)
      : context_(context),
        part_(part),
        columns_(part.scan.columns),
        row_(columns_.size()),
        end_(part.text.data() + part.text.size()),
        body_(context, {end_ - part.text.size(), part.first_line}, end_) {}

  void run() {
    const std::int64_t first_bare_line = context_.skipped.empty() ? 0 : context_.skipped.back() + 1;
    for (CsvScan& scan = part_.scan; scan.rows < part_.most_rows && body_.place().at < end_; ++scan.rows) {
      const Place start = body_.place();
      if (start.line >= first_bare_line && context_.options.missing.empty() && take_bare_row()) {
        scan.last = start;
      } else if (body_.next()) {
        scan.last = body_.record().start;
        for (std::size_t i = 0; i < columns_.size(); ++i) add(columns_[i], body_.record().cells[i]);
      } else {
        break;
      }
    }
    part_.scan.notices = body_.notices();
  }

 private:
  void add(ScannedColumn& column, const Cell& cell) const {
    column.is_empty &= cell.text.empty();
    if (!column.is_plain) return;
    Number number;
    const bool is_number = read_plain(cell.text, context_.layout.plain_mark, number) && !std::isnan(number.real);
    if ((!is_number || !context_.options.missing.empty()) && is_missing(cell, context_.options)) {
      column.numbers.add_missing();
    } else if (is_number) {
      column.numbers.add(number);
    } else {
      column.is_plain = false;
    }
  }

  // A short cut for a row as programs write it, which reads each number as it finds its end. It changes nothing and
  // returns false on meeting anything else, such as a quote, padding or a wrong number of cells.
  bool take_bare_row() {
    const auto [delimiter, runs] = context_.layout.dialect;
    const char mark = context_.layout.plain_mark == delimiter ? '\0' : context_.layout.plain_mark;
    const char* at = body_.place().at;
    if (*at == '#' || *at == '`' || *at == ' ' || *at == '\t') return false;
    bool has_number = false;
    for (std::size_t i = 0, width = columns_.size(); i < width; ++i) {
      if (*at == delimiter || ends_line(*at)) {
        if (runs) return false;
        row_[i] = NumberColumn::kMissing;
      } else if (columns_[i].is_plain) {
        at = scan_number(at, end_, mark, row_[i]);
        if (at == nullptr) return false;
        has_number = true;
      } else {
        while (*at != delimiter && *at != '"' && *at != '\t' && !ends_line(*at)) ++at;
      }
      if (i + 1 < width ? *at++ != delimiter : !ends_line(*at)) return false;
    }
    if (!has_number) return false;

    for (std::size_t i = 0, width = columns_.size(); i < width; ++i) {
      if (!columns_[i].is_plain) continue;
      columns_[i].numbers.add(row_[i]);
      columns_[i].is_empty &= std::isnan(row_[i].real);
    }
    body_.place() = {past_line_end(at), body_.place().line + 1};
    return true;
  }

  const CsvContext& context_;
  Part& part_;
  std::vector<ScannedColumn>& columns_;
  std::vector<Number> row_;
  const char* end_;
  CsvBody body_;
};

void join(CsvScan& scan, CsvScan& later) {
  for (std::size_t i = 0; i < scan.columns.size(); ++i) {
    ScannedColumn& column = scan.columns[i];
    column.is_plain &= later.columns[i].is_plain;
    column.is_empty &= later.columns[i].is_empty;
    if (column.is_plain) column.numbers.join(later.columns[i].numbers);
  }
  scan.rows += later.rows;
  if (later.rows > 0) scan.last = later.last;
  scan.notices.add(later.notices);
}

}  // namespace

CsvScan scan_csv(const CsvContext& context) {
  std::vector<Part> parts = divide(context);
  const std::int64_t first_line = parts[0].first_line;
  std::vector<NumberColumn> memory(context.layout.top.cells.size());
  const std::int64_t capacity = parts.back().first_line - first_line + parts.back().most_rows;
  for (NumberColumn& each : memory) each = NumberColumn(capacity);

  for_each_in_parallel(parts.size(), [&](std::size_t i) {
    Part& part = parts[i];
    part.scan.columns.reserve(memory.size());
    for (const NumberColumn& each : memory) part.scan.columns.push_back({each.part(part.first_line - first_line)});
    Scanner(context, part).run();
  });
  for (Part& later : std::span(parts).subspan(1)) join(parts[0].scan, later.scan);
  return std::move(parts[0].scan);
}

}  // namespace reel::io
