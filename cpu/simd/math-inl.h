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

template <class V, class Coefficient, std::size_t Terms>
HWY_INLINE V polynomial(V x, const Coefficient (&coefficients)[Terms]) {
  V sum = splat(x, coefficients[Terms - 1]);
#pragma GCC unroll 16
  for (std::size_t i = Terms - 1; i > 0; --i) sum = MulAdd(sum, x, splat(x, coefficients[i - 1]));
  return sum;
}

/// log(2) in two parts. The first is so short that its product with any exponent is exact.
template <class V>
inline constexpr double kLn2High = kIsFloat<V> ? 0x1.62ep-1 : 0x1.62e42feep-1;
template <class V>
inline constexpr double kLn2Low = kIsFloat<V> ? std::numbers::ln2 - kLn2High<V> : 0x1.a39ef35793c76p-33;

/// exp(x) * 2^lift = power * (1 + rest * slope), where that is a normal number.
template <class V>
struct Exponential {
  HWY_INLINE explicit Exponential(V x, V lift = Zero(DFromV<V>())) {
    // x = n log(2) + rest. Adding `rounder` leaves n and the exponent's bias in the low bits, which a shift makes 2^n.
    const V rounder = Add(splat(x, kIsFloat<V> ? 0x1.8p23 + 127 : 0x1.8p52 + 1023), lift);
    const V shifted = MulAdd(x, splat(x, std::numbers::log2e), rounder);
    const V n = Sub(shifted, rounder);
    rest = NegMulAdd(n, splat(x, kLn2Low<V>), NegMulAdd(n, splat(x, kLn2High<V>), x));
    power = BitCast(DFromV<V>(), ShiftLeft<Limits<V>::digits - 1>(BitCast(RebindToUnsigned<DFromV<V>>(), shifted)));
    // Minimax fits of expm1(rest) / rest. That for floats is within 2e-8 of its value.
    if constexpr (kIsFloat<V>) {
      constexpr float kSlope[] = {1, 0.49999997F, 0.166665435F, 0.0416672006F, 0.00836658012F, 0.00138825097F};
      slope = polynomial(rest, kSlope);
    } else {
      constexpr double kSlope[] = {1,
                                   0.500000000000001,
                                   0.1666666666666642,
                                   0.0416666666665355,
                                   0.0083333333334931,
                                   0.0013888888942400945,
                                   0.000198412695066805,
                                   2.4801494243104802e-05,
                                   2.7557588111579464e-06,
                                   2.7629875300546467e-07,
                                   2.499907650530521e-08};
      slope = polynomial(rest, kSlope);
    }
  }

  HWY_INLINE V value() const { return Mul(MulAdd(rest, slope, splat(rest, 1)), power); }

  V power;
  V rest;
  V slope;
};

template <class V>
HWY_INLINE V exp(V x) {
  if (HWY_LIKELY(AllTrue(DFromV<V>(), Le(Abs(x), splat(x, kIsFloat<V> ? 87 : 708))))) return Exponential<V>(x).value();
  // Scaling in two steps reaches the denormals and infinity, and gives the usual lanes the same bits. Masked logits
  // make vanishing lanes common, and those must not pass through slow denormals.
  const auto vanishes = Lt(x, splat(x, kIsFloat<V> ? -104 : -746));
  const V held = IfThenZeroElse(vanishes, minimum(x, splat(x, kIsFloat<V> ? 89 : 710)));
  const auto is_small = Lt(held, splat(x, 0));
  const V lifted = Exponential<V>(held, IfThenElse(is_small, splat(x, 64), splat(x, -64))).value();
  return IfThenZeroElse(vanishes, Mul(lifted, IfThenElse(is_small, splat(x, 0x1p-64), splat(x, 0x1p64))));
}

/// exp(x) for x <= 0 or NaN. For floats it has no branch, and a result that would be denormal is 0.
template <class V>
HWY_INLINE V exp_of_nonpositive(V x) {
  if constexpr (kIsFloat<V>) {
    return IfThenZeroElse(Lt(x, splat(x, -87.3)), Exponential<V>(x).value());
  } else {
    return exp(x);
  }
}

template <class V>
HWY_INLINE V expm1(V x) {
  const V held = maximum(x, splat(x, -50));
  return within(held, -50, kIsFloat<V> ? 88 : 706, CopySign(Expm1(DFromV<V>(), castable(held)), x), std::expm1);
}

/// A positive, normal float as mantissa * 2^scale, with the mantissa within a factor of sqrt(2) of 1.
template <class V>
struct Scaled {
  HWY_INLINE explicit Scaled(V x) {
    const RebindToSigned<DFromV<V>> words;
    const auto bits = BitCast(words, Abs(x));
    const auto twos = ShiftRight<23>(Sub(bits, BitCast(words, splat(x, std::numbers::sqrt2 / 2))));
    mantissa = BitCast(DFromV<V>(), Sub(bits, ShiftLeft<23>(twos)));
    scale = ConvertTo(DFromV<V>(), twos);
  }

  V mantissa;
  V scale;
};

/// For a positive, normal x.
template <class V>
HWY_INLINE V log_of_normal(V x) {
  if constexpr (kIsFloat<V>) {
    // A minimax fit of (log1p(f) - f) / f^2, which needs no division.
    constexpr float kCurve[] = {-0.499999881F, 0.333333254F,  -0.250015169F, 0.200019896F,  -0.16610378F,
                                0.141821504F,  -0.132338896F, 0.128996149F,  -0.0763643682F};
    const Scaled<V> parts(x);
    const V f = Sub(parts.mantissa, splat(x, 1));
    const V curve = polynomial(f, kCurve);
    if constexpr (HWY_NATIVE_FMA) return MulAdd(parts.scale, splat(x, std::numbers::ln2), MulAdd(Mul(f, f), curve, f));
    const V small = MulAdd(Mul(f, f), curve, Mul(parts.scale, splat(x, kLn2Low<V>)));
    return MulAdd(parts.scale, splat(x, kLn2High<V>), Add(small, f));
  } else {
    return Log(DFromV<V>(), x);
  }
}

template <class V>
HWY_INLINE V log(V x) {
  return within(x, Limits<V>::min(), Limits<V>::max(), log_of_normal(x), std::log);
}

/// Correctly rounded, like Sqrt. With AVX-512, refining an estimate is quicker than the divider.
template <class V>
HWY_INLINE V sqrt(V x) {
  if constexpr (kIsFloat<V> && kLanes<float> == 16) {
    if (HWY_LIKELY(AllTrue(DFromV<V>(), And(Ge(x, splat(x, 0x1p-64)), Le(x, splat(x, Limits<V>::max())))))) {
      const V estimate = ApproximateReciprocalSqrt(x);
      const V rough = Mul(x, estimate);
      const V half = Mul(estimate, splat(x, 0.5));
      const V error = NegMulAdd(rough, half, splat(x, 0.5));
      const V root = MulAdd(rough, error, rough);
      return MulAdd(NegMulAdd(root, root, x), MulAdd(half, error, half), root);
    }
  }
  return Sqrt(x);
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

/// The first stage of a float's erf: a Chebyshev interpolant of log(erfc(|x|)), from 1 to 4.
template <class V>
HWY_INLINE V log_erfc(V x) {
  constexpr float kFar[] = {-1.8496055F,    -2.63896807F,    -0.843100849F,    -0.0415904572F,  0.0101048603F,
                            -0.0020817321F, 0.000336385937F, -3.84546458e-05F, 2.63924393e-06F, -7.58268759e-08F};
  return polynomial(Sub(Min(Abs(x), splat(x, 4)), splat(x, 1)), kFar);
}

/// The second stage. Up to 1 it takes an interpolant of erf(x) / x in x^2 instead.
template <class V>
HWY_INLINE V erf_given_log_erfc(V x, V logarithm) {
  constexpr float kNear[] = {1.12837917F,    -0.376126267F,    0.112835947F,   -0.026854212F,
                             0.00518908742F, -0.000801686429F, 7.87587508e-05F};
  const V one = splat(x, 1);
  const V far = Sub(one, Exponential<V>(logarithm).value());
  return IfThenElse(Gt(Abs(x), one), CopySign(far, x), Mul(x, polynomial(Mul(x, x), kNear)));
}

template <class V>
HWY_INLINE V erf_by_lanes(V x) {
  return repaired(x, x, FirstN(DFromV<V>(), 0), std::erf);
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
