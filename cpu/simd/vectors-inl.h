// Loading and storing the ends of arrays, and looping over whole ones.
// Highway includes this once for each target.
#if defined(REEL_SIMD_VECTORS) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_SIMD_VECTORS
#undef REEL_SIMD_VECTORS
#else
#define REEL_SIMD_VECTORS
#endif

#include <hwy/highway.h>

#include <cmath>
#include <cstdint>
#include <cstring>

// Goes after a lambda's parameters: it needs the target's instructions, and must vanish into its caller.
#undef REEL_LAMBDA
#define REEL_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {

using namespace hwy::HWY_NAMESPACE;

template <class T>
using Tag = ScalableTag<T>;
template <class T>
using Vector = Vec<Tag<T>>;
template <class T>
inline constexpr std::int64_t kLanes = MaxLanes(Tag<T>());

template <class V>
HWY_INLINE V splat(V /*like*/, double value) {
  return Set(DFromV<V>(), static_cast<TFromV<V>>(value));
}

/// Copies fewer elements than a vector holds, in a few moves of fixed sizes.
template <class T>
HWY_INLINE void copy_few(T* to, const T* from, std::int64_t count) {
#pragma GCC unroll 4
  for (std::int64_t piece = kLanes<T> / 2; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    std::memcpy(to, from, piece * sizeof(T));
    to += piece;
    from += piece;
  }
}

/// The first `count` elements, or a whole vector if that is fewer. Other lanes are zero, and their memory untouched.
template <class T>
HWY_INLINE Vector<T> load(const T* from, std::int64_t count) {
  const Tag<T> d;
  if (count >= kLanes<T>) return LoadU(d, from);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return MaskedLoad(FirstN(d, count), d, from);
#else
  HWY_ALIGN T lanes[kLanes<T>] = {};
  copy_few(lanes, from, count);
  return Load(d, lanes);
#endif
}

template <class T>
HWY_INLINE void store(Vector<T> value, T* to, std::int64_t count) {
  const Tag<T> d;
  if (count >= kLanes<T>) {
    StoreU(value, d, to);
    return;
  }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  BlendedStore(value, FirstN(d, count), d, to);
#else
  HWY_ALIGN T lanes[kLanes<T>];  // AVX2's masked store is slower than this on AMD processors
  Store(value, d, lanes);
  copy_few(to, lanes, count);
#endif
}

/// For reads from afar or across cache lines, which AMD's processors serve better in pieces of 32 bytes.
template <class T>
HWY_INLINE Vector<T> load_by_halves(const T* from) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const Half<Tag<T>> half;
  return Combine(Tag<T>(), LoadU(half, from + kLanes<T> / 2), LoadU(half, from));
#else
  return LoadU(Tag<T>(), from);
#endif
}

template <class T>
HWY_INLINE Vector<T> load_by_halves(const T* from, std::int64_t count) {
  return count >= kLanes<T> ? load_by_halves(from) : load(from, count);
}

/// Calls `body(first, length)` for each whole vector, with a constant length, and then for the rest.
template <class T, class Body>
HWY_INLINE void for_each_vector(std::int64_t count, const Body& body) {
  std::int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) body(i, kLanes<T>);
  if (i < count) body(i, count - i);
}

/// Fills `out` with `value(first, length)`, which may read those places of `out`. In a long array, only the first and
/// the last store can cross a cache line. They overlap the others, so this suits values that are cheap.
template <class T, class Value>
HWY_INLINE void fill_by_vectors(T* out, std::int64_t count, const Value& value) {
  constexpr std::int64_t kStep = kLanes<T>;
  if (count < 8 * kStep) {
    return for_each_vector<T>(
        count, [&](std::int64_t i, std::int64_t length) REEL_LAMBDA { store(value(i, length), out + i, length); });
  }
  const Vector<T> first = value(0, kStep);
  std::int64_t i = kStep - static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(out) / sizeof(T) % kStep);
#pragma GCC unroll 2
  for (; i < count - 2 * kStep; i += kStep) store(value(i, kStep), out + i, kStep);
  // Read before the store that may overlap it, but no sooner: out of order, it would upset the processor's fetching.
  const Vector<T> last = value(count - kStep, kStep);
  store(value(i, kStep), out + i, kStep);
  store(first, out, kStep);
  store(last, out + count - kStep, kStep);
}

/// Sets `totals` to the sums of the lanes of four vectors, in far fewer steps than one by one.
template <class T>
HWY_INLINE void sum_lanes(Vector<T> a, Vector<T> b, Vector<T> c, Vector<T> e, T* totals) {
  const Tag<T> d;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (sizeof(T) == 4) {
    const auto merged = [&](Vector<T> x, Vector<T> y)
                            REEL_LAMBDA { return Add(InterleaveLower(d, x, y), InterleaveUpper(d, x, y)); };
    const auto halved = [](auto v) REEL_LAMBDA {
      if constexpr (MaxLanes(DFromV<decltype(v)>()) > 4) {
        return Add(LowerHalf(v), UpperHalf(Half<DFromV<decltype(v)>>(), v));
      } else {
        return v;
      }
    };
    StoreU(halved(halved(merged(merged(a, c), merged(b, e)))), Full128<T>(), totals);
    return;
  }
#endif
  totals[0] = GetLane(SumOfLanes(d, a));
  totals[1] = GetLane(SumOfLanes(d, b));
  totals[2] = GetLane(SumOfLanes(d, c));
  totals[3] = GetLane(SumOfLanes(d, e));
}

// The processors' own max and min disagree about NaN. In these, it wins.
template <class V>
HWY_INLINE V maximum(V a, V b) {
  return IfThenElse(Or(Gt(a, b), IsNaN(a)), a, b);
}

template <class V>
HWY_INLINE V minimum(V a, V b) {
  return IfThenElse(Or(Lt(a, b), IsNaN(a)), a, b);
}

// Highway's emulated target starts these from the furthest finite number, and so never gives an infinity of that sign.
template <class V>
HWY_INLINE TFromV<V> max_of_lanes(V x) {
  if (HWY_TARGET == HWY_EMU128 && AllTrue(DFromV<V>(), Eq(x, splat(x, -HUGE_VAL)))) return GetLane(x);
  return GetLane(MaxOfLanes(DFromV<V>(), x));
}

template <class V>
HWY_INLINE TFromV<V> min_of_lanes(V x) {
  if (HWY_TARGET == HWY_EMU128 && AllTrue(DFromV<V>(), Eq(x, splat(x, HUGE_VAL)))) return GetLane(x);
  return GetLane(MinOfLanes(DFromV<V>(), x));
}

template <class V>
HWY_INLINE V relu(V x) {
  return IfThenZeroElse(Le(x, splat(x, 0)), x);
}

}  // namespace reel::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
