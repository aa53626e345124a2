#include <reel/io/internal/number_column.h>

#include <reel/core/ops/creation.h>
#include <reel/io/internal/bulk.h>

#include <cstring>
#include <span>

namespace reel::io {

NumberColumn::NumberColumn(std::size_t capacity) : bits_(std::make_unique_for_overwrite<std::int64_t[]>(capacity)) {
  prefer_huge_pages(bits_.get(), capacity * sizeof(std::int64_t));
}

NumberColumn NumberColumn::part(std::size_t row) const {
  NumberColumn result;
  result.bits_ = {bits_, bits_.get() + row};
  return result;
}

void NumberColumn::join(NumberColumn& later) {
  if (all_whole_ != later.all_whole_) (all_whole_ ? *this : later).become_real();
  // Empty lines have left a gap, if anything has.
  if (std::int64_t* end = bits_.get() + size_; end != later.bits_.get()) {
    std::memmove(end, later.bits_.get(), later.size_ * sizeof(std::int64_t));
  }
  size_ += later.size_;
  has_fraction_ |= later.has_fraction_;
  has_long_ |= later.has_long_;
}

void NumberColumn::become_real() {
  for (std::int64_t& bits : std::span(bits_.get(), size_))
    bits = std::bit_cast<std::int64_t>(static_cast<double>(bits));
  all_whole_ = false;
}

Tensor NumberColumn::finish() const {
  return from_blob(bits_.get(), {size_}, all_whole_ && size_ > 0 ? int64 : float64, {.release = [kept = bits_] {}});
}

}  // namespace reel::io
