#include <reel/core/error.h>
#include <reel/plot/internal/drawing.h>
#include <reel/plot/internal/scale.h>
#include <reel/plot/internal/svg.h>
#include <reel/plot/plot.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>

namespace reel::plot {
namespace detail {
namespace {

constexpr Rgb kNotFinite{255, 0, 255};
constexpr int kLabelLines = 2;

int divided_up(int count, int by) { return (count + by - 1) / by; }

class ImageGrid : public Drawing {
 public:
  std::string svg() const override {
    constexpr double kGap = 8;
    constexpr double kWidest = 760;
    const int across = std::clamp(columns > 0 ? columns : (count() <= 10 ? count() : 8), 1, std::max(count(), 1));
    const Point size = tile_size(std::clamp((kWidest / across) - kGap, 32.0, count() == 1 ? 420.0 : 140.0));
    const double pitch = std::max(size.x, labels.empty() ? 0.0 : 64.0) + kGap;
    const double width = std::max((across * pitch) + kGap, std::min(text_width(title + note, 15) + 16, kWidest));
    Svg svg;
    double top = svg.title(title, width) + 2;
    double bottom = top;
    for (int i = 0; i < count(); ++i) {
      if (i % across == 0) top = bottom;
      const double middle = ((width - (across * pitch)) / 2) + (((i % across) + 0.5) * pitch);
      const Picture& picture = pictures[i];
      // Twice the pixels are enough for a sharp screen.
      svg.image({std::round(middle - (size.x / 2)), top, size.x, size.y},
                picture.resized(std::min<int>(picture.width, 2 * size.x), std::min<int>(picture.height, 2 * size.y)));
      double below = top + size.y;
      for (const std::string& line : label_lines(i, static_cast<int>(pitch / text_width("0", 11)), true)) {
        svg.text({middle, below + 10}, line, pitch, {.size = 11});
        below += 15;
      }
      bottom = std::max(bottom, below + kGap);
    }
    return svg.finished(width, svg.note(note, kGap, bottom, width - (2 * kGap)) + 2);
  }

  std::vector<std::string> lines(const Terminal& terminal) const override {
    constexpr int kGap = 2;
    constexpr int kScreenful = 32;
    const auto across_for = [&](int width) {
      return std::clamp((terminal.columns + kGap) / (width + kGap), 1, columns > 0 ? columns : 1 << 20);
    };
    // A pixel is a column wide and half a row high. Pictures shrink towards a screenful, but stay legible.
    Point size = tile_size(std::min(terminal.columns, count() == 1 ? 56 : 32));
    const auto rows = [&] { return divided_up(count(), across_for(size.x)) * (divided_up(size.y, 2) + 2); };
    while (rows() > kScreenful && std::max(size.x, size.y) >= 24) size = tile_size(std::max(size.x, size.y) / 2);
    const int width = std::max<int>(size.x, labels.empty() ? 0 : std::min(terminal.columns, 8));
    const int across = across_for(width);

    std::vector<std::string> lines;
    append_title(lines, title, terminal);
    for (int first = 0; first < count(); first += across) {
      std::vector<std::vector<std::string>> blocks;
      for (int i = first; i < std::min(first + across, count()); ++i) {
        std::vector<std::string>& block = blocks.emplace_back(pictures[i].resized(size.x, size.y).lines(terminal));
        for (const std::string& line : label_lines(i, width, terminal.unicode)) block.push_back(line);
        for (std::string& line : block) line = padded(line, width, Align::center);
      }
      if (first > 0) lines.emplace_back();
      append_row(lines, blocks, width, kGap);
    }
    append_note(lines, note, terminal);
    return lines;
  }

  std::string title;
  std::vector<Picture> pictures;
  std::vector<std::string> labels;
  int columns = 0;
  std::string note;

 private:
  int count() const { return static_cast<int>(pictures.size()); }

  // A picture's size within a square. It grows only by a whole factor, so that its pixels stay alike.
  Point tile_size(double side) const {
    if (pictures.empty()) return {1, 1};
    const Picture& picture = pictures.front();
    double factor = side / std::max(picture.width, picture.height);
    if (factor > 1) factor = std::floor(factor);
    return {std::max(std::round(picture.width * factor), 1.0), std::max(std::round(picture.height * factor), 1.0)};
  }

  std::vector<std::string> label_lines(int index, int room, bool unicode) const {
    if (labels.empty()) return {};
    std::vector<std::string> lines = wrapped(labels[index], room, unicode);
    if (lines.size() > kLabelLines) {
      lines[kLabelLines - 1] = shortened(lines[kLabelLines - 1] + ' ' + lines[kLabelLines], room, unicode);
      lines.resize(kLabelLines);
    }
    return lines;
  }
};

// The values of black and white.
Extent levels_of(const std::vector<double>& values, DType dtype, const Range& range) {
  Extent data;
  for (const double value : values) {
    if (std::isfinite(value)) data.include(value);
  }
  if (dtype == uint8) data = {0, 255};
  if (data.empty() || (data.min >= 0 && data.max <= 1)) data = {0, 1};
  return data.within(range);
}

// From planes of grey or of red, green and blue, and perhaps one of opacity, by which it is laid over white.
Picture picture_of(const double* planes, int channels, int width, int height, const Extent& levels) {
  Picture picture(width, height);
  const std::size_t size = picture.pixels.size();
  for (std::size_t i = 0; i < size; ++i) {
    std::array<double, 4> shares{};
    bool is_finite = true;
    for (int channel = 0; channel < channels; ++channel) {
      const double value = planes[(channel * size) + i];
      is_finite = is_finite && std::isfinite(value);
      const double share = share_between(value, levels.min, levels.max);
      shares[channel] = std::isnan(share) ? 0.5 : std::clamp(share, 0.0, 1.0);
    }
    const auto level = [&](int channel) {
      return static_cast<std::uint8_t>(std::lround(255 * shares[channels < 3 ? 0 : channel]));
    };
    const double opacity = channels % 2 == 0 ? shares[channels - 1] : 1;
    picture.pixels[i] = is_finite ? mixed(kWhite, {level(0), level(1), level(2)}, opacity) : kNotFinite;
  }
  return picture;
}

// Of [N, C, H, W].
Figure grid_of(const Tensor& batch, const ImageOptions& options, const std::string& who) {
  if (options.columns < 0 || options.limit < 1) {
    throw ValueError(who + ": columns must be at least 0 and limit at least 1, but they are " +
                     std::to_string(options.columns) + " and " + std::to_string(options.limit));
  }
  check_range(options.range, false, who + ": range");
  check_labels(options.labels, batch.size(0), who + ": labels");
  const std::int64_t shown = batch.numel() == 0 ? 0 : std::min(batch.size(0), options.limit);
  const std::vector<double> values = values_of(batch.narrow(0, 0, shown), who);
  const Extent levels = levels_of(values, batch.dtype(), options.range);

  auto grid = std::make_shared<ImageGrid>();
  grid->title = options.title;
  grid->columns = static_cast<int>(std::min(options.columns, shown));
  for (std::int64_t i = 0; i < shown; ++i) {
    grid->pictures.push_back(
        picture_of(&values[i * (values.size() / shown)], batch.size(1), batch.size(3), batch.size(2), levels));
    if (!options.labels.texts().empty()) grid->labels.push_back(options.labels.texts()[i]);
  }
  const std::int64_t not_finite = std::ranges::count_if(values, [](double value) { return !std::isfinite(value); });
  if (shown == 0) grid->note = "No pictures";
  if (shown > 0 && shown < batch.size(0)) {
    grid->note = "The first " + std::to_string(shown) + " of " + counted(batch.size(0), "picture");
  }
  if (not_finite > 0)
    grid->note += (grid->note.empty() ? "" : "; ") + counted(not_finite, "value") + " NaN or infinite";
  return Figure(grid);
}

bool has_channels(const Tensor& x, int axis) { return x.size(axis) >= 1 && x.size(axis) <= 4; }

}  // namespace
}  // namespace detail

Figure images(const Tensor& pictures, const ImageOptions& options) {
  if (pictures.ndim() == 3) return detail::grid_of(pictures.unsqueeze(1), options, "plot::images");
  if (pictures.ndim() == 4 && detail::has_channels(pictures, 1))
    return detail::grid_of(pictures, options, "plot::images");
  throw ShapeError("plot::images: the pictures must be [N, H, W] or [N, C, H, W] with 1 to 4 channels, but are " +
                   to_string(pictures.shape()) +
                   (pictures.ndim() == 4 ? "; with channels last, use permute({0, 3, 1, 2})" : ""));
}

Figure image(const Tensor& picture, const ImageOptions& options) {
  const Tensor planes = picture.ndim() == 2 ? picture.unsqueeze(0) : picture;
  if (planes.ndim() == 3 && detail::has_channels(planes, 0))
    return detail::grid_of(planes.unsqueeze(0), options, "plot::image");
  throw ShapeError("plot::image: the picture must be [H, W] or [C, H, W] with 1 to 4 channels, but is " +
                   to_string(picture.shape()) +
                   (picture.ndim() == 3 ? "; with channels last, use permute({2, 0, 1})" : "") +
                   (picture.ndim() > 2 ? "; for a batch, use plot::images" : ""));
}

}  // namespace reel::plot
