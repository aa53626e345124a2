#include <reel/core/error.h>
#include <reel/plot/internal/chart.h>
#include <reel/plot/plot.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <numeric>
#include <utility>

namespace reel::plot {
namespace {

using detail::Chart;
using detail::Extent;
using detail::Series;
using detail::values_of;
using Numbers = std::vector<double>;

constexpr std::int64_t kMostBins = 100'000;
constexpr double kMostChosenBins = 100;

// One list of values may have any number of axes of size 1 about it.
bool is_list(const Tensor& x) { return x.squeeze().ndim() <= 1; }

Numbers list_of(const Values& values, const std::string& who, const char* name) {
  Numbers numbers = values_of(values.tensor(), who);
  if (numbers.empty() || is_list(values.tensor())) return numbers;
  throw ShapeError(who + ": " + name + " must be [N], but is " + to_string(values.tensor().shape()));
}

void check_lengths(std::size_t x, std::size_t other, const std::string& who, const char* name) {
  if (x == other) return;
  throw ShapeError(who + ": x has " + detail::counted(static_cast<std::int64_t>(x), "value") + ", but " + name +
                   " has " + std::to_string(other));
}

// [1, K] is one list, unless each column has a name.
std::vector<Numbers> columns_of(const Values& values, const ChartOptions& options, const std::string& who) {
  const Tensor& y = values.tensor();
  std::vector<Numbers> columns{values_of(y, who)};
  if (is_list(y) && (y.ndim() != 2 || y.size(1) != std::ssize(options.names.texts()))) return columns;
  if (y.ndim() != 2) throw ShapeError(who + ": y must be [N] or [N, K], but is " + to_string(y.shape()));
  const Numbers all = std::move(columns.front());
  columns.assign(y.size(1), {});
  for (std::size_t i = 0; i < all.size(); ++i) columns[i % columns.size()].push_back(all[i]);
  return columns;
}

Numbers counting(std::size_t count, double first) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

void add(Chart& chart, Series::Kind kind, const std::string& name, Numbers x, Numbers y) {
  chart.series.push_back(
      std::make_shared<Series>(Series{kind, name, std::make_shared<Numbers>(std::move(x)), std::move(y)}));
}

Chart empty_chart(const ChartOptions& options, const std::string& who) {
  detail::check_range(options.x_range, options.log_x, who + ": x_range");
  detail::check_range(options.y_range, options.log_y, who + ": y_range");
  return {.title = options.title,
          .x = {options.x_label, options.x_range, options.log_x},
          .y = {options.y_label, options.y_range, options.log_y}};
}

Figure chart_of(Series::Kind kind, Numbers x, std::vector<Numbers> columns, const ChartOptions& options,
                const std::string& who) {
  Chart chart = empty_chart(options, who);
  detail::check_labels(options.names, columns.size(), who + ": names");
  const std::vector<std::string>& names = options.names.texts();
  const auto shared_x = std::make_shared<const Numbers>(std::move(x));
  for (std::size_t i = 0; i < columns.size(); ++i) {
    check_lengths(shared_x->size(), columns[i].size(), who, "y");
    chart.series.push_back(
        std::make_shared<Series>(Series{kind, names.empty() ? "" : names[i], shared_x, std::move(columns[i])}));
  }
  return detail::figure_of({chart});
}

Numbers bin_edges(const Extent& data, std::size_t count, const HistogramOptions& options) {
  Extent span = data.within(options.range);
  std::int64_t bins = options.bins;
  const bool is_free = bins == 0 && !options.range.min && !options.range.max;
  if (is_free && data.whole && span.max - span.min < kMostChosenBins && std::abs(span.min) < 1e12) {
    return counting(static_cast<std::size_t>(span.max - span.min) + 2, span.min - 0.5);
  }
  if (!span.has_room()) {
    const double margin = std::max(std::abs(span.min) * 1e-6, 0.5);
    constexpr double kLargest = std::numeric_limits<double>::max();
    span = {std::max(span.min - margin, -kLargest), std::min(span.max + margin, kLargest)};
    if (const Extent given = span.within(options.range); given.has_room()) span = given;
    if (bins == 0) bins = 1;
  }
  // Rice's rule.
  if (bins == 0) bins = std::llround(std::clamp(2 * std::cbrt(static_cast<double>(count)), 5.0, kMostChosenBins));
  // Bins that held now two whole numbers and now three would show a pattern that the data does not have.
  if (is_free && data.whole && data.has_room() && std::max(-span.min, span.max) < 1e12) {
    const double width = std::ceil((span.max - span.min + 1) / static_cast<double>(bins));
    bins = std::llround(std::ceil((span.max - span.min + 1) / width));
    span = {span.min - 0.5, span.min - 0.5 + (width * static_cast<double>(bins))};
  }
  Numbers edges = counting(bins + 1, 0);
  for (double& edge : edges) edge = std::lerp(span.min, span.max, edge / static_cast<double>(bins));
  return edges;
}

// Arithmetic finds the bin or its neighbour, and the edges themselves decide.
std::size_t bin_of(double value, const Numbers& edges) {
  const std::size_t last = edges.size() - 2;
  const double share = detail::share_between(value, edges.front(), edges.back());
  std::size_t bin = std::min(static_cast<std::size_t>(share * static_cast<double>(last + 1)), last);
  while (bin > 0 && value < edges[bin]) --bin;
  while (bin < last && value >= edges[bin + 1]) ++bin;
  return bin;
}

}  // namespace

Figure line(const Values& y, const ChartOptions& options) {
  std::vector<Numbers> columns = columns_of(y, options, "plot::line");
  Numbers x = counting(columns.empty() ? 0 : columns.front().size(), 0);
  return chart_of(Series::Kind::line, std::move(x), std::move(columns), options, "plot::line");
}

Figure line(const Values& x, const Values& y, const ChartOptions& options) {
  const std::string who = "plot::line";
  return chart_of(Series::Kind::line, list_of(x, who, "x"), columns_of(y, options, who), options, who);
}

Figure scatter(const Values& x, const Values& y, const ChartOptions& options) {
  const std::string who = "plot::scatter";
  return chart_of(Series::Kind::points, list_of(x, who, "x"), columns_of(y, options, who), options, who);
}

Figure scatter(const Values& x, const Values& y, const Values& classes, const ChartOptions& options) {
  const std::string who = "plot::scatter";
  const Numbers xs = list_of(x, who, "x");
  const Numbers ys = list_of(y, who, "y");
  const Numbers labels = list_of(classes, who, "classes");
  check_lengths(xs.size(), ys.size(), who, "y");
  check_lengths(xs.size(), labels.size(), who, "classes");
  std::map<double, std::pair<Numbers, Numbers>> groups;
  for (std::size_t i = 0; i < xs.size(); ++i) {
    if (!std::isfinite(labels[i]) || labels[i] != std::floor(labels[i])) {
      throw ValueError(who + ": classes must be whole numbers, but one is " + detail::brief(labels[i]));
    }
    auto& [group_x, group_y] = groups[labels[i]];
    group_x.push_back(xs[i]);
    group_y.push_back(ys[i]);
  }
  Chart chart = empty_chart(options, who);
  const std::vector<std::string>& names = options.names.texts();
  for (auto& [label, group] : groups) {
    if (!names.empty() && (label < 0 || label >= static_cast<double>(names.size()))) {
      throw IndexError(who + ": names has " + std::to_string(names.size()) + ", and so none for class " +
                       detail::brief(label));
    }
    add(chart, Series::Kind::points, names.empty() ? detail::brief(label) : names[static_cast<std::size_t>(label)],
        std::move(group.first), std::move(group.second));
  }
  return detail::figure_of({chart});
}

Figure histogram(const Values& values, const HistogramOptions& options) {
  if (options.bins < 0 || options.bins > kMostBins) {
    throw ValueError("plot::histogram: bins must be from 0 to " + std::to_string(kMostBins) + ", but is " +
                     std::to_string(options.bins));
  }
  detail::check_range(options.range, false, "plot::histogram: range");
  Chart chart{.title = options.title, .x = {.label = options.x_label}, .y = {.label = "count", .log = options.log_y}};
  Numbers numbers = values_of(values.tensor(), "plot::histogram");
  chart.not_finite = std::erase_if(numbers, [](double value) { return !std::isfinite(value); });
  chart.out_of_range = std::erase_if(numbers, [&](double value) {
    return value < options.range.min.value_or(value) || value > options.range.max.value_or(value);
  });
  if (numbers.empty()) return detail::figure_of({chart});

  Extent data;
  for (const double value : numbers) data.include(value);
  Numbers edges = bin_edges(data, numbers.size(), options);
  Numbers counts(edges.size() - 1);
  for (const double value : numbers) ++counts[bin_of(value, edges)];
  add(chart, Series::Kind::bars, options.name, std::move(edges), std::move(counts));
  return detail::figure_of({chart});
}

Figure curves(const nn::History& history, const CurveOptions& options) {
  std::vector<std::string> figures = options.figures.texts();
  if (figures.empty()) {
    for (const auto& [name, values] : history) {
      if (!name.starts_with("val_") || !history.contains(name.substr(4))) figures.push_back(name);
    }
  }
  std::vector<Chart> charts;
  for (const std::string& figure : figures) {
    Chart& chart = charts.emplace_back(Chart{.title = figure, .x = {.label = "epoch"}, .y = {.log = options.log_y}});
    const auto add_curve = [&](const std::string& name, const Numbers& values) {
      add(chart, Series::Kind::line, name, counting(values.size(), 1), values);
    };
    const bool has_twin = history.contains("val_" + figure);
    add_curve(has_twin ? "training" : "", history[figure]);
    if (has_twin) add_curve("validation", history["val_" + figure]);
  }
  if (charts.empty()) charts.push_back({.x = {.label = "epoch"}});
  return detail::figure_of(std::move(charts), options.title);
}

}  // namespace reel::plot
