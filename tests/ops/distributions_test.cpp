// Draws against their distribution functions, on the device under test.
// A right sampler passes each bound with all but about one seed in 100,000.
#include <reel/core/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "tests/support/checks.h"
#include "tests/support/device.h"

namespace reel::test {
namespace {

constexpr int kDraws = 20000;
constexpr double kInf = HUGE_VAL;

class OpDistributions : public testing::TestWithParam<DType> {
 protected:
  void SetUp() override { manual_seed(5); }
  Tensor each(double parameter) const { return full({kDraws}, parameter, options); }

  const TensorOptions options = {.dtype = GetParam(), .device = test_device()};
};

// Kolmogorov and Smirnov's test, at the last of each run of equal draws so that it serves whole numbers too.
testing::AssertionResult follows(const Tensor& draws, const std::function<double(double)>& cdf) {
  std::vector<double> values = draws.to_vector<double>();
  if (!std::ranges::all_of(values, [](double x) { return std::isfinite(x); }))
    return testing::AssertionFailure() << "a draw is not finite";
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (i + 1 < values.size() && values[i + 1] == values[i]) continue;
    if (std::abs(cdf(values[i]) - (i + 1) / count) * std::sqrt(count) < 2.5) continue;
    return testing::AssertionFailure() << (i + 1) / count << " of the draws are up to " << values[i] << ", and "
                                       << cdf(values[i]) << " should be";
  }
  return testing::AssertionSuccess();
}

double normal_tail(double x) { return std::erfc(x / std::numbers::sqrt2) / 2; }

// The regularised lower incomplete gamma function, by its series.
double gamma_cdf(double alpha, double x) {
  double term = std::exp(alpha * std::log(x) - x) / std::tgamma(alpha + 1);
  double total = 0;
  for (int k = 1; term > 1e-9 * total; ++k) {
    total += term;
    term *= x / (alpha + k);
  }
  return total;
}

double poisson_cdf(double rate, double count) {
  double total = 0;
  double log_term = -rate;
  for (int k = 0; k <= count; ++k) {
    total += std::exp(log_term);
    log_term += std::log(rate / (k + 1));
  }
  return total;
}

TEST_P(OpDistributions, Continuous) {
  EXPECT_TRUE(follows(uniform(-1, 3, {kDraws}, options), [](double x) { return (x + 1) / 4; }));
  EXPECT_TRUE(follows(normal(2, 3, {kDraws}, options), [](double x) { return normal_tail((2 - x) / 3); }));
  EXPECT_TRUE(follows(exponential(4, {kDraws}, options), [](double x) { return -std::expm1(-4 * x); }));
  for (const double alpha : {0.1, 0.9, 1.0, 2.5, 60.0})
    EXPECT_TRUE(follows(rand_gamma(each(alpha)), [=](double x) { return gamma_cdf(alpha, x); })) << alpha;
  EXPECT_TRUE(follows(rand_beta(each(3), each(1)), [](double x) { return x * x * x; }));
  EXPECT_TRUE(follows(rand_beta(each(0.5), each(0.5)),
                      [](double x) { return 2 * std::asin(std::sqrt(x)) / std::numbers::pi; }));
  const Tensor shares = rand_dirichlet(stack({each(1), each(0.5), each(1.5)}, 1));
  EXPECT_TRUE(follows(shares.select(1, 0), [](double x) { return 1 - (1 - x) * (1 - x); }));
  EXPECT_TRUE(near(sum(shares, 1), each(1)));
}

TEST_P(OpDistributions, TinyConcentrationsGiveTheEnds) {
  const Tensor draws = rand_beta(each(1e-4), each(3e-4));
  EXPECT_NEAR(sum(draws > 0.99).item<double>(), kDraws / 4.0, 5 * std::sqrt(kDraws * 3 / 16.0));
  EXPECT_LT(sum((draws > 0.01) & (draws < 0.99)).item<int>(), 40);
  EXPECT_GT(min(rand_gamma(each(1e-4))).item<double>(), 0);
}

TEST_P(OpDistributions, TruncatedNormalAnywhere) {
  const std::pair<double, double> intervals[] = {{-2, 2},  {-0.5, 1},   {0, kInf}, {-kInf, kInf}, {0.5, 1},
                                                 {0.5, 2}, {-kInf, -1}, {9, 10},   {-20.04, -20}};
  for (const auto& [low, high] : intervals) {
    const double side = high < 0 ? -1 : 1;  // the tail in which the function keeps its digits
    const auto mass = [&, from = low](double x) { return normal_tail(side * from) - normal_tail(side * x); };
    const Tensor draws = (truncated_normal(1, 2, 1 + 2 * low, 1 + 2 * high, {kDraws}, options) - 1) / 2;
    EXPECT_TRUE(follows(draws, [&, to = high](double x) { return mass(x) / mass(to); })) << low << " to " << high;
    EXPECT_TRUE(all((draws >= low - 1e-5) & (draws <= high + 1e-5)).item<bool>());
  }
}

TEST_P(OpDistributions, Discrete) {
  for (const double rate : {0.3, 9.9, 10.0, 37.5, 2000.0})
    EXPECT_TRUE(follows(poisson(each(rate)), [=](double k) { return poisson_cdf(rate, k); })) << rate;
  EXPECT_FALSE(any(poisson(each(0))).item<bool>());
  for (const Tensor& draws : {bernoulli(each(0.3)), bernoulli(0.3, {kDraws}, options)})
    EXPECT_NEAR(mean(draws).item<double>(), 0.3, 5 * std::sqrt(0.21 / kDraws));
  EXPECT_TRUE(all(bernoulli(each(1)) > bernoulli(each(0))).item<bool>());
}

TEST_P(OpDistributions, Multinomial) {
  const Tensor weights = tensor({0, 1, 0, 2, 5, 0}, options);
  const auto expect_shares = [](const Tensor& draws, const std::vector<double>& shares) {
    const std::vector<double> counts = sum(one_hot(draws.flatten(), 6), 0).to_vector<double>();
    for (int i = 0; i < 6; ++i) EXPECT_NEAR(counts[i], shares[i] * kDraws, 5 * std::sqrt(shares[i] * kDraws)) << i;
  };
  const std::vector<double> first = {0, 1 / 8.0, 0, 2 / 8.0, 5 / 8.0, 0};
  expect_shares(multinomial(weights, kDraws, true), first);
  expect_shares(multinomial(weights.expand({kDraws, 6}) * 6e37, 1), first);
  const Tensor pairs = multinomial(weights.expand({kDraws, 6}), 2);
  expect_shares(pairs.select(1, 0), first);
  expect_shares(pairs.select(1, 1),
                {0, (2 / 6.0 + 5 / 3.0) / 8, 0, (2 / 7.0 + 10 / 3.0) / 8, (5 / 7.0 + 10 / 6.0) / 8, 0});
  EXPECT_FALSE(any(pairs.select(1, 0) == pairs.select(1, 1)).item<bool>());
}

INSTANTIATE_TEST_SUITE_P(, OpDistributions, testing::Values(float32, float64), testing::PrintToStringParamName());

TEST(OpDraws, HalfPrecisionStaysInRange) {
  for (const DType dtype : {float16, bfloat16}) {
    const TensorOptions options = {.dtype = dtype, .device = test_device()};
    const Tensor draws = uniform(1, 2, {kDraws}, options);
    EXPECT_EQ(draws.dtype(), dtype);
    EXPECT_TRUE(all((draws >= 1) & (draws < 2)).item<bool>());
    EXPECT_GT(min(exponential(1e6, {kDraws}, options)).item<double>(), 0);
    EXPECT_EQ(poisson(ones({3}, options)).dtype(), dtype);
  }
}

TEST(OpDraws, BadParametersAreNamed) {
  EXPECT_TRUE(throws<ValueError>([] { uniform(2, 1, {3}); }, {"uniform", "2", "1"}));
  EXPECT_TRUE(throws<ValueError>([] { normal(0, -1, {3}); }, {"normal", "-1"}));
  EXPECT_TRUE(throws<ValueError>([] { truncated_normal(0, 1, 2, 2, {3}); }, {"truncated_normal", "low"}));
  EXPECT_TRUE(throws<ValueError>([] { exponential(0, {3}); }, {"exponential", "rate"}));
  EXPECT_TRUE(throws<ValueError>([] { bernoulli(1.5, {3}); }, {"bernoulli", "1.5"}));
  EXPECT_TRUE(throws<DTypeError>([] { normal(0, 1, {3}, {.dtype = int64}); }, {"normal", "int64"}));
  EXPECT_TRUE(throws<DTypeError>([] { multinomial(tensor({1, 2}), 1); }, {"multinomial", "int64"}));
  EXPECT_TRUE(throws<GradientError>([] { rand_gamma(ones({3}, {.requires_grad = true})); }, {"rand_gamma", "detach"}));
}

}  // namespace
}  // namespace reel::test
