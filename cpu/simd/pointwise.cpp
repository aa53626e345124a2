// The pointwise ops on floating-point arrays.
#include <reel/cpu/simd/arrays.h>
#include <reel/cpu/simd/targets.h>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/pointwise.cpp"
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

template <class T, class Function, class... Pointers>
HWY_INLINE void transform(T* out, std::int64_t count, Pointers... in) {
  for_each_vector<T>(count, [&](std::int64_t i, std::int64_t length) REEL_LAMBDA {
    if constexpr (sizeof...(in) == 1) {
      store(Function()(load(static_cast<const T*>(in) + i, length)...), out + i, length);
    } else {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie beyond the array, where a pointer may not be formed
      __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(out + i) + 512), 1);
      store(Function()(load_by_halves(static_cast<const T*>(in) + i, length)...), out + i, length);
    }
  });
}

template <class T, int Inputs, class Function>
void loop(void* out, const void* const* in, std::int64_t count) {
  if constexpr (Inputs == 1) transform<T, Function>(static_cast<T*>(out), count, in[0]);
  if constexpr (Inputs == 2) transform<T, Function>(static_cast<T*>(out), count, in[0], in[1]);
  if constexpr (Inputs == 3) transform<T, Function>(static_cast<T*>(out), count, in[0], in[1], in[2]);
}

template <int Inputs, class Function>
PointwiseLoops loops(const char* op, Function /*function*/) {
  return {op, loop<float, Inputs, Function>, loop<double, Inputs, Function>};
}

// In one pass, each vector's chain of steps would be too long for the processor to overlap it with the next.
void erf_of_floats(void* out, const void* const* in, std::int64_t count) {
  constexpr std::int64_t kBlock = 256;
  HWY_ALIGN float logarithms[kBlock];
  for (std::int64_t first = 0; first < count; first += kBlock) {
    const float* x = static_cast<const float*>(in[0]) + first;
    float* y = static_cast<float*>(out) + first;
    const std::int64_t block = std::min(kBlock, count - first);
    for_each_vector<float>(block, [&](std::int64_t i, std::int64_t length) REEL_LAMBDA {
      Store(log_erfc(load(x + i, length)), Tag<float>(), logarithms + i);
    });
    for_each_vector<float>(block, [&](std::int64_t i, std::int64_t length) REEL_LAMBDA {
      store(erf_given_log_erfc(load(x + i, length), Load(Tag<float>(), logarithms + i)), y + i, length);
    });
  }
}

void erf_of_doubles(void* out, const void* const* in, std::int64_t count) {
  const auto each = [](auto x) REEL_LAMBDA { return erf_by_lanes(x); };
  transform<double, decltype(each)>(static_cast<double*>(out), count, in[0]);
}

// Comparisons give 1 and 0 in the inputs' type.
template <class V, class M>
HWY_INLINE V truth(V like, M mask) {
  return IfThenElseZero(mask, splat(like, 1));
}

template <class V>
HWY_INLINE auto is_zero(V x) {
  return Eq(x, splat(x, 0));
}

template <class V>
HWY_INLINE V cross_entropy_of_logit(V x, V target) {
  // The weight of the side that the logit leans away from. If that is 0, an infinite logit costs nothing.
  const V wrong = IfThenElse(Lt(x, splat(x, 0)), target, Sub(splat(x, 1), target));
  return Add(IfThenZeroElse(is_zero(wrong), Mul(wrong, Abs(x))), softplus_excess(x));
}

template <class V>
HWY_INLINE V cross_entropy_of_probability(V p, V target) {
  const V floor = splat(p, -100);
  return Sub(Mul(Sub(target, splat(p, 1)), maximum(log1p(Neg(p)), floor)), Mul(target, maximum(log(p), floor)));
}

template <class V>
HWY_INLINE V cosh(V x) {
  const V rising = Exp(DFromV<V>(), castable(Abs(x)));
  return within(x, -80, 80, MulAdd(rising, splat(x, 0.5), Div(splat(x, 0.5), rising)), std::cosh);
}

template <class V>
HWY_INLINE V bell(V x) {
  return exp_of_nonpositive(Mul(Mul(x, splat(x, -0.5)), x));
}

// The normal distribution function, given bell(x), which GELU's gradient needs as well.
template <class V>
HWY_INLINE V normal_share(V x, V height) {
  const V one = splat(x, 1);
  constexpr double kRootHalf = std::numbers::sqrt2 / 2;
  if constexpr (kIsFloat<V>) {
    // Abramowitz and Stegun's formula 7.1.26, halved. It is within 1e-7.
    constexpr float kTail[] = {0.254829592F / 2, -0.284496736F / 2, 1.421413741F / 2, -1.453152027F / 2,
                               1.061405429F / 2};
    const V t = Div(one, MulAdd(Abs(x), splat(x, 0.3275911 * kRootHalf), one));
    const V tail = Mul(polynomial(t, kTail), Mul(t, height));
    return IfThenElse(Gt(x, splat(x, 0)), Sub(one, tail), tail);
  } else {
    return Mul(Add(one, erf_by_lanes(Mul(x, splat(x, kRootHalf)))), splat(x, 0.5));
  }
}

template <class V>
HWY_INLINE V gelu_slope(V x) {
  const V height = bell(x);
  return MulAdd(Mul(x, splat(x, std::numbers::inv_sqrtpi / std::numbers::sqrt2)), height, normal_share(x, height));
}

// Recomputes the lanes that are not `valid` with the C library.
template <class V, class M>
HWY_NOINLINE V repaired_pairs(V x, V y, V result, M valid, double (*exact)(double, double)) {
  using T = TFromV<V>;
  HWY_ALIGN T xs[kLanes<T>];
  HWY_ALIGN T ys[kLanes<T>];
  Store(x, Tag<T>(), xs);
  Store(y, Tag<T>(), ys);
  for (std::int64_t i = 0; i < kLanes<T>; ++i) xs[i] = static_cast<T>(exact(xs[i], ys[i]));
  return IfThenElse(valid, result, Load(Tag<T>(), xs));
}

// A quotient that is small enough to be exact can only have been rounded up, and FMA leaves the exact rest.
template <class V>
HWY_INLINE V truncated_remainder(V a, V b) {
  const V size = Abs(b);
  const V quotient = Div(Abs(a), size);
  const V rest = NegMulAdd(Trunc(quotient), size, Abs(a));
  const V result = CopySign(IfThenElse(Lt(rest, splat(a, 0)), Add(rest, size), rest), a);
  const double limit = HWY_NATIVE_FMA ? 1 / Limits<V>::epsilon() : 1;
  const auto valid = And(Lt(quotient, splat(a, limit)), Le(size, splat(a, Limits<V>::max())));
  return HWY_LIKELY(AllTrue(DFromV<V>(), valid)) ? result : repaired_pairs(a, b, result, valid, std::fmod);
}

template <class V>
HWY_INLINE auto signs_differ(V rest, V b) {
  return AndNot(is_zero(rest), Xor(Lt(rest, splat(b, 0)), Lt(b, splat(b, 0))));
}

template <class V>
HWY_INLINE V floored_remainder(V a, V b) {
  const V rest = truncated_remainder(a, b);
  return IfThenElse(signs_differ(rest, b), Add(rest, b), rest);
}

// Rounding down a / b would miss where that has been rounded up to a whole number.
template <class V>
HWY_INLINE V floored_quotient(V a, V b) {
  const V rest = truncated_remainder(a, b);
  const V plain = Div(a, b);
  const V quotient = Sub(Round(Div(Sub(a, rest), b)), truth(a, signs_differ(rest, b)));
  return IfThenElse(is_zero(b), plain, IfThenElse(is_zero(quotient), CopySign(splat(a, 0), plain), quotient));
}

template <class V>
HWY_INLINE V atan2(V y, V x) {
  const V larger = maximum(Abs(x), Abs(y));
  V angle = Atan(DFromV<V>(), Div(Min(Abs(x), Abs(y)), larger));
  angle = IfThenElse(Gt(Abs(y), Abs(x)), Sub(splat(x, std::numbers::pi / 2), angle), angle);
  angle = CopySign(IfThenElse(Lt(x, splat(x, 0)), Sub(splat(x, std::numbers::pi), angle), angle), y);
  const auto valid = And(Gt(larger, splat(x, 0)), Le(larger, splat(x, Limits<V>::max())));
  return HWY_LIKELY(AllTrue(DFromV<V>(), valid)) ? angle : repaired_pairs(y, x, angle, valid, std::atan2);
}

// (mantissa * 2^scale)^y in doubles, to 31 bits, for a mantissa within a factor of sqrt(2) of 1. Both series are
// Taylor's.
template <class V>
HWY_INLINE V wide_power(V mantissa, V scale, V y) {
  const DFromV<V> d;
  const V one = Set(d, 1);
  const V s = Div(Sub(mantissa, one), Add(mantissa, one));
  const V square = Mul(s, s);
  V series = Set(d, 2 * std::numbers::log2e / 13);
#pragma GCC unroll 6
  for (int odd = 11; odd > 0; odd -= 2) series = MulAdd(series, square, Set(d, 2 * std::numbers::log2e / odd));
  const V logarithm = Min(Max(Mul(y, MulAdd(s, series, scale)), Set(d, -160)), Set(d, 129));

  // Adding `rounder` leaves the nearest whole number, plus the exponent's bias, in the low bits.
  const V rounder = Set(d, 0x1.8p52 + 1023);
  const V shifted = Add(logarithm, rounder);
  const V rest = Mul(Sub(logarithm, Sub(shifted, rounder)), Set(d, std::numbers::ln2));
  constexpr double kFactorials[] = {1, 1, 2, 6, 24, 120, 720, 5040, 40320};
  series = Set(d, 1 / kFactorials[8]);
#pragma GCC unroll 8
  for (int i = 7; i >= 0; --i) series = MulAdd(series, rest, Set(d, 1 / kFactorials[i]));
  return Mul(series, BitCast(d, ShiftLeft<52>(BitCast(RebindToUnsigned<DFromV<V>>(), shifted))));
}

template <class V>
HWY_INLINE V power(V base, V exponent) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kIsFloat<V>) {
    const DFromV<V> d;
    const Half<DFromV<V>> half;
    const Repartition<double, DFromV<V>> wide;
    const V largest = splat(base, Limits<V>::max());
    const auto is_whole = Eq(Trunc(exponent), exponent);
    const auto is_normal = And(Ge(Abs(base), splat(base, Limits<V>::min())), Le(Abs(base), largest));
    const auto is_usual = And(And(is_normal, Le(Abs(exponent), largest)), Or(Gt(base, Zero(d)), is_whole));
    const auto [mantissa, scale] = Scaled<V>(IfThenElse(is_usual, base, splat(base, 1)));
    const V y = IfThenElseZero(is_usual, exponent);
    const auto raised = [&](auto... parts)
                            REEL_LAMBDA { return DemoteTo(half, wide_power(PromoteTo(wide, parts)...)); };
    const auto upper = raised(UpperHalf(half, mantissa), UpperHalf(half, scale), UpperHalf(half, y));
    const auto lower = raised(LowerHalf(half, mantissa), LowerHalf(half, scale), LowerHalf(half, y));
    const V size = IfThenElseZero(is_usual, Combine(d, upper, lower));
    const V halved = Mul(exponent, splat(base, 0.5));
    const V result = IfThenElse(AndNot(Eq(Trunc(halved), halved), is_whole), CopySign(size, base), size);
    const auto valid = Or(And(is_usual, Lt(size, largest)), And(is_zero(base), Gt(exponent, Zero(d))));
    return HWY_LIKELY(AllTrue(d, valid)) ? result : IfThenElse(valid, result, pow(base, exponent));
  }
#endif
  return pow(base, exponent);
}

template <class V>
HWY_INLINE V elu(V x, V alpha) {
  const auto positive = Gt(x, splat(x, 0));
  return IfThenElse(positive, x, Mul(alpha, expm1(IfThenZeroElse(positive, x))));
}

// Exact at powers of two, which have no bits outside the exponent.
template <class V>
HWY_INLINE V log2(V x) {
  const V near = Mul(log_of_normal(x), splat(x, std::numbers::log2e));
  const V result = IfThenElse(Eq(And(x, splat(x, Limits<V>::infinity())), x), Round(near), near);
  return within(x, Limits<V>::min(), Limits<V>::max(), result, std::log2);
}

template <class V>
HWY_INLINE V clamp(V x, V low, V high) {
  const V raised = IfThenElse(Le(x, low), low, x);
  return IfThenElse(Ge(raised, high), high, raised);
}

template <class T, int Constant, class Function>
void loop_with_constant(void* out, const void* const* in, std::int64_t count) {
  const Vector<T> constant = Set(Tag<T>(), *static_cast<const T*>(in[Constant]));
  const T* other = static_cast<const T*>(in[1 - Constant]);
  fill_by_vectors(static_cast<T*>(out), count, [&](std::int64_t i, std::int64_t length) REEL_LAMBDA {
    const Vector<T> x = load_by_halves(other + i, length);
    return Constant == 0 ? Function()(constant, x) : Function()(x, constant);
  });
}

template <class Function>
ConstantLoops constant_loops(const char* op, Function /*function*/) {
  return {op,
          {loop_with_constant<float, 0, Function>, loop_with_constant<float, 1, Function>},
          {loop_with_constant<double, 0, Function>, loop_with_constant<double, 1, Function>}};
}

template <class T>
void clamp_to_constants(void* out, const void* const* in, std::int64_t count) {
  const T* x = static_cast<const T*>(in[0]);
  const Vector<T> low = Set(Tag<T>(), *static_cast<const T*>(in[1]));
  const Vector<T> high = Set(Tag<T>(), *static_cast<const T*>(in[2]));
  fill_by_vectors(static_cast<T*>(out), count, [&](std::int64_t i, std::int64_t length) REEL_LAMBDA {
    return clamp(load_by_halves(x + i, length), low, high);
  });
}

template <class T>
void complex_mul(void* out, const void* const* in, std::int64_t count) {
  const T* a = static_cast<const T*>(in[0]);
  const T* b = static_cast<const T*>(in[1]);
#if HWY_TARGET == HWY_SCALAR
  for (std::int64_t i = 0; i < count; i += 2) {
    static_cast<T*>(out)[i] = a[i] * b[i] - a[i + 1] * b[i + 1];
    static_cast<T*>(out)[i + 1] = a[i] * b[i + 1] + a[i + 1] * b[i];
  }
#else
  for_each_vector<T>(count, [&](std::int64_t i, std::int64_t length) REEL_LAMBDA {
    const Vector<T> x = load(a + i, length);
    const Vector<T> y = load(b + i, length);
    const Vector<T> by_real = Mul(DupEven(x), y);
    const Vector<T> by_imaginary = Mul(DupOdd(x), Reverse2(Tag<T>(), y));
    store(OddEven(Add(by_real, by_imaginary), Sub(by_real, by_imaginary)), static_cast<T*>(out) + i, length);
  });
#endif
}

#define REEL_WITH_CONSTANT(op, formula) constant_loops(op, [](auto x, auto y) REEL_LAMBDA { return formula; })

void fill_forms(ArrayRoutines& table) {
  table.with_constant = {REEL_WITH_CONSTANT("add", Add(x, y)),
                         REEL_WITH_CONSTANT("sub", Sub(x, y)),
                         REEL_WITH_CONSTANT("mul", Mul(x, y)),
                         REEL_WITH_CONSTANT("div", Div(x, y)),
                         {"clamp", {nullptr, clamp_to_constants<float>}, {nullptr, clamp_to_constants<double>}}};
  table.complex_mul = {"complex_mul", complex_mul<float>, complex_mul<double>};
}

#define REEL_UNARY(op, formula) loops<1>(op, [](auto x) REEL_LAMBDA { return formula; })
#define REEL_BINARY(op, formula) loops<2>(op, [](auto x, auto y) REEL_LAMBDA { return formula; })

void fill(Table& table) {
  table.pointwise = {
      REEL_BINARY("add", Add(x, y)),
      REEL_BINARY("sub", Sub(x, y)),
      REEL_BINARY("mul", Mul(x, y)),
      REEL_BINARY("div", Div(x, y)),
      REEL_BINARY("pow", power(x, y)),
      REEL_BINARY("maximum", maximum(x, y)),
      REEL_BINARY("minimum", minimum(x, y)),
      loops<3>("clamp", [](auto x, auto low, auto high) REEL_LAMBDA { return clamp(x, low, high); }),
      REEL_UNARY("neg", Neg(x)),
      REEL_UNARY("abs", AndNot(SignBit(DFromV<decltype(x)>()), x)),
      REEL_UNARY("sign", Sub(truth(x, Gt(x, splat(x, 0))), truth(x, Lt(x, splat(x, 0))))),

      REEL_UNARY("exp", exp(x)),
      REEL_UNARY("expm1", expm1(x)),
      REEL_UNARY("log", log(x)),
      REEL_UNARY("log1p", log1p(x)),
      REEL_UNARY("log2", log2(x)),
      REEL_UNARY("sqrt", sqrt(x)),
      REEL_UNARY("rsqrt", Div(splat(x, 1), sqrt(x))),
      REEL_UNARY("sin", sin(x)),
      REEL_UNARY("cos", cos(x)),
      {"erf", erf_of_floats, erf_of_doubles},
      REEL_UNARY("tan", Div(sin(x), cos(x))),
      REEL_UNARY("asin", within(x, -1, 1, Asin(DFromV<decltype(x)>(), x), std::asin)),
      REEL_UNARY("acos", within(x, -1, 1, Acos(DFromV<decltype(x)>(), x), std::acos)),
      REEL_UNARY("atan", within(x, -1e18, 1e18, Atan(DFromV<decltype(x)>(), x), std::atan)),
      REEL_BINARY("atan2", atan2(x, y)),
      REEL_UNARY("sinh", within(x, -80, 80, Sinh(DFromV<decltype(x)>(), castable(x)), std::sinh)),
      REEL_UNARY("cosh", cosh(x)),
      REEL_UNARY("asinh", within(x, -1e18, 1e18, Asinh(DFromV<decltype(x)>(), x), std::asinh)),
      REEL_UNARY("acosh", within(x, 1, 1e18, Acosh(DFromV<decltype(x)>(), x), std::acosh)),
      REEL_UNARY("atanh", within(x, -0.999999, 0.999999, Atanh(DFromV<decltype(x)>(), x), std::atanh)),

      REEL_UNARY("floor", Floor(x)),
      REEL_UNARY("ceil", Ceil(x)),
      REEL_UNARY("round", Round(x)),
      REEL_UNARY("trunc", Trunc(x)),
      REEL_BINARY("fmod", truncated_remainder(x, y)),
      REEL_BINARY("remainder", floored_remainder(x, y)),
      REEL_BINARY("floor_divide", floored_quotient(x, y)),

      REEL_UNARY("relu", relu(x)),
      REEL_BINARY("relu_backward", IfThenZeroElse(Le(y, splat(y, 0)), x)),
      REEL_BINARY("leaky_relu", IfThenElse(Gt(x, splat(x, 0)), x, Mul(x, y))),
      REEL_BINARY("elu", elu(x, y)),
      REEL_UNARY("silu", Mul(x, sigmoid(x))),
      REEL_UNARY("sigmoid", sigmoid(x)),
      REEL_BINARY("sigmoid_backward", Mul(x, Mul(y, Sub(splat(y, 1), y)))),
      REEL_UNARY("tanh", tanh(x)),
      REEL_BINARY("tanh_backward", Mul(x, NegMulAdd(y, y, splat(y, 1)))),
      REEL_UNARY("gelu", Mul(x, normal_share(x, bell(x)))),
      REEL_BINARY("gelu_backward", Mul(x, gelu_slope(y))),
      REEL_UNARY("softplus", Add(relu(x), softplus_excess(x))),
      REEL_BINARY("binary_cross_entropy_with_logits", cross_entropy_of_logit(x, y)),
      REEL_BINARY("binary_cross_entropy", cross_entropy_of_probability(x, y)),

      REEL_BINARY("equal", truth(x, Eq(x, y))),
      REEL_BINARY("not_equal", truth(x, Not(Eq(x, y)))),
      REEL_BINARY("less", truth(x, Lt(x, y))),
      REEL_BINARY("less_equal", truth(x, Le(x, y))),
      REEL_BINARY("logical_and", truth(x, Not(Or(is_zero(x), is_zero(y))))),
      REEL_BINARY("logical_or", truth(x, Not(And(is_zero(x), is_zero(y))))),
      loops<3>("where",
               [](auto condition, auto x, auto y) REEL_LAMBDA { return IfThenElse(is_zero(condition), y, x); }),
  };
}

}  // namespace
}  // namespace reel::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu::simd {
HWY_EXPORT(fill);
void add_pointwise(Table& table) { HWY_DYNAMIC_DISPATCH(fill)(table); }
HWY_EXPORT(fill_forms);
void add_pointwise_forms(ArrayRoutines& table) { HWY_DYNAMIC_DISPATCH(fill_forms)(table); }
}  // namespace reel::cpu::simd
#endif
