// Max pooling, with the channels in the lanes.
#include <reel/cpu/simd/routines.h>
#include <reel/cpu/simd/targets.h>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/pooling.cpp"
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/vectors-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

template <class T, std::size_t Most>
void max_pool(const PoolRow<T>& pool) {  // NOLINT(misc-no-recursion): each step is another instantiation
  const CappedTag<T, Most> d;
  const RebindToSigned<decltype(d)> wide;
  constexpr auto kWidth = static_cast<std::int64_t>(MaxLanes(d));
  const std::int64_t channels = pool.channels;
  if constexpr (kWidth > 1) {
    if (channels < kWidth) {
      max_pool<T, (kWidth > 4 ? kWidth / 2 : 1)>(pool);
      return;
    }
  }
  const PoolRow<T> row = pool;  // a local copy, which the stores below cannot alias
  for (std::int64_t at = 0; at < row.across.output; ++at) {
    const std::int64_t left = row.across.begin(at);
    const std::int64_t width = row.across.end(at) - left;
    const std::int64_t corner = row.top * row.across.input + left;
    for (std::int64_t next = 0; next < channels; next += kWidth) {
      const std::int64_t channel = std::min(next, channels - kWidth);  // the last vector overlaps the one before
      auto best = LoadU(d, row.image + corner * channels + channel);
      auto best_cell = Set(wide, static_cast<std::int32_t>(corner));
      for (std::int64_t y = row.top, first = corner; y < row.bottom; ++y, first += row.across.input) {
        for (std::int64_t cell = first + (y == row.top ? 1 : 0); cell < first + width; ++cell) {
          const auto value = LoadU(d, row.image + cell * channels + channel);
          const auto wins = Or(Gt(value, best), IsNaN(value));
          best = IfThenElse(wins, value, best);
          best_cell = IfThenElse(RebindMask(wide, wins), Set(wide, static_cast<std::int32_t>(cell)), best_cell);
        }
      }
      StoreU(best, d, row.maxima + at * channels + channel);
      if constexpr (sizeof(T) == sizeof(std::int32_t)) {
        StoreU(best_cell, wide, row.cells + at * channels + channel);
      } else {
        std::int64_t cells[kWidth];
        StoreU(best_cell, wide, cells);
        for (std::int64_t i = 0; i < kWidth; ++i)
          row.cells[at * channels + channel + i] = static_cast<std::int32_t>(cells[i]);
      }
    }
  }
}

void fill(Table& table) {
  table.float32.max_pool = max_pool<float, kLanes<float>>;
  table.float64.max_pool = max_pool<double, kLanes<double>>;
}

}  // namespace
}  // namespace reel::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu::simd {
HWY_EXPORT(fill);
void add_pooling(Table& table) { HWY_DYNAMIC_DISPATCH(fill)(table); }
}  // namespace reel::cpu::simd
#endif
