// Products whose sums have only a few terms, as a first layer's on a table of numbers do. A tile of sums would spend
// much of its time being cleared and stored. Here rows of `a` stay in registers, and each sum goes out as it is made.
#include <reel/cpu/simd/routines.h>
#include <reel/cpu/simd/targets.h>

#include <algorithm>
#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/shallow_products.cpp"
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/tiles-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr int kHeight = kManyRegisters ? 4 : 2;

// Some columns of `b`, packed so that each vector's terms follow each other, and then its bias.
template <class T>
struct Panel {
  const T* packed;
  std::int64_t column;
  std::int64_t columns;
};

// The terms are added in the order of the direct product, which gives the same bits.
template <int Depth, class T>
void multiply_panel(const Product<T>& p, const Panel<T> panel) {
  const Tag<T> d;
  const std::int64_t rows = p.m;
  const Matrix<const T> a = p.a;
  const Matrix<T> c = p.c;
  const bool has_bias = p.bias.data != nullptr;
  const bool rectified = p.relu;
  for (std::int64_t top = 0; top < rows; top += kHeight) {
    Vector<T> left[kHeight][Depth];
    T* out[kHeight];
#pragma GCC unroll 4
    for (int i = 0; i < kHeight; ++i) {
      const std::int64_t row = std::min(top + i, rows - 1);
      out[i] = c.data + row * c.rows.stride + panel.column;
#pragma GCC unroll 6
      for (int step = 0; step < Depth; ++step)
        left[i][step] = Set(d, a.data[row * a.rows.stride + step * a.columns.stride]);
    }
    const std::int64_t below = top + 2 * kHeight <= rows ? kHeight * c.rows.stride : 0;
    const T* right = panel.packed;
    for_each_vector<T>(panel.columns, [&](std::int64_t j, std::int64_t length) REEL_LAMBDA {
      Vector<T> sums[kHeight];
#pragma GCC unroll 6
      for (int step = 0; step < Depth; ++step) {
        const Vector<T> terms = Load(d, right + step * kLanes<T>);
#pragma GCC unroll 4
        for (int i = 0; i < kHeight; ++i) sums[i] = MulAdd(left[i][step], terms, step == 0 ? Zero(d) : sums[i]);
      }
#pragma GCC unroll 4
      for (int i = 0; i < kHeight; ++i) {
        __builtin_prefetch(out[i] + below + j, 1);
        if (has_bias) sums[i] = Add(sums[i], Load(d, right + Depth * kLanes<T>));
        store(rectified ? relu(sums[i]) : sums[i], out[i] + j, length);
      }
      right += (Depth + 1) * kLanes<T>;
    });
  }
}

template <class T, int... Less>
constexpr auto panel_routines(std::integer_sequence<int, Less...> /*depths*/) {
  return std::array{multiply_panel<Less + 1, T>...};
}

template <class T>
void multiply_shallow(const Product<T>& p) {
  static constexpr auto kRoutines = panel_routines<T>(std::make_integer_sequence<int, kShallowDepth>());
  constexpr std::int64_t kRoom = 16 * 1024 / sizeof(T);  // which stays in L1
  const std::int64_t widest = kRoom / (p.k + 1) / kLanes<T> * kLanes<T>;
  HWY_ALIGN T packed[kRoom];
  for (std::int64_t column = 0; column < p.n; column += widest) {
    const std::int64_t columns = std::min(widest, p.n - column);
    T* to = packed;
    for (std::int64_t j = column; j < column + columns; j += kLanes<T>, to += (p.k + 1) * kLanes<T>) {
      const std::int64_t length = std::min(kLanes<T>, p.n - j);
      if (p.b.columns.stride == 1) {
        for (std::int64_t step = 0; step < p.k; ++step)
          Store(load(p.b.data + step * p.b.rows.stride + j, length), Tag<T>(), to + step * kLanes<T>);
      } else {
        pack(p.b, {0, p.k, j, length}, kLanes<T>, to);
      }
      if (p.bias.data != nullptr) Store(load(p.bias.data + j, length), Tag<T>(), to + p.k * kLanes<T>);
    }
    kRoutines[p.k - 1](p, {packed, column, columns});
  }
}

void fill(Table& table) {
  table.float32.multiply_shallow = multiply_shallow<float>;
  table.float64.multiply_shallow = multiply_shallow<double>;
}

}  // namespace
}  // namespace reel::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu::simd {
HWY_EXPORT(fill);
void add_shallow_products(Table& table) { HWY_DYNAMIC_DISPATCH(fill)(table); }
}  // namespace reel::cpu::simd
#endif
