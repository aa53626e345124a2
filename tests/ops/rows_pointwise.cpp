#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>

#include "tests/ops/table.h"

namespace reel::test {
namespace {

using T = const Tensor&;

constexpr Accuracy kRounded = {.epsilons = 0.51, .floor = 0, .half_epsilons = 0.51, .by_element = true};
constexpr Accuracy kFewUlps = {.epsilons = 4, .floor = 0, .by_element = true};
// For formulas whose last step cancels, which leaves an error relative to their terms.
constexpr Accuracy kFewUlpsOfOne = {.epsilons = 4, .floor = 1, .by_element = true};

// For those built on 1 / (1 + exp(-x)), which vanishes where the result nears the denormals. silu scales that by x.
constexpr Accuracy kMayUnderflow = {.epsilons = 4, .floor = 0, .by_element = true, .underflow = 2};
constexpr Accuracy kScalesUnderflow = {.epsilons = 4, .floor = 0, .by_element = true, .underflow = 2 * 710};

// With both signs: zero, denormals, and the points where exp overflows or range reduction gives out.
Values special_values() {
  Values values = {kNaN};
  for (const double value :
       {0.0,  5e-324, 1e-310, 1e-45, 1e-40, 6e-8,  1e-20, 0.5,     1.0,     2.0,  3.0,  20.0,  87.5,
        88.7, 89.0,   103.0,  200.0, 709.7, 710.0, 745.0, 39000.0, 65504.0, 1e10, 3e38, 1e300, kInf}) {
    values.insert(values.end(), {value, -value});
  }
  return values;
}

// On both sides of each SIMD width, of the blocks that kernels work in, and of the size at which threads start.
const Sizes kLengths = {1, 3, 4, 7, 8, 9, 15, 16, 17, 33, 255, 257, 512, 513, 1031};
const Sizes kLarge = {263, 271};

Row& unary(Table& table, const std::string& name, Tensor (*function)(T), double (*formula)(double), double low = -3,
           double high = 3) {
  Row& row = table.add(
      name, [=](X x, P) { return function(x[0]); },
      [=](A x, P) {
        Array result = x[0];
        std::ranges::transform(result.values, result.values.begin(), formula);
        return result;
      });
  for (const Sizes& shape : {Sizes{2, 3}, {}, {0}, {3, 0, 2}, {2, 3, 5, 7}, {5, 35}, kLarge}) {
    row.sample({in(shape).over(low, high)});
  }
  for (const std::int64_t length : kLengths) row.sample({in({length}).over(low, high)});
  const Values specials = special_values();
  for (const double value : specials) row.extreme({exactly({1}, {value})});
  row.extreme({exactly({std::ssize(specials)}, specials)}).extreme({in({5000}).any_magnitude()});
  for (const double reach : {1.0, 10.0, 120.0, 1e5}) row.extreme({in({5000}).over(-reach, reach)});
  return row.within(kRounded);
}

// A function of real numbers, as good as the C library's to within a few units in the last place.
Row& real(Table& table, const std::string& name, Tensor (*function)(T), double (*formula)(double), double low = -3) {
  return unary(table, name, function, formula, low).gives(integers_to_float).within(kFewUlps);
}

Row& predicate(Table& table, const std::string& name, Tensor (*function)(T), double (*formula)(double)) {
  return unary(table, name, function, formula).gives(always<bool_>).sample({in({37}).tied()});
}

Row& binary(Table& table, const std::string& name, Tensor (*function)(T, T), double (*formula)(double, double),
            double low = -3) {
  Row& row = table.add(
      name, [=](X x, P) { return function(x[0], x[1]); },
      [=](A x, P) { return each_element(x, [=](const Values& v) { return formula(v[0], v[1]); }); });
  const auto pair = [&](const Sizes& a, const Sizes& b) { row.sample({in(a).over(low, 3), in(b).over(low, 3)}); };
  pair({2, 3}, {2, 3});
  pair({}, {});
  pair({2, 3}, {});
  pair({}, {19});
  pair({3, 1}, {1, 4});
  pair({2, 1, 3}, {4, 1});
  pair({0}, {0});
  pair({2, 0}, {2, 1});
  pair({2, 3, 5, 7}, {3, 1, 1});
  pair({5, 35}, {35});
  pair({3, 1}, {2, 1, 601});
  pair({200, 3}, {3});
  pair(kLarge, kLarge);
  pair({kLarge[0], 1}, kLarge);
  for (const std::int64_t length : {7, 8, 17, 257, 513}) pair({length}, {length});
  if (low < 0) row.sample({in({41}).tied(), in({41}).tied()});
  const Values specials = special_values();
  const std::int64_t count = std::ssize(specials);
  return row.extreme({exactly({count, 1}, specials), exactly({count}, specials)})
      .extreme({in({2999}).among(specials), in({2999}).among(specials)})
      .extreme({in({2999}).any_magnitude(), in({2999}).any_magnitude()})
      .refuses<ShapeError>({in({2, 3}), in({4})}, {}, {"[2, 3]", "[4]"})
      .refuses<ShapeError>({in({0}), in({2})}, {}, {"[0]", "[2]"})
      .within(kRounded);
}

Row& comparison(Table& table, const std::string& name, Tensor (*function)(T, T), double (*formula)(double, double)) {
  return binary(table, name, function, formula).gives(always<bool_>);
}

// A function that is composed of others, whose own rows cover the sizes at which kernels change their ways.
Row& composed(Table& table, const std::string& name, Tensor (*function)(T), double (*formula)(double),
              double low = -4) {
  Row& row = table.add(
      name, [=](X x, P) { return function(x[0]); },
      [=](A x, P) { return each_element(x, [=](const Values& v) { return formula(v[0]); }); });
  for (const Sizes& shape : {Sizes{2, 3}, {}, {0}, {5, 35}}) row.sample({in(shape).over(low, 7)});
  if (low < 0) row.sample({in({40}).among({-3, -1, 0, 1, 3, 6})});
  const Values specials = special_values();
  return row.gives(integers_to_float).within(kFewUlpsOfOne).extreme({exactly({std::ssize(specials)}, specials)});
}

Row& division(Table& table, const std::string& name, Tensor (*function)(T, T), double (*formula)(double, double)) {
  return binary(table, name, function, formula, 0.4)
      .on(is_number)
      .sample({in({41}).over(-3, 3), in({41}).over(-3, -0.4)})
      .sample({in({99}).among({-7, -6, 0, 5, 6}), in({99}).among({-3, -2, -1, 1, 2, 3})})
      .extreme({exactly({2}, {1, 0.3}), exactly({}, {0.1})});
}

double floored_remainder(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && std::signbit(rest) != std::signbit(b) ? rest + b : rest;
}

double floored_quotient(double a, double b) {
  if (b != 0 && std::isinf(a)) return kNaN;
  if (std::isinf(b) && a * b < 0) return -1;
  return static_cast<double>(std::floor(static_cast<long double>(a) / b));
}

double truth(bool value) { return value ? 1 : 0; }
double larger(double a, double b) { return std::isnan(a) || a > b ? a : b; }
double smaller(double a, double b) { return std::isnan(a) || a < b ? a : b; }
double logistic(double x) { return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x)); }
double normal_cdf(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }
double soft_plus(double x) { return larger(x, 0) + std::log1p(std::exp(-std::abs(x))); }
double between(double x, double low, double high) { return smaller(larger(x, low), high); }

// One line for each op is easier to scan than the formatter's four.
// clang-format off

void add_arithmetic(Table& t) {
  binary(t, "add", operator+, [](double a, double b) { return a + b; });
  binary(t, "sub", operator-, [](double a, double b) { return a - b; }).on(is_number);
  binary(t, "mul", operator*, [](double a, double b) { return a * b; });
  binary(t, "div", operator/, [](double a, double b) { return a / b; }, 0.4).gives(integers_to_float);
  binary(t, "pow", pow, std::pow, 0.4).on(is_number).within(kFewUlps);
  binary(t, "maximum", maximum, larger);
  binary(t, "minimum", minimum, smaller);
  unary(t, "neg", operator-, [](double x) { return -x; }).on(is_number);
  unary(t, "abs", abs, std::fabs).on(is_number);
  unary(t, "sign", sign, [](double x) { return truth(x > 0) - truth(x < 0); });
  unary(t, "square", square, [](double x) { return x * x; }).gives(bool_to_int64);
}

void add_arithmetic_with_numbers(Table& t) {
  unary(t, "add number", [](T x) { return x + 2; }, [](double x) { return x + 2; }).gives(bool_to_int64);
  unary(t, "add to number", [](T x) { return 0.5 + x; }, [](double x) { return 0.5 + x; }).gives(integers_to_float);
  unary(t, "sub from number", [](T x) { return 2 - x; }, [](double x) { return 2 - x; }).gives(bool_to_int64);
  unary(t, "mul number", [](T x) { return x * 1.5; }, [](double x) { return x * 1.5; }).gives(integers_to_float);
  real(t, "div by number", [](T x) { return x / 3; }, [](double x) { return x / 3; });
  real(t, "div of number", [](T x) { return 3 / x; }, [](double x) { return 3 / x; }, 0.4);
  unary(t, "cube", [](T x) { return pow(x, 3); }, [](double x) { return x * x * x; }).gives(bool_to_int64).within(kFewUlps);
  real(t, "square by pow", [](T x) { return pow(x, 2.0); }, [](double x) { return x * x; });
  real(t, "pow inverse", [](T x) { return pow(x, -1.0); }, [](double x) { return 1 / x; }, 0.4);
  real(t, "pow fraction", [](T x) { return pow(x, 1.25); }, [](double x) { return std::pow(x, 1.25); }, 0.4);
  real(t, "pow of number", [](T x) { return pow(1.5, x); }, [](double x) { return std::pow(1.5, x); });
  unary(t, "maximum number", [](T x) { return maximum(x, 1); }, [](double x) { return larger(x, 1); }).gives(bool_to_int64);
  unary(t, "minimum number", [](T x) { return minimum(x, 1); }, [](double x) { return smaller(x, 1); }).gives(bool_to_int64);
  real(t, "clamp", [](T x) { return clamp(x, -0.5, 1.5); }, [](double x) { return smaller(larger(x, -0.5), 1.5); }).sample({in({9}).among({-0.5, 1.5})});
  real(t, "clamp below", [](T x) { return clamp(x, 0.5); }, [](double x) { return larger(x, 0.5); });
  real(t, "clamp above", [](T x) { return clamp(x, std::nullopt, 0.5); }, [](double x) { return smaller(x, 0.5); });
}

void add_functions(Table& t) {
  real(t, "exp", exp, std::exp);
  real(t, "expm1", expm1, std::expm1);
  real(t, "log", log, std::log, 0.2);
  real(t, "log1p", log1p, std::log1p, -0.3);
  real(t, "sqrt", sqrt, std::sqrt, 0.2).within(kRounded);
  real(t, "rsqrt", rsqrt, [](double x) { return 1 / std::sqrt(x); }, 0.2);
  real(t, "sin", sin, std::sin);
  real(t, "cos", cos, std::cos);
  real(t, "erf", erf, std::erf);
  real(t, "tanh", tanh, std::tanh).covers({"tanh", "tanh_backward"});
  real(t, "sigmoid", sigmoid, logistic).within(kMayUnderflow).covers({"sigmoid", "sigmoid_backward"});
  unary(t, "relu", relu, [](double x) { return larger(x, 0); }).on(is_number).sample({in({37}).tied()}).covers({"relu", "relu_backward"});
  real(t, "leaky_relu", [](T x) { return leaky_relu(x, 0.25); }, [](double x) { return x > 0 ? x : x / 4; });
  real(t, "elu", [](T x) { return elu(x, 1.5); }, [](double x) { return x > 0 ? x : 1.5 * std::expm1(x); });
  real(t, "gelu", gelu, [](double x) { return x * normal_cdf(x); }).within(kFewUlpsOfOne).covers({"gelu", "gelu_backward"});
  real(t, "silu", silu, [](double x) { return x * logistic(x); }).within(kScalesUnderflow);
  real(t, "softplus", softplus, [](double x) { return larger(x, 0) + std::log1p(std::exp(-std::abs(x))); }).within(kMayUnderflow);
}

void add_elementary_functions(Table& t) {
  real(t, "log2", log2, std::log2, 0.2);
  real(t, "log10", log10, std::log10, 0.2);
  // The quotient of two such functions.
  unary(t, "tan", tan, std::tan, -1.2, 1.2).gives(integers_to_float).within({.epsilons = 8, .floor = 0, .by_element = true});
  unary(t, "asin", asin, std::asin, -0.9, 0.9).gives(integers_to_float).within(kFewUlps);
  unary(t, "acos", acos, std::acos, -0.9, 0.9).gives(integers_to_float).within(kFewUlps);
  real(t, "atan", atan, std::atan);
  binary(t, "atan2", atan2, std::atan2).gives(integers_to_float).within(kFewUlps);
  real(t, "sinh", sinh, std::sinh);
  real(t, "cosh", cosh, std::cosh);
  real(t, "asinh", asinh, std::asinh);
  real(t, "acosh", acosh, std::acosh, 1.1);
  unary(t, "atanh", atanh, std::atanh, -0.9, 0.9).gives(integers_to_float).within(kFewUlps);
}

void add_rounding(Table& t) {
  const Arg halves = in({99}).among({-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 0.49999997, 0.49999999999999994, 8388607.5, 8388609});
  unary(t, "floor", floor, std::floor).on(is_number).within(kExact).extreme({halves});
  unary(t, "ceil", ceil, std::ceil).on(is_number).within(kExact).extreme({halves});
  unary(t, "round", round, std::nearbyint).on(is_number).within(kExact).extreme({halves});
  unary(t, "trunc", trunc, std::trunc).on(is_number).within(kExact).extreme({halves});
  division(t, "floor_divide", floor_divide, floored_quotient).within(kFewUlps);
  division(t, "remainder", remainder, floored_remainder);
  division(t, "fmod", fmod, std::fmod);
  composed(t, "remainder by number", [](T x) { return x % -2; }, [](double x) { return floored_remainder(x, -2); }).gives(bool_to_int64);
}

void add_composed_functions(Table& t) {
  composed(t, "reciprocal", reciprocal, [](double x) { return 1 / x; }, 0.4);
  composed(t, "gelu_tanh", gelu_tanh, [](double x) { return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))); });
  composed(t, "selu", selu, [](double x) { return 1.0507009873554805 * (x > 0 ? x : 1.6732632423543772 * std::expm1(x)); });
  composed(t, "mish", mish, [](double x) { return x * std::tanh(soft_plus(x)); });
  composed(t, "log_sigmoid", log_sigmoid, [](double x) { return -soft_plus(-x); });
  composed(t, "softsign", softsign, [](double x) { return x / (1 + std::abs(x)); });
  composed(t, "hardtanh", [](T x) { return hardtanh(x, -1, 3); }, [](double x) { return between(x, -1, 3); });
  composed(t, "relu6", relu6, [](double x) { return between(x, 0, 6); }).on(is_number).gives(same_dtype);
  composed(t, "hardsigmoid", hardsigmoid, [](double x) { return between(x / 6 + 0.5, 0, 1); });
  composed(t, "hardswish", hardswish, [](double x) { return x * between(x / 6 + 0.5, 0, 1); });
  composed(t, "nan_to_num", [](T x) { return nan_to_num(x, 1, 2, -3); }, [](double x) { return std::isnan(x) ? 1 : (x == kInf ? 2 : (x == -kInf ? -3 : x)); }).gives(same_dtype);
}

void add_logic(Table& t) {
  comparison(t, "logical_xor", logical_xor, [](double a, double b) { return truth((a != 0) != (b != 0)); });
  comparison(t, "logical_xor operator", operator^, [](double a, double b) { return truth(a != b); }).on(is_bool);
  comparison(t, "equal", operator==, [](double a, double b) { return truth(a == b); });
  comparison(t, "not_equal", operator!=, [](double a, double b) { return truth(a != b); });
  comparison(t, "less", operator<, [](double a, double b) { return truth(a < b); });
  comparison(t, "less_equal", operator<=, [](double a, double b) { return truth(a <= b); });
  comparison(t, "less swapped", operator>, [](double a, double b) { return truth(a > b); });
  comparison(t, "less_equal swapped", operator>=, [](double a, double b) { return truth(a >= b); });
  comparison(t, "logical_and", logical_and, [](double a, double b) { return truth(a != 0 && b != 0); });
  comparison(t, "logical_or", logical_or, [](double a, double b) { return truth(a != 0 || b != 0); });
  comparison(t, "logical_and operator", operator&, [](double a, double b) { return a * b; }).on(is_bool);
  comparison(t, "logical_or operator", operator|, larger).on(is_bool);
  predicate(t, "less swapped with number", [](T x) { return x > 0.5; }, [](double x) { return truth(x > 0.5); });
  predicate(t, "less_equal of number", [](T x) { return 1 <= x; }, [](double x) { return truth(1 <= x); });
  predicate(t, "logical_not", logical_not, [](double x) { return truth(x == 0); });
  predicate(t, "logical_not operator", operator~, [](double x) { return 1 - x; }).on(is_bool);
  predicate(t, "isnan", isnan, [](double x) { return truth(std::isnan(x)); });
  predicate(t, "isinf", isinf, [](double x) { return truth(std::isinf(x)); });
  predicate(t, "isfinite", isfinite, [](double x) { return truth(std::isfinite(x)); });
}

// clang-format on

void add_where(Table& table) {
  table
      .add(
          "where", [](X x, P) { return where(x[0], x[1], x[2]); },
          [](A x, P) { return each_element(x, [](const Values& v) { return v[0] != 0 ? v[1] : v[2]; }); })
      .within(kExact)
      .sample({mask({2, 3}), in({2, 3}), in({2, 3})})
      .sample({mask({3, 1}), in({4}), in({2, 1, 1})})
      .sample({mask({}), in({17}), in({})})
      .sample({mask({0}), in({0}), in({1})})
      .sample({mask({513}), in({513}), in({513})})
      .sample({mask(kLarge), in(kLarge), in({kLarge[1]})})
      .extreme({mask({99}), in({99}).among(special_values()), in({99}).among(special_values())})
      .refuses<ShapeError>({mask({2}), in({3}), in({3})}, {}, {"where", "[2]", "[3]"})
      .refuses<DTypeError>({in({2}), in({2}), in({2})}, {}, {"where", "float32"});
}

void add_clamp_between(Table& table) {
  const auto clamped = [](A x, P) {
    return each_element(x, [](const Values& v) { return between(v[0], v[1], v[2]); });
  };
  table.add(
           "clamp between tensors", [](X x, P) { return clamp(x[0], x[1], x[2]); }, clamped)
      .covers({})
      .within(kExact)
      .sample({in({3, 4}), in({4}), in({3, 1})})
      .sample({in({41}).tied(), in({41}).over(-2, 0, 1), in({41}).over(1, 3, 1)})
      .sample({in({0}), in({}), in({})})
      .extreme(std::vector(3, in({99}).among({kNaN, -kInf, 0, 1, kInf})))
      .extreme({in({3, 1}), exactly({2}, {kNaN, 0}), exactly({2, 1, 1}, {kNaN, 1})});
}

// Functions of two elements of the last axis.
void add_pairs(Table& table) {
  const auto gated = [](A x, P) {
    const std::int64_t half = x[0].size(1) / 2;
    return build({x[0].size(0), half},
                 [&](const Sizes& i) { return x[0].at(i) * logistic(x[0].at({i[0], i[1] + half})); });
  };
  table.add(
           "glu", [](X x, P) { return glu(x[0]); }, gated)
      .on(is_floating)
      .sample({in({3, 4})})
      .sample({in({0, 2})})
      .refuses<ShapeError>({in({2, 3})}, {}, {"glu", "[2, 3]", "even"});

  const auto products = [](A x, P) {
    Sizes shape = x[0].shape;
    shape.back() = x[1].size(-1) == 2 ? x[0].size(-1) : x[1].size(-1);
    return build(shape, [&](const Sizes& index) {
      const auto number = [&](const Array& z) {
        Sizes at = index;
        at.back() = at.back() / 2 * 2 % z.size(-1);
        return std::complex(z.at(at), z.values[z.position(at) + 1]);
      };
      const std::complex product = number(x[0]) * number(x[1]);
      return index.back() % 2 == 0 ? product.real() : product.imag();
    });
  };
  table.add(
           "complex_mul", [](X x, P) { return complex_mul(x[0], x[1]); }, products)
      .on(is_number)
      .sample({in({3, 4}), in({3, 4})})
      .sample({in({2, 3, 6}), in({3, 2})})
      .sample({in({0, 2}), in({2})})
      .sample({in({263, 270}), in({270})})
      .refuses<ShapeError>({in({3}), in({3})}, {}, {"complex_mul", "[3]", "even"})
      .refuses<ShapeError>({in({4}), in({6})}, {}, {"complex_mul", "[2]", "[3]"});
}

// Converting a float that an integer type cannot hold has no defined result, so those samples stay in range.
// As in PyTorch, half precision is reached by way of float32.
template <DType kTarget>
void add_cast(Table& table) {
  Row& row = unary(
      table, "copy to " + to_string(kTarget), [](T x) { return x.to(kTarget); },
      [](double x) { return is_half(kTarget) ? stored_as(float32, x) : x; }, kTarget == uint8 ? 0 : -30, 30);
  row.gives(always<kTarget>).within(kExact).without_gradient();
  if (kTarget == float64) row.covers({});  // which it is given already
  if (kTarget != bool_ && !is_floating(kTarget)) row.extreme_samples.clear();
}

void add_in_place(Table& table, const std::string& name, void (*write)(T, T), double (*formula)(double, double),
                  DTypeFilter dtypes) {
  Row& row = table.add(
      name + " in place",
      [=](X x, P) {
        write(x[0], x[1]);
        return x[0];
      },
      [=](A x, P) { return each_element(x, [=](const Values& v) { return formula(v[0], v[1]); }); });
  const auto pair = [&](const Sizes& a, const Sizes& b) { row.sample({in(a).written(), in(b).over(0.4, 3)}); };
  pair({2, 3}, {2, 3});
  pair({2, 3, 5, 7}, {3, 1, 1});
  pair({}, {});
  pair({2, 0}, {1});
  pair(kLarge, kLarge);
  for (const std::int64_t length : kLengths) pair({length}, {length});
  row.on(dtypes).within(kRounded).without_gradient();
  row.refuses<ShapeError>({in({3}).written(), in({2, 3})}, {}, {"[3]", "[2, 3]"});
}

}  // namespace

void add_pointwise_rows(Table& table) {
  add_arithmetic(table);
  add_arithmetic_with_numbers(table);
  add_functions(table);
  add_elementary_functions(table);
  add_rounding(table);
  add_composed_functions(table);
  add_clamp_between(table);
  add_pairs(table);
  add_logic(table);
  add_where(table);
  add_cast<bool_>(table);
  add_cast<uint8>(table);
  add_cast<int8>(table);
  add_cast<int32>(table);
  add_cast<int64>(table);
  add_cast<float16>(table);
  add_cast<bfloat16>(table);
  add_cast<float32>(table);
  add_cast<float64>(table);
  add_in_place(table, "add", [](T a, T b) { a += b; }, [](double a, double b) { return a + b; }, any_dtype);
  add_in_place(table, "sub", [](T a, T b) { a -= b; }, [](double a, double b) { return a - b; }, is_number);
  add_in_place(table, "mul", [](T a, T b) { a *= b; }, [](double a, double b) { return a * b; }, any_dtype);
  add_in_place(table, "div", [](T a, T b) { a /= b; }, [](double a, double b) { return a / b; }, is_floating);
  add_in_place(table, "copy", [](T a, T b) { a.copy_(b); }, [](double /*a*/, double b) { return b; }, any_dtype);
}

}  // namespace reel::test
