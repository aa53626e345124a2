#pragma once

#include <reel/core/std_handles.h>
#include <reel/core/tensor.h>

#include <cstdint>
#include <string>
#include <vector>

namespace reel::data {

/// Numbers names, such as those of classes, from 0.
///
/// A name with no exact match finds the same number or truth value in another spelling. So "007", "7" and "7.0"
/// agree, as they must when one file's column is read as text and another's as numbers.
class Categories {
 public:
  Categories();
  /// Distinct names, in the order of their codes.
  explicit Categories(std::vector<std::string> names);
  Categories(const Categories& other);
  Categories& operator=(const Categories& other);
  ~Categories();

  /// The distinct values that are not empty, sorted: by value if all are numbers, and otherwise byte by byte.
  static Categories of(const std::vector<std::string>& values);

  /// How many names there are, and the names in the order of their codes.
  std::int64_t size() const;
  const std::vector<std::string>& names() const;

  /// A name's code, or -1.
  std::int64_t find(const std::string& name) const;
  /// int64 [values]. One that is missing or unknown is a ValueError.
  Tensor encode(const std::vector<std::string>& values) const;
  /// The names for a tensor of codes.
  std::vector<std::string> decode(const Tensor& codes) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace reel::data
