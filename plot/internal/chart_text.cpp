#include <reel/plot/internal/chart.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <utility>

namespace reel::plot::detail {
namespace {

constexpr int kWidestChart = 90;
constexpr int kNarrowestOfTwo = 38;
constexpr int kGap = 3;
constexpr int kUsualRows = 12;

// Draws one chart, in as many columns as the terminal has.
class TextChart {
 public:
  TextChart(const Chart& chart, const Terminal& terminal)
      : chart_(chart),
        terminal_(terminal),
        survey_(chart),
        y_(survey_.y_axis, survey_.y, 4, Scale::Ends::at_ticks),
        margin_(widest_label(y_) + 1),
        width_(std::max(terminal.columns - margin_ - 1, 2)),
        height_(rows_for(y_)),
        x_(chart.x, survey_.x, std::max(width_ / 8, 2), Scale::Ends::at_data),
        // Without colour, only letters can tell series apart.
        fine_(terminal.unicode && (terminal.color || chart.series.size() == 1)),
        cells_(height_, std::vector<std::string>(width_, " ")) {}

  std::vector<std::string> lines() {
    draw_bars();
    draw_marks();
    std::vector<std::string> lines;
    if (!chart_.title.empty()) lines.push_back(centered(chart_.title, kBold));
    append_legend(lines);
    if (!chart_.y.label.empty()) lines.push_back(shortened(chart_.y.label, terminal_.columns, terminal_.unicode));
    append_plot(lines);
    if (!chart_.x.label.empty()) lines.push_back(centered(chart_.x.label, kFaint));
    append_note(lines, survey_.note, terminal_);
    return lines;
  }

 private:
  static int widest_label(const Scale& scale) {
    int width = 0;
    for (const Tick& tick : scale.ticks()) width = std::max(width, width_of(tick.label));
    return width;
  }

  // Ticks are a whole number of rows apart. They lie in the middles of rows, but for bars at their tops.
  int rows_for(const Scale& scale) const {
    const int intervals = std::max(static_cast<int>(scale.ticks().size()) - 1, 1);
    return (intervals * std::max((kUsualRows + 1) / intervals, 1)) + (survey_.has_bars ? 0 : 1);
  }

  // The box of the axes in a grid of so many dots to a character.
  Box box_of(int across, int down) const {
    const double inset = survey_.has_bars ? 0 : 0.5;
    return {(inset * across) - 0.5, (inset * down) - 0.5, (width_ - (2 * inset)) * across,
            (height_ - (2 * inset)) * down};
  }

  const char* glyph(const char* unicode, const char* ascii) const { return terminal_.unicode ? unicode : ascii; }

  std::string colored(const std::string& text, std::size_t series) const {
    return styled(text, foreground(color_of(series), terminal_), terminal_);
  }

  std::string centered(const std::string& text, const char* style) const {
    const std::string fitted = styled(shortened(text, width_, terminal_.unicode), style, terminal_);
    return repeated(" ", margin_ + 1) + padded(fitted, width_, Align::center);
  }

  std::string letter_of(std::size_t series) const {
    const std::string_view letters = chart_.series[series]->kind == Series::Kind::bars ? "#=%:@" : "*o+x#@%&=~";
    return {letters[series % letters.size()]};
  }

  // The height in rows of a series's bar in each column. Of several, the tallest stands for all.
  std::vector<double> bar_heights(const Series& series) const {
    std::vector<double> heights(width_);
    const auto column_at = [&](double x) { return std::clamp(static_cast<int>(std::lround(x)), 0, width_); };
    for (const Box& bar : Trace(series, x_, y_, {0, 0, 1.0 * width_, 1.0 * height_}).bars) {
      const int first = std::min(column_at(bar.left), width_ - 1);
      for (int column = first; column < std::max(column_at(bar.right()), first + 1); ++column) {
        heights[column] = std::max(heights[column], height_ - bar.top);
      }
    }
    return heights;
  }

  // In each column, the shorter bars stand in front.
  void draw_bars() {
    constexpr std::array kEighths{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    std::vector<std::vector<std::pair<double, std::size_t>>> columns(width_);
    for (std::size_t series = 0; series < chart_.series.size(); ++series) {
      if (chart_.series[series]->kind != Series::Kind::bars) continue;
      const std::vector<double> heights = bar_heights(*chart_.series[series]);
      for (int column = 0; column < width_; ++column) {
        if (heights[column] > 0) columns[column].emplace_back(heights[column], series);
      }
    }
    for (int column = 0; column < width_; ++column) {
      std::ranges::sort(columns[column], std::greater());
      for (const auto& [height, series] : columns[column]) {
        const int eighths = std::max(static_cast<int>(std::lround(height * 8)), 1);
        for (int row = 0; row * 8 < eighths; ++row) {
          std::string& cell = cells_[height_ - 1 - row][column];
          const int filled = std::min(eighths - (row * 8), 8);
          if (cell != " " && filled < 4) continue;
          const std::string coarse = filled < 4 ? "." : letter_of(series);
          cell = colored(fine_ ? kEighths[cell == " " ? filled - 1 : 7] : coarse, series);
        }
      }
    }
  }

  // A Braille character has two by four dots.
  void draw_marks() {
    constexpr std::array<std::array<int, 2>, 4> kBits{{{0x01, 0x08}, {0x02, 0x10}, {0x04, 0x20}, {0x40, 0x80}}};
    const int across = fine_ ? 2 : 1;
    const int down = fine_ ? 4 : 1;
    Canvas canvas(width_ * across, height_ * down);
    for (int series = 0; series < std::ssize(chart_.series); ++series) {
      canvas.draw(Trace(*chart_.series[series], x_, y_, box_of(across, down)), series);
    }
    for (int row = 0; row < height_; ++row) {
      for (int column = 0; column < width_; ++column) {
        int series = -1;
        int bits = 0;
        for (int dot = 0; dot < across * down; ++dot) {
          const int owner = canvas.at((column * across) + (dot % across), (row * down) + (dot / across)).series;
          if (owner >= 0) bits |= kBits[dot / across][dot % across];
          series = std::max(series, owner);
        }
        if (series < 0) continue;
        const std::string braille{'\xe2', static_cast<char>(0xA0 | (bits >> 6)), static_cast<char>(0x80 | (bits & 63))};
        cells_[row][column] = colored(fine_ ? braille : letter_of(series), series);
      }
    }
  }

  void append_legend(std::vector<std::string>& lines) const {
    constexpr std::array kSwatches{"━", "●", "█"};
    const std::string indent = repeated(" ", margin_ + 1);
    std::string line;
    const auto add = [&](const std::string& entry) {
      if (!line.empty() && width_of(line + entry) > width_) lines.push_back(indent + std::exchange(line, ""));
      line += entry + "  ";
    };
    for (const std::size_t index : survey_.legend) {
      const Series& series = *chart_.series[index];
      add(colored(fine_ ? kSwatches[static_cast<int>(series.kind)] : letter_of(index), index) + ' ' +
          shortened(series.name, width_ - 2, terminal_.unicode));
    }
    if (!survey_.legend_end.empty()) add(survey_.legend_end);
    if (!line.empty()) lines.push_back(indent + line);
  }

  void append_plot(std::vector<std::string>& lines) const {
    const Box box = box_of(1, 1);
    std::vector<std::string> labels(height_ + 1);  // the last is beside the x axis
    for (const auto& [share, label] : y_.ticks()) {
      labels[std::clamp<int>(std::floor(box.bottom() - (share * box.height) + 0.501), 0, height_)] = label;
    }
    const auto edge = [&](int row, const std::string& rule) {
      return styled(padded(labels[row], margin_ - 1, Align::right) + ' ' + rule, kFaint, terminal_);
    };
    for (int row = 0; row < height_; ++row) {
      std::string& line = lines.emplace_back(edge(row, labels[row].empty() ? glyph("│", "|") : glyph("┤", "+")));
      for (const std::string& cell : cells_[row]) line += cell;
    }

    std::vector<const char*> rule(width_, glyph("─", "-"));
    std::string numbers;
    for (const auto& [share, label] : x_.ticks()) {
      const int column = std::clamp(static_cast<int>(std::lround(box.left + (share * box.width))), 0, width_ - 1);
      const int size = width_of(label);
      const int start = std::min(margin_ + 1 + column - (size / 2), margin_ + 1 + width_ - size);
      if (start < width_of(numbers) + (numbers.empty() ? 0 : 1)) continue;
      numbers = padded(numbers, start).append(label);
      rule[column] = glyph("┬", "+");
    }
    std::string axis = glyph("└", "+");
    for (const char* part : rule) axis += part;
    lines.push_back(edge(height_, axis));
    lines.push_back(styled(numbers, kFaint, terminal_));
  }

  const Chart& chart_;
  Terminal terminal_;
  Survey survey_;
  Scale y_;
  int margin_;
  int width_;
  int height_;
  Scale x_;
  bool fine_;
  std::vector<std::vector<std::string>> cells_;
};

}  // namespace

std::vector<std::string> Charts::lines(const Terminal& terminal) const {
  const std::size_t across = charts.size() > 1 && terminal.columns >= (2 * kNarrowestOfTwo) + kGap ? 2 : 1;
  Terminal panel = terminal;
  panel.columns = std::min(across == 2 ? (terminal.columns - kGap) / 2 : terminal.columns, kWidestChart);
  std::vector<std::string> lines;
  append_title(lines, title, terminal);
  for (std::size_t first = 0; first < charts.size(); first += across) {
    std::vector<std::vector<std::string>> blocks;
    for (std::size_t i = first; i < std::min(first + across, charts.size()); ++i) {
      blocks.push_back(TextChart(charts[i], panel).lines());
    }
    if (first > 0) lines.emplace_back();
    append_row(lines, blocks, panel.columns, kGap);
  }
  return lines;
}

}  // namespace reel::plot::detail
