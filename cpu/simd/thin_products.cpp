// Products whose sides are too short to repay any copying: both operands are read where they lie.
#include <reel/cpu/simd/routines.h>
#include <reel/cpu/simd/targets.h>

#include <algorithm>
#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/thin_products.cpp"
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/tiles-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kDepth = 512;  // terms in one running sum
constexpr int kWidth = 4;
constexpr int kHighest = kManyRegisters ? 6 : 3;
constexpr std::int64_t kColumns = 16 * kWidth;  // of the dot products that go out together

// The dot products of rows of `a`, `Height` at a time, with kWidth columns of `b`, which stay in L1.
template <int Height, class T>
HWY_NOINLINE void dot_tiles(const Product<T>& p, const Tile& block, std::int64_t column, T* totals) {
  const Tag<T> d;
  const T* b[kWidth];
#pragma GCC unroll 4
  for (int j = 0; j < kWidth; ++j) b[j] = p.b.data + std::min(column + j, p.n - 1) * p.b.columns.stride + block.column;
  const std::int64_t depth = block.columns;
  const std::int64_t whole = depth - depth % kLanes<T>;
  for (std::int64_t row = block.row, end = row + block.rows; row < end; row += Height) {
    // The first tiles each fetch one of the next columns.
    const std::int64_t next =
        std::min(column + kWidth + std::min<std::int64_t>((row - block.row) / Height, kWidth - 1), p.n - 1);
    const T* const wanted = p.b.data + next * p.b.columns.stride + block.column;
    const T* a[Height];
#pragma GCC unroll 6
    for (int i = 0; i < Height; ++i) a[i] = p.a.data + (row + i) * p.a.rows.stride + block.column;
    Vector<T> sums[Height * kWidth];
#pragma GCC unroll 24
    for (Vector<T>& sum : sums) sum = Zero(d);
    const auto add = [&](std::int64_t step, std::int64_t length) REEL_LAMBDA {
      if (Height == kHighest) __builtin_prefetch(wanted + step, 0, 2);
      // The shorter side stays in registers, beside one vector of the other.
      constexpr bool kIsHigh = Height > kWidth;
      constexpr int kHeld = kIsHigh ? kWidth : Height;
      constexpr int kPassing = kIsHigh ? Height : kWidth;
      Vector<T> held[kHeld];
#pragma GCC unroll 4
      for (int i = 0; i < kHeld; ++i) held[i] = load((kIsHigh ? b[i] : a[i]) + step, length);
#pragma GCC unroll 6
      for (int j = 0; j < kPassing; ++j) {
        const Vector<T> passing = load((kIsHigh ? a[j] : b[j]) + step, length);
#pragma GCC unroll 4
        for (int i = 0; i < kHeld; ++i) {
          Vector<T>& sum = sums[kIsHigh ? j * kWidth + i : i * kWidth + j];
          sum = MulAdd(held[i], passing, sum);
        }
      }
    };
    // The odd end comes first, while no sums take up registers.
    if (whole < depth) add(whole, depth - whole);
#pragma GCC unroll 2
    for (std::int64_t step = 0; step != whole; step += kLanes<T>) add(step, kLanes<T>);
#pragma GCC unroll 6
    for (int i = 0; i < Height; ++i, totals += kColumns)
      sum_lanes(sums[i * kWidth], sums[i * kWidth + 1], sums[i * kWidth + 2], sums[i * kWidth + 3], totals);
  }
}

template <class T, int... Less>
constexpr auto dot_tiles_of(std::integer_sequence<int, Less...> /*heights*/) {
  return std::array{dot_tiles<Less + 1, T>...};
}
template <class T>
constexpr auto kDotTiles = dot_tiles_of<T>(std::make_integer_sequence<int, kHighest>());

// One block of `a` times a few columns of `b`.
template <class T>
void dot_block(const Product<T>& p, const Tile& block, const Tile& tile, T* totals) {
  const std::int64_t tiles = block.rows / kHighest;
  const Tile most{block.row, tiles * kHighest, block.column, block.columns};
  const Tile rest{block.row + most.rows, block.rows - most.rows, block.column, block.columns};
  for (std::int64_t j = 0; j < tile.columns; j += kWidth) {
    const std::int64_t column = tile.column + j;
    if (most.rows > 0) dot_tiles<kHighest>(p, most, column, totals + j);
    if (rest.rows > 0) kDotTiles<T>[rest.rows - 1](p, rest, column, totals + most.rows * kColumns + j);
  }
}

template <class T>
void multiply_by_dots(const Product<T>& p) {
  constexpr std::int64_t kRows = 72;  // whole tiles
  constexpr std::int64_t kLongest = kDepth * kLanes<T>;
  HWY_ALIGN T totals[kRows * kColumns];
  for (std::int64_t row = 0; row < p.m; row += kRows) {
    for (std::int64_t column = 0; column < p.n; column += kColumns) {
      const Tile tile{row, std::min(kRows, p.m - row), column, std::min(kColumns, p.n - column)};
      for (std::int64_t first = 0; first < p.k; first += kLongest) {
        dot_block(p, {row, tile.rows, first, std::min(kLongest, p.k - first)}, tile, totals);
        deliver(p, tile, {p.accumulate || first > 0, first + kLongest >= p.k}, totals, kColumns);
      }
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

constexpr int kSteps = 4;        // rows of `b` whose terms are added up before they join a sum
constexpr int kMostVectors = 8;  // of a row's sums that can stay in registers

template <class T>
void sum_wide_rows(const Product<T>& p, const Tile& tile, T* sums) {
  const T* const a = p.a.data;
  const T* const b = p.b.data + tile.column;
  const std::int64_t a_stride = p.a.columns.stride;
  const std::int64_t b_stride = p.b.rows.stride;
  const std::int64_t columns = tile.columns;
  const std::int64_t end = tile.row + tile.rows;
  for (std::int64_t j = 0; j < columns; j += kLanes<T>) Store(Zero(Tag<T>()), Tag<T>(), sums + j);
  std::int64_t step = tile.row;
  for (; step + kSteps <= end; step += kSteps)
    add_rows<kSteps>(a + step * a_stride, a_stride, b + step * b_stride, b_stride, columns, sums);
  for (; step < end; ++step) add_rows<1>(a + step * a_stride, a_stride, b + step * b_stride, b_stride, columns, sums);
}

// The same bits with no stores in the loop, which would slow the reads from L2.
template <int Vectors, class T>
void sum_narrow_rows(const Product<T>& p, const Tile& tile, T* sums) {
  const Tag<T> d;
  const std::int64_t a_stride = p.a.columns.stride;
  const std::int64_t b_stride = p.b.rows.stride;
  const T* a = p.a.data + tile.row * a_stride;
  const T* b = p.b.data + tile.row * b_stride + tile.column;
  const std::int64_t last = tile.columns - (Vectors - 1) * kLanes<T>;
  Vector<T> totals[Vectors];
#pragma GCC unroll 8
  for (Vector<T>& total : totals) total = Zero(d);
  const auto add = [&](int steps) REEL_LAMBDA {
    Vector<T> parts[Vectors];
#pragma GCC unroll 4
    for (int i = 0; i < steps; ++i, a += a_stride, b += b_stride) {
      const Vector<T> left = Set(d, *a);
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) {
        const Vector<T> right = load(b + v * kLanes<T>, v == Vectors - 1 ? last : kLanes<T>);
        parts[v] = i == 0 ? Mul(left, right) : MulAdd(left, right, parts[v]);
      }
    }
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v) totals[v] = Add(totals[v], parts[v]);
  };
  std::int64_t rows = tile.rows;
  for (; rows >= kSteps; rows -= kSteps) add(kSteps);
  for (; rows > 0; --rows) add(1);
#pragma GCC unroll 8
  for (int v = 0; v < Vectors; ++v) Store(totals[v], d, sums + v * kLanes<T>);
}

template <class T, int... Less>
constexpr auto row_sums_of(std::integer_sequence<int, Less...> /*vectors*/) {
  return std::array{sum_narrow_rows<Less + 1, T>..., sum_wide_rows<T>};
}
template <class T>
constexpr auto kRowSums = row_sums_of<T>(std::make_integer_sequence<int, kMostVectors>());

// Nothing of `b` is used twice, so all that counts is reading it in the order of memory.
template <class T>
void multiply_row(const Product<T>& p) {
  constexpr std::int64_t kWidest = 2048;
  constexpr std::int64_t kBlock = kSteps * kDepth;
  HWY_ALIGN T sums[kWidest];
  for (std::int64_t column = 0; column < p.n; column += kWidest) {
    const std::int64_t columns = std::min(kWidest, p.n - column);
    const auto sum_rows = kRowSums<T>[std::min<std::int64_t>((columns - 1) / kLanes<T>, kMostVectors)];
    for (std::int64_t first = 0; first < p.k; first += kBlock) {
      sum_rows(p, {first, std::min(kBlock, p.k - first), column, columns}, sums);
      deliver(p, {0, 1, column, columns}, {p.accumulate || first > 0, first + kBlock >= p.k}, sums, columns);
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
