#pragma once

#include <reel/core/std_handles.h>
#include <reel/data/categories.h>
#include <reel/io/csv.h>

#include <cstdint>
#include <string>
#include <vector>

namespace reel::data {

/// Options of TableEncoder.
struct TableEncoderOptions {
  std::string target = {};                    ///< The column to predict, if there is one.
  std::vector<std::string> columns = {};      ///< The inputs. By default, all but the target.
  std::vector<std::string> categorical = {};  ///< Numeric columns, the target among them, whose numbers are only names.
  /// An input with more categories keeps the most frequent of those that occur twice or more.
  std::int64_t max_categories = 100;
};

/// Turns tables into a model's inputs and targets, always by the figures of the one table that it learned from.
/// `nn::TableInput` saves it with a model.
///
/// A numeric column is standardised, after its missing cells have been given the median. A text column becomes one
/// feature for each category, 1 or 0; a missing or unknown value has 0 in all of them.
class TableEncoder {
 public:
  /// Learn from the training rows alone.
  explicit TableEncoder(const io::Table& table, const TableEncoderOptions& options = {});
  TableEncoder(const TableEncoder& other);
  TableEncoder& operator=(const TableEncoder& other);
  ~TableEncoder();

  /// float32 [rows, features]. Columns are found by name, and the target need not be there.
  Tensor inputs(const io::Table& table) const;
  /// int64 [rows] for a target with classes. Otherwise its numbers as they are, in float32 [rows, 1].
  Tensor targets(const io::Table& table) const;

  /// For reading a new file as the first was read: its text inputs stay text, and its decimal mark is assumed.
  /// Without these, `inputs` and `targets` refuse a table that may have been read otherwise.
  io::CsvOptions csv_options() const;

  /// A name for each column of `inputs`, such as "age" or "island=Dream".
  std::vector<std::string> features() const;
  /// The name of the column to predict; empty if there is none.
  const std::string& target() const;
  /// Those of a target that is text, bool or categorical; otherwise none.
  const Categories& classes() const;

  /// Everything that it has learned, exactly.
  std::string to_json() const;
  static TableEncoder from_json(const std::string& json);

 private:
  struct State;
  explicit TableEncoder(State state);

  std::shared_ptr<const State> state_;
};

}  // namespace reel::data
