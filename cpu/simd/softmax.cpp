// The passes over rows that softmax and cross-entropy are made of.
#include <reel/cpu/simd/routines.h>
#include <reel/cpu/simd/targets.h>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/softmax.cpp"
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/math-inl.h>
#include <reel/cpu/simd/tiles-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

// Rows shorter than this would spend their time on sums across lanes.
template <class T>
constexpr std::int64_t kNarrow = 2 * kLanes<T>;
constexpr std::int64_t kNarrowRows = 32;

// NaN may or may not win, which is harmless: it reaches the sum either way.
template <class T>
HWY_INLINE T row_maximum(const T* row, std::int64_t columns) {
  const Tag<T> d;
  Vector<T> even = LoadU(d, row + columns - kLanes<T>);
  Vector<T> odd = LoadU(d, row + columns - 2 * kLanes<T>);
  for (std::int64_t i = 0; i + 2 * kLanes<T> <= columns; i += 2 * kLanes<T>) {
    even = Max(even, LoadU(d, row + i));
    odd = Max(odd, LoadU(d, row + i + kLanes<T>));
  }
  return max_of_lanes(Max(even, odd));
}

// Calls `visit(first, count)` for whole fours of columns if it can, which move in vectors. They may overlap.
template <class Visit>
HWY_INLINE void in_fours(std::int64_t columns, const Visit& visit) {
  if (columns < 4) return visit(0, columns);
  for (std::int64_t first = 0; first < columns; first += 4) visit(std::min(first, columns - 4), 4);
}

// Up to kNarrowRows rows, transposed so that each lane works on a row of its own.
template <class T>
struct NarrowTile {
  HWY_INLINE NarrowTile(const T* x, std::int64_t rows, std::int64_t width) : columns(width) {
    for (std::int64_t column = 0; column < columns && rows % kLanes<T> != 0; ++column)
      Store(Zero(Tag<T>()), Tag<T>(), cells[column] + rows / kLanes<T> * kLanes<T>);
    in_fours(columns, [&](std::int64_t first, std::int64_t count) REEL_LAMBDA {
      transpose<false>(x + first, columns, rows, count, &cells[0][0] + first * kNarrowRows, kNarrowRows);
    });
  }

  // Leaves exp(x - maximum) in the cells of a vector of rows, and returns their sums.
  HWY_INLINE Vector<T> exponentiate(std::int64_t row, Vector<T>& greatest) {
    const Tag<T> d;
    greatest = Load(d, cells[0] + row);
    for (std::int64_t column = 1; column < columns; ++column) greatest = Max(greatest, Load(d, cells[column] + row));
    Vector<T> sum = Zero(d);
    for (std::int64_t column = 0; column < columns; ++column) {
      const Vector<T> term = exp_of_nonpositive(Sub(Load(d, cells[column] + row), greatest));
      Store(term, d, cells[column] + row);
      sum = Add(sum, term);
    }
    return sum;
  }

  HWY_INLINE void write(std::int64_t rows, T* out) const {
    in_fours(columns, [&](std::int64_t first, std::int64_t count) REEL_LAMBDA {
      // NOLINTNEXTLINE(readability-suspicious-call-argument): the tile's rows are the output's columns
      transpose<false>(&cells[0][0] + first * kNarrowRows, kNarrowRows, count, rows, out + first, columns);
    });
  }

  HWY_ALIGN T cells[kNarrow<T>][kNarrowRows];
  std::int64_t columns;
};

template <class T>
void narrow_statistics(const T* x, std::int64_t rows, std::int64_t columns, T* maxima, T* sums) {
  NarrowTile<T> tile(x, rows, columns);
  for (std::int64_t row = 0; row < rows; row += kLanes<T>) {
    Vector<T> greatest;
    store(tile.exponentiate(row, greatest), sums + row, rows - row);
    store(greatest, maxima + row, rows - row);
  }
}

template <class T>
void narrow_softmax(const T* x, std::int64_t all_rows, std::int64_t columns, T* out) {
  const Tag<T> d;
  for (; all_rows > 0; all_rows -= kNarrowRows, x += kNarrowRows * columns, out += kNarrowRows * columns) {
    const std::int64_t rows = std::min(kNarrowRows, all_rows);
    NarrowTile<T> tile(x, rows, columns);
    for (std::int64_t row = 0; row < rows; row += kLanes<T>) {
      Vector<T> greatest;
      const Vector<T> scale = Div(Set(d, 1), tile.exponentiate(row, greatest));
      for (std::int64_t column = 0; column < columns; ++column)
        Store(Mul(Load(d, tile.cells[column] + row), scale), d, tile.cells[column] + row);
    }
    tile.write(rows, out);
  }
}

// The sum of exp(x - maximum) along a row. `keep(i, terms, length)` sees each vector of those.
template <class T, class Keep>
HWY_INLINE T sum_of_exps(const T* x, std::int64_t columns, T maximum, const T* next_row, const Keep& keep) {
  constexpr std::int64_t kBlock = 128 * kLanes<T>;  // each lane's sum stays short, and so accurate
  const Tag<T> d;
  const Vector<T> greatest = Set(d, maximum);
  double total = 0;
  for (std::int64_t first = 0; first < columns; first += kBlock) {
    Vector<T> sum = Zero(d);
    for_each_vector<T>(std::min(kBlock, columns - first), [&](std::int64_t i, std::int64_t length) REEL_LAMBDA {
      __builtin_prefetch(next_row + first + i);  // it comes in from memory while this row is computed
      const Vector<T> terms = exp_of_nonpositive(Sub(load(x + first + i, length), greatest));
      keep(first + i, terms, length);
      sum = Add(sum, length == kLanes<T> ? terms : IfThenElseZero(FirstN(d, length), terms));
    });
    total += GetLane(SumOfLanes(d, sum));
  }
  return static_cast<T>(total);
}

template <class T>
void softmax_statistics(const T* x, std::int64_t rows, std::int64_t columns, T* maxima, T* sums) {
  if (columns < kNarrow<T>) {
    for (std::int64_t row = 0; row < rows; row += kNarrowRows) {
      narrow_statistics(x + row * columns, std::min(kNarrowRows, rows - row), columns, maxima + row, sums + row);
    }
    return;
  }
  for (std::int64_t row = 0; row < rows; ++row, x += columns) {
    maxima[row] = row_maximum(x, columns);
    sums[row] = sum_of_exps(x, columns, maxima[row], row + 1 < rows ? x + columns : x,
                            [](std::int64_t /*i*/, Vector<T> /*terms*/, std::int64_t /*length*/) REEL_LAMBDA {});
  }
}

// Each pass goes over a few rows, so that the processor need not wait for one row's maximum or sum.
template <class T>
void softmax(const T* x, std::int64_t all_rows, std::int64_t columns, T* out) {
  if (columns < kNarrow<T>) return narrow_softmax(x, all_rows, columns, out);
  constexpr std::int64_t kMostRows = 8;
  const std::int64_t block = std::clamp<std::int64_t>(2048 / columns, 1, kMostRows);
  for (; all_rows > 0; all_rows -= block) {
    const std::int64_t rows = std::min(block, all_rows);
    T values[kMostRows];  // each row's maximum, and then its sum
    for (std::int64_t row = 0; row < rows; ++row) values[row] = row_maximum(x + row * columns, columns);
    for (std::int64_t row = 0; row < rows; ++row, x += columns) {
      T* const terms = out + row * columns;
      values[row] = sum_of_exps(x, columns, values[row], row + block < all_rows ? x + block * columns : x,
                                [&](std::int64_t i, Vector<T> some, std::int64_t length)
                                    REEL_LAMBDA { store(some, terms + i, length); });
    }
    for (std::int64_t row = 0; row < rows; ++row, out += columns) {
      const Vector<T> scale = Set(Tag<T>(), 1 / values[row]);
      for_each_vector<T>(columns, [&](std::int64_t i, std::int64_t length)
                                      REEL_LAMBDA { store(Mul(load(out + i, length), scale), out + i, length); });
    }
  }
}

template <class T>
void narrow_scaled_exp(const T* x, std::int64_t rows, std::int64_t columns, const T* maxima, const T* scales, T* out) {
  const Tag<T> d;
  NarrowTile<T> tile(x, rows, columns);
  for (std::int64_t row = 0; row < rows; row += kLanes<T>) {
    const Vector<T> greatest = load(maxima + row, rows - row);
    const Vector<T> scale = load(scales + row, rows - row);
    for (std::int64_t column = 0; column < columns; ++column) {
      T* const cells = tile.cells[column] + row;
      Store(Mul(exp_of_nonpositive(Sub(Load(d, cells), greatest)), scale), d, cells);
    }
  }
  tile.write(rows, out);
}

template <class T>
void scaled_exp(const T* x, std::int64_t rows, std::int64_t columns, const T* maxima, const T* scales, T* out) {
  const Tag<T> d;
  if (2 * columns <= kLanes<T> && rows >= kLanes<T>) {
    for (std::int64_t row = 0; row < rows; row += kNarrowRows) {
      narrow_scaled_exp(x + row * columns, std::min(kNarrowRows, rows - row), columns, maxima + row, scales + row,
                        out + row * columns);
    }
    return;
  }
  for (std::int64_t row = 0; row < rows; ++row, x += columns, out += columns) {
    const Vector<T> greatest = Set(d, maxima[row]);
    const Vector<T> scale = Set(d, scales[row]);
    for_each_vector<T>(columns, [&](std::int64_t i, std::int64_t length) REEL_LAMBDA {
      store(Mul(exp_of_nonpositive(Sub(load(x + i, length), greatest)), scale), out + i, length);
    });
  }
}

template <class T>
void log_array(const T* x, std::int64_t count, T* out) {
  const Tag<T> d;
  for_each_vector<T>(count, [&](std::int64_t i, std::int64_t length) REEL_LAMBDA {
    store(log(IfThenElse(FirstN(d, length), load(x + i, length), Set(d, 1))), out + i, length);
  });
}

template <class T>
void fill_for(Routines<T>& routines) {
  routines.softmax_statistics = softmax_statistics<T>;
  routines.scaled_exp = scaled_exp<T>;
  routines.softmax = softmax<T>;
  routines.log = log_array<T>;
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
void add_softmax(Table& table) { HWY_DYNAMIC_DISPATCH(fill)(table); }
}  // namespace reel::cpu::simd
#endif
