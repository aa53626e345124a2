// The first rows of a file, from which its layout is worked out, and the choice of the delimiter that splits them.
#pragma once

#include <reel/io/internal/csv_records.h>
#include <reel/io/internal/input_file.h>

#include <span>
#include <vector>

namespace reel::io {

/// Commas and points count alike here, since the decimal mark is not known yet.
enum class CellKind { missing, number, word };
CellKind kind_of(const Cell& cell);

struct CsvSample {
  struct Row : Record {
    bool after_gap = false;  ///< An empty row stands above it.
  };

  CsvSample(Place start, Dialect split_by, std::span<const std::int64_t> skipped);

  Dialect dialect;
  std::vector<Row> rows;  ///< None is empty.
  std::size_t width = 1;  ///< The usual number of cells in a row.
  std::string fault;      ///< What ended the sample early, if anything.
  bool too_wide = false;  ///< Whether that was the limit on columns.
};

/// The sample under the delimiter that fits best, or under the given one if that is not 0.
CsvSample sample_csv(const InputFile& file, Place start, char delimiter, std::span<const std::int64_t> skipped);

}  // namespace reel::io
