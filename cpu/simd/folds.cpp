// Sums, maxima and minima of arrays and of columns.
#include <reel/cpu/simd/routines.h>
#include <reel/cpu/simd/targets.h>

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/folds.cpp"
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/vectors-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

// For columns. NaN is noted apart from a maximum or minimum, which keeps it out of the chain that each step must wait
// for.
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

constexpr int kChains = 4;  // enough to hide the latency of an addition

// How many elements lie between the last whole vector's boundary and `x`. A load across two cache lines takes twice as
// long, which matters only with wide vectors.
template <class T>
HWY_INLINE std::int64_t misalignment(const T* x) {
  if constexpr (kLanes<T> * sizeof(T) < 32) return 0;
  return static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(x) / sizeof(T) % kLanes<T>);
}

// Highway leaves the order of its own sum open.
template <class V>
HWY_INLINE TFromV<V> sum_by_halves(V x) {  // NOLINT(misc-no-recursion): another template
#if HWY_TARGET != HWY_SCALAR
  if constexpr (MaxLanes(DFromV<V>()) > 1) return sum_by_halves(Add(LowerHalf(x), UpperHalf(Half<DFromV<V>>(), x)));
#endif
  return GetLane(x);
}

// `far` are plain terms that may well come from main memory.
enum class Terms : std::uint8_t { plain, far, squared, even };

// Aligning the loads only rotates the lanes of the chains. Those are added up by halves, which gives the same bits for
// any rotation, and so at any address.
template <Terms Taken, class T>
HWY_INLINE T sum_of(const T* x, std::int64_t count) {
  const Tag<T> d;
  const auto term = [](Vector<T> value) REEL_LAMBDA { return Taken == Terms::squared ? Mul(value, value) : value; };
  Vector<T> chains[kChains] = {Zero(d), Zero(d), Zero(d), Zero(d)};
  if constexpr (kLanes<T> * sizeof(T) >= 32 && Taken != Terms::even) {
    if (const std::int64_t before = misalignment(x); before != 0 && count >= kChains * kLanes<T>) {
      chains[kChains - 1] = Add(Zero(d), term(MaskedLoad(Not(FirstN(d, before)), d, x - before)));
      x += kLanes<T> - before;
      count -= kLanes<T> - before;
    }
  }
  for (; count >= kChains * kLanes<T>; count -= kChains * kLanes<T>, x += kChains * kLanes<T>) {
#pragma GCC unroll 4
    for (int c = 0; c < kChains; ++c) {
      const T* const from = x + c * kLanes<T>;
      chains[c] =
          Add(chains[c], term(Taken == Terms::far || Taken == Terms::even ? load_by_halves(from) : LoadU(d, from)));
    }
  }
#pragma GCC unroll 4
  for (int c = 0; c < kChains; ++c) {
    if (count > c * kLanes<T>) chains[c] = Add(chains[c], term(load(x + c * kLanes<T>, count - c * kLanes<T>)));
  }
  const Vector<T> even = Add(chains[0], chains[2]);
  if (Taken == Terms::even && kLanes<T> == 1) return GetLane(even);
  const Vector<T> all = Add(even, Add(chains[1], chains[3]));
  return sum_by_halves(Taken == Terms::even ? OddEven(Zero(d), all) : all);
}

// The elements in between go into lanes that are left out at the end.
template <class T>
T sum_every_other(const T* x, std::int64_t count) {
  return sum_of<Terms::even>(x, 2 * count - 1);
}

// Vectors may overlap. A sum beside each chain shows a NaN more cheaply than a test of each.
template <Fold Kind, class T>
HWY_INLINE T extreme_of(const T* x, std::int64_t count) {
  const Tag<T> d;
  const auto better = [](Vector<T> a, Vector<T> b) REEL_LAMBDA { return Kind == Fold::max ? Max(a, b) : Min(a, b); };
  Vector<T> best = count < kLanes<T> ? IfThenElse(FirstN(d, count), load(x, count), Set(d, x[0])) : LoadU(d, x);
  Vector<T> sum = best;
  const auto meet = [&](Vector<T> a, Vector<T> b) REEL_LAMBDA {
    best = better(best, better(a, b));
    sum = Add(sum, Add(a, b));
  };
  if (count > kLanes<T>) {
    const std::int64_t last = count - kLanes<T>;
    std::int64_t i = kLanes<T> - misalignment(x);
    for (; i + 3 * kLanes<T> < last; i += 4 * kLanes<T>) {
      const Vector<T> v[] = {LoadU(d, x + i), LoadU(d, x + i + kLanes<T>), LoadU(d, x + i + 2 * kLanes<T>),
                             LoadU(d, x + i + 3 * kLanes<T>)};
      best = better(best, better(better(v[0], v[1]), better(v[2], v[3])));
      sum = Add(sum, Add(Add(v[0], v[1]), Add(v[2], v[3])));
    }
    for (; i < count; i += 2 * kLanes<T>)
      meet(LoadU(d, x + std::min(i, last)), LoadU(d, x + std::min(i + kLanes<T>, last)));
  }
  // Infinities of both signs give a NaN too.
  if (HWY_UNLIKELY(!AllFalse(d, IsNaN(sum))) && std::any_of(x, x + count, [](T value) { return std::isnan(value); }))
    return std::numeric_limits<T>::quiet_NaN();
  const T extreme = Kind == Fold::max ? max_of_lanes(best) : min_of_lanes(best);
  if (extreme != 0) return extreme;
  // Which of two zeros has won depends on the address, so the first one is taken.
  return *std::find(x, x + count - 1, T{0});
}

// Folds `Width` vectors of columns, of which the last may be short: the row `top`, and then the rows from `x` on.
template <Fold Kind, int Width, class T>
HWY_INLINE void fold_columns(const T* top, const T* x, std::int64_t rows, std::int64_t stride, std::int64_t last,
                             T* out) {
  Chain<Kind, T> totals[Width];
#pragma GCC unroll 4
  for (int v = 0; v < Width; ++v) totals[v].start(load(top + v * kLanes<T>, v + 1 < Width ? kLanes<T> : last));
  for (std::int64_t row = 0; row < rows; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < Width; ++v)
      totals[v].add(load_by_halves(x + row * stride + v * kLanes<T>, v + 1 < Width ? kLanes<T> : last));
  }
#pragma GCC unroll 4
  for (int v = 0; v < Width; ++v) store(totals[v].result(), out + v * kLanes<T>, v + 1 < Width ? kLanes<T> : last);
}

#if HWY_TARGET == HWY_AVX2
// For rows of half a vector to a whole one. Some AMD processors take several times as long over a masked load.
template <Fold Kind, class T>
HWY_INLINE void fold_overlapping_halves(const T* top, const T* x, std::int64_t rows, std::int64_t stride,
                                        std::int64_t columns, T* out) {
  const Half<Tag<T>> half;
  const std::int64_t second = columns - kLanes<T> / 2;
  const auto get = [&](const T* row)
                       REEL_LAMBDA { return Combine(Tag<T>(), LoadU(half, row + second), LoadU(half, row)); };
  Chain<Kind, T> total;
  total.start(get(top));
  for (std::int64_t row = 0; row < rows; ++row) total.add(get(x + row * stride));
  StoreU(LowerHalf(total.result()), half, out);
  StoreU(UpperHalf(half, total.result()), half, out + second);
}
#endif

template <Fold Kind, class T>
void fold_band(const T* top, const T* x, std::int64_t rows, std::int64_t stride, std::int64_t columns, T* out) {
#if HWY_TARGET == HWY_AVX2
  if (columns >= kLanes<T> / 2 && columns < kLanes<T>)
    return fold_overlapping_halves<Kind>(top, x, rows, stride, columns, out);
#endif
  constexpr std::int64_t kWidth = 4 * kLanes<T>;
  for (; columns > kWidth; columns -= kWidth, top += kWidth, x += kWidth, out += kWidth)
    fold_columns<Kind, 4>(top, x, rows, stride, kLanes<T>, out);
  const std::int64_t last = (columns - 1) % kLanes<T> + 1;
  switch ((columns - 1) / kLanes<T>) {
    case 0: fold_columns<Kind, 1>(top, x, rows, stride, last, out); break;
    case 1: fold_columns<Kind, 2>(top, x, rows, stride, last, out); break;
    case 2: fold_columns<Kind, 3>(top, x, rows, stride, last, out); break;
    default: fold_columns<Kind, 4>(top, x, rows, stride, last, out);
  }
}

template <class T>
constexpr std::int64_t kLongRow = 1024 / sizeof(T);

// Long rows go in bands of a few, as the processor fetches ahead along only so many.
template <Fold Kind, class T>
void fold_rows_as(const T* x, std::int64_t rows, std::int64_t stride, std::int64_t columns, T* out) {
  constexpr std::int64_t kBand = 8;
  const std::int64_t first_band = columns >= kLongRow<T> ? std::min(kBand, rows) : rows;
  fold_band<Kind>(x, rows > 1 ? x + stride : x, first_band - 1, stride, columns, out);
  for (std::int64_t row = first_band; row < rows; row += kBand)
    fold_band<Kind>(out, x + row * stride, std::min(kBand, rows - row), stride, columns, out);
}

// Short rows that follow each other are first folded several side by side, which fills the vectors, or spares several
// passes down the same rows.
template <Fold Kind, class T>
void fold_any_rows(const T* x, std::int64_t rows, std::int64_t stride, std::int64_t columns, T* out) {
  constexpr std::int64_t kAbreast = 8;
  const bool gains = columns * sizeof(T) <= 32 || (columns > 4 * kLanes<T> && columns < kLongRow<T>);
  if (stride != columns || !gains || rows % kAbreast != 0 || rows < 4 * kAbreast)
    return fold_rows_as<Kind>(x, rows, stride, columns, out);
  HWY_ALIGN T parts[kAbreast * kLongRow<T>];
  fold_rows_as<Kind>(x, rows / kAbreast, kAbreast * columns, kAbreast * columns, parts);
  fold_rows_as<Kind>(parts, kAbreast, columns, columns, out);
}

template <class T>
T fold(Fold kind, const T* x, std::int64_t count) {
  if (kind == Fold::sum) return sum_of<Terms::far>(x, count);
  return kind == Fold::max ? extreme_of<Fold::max>(x, count) : extreme_of<Fold::min>(x, count);
}

template <class T>
void fold_each(Fold kind, bool squares, const Stretches<T>& rows, T* out) {
  const auto each = [&](const auto& folded) REEL_LAMBDA {
    const T* x = rows.first;
    for (std::int64_t i = 0; i < rows.count; ++i, x += rows.stride) out[i] = folded(x);
  };
  if (squares) return each([&](const T* x) REEL_LAMBDA { return sum_of<Terms::squared>(x, rows.length); });
  if (kind == Fold::sum) return each([&](const T* x) REEL_LAMBDA { return sum_of<Terms::plain>(x, rows.length); });
  if (kind == Fold::max) return each([&](const T* x) REEL_LAMBDA { return extreme_of<Fold::max>(x, rows.length); });
  each([&](const T* x) REEL_LAMBDA { return extreme_of<Fold::min>(x, rows.length); });
}

template <class T>
void fold_rows(Fold kind, const T* x, std::int64_t rows, std::int64_t stride, std::int64_t columns, T* out) {
  if (kind == Fold::sum) fold_any_rows<Fold::sum>(x, rows, stride, columns, out);
  if (kind == Fold::max) fold_any_rows<Fold::max>(x, rows, stride, columns, out);
  if (kind == Fold::min) fold_any_rows<Fold::min>(x, rows, stride, columns, out);
}

void fill(Table& table) {
  table.float32.fold = fold<float>;
  table.float64.fold = fold<double>;
  table.float32.sum_every_other = sum_every_other<float>;
  table.float64.sum_every_other = sum_every_other<double>;
  table.float32.fold_each = fold_each<float>;
  table.float64.fold_each = fold_each<double>;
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
