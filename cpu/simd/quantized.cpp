// Packed weights, decoded in registers. core/internal/blocks.h has the layouts.
#include <reel/core/internal/blocks.h>
#include <reel/core/internal/half.h>
#include <reel/cpu/simd/routines.h>
#include <reel/cpu/simd/targets.h>

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/quantized.cpp"
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/vectors-inl.h>

namespace reel::cpu::simd {
/// The value of every float16. A scale then costs one load, and none of the vector units' time.
const float* float16_values();
}  // namespace reel::cpu::simd

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

using Floats = Vector<float>;
using Integers = Vector<std::int32_t>;

constexpr int kWidth = kLanes<float>;
constexpr int kGroup = 32;  // values that are decoded together
constexpr int kVectors = kGroup / kWidth;
constexpr std::int64_t kAhead = 1024;  // bytes; the processor's own prefetching stops at the end of each page
constexpr int kSums = std::min(kVectors, 4);

template <class T>
HWY_INLINE Integers widen(const std::uint8_t* from) {
  return PromoteTo(Tag<std::int32_t>(), LoadU(Rebind<T, Tag<float>>(), reinterpret_cast<const T*>(from)));
}

// So many bits of each byte, from bit `first` up.
HWY_INLINE Integers bits_of(const std::uint8_t* bytes, int first, int count) {
  const Integers shifted = first == 0 ? widen<std::uint8_t>(bytes) : ShiftRightSame(widen<std::uint8_t>(bytes), first);
  return first + count == 8 ? shifted : And(shifted, Set(Tag<std::int32_t>(), (1 << count) - 1));
}

// scale * (q - centre). Unless it must be Exact, it takes a quicker way that loses the sign of a zero.
template <bool Exact>
HWY_INLINE Floats centred(Integers q, int centre, float scale) {
  const Tag<float> d;
  if constexpr (Exact) return Mul(ConvertTo(d, Sub(q, Set(Tag<std::int32_t>(), centre))), Set(d, scale));
  return MulAdd(ConvertTo(d, q), Set(d, scale), Mul(Set(d, scale), Set(d, static_cast<float>(-centre))));
}

template <Quantization Encoding>
struct Block {
  static constexpr detail::BlockFormat kFormat = *detail::find_block_format(static_cast<int>(Encoding));
  static constexpr int kGroups = std::max<int>(kFormat.values / kGroup, 1);
  static constexpr std::int64_t kBytes = kFormat.row_bytes(kGroups * kGroup);

  const std::uint8_t* bytes;
  const float* halves;

  HWY_INLINE float scale_at(int offset) const {
    std::uint16_t bits = 0;
    std::memcpy(&bits, bytes + offset, sizeof bits);
    return halves[bits];
  }

  // The values of group `g` from the i-th on.
  template <bool Exact>
  HWY_INLINE Floats values(int g, int i) const {
    const Tag<float> d;
    if constexpr (Encoding == Quantization::bf16) {
      return BitCast(d, ShiftLeft<16>(widen<std::uint16_t>(bytes + 2 * i)));
    } else if constexpr (Encoding == Quantization::q8_0) {
      return Mul(ConvertTo(d, widen<std::int8_t>(bytes + 2 + i)), Set(d, scale_at(0)));
    } else if constexpr (Encoding == Quantization::q4_0) {
      return centred<Exact>(bits_of(bytes + 2 + i % 16, i / 16 * 4, 4), 8, scale_at(0));
    } else if constexpr (Encoding == Quantization::q4_k) {
      const std::uint8_t* packed = bytes + 4 + g;
      const int m = g < 4 ? packed[0] & 63 : (packed[4] & 15) | packed[-4] >> 6 << 4;
      const int n = g < 4 ? packed[4] & 63 : packed[4] >> 4 | packed[0] >> 6 << 4;
      return MulSub(ConvertTo(d, bits_of(bytes + 16 + g / 2 * 32 + i, g % 2 * 4, 4)),
                    Set(d, scale_at(0) * static_cast<float>(m)), Set(d, scale_at(2) * static_cast<float>(n)));
    } else {
      const Integers low = bits_of(bytes + g / 4 * 64 + g % 2 * 32 + i, g / 2 % 2 * 4, 4);
      const Integers high = bits_of(bytes + 128 + g / 4 * 32 + i, g % 4 * 2, 2);
      const auto m = static_cast<std::int8_t>(bytes[192 + 2 * g + i / 16]);
      return centred<Exact>(Or(low, ShiftLeft<4>(high)), 32, scale_at(208) * static_cast<float>(m));
    }
  }
};

// Calls `use(values, vector, column, count)` along a row, where `vector` counts within the group.
template <Quantization Encoding, bool Exact, class Use>
HWY_INLINE void for_each_value(const std::uint8_t* row, std::int64_t columns, const float* halves, const Use& use) {
  using Packed = Block<Encoding>;
  Packed block{row, halves};
  const auto use_group = [&](int g, std::int64_t column) REEL_LAMBDA {
    Floats values[kVectors];
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) values[v] = block.template values<Exact>(g, v * kWidth);
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) use(values[v], v, column + v * kWidth, kWidth);
  };
  std::int64_t column = 0;
  for (; column + Packed::kGroups * kGroup <= columns; block.bytes += Packed::kBytes) {
#pragma GCC unroll 4
    for (std::int64_t line = 0; line < Packed::kBytes; line += 64) __builtin_prefetch(block.bytes + kAhead + line);
#pragma GCC unroll 8
    for (int g = 0; g < Packed::kGroups; ++g, column += kGroup) use_group(g, column);
  }
  int g = 0;
  if constexpr (Packed::kGroups > 1) {
    for (; column + kGroup <= columns; column += kGroup) use_group(g++, column);
  }
  if (column == columns) return;
  std::uint8_t whole[2 * kGroup] = {};
  if constexpr (Encoding == Quantization::bf16) {  // whose rows have no padding
    std::memcpy(whole, block.bytes, 2 * (columns - column));
    block.bytes = whole;
  }
  for (int i = 0; column + i < columns; i += kWidth)
    use(block.template values<Exact>(g, i), 0, column + i, columns - column - i);
}

template <Quantization Encoding>
void decode(const std::uint8_t* row, std::int64_t columns, float* out) {
  for_each_value<Encoding, true>(row, columns, float16_values(),
                                 [&](Floats values, int /*vector*/, std::int64_t column, std::int64_t count)
                                     REEL_LAMBDA { store(values, out + column, count); });
}

// Q4_0 in a third fewer instructions: a block is scale * (q . x - 8 sum(x)), and all rows share the second term.
constexpr std::int64_t kMostCentredBlocks = 512;
void dots_with_shared_centres(const std::uint8_t* rows, std::int64_t count, const float* x, std::int64_t blocks,
                              float* out) {
  using Packed = Block<Quantization::q4_0>;
  const Tag<float> d;
  Floats centres[kMostCentredBlocks];
  for (std::int64_t b = 0; b < blocks; ++b) {
    Floats sum = Zero(d);
    for (int i = 0; i < kGroup; i += kWidth) sum = Add(sum, LoadU(d, x + b * kGroup + i));
    centres[b] = Mul(sum, Set(d, -8.0F));
  }
  Packed block{rows, float16_values()};
  for (std::int64_t row = 0; row < count; ++row) {
    Floats total = Zero(d);
#pragma GCC unroll 2
    for (std::int64_t b = 0; b < blocks; ++b, block.bytes += Packed::kBytes) {
      __builtin_prefetch(block.bytes + kAhead);
      Floats sum = centres[b];
#pragma GCC unroll 8
      for (int i = 0; i < kGroup; i += kWidth)
        sum = MulAdd(ConvertTo(d, bits_of(block.bytes + 2 + i % 16, i / 16 * 4, 4)), LoadU(d, x + b * kGroup + i), sum);
      total = MulAdd(sum, Set(d, block.scale_at(0)), total);
    }
    out[row] = GetLane(SumOfLanes(d, total));
  }
}

template <Quantization Encoding>
void dots(const std::uint8_t* rows, std::int64_t count, const float* x, std::int64_t columns, float* out) {
  if (Encoding == Quantization::q4_0 && columns % kGroup == 0 && columns / kGroup <= kMostCentredBlocks)
    return dots_with_shared_centres(rows, count, x, columns / kGroup, out);
  const Tag<float> d;
  const float* const halves = float16_values();
  const std::int64_t row_bytes = Block<Encoding>::kFormat.row_bytes(columns);
  for (std::int64_t row = 0; row < count; ++row) {
    Floats sums[kSums];
#pragma GCC unroll 4
    for (Floats& sum : sums) sum = Zero(d);
    for_each_value<Encoding, false>(
        rows + row * row_bytes, columns, halves,
        [&](Floats values, int vector, std::int64_t column, std::int64_t left)
            REEL_LAMBDA { sums[vector % kSums] = MulAdd(values, load(x + column, left), sums[vector % kSums]); });
#pragma GCC unroll 4
    for (int i = 1; i < kSums; ++i) sums[0] = Add(sums[0], sums[i]);
    out[row] = GetLane(SumOfLanes(d, sums[0]));
  }
}

template <Quantization... Encodings>
std::vector<PackedRoutines> routines_for() {
  return {{static_cast<int>(Encodings), decode<Encodings>, dots<Encodings>}...};
}

void fill(Table& table) {
  using enum Quantization;
  table.packed = routines_for<bf16, q8_0, q6_k, q4_k, q4_0>();
}

}  // namespace
}  // namespace reel::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu::simd {

const float* float16_values() {
  static std::array<float, 1 << 16> values;
  static const float* const filled = [] {
    for (std::size_t bits = 0; bits < values.size(); ++bits)
      values[bits] = static_cast<float>(std::bit_cast<detail::Float16>(static_cast<std::uint16_t>(bits)));
    return values.data();
  }();
  return filled;
}

HWY_EXPORT(fill);
void add_quantized(Table& table) { HWY_DYNAMIC_DISPATCH(fill)(table); }

}  // namespace reel::cpu::simd
#endif
