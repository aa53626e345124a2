#pragma once

#include <reel/core/std_handles.h>
#include <reel/core/tensor.h>

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace reel::io {

namespace detail {
struct Column;
}

/// Named columns of equal length, each of numbers or of text. A missing number is NaN, and missing text is empty.
/// A table is a value: a change to one never shows in a copy.
///
/// A name finds its own column, or else the only one that differs from it in nothing but ASCII case and a leading '#'.
/// Where `load_csv` could not tell whether a column holds numbers, whatever depends on that is an IOError which says
/// how to settle it.
class Table {
 public:
  Table();
  /// The columns of a matrix.
  Table(const std::vector<std::string>& names, const Tensor& matrix);
  Table(const Table& other);
  Table& operator=(const Table& other);
  ~Table();

  /// The number of rows.
  std::int64_t rows() const;
  /// The names of all columns, or of those of one kind, in order.
  std::vector<std::string> columns() const;
  std::vector<std::string> numeric_columns() const;
  std::vector<std::string> text_columns() const;
  /// Whether a name finds a column, and whether that holds numbers.
  bool contains(const std::string& name) const;
  bool is_numeric(const std::string& name) const;

  /// Numeric columns side by side, as [rows, columns]. A value that the dtype cannot hold is a ValueError.
  Tensor to_tensor(const std::vector<std::string>& names, DType dtype = float32) const;
  /// One numeric column in its own dtype: int64 or bool if a file had only those and none missing, or else float64.
  Tensor numbers(const std::string& name) const;
  /// One column as text. Numbers get their shortest spelling.
  std::vector<std::string> text(const std::string& name) const;
  /// Which of a column's cells are missing, as bool [rows].
  Tensor missing(const std::string& name) const;

  /// Adds a column, or replaces the one of exactly that name. The values are copied.
  void set(const std::string& name, const Tensor& numbers);
  void set(const std::string& name, std::vector<std::string> text);
  /// Puts a value in a column's missing cells.
  void fill_missing(const std::string& name, double value);
  void fill_missing(const std::string& name, const std::string& value);

  /// The table with only these columns, or without them.
  Table select(const std::vector<std::string>& names) const;
  Table drop(const std::vector<std::string>& names) const;
  /// The rows at a vector of positions, or where a bool vector is true.
  Table take(const Tensor& rows) const;
  /// The rows that miss nothing in the named columns; with no names, in any.
  Table drop_missing(const std::vector<std::string>& names = {}) const;

  // For the library's own use.

  const detail::Column& column(const std::string& name) const;
  void set(detail::Column column);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The size, and the first rows and columns.
std::string to_string(const Table& table);
std::ostream& operator<<(std::ostream& out, const Table& table);

}  // namespace reel::io
