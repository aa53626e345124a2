// Products with a side too short to repay any copying: both operands are read where they lie.
#include <reel/cpu/simd/routines.h>
#include <reel/cpu/simd/targets.h>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/thin_products.cpp"
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/tiles-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kDepth = 512;  // terms in one running sum
constexpr int kHeight = 4;
constexpr int kWidest = 3;

// The dot products of kHeight rows of `a` with `Width` columns of `b`, which go to `totals`.
template <int Width, class T>
HWY_NOINLINE void dot_tile(const Product<T>& p, std::int64_t row, std::int64_t column, T* totals, std::int64_t stride) {
  const Tag<T> d;
  const T* a[kHeight];
  const T* b[Width];
#pragma GCC unroll 4
  for (int i = 0; i < kHeight; ++i) a[i] = p.a.data + p.a.rows[std::min(row + i, p.m - 1)];
#pragma GCC unroll 4
  for (int j = 0; j < Width; ++j) b[j] = p.b.data + (column + j) * p.b.columns.stride;
  for (std::int64_t first = 0; first < p.k; first += kDepth * kLanes<T>) {
    Vector<T> sums[kHeight * Width];
#pragma GCC unroll 12
    for (Vector<T>& sum : sums) sum = Zero(d);
    for_each_vector<T>(std::min(kDepth * kLanes<T>, p.k - first),
                       [&](std::int64_t step, std::int64_t length) REEL_LAMBDA {
                         Vector<T> right[Width];
#pragma GCC unroll 4
                         for (int j = 0; j < Width; ++j) right[j] = load(b[j] + first + step, length);
#pragma GCC unroll 4
                         for (int i = 0; i < kHeight; ++i) {
                           const Vector<T> left = load(a[i] + first + step, length);
#pragma GCC unroll 4
                           for (int j = 0; j < Width; ++j)
                             sums[i * Width + j] = MulAdd(left, right[j], sums[i * Width + j]);
                         }
                       });
#pragma GCC unroll 12
    for (int i = 0; i < kHeight * Width; ++i) {
      T& total = totals[i / Width * stride + i % Width];
      total = (first > 0 ? total : 0) + GetLane(SumOfLanes(d, sums[i]));
    }
  }
}

template <class T>
void multiply_by_dots(const Product<T>& p) {
  constexpr std::int64_t kRows = 16 * kHeight;
  constexpr std::int64_t kColumns = 4 * kWidest;
  T totals[kRows][kColumns];
  for (std::int64_t column = 0; column < p.n; column += kColumns) {
    for (std::int64_t row = 0; row < p.m; row += kRows) {
      const Tile tile{row, std::min(kRows, p.m - row), column, std::min(kColumns, p.n - column)};
      for (std::int64_t i = 0; i < tile.rows; i += kHeight) {
        for (std::int64_t j = 0; j < tile.columns; j += kWidest) {
          switch (tile.columns - j) {
            case 1: dot_tile<1>(p, row + i, column + j, &totals[i][j], kColumns); break;
            case 2: dot_tile<2>(p, row + i, column + j, &totals[i][j], kColumns); break;
            default: dot_tile<kWidest>(p, row + i, column + j, &totals[i][j], kColumns);
          }
        }
      }
      deliver(p, tile, {p.accumulate, true}, &totals[0][0], kColumns);
    }
  }
}

// Adds `Steps` rows of `b`, each times its value of `a`, to `sums`.
template <int Steps, class T>
HWY_INLINE void add_rows(const T* a, std::int64_t a_stride, const T* b, std::int64_t b_stride, std::int64_t columns,
                         T* sums) {
  const Tag<T> d;
  Vector<T> left[Steps];
#pragma GCC unroll 8
  for (int i = 0; i < Steps; ++i) left[i] = Set(d, a[i * a_stride]);
  for_each_vector<T>(columns, [&](std::int64_t j, std::int64_t length) REEL_LAMBDA {
    Vector<T> part = Mul(left[0], load(b + j, length));
#pragma GCC unroll 8
    for (int i = 1; i < Steps; ++i) part = MulAdd(left[i], load(b + i * b_stride + j, length), part);
    Store(Add(Load(d, sums + j), part), d, sums + j);
  });
}

// Nothing of `b` is used twice, so all that counts is reading it in the order of memory.
template <class T>
void multiply_row(const Product<T>& p) {
  constexpr std::int64_t kColumns = 2048;
  constexpr int kSteps = 4;
  constexpr std::int64_t kBlock = kSteps * kDepth;
  HWY_ALIGN T sums[kColumns];
  const T* const a = p.a.data;
  const std::int64_t a_stride = p.a.columns.stride;
  const std::int64_t b_stride = p.b.rows.stride;
  for (std::int64_t column = 0; column < p.n; column += kColumns) {
    const std::int64_t columns = std::min(kColumns, p.n - column);
    const T* const b = p.b.data + column;
    for (std::int64_t first = 0; first < p.k; first += kBlock) {
      for (std::int64_t j = 0; j < columns; j += kLanes<T>) Store(Zero(Tag<T>()), Tag<T>(), sums + j);
      const std::int64_t end = std::min(first + kBlock, p.k);
      std::int64_t step = first;
      for (; step + kSteps <= end; step += kSteps)
        add_rows<kSteps>(a + step * a_stride, a_stride, b + step * b_stride, b_stride, columns, sums);
      for (; step < end; ++step)
        add_rows<1>(a + step * a_stride, a_stride, b + step * b_stride, b_stride, columns, sums);
      deliver(p, {0, 1, column, columns}, {p.accumulate || first > 0, end == p.k}, sums, columns);
    }
  }
}

void fill(Table& table) {
  table.float32.multiply_by_dots = multiply_by_dots<float>;
  table.float64.multiply_by_dots = multiply_by_dots<double>;
  table.float32.multiply_row = multiply_row<float>;
  table.float64.multiply_row = multiply_row<double>;
}

}  // namespace
}  // namespace reel::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu::simd {
HWY_EXPORT(fill);
void add_thin_products(Table& table) { HWY_DYNAMIC_DISPATCH(fill)(table); }
}  // namespace reel::cpu::simd
#endif
