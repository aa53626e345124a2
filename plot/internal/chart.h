// Lines, points and bars on a pair of axes.
#pragma once

#include <reel/plot/internal/drawing.h>
#include <reel/plot/internal/scale.h>
#include <reel/plot/internal/svg.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace reel::plot::detail {

struct Series {
  enum class Kind { line, points, bars };

  Kind kind = Kind::line;
  std::string name = {};
  /// For bars, the edges, which are one more than the heights. The columns of a matrix share theirs.
  std::shared_ptr<const std::vector<double>> x = {};
  std::vector<double> y = {};
};

Rgb color_of(std::size_t series);

struct Chart {
  std::string title = {};
  Axis x = {};
  Axis y = {};
  std::vector<std::shared_ptr<const Series>> series = {};
  std::int64_t not_finite = 0;  ///< Values that never reached a bar.
  std::int64_t out_of_range = 0;
};

Chart overlaid(const Chart& under, const Chart& over);

/// What one pass over a chart's data finds.
struct Survey {
  explicit Survey(const Chart& chart);

  Extent x;
  Extent y;
  Axis y_axis;  ///< The chart's, starting at the foot of any bars.
  bool has_bars = false;
  std::string note;                 ///< Says what is not drawn.
  std::vector<std::size_t> legend;  ///< The first of the series that have names.
  std::string legend_end;           ///< Counts the others.
};

/// Where a series lies in a box. A line falls into strokes at its gaps and where it leaves the box, and of a run of
/// points within one unit of width only the ends and the extremes are kept.
struct Trace {
  Trace(const Series& series, const Scale& x, const Scale& y, const Box& box);

  std::vector<std::vector<Point>> strokes;
  std::vector<Point> dots;  ///< Also a line's points that have no neighbour.
  std::vector<Box> bars;
};

/// A grid of dots, each of which knows the last series that marked it, and how often. Dots lie at whole coordinates.
class Canvas {
 public:
  struct Dot {
    int series = -1;
    int marks = 0;
  };

  Canvas(int width, int height);

  /// Marks the strokes and dots, with a square pen.
  void draw(const Trace& trace, int series, int pen = 1);
  Dot at(int x, int y) const { return dots_[(y * width_) + x]; }

 private:
  void mark(Point point, int series, int pen);

  int width_;
  int height_;
  std::vector<Dot> dots_;
};

class Charts : public Drawing {
 public:
  std::string svg() const override;
  std::vector<std::string> lines(const Terminal& terminal) const override;

  std::string title;
  std::vector<Chart> charts;
};

Figure figure_of(std::vector<Chart> charts, const std::string& title = "");

}  // namespace reel::plot::detail
