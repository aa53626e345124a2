// Tables in delimited text: CSV, TSV and their kin.
#pragma once

#include <reel/io/table.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace reel::io {

/// Whatever is left unset is worked out from the file. Lines count from 1, as in an editor.
struct CsvOptions {
  std::string encoding = {};                      ///< Any name that iconv knows, such as "SHIFT_JIS".
  char delimiter = 0;                             ///< ' ' also stands for runs of spaces and tabs.
  char decimal = 0;                               ///< '.' or ','. The other one may then group thousands.
  char usual_decimal = 0;                         ///< The mark to assume if the file's numbers show none.
  std::optional<bool> header = std::nullopt;      ///< Whether the table's first row names the columns.
  std::int64_t first_line = 0;                    ///< Where the header is, or else the first row.
  std::vector<std::int64_t> skip_lines = {};      ///< Lines to leave out, such as one of units.
  std::optional<int> footer_rows = std::nullopt;  ///< Rows to leave out at the end. 0 keeps a row of totals.
  bool pad_short_rows = false;                    ///< The cells that a row lacks at its end are missing.
  std::vector<std::string> names = {};            ///< For the columns, in place of the header's.
  std::vector<std::string> text_columns = {};     ///< Columns that stay text, whatever they hold.
  std::vector<std::string> missing = {};          ///< More spellings of a missing value, such as "-999".
  bool usual_missing = true;                      ///< If false, "NA" and the like are ordinary text.
  bool formatted_numbers = false;                 ///< Reads $12 and 12 kg as 12, 12% as 0.12, and (12) and 12- as -12.
};

/// Reads a table as people and spreadsheets save it. An ambiguity is an IOError that names the place, and the option
/// that settles it.
Table load_csv(const std::string& path, const CsvOptions& options = {});

/// Options of `save_csv`.
struct SaveCsvOptions {
  char delimiter = 0;  ///< By default a tab if the path ends in ".tsv", and otherwise a comma.
  char decimal = '.';
  bool header = true;
  /// Puts an apostrophe before text that a spreadsheet would run as a formula or take for a number, and a byte-order
  /// mark before a file that is not ASCII. `load_csv` takes both off again.
  bool for_spreadsheets = true;
};

/// Writes UTF-8, atomically. Numbers read back with the same bits.
void save_csv(const std::string& path, const Table& table, const SaveCsvOptions& options = {});

}  // namespace reel::io
