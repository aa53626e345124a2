// The direct matrix product: register tiles that read `a` where it lies, with bias and relu applied on the way out.
#include <reel/cpu/simd/routines.h>
#include <reel/cpu/simd/targets.h>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/products.cpp"
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/tiles-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

// A tile has as many sums as the registers hold beside one row of `b` and one value of `a`.
constexpr int kUsualWidth = kManyRegisters ? 4 : 2;  // in vectors
constexpr int tile_height(int width) {
  if (width == 1) return 8;
  return width == 3 && !kManyRegisters ? 4 : 6;
}

constexpr std::int64_t kDepth = 512;              // of a block along k
constexpr std::int64_t kBlockBytes = 256 * 1024;  // of a block of `a`, which should stay in L2

// A strip of columns of one block.
template <class T>
struct Panel {
  const Product<T>& product;
  std::int64_t column;
  std::int64_t columns;
  std::int64_t depth;
  const std::int64_t* a_offsets;  // for each step along k
  const T* b;
  std::int64_t b_stride;
  Delivery delivery;
  T* sums = nullptr;  // where tiles collect, from `first_row` on, if `c`'s rows are not flat
  std::int64_t first_row = 0;
};

template <int Height, int Width, class T>
HWY_INLINE void deliver_registers(const Panel<T>& panel, std::int64_t row, std::int64_t rows,
                                  const Vector<T> (&sums)[Height][Width]) {
  const Product<T>& p = panel.product;
  if (panel.sums != nullptr) {
#pragma GCC unroll 8
    for (int i = 0; i < Height; ++i) {
#pragma GCC unroll 4
      for (int v = 0; v < Width; ++v)
        Store(sums[i][v], Tag<T>(), panel.sums + ((row - panel.first_row + i) * Width + v) * kLanes<T>);
    }
    return;
  }
  const auto [adds, finishes] = panel.delivery;
  const T* bias = finishes && p.bias.data != nullptr ? p.bias.data + panel.column : nullptr;
  const bool rectified = finishes && p.relu;
  const std::int64_t last = panel.columns - (Width - 1) * kLanes<T>;
  T* const c = p.c.data + panel.column;
  const Axis c_rows = p.c.rows;
#pragma GCC unroll 8
  for (int i = 0; i < Height; ++i) {
    if (i >= rows) break;
    T* out = c + c_rows[row + i];
#pragma GCC unroll 4
    for (int v = 0; v < Width; ++v) {
      const std::int64_t j = v * kLanes<T>;
      deliver_vector(sums[i][v], out + j, v + 1 < Width ? kLanes<T> : last, adds, bias != nullptr ? bias + j : nullptr,
                     rectified);
    }
  }
}

// Computes `rows` rows, at most `Height`; any more repeat the last one and are dropped.
template <int Height, int Width, class T>
HWY_INLINE void compute_tile(const Panel<T>& panel, std::int64_t row, std::int64_t rows) {
  const Tag<T> d;
  const Product<T>& p = panel.product;
  const T* a[Height];
  Vector<T> sums[Height][Width];
#pragma GCC unroll 8
  for (int i = 0; i < Height; ++i) {
    a[i] = p.a.data + p.a.rows[row + std::min<std::int64_t>(i, rows - 1)];
#pragma GCC unroll 4
    for (int v = 0; v < Width; ++v) sums[i][v] = Zero(d);
  }

  const T* b = panel.b;
  const std::int64_t b_stride = panel.b_stride;
  const std::int64_t* const end = panel.a_offsets + panel.depth;
  for (const std::int64_t* offset = panel.a_offsets; offset != end; ++offset, b += b_stride) {
    Vector<T> right[Width];
#pragma GCC unroll 4
    for (int v = 0; v < Width; ++v) right[v] = LoadU(d, b + v * kLanes<T>);
#pragma GCC unroll 8
    for (int i = 0; i < Height; ++i) {
      const Vector<T> left = Set(d, a[i][*offset]);
#pragma GCC unroll 4
      for (int v = 0; v < Width; ++v) sums[i][v] = MulAdd(left, right[v], sums[i][v]);
    }
  }
  deliver_registers(panel, row, rows, sums);
}

template <int Width, class T>
HWY_NOINLINE void compute_panel(const Panel<T>& panel, std::int64_t row, std::int64_t end) {
  constexpr int kHeight = tile_height(Width);
  if constexpr (kHeight > 4) {
    // 8 rows are quicker as 4 and 4 than as 6 and 2, since 2 rows have too few sums to keep the units busy.
    const auto suits = [](std::int64_t left) { return left > 4 && (kHeight != 6 || (left != 7 && left != 8)); };
    for (; suits(end - row); row += kHeight)
      compute_tile<kHeight, Width>(panel, row, std::min<std::int64_t>(kHeight, end - row));
  }
  for (; end - row > 1; row += 4) compute_tile<4, Width>(panel, row, std::min<std::int64_t>(4, end - row));
  if (row < end) compute_tile<1, Width>(panel, row, 1);
}

template <class T>
void compute_rows(const Panel<T>& panel, std::int64_t vectors, std::int64_t row, std::int64_t end) {
  switch (vectors) {
    case 1: compute_panel<1>(panel, row, end); break;
    case 2: compute_panel<2>(panel, row, end); break;
    case 3: compute_panel<3>(panel, row, end); break;
    default: compute_panel<kUsualWidth>(panel, row, end);
  }
}

// For a `c` whose rows are not flat. Many tiles go out together, so that they can be transposed in whole vectors.
template <class T>
void compute_rows_by_buffer(Panel<T> panel, std::int64_t vectors, std::int64_t row, std::int64_t end) {
  constexpr std::int64_t kRows = 48;  // a multiple of every tile's height
  HWY_ALIGN T sums[(kRows + tile_height(1)) * std::max(kUsualWidth, 3) * kLanes<T>];
  panel.sums = sums;
  for (; row < end; row += kRows) {
    const std::int64_t rows = std::min(kRows, end - row);
    panel.first_row = row;
    compute_rows(panel, vectors, row, row + rows);
    deliver(panel.product, {row, rows, panel.column, panel.columns}, panel.delivery, sums, vectors * kLanes<T>);
  }
}

// How many vectors wide the next panel is. A panel of one vector is slow, so it is avoided where that is possible.
constexpr std::int64_t panel_width(std::int64_t vectors_left) {
  return vectors_left == kUsualWidth + 1 ? 3 : std::min<std::int64_t>(vectors_left, kUsualWidth);
}

// Whether a flat strip of `b` is worth copying. Rows a large power of two apart evict each other from the cache.
template <class T>
bool repays_packing(std::int64_t rows, std::int64_t stride) {
  return rows > (stride * sizeof(T) % 512 == 0 ? 12 : 64);
}

// Blocks along k are as even as they can be.
constexpr std::int64_t blocks_along(std::int64_t k) { return std::max<std::int64_t>((k + kDepth - 1) / kDepth, 1); }
constexpr std::int64_t block_depth_for(std::int64_t k) {
  return k <= kDepth ? k : (k + blocks_along(k) - 1) / blocks_along(k);
}

template <class T>
void multiply_in_place(const Product<T>& p) {
  HWY_ALIGN T packed[kDepth * std::max(kUsualWidth, 3) * kLanes<T>];
  std::int64_t a_offsets[kDepth];
  const std::int64_t blocks = blocks_along(p.k);
  const std::int64_t block_depth = block_depth_for(p.k);
  const std::int64_t block_rows =
      p.m <= 96 ? p.m : kBlockBytes / (24 * sizeof(T)) / std::max<std::int64_t>(block_depth, 8) * 24;

  for (std::int64_t block = 0; block < blocks; ++block) {
    const std::int64_t step = block * block_depth;
    const std::int64_t depth = std::max<std::int64_t>(std::min(block_depth, p.k - step), 0);
    const Axis a_columns = p.a.columns;
    for (std::int64_t i = 0; i < depth && a_columns.table == nullptr; ++i) a_offsets[i] = (step + i) * a_columns.stride;
    for (std::int64_t row = 0; row < p.m; row += block_rows) {
      const std::int64_t end = std::min(row + block_rows, p.m);
      for (std::int64_t column = 0; column < p.n;) {
        const std::int64_t vectors = panel_width((p.n - column + kLanes<T> - 1) / kLanes<T>);
        const std::int64_t width = vectors * kLanes<T>;
        Panel<T> panel{.product = p,
                       .column = column,
                       .columns = std::min(width, p.n - column),
                       .depth = depth,
                       .a_offsets = a_columns.table != nullptr ? a_columns.table + step : a_offsets,
                       .b = p.b.data + step * p.b.rows.stride + column * p.b.columns.stride,
                       .b_stride = p.b.rows.stride,
                       .delivery = {.adds = p.accumulate || block > 0, .finishes = block + 1 == blocks}};
        // Idle lanes may read on into the next row, but never past the last one.
        const bool in_bounds = panel.columns == width || (step + depth < p.k && panel.b_stride >= kLanes<T>);
        if (p.b.columns.stride != 1 || !in_bounds || repays_packing<T>(end - row, panel.b_stride)) {
          pack(p.b, {step, depth, column, panel.columns}, width, packed);
          panel.b = packed;
          panel.b_stride = width;
        }
        if (has_flat_rows(p)) {
          compute_rows(panel, vectors, row, end);
        } else {
          compute_rows_by_buffer(panel, vectors, row, end);
        }
        column += width;
      }
    }
  }
}

// For a long, transposed `a`, as in a weight's gradient. Its columns would evict each other from the cache, so each
// block is first copied into rows. The blocks along k are the same, and so are the bits.
template <class T>
HWY_NOINLINE void multiply_from_copies(const Product<T>& p) {
  constexpr std::int64_t kCapacity = kBlockBytes / sizeof(T);
  HWY_ALIGN T copy[kCapacity];
  const std::int64_t block_depth = block_depth_for(p.k);
  const std::int64_t stride = ((block_depth + 15) / 16 | 1) * 16;
  const std::int64_t most_rows = kCapacity / stride / 6 * 6;
  const std::int64_t bands = (p.m + most_rows - 1) / most_rows;
  const std::int64_t block_rows = ((p.m + bands - 1) / bands + 5) / 6 * 6;
  Product<T> part = p;
  part.a = {copy, {stride}, {1}};
  for (std::int64_t step = 0; step < p.k; step += block_depth) {
    part.k = std::min(block_depth, p.k - step);
    part.b.data = p.b.data + step * p.b.rows.stride;
    part.accumulate = p.accumulate || step > 0;
    for (std::int64_t row = 0; row < p.m; row += block_rows) {
      part.m = std::min(block_rows, p.m - row);
      part.c.data = p.c.data + row * p.c.rows.stride;
      for (std::int64_t i = 0; i < part.k; i += 16) {
        transpose<false>(p.a.data + row + (step + i) * p.a.columns.stride, p.a.columns.stride,
                         std::min<std::int64_t>(16, part.k - i), part.m, copy + i, stride);
      }
      multiply_in_place(part);
    }
  }
}

template <class T>
void multiply(const Product<T>& p) {
  const bool is_crowded = p.k >= 256 && p.m >= 24 && p.n >= 8 * kLanes<T> && p.a.rows.stride == 1 &&
                          p.a.columns.stride * sizeof(T) % 256 == 0;
  const bool is_plain = is_crowded && p.a.rows.table == nullptr && p.a.columns.table == nullptr &&
                        p.c.rows.table == nullptr && p.bias.data == nullptr && !p.relu;
  is_plain ? multiply_from_copies(p) : multiply_in_place(p);
}

template <class T>
void fill_for(Routines<T>& routines) {
  routines.multiply = multiply<T>;
  routines.lanes = kLanes<T>;
}

void fill(Table& table) {
  fill_for(table.float32);
  fill_for(table.float64);
}

}  // namespace
}  // namespace reel::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu::simd {
HWY_EXPORT(fill);
void add_products(Table& table) { HWY_DYNAMIC_DISPATCH(fill)(table); }
}  // namespace reel::cpu::simd
#endif
