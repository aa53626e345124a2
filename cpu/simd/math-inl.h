// Transcendental functions for every argument. Highway's own hold only within stated ranges.
// Highway includes this once for each target.
#if defined(REEL_SIMD_MATH) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_SIMD_MATH
#undef REEL_SIMD_MATH
#else
#define REEL_SIMD_MATH
#endif

#include <hwy/contrib/math/math-inl.h>
#include <reel/cpu/simd/vectors-inl.h>

#include <cmath>
#include <limits>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {

template <class V>
inline constexpr bool kIsFloat = sizeof(TFromV<V>) == 4;
template <class V>
using Limits = std::numeric_limits<TFromV<V>>;

/// Recomputes the lanes that are not `valid` with the C library.
template <class V, class M>
HWY_NOINLINE V repaired(V x, V result, M valid, double (*exact)(double)) {
  using T = TFromV<V>;
  HWY_ALIGN T arguments[kLanes<T>];
  HWY_ALIGN T results[kLanes<T>];
  Store(x, Tag<T>(), arguments);
  for (std::int64_t i = 0; i < kLanes<T>; ++i) results[i] = static_cast<T>(exact(arguments[i]));
  return IfThenElse(valid, result, Load(Tag<T>(), results));
}

template <class V>
HWY_INLINE V within(V x, double low, double high, V result, double (*exact)(double)) {
  const auto valid = And(Ge(x, splat(x, low)), Le(x, splat(x, high)));
  return HWY_LIKELY(AllTrue(DFromV<V>(), valid)) ? result : repaired(x, result, valid, exact);
}

/// An argument for those of Highway's functions that convert it to an integer. The targets in plain C++ do so with a
/// cast, which is undefined for NaN. The caller replaces the results of those lanes.
template <class V>
HWY_INLINE V castable(V x) {
  return HWY_TARGET == HWY_EMU128 || HWY_TARGET == HWY_SCALAR ? IfThenZeroElse(IsNaN(x), x) : x;
}

template <class V, std::size_t Terms>
HWY_INLINE V polynomial(V x, const float (&coefficients)[Terms]) {
  V sum = splat(x, coefficients[Terms - 1]);
#pragma GCC unroll 16
  for (std::size_t i = Terms - 1; i > 0; --i) sum = MulAdd(sum, x, splat(x, coefficients[i - 1]));
  return sum;
}

template <class V>
HWY_INLINE V exp(V x) {
  // Below the floor the result is 0, which masked logits make common enough to keep on the fast path.
  const V floor = splat(x, kIsFloat<V> ? -104 : -746);
  const auto vanishes = Lt(x, floor);
  const V rest = IfThenZeroElse(vanishes, x);
  const V result = Exp(DFromV<V>(), castable(rest));
  return IfThenZeroElse(vanishes, within(rest, kIsFloat<V> ? -104 : -708, kIsFloat<V> ? 88 : 706, result, std::exp));
}

/// exp(x) = power * (1 + rest * slope), for a float x from -87.3 to 0.
template <class V>
struct Exponential {
  HWY_INLINE explicit Exponential(V x) {
    // x = n log(2) + rest. Adding `rounder` leaves n + 127 in the low bits, which a shift makes into 2^n.
    const V rounder = splat(x, 0x1.8p23 + 127);
    const V shifted = MulAdd(x, splat(x, std::numbers::log2e), rounder);
    const V n = Sub(shifted, rounder);
    constexpr double kLn2High = 0x1.62ep-1;
    rest = NegMulAdd(n, splat(x, std::numbers::ln2 - kLn2High), NegMulAdd(n, splat(x, kLn2High), x));
    power = BitCast(DFromV<V>(), ShiftLeft<23>(BitCast(RebindToUnsigned<DFromV<V>>(), shifted)));
    // A minimax fit of expm1(rest) / rest, within 2e-8 of its value.
    constexpr float kSlope[] = {1, 0.49999997F, 0.166665435F, 0.0416672006F, 0.00836658012F, 0.00138825097F};
    slope = polynomial(rest, kSlope);
  }

  V power;
  V rest;
  V slope;
};

/// exp(x) for x <= 0 or NaN, in half the instructions. A float result that would be denormal is 0.
template <class V>
HWY_INLINE V exp_of_nonpositive(V x) {
  if constexpr (kIsFloat<V>) {
    const Exponential<V> parts(x);
    return IfThenZeroElse(Lt(x, splat(x, -87.3)), Mul(MulAdd(parts.rest, parts.slope, splat(x, 1)), parts.power));
  } else {
    return exp(x);
  }
}

template <class V>
HWY_INLINE V expm1(V x) {
  const V held = maximum(x, splat(x, -50));
  return within(held, -50, kIsFloat<V> ? 88 : 706, CopySign(Expm1(DFromV<V>(), castable(held)), x), std::expm1);
}

template <class V>
HWY_INLINE V log(V x) {
  return within(x, Limits<V>::min(), Limits<V>::max(), Log(DFromV<V>(), x), std::log);
}

template <class V>
HWY_INLINE V log1p(V x) {
  return within(x, -0.999, Limits<V>::max(), Log1p(DFromV<V>(), x), std::log1p);
}

// Without FMA, Highway's range reduction loses digits long before the limit that it states.
inline constexpr double kLargestAngle = HWY_NATIVE_FMA ? 39000 : 100;

template <class V>
HWY_INLINE V sin(V x) {
  const V result = IfThenElse(Eq(x, splat(x, 0)), x, Sin(DFromV<V>(), castable(x)));  // keeps the sign of a zero
  return within(x, -kLargestAngle, kLargestAngle, result, std::sin);
}

template <class V>
HWY_INLINE V cos(V x) {
  return within(x, -kLargestAngle, kLargestAngle, Cos(DFromV<V>(), castable(x)), std::cos);
}

template <class V>
HWY_INLINE V tanh(V x) {
  if constexpr (kIsFloat<V>) {
    // tanh(|x|) = -e / (2 + e), where e = expm1(-2 |x|). It rounds to 1 long before the limit.
    const V limit = splat(x, 20);
    const Exponential<V> parts(Mul(IfThenElse(Gt(Abs(x), limit), limit, Abs(x)), splat(x, -2)));
    const V e = MulAdd(Mul(parts.power, parts.rest), parts.slope, Sub(parts.power, splat(x, 1)));
    return CopySign(Div(e, Add(e, splat(x, 2))), x);
  } else {
    return IfThenElse(IsNaN(x), x, Tanh(DFromV<V>(), castable(x)));
  }
}

template <class V>
HWY_INLINE V sigmoid(V x) {
  const V one = splat(x, 1);
  const V small = exp_of_nonpositive(Neg(Abs(x)));
  return Div(IfThenElse(Gt(x, splat(x, 0)), one, small), Add(one, small));
}

/// log(1 + exp(-|x|)): how far softplus lies above relu.
template <class V>
HWY_INLINE V softplus_excess(V x) {
  return IfThenElse(IsNaN(x), x, Log1p(DFromV<V>(), exp_of_nonpositive(Neg(Abs(x)))));
}

template <class V>
HWY_INLINE V erf(V x) {
  if constexpr (kIsFloat<V>) {
    // Chebyshev interpolants: of erf(x) / x in x^2 up to 1, and of log(erfc(x)) in x - 1 from there to 4.
    constexpr float kNear[] = {1.12837917F,    -0.376126267F,    0.112835947F,   -0.026854212F,
                               0.00518908742F, -0.000801686429F, 7.87587508e-05F};
    constexpr float kFar[] = {-1.8496055F,    -2.63896807F,    -0.843100849F,    -0.0415904572F,  0.0101048603F,
                              -0.0020817321F, 0.000336385937F, -3.84546458e-05F, 2.63924393e-06F, -7.58268759e-08F};
    const V one = splat(x, 1);
    const V far = Sub(one, exp_of_nonpositive(polynomial(Sub(Min(Abs(x), splat(x, 4)), one), kFar)));
    return IfThenElse(Gt(Abs(x), one), CopySign(far, x), Mul(x, polynomial(Mul(x, x), kNear)));
  } else {
    return repaired(x, x, FirstN(DFromV<V>(), 0), std::erf);
  }
}

/// Highway has no pow, and exp(y log x) loses too many digits.
template <class V>
HWY_INLINE V pow(V base, V exponent) {
  using T = TFromV<V>;
  HWY_ALIGN T bases[kLanes<T>];
  HWY_ALIGN T exponents[kLanes<T>];
  Store(base, Tag<T>(), bases);
  Store(exponent, Tag<T>(), exponents);
  for (std::int64_t i = 0; i < kLanes<T>; ++i) bases[i] = std::pow(bases[i], exponents[i]);
  return Load(Tag<T>(), bases);
}

}  // namespace reel::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
