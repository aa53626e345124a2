#pragma once

#include <cstddef>
#include <iosfwd>
#include <string>
#include <vector>

namespace reel::nn {

/// Named figures, such as "loss" and "val_accuracy", in the order in which they were set.
class Logs {
 public:
  /// One figure.
  struct Entry {
    std::string name;
    double value;
  };

  Logs();
  Logs(const Logs& other);
  Logs(Logs&& other) noexcept;
  Logs& operator=(Logs other) noexcept;
  ~Logs();

  /// A missing name is a ValueError that lists the names present.
  double operator[](const std::string& name) const;
  /// Stops Keras's `evaluate(x, y)[0]`, whose 0 would be taken for a null name.
  void operator[](std::nullptr_t) const = delete;
  /// Whether there is a figure of that name.
  bool contains(const std::string& name) const;
  /// Adds a figure, or replaces the one of that name.
  void set(const std::string& name, double value);

  /// As for a vector of entries: `for (const auto& [name, value] : logs)`.
  std::size_t size() const { return entries_.size(); }
  const Entry* begin() const { return entries_.data(); }
  const Entry* end() const { return entries_.data() + entries_.size(); }

 private:
  std::vector<Entry> entries_;
};

/// "loss 0.0312  accuracy 0.9904".
std::string to_string(const Logs& logs);
std::ostream& operator<<(std::ostream& out, const Logs& logs);

/// The figures of each epoch that `fit` finished.
class History {
 public:
  /// One figure, with its value in each epoch.
  struct Entry {
    std::string name;
    std::vector<double> values;
  };

  History();
  History(const History& other);
  History(History&& other) noexcept;
  History& operator=(History other) noexcept;
  ~History();

  /// One figure's value in each epoch. A missing name is a ValueError that lists the names present.
  const std::vector<double>& operator[](const std::string& name) const&;
  std::vector<double> operator[](const std::string& name) &&;
  /// Whether there is a figure of that name.
  bool contains(const std::string& name) const;

  /// Adds an epoch.
  void append(const Logs& logs);
  /// How many have been added.
  std::size_t epochs() const { return epochs_; }

  /// Whether Ctrl-C ended the run, which can then be resumed from its checkpoint.
  bool interrupted() const { return interrupted_; }
  void mark_interrupted() { interrupted_ = true; }

  /// `for (const auto& [name, values] : history)`.
  const Entry* begin() const { return entries_.data(); }
  const Entry* end() const { return entries_.data() + entries_.size(); }

 private:
  std::vector<Entry> entries_;
  std::size_t epochs_ = 0;
  bool interrupted_ = false;
};

}  // namespace reel::nn
