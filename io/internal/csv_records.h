// Splitting delimited text into rows of cells.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace reel::io {

inline constexpr std::size_t kMaxColumns = 1'000'000;

/// A ValueError from `who` unless these can serve as the two marks. 0 stands for one that is not given.
void expect_marks(const char* who, char delimiter, char decimal);

inline bool ends_line(char letter) { return letter == '\n' || letter == '\r' || letter == '\0'; }

inline const char* past_line_end(const char* at) {
  return at + (*at == '\0' ? 0 : 1) + (at[0] == '\r' && at[1] == '\n' ? 1 : 0);
}

struct Dialect {
  char delimiter = 0;  ///< 0 for a single column.
  bool runs = false;   ///< Any run of spaces and tabs is one delimiter.
};

struct Cell {
  std::string_view text;  ///< Without padding or outer quotes.
  bool quoted = false;

  std::string value() const;
};

/// Where a line starts in a text that ends with a NUL, and has no other.
struct Place {
  const char* at = nullptr;
  std::int64_t line = 1;

  /// Moves to the next line, and returns this one.
  std::string_view take_line();
};

struct Record {
  Place start;
  Place end;
  std::string_view source;
  std::vector<Cell> cells;

  /// Whether it has nothing but delimiters and padding. A lone "" is how programs write one missing cell.
  bool is_empty() const;
  /// Whether it starts as only a comment or a Markdown fence does. "#1" and "#ff0000" may be data.
  bool is_comment() const;
};

class Records {
 public:
  /// `skipped` lists lines in rising order.
  Records(Place start, Dialect dialect, std::span<const std::int64_t> skipped);

  /// False at the end, and where there is a `fault`.
  bool next(Record& record);
  /// Why the rest cannot be split; empty if it can.
  const std::string& fault() const { return fault_; }
  Place& place() { return place_; }

 private:
  bool is_stop(const char* at) const { return stops_[static_cast<unsigned char>(*at)]; }
  const char* skip_padding(const char* at) const;
  const char* take_quoted(const char* opening, Record& record);

  Place place_;
  Dialect dialect_;
  std::span<const std::int64_t> skipped_;
  std::array<bool, 256> stops_ = {};
  std::string fault_;
};

}  // namespace reel::io
