// The first pass over a table's rows. It checks them all, and reads the columns that hold only plain numbers.
#pragma once

#include <reel/io/internal/csv_body.h>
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
  Place last;  ///< Where the last row starts.
  CsvNotices notices;
};

CsvScan scan_csv(const CsvContext& context);

}  // namespace reel::io
