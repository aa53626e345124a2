// The pointwise ops on floating-point arrays.
#include <reel/cpu/simd/routines.h>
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
    store(Function()(load(static_cast<const T*>(in) + i, length)...), out + i, length);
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
  const V rising = Exp(DFromV<V>(), Abs(x));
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
    return Mul(Add(one, erf(Mul(x, splat(x, kRootHalf)))), splat(x, 0.5));
  }
}

template <class V>
HWY_INLINE V gelu_slope(V x) {
  const V height = bell(x);
  return MulAdd(Mul(x, splat(x, std::numbers::inv_sqrtpi / std::numbers::sqrt2)), height, normal_share(x, height));
}

#define REEL_UNARY(op, formula) loops<1>(op, [](auto x) REEL_LAMBDA { return formula; })
#define REEL_BINARY(op, formula) loops<2>(op, [](auto x, auto y) REEL_LAMBDA { return formula; })

void fill(Table& table) {
  table.pointwise = {
      REEL_BINARY("add", Add(x, y)),
      REEL_BINARY("sub", Sub(x, y)),
      REEL_BINARY("mul", Mul(x, y)),
      REEL_BINARY("div", Div(x, y)),
      REEL_BINARY("pow", pow(x, y)),
      REEL_BINARY("maximum", maximum(x, y)),
      REEL_BINARY("minimum", minimum(x, y)),
      REEL_UNARY("neg", Neg(x)),
      REEL_UNARY("abs", AndNot(SignBit(DFromV<decltype(x)>()), x)),
      REEL_UNARY("sign", Sub(truth(x, Gt(x, splat(x, 0))), truth(x, Lt(x, splat(x, 0))))),

      REEL_UNARY("exp", exp(x)),
      REEL_UNARY("expm1", expm1(x)),
      REEL_UNARY("log", log(x)),
      REEL_UNARY("log1p", log1p(x)),
      REEL_UNARY("sqrt", Sqrt(x)),
      REEL_UNARY("rsqrt", Div(splat(x, 1), Sqrt(x))),
      REEL_UNARY("sin", sin(x)),
      REEL_UNARY("cos", cos(x)),
      REEL_UNARY("erf", erf(x)),
      REEL_UNARY("tan", Div(sin(x), cos(x))),
      REEL_UNARY("asin", within(x, -1, 1, Asin(DFromV<decltype(x)>(), x), std::asin)),
      REEL_UNARY("acos", within(x, -1, 1, Acos(DFromV<decltype(x)>(), x), std::acos)),
      REEL_UNARY("atan", within(x, -1e18, 1e18, Atan(DFromV<decltype(x)>(), x), std::atan)),
      REEL_UNARY("sinh", within(x, -80, 80, Sinh(DFromV<decltype(x)>(), x), std::sinh)),
      REEL_UNARY("cosh", cosh(x)),
      REEL_UNARY("asinh", within(x, -1e18, 1e18, Asinh(DFromV<decltype(x)>(), x), std::asinh)),
      REEL_UNARY("acosh", within(x, 1, 1e18, Acosh(DFromV<decltype(x)>(), x), std::acosh)),
      REEL_UNARY("atanh", within(x, -0.999999, 0.999999, Atanh(DFromV<decltype(x)>(), x), std::atanh)),

      REEL_UNARY("floor", Floor(x)),
      REEL_UNARY("ceil", Ceil(x)),
      REEL_UNARY("round", Round(x)),
      REEL_UNARY("trunc", Trunc(x)),

      REEL_UNARY("relu", relu(x)),
      REEL_BINARY("relu_backward", IfThenZeroElse(Le(y, splat(y, 0)), x)),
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
}  // namespace reel::cpu::simd
#endif
