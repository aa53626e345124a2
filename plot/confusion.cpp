#include <reel/core/error.h>
#include <reel/core/ops/reductions.h>
#include <reel/plot/internal/drawing.h>
#include <reel/plot/internal/svg.h>
#include <reel/plot/plot.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <utility>

namespace reel::plot {
namespace detail {
namespace {

constexpr const char* kWho = "plot::confusion_matrix";
constexpr int kMostClasses = 5000;
constexpr Rgb kDeepest{8, 69, 148};

class Confusion : public Drawing {
 public:
  Confusion(std::vector<double> counts, int classes, const ConfusionOptions& options, std::int64_t unscored = 0)
      : counts_(std::move(counts)),
        classes_(classes),
        unscored_(unscored),
        options_(options),
        names_(options.names.texts()) {
    check_labels(options.names, classes, "plot::confusion_matrix: names");
    for (int row = 0; row < classes; ++row) {
      if (options.names.texts().empty()) names_.push_back(std::to_string(row));
      const auto first = counts_.begin() + (std::ptrdiff_t{row} * classes);
      totals_.push_back(std::accumulate(first, first + classes, 0.0));
    }
  }

  std::string svg() const override {
    constexpr int kMostWithNumbers = 30;
    const bool has_numbers = classes_ <= kMostWithNumbers;
    const double cell = has_numbers ? std::ceil(std::max({widest_entry() * text_width("0", 11) + 10, 26.0,
                                                          std::min(380.0 / std::max(classes_, 1), 64.0)}))
                                    : 520.0 / classes_;
    double name_room = 0;
    for (const std::string& name : names_) name_room = std::max(name_room, std::min(text_width(name, 11), 130.0));
    const double side = cell * classes_;
    const double left = 40 + name_room;
    const double width = std::max({left + side + 20, std::min(text_width(options_.title, 15) + 16, 760.0), 220.0});
    Svg svg;
    const Box box{left, svg.title(options_.title, width) + 6, side, side};
    if (has_numbers) {
      draw_cells(svg, box, cell);
    } else {
      svg.image(box, map(std::min(classes_, 520), kWhite, kDeepest));
    }
    const int stride = cell >= 14 ? 1 : 5 * static_cast<int>(std::ceil(4 / cell));
    const bool is_turned = name_room > (cell * stride) - 2;
    for (int i = 0; i < classes_; i += stride) {
      const double middle = (i + 0.5) * cell;
      svg.text({box.left - 7, box.top + middle}, names_[i], name_room, {.size = 11, .align = Align::right});
      svg.text({box.left + middle, box.bottom() + (is_turned ? 8 : 12)}, names_[i], name_room,
               {.size = 11, .align = is_turned ? Align::right : Align::center, .degrees = is_turned ? -45 : 0});
    }
    const double below = box.bottom() + 20 + (is_turned ? 0.7 * name_room : 0);
    if (classes_ > 0) {
      svg.text({16, box.center().y}, "true", width, {.color = kFaintInk, .degrees = -90});
      svg.text({box.center().x, below + 10}, "predicted", width, {.color = kFaintInk});
    }
    return svg.finished(width, svg.note(summary(), 12, below + 22, width - 24) + 6);
  }

  std::vector<std::string> lines(const Terminal& terminal) const override {
    std::vector<std::string> lines;
    append_title(lines, options_.title, terminal);
    int longest_name = 0;
    for (const std::string& name : names_)
      longest_name = std::max(longest_name, width_of(printable(name, terminal.unicode)));
    // Columns widen for the names as far as there is room, and only then is the margin cut.
    const int least_cell = std::max(widest_entry(), 2) + 1;
    const int margin = std::min(std::clamp(longest_name, 4, 16), terminal.columns - 1 - (classes_ * least_cell));
    if (classes_ > 0 && margin >= 4) {
      const int cell =
          std::max(least_cell, std::min({longest_name + 1, 12, (terminal.columns - 1 - margin) / classes_}));
      append_table(lines, margin, cell, terminal);
    } else if (classes_ > 0) {
      const int side = std::min({classes_ * std::max(40 / classes_, 1), terminal.columns, 64});
      const Picture shades = terminal.color ? map(side, kWhite, kDeepest) : map(side, {}, kWhite);
      for (const std::string& line : shades.lines(terminal)) lines.push_back(line);
      append_note(lines, std::to_string(classes_) + " classes: true down, predicted across", terminal);
    }
    append_note(lines, summary(), terminal);
    return lines;
  }

 private:
  double count(int row, int column) const { return counts_[(static_cast<std::size_t>(row) * classes_) + column]; }
  double share(int row, int column) const { return totals_[row] > 0 ? count(row, column) / totals_[row] : 0; }
  // The root brings out the few mistakes of a good model.
  double depth(int row, int column) const { return std::sqrt(share(row, column)); }
  Rgb shade(int row, int column) const { return mixed({246, 249, 253}, kDeepest, depth(row, column)); }

  Rgb ink(int row, int column) const {
    if (count(row, column) == 0) return {170, 176, 184};
    return depth(row, column) > 0.55 ? kWhite : kInk;
  }

  // Rounding makes neither "none" nor "all" of what is not.
  static std::string percent(double share) {
    const double tenths = std::round(share * 1000);
    if (tenths == 0 && share > 0) return "<0.1";
    return tenths == 1000 && share < 1 ? ">99.9" : brief(tenths / 10);
  }

  std::string entry(int row, int column) const {
    return options_.normalize ? percent(share(row, column)) : brief(count(row, column));
  }

  int widest_entry() const {
    int width = 1;
    for (int row = 0; row < classes_; ++row) {
      for (int column = 0; column < classes_; ++column) {
        if (count(row, column) != 0) width = std::max(width, width_of(entry(row, column)));
      }
    }
    return width;
  }

  std::string summary() const {
    const double total = std::accumulate(totals_.begin(), totals_.end(), 0.0);
    const std::string left_out =
        unscored_ > 0 ? "; not counted: " + counted(unscored_, "sample") + " with NaN scores" : "";
    if (total == 0) return "No data" + left_out;
    double right = 0;
    for (int i = 0; i < classes_; ++i) right += count(i, i);
    return brief(right) + " of " + brief(total) + " right (" + percent(right / total) + "%)" +
           (options_.normalize ? "; cells are % of their row" : "") + left_out;
  }

  // A pixel that covers several cells shows the deepest, so that the diagonal does not fade.
  Picture map(int side, Rgb none, Rgb all) const {
    const int size = std::min(side, classes_);
    std::vector<double> depths(static_cast<std::size_t>(size) * size);
    for (int row = 0; row < classes_; ++row) {
      for (int column = 0; column < classes_; ++column) {
        double& deepest = depths[(row * size / classes_ * size) + (column * size / classes_)];
        deepest = std::max(deepest, depth(row, column));
      }
    }
    Picture picture(size, size);
    std::ranges::transform(depths, picture.pixels.begin(), [&](double deepest) { return mixed(none, all, deepest); });
    return picture.resized(side, side);
  }

  void draw_cells(Svg& svg, const Box& box, double cell) const {
    for (int row = 0; row < classes_; ++row) {
      for (int column = 0; column < classes_; ++column) {
        const Box place{box.left + (column * cell), box.top + (row * cell), cell - 1, cell - 1};
        svg.rectangle(place, shade(row, column));
        svg.text(place.center(), entry(row, column), cell, {.size = 11, .color = ink(row, column)});
      }
    }
  }

  void append_table(std::vector<std::string>& lines, int margin, int cell, const Terminal& terminal) const {
    const auto name = [&](int i, int room) {
      return padded(shortened(names_[i], room, terminal.unicode), room, Align::right);
    };
    lines.push_back(repeated(" ", margin + 1) +
                    padded(styled("predicted", kFaint, terminal), cell * classes_, Align::center));
    std::string header = styled(padded("true", margin, Align::right), kFaint, terminal) + ' ';
    for (int column = 0; column < classes_; ++column) header += name(column, cell - 1) + ' ';
    lines.push_back(header);
    for (int row = 0; row < classes_; ++row) {
      std::string& line = lines.emplace_back(name(row, margin) + ' ');
      for (int column = 0; column < classes_; ++column) {
        const std::string text =
            padded(count(row, column) == 0 ? "." : entry(row, column), cell - 1, Align::right) + ' ';
        line += styled(text, foreground(ink(row, column), terminal) + ';' + background(shade(row, column), terminal),
                       terminal);
      }
    }
  }

  std::vector<double> counts_;
  int classes_;
  std::int64_t unscored_;  // samples with NaN among their scores
  ConfusionOptions options_;
  std::vector<std::string> names_;
  std::vector<double> totals_;  // of each true class
};

[[noreturn]] void refuse_shapes(const std::string& rule, const std::string& shapes) {
  throw ShapeError(std::string(kWho) + ": " + rule + ", but got " + shapes);
}

}  // namespace
}  // namespace detail

using detail::kMostClasses;
using detail::kWho;

Figure confusion_matrix(const Tensor& counts, const ConfusionOptions& options) {
  if (counts.ndim() != 2 || counts.size(0) != counts.size(1) || counts.size(0) > kMostClasses) {
    detail::refuse_shapes("the counts must be square, of at most " + std::to_string(kMostClasses) + " classes",
                          to_string(counts.shape()));
  }
  std::vector<double> values = detail::values_of(counts, kWho);
  for (const double value : values) {
    if (value >= 0 && value < 1e300) continue;
    throw ValueError(std::string(kWho) + ": a count cannot be " + detail::brief(value));
  }
  return Figure(std::make_shared<detail::Confusion>(std::move(values), counts.size(0), options));
}

Figure confusion_matrix(const Tensor& truth, const Tensor& predicted, const ConfusionOptions& options) {
  const auto has_scores = [](const Tensor& x) { return x.ndim() == 2 && x.size(1) > 1; };
  const auto classes_in = [&](const Tensor& x) { return detail::values_of(has_scores(x) ? argmax(x, 1) : x, kWho); };
  const bool are_scores = has_scores(predicted);
  const std::vector<double> rows = classes_in(truth);
  const std::vector<double> columns = classes_in(predicted);
  if (rows.size() != columns.size()) {
    detail::refuse_shapes("each true class needs one predicted class or one row of scores",
                          to_string(truth.shape()) + " and " + to_string(predicted.shape()));
  }
  std::int64_t classes = are_scores ? predicted.size(1) : std::ssize(options.names.texts());
  for (const std::vector<double>* labels : {&rows, &columns}) {
    for (const double label : *labels) {
      if (!(label >= 0 && label < kMostClasses) || label != std::floor(label)) {
        throw ValueError(std::string(kWho) + ": a class must be a whole number from 0 to " +
                         std::to_string(kMostClasses - 1) + ", but one is " + detail::brief(label) +
                         (labels == &columns ? "; for one score a sample, give `predicted > threshold`" : ""));
      }
      classes = std::max(classes, static_cast<std::int64_t>(label) + 1);
    }
  }
  if (classes > kMostClasses) {
    detail::refuse_shapes("it shows at most " + std::to_string(kMostClasses) + " classes", std::to_string(classes));
  }
  std::vector<double> counts(classes * classes);
  const std::vector<double> best = are_scores ? detail::values_of(amax(predicted, 1), kWho) : columns;  // NaN wins
  std::int64_t unscored = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (std::isnan(best[i])) {
      ++unscored;
    } else {
      ++counts[static_cast<std::size_t>((rows[i] * classes) + columns[i])];
    }
  }
  return Figure(std::make_shared<detail::Confusion>(std::move(counts), classes, options, unscored));
}

}  // namespace reel::plot
