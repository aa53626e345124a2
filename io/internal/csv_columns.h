// From a column's cells to numbers or text.
#pragma once

#include <reel/io/csv.h>
#include <reel/io/internal/column.h>
#include <reel/io/internal/csv_cell.h>
#include <reel/io/internal/csv_layout.h>

#include <bit>
#include <span>
#include <vector>

namespace reel::io {

/// Collects integers for as long as there is nothing else, and floats from then on.
class NumberColumn {
 public:
  void reserve(std::size_t rows) { bits_.reserve(rows); }

  void add(const Number& number) {
    if (all_whole_ && !number.is_whole) become_real();
    has_fraction_ |= !number.is_whole && !is_long_integer(number.real);
    has_long_ |= is_long_integer(number.real);
    bits_.push_back(all_whole_ ? number.whole : std::bit_cast<std::int64_t>(number.real));
  }
  void add_missing();

  /// Whether these may be integers that float64 has rounded, such as long identifiers with some missing.
  bool may_have_lost_digits() const { return !all_whole_ && has_long_ && !has_fraction_; }
  Tensor finish();

 private:
  static bool is_long_integer(double value) { return value >= 0x1p53 || value <= -0x1p53; }
  void become_real();

  std::vector<std::int64_t> bits_;
  bool all_whole_ = true;
  bool has_fraction_ = false;
  bool has_long_ = false;
};

struct CsvContext {
  const InputFile& file;
  const CsvOptions& options;
  const CsvLayout& layout;
  std::span<const std::int64_t> lines;  ///< Of each row.
};

/// Whether a cell is missing in any kind of column. Quotes mark "NA" as text.
bool is_missing(const Cell& cell, const CsvOptions& options);

detail::Column text_column(const std::string& name, std::span<const Cell> cells, const CsvOptions& options);

/// Numbers if every cell that is there is one, or a truth value; otherwise text.
detail::Column read_column(const std::string& name, std::span<const Cell> cells, const CsvContext& context);

}  // namespace reel::io
