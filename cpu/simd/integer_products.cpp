// Products of integers, which wrap around. A block of `b` is packed to stay in L2, and tiles of sums in registers go
// over it while `a` is read where it lies. Few processors multiply 64-bit lanes quickly, so the narrowest
// multiplication that is exact for the operands' values is used.
#include <reel/cpu/simd/routines.h>
#include <reel/cpu/simd/targets.h>

#include <algorithm>
#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/integer_products.cpp"
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/vectors-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

using std::int64_t;
using std::uint32_t;
using std::uint64_t;

constexpr int kDepthBits = 8;
constexpr int64_t kDepth = 1 << kDepthBits;  // terms in one running sum
constexpr int64_t kBlockRowBytes = 768;

// A way to multiply has a type of lane, and a tile of so many rows and vectors, with a running Sum for each.

// Exact for narrow types, and for 64-bit values whose running sums fit in 32 bits.
struct In32Bits {
  using Lane = uint32_t;
  static constexpr int kHeight = 6;
  static constexpr int kWidth = 2;
  using Sum = Vector<Lane>;

  static HWY_INLINE Sum zero() { return Zero(Tag<Lane>()); }
  static HWY_INLINE Sum add(Sum sum, Vector<Lane> a, Vector<Lane> b) { return Add(sum, Mul(a, b)); }
  static HWY_INLINE Vector<Lane> total(Sum sum) { return sum; }
};

#if HWY_TARGET == HWY_SCALAR

struct In64Bits {
  using Lane = uint64_t;
  static constexpr int kHeight = 6;
  static constexpr int kWidth = 2;
  using Sum = Lane;

  static HWY_INLINE Sum zero() { return 0; }
  static HWY_INLINE Sum add(Sum sum, Vector<Lane> a, Vector<Lane> b) { return sum + GetLane(a) * GetLane(b); }
  static HWY_INLINE Vector<Lane> total(Sum sum) { return Set(Tag<Lane>(), sum); }
};
using From32Bits = In64Bits;

#else

// For 64-bit values that each fit in 32 bits.
struct From32Bits {
  using Lane = uint64_t;
  static constexpr int kHeight = 6;
  static constexpr int kWidth = 2;
  using Sum = Vector<int64_t>;

  static HWY_INLINE Sum zero() { return Zero(Tag<int64_t>()); }
  static HWY_INLINE Sum add(Sum sum, Vector<Lane> a, Vector<Lane> b) {
    return Add(sum, MulEven(BitCast(Tag<std::int32_t>(), a), BitCast(Tag<std::int32_t>(), b)));
  }
  static HWY_INLINE Vector<Lane> total(Sum sum) { return BitCast(Tag<Lane>(), sum); }
};

// The product of the low halves, and the two of a low and a high half. Those are shifted up, so only 32 of their bits
// count, and one multiplication gives both.
struct In64Bits {
  using Lane = uint64_t;
  static constexpr int kHeight = 4;
  static constexpr int kWidth = 1;
  struct Sum {
    // g++ compiles an implicit constructor for the default target, into which NEON's vectors cannot be inlined.
    HWY_INLINE Sum() : low(Zero(Tag<uint64_t>())), crossed(Zero(Tag<uint32_t>())) {}
    HWY_INLINE Sum(Vector<uint64_t> new_low, Vector<uint32_t> new_crossed) : low(new_low), crossed(new_crossed) {}

    Vector<uint64_t> low;
    Vector<uint32_t> crossed;
  };

  static HWY_INLINE Sum zero() { return {}; }
  static HWY_INLINE Sum add(Sum sum, Vector<Lane> a, Vector<Lane> b) {
    const auto x = BitCast(Tag<uint32_t>(), a);
    const auto y = BitCast(Tag<uint32_t>(), b);
    return {Add(sum.low, MulEven(x, y)), Add(sum.crossed, Mul(x, Shuffle2301(y)))};
  }
  static HWY_INLINE Vector<Lane> total(Sum sum) {
    return Add(sum.low, ShiftLeft<32>(BitCast(Tag<Lane>(), Add(sum.crossed, Shuffle2301(sum.crossed)))));
  }
};

#endif

template <class Way>
constexpr int64_t kTileColumns = Way::kWidth * kLanes<typename Way::Lane>;

// `b` has one row of a tile's columns for each step.
template <class Way, class T>
HWY_INLINE void multiply_tile(const T* const (&a)[Way::kHeight], int64_t a_stride, const typename Way::Lane* b,
                              int64_t steps, typename Way::Lane* totals) {
  using Lane = typename Way::Lane;
  const Tag<Lane> d;
  typename Way::Sum sums[Way::kHeight * Way::kWidth];
#pragma GCC unroll 12
  for (auto& sum : sums) sum = Way::zero();
  for (int64_t step = 0; step < steps; ++step, b += kTileColumns<Way>) {
#pragma GCC unroll 6
    for (int i = 0; i < Way::kHeight; ++i) {
      const Vector<Lane> left = Set(d, static_cast<Lane>(a[i][step * a_stride]));
#pragma GCC unroll 2
      for (int j = 0; j < Way::kWidth; ++j)
        sums[i * Way::kWidth + j] = Way::add(sums[i * Way::kWidth + j], left, Load(d, b + j * kLanes<Lane>));
    }
  }
#pragma GCC unroll 12
  for (int i = 0; i < Way::kHeight * Way::kWidth; ++i) Store(Way::total(sums[i]), d, totals + i * kLanes<Lane>);
}

template <class Way, class T>
HWY_NOINLINE void multiply_in(const Product<T>& p) {
  using Lane = typename Way::Lane;
  constexpr int64_t kTile = kTileColumns<Way>;
  constexpr int64_t kColumns = kBlockRowBytes / sizeof(Lane);
  HWY_ALIGN Lane block[kDepth * kColumns];
  HWY_ALIGN Lane totals[Way::kHeight * kTile];
  for (int64_t i = 0; i < p.m; ++i) std::fill_n(p.c.data + i * p.c.rows.stride, p.n, 0);

  for (int64_t column = 0; column < p.n; column += kColumns) {
    const int64_t columns = std::min(kColumns, p.n - column);
    for (int64_t first = 0; first < p.k; first += kDepth) {
      const int64_t steps = std::min(kDepth, p.k - first);
      for (int64_t step = 0; step < steps; ++step) {
        const T* const row = p.b.data + (first + step) * p.b.rows.stride + column * p.b.columns.stride;
        for (int64_t left = 0; left < columns; left += kTile) {
          Lane* const packed = block + left * steps + step * kTile;
          for (int64_t j = 0; j < kTile; ++j)
            packed[j] = left + j < columns ? static_cast<Lane>(row[(left + j) * p.b.columns.stride]) : 0;
        }
      }
      for (int64_t top = 0; top < p.m; top += Way::kHeight) {
        const T* a[Way::kHeight];
        for (int i = 0; i < Way::kHeight; ++i)
          a[i] = p.a.data + std::min(top + i, p.m - 1) * p.a.rows.stride + first * p.a.columns.stride;
        for (int64_t left = 0; left < columns; left += kTile) {
          multiply_tile<Way>(a, p.a.columns.stride, block + left * steps, steps, totals);
          for (int64_t i = 0; i < std::min<int64_t>(Way::kHeight, p.m - top); ++i) {
            T* const c = p.c.data + (top + i) * p.c.rows.stride + column + left;
            const auto add = [&](int64_t count) REEL_LAMBDA {
              for (int64_t j = 0; j < count; ++j) c[j] += static_cast<std::make_signed_t<Lane>>(totals[i * kTile + j]);
            };
            columns - left >= kTile ? add(kTile) : add(columns - left);
          }
        }
      }
    }
  }
}

// The least n for which every element lies from -2^n to below 2^n.
int magnitude_bits(const Matrix<const uint64_t>& x, int64_t rows, int64_t columns) {
  if (x.rows.stride == 1 && x.columns.stride != 1) return magnitude_bits({x.data, x.columns, x.rows}, columns, rows);
  uint64_t bits = 0;
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      const auto value = static_cast<int64_t>(x.data[i * x.rows.stride + j * x.columns.stride]);
      bits |= value ^ (value >> 63);
    }
  }
  return static_cast<int>(std::bit_width(bits));
}

void multiply_64(const Product<uint64_t>& p) {
  // With a short side, looking at the values would take about as long as multiplying them.
  const bool looks = std::min(p.m, p.n) >= 16;
  const int a_bits = looks ? magnitude_bits(p.a, p.m, p.k) : 64;
  const int b_bits = looks ? magnitude_bits(p.b, p.k, p.n) : 64;
  if (a_bits + b_bits + kDepthBits < 31) {
    multiply_in<In32Bits>(p);
  } else if (std::max(a_bits, b_bits) < 32) {
    multiply_in<From32Bits>(p);
  } else {
    multiply_in<In64Bits>(p);
  }
}

void fill(Table& table) {
  table.integer_products = {multiply_in<In32Bits, std::uint8_t>, multiply_in<In32Bits, uint32_t>, multiply_64};
}

}  // namespace
}  // namespace reel::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu::simd {
HWY_EXPORT(fill);
void add_integer_products(Table& table) { HWY_DYNAMIC_DISPATCH(fill)(table); }
}  // namespace reel::cpu::simd
#endif
