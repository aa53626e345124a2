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

// `Size` is that of a square window that never meets the edge, or 0 for any.
template <int Size, class D, class T>
HWY_INLINE void max_pool_with(D d, const PoolRow<T> row) {
  const RebindToSigned<D> wide;
  constexpr auto kWidth = static_cast<std::int64_t>(MaxLanes(D()));
  const std::int64_t channels = row.channels;
  const std::int64_t height = Size != 0 ? Size : row.bottom - row.top;
  for (std::int64_t at = 0; at < row.across.output; ++at) {
    const std::int64_t left = Size != 0 ? at * row.across.stride : row.across.begin(at);
    const std::int64_t width = Size != 0 ? Size : row.across.end(at) - left;
    const std::int64_t corner = row.top * row.across.input + left;
    for (std::int64_t next = 0; next < channels; next += kWidth) {
      const std::int64_t channel = std::min(next, channels - kWidth);  // the last vector overlaps the one before
      auto best = LoadU(d, row.image + corner * channels + channel);
      auto best_cell = Set(wide, static_cast<std::int32_t>(corner));
#pragma GCC unroll 2
      for (std::int64_t y = 0; y < height; ++y) {
        for (std::int64_t x = y == 0 ? 1 : 0; x < width; ++x) {
          const std::int64_t cell = corner + y * row.across.input + x;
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

// Calls `body(tag)` with the widest vectors that the channels fill.
template <class T, std::size_t Most = kLanes<T>, class Body>
HWY_INLINE void with_lanes_for(std::int64_t channels,
                               const Body& body) {  // NOLINT(misc-no-recursion): another template
  if constexpr (Most > 1) {
    if (channels < static_cast<std::int64_t>(Most)) {
      with_lanes_for<T, (Most > 4 ? Most / 2 : 1)>(channels, body);
      return;
    }
  }
  body(CappedTag<T, Most>());
}

template <class T>
void max_pool(const PoolRow<T>& row) {
  const Window& across = row.across;
  const bool is_usual = row.bottom - row.top == 2 && across.size == 2 && across.padding == 0;
  with_lanes_for<T>(row.channels,
                    [&](auto d) REEL_LAMBDA { is_usual ? max_pool_with<2>(d, row) : max_pool_with<0>(d, row); });
}

// Each cell is written once, with the gradient if it held the maximum and otherwise with zero.
void max_pool_backward(const TiledPoolGradient<float>& given) {
  const TiledPoolGradient<float> pool = given;
  const std::int64_t channels = pool.channels;
  with_lanes_for<float>(channels, [&](auto d) REEL_LAMBDA {
    const RebindToSigned<decltype(d)> wide;
    constexpr auto kWidth = static_cast<std::int64_t>(MaxLanes(decltype(d)()));
    std::int64_t cell = 0;
    for (std::int64_t y = 0; y < pool.down.input; ++y) {
      const std::int64_t first = y / pool.down.size * pool.across.output * channels;
      for (std::int64_t at = first; at < first + pool.across.output * channels; at += channels) {
        for (const std::int64_t end = cell + pool.across.size; cell < end; ++cell) {
          const auto here = Set(wide, static_cast<std::int32_t>(cell));
          const auto write = [&](std::int64_t channel) REEL_LAMBDA {
            const auto won = RebindMask(d, Eq(LoadU(wide, pool.cells + at + channel), here));
            StoreU(IfThenElseZero(won, LoadU(d, pool.grad + at + channel)), d, pool.image + cell * channels + channel);
          };
          for (std::int64_t channel = 0; channel < channels - kWidth; channel += kWidth) write(channel);
          write(channels - kWidth);
        }
      }
    }
  });
}

void fill(Table& table) {
  table.float32.max_pool = max_pool<float>;
  table.float64.max_pool = max_pool<double>;
  table.float32.max_pool_backward = max_pool_backward;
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
