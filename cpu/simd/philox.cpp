// The generator of core/internal/philox.h, with a block in each lane.
#include <reel/core/internal/philox.h>
#include <reel/cpu/simd/arrays.h>
#include <reel/cpu/simd/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/philox.cpp"
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/vectors-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

void philox(std::uint64_t seed, std::uint64_t draw, std::uint64_t first, std::int64_t count, std::uint64_t* words) {
#if HWY_TARGET == HWY_SCALAR
  for (std::int64_t i = 0; i < count; ++i) {
    const reel::detail::PhiloxBlock block = reel::detail::philox(seed, draw, first + i);
    words[2 * i] = std::uint64_t{block[1]} << 32 | block[0];
    words[2 * i + 1] = std::uint64_t{block[3]} << 32 | block[2];
  }
#else
  // Each of a counter's four words is the low half of a lane. No product reads the high halves.
  using Words = Vector<std::uint64_t>;
  const Tag<std::uint64_t> d;
  const Tag<std::uint32_t> halves;
  constexpr std::int64_t kWidth = kLanes<std::uint64_t>;
  constexpr int kChains = 2;  // so that one's products overlap the other's
  for (std::int64_t i = 0; i < count; i += kChains * kWidth) {
    Words counters[kChains][4];
#pragma GCC unroll 2
    for (int chain = 0; chain < kChains; ++chain) {
      counters[chain][0] = Add(Iota(d, 0), Set(d, first + i + chain * kWidth));
      counters[chain][1] = ShiftRight<32>(counters[chain][0]);
      counters[chain][2] = Set(d, draw);
      counters[chain][3] = Set(d, draw >> 32);
    }
#pragma GCC unroll 10
    for (std::uint64_t round = 0; round < 10; ++round) {
#pragma GCC unroll 2
      for (Words(&counter)[4] : counters) {
        const Words one = MulEven(BitCast(halves, counter[0]), Set(halves, 0xD2511F53));
        const Words two = MulEven(BitCast(halves, counter[2]), Set(halves, 0xCD9E8D57));
        counter[0] = Xor(ShiftRight<32>(two), Xor(counter[1], Set(d, seed + round * 0x9E3779B9)));
        counter[2] = Xor(ShiftRight<32>(one), Xor(counter[3], Set(d, (seed >> 32) + round * 0xBB67AE85)));
        counter[1] = two;
        counter[3] = one;
      }
    }
    const auto joined = [&](Words low, Words high)
                            REEL_LAMBDA { return Or(And(low, Set(d, 0xFFFFFFFF)), ShiftLeft<32>(high)); };
#pragma GCC unroll 2
    for (int chain = 0; chain < kChains; ++chain) {
      const Words(&counter)[4] = counters[chain];
      StoreInterleaved2(joined(counter[0], counter[1]), joined(counter[2], counter[3]), d,
                        words + 2 * (i + chain * kWidth));
    }
  }
#endif
}

void fill(ArrayRoutines& table) { table.philox = philox; }

}  // namespace
}  // namespace reel::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu::simd {
HWY_EXPORT(fill);
void add_philox(ArrayRoutines& table) { HWY_DYNAMIC_DISPATCH(fill)(table); }
}  // namespace reel::cpu::simd
#endif
