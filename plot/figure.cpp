#include <reel/core/error.h>
#include <reel/core/ops/joining.h>
#include <reel/io/text.h>
#include <reel/plot/internal/chart.h>
#include <reel/plot/internal/drawing.h>
#include <reel/plot/internal/text.h>
#include <reel/plot/plot.h>

#include <cmath>
#include <filesystem>
#include <iostream>
#include <memory>
#include <utility>

namespace reel::plot {

Figure::Figure(std::shared_ptr<const detail::Drawing> drawing) : drawing_(std::move(drawing)) {}
Figure::Figure(const Figure& other) = default;
Figure& Figure::operator=(const Figure& other) = default;
Figure::~Figure() = default;

void Figure::show() const {
  if (FrontEnd* notebook = front_end()) {
    std::cout.flush();
    notebook->display("image/svg+xml", svg(), text({.unicode = true}));
  } else {
    std::cout << text(Terminal::of_standard_output()) << std::flush;
  }
}

void Figure::save(const std::string& path) const {
  const std::string ending = std::filesystem::path(path).extension();
  if (ending != ".svg" && ending != ".SVG") {
    throw ValueError("plot: a figure is saved as SVG, but '" + path + "' does not end in .svg");
  }
  io::save_text(path, svg());
}

std::string Figure::svg() const { return drawing_->svg(); }

std::string Figure::text(const Terminal& terminal) const {
  // The last column stays empty, since writing there makes some terminals wrap.
  Terminal room = terminal;
  room.columns = std::max((terminal.columns > 0 ? terminal.columns : 80) - 1, 1);
  std::string all;
  for (const std::string& line : drawing_->lines(room)) {
    const std::string fitted = detail::clipped(line, room.columns);
    all += fitted.substr(0, fitted.find_last_not_of(' ') + 1) + '\n';
  }
  return all;
}

Figure Figure::operator+(const Figure& other) const {
  const auto only_chart = [](const Figure& figure) -> const detail::Chart& {
    const auto* drawing = dynamic_cast<const detail::Charts*>(figure.drawing_.get());
    if (drawing != nullptr && drawing->charts.size() == 1) return drawing->charts.front();
    throw ValueError("plot: + joins figures that have one pair of axes each: lines, points, histograms or one curve");
  };
  return detail::figure_of({detail::overlaid(only_chart(*this), only_chart(other))});
}

std::ostream& operator<<(std::ostream& out, const Figure& figure) {
  if (&out != &std::cout) return out << figure.text();
  figure.show();
  return out;
}

Values::Values(std::initializer_list<Number> values) {
  std::vector<double> numbers;
  for (const Number& number : values) numbers.push_back(number.value);
  tensor_ = reel::tensor(numbers);
}

Tensor Values::stacked(const std::vector<Tensor>& values) {
  std::vector<Tensor> parts;
  parts.reserve(values.size());
  for (const Tensor& value : values) parts.push_back(value.detach());
  return parts.empty() ? zeros({0}) : stack(parts);
}

Labels::Labels() = default;
Labels::Labels(std::vector<std::string> texts) : texts_(std::move(texts)) {}
Labels::Labels(std::initializer_list<std::string> texts) : texts_(texts) {}
Labels::Labels(const Labels& other) = default;
Labels& Labels::operator=(const Labels& other) = default;
Labels::~Labels() = default;

Labels::Labels(const Tensor& numbers) {
  for (const double value : detail::values_of(numbers, "plot::Labels")) texts_.push_back(detail::brief(value));
}

namespace detail {

std::vector<double> values_of(const Tensor& x, const std::string& who) {
  if (!x.defined()) throw ValueError(who + ": a tensor is undefined");
  return x.detach().to(Device()).to_vector<double>();
}

void check_range(const Range& range, bool log, const std::string& what) {
  for (const std::optional<double>& end : {range.min, range.max}) {
    if (end && !std::isfinite(*end)) throw ValueError(what + " must be finite, but has " + brief(*end));
    if (end && log && *end <= 0) throw ValueError(what + " must be above 0 on a log scale, but has " + brief(*end));
  }
  if (range.min && range.max && *range.min >= *range.max) {
    throw ValueError(what + " must rise, but is from " + brief(*range.min) + " to " + brief(*range.max));
  }
}

void check_labels(const Labels& labels, std::size_t count, const std::string& what) {
  const std::size_t given = labels.texts().size();
  if (given == 0 || given == count) return;
  throw ValueError(what + " must have " + std::to_string(count) + ", but has " + std::to_string(given));
}

}  // namespace detail
}  // namespace reel::plot
