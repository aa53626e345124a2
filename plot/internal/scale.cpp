#include <reel/plot/internal/scale.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>

namespace reel::plot::detail {
namespace {

constexpr double kLargest = std::numeric_limits<double>::max();
constexpr double kSlack = 1e-6;  // of a step, for rounding

double finite(double value) { return std::clamp(value, -kLargest, kLargest); }

// 1, 2 or 5 times a power of ten, which cuts the span into about so many intervals.
double round_step(double min, double max, int intervals) {
  const double rough = finite(((max / 2) - (min / 2)) / intervals * 2);
  const double power = std::pow(10.0, std::floor(std::log10(rough)));
  const double ratio = rough / power;
  return power * (ratio < 1.3 ? 1 : (ratio < 2.8 ? 2 : (ratio < 6.5 ? 5 : 10)));
}

int exponent_of(double value) { return static_cast<int>(std::floor(std::log10(std::abs(value)) + kSlack)); }

// With the digits that tell it from a neighbour `step` away. Ticks of the same `size` get the same notation.
std::string tick_label(double value, double step, double size) {
  const bool fixed = size >= 1e-3 && size < 1e6;
  if (value == 0 && !fixed) return "0";
  const int decimals = std::max(fixed ? -exponent_of(step) : exponent_of(value) - exponent_of(step), 0);
  std::array<char, 64> digits{};
  std::string text(digits.data(),
                   std::to_chars(digits.data(), digits.data() + digits.size(), value,
                                 fixed ? std::chars_format::fixed : std::chars_format::scientific, decimals)
                       .ptr);
  if (const std::size_t e = text.find('e'); e != std::string::npos) {
    text = text.substr(0, text.find_last_not_of("0.", e - 1) + 1) + 'e' + std::to_string(std::stoi(text.substr(e + 1)));
  }
  return text;
}

}  // namespace

void Extent::include(double value) {
  min = std::min(min, value);
  max = std::max(max, value);
  whole = whole && value == std::floor(value);
}

Extent Extent::within(const Range& range) const {
  Extent result{range.min.value_or(min), range.max.value_or(max), whole};
  if (result.empty() && range.min) result.max = result.min;
  if (result.empty() && range.max) result.min = result.max;
  return result;
}

bool Extent::has_room() const { return max - min > std::max({std::abs(min), std::abs(max), 1e-288}) * 1e-12; }

Scale::Scale(const Axis& axis, const Extent& data, int intervals, Ends ends) : log_(axis.log) {
  Extent span = data.within(axis.range);
  if (span.empty()) span = log_ ? Extent{1, 10} : Extent{0, 1};
  if (log_) span = {std::log10(span.min), std::log10(span.max)};
  if (!span.has_room()) {
    const double size = std::abs(span.min);
    const double margin = log_ || size < 1e-288 || (span.whole && size < 1e3) ? 0.5 : size / 10;
    const bool both_given = axis.range.min && axis.range.max;
    if (both_given || !axis.range.min) span.min = finite(span.min - margin);
    if (both_given || !axis.range.max) span.max = finite(span.max + margin);
  }

  const bool by_decades = log_ && span.max - span.min >= 1;
  double step = round_step(span.min, span.max, intervals);
  if (by_decades || (!log_ && span.whole)) step = std::max(step, 1.0);
  Extent widened = span;
  if (ends == Ends::at_ticks && !log_) {
    widened = {std::floor((span.min / step) + kSlack) * step, std::ceil((span.max / step) - kSlack) * step};
  } else if (ends != Ends::at_data) {
    const double margin = ((span.max / 2) - (span.min / 2)) * 0.06;
    widened = {span.min - margin, span.max + margin};
  }
  min_ = axis.range.min ? span.min : finite(widened.min);
  max_ = axis.range.max ? span.max : finite(widened.max);

  if (by_decades) {
    add_log_ticks(step, intervals);
  } else if (log_) {
    const Extent values{std::pow(10.0, min_), finite(std::pow(10.0, max_))};
    if (values.has_room()) add_even_ticks(values.min, values.max, round_step(values.min, values.max, intervals));
  } else {
    add_even_ticks(min_, max_, step);
  }
}

double Scale::share(double value) const { return share_between(log_ ? std::log10(value) : value, min_, max_); }

void Scale::add_even_ticks(double min, double max, double step) {
  const auto first = static_cast<std::int64_t>(std::ceil((min / step) - kSlack));
  const auto last = static_cast<std::int64_t>(std::floor((max / step) + kSlack));
  const double size = static_cast<double>(std::max(-first, last)) * step;
  for (std::int64_t i = first; i <= last; ++i) {
    const double value = finite(static_cast<double>(i) * step);
    ticks_.push_back({std::clamp(share(value), 0.0, 1.0), tick_label(value, step, size)});
  }
}

void Scale::add_log_ticks(double decades_per_tick, int intervals) {
  const auto stride = static_cast<int>(decades_per_tick);
  const bool between_decades = max_ - min_ < std::max(intervals / 2.0, 2.0);
  for (int decade = static_cast<int>(std::floor(min_ / stride)) * stride; decade <= max_ + kSlack; decade += stride) {
    const double power = std::pow(10.0, decade);
    for (const int multiple : {1, 2, 5}) {
      const double value = multiple * power;
      const double place = share(value);
      if (place < -kSlack || place > 1 + kSlack || (multiple > 1 && !between_decades)) continue;
      ticks_.push_back({std::clamp(place, 0.0, 1.0), tick_label(value, power, value)});
    }
  }
}

}  // namespace reel::plot::detail
