// Plots for the terminal, a notebook or an SVG file.
//
//   std::cout << plot::curves(history);
//   (plot::scatter(x, y) + plot::line(x, model.predict(x))).save("fit.svg");
#pragma once

#include <reel/core/ops/creation.h>
#include <reel/core/std_handles.h>
#include <reel/core/tensor.h>
#include <reel/core/terminal.h>
#include <reel/nn/history.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

namespace reel::plot {
namespace detail {
class Drawing;
}  // namespace detail

/// A finished plot. It holds a copy of its data, and is cheap to copy.
class Figure {
 public:
  explicit Figure(std::shared_ptr<const detail::Drawing> drawing);
  Figure(const Figure& other);
  Figure& operator=(const Figure& other);
  ~Figure();

  /// Draws it on standard output; in a notebook, as a picture.
  void show() const;
  /// Writes an SVG file, atomically.
  void save(const std::string& path) const;

  /// What `save` writes.
  std::string svg() const;
  /// Lines that fit the terminal; by default, 80 columns of ASCII.
  std::string text(const Terminal& terminal = {}) const;

  /// Lines, points and histograms on one pair of axes. Where both set an option, the left one's holds.
  Figure operator+(const Figure& other) const;

 private:
  std::shared_ptr<const detail::Drawing> drawing_;
};

/// On std::cout this is `show`. Any other stream gets `text()`.
std::ostream& operator<<(std::ostream& out, const Figure& figure);

/// Numbers to plot: a tensor of any dtype and on any device, a vector, or a list in braces.
class Values {
 public:
  /// No bool, or g++ 12 would take `{.log_y = true}` for a list.
  struct Number {
    template <class T>
      requires(std::is_arithmetic_v<T> && !std::same_as<T, bool>)
    Number(T number) : value(static_cast<double>(number)) {}

    double value;
  };

  Values(const Tensor& values) : tensor_(values) {}
  Values(std::initializer_list<Number> values);
  template <class T, class Wide = double>
    requires std::is_arithmetic_v<T>
  Values(const std::vector<T>& values) : tensor_(reel::tensor(std::vector<Wide>(values.begin(), values.end()))) {}
  /// Such as each step's loss. They are stacked.
  template <std::same_as<Tensor> T>
  Values(const std::vector<T>& values) : tensor_(stacked(values)) {}

  /// The numbers.
  const Tensor& tensor() const { return tensor_; }

 private:
  static Tensor stacked(const std::vector<Tensor>& values);

  Tensor tensor_;
};

/// A text for each item: strings, or the numbers in a tensor.
class Labels {
 public:
  Labels();
  Labels(std::vector<std::string> texts);
  Labels(std::initializer_list<std::string> texts);
  Labels(const Tensor& numbers);
  Labels(const Labels& other);
  Labels& operator=(const Labels& other);
  ~Labels();

  /// The texts, in order.
  const std::vector<std::string>& texts() const { return texts_; }

 private:
  std::vector<std::string> texts_;
};

/// The ends of an axis. One that is left out follows the data.
struct Range {
  std::optional<double> min = std::nullopt;
  std::optional<double> max = std::nullopt;
};

/// Options of `line` and `scatter`.
struct ChartOptions {
  reel::detail::ByName by_name = {};
  std::string title = {};
  std::string x_label = {};
  std::string y_label = {};
  /// For the legend: one for each column of y, or for each class from 0.
  Labels names = {};
  Range x_range = {};
  Range y_range = {};
  bool log_x = false;
  bool log_y = false;
};

/// A line through [N] values, or one for each column of [N, K]. Without `x`, they stand at 0, 1, 2 and so on.
/// NaN and infinities leave gaps, and are counted in a note.
Figure line(const Values& y, const ChartOptions& options = {});
Figure line(const Values& x, const Values& y, const ChartOptions& options);
/// A template only so that it yields where g++ 12 would take `{.y_range = {0, 1}}` for values too.
template <class = void>
Figure line(const Values& x, const Values& y) {
  return line(x, y, {});
}

/// Points, with a colour for each column of `y`, or for each of the whole numbers in `classes`.
Figure scatter(const Values& x, const Values& y, const ChartOptions& options = {});
Figure scatter(const Values& x, const Values& y, const Values& classes, const ChartOptions& options);
template <class = void>
Figure scatter(const Values& x, const Values& y, const Values& classes) {
  return scatter(x, y, classes, {});
}

/// Options of `histogram`.
struct HistogramOptions {
  std::string title = {};
  std::string x_label = {};
  std::string name = {};  ///< For the legend.
  /// 0 chooses by the number of values, and gives each of up to 100 whole numbers a bin of its own.
  std::int64_t bins = 0;
  Range range = {};
  bool log_y = false;
};

/// Counts of values, of any shape, in bins of equal width. A bin holds its left edge, and the last one both.
Figure histogram(const Values& values, const HistogramOptions& options = {});

/// Options of `curves`.
struct CurveOptions {
  std::string title = {};
  /// Such as {"loss"}; all if empty.
  Labels figures = {};
  bool log_y = false;
};

/// A chart for each figure that `fit` logged, with its validation twin on the same axes.
Figure curves(const nn::History& history, const CurveOptions& options = {});

/// Options of `images` and `image`.
struct ImageOptions {
  std::string title = {};
  Labels labels = {};        ///< One under each picture.
  std::int64_t columns = 0;  ///< At most; 0 chooses.
  std::int64_t limit = 64;   ///< Further pictures are counted in a note.
  /// The values of black and white. By default 0 and 255 for uint8, and otherwise 0 and 1, or the least and greatest
  /// if any lies outside those.
  Range range = {};
};

/// A grid of pictures: [N, H, W], or [N, C, H, W] with 1 to 4 channels.
Figure images(const Tensor& pictures, const ImageOptions& options = {});
/// One picture, or any matrix: [H, W] or [C, H, W].
Figure image(const Tensor& picture, const ImageOptions& options = {});

/// Options of `confusion_matrix`.
struct ConfusionOptions {
  std::string title = {};
  Labels names = {};       ///< Of the classes, from 0.
  bool normalize = false;  ///< Gives percentages of each true class instead of counts.
};

/// From counts [true class, predicted class], such as nn::ConfusionMatrix's.
Figure confusion_matrix(const Tensor& counts, const ConfusionOptions& options = {});
/// From true and predicted classes, each as [N] numbers or as [N, classes] scores.
Figure confusion_matrix(const Tensor& truth, const Tensor& predicted, const ConfusionOptions& options = {});

}  // namespace reel::plot
