#pragma once

#include <reel/core/scalar.h>

#include <initializer_list>
#include <string>
#include <vector>

namespace reel::optim {

/// Numbers by name, in order: `{{"lr", 0.01}, {"nesterov", true}}`. A flag is 0 or 1.
class Options {
 public:
  /// One option.
  struct Entry {
    Entry(std::string option, Scalar number);

    std::string name;
    double value;
  };

  Options();
  Options(std::initializer_list<Entry> entries);
  Options(const Options& other);
  Options& operator=(const Options& other);
  ~Options();

  /// A missing name is a ValueError that lists the names present.
  double operator[](const std::string& name) const;
  /// Whether there is an option of that name.
  bool contains(const std::string& name) const;
  /// Adds an option, or replaces the one of that name.
  void set(const std::string& name, double value);

  /// `for (const auto& [name, value] : options)`.
  const Entry* begin() const;
  const Entry* end() const;

 private:
  std::vector<Entry> entries_;
};

}  // namespace reel::optim
