#pragma once

#include <reel/core/tensor.h>

#include <cstdint>
#include <string>
#include <vector>

namespace reel::io::detail {

/// One column of a Table. It never changes once a table has it.
struct Column {
  std::string name;
  /// Contiguous, on the CPU, and bool, int64, float32 or float64. Undefined for text.
  Tensor numbers = {};
  std::vector<std::string> text = {};
  /// Why a column that looks numeric is text: the file, the line and the cell.
  std::string doubt = {};
  /// Whether the doubt is too great to call it text.
  bool undecided = false;
  /// The decimal mark that its file showed, if any, and whether numbers such as 1.234 were read without one.
  char mark = 0;
  bool mark_is_assumed = false;

  std::int64_t size() const { return numbers.defined() ? numbers.numel() : static_cast<std::int64_t>(text.size()); }
};

/// Appends the shortest spelling that reads back as a numeric column's cell; nothing for a missing one.
void append_number(std::string& out, const Column& column, std::int64_t row);

}  // namespace reel::io::detail
