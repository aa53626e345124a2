#pragma once

#include <reel/io/internal/csv_layout.h>

namespace reel::io {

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
  /// The line of the first comment so far, or 0.
  std::int64_t first_remark() const { return first_remark_; }

 private:
  bool is_remark() const;
  void fit_to_width();

  const CsvContext& context_;
  Records records_;
  const char* end_;
  Record record_;
  std::size_t width_;
  std::size_t least_;  // a row may lack the cells after these, which have no names
  std::int64_t first_remark_ = 0;
};

}  // namespace reel::io
