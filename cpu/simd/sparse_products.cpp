// A product that skips the zeros of `a`. Behind a relu or a max pool, most of a gradient is zero.
// Skipping changes only the rounding: where `b` is not finite, the zeros are kept, and give NaN as they should.
#include <reel/cpu/simd/routines.h>
#include <reel/cpu/simd/targets.h>

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/sparse_products.cpp"
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/tiles-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kDepth = 64;               // of a block: the bits of a word
constexpr int kWidest = kManyRegisters ? 8 : 12;  // vectors in a panel, which must fit in L1

// One block of `a`, with a bit for each value that is not zero.
template <class T>
struct Terms {
  HWY_ALIGN T values[kSparseRows][kDepth];
  std::uint64_t present[kSparseRows];
};

template <class T>
void list_terms(const Matrix<const T>& a, const Tile& block, Terms<T>& terms) {
  const Tag<T> d;
  pack(a, block, kDepth, &terms.values[0][0]);
  for (std::int64_t i = 0; i < block.rows; ++i) {
    std::uint64_t zeros = 0;
#pragma GCC unroll 8
    for (std::int64_t step = 0; step < kDepth; step += kLanes<T>) {
      std::uint64_t bits = 0;
      StoreMaskBits(d, Eq(Load(d, terms.values[i] + step), Zero(d)), reinterpret_cast<std::uint8_t*>(&bits));
      zeros |= bits << step;
    }
    terms.present[i] = ~zeros;
  }
}

// Aligned rows of `b`, in whole vectors.
template <class T>
struct Panel {
  const T* first;
  std::int64_t rows;
  std::int64_t stride;
};

template <int Width, class T>
HWY_INLINE bool all_finite(const Panel<T>& panel) {
  const Tag<T> d;
  Vector<T> sums[4] = {Zero(d), Zero(d), Zero(d), Zero(d)};
  for (std::int64_t i = 0; i < panel.rows; ++i) {
#pragma GCC unroll 12
    for (int v = 0; v < Width; ++v)
      sums[v % 4] = Add(sums[v % 4], Load(d, panel.first + i * panel.stride + v * kLanes<T>));
  }
  return AllTrue(d, IsFinite(Add(Add(sums[0], sums[1]), Add(sums[2], sums[3]))));  // an overflow only costs time
}

template <int Width, class T>
HWY_NOINLINE void add_terms(const Terms<T>& terms, std::int64_t rows, const Panel<T> panel, bool continues, T* sums,
                            std::int64_t stride, std::span<Lookahead> ahead) {
  const Tag<T> d;
  const std::uint64_t kept = all_finite<Width>(panel) ? 0 : ~std::uint64_t{0} >> (kDepth - panel.rows);
  for (std::int64_t i = 0; i < rows; ++i, sums += stride) {
    for (Lookahead& each : ahead) each.advance();
    Vector<T> row[Width];
#pragma GCC unroll 12
    for (int v = 0; v < Width; ++v) row[v] = Zero(d);
    for (std::uint64_t rest = terms.present[i] | kept; rest != 0; rest &= rest - 1) {
      const auto step = static_cast<std::size_t>(std::countr_zero(rest));
      const Vector<T> left = Set(d, terms.values[i][step]);
      const T* right = panel.first + static_cast<std::int64_t>(step) * panel.stride;
#pragma GCC unroll 12
      for (int v = 0; v < Width; ++v) row[v] = MulAdd(left, Load(d, right + v * kLanes<T>), row[v]);
    }
    if (continues) {
#pragma GCC unroll 12
      for (int v = 0; v < Width; ++v) row[v] = Add(row[v], LoadU(d, sums + v * kLanes<T>));
    }
#pragma GCC unroll 12
    for (int v = 0; v < Width; ++v) StoreU(row[v], d, sums + v * kLanes<T>);
  }
}

template <class T, int... Less>
constexpr auto adders(std::integer_sequence<int, Less...> /*widths*/) {
  return std::array{add_terms<Less + 1, T>...};
}
template <class T>
constexpr auto kAdders = adders<T>(std::make_integer_sequence<int, kWidest>());

// The last two panels share their vectors evenly, since a narrow one has too few sums to keep the units busy.
constexpr std::int64_t panel_width(std::int64_t vectors_left) {
  if (vectors_left <= kWidest) return vectors_left;
  return std::min<std::int64_t>(kWidest, (vectors_left + 1) / 2);
}

template <class T>
constexpr bool outgrows_cache(std::int64_t elements) {
  return elements * sizeof(T) > 512 * 1024;
}

// Rows a multiple of 1 KiB apart would evict each other. Other aligned ones need no copy.
template <class T>
Panel<T> panel_of(const Matrix<const T>& b, const Tile& tile, T* room) {
  constexpr std::int64_t kLine = 64 / sizeof(T);
  if (b.rows.table == nullptr && b.columns.table == nullptr && b.columns.stride == 1 && tile.columns % kLanes<T> == 0 &&
      b.rows.stride % kLine == 0 && b.rows.stride % (16 * kLine) != 0) {
    const T* const first = b.data + tile.row * b.rows.stride + tile.column;
    if (reinterpret_cast<std::uintptr_t>(first) % sizeof(Vector<T>) == 0) return {first, tile.rows, b.rows.stride};
  }
  const std::int64_t width = ceil_div(tile.columns, kLanes<T>) * kLanes<T>;
  pack(b, tile, width, room);
  return {room, tile.rows, width};
}

// The part of `b` that is used next, once `done` of a tile's columns have met a block.
template <class T>
Tile panel_after(const Product<T>& p, const Tile& tile, const Tile& block, std::int64_t done) {
  constexpr std::int64_t kMost = kWidest * kLanes<T>;
  if (done < tile.columns)
    return {block.column, block.columns, tile.column + done, std::min(tile.columns - done, kMost)};
  const std::int64_t step = block.column + block.columns;
  return {step, std::min(kDepth, p.k - step), tile.column, std::min(tile.columns, kMost)};
}

// Adds one block of `a` times its rows of `b` to the sums of a tile of `c`.
template <class T>
void add_block(const Product<T>& p, const Tile& tile, const Tile& block, bool continues, T* sums, std::int64_t stride) {
  HWY_ALIGN T room[kDepth * kWidest * kLanes<T>];
  Terms<T> terms;
  list_terms(p.a, block, terms);
  for (std::int64_t done = 0, vectors = 0; done < tile.columns; done += vectors * kLanes<T>) {
    vectors = panel_width((tile.columns - done + kLanes<T> - 1) / kLanes<T>);
    const std::int64_t columns = std::min(vectors * kLanes<T>, tile.columns - done);
    const Panel<T> panel = panel_of(p.b, {block.column, block.columns, tile.column + done, columns}, room);
    // The next panel of a large `b` is fetched meanwhile, and so are the next rows of a large `c`.
    Lookahead ahead[2];
    std::size_t wanted = 0;
    if (outgrows_cache<T>(p.k * p.n) && p.b.rows.table == nullptr)
      ahead[wanted++] = {p.b, panel_after(p, tile, block, done + columns), tile.rows};
    if (outgrows_cache<T>(p.m * p.n) && sums == p.c.data + p.c.rows[tile.row])
      ahead[wanted++] = {Stretches<T>{sums + stride + done, tile.rows - 1, columns, stride}, tile.rows - 1};
    kAdders<T>[vectors - 1](terms, tile.rows, panel, continues, sums + done, stride, {ahead, wanted});
  }
}

template <class T>
void multiply_by_buffer(const Product<T>& p, std::int64_t first_column) {
  constexpr std::int64_t kLine = 64 / sizeof(T);
  constexpr std::int64_t kLongest = 256 * kDepth;  // of a sum that is kept in `sums`
  HWY_ALIGN T sums[kSparseRows * (sparse_columns<T>(kSparseRows) + kLine)];
  const std::int64_t width = sparse_columns<T>(p.m);
  const std::int64_t stride = ((std::min(width, p.n) + kLine - 1) / kLine | 1) * kLine;  // an odd number of cache lines
  for (std::int64_t row = 0; row < p.m; row += kSparseRows) {
    for (std::int64_t column = first_column; column < p.n; column += width) {
      const Tile tile{row, std::min(kSparseRows, p.m - row), column, std::min(width, p.n - column)};
      for (std::int64_t first = 0; first < p.k; first += kLongest) {
        const std::int64_t end = std::min(first + kLongest, p.k);
        for (std::int64_t step = first; step < end; step += kDepth) {
          add_block(p, tile, {row, tile.rows, step, std::min(kDepth, end - step)}, step > first, sums, stride);
        }
        deliver(p, tile, {p.accumulate || first > 0, end == p.k}, sums, stride);
      }
    }
  }
}

template <class T>
void multiply_sparse(const Product<T>& p) {
  // Sums that are complete after one block go straight to `c`, so that its cache misses hide behind the arithmetic.
  const bool direct = p.k <= kDepth && p.c.columns.stride == 1 && p.c.rows.table == nullptr && p.bias.data == nullptr &&
                      !p.relu && !p.accumulate;
  const std::int64_t columns = direct ? p.n / kLanes<T> * kLanes<T> : 0;
  for (std::int64_t row = 0; row < p.m && columns > 0; row += kSparseRows) {
    const std::int64_t rows = std::min(kSparseRows, p.m - row);
    add_block(p, {row, rows, 0, columns}, {row, rows, 0, p.k}, false, p.c.data + p.c.rows[row], p.c.rows.stride);
  }
  multiply_by_buffer(p, columns);
}

void fill(Table& table) {
  table.float32.multiply_sparse = multiply_sparse<float>;
  table.float64.multiply_sparse = multiply_sparse<double>;
}

}  // namespace
}  // namespace reel::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu::simd {
HWY_EXPORT(fill);
void add_sparse_products(Table& table) { HWY_DYNAMIC_DISPATCH(fill)(table); }
}  // namespace reel::cpu::simd
#endif
