// Algorithms 3.5 and 3.6 of Nocedal and Wright's Numerical Optimization, with PyTorch's constants and safeguards.
// Comparisons are written so that a loss of NaN counts as too high.
#include <reel/optim/internal/line_search.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace reel::optim::detail {
namespace {

constexpr double kLeastFall = 1e-4;  // of what the first slope promises
constexpr double kMostSlope = 0.9;   // of the first slope

// Where the cubic through two points is lowest, held between bounds.
double cubic_minimum(const LinePoint& a, const LinePoint& b, double least, double most) {
  const double width = b.length - a.length;
  const double bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width;
  const double root = std::copysign(std::sqrt(bend * bend - a.slope * b.slope), width);
  const double length = b.length - width * (b.slope + root - bend) / (b.slope - a.slope + 2 * root);
  return std::isnan(length) ? (least + most) / 2 : std::min(std::max(length, least), most);
}

class LineSearch {
 public:
  LineSearch(const std::function<LinePoint(double)>& evaluate, const LinePoint& start, const LineSearchLimits& limits)
      : evaluate_(evaluate), start_(start), limits_(limits) {}

  // Goes further until two points enclose a good one.
  LinePoint widen(double length) {
    LinePoint last = start_;
    LinePoint point = evaluate_(length);
    for (; trials_ < limits_.trials; ++trials_) {
      if (!has_fallen(point) || (trials_ > 1 && point.loss >= last.loss)) return narrow(last, point);
      if (is_flat(point)) return point;
      if (point.slope >= 0) return narrow(last, point);
      length = cubic_minimum(last, point, length + 0.01 * (length - last.length), 10 * length);
      last = std::exchange(point, evaluate_(length));
    }
    return point.loss < start_.loss ? point : start_;
  }

 private:
  bool has_fallen(const LinePoint& point) const {
    return point.loss <= start_.loss + kLeastFall * point.length * start_.slope;
  }
  bool is_flat(const LinePoint& point) const { return std::abs(point.slope) <= -kMostSlope * start_.slope; }

  LinePoint narrow(LinePoint best, LinePoint other) {
    while (true) {
      if (other.loss < best.loss) std::swap(best, other);
      if (trials_++ >= limits_.trials || std::abs(other.length - best.length) < limits_.resolution) return best;
      LinePoint point = evaluate_(length_between(best, other));
      if (!has_fallen(point) || point.loss >= best.loss) {
        other = std::move(point);
        continue;
      }
      if (is_flat(point)) return point;
      if (point.slope * (other.length - best.length) >= 0) other = best;
      best = std::move(point);
    }
  }

  // A trial close to an end gains little, so that is not allowed twice in a row.
  double length_between(const LinePoint& a, const LinePoint& b) {
    const auto [least, most] = std::minmax(a.length, b.length);
    const double length = cubic_minimum(a, b, least, most);
    const double margin = 0.1 * (most - least);
    const bool is_close = std::min(most - length, length - least) < margin;
    was_close_ = is_close && !was_close_ && length > least && length < most;
    if (!is_close || was_close_) return length;
    return most - length < length - least ? most - margin : least + margin;
  }

  const std::function<LinePoint(double)>& evaluate_;
  const LinePoint& start_;
  LineSearchLimits limits_;
  std::int64_t trials_ = 0;
  bool was_close_ = false;
};

}  // namespace

LinePoint search_line(const std::function<LinePoint(double length)>& evaluate, const LinePoint& start, double length,
                      const LineSearchLimits& limits) {
  return LineSearch(evaluate, start, limits).widen(length);
}

}  // namespace reel::optim::detail
