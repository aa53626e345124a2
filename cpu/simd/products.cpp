// The direct matrix product: register tiles that read `a` where it lies, with bias and relu applied on the way out.
#include <reel/cpu/simd/routines.h>
#include <reel/cpu/simd/targets.h>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/products.cpp"
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/vectors-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr bool kManyRegisters = (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) || HWY_ARCH_ARM_A64;

// A tile has as many sums as the registers hold beside one row of `b` and one value of `a`.
constexpr int kUsualWidth = kManyRegisters ? 4 : 2;  // in vectors
constexpr int kRowWidth = 8;                         // for a single row
constexpr int tile_height(int width) {
  if (width == kRowWidth) return 1;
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
  bool adds;      // to what `c` holds
  bool finishes;  // this is the last block along k
};

// The way out for a `c` whose rows are not flat, or a bias that is not a flat row.
template <class T>
HWY_NOINLINE void scatter_tile(const Panel<T>& panel, std::int64_t row, std::int64_t rows, const T* tile,
                               std::int64_t width) {
  const Product<T> p = panel.product;
  const bool biased = panel.finishes && p.bias.data != nullptr;
  const bool rectified = panel.finishes && p.relu;
  const bool adds = panel.adds;
  for (std::int64_t i = 0; i < rows; ++i) {
    T* out = p.c.data + p.c.rows[row + i] + panel.column * p.c.columns.stride;
    for (std::int64_t j = 0; j < panel.columns; ++j, out += p.c.columns.stride) {
      T value = tile[i * width + j];
      if (adds) value += *out;
      if (biased) value += p.bias.data[(row + i) * p.bias.rows.stride + (panel.column + j) * p.bias.columns.stride];
      *out = rectified && value <= 0 ? 0 : value;
    }
  }
}

template <class T>
bool has_flat_rows(const Product<T>& p) {
  return p.c.columns.stride == 1 && (p.bias.data == nullptr || (p.bias.rows.stride == 0 && p.bias.columns.stride == 1));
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
#pragma GCC unroll 8
    for (int v = 0; v < Width; ++v) sums[i][v] = Zero(d);
  }

  const T* b = panel.b;
  const std::int64_t b_stride = panel.b_stride;
  const std::int64_t* offset = panel.a_offsets;
  const std::int64_t* const end = offset + panel.depth;
  for (; offset != end; ++offset, b += b_stride) {
    Vector<T> right[Width];
#pragma GCC unroll 8
    for (int v = 0; v < Width; ++v) right[v] = LoadU(d, b + v * kLanes<T>);
#pragma GCC unroll 8
    for (int i = 0; i < Height; ++i) {
      const Vector<T> left = Set(d, a[i][*offset]);
#pragma GCC unroll 8
      for (int v = 0; v < Width; ++v) sums[i][v] = MulAdd(left, right[v], sums[i][v]);
    }
  }

  if (!has_flat_rows(p)) {
    HWY_ALIGN T tile[Height][Width * kLanes<T>];
#pragma GCC unroll 8
    for (int i = 0; i < Height; ++i) {
#pragma GCC unroll 8
      for (int v = 0; v < Width; ++v) Store(sums[i][v], d, tile[i] + v * kLanes<T>);
    }
    scatter_tile(panel, row, rows, &tile[0][0], Width * kLanes<T>);
    return;
  }
  const T* bias = panel.finishes && p.bias.data != nullptr ? p.bias.data + panel.column : nullptr;
  const bool rectified = panel.finishes && p.relu;
  const bool adds = panel.adds;
  const std::int64_t last = panel.columns - (Width - 1) * kLanes<T>;
  T* const c = p.c.data + panel.column;
  const Axis c_rows = p.c.rows;
#pragma GCC unroll 8
  for (int i = 0; i < Height; ++i) {
    if (i >= rows) break;
    T* out = c + c_rows[row + i];
#pragma GCC unroll 8
    for (int v = 0; v < Width; ++v) {
      const std::int64_t length = v + 1 < Width ? kLanes<T> : last;
      Vector<T> value = sums[i][v];
      if (adds) value = Add(value, load(out + v * kLanes<T>, length));
      if (bias != nullptr) value = Add(value, load(bias + v * kLanes<T>, length));
      store(rectified ? relu(value) : value, out + v * kLanes<T>, length);
    }
  }
}

template <int Width, class T>
HWY_NOINLINE void compute_panel(const Panel<T>& panel, std::int64_t row, std::int64_t end) {
  constexpr int kHeight = tile_height(Width);
  // Two tiles of 4 rows are quicker than one of 6 and one of 2, which has too few sums to keep the units busy.
  for (; end - row > (kHeight > 4 ? 4 : 0) && (kHeight != 6 || end - row > 8 || end - row <= 6); row += kHeight) {
    if (kHeight == 4 && end - row == 1) break;
    compute_tile<kHeight, Width>(panel, row, std::min<std::int64_t>(kHeight, end - row));
  }
  if constexpr (kHeight > 4) {
    for (; end - row > 1; row += 4) compute_tile<4, Width>(panel, row, std::min<std::int64_t>(4, end - row));
  }
  if constexpr (kHeight > 1) {
    if (row < end) compute_tile<1, Width>(panel, row, 1);
  }
}

// Copies a strip of `b` into flat rows of `width` elements, padded with zeros.
template <class T>
void pack(const Matrix<const T>& b, const T* first, std::int64_t depth, std::int64_t columns, std::int64_t width,
          T* packed) {
  const Tag<T> d;
  const std::int64_t row_stride = b.rows.stride;
  const std::int64_t column_stride = b.columns.stride;
  if (column_stride == 1) {
    for (std::int64_t step = 0; step < depth; ++step, first += row_stride, packed += width) {
      for_each_vector<T>(columns, [&](std::int64_t j, std::int64_t length)
                                      REEL_LAMBDA { Store(load(first + j, length), d, packed + j); });
    }
    return;
  }
  if (columns < width) {
    for (std::int64_t step = 1; step <= depth; ++step) Store(Zero(d), d, packed + step * width - kLanes<T>);
  }
  std::int64_t j = 0;
  for (; j + 4 <= columns; j += 4) {
    const T* from = first + j * column_stride;
    for (std::int64_t step = 0; step < depth; ++step, from += row_stride) {
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) packed[step * width + j + i] = from[i * column_stride];
    }
  }
  for (; j < columns; ++j) {
    for (std::int64_t step = 0; step < depth; ++step)
      packed[step * width + j] = first[j * column_stride + step * row_stride];
  }
}

// How many vectors wide the next panel is. A panel of one vector is slow, so it is avoided where that is possible.
constexpr std::int64_t panel_width(std::int64_t vectors_left) {
  if (vectors_left == kUsualWidth + 1) return 3;
  return std::min<std::int64_t>(vectors_left, kUsualWidth);
}

template <class T>
void multiply(const Product<T>& p) {
  HWY_ALIGN T packed[kDepth * std::max(kUsualWidth, 3) * kLanes<T>];
  std::int64_t a_offsets[kDepth];
  const std::int64_t blocks = std::max<std::int64_t>((p.k + kDepth - 1) / kDepth, 1);
  const std::int64_t block_depth = blocks == 1 ? p.k : (p.k + blocks - 1) / blocks;
  const std::int64_t block_rows =
      p.m <= 96 ? p.m : kBlockBytes / (24 * sizeof(T)) / std::max<std::int64_t>(block_depth, 8) * 24;
  const bool flat_b = p.b.columns.stride == 1;

  for (std::int64_t block = 0; block < blocks; ++block) {
    const std::int64_t step = block * block_depth;
    const std::int64_t depth = std::max<std::int64_t>(std::min(block_depth, p.k - step), 0);
    for (std::int64_t i = 0; i < depth; ++i) a_offsets[i] = p.a.columns[step + i];
    for (std::int64_t row = 0; row < p.m; row += block_rows) {
      const std::int64_t end = std::min(row + block_rows, p.m);
      for (std::int64_t column = 0; column < p.n;) {
        const bool single_row = p.m == 1 && flat_b && p.n - column >= kRowWidth * kLanes<T>;
        const std::int64_t vectors = single_row ? kRowWidth : panel_width((p.n - column + kLanes<T> - 1) / kLanes<T>);
        const std::int64_t width = vectors * kLanes<T>;
        Panel<T> panel{.product = p,
                       .column = column,
                       .columns = std::min(width, p.n - column),
                       .depth = depth,
                       .a_offsets = a_offsets,
                       .b = p.b.data + step * p.b.rows.stride + column * p.b.columns.stride,
                       .b_stride = p.b.rows.stride,
                       .adds = p.accumulate || block > 0,
                       .finishes = block + 1 == blocks};
        // A copy pays once several tiles read it.
        if (!flat_b || panel.columns < width || end - row > 12) {
          pack(p.b, panel.b, depth, panel.columns, width, packed);
          panel.b = packed;
          panel.b_stride = width;
        }
        switch (vectors) {
          case 1: compute_panel<1>(panel, row, end); break;
          case 2: compute_panel<2>(panel, row, end); break;
          case 3: compute_panel<3>(panel, row, end); break;
          case kRowWidth: compute_panel<kRowWidth>(panel, row, end); break;
          default: compute_panel<kUsualWidth>(panel, row, end);
        }
        column += width;
      }
    }
  }
}

template <class T>
void multiply_vector(const Product<T>& p) {
  const Tag<T> d;
  constexpr int kHeight = 4;
  constexpr std::int64_t kBlock = kDepth * kLanes<T>;
  const Panel<T> panel{p, 0, 1, p.k, nullptr, nullptr, 0, p.accumulate, true};
  for (std::int64_t row = 0; row < p.m; row += kHeight) {
    const T* a[kHeight];
    for (int i = 0; i < kHeight; ++i) a[i] = p.a.data + p.a.rows[std::min(row + i, p.m - 1)];
    T totals[kHeight] = {};
    for (std::int64_t first = 0; first < p.k; first += kBlock) {
      Vector<T> sums[kHeight] = {Zero(d), Zero(d), Zero(d), Zero(d)};
      for_each_vector<T>(std::min(kBlock, p.k - first), [&](std::int64_t step, std::int64_t length) REEL_LAMBDA {
        const Vector<T> right = load(p.b.data + first + step, length);
#pragma GCC unroll 4
        for (int i = 0; i < kHeight; ++i) sums[i] = MulAdd(load(a[i] + first + step, length), right, sums[i]);
      });
#pragma GCC unroll 4
      for (int i = 0; i < kHeight; ++i) totals[i] += GetLane(SumOfLanes(d, sums[i]));
    }
    scatter_tile(panel, row, std::min<std::int64_t>(kHeight, p.m - row), totals, 1);
  }
}

template <class T>
void fill_for(Routines<T>& routines) {
  routines.multiply = multiply<T>;
  routines.multiply_vector = multiply_vector<T>;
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
