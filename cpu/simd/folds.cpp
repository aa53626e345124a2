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

// NaN is noted apart from a maximum or minimum, which keeps it out of the chain that each step must wait for.
template <Fold Kind, class T>
struct Chain {
  HWY_INLINE Chain() {}  // NOLINT(modernize-use-equals-default): g++ would compile an implicit one for the wrong target

  HWY_INLINE void start(Vector<T> x) {
    total = x;
    nans = Zero(Tag<T>());
    if constexpr (Kind != Fold::sum) nans = VecFromMask(Tag<T>(), IsNaN(x));
  }

  HWY_INLINE void add(Vector<T> x) {
    if constexpr (Kind == Fold::sum) {
      total = Add(total, x);
    } else {
      total = Kind == Fold::max ? Max(total, x) : Min(total, x);
      nans = Or(nans, VecFromMask(Tag<T>(), IsNaN(x)));
    }
  }

  HWY_INLINE Vector<T> result() const {
    if constexpr (Kind == Fold::sum) return total;
    return IfThenElse(MaskFromVec(nans), Set(Tag<T>(), std::numeric_limits<T>::quiet_NaN()), total);
  }

  Vector<T> total;
  Vector<T> nans;
};

template <Fold Kind, class T>
T fold_as(const T* x, std::int64_t count) {
  const Tag<T> d;
  constexpr std::int64_t kChains = 4;  // enough to hide the latency of an addition
  const Vector<T> neutral = Kind == Fold::sum ? Zero(d) : Set(d, x[0]);
  Chain<Kind, T> chains[kChains];
#pragma GCC unroll 4
  for (Chain<Kind, T>& chain : chains) chain.start(neutral);
  std::int64_t i = 0;
  for (; i + kChains * kLanes<T> <= count; i += kChains * kLanes<T>) {
#pragma GCC unroll 4
    for (int c = 0; c < kChains; ++c) chains[c].add(LoadU(d, x + i + c * kLanes<T>));
  }
  chains[0].add(chains[1].result());
  chains[2].add(chains[3].result());
  chains[0].add(chains[2].result());
  for (; i < count; i += kLanes<T>) chains[0].add(IfThenElse(FirstN(d, count - i), load(x + i, count - i), neutral));
  const Vector<T> all = chains[0].total;
  if constexpr (Kind == Fold::sum) return GetLane(SumOfLanes(d, all));
  if (!AllFalse(d, MaskFromVec(chains[0].nans))) return std::numeric_limits<T>::quiet_NaN();
  return Kind == Fold::max ? max_of_lanes(all) : min_of_lanes(all);
}

// Folds `Width` vectors of columns, of which the last may be short.
template <Fold Kind, int Width, class T>
HWY_INLINE void fold_columns(const T* x, std::int64_t rows, std::int64_t stride, std::int64_t last, T* out) {
  Chain<Kind, T> totals[Width];
#pragma GCC unroll 4
  for (int v = 0; v < Width; ++v) totals[v].start(load(x + v * kLanes<T>, v + 1 < Width ? kLanes<T> : last));
  for (std::int64_t row = 1; row < rows; ++row) {
    x += stride;
#pragma GCC unroll 4
    for (int v = 0; v < Width; ++v) totals[v].add(load(x + v * kLanes<T>, v + 1 < Width ? kLanes<T> : last));
  }
#pragma GCC unroll 4
  for (int v = 0; v < Width; ++v) store(totals[v].result(), out + v * kLanes<T>, v + 1 < Width ? kLanes<T> : last);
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
