// Sums, maxima and minima of arrays and of columns.
#include <reel/cpu/simd/routines.h>
#include <reel/cpu/simd/targets.h>

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/folds.cpp"
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/vectors-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

template <Fold Kind, class V>
HWY_INLINE V combine(V a, V b) {
  if constexpr (Kind == Fold::sum) return Add(a, b);
  if constexpr (Kind == Fold::max) return maximum(a, b);
  return minimum(a, b);
}

template <Fold Kind, class T>
T fold_as(const T* x, std::int64_t count) {
  const Tag<T> d;
  constexpr std::int64_t kChains = 4;  // enough to hide the latency of an addition
  const Vector<T> neutral = Kind == Fold::sum ? Zero(d) : Set(d, x[0]);
  Vector<T> chains[kChains] = {neutral, neutral, neutral, neutral};
  std::int64_t i = 0;
  for (; i + kChains * kLanes<T> <= count; i += kChains * kLanes<T>) {
#pragma GCC unroll 4
    for (int c = 0; c < kChains; ++c) chains[c] = combine<Kind>(chains[c], LoadU(d, x + i + c * kLanes<T>));
  }
  Vector<T> all = combine<Kind>(combine<Kind>(chains[0], chains[1]), combine<Kind>(chains[2], chains[3]));
  for (; i < count; i += kLanes<T>) {
    all = combine<Kind>(all, IfThenElse(FirstN(d, count - i), load(x + i, count - i), neutral));
  }
  if constexpr (Kind == Fold::sum) return GetLane(SumOfLanes(d, all));
  if (!AllFalse(d, IsNaN(all))) return std::numeric_limits<T>::quiet_NaN();
  return GetLane(Kind == Fold::max ? MaxOfLanes(d, all) : MinOfLanes(d, all));
}

// Folds `Width` vectors of columns, of which the last may be short.
template <Fold Kind, int Width, class T>
HWY_INLINE void fold_columns(const T* x, std::int64_t rows, std::int64_t stride, std::int64_t last, T* out) {
  Vector<T> totals[Width];
#pragma GCC unroll 4
  for (int v = 0; v < Width; ++v) totals[v] = load(x + v * kLanes<T>, v + 1 < Width ? kLanes<T> : last);
  for (std::int64_t row = 1; row < rows; ++row) {
    x += stride;
#pragma GCC unroll 4
    for (int v = 0; v < Width; ++v)
      totals[v] = combine<Kind>(totals[v], load(x + v * kLanes<T>, v + 1 < Width ? kLanes<T> : last));
  }
#pragma GCC unroll 4
  for (int v = 0; v < Width; ++v) store(totals[v], out + v * kLanes<T>, v + 1 < Width ? kLanes<T> : last);
}

template <Fold Kind, class T>
void fold_rows_as(const T* x, std::int64_t rows, std::int64_t stride, std::int64_t columns, T* out) {
  for (; columns > 4 * kLanes<T>; columns -= 4 * kLanes<T>, x += 4 * kLanes<T>, out += 4 * kLanes<T>) {
    fold_columns<Kind, 4>(x, rows, stride, kLanes<T>, out);
  }
  const std::int64_t last = (columns - 1) % kLanes<T> + 1;
  switch ((columns - 1) / kLanes<T>) {
    case 0: fold_columns<Kind, 1>(x, rows, stride, last, out); break;
    case 1: fold_columns<Kind, 2>(x, rows, stride, last, out); break;
    case 2: fold_columns<Kind, 3>(x, rows, stride, last, out); break;
    default: fold_columns<Kind, 4>(x, rows, stride, last, out);
  }
}

template <class T>
T fold(Fold kind, const T* x, std::int64_t count) {
  if (kind == Fold::sum) return fold_as<Fold::sum>(x, count);
  return kind == Fold::max ? fold_as<Fold::max>(x, count) : fold_as<Fold::min>(x, count);
}

template <class T>
void fold_rows(Fold kind, const T* x, std::int64_t rows, std::int64_t stride, std::int64_t columns, T* out) {
  if (kind == Fold::sum) fold_rows_as<Fold::sum>(x, rows, stride, columns, out);
  if (kind == Fold::max) fold_rows_as<Fold::max>(x, rows, stride, columns, out);
  if (kind == Fold::min) fold_rows_as<Fold::min>(x, rows, stride, columns, out);
}

void fill(Table& table) {
  table.float32.fold = fold<float>;
  table.float64.fold = fold<double>;
  table.float32.fold_rows = fold_rows<float>;
  table.float64.fold_rows = fold_rows<double>;
}

}  // namespace
}  // namespace reel::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu::simd {
HWY_EXPORT(fill);
void add_folds(Table& table) { HWY_DYNAMIC_DISPATCH(fill)(table); }
}  // namespace reel::cpu::simd
#endif
