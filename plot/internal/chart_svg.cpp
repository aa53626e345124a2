#include <reel/plot/internal/chart.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace reel::plot::detail {
namespace {

constexpr Rgb kGrid{229, 232, 236};
constexpr double kLineHeight = 18;
constexpr double kSwatchWidth = 22;
// More points than this make a file large and a browser slow, so they are drawn as pixels.
constexpr std::size_t kMostPoints = 20'000;
// A line of no more points than this shows each of them.
constexpr std::size_t kMostMarkedPoints = 30;

std::string stroked(Rgb color, double width, double opacity = 1) {
  return R"( fill="none" stroke-linecap="round" stroke-linejoin="round")" + attribute("stroke", color) +
         attribute("stroke-width", width) + (opacity < 1 ? attribute("stroke-opacity", opacity) : "");
}

std::string segment(Point from, Point to) { return 'M' + coordinates(from) + 'L' + coordinates(to); }

// Round caps make a dot of a line that has no length.
std::string dots_at(const std::vector<Point>& points) {
  std::string data;
  for (const Point& point : points) data += 'M' + coordinates(point) + "h0";
  return data;
}

void draw_bars(Svg& svg, const Trace& trace, Rgb color, bool is_alone) {
  std::string data;
  for (const Box& bar : trace.bars) {
    const double gap = bar.width > 8 ? 0.5 : 0;
    const double top = std::min(bar.top, bar.bottom() - 1);  // a count of one among millions still shows
    data += segment({bar.left + gap, bar.bottom()}, {bar.left + gap, top}) + 'L' +
            coordinates({bar.right() - gap, top}) + 'L' + coordinates({bar.right() - gap, bar.bottom()}) + 'z';
  }
  svg.path(data, attribute("fill", color) + attribute("fill-opacity", is_alone ? 0.9 : 0.55));
}

void draw_shapes(Svg& svg, const Trace& trace, const Series& series, Rgb color, double dot_size) {
  std::string data;
  std::vector<Point> dots = trace.dots;
  for (const std::vector<Point>& stroke : trace.strokes) {
    for (const Point& point : stroke) data += (&point == &stroke.front() ? 'M' : 'L') + coordinates(point);
    if (series.y.size() <= kMostMarkedPoints) dots.insert(dots.end(), stroke.begin(), stroke.end());
  }
  svg.path(data, stroked(color, series.y.size() > 1000 ? 1.2 : 2));
  const bool is_line = series.kind == Series::Kind::line;
  svg.path(dots_at(dots), stroked(color, is_line ? 6 : dot_size, is_line ? 1 : 0.8));
}

// Draws series as pixels, which are the deeper in colour the more points fall on them.
void draw_pixels(Svg& svg, const Chart& chart, const std::vector<int>& chosen, const Scale& x, const Scale& y,
                 const Box& box) {
  Picture picture(static_cast<int>(box.width), static_cast<int>(box.height));
  Canvas canvas(picture.width, picture.height);
  for (const int index : chosen) {
    canvas.draw(Trace(*chart.series[index], x, y, {0, 0, picture.width - 1.0, picture.height - 1.0}), index, 2);
  }
  int most_marks = 1;
  for (int row = 0; row < picture.height; ++row) {
    for (int column = 0; column < picture.width; ++column)
      most_marks = std::max(most_marks, canvas.at(column, row).marks);
  }
  for (int row = 0; row < picture.height; ++row) {
    for (int column = 0; column < picture.width; ++column) {
      const auto [series, marks] = canvas.at(column, row);
      const double depth = std::log1p(marks) / std::log1p(most_marks);
      if (marks > 0) picture.at(column, row) = mixed(kWhite, color_of(series), 0.3 + (0.7 * depth));
    }
  }
  svg.image(box, picture);
}

// Where there are too many points in all, the series that have more than their share, and clouds to match them.
std::vector<int> crowded(const std::vector<Trace>& traces) {
  std::vector<std::pair<std::size_t, int>> sizes;
  for (const Trace& trace : traces) {
    std::size_t size = trace.dots.size();
    for (const std::vector<Point>& stroke : trace.strokes) size += stroke.size();
    sizes.emplace_back(size, static_cast<int>(sizes.size()));
  }
  std::size_t total = 0;
  for (const auto& [size, index] : sizes) total += size;
  std::vector<int> chosen;
  for (const auto& [size, index] : sizes) {
    const bool is_cloud = traces[index].strokes.empty() && size > 0;
    if (total > kMostPoints && (size > kMostPoints / sizes.size() || (is_cloud && size > 100))) chosen.push_back(index);
  }
  return chosen;
}

// Returns the height below it.
double draw_legend(Svg& svg, const Chart& chart, const Survey& survey, const Box& room) {
  if (survey.legend.empty()) return room.top;
  Point at{room.left, room.top + (kLineHeight / 2)};
  const auto add_name = [&](const std::string& name) {
    const double width = std::min(text_width(name), room.width - kSwatchWidth);
    if (at.x > room.left && at.x + kSwatchWidth + width > room.right()) at = {room.left, at.y + kLineHeight};
    svg.text({at.x + kSwatchWidth, at.y}, name, width, {.align = Align::left});
    return std::exchange(at, {at.x + kSwatchWidth + width + 10, at.y});
  };
  for (const std::size_t index : survey.legend) {
    const Series& series = *chart.series[index];
    const Point start = add_name(series.name);
    const bool is_line = series.kind == Series::Kind::line;
    svg.path(is_line ? segment(start, {start.x + 16, start.y}) : dots_at({{start.x + 12, start.y}}),
             stroked(color_of(index), is_line ? 2.5 : 9));
  }
  if (!survey.legend_end.empty()) add_name(survey.legend_end);
  return at.y + (kLineHeight / 2);
}

void draw_axes(Svg& svg, const Scale& x, const Scale& y, const Box& box) {
  std::string grid;
  std::string axes =
      segment({box.left, box.top}, {box.left, box.bottom()}) + 'L' + coordinates({box.right(), box.bottom()});
  double taken_to = box.left - 1000;
  for (const auto& [share, label] : x.ticks()) {
    const Point foot{box.left + (share * box.width), box.bottom()};
    const double width = text_width(label, 11);
    if (foot.x - (width / 2) < taken_to) continue;
    taken_to = foot.x + (width / 2) + 6;
    axes += segment(foot, {foot.x, foot.y + 4});
    svg.text({std::min(foot.x, box.right() + 20 - (width / 2)), foot.y + 14}, label, width,
             {.size = 11, .color = kFaintInk});
  }
  for (const auto& [share, label] : y.ticks()) {
    const double level = box.bottom() - (share * box.height);
    grid += segment({box.left, level}, {box.right(), level});
    svg.text({box.left - 7, level}, label, 200, {.size = 11, .align = Align::right, .color = kFaintInk});
  }
  svg.path(grid, stroked(kGrid, 1) + R"( style="mix-blend-mode:multiply")");
  svg.path(axes, stroked(kFaintInk, 1));
}

// The plot has the panel's height, and its texts add to that. Returns the height below them.
double draw_chart(Svg& svg, const Chart& chart, const Box& panel) {
  const Survey survey(chart);
  const Scale x(chart.x, survey.x, static_cast<int>(panel.width / 80), Scale::Ends::padded);
  const Scale y(survey.y_axis, survey.y, 5, Scale::Ends::padded);
  double margin = 20;
  for (const Tick& tick : y.ticks()) margin = std::max(margin, text_width(tick.label, 11));
  margin = std::ceil(margin) + (chart.y.label.empty() ? 18 : 38);

  Box box{panel.left + margin, panel.top + 8, panel.width - margin - 22, panel.height};
  svg.text({box.center().x, box.top + 8}, chart.title, box.width, {.size = 14, .bold = true});
  if (!chart.title.empty()) box.top += 22;
  box.top = draw_legend(svg, chart, survey, box) + 6;

  std::vector<Trace> traces;
  traces.reserve(chart.series.size());
  for (const auto& series : chart.series) traces.emplace_back(*series, x, y, box);
  const std::vector<int> as_pixels = crowded(traces);
  if (!as_pixels.empty()) draw_pixels(svg, chart, as_pixels, x, y, box);
  draw_axes(svg, x, y, box);
  std::size_t dots = 0;
  for (const Trace& trace : traces) dots += trace.dots.size();
  const double dot_size = dots > 3000 ? 3 : (dots > 300 ? 4.5 : 6);
  for (int index = 0; index < std::ssize(traces); ++index) {
    draw_bars(svg, traces[index], color_of(index), traces.size() == 1);
    if (!std::ranges::binary_search(as_pixels, index))
      draw_shapes(svg, traces[index], *chart.series[index], color_of(index), dot_size);
  }

  svg.text({panel.left + 16, box.center().y}, chart.y.label, box.height, {.degrees = -90});
  svg.text({box.center().x, box.bottom() + 33}, chart.x.label, box.width);
  return svg.note(survey.note, box.left, box.bottom() + (chart.x.label.empty() ? 24 : 42), box.width) + 6;
}

}  // namespace

std::string Charts::svg() const {
  const bool is_alone = charts.size() == 1;
  const std::size_t across = is_alone ? 1 : 2;
  const Point size = is_alone ? Point{620, 280} : Point{400, 210};
  const double width = size.x * static_cast<double>(across);
  Svg svg;
  double top = svg.title(title, width);
  double bottom = top;
  for (std::size_t i = 0; i < charts.size(); ++i) {
    if (i % across == 0) top = bottom;
    bottom =
        std::max(bottom, draw_chart(svg, charts[i], {size.x * static_cast<double>(i % across), top, size.x, size.y}));
  }
  return svg.finished(width, bottom);
}

}  // namespace reel::plot::detail
