#pragma once

#include <reel/io/internal/csv_layout.h>

namespace reel::io {

/// The first line of each kind that the caller should be told of, or 0.
struct CsvNotices {
  std::int64_t comment = 0;
  std::int64_t empty_row = 0;  ///< One that could have been a row of missing values.
  std::int64_t ditto = 0;      ///< A quote that stands alone in its cell, and so joins lines.

  void add(const CsvNotices& later);
};

/// The rows of a table from `start` on, without empty ones and comments.
class CsvBody {
 public:
  /// A row that starts at `end` or later is not this one's.
  CsvBody(const CsvContext& context, Place start, const char* end);

  /// Moves to the next row, which then has as many cells as the table has columns.
  bool next();
  /// The same with no look at the cells, since a footer need not fit the table.
  bool next_unchecked();

  const Record& record() const { return record_; }
  /// Where the next line starts. A caller that reads a line by itself moves this on.
  Place& place() { return records_.place(); }
  const CsvNotices& notices() const { return notices_; }

 private:
  bool is_remark() const;
  bool has_dittos() const;
  void fit_to_width();

  const CsvContext& context_;
  Records records_;
  const char* end_;
  Record record_;
  std::size_t width_;
  std::size_t least_;  // a row may lack the cells after these, which have no names
  CsvNotices notices_;
};

}  // namespace reel::io
