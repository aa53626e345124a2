#pragma once

#include <reel/plot/plot.h>

#include <cmath>
#include <limits>
#include <string>
#include <vector>

namespace reel::plot::detail {

inline bool is_drawable(double value, bool log) { return std::isfinite(value) && (!log || value > 0); }

/// What the user asked of an axis.
struct Axis {
  std::string label = {};
  Range range = {};
  bool log = false;

  bool can_show(double value) const { return is_drawable(value, log); }
};

/// The least and greatest of some finite values.
struct Extent {
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
  bool whole = true;  ///< All are whole numbers.

  void include(double value);
  bool empty() const { return min > max; }
  /// With the ends that the range gives.
  Extent within(const Range& range) const;
  /// Whether doubles can tell enough places between the ends apart to draw them.
  bool has_room() const;
};

/// How far a value lies from `min` towards `max`, without overflow.
inline double share_between(double value, double min, double max) {
  return ((value / 2) - (min / 2)) / ((max / 2) - (min / 2));
}

struct Tick {
  double share;
  std::string label;
};

/// Maps values to shares of an axis's length.
class Scale {
 public:
  /// What happens to the ends that the user left open.
  enum class Ends { at_data, padded, at_ticks };

  Scale(const Axis& axis, const Extent& data, int intervals, Ends ends);

  bool can_show(double value) const { return is_drawable(value, log_); }
  double share(double value) const;
  const std::vector<Tick>& ticks() const { return ticks_; }

 private:
  void add_even_ticks(double min, double max, double step);
  void add_log_ticks(double decades_per_tick, int intervals);

  bool log_;
  double min_;  // on a log scale, logarithms
  double max_;
  std::vector<Tick> ticks_;
};

}  // namespace reel::plot::detail
