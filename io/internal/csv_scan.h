// The first pass over a table's rows. It checks them all, and reads the columns that hold only plain numbers.
#pragma once

#include <reel/io/internal/csv_layout.h>
#include <reel/io/internal/number_column.h>

#include <vector>

namespace reel::io {

struct ScannedColumn {
  NumberColumn numbers;  ///< Complete only if `is_plain`.
  bool is_plain = true;
  bool is_empty = true;
};

struct CsvScan {
  std::vector<ScannedColumn> columns;
  std::int64_t rows = 0;
  Place last;                     ///< Where the last row starts.
  std::int64_t first_remark = 0;  ///< The line of the first comment, or 0.
};

CsvScan scan_csv(const CsvContext& context);

}  // namespace reel::io
