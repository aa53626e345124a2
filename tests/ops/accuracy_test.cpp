// The CPU's own exp, log and sqrt, over the whole range of their types, against the C library in a wider one.
#include <reel/core/core.h>

#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

// In units of the last place of `wanted`. A NaN or an infinity must be met exactly.
template <class T>
long double error_of(T got, long double wanted) {
  const auto rounded = static_cast<T>(wanted);
  if (std::isnan(rounded)) return std::isnan(got) ? 0 : HUGE_VAL;
  if (std::isinf(rounded) || !std::isfinite(got)) return got == rounded ? 0 : HUGE_VAL;
  return std::abs(got - wanted) / (std::abs(rounded) - std::nextafter(std::abs(rounded), T{-1}));
}

template <class T>
testing::AssertionResult is_within(double ulps, Tensor (*op)(const Tensor&), long double (*exact)(long double),
                                   const std::vector<T>& arguments) {
  const std::vector<T> results = op(tensor(arguments, {.dtype = dtype_of<T>()})).template to_vector<T>();
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (const long double error = error_of(results[i], exact(arguments[i])); error > ulps)
      return testing::AssertionFailure() << arguments[i] << " gives " << results[i] << ", off by " << error << " ulps";
  }
  return testing::AssertionSuccess();
}

// Evenly among the bit patterns, so of every sign and size.
std::vector<float> floats_of_all_sizes() {
  std::vector<float> values = {-0.0F, 1, INFINITY, -INFINITY, std::numeric_limits<float>::max()};
  for (std::uint64_t bits = 0; bits <= UINT32_MAX; bits += 16411)
    values.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  return values;
}

template <class T>
std::vector<T> evenly(double low, double high) {
  constexpr int kCount = 100'003;
  std::vector<T> values(kCount);
  for (int i = 0; i < kCount; ++i) values[i] = static_cast<T>(low + (high - low) * i / kCount);
  return values;
}

TEST(Accuracy, OfExpFromUnderflowToOverflow) {
  EXPECT_TRUE(is_within(1.3, exp, expl, floats_of_all_sizes()));
  EXPECT_TRUE(is_within(1.3, exp, expl, evenly<float>(-110, 95)));
  EXPECT_TRUE(is_within(1.3, exp, expl, evenly<double>(-760, 720)));
  EXPECT_TRUE(is_within(1.3, exp, expl, evenly<double>(-2, 2)));
  EXPECT_TRUE(is_within<double>(0, exp, expl, {0, -0.0, NAN, HUGE_VAL, -HUGE_VAL, 1e300, -1e300}));
}

TEST(Accuracy, OfLogAtEverySizeAndNearOne) {
  EXPECT_TRUE(is_within(1, log, logl, floats_of_all_sizes()));
  EXPECT_TRUE(is_within(1, log, logl, evenly<float>(0.3, 3)));
}

// Beside the scale, a root depends only on the mantissa and on whether the exponent is even.
TEST(Accuracy, OfSqrtIsThatOfCorrectRounding) {
  EXPECT_TRUE(is_within(1, sqrt, sqrtl, floats_of_all_sizes()));
  std::vector<float> values(1 << 24);
  for (std::uint32_t i = 0; i < values.size(); ++i)
    values[i] = std::bit_cast<float>(std::bit_cast<std::uint32_t>(1.0F) + i);
  const std::vector<float> roots = sqrt(tensor(values)).to_vector<float>();
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (roots[i] != std::sqrt(values[i])) FAIL() << std::hexfloat << values[i] << " gives " << roots[i];
  }
}

// An unusual value sends its whole vector down another path.
TEST(Accuracy, DoesNotDependOnTheNeighbours) {
  for (Tensor (*op)(const Tensor&) : std::initializer_list<Tensor (*)(const Tensor&)>{exp, log, sqrt}) {
    for (const DType dtype : {float32, float64}) {
      const Tensor usual = linspace(-80, 80, 4001, {.dtype = dtype});
      const Tensor mixed = stack({usual, full_like(usual, -HUGE_VAL)}, 1);
      EXPECT_TRUE(near(op(mixed).select(1, 0), op(usual), 0, 0)) << dtype;
    }
  }
}

}  // namespace
}  // namespace reel::test
