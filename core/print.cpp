// Tensors as text, in the manner of NumPy.
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/recording.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ostream>

namespace reel {
namespace {

constexpr std::int64_t kPrintedWhole = 400;  // elements
constexpr std::int64_t kMostRows = 40;
constexpr std::size_t kLineWidth = 100;

// How many positions to show at the start and at the end of an axis.
struct Edges {
  std::int64_t head;
  std::int64_t tail;
};

std::vector<Edges> choose_edges(const Tensor& x) {
  std::vector<Edges> edges;
  for (const Dim size : x.shape()) edges.push_back({size, 0});
  if (x.ndim() == 0 || (x.numel() <= kPrintedWhole && x.numel() / x.size(-1) <= kMostRows)) return edges;
  // Inner axes get three positions at each end, and outer ones whatever still fits on a screen.
  std::int64_t rows = 1;
  for (int axis = x.ndim() - 1; axis >= 0; --axis) {
    const std::int64_t room = std::clamp<std::int64_t>(kMostRows * 3 / 4 / rows, 1, 6);
    if (x.size(axis) > room) edges[axis] = {std::max<std::int64_t>(room / 2, 1), room / 2};
    if (axis != x.ndim() - 1) rows *= edges[axis].head + edges[axis].tail + (x.size(axis) > room && room > 1 ? 1 : 0);
  }
  return edges;
}

std::vector<std::string> format_reals(const std::vector<double>& values) {
  double largest = 0;
  double smallest = HUGE_VAL;
  bool whole = true;
  for (const double value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    largest = std::max(largest, std::abs(value));
    smallest = std::min(smallest, std::abs(value));
    whole &= value == std::floor(value);
  }
  const bool scientific = largest >= 1e8 || (!whole && (smallest < 1e-4 && largest < 1e-2));
  const int decimals = whole && !scientific ? 0 : 4;
  std::vector<std::string> cells;
  for (const double value : values) {
    std::array<char, 32> digits{};
    // A value that fixed notation would show as zero gets an exponent of its own.
    const bool vanishes = !scientific && value != 0 && std::abs(value) < 5e-5;
    const auto style = scientific || vanishes ? std::chars_format::scientific : std::chars_format::fixed;
    std::string cell(digits.data(),
                     std::to_chars(digits.begin(), digits.end(), value, style, vanishes ? 1 : decimals).ptr);
    if (decimals == 0 && std::isfinite(value)) cell += '.';
    cells.push_back(std::isnan(value) ? "nan" : cell);
  }
  return cells;
}

std::vector<std::string> format_cells(const Tensor& x) {
  if (is_floating(x.dtype())) return format_reals(x.to_vector<double>());
  std::vector<std::string> cells;
  for (const std::int64_t value : x.to_vector<std::int64_t>()) {
    cells.push_back(x.dtype() != bool_ ? std::to_string(value) : std::string(value != 0 ? "true" : "false"));
  }
  return cells;
}

std::size_t column(const std::string& text) { return text.size() - (text.rfind('\n') + 1); }

class Printer {
 public:
  explicit Printer(const Tensor& x) : shape_(x.shape()), edges_(choose_edges(x)) {
    const NoGrad no_grad;
    Tensor shown = x;
    for (int axis = 0; axis < x.ndim(); ++axis) {
      const auto [head, tail] = edges_[axis];
      if (is_cut(axis)) shown = cat({shown.narrow(axis, 0, head), shown.narrow(axis, x.size(axis) - tail, tail)}, axis);
    }
    cells_ = format_cells(shown);
    for (const std::string& cell : cells_) width_ = std::max(width_, cell.size());
  }

  void write(std::string& text, int axis = 0) {  // NOLINT(misc-no-recursion): as deep as the rank
    if (axis == shape_.size()) {
      const std::string& cell = cells_[next_++];
      text += std::string(width_ - cell.size(), ' ') + cell;
      return;
    }
    text += '[';
    const auto [head, tail] = edges_[axis];
    for (std::int64_t i = 0; i < head + tail; ++i) {
      if (i > 0) separate(text, axis);
      write(text, axis + 1);
      if (i + 1 != head || !is_cut(axis)) continue;
      if (tail > 0 || column(text) > kLineWidth - 10) {
        separate(text, axis);
      } else {
        text += ", ";
      }
      text += "...";
    }
    text += ']';
  }

 private:
  bool is_cut(int axis) const { return edges_[axis].head + edges_[axis].tail < shape_[axis]; }

  void separate(std::string& text, int axis) const {
    if (axis == shape_.size() - 1 && column(text) + width_ + 4 <= kLineWidth) {
      text += ", ";
    } else {
      text += (axis < shape_.size() - 2 ? ",\n\n" : ",\n") + std::string(text.find('[') + axis + 1, ' ');
    }
  }

  Shape shape_;
  std::vector<Edges> edges_;
  std::vector<std::string> cells_;
  std::size_t width_ = 0;
  std::size_t next_ = 0;
};

}  // namespace

std::string to_string(const Tensor& tensor, SourceLine where) {
  if (!tensor.defined()) return "tensor(undefined)";
  if (detail::Recording* recording = detail::thread_state.recording; recording != nullptr && !tensor.device().is_meta())
    recording->reads(tensor, detail::Recording::Access::values, where);
  std::string text = "tensor(";
  if (tensor.device().is_meta()) {
    text += "...";
  } else if (tensor.numel() == 0) {
    text += "[]";
  } else {
    Printer(tensor).write(text);
  }
  const std::string shape = message("shape=", tensor.shape());
  if (tensor.ndim() > 0) text += (column(text) + shape.size() > kLineWidth - 16 ? ",\n       " : ", ") + shape;
  if (tensor.dtype() != float32) text += message(", dtype=", tensor.dtype());
  if (!tensor.device().is_cpu()) text += message(", device=", tensor.device());
  if (tensor.requires_grad()) text += ", requires_grad";
  return text + ")";
}

std::ostream& operator<<(detail::StreamAt out, const Tensor& tensor) {
  return *out.stream << to_string(tensor, out.where);
}

}  // namespace reel
