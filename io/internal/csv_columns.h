// From a column's cells to numbers or text.
#pragma once

#include <reel/io/csv.h>
#include <reel/io/internal/column.h>
#include <reel/io/internal/csv_cell.h>
#include <reel/io/internal/csv_layout.h>

#include <span>

namespace reel::io {

/// Whether a cell is missing in any kind of column. Quotes mark "NA" as text.
bool is_missing(const Cell& cell, const CsvOptions& options);

detail::Column text_column(const std::string& name, std::span<const Cell> cells, const CsvOptions& options);

/// Numbers if every cell that is there is one, or a truth value; otherwise text. `lines` has each row's.
detail::Column read_column(const std::string& name, std::span<const Cell> cells, std::span<const std::int64_t> lines,
                           const CsvContext& context);

}  // namespace reel::io
