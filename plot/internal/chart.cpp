#include <reel/plot/internal/chart.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

namespace reel::plot::detail {
namespace {

constexpr std::size_t kLongestLegend = 20;

Axis merged(const Axis& first, const Axis& second) {
  const bool has_range = first.range.min || first.range.max;
  return {first.label.empty() ? second.label : first.label, has_range ? first.range : second.range,
          first.log || second.log};
}

// Points here are in shares of the axes, so that the box is the unit square.
bool is_inside(Point point) { return std::max(std::abs(point.x - 0.5), std::abs(point.y - 0.5)) <= 0.5 + 1e-6; }

// The part of a segment that lies in the unit square, by Liang and Barsky's method.
std::optional<std::pair<Point, Point>> part_inside(Point from, Point to) {
  if (is_inside(from) && is_inside(to)) return std::pair{from, to};
  double enters = 0;
  double leaves = 1;
  for (const auto& [start, change] : {std::pair{from.x, to.x - from.x}, std::pair{from.y, to.y - from.y}}) {
    if (change == 0 && (start < 0 || start > 1)) return std::nullopt;
    if (change == 0) continue;
    enters = std::max(enters, std::min(-start / change, (1 - start) / change));
    leaves = std::min(leaves, std::max(-start / change, (1 - start) / change));
  }
  if (enters > leaves) return std::nullopt;
  const auto at = [&](double time) { return Point{std::lerp(from.x, to.x, time), std::lerp(from.y, to.y, time)}; };
  return std::pair{at(enters), at(leaves)};
}

Point placed(Point shares, const Box& box) {
  return {box.left + (std::clamp(shares.x, 0.0, 1.0) * box.width),
          box.bottom() - (std::clamp(shares.y, 0.0, 1.0) * box.height)};
}

void extend(std::vector<Point>& stroke, Point point) {
  const std::size_t size = stroke.size();
  const auto is_level = [&](Point other) { return std::floor(other.x) == std::floor(point.x); };
  if (size < 4 || !std::all_of(stroke.end() - 4, stroke.end(), is_level)) {
    stroke.push_back(point);
    return;
  }
  // Of the three points between the run's first and this one, the one of middle height goes.
  const auto inner = stroke.end() - 3;
  const auto [lowest, highest] = std::minmax_element(inner, stroke.end(), [](Point a, Point b) { return a.y < b.y; });
  stroke.erase(inner + (3 - (lowest - inner) - (highest - inner)));
  stroke.push_back(point);
}

}  // namespace

// Tableau's ten colours, which stand apart on both light and dark grounds.
Rgb color_of(std::size_t series) {
  constexpr std::array<Rgb, 10> kPalette{{{31, 119, 180},
                                          {255, 127, 14},
                                          {44, 160, 44},
                                          {214, 39, 40},
                                          {148, 103, 189},
                                          {140, 86, 75},
                                          {227, 119, 194},
                                          {127, 127, 127},
                                          {188, 189, 34},
                                          {23, 190, 207}}};
  return kPalette[series % kPalette.size()];
}

Chart overlaid(const Chart& under, const Chart& over) {
  Chart both{under.title.empty() ? over.title : under.title,
             merged(under.x, over.x),
             merged(under.y, over.y),
             under.series,
             under.not_finite + over.not_finite,
             under.out_of_range + over.out_of_range};
  both.series.insert(both.series.end(), over.series.begin(), over.series.end());
  check_range(both.x.range, both.x.log, "plot: +: x_range");
  check_range(both.y.range, both.y.log, "plot: +: y_range");
  return both;
}

Survey::Survey(const Chart& chart) : y_axis(chart.y) {
  std::int64_t not_finite = chart.not_finite;
  std::int64_t not_positive = 0;
  std::size_t named = 0;
  for (std::size_t index = 0; index < chart.series.size(); ++index) {
    const Series& series = *chart.series[index];
    const bool is_bars = series.kind == Series::Kind::bars;
    has_bars = has_bars || is_bars;
    if (!series.name.empty() && ++named <= kLongestLegend) legend.push_back(index);
    for (std::size_t i = 0; i < series.y.size(); ++i) {
      const Point point{(*series.x)[i], series.y[i]};
      if (is_bars) {
        for (const double edge : {point.x, (*series.x)[i + 1]}) {
          if (chart.x.can_show(edge)) x.include(edge);
        }
        if (chart.y.can_show(point.y)) y.include(point.y);
        continue;
      }
      // So a loss that turns to NaN leaves its epochs in view, and empty.
      if (chart.x.can_show(point.x)) x.include(point.x);
      if (!chart.x.can_show(point.x) || !chart.y.can_show(point.y)) {
        ++(std::isfinite(point.x) && std::isfinite(point.y) ? not_positive : not_finite);
      } else if (point.x >= chart.x.range.min.value_or(point.x) && point.x <= chart.x.range.max.value_or(point.x)) {
        y.include(point.y);
      }
    }
  }
  if (has_bars && !y_axis.range.min) y_axis.range.min = std::min(y_axis.log ? 0.5 : 0.0, y.min);
  if (named > legend.size()) legend_end = "and " + std::to_string(named - legend.size()) + " more";

  for (const auto& [count, reason] :
       {std::pair{not_finite, " NaN or infinite"}, std::pair{not_positive, " not above 0"},
        std::pair{chart.out_of_range, " out of range"}}) {
    if (count > 0) note += (note.empty() ? "Not drawn: " : ", ") + counted(count, "value") + reason;
  }
  if (note.empty() && y.empty()) note = "No data";
}

Trace::Trace(const Series& series, const Scale& x, const Scale& y, const Box& box) {
  const std::vector<double>& xs = *series.x;
  if (series.kind == Series::Kind::bars) {
    for (std::size_t i = 0; i < series.y.size(); ++i) {
      const Point shares{x.share(xs[i]), y.share(series.y[i])};
      if (series.y[i] == 0 || std::isnan(shares.x)) continue;
      const Point top_left = placed(shares, box);
      const Point foot = placed({x.share(xs[i + 1]), std::max(0.0, y.share(0))}, box);
      if (foot.x > top_left.x) bars.push_back({top_left.x, top_left.y, foot.x - top_left.x, foot.y - top_left.y});
    }
    return;
  }

  // A point that cannot be shown has none. One absurdly far off is brought nearer, so that differences stay finite.
  const auto shares_of = [&](std::size_t i) -> std::optional<Point> {
    if (i >= xs.size() || !x.can_show(xs[i]) || !y.can_show(series.y[i])) return std::nullopt;
    return Point{std::clamp(x.share(xs[i]), -1e12, 1e12), std::clamp(y.share(series.y[i]), -1e12, 1e12)};
  };
  std::optional<Point> before;
  std::optional<Point> next = shares_of(0);
  bool pen_is_down = false;
  for (std::size_t i = 0; i < xs.size(); ++i) {
    const std::optional<Point> point = std::exchange(next, shares_of(i + 1));
    const bool is_dot = series.kind == Series::Kind::points || (!before && !next);
    if (point && is_dot && is_inside(*point)) dots.push_back(placed(*point, box));
    const auto segment = !is_dot && before && point ? part_inside(*before, *point) : std::nullopt;
    if (segment) {
      if (!pen_is_down) strokes.push_back({placed(segment->first, box)});
      extend(strokes.back(), placed(segment->second, box));
    }
    pen_is_down = segment && is_inside(*point);
    before = point;
  }
}

Canvas::Canvas(int width, int height)
    : width_(width), height_(height), dots_(static_cast<std::size_t>(width) * height) {}

void Canvas::draw(const Trace& trace, int series, int pen) {
  for (const Point& dot : trace.dots) mark(dot, series, pen);
  for (const std::vector<Point>& stroke : trace.strokes) {
    mark(stroke.front(), series, pen);
    for (std::size_t i = 1; i < stroke.size(); ++i) {
      const Point from = stroke[i - 1];
      const Point change{stroke[i].x - from.x, stroke[i].y - from.y};
      const auto steps = static_cast<int>(std::ceil(std::max(std::abs(change.x), std::abs(change.y)) / pen));
      for (int step = 1; step <= steps; ++step) {
        const double share = static_cast<double>(step) / steps;
        mark({from.x + (share * change.x), from.y + (share * change.y)}, series, pen);
      }
    }
  }
}

void Canvas::mark(Point point, int series, int pen) {
  const int left = std::clamp(static_cast<int>(point.x + 1 - (pen / 2.0)), 0, width_ - pen);
  const int top = std::clamp(static_cast<int>(point.y + 1 - (pen / 2.0)), 0, height_ - pen);
  for (int y = top; y < top + pen; ++y) {
    for (int x = left; x < left + pen; ++x) {
      Dot& dot = dots_[(y * width_) + x];
      dot = {series, dot.marks + 1};
    }
  }
}

Figure figure_of(std::vector<Chart> charts, const std::string& title) {
  auto drawing = std::make_shared<Charts>();
  drawing->title = title;
  drawing->charts = std::move(charts);
  return Figure(drawing);
}

}  // namespace reel::plot::detail
