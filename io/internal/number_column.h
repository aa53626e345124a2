#pragma once

#include <reel/core/tensor.h>
#include <reel/io/internal/csv_cell.h>

#include <bit>
#include <cmath>
#include <limits>
#include <memory>

namespace reel::io {

/// Collects integers for as long as there is nothing else, and floats from then on.
class NumberColumn {
 public:
  NumberColumn() = default;
  /// The caller adds no more than this many. Memory is touched only as they come.
  explicit NumberColumn(std::size_t capacity);

  /// An empty column in the same memory from `row` on, for another thread to fill.
  NumberColumn part(std::size_t row) const;
  /// Appends such a part.
  void join(NumberColumn& later);

  void add(const Number& number) {
    if (all_whole_ && !number.is_whole) become_real();
    const bool is_long = number.real >= 0x1p53 || number.real <= -0x1p53;
    has_long_ |= is_long;
    has_fraction_ |= !number.is_whole && !is_long && !std::isnan(number.real);
    bits_[size_++] = all_whole_ ? number.whole : std::bit_cast<std::int64_t>(number.real);
  }
  void add_missing() { add(kMissing); }
  static constexpr Number kMissing = {.real = std::numeric_limits<double>::quiet_NaN()};

  /// Whether these may be integers that float64 has rounded, such as long identifiers with some missing.
  bool may_have_lost_digits() const { return !all_whole_ && has_long_ && !has_fraction_; }
  Tensor finish() const;

 private:
  void become_real();

  std::shared_ptr<std::int64_t[]> bits_;
  std::int64_t size_ = 0;
  bool all_whole_ = true;
  bool has_fraction_ = false;
  bool has_long_ = false;
};

}  // namespace reel::io
