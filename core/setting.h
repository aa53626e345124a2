#pragma once

#include <reel/core/std_handles.h>

namespace reel {

/// A number on the host that steers which ops run, such as a flag. A captured step cannot see a plain variable change,
/// but is recorded anew when a Setting that it read has another value. Copies share the value.
class Setting {
 public:
  explicit Setting(double value = 0);
  Setting(const Setting& other);
  Setting& operator=(const Setting& other);
  ~Setting();

  /// Reads and writes the value that all copies share.
  double get() const;
  void set(double value) const;

 private:
  std::shared_ptr<double> value_;
};

}  // namespace reel
