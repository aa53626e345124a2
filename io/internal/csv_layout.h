// Where the table is in a file, and how it is written.
#pragma once

#include <reel/io/csv.h>
#include <reel/io/internal/csv_records.h>
#include <reel/io/internal/input_file.h>

#include <span>
#include <string>
#include <vector>

namespace reel::io {

struct CsvLayout {
  Dialect dialect;
  /// The header, or the first row if there is none.
  Record top;
  bool has_header = false;
  Place body;
  const char* end = nullptr;

  /// The decimal mark that the file's numbers show; 0 if they show none, or both.
  char mark = 0;
  /// The mark by which to read a number such as 1.234; 0 if that would be a guess.
  char plain_mark = 0;
  /// Whether the file has such numbers, and only custom speaks for that mark.
  bool mark_is_assumed = false;
};

/// What each step of reading a file needs.
struct CsvContext {
  const InputFile& file;
  const CsvOptions& options;
  const CsvLayout& layout;
  std::span<const std::int64_t> skipped;
};

/// The text must be followed by a NUL. Works from its first rows, and warns of any above the table that are not
/// comments.
CsvLayout find_layout(const InputFile& file, std::string_view text, const CsvOptions& options,
                      std::span<const std::int64_t> skipped);

}  // namespace reel::io
