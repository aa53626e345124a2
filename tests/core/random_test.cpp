#include <reel/core/core.h>
#include <reel/core/internal/philox.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <thread>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

// The known answers that Random123 publishes for philox4x32 with 10 rounds.
TEST(Philox, GivesTheKnownAnswers) {
  using detail::philox;
  using detail::PhiloxBlock;
  EXPECT_EQ(philox({0, 0, 0, 0}, {0, 0}), (PhiloxBlock{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(philox({~0U, ~0U, ~0U, ~0U}, {~0U, ~0U}), (PhiloxBlock{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  const PhiloxBlock of_pi = {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1};
  EXPECT_EQ(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, {0xa4093822, 0x299f31d0}), of_pi);
  EXPECT_EQ(philox(0x299f31d0a4093822, 0x0370734413198a2e, 0x85a308d3243f6a88), of_pi);
}

// A right generator passes each of these statistical bounds with all but about one seed in 100,000.

// Kolmogorov and Smirnov's test.
void expect_distribution(const Tensor& draws, double (*cdf)(double)) {
  std::vector<double> values = draws.to_vector<double>();
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  double distance = 0;
  for (std::size_t i = 0; i < values.size(); ++i) distance = std::max(distance, std::abs(cdf(values[i]) - i / count));
  EXPECT_LT(distance * std::sqrt(count), 2.5) << draws.dtype();
}

void expect_even_counts(const std::vector<int>& draws, int kinds) {
  const double expected = static_cast<double>(draws.size()) / kinds;
  for (int kind = 0; kind < kinds; ++kind) {
    EXPECT_NEAR(std::ranges::count(draws, kind), expected, 5 * std::sqrt(expected)) << kind;
  }
}

TEST(Random, UniformAndNormalHaveTheirDistributions) {
  for (const DType dtype : {float32, float64}) {
    expect_distribution(rand({50001}, {.dtype = dtype}), [](double x) { return x; });
    expect_distribution(randn({50001}, {.dtype = dtype}), [](double x) { return std::erfc(-x / std::sqrt(2)) / 2; });
  }
  const Tensor normal = randn({1 << 22});
  EXPECT_NEAR(sum(abs(normal) > 4).item<int>(), 266, 80) << "the tails";
  EXPECT_LT(max(abs(normal)).item<float>(), 7);
  const Tensor fine = rand({100}, {.dtype = float64}) * 0x1p32;
  EXPECT_FALSE(any(fine == fine.to(int64)).item<bool>()) << "float64 draws have more than 32 bits";
}

TEST(Random, NeighboursAndSuccessiveDrawsAreUncorrelated) {
  constexpr int kCount = 100000;
  const Tensor first = randn({kCount + 64});
  const Tensor second = randn({kCount + 64});
  for (const int lag : {0, 1, 2, 3, 4, 8, 16, 32, 64}) {
    const Tensor later = first.narrow(0, lag, kCount);
    EXPECT_NEAR(mean(second.narrow(0, 0, kCount) * later).item<double>(), 0, 5 / std::sqrt(kCount)) << lag;
    if (lag == 0) continue;
    EXPECT_NEAR(mean(first.narrow(0, 0, kCount) * later).item<double>(), 0, 5 / std::sqrt(kCount)) << lag;
  }
}

TEST(Fault, RandomRange) {
  for (const DType dtype : {float16, bfloat16, float32, float64}) {
    for (int i = 0; i < (dtype == float32 ? 128 : 1); ++i) {  // rounding up to 1 would happen once in 2^25 draws
      const Tensor draws = rand({1 << 20}, {.dtype = dtype});
      ASSERT_LT(max(draws).item<double>(), 1) << dtype;
      ASSERT_GE(min(draws).item<double>(), 0) << dtype;
    }
  }
}

TEST(Random, IntegersAreEvenOverAnyRange) {
  expect_even_counts((randint(-3, 4, {70000}) + 3).to_vector<int>(), 7);
  expect_even_counts(randint(256, {50000}, {.dtype = uint8}).to_vector<int>(), 256);
  for (const std::int64_t third : {std::int64_t{1} << 30, std::int64_t{1} << 62}) {  // where a plain modulo is biased
    const Tensor draws = randint(-2 * third, third, {30000});
    expect_even_counts(((draws >= -third).to(int32) + (draws >= 0)).to_vector<int>(), 3);
    std::vector<int> remainders;
    for (const std::int64_t value : draws.to_vector<std::int64_t>()) remainders.push_back((value % 3 + 3) % 3);
    expect_even_counts(remainders, 3);
  }
  EXPECT_TRUE(throws<ValueError>([] { randint(5, 5, {2}); }, {"randint", "5"}));
  EXPECT_TRUE(throws([] { randint(300, {2}, {.dtype = uint8}); }, {"uint8"}));
}

TEST(Random, PermutationsAreCompleteAndEven) {
  for (const int count : {0, 1, 2, 1000, 60000}) {
    std::vector<int> shuffled = randperm(count).to_vector<int>();
    EXPECT_TRUE(count < 10 || !std::ranges::is_sorted(shuffled));
    std::ranges::sort(shuffled);
    EXPECT_EQ(shuffled, arange(count).to_vector<int>());
  }
  std::vector<int> orders;
  for (int i = 0; i < 12000; ++i) {
    const std::vector<int> p = randperm(4).to_vector<int>();
    orders.push_back(p[0] * 6 + (p[1] - (p[1] > p[0] ? 1 : 0)) * 2 + (p[2] > p[3] ? 1 : 0));
  }
  expect_even_counts(orders, 24);
  EXPECT_TRUE(throws([] { randperm(-1); }, {"-1"}));
  EXPECT_TRUE(throws([] { randperm(300, {.dtype = uint8}); }, {"uint8"}));
}

TEST(Random, RepeatsFromASeedOrASavedState) {
  manual_seed(7);
  const Tensor first = rand({9});
  const Tensor state = generator_state().clone();
  const Tensor second = randn({9});
  EXPECT_FALSE(equal(randn({9}), second));
  generator_state().copy_(state);
  EXPECT_TRUE(identical(randn({9}), second));
  manual_seed(7);
  rand({5}, {.device = "meta"});
  EXPECT_TRUE(identical(rand({3, 3}).flatten(), first));
  manual_seed(7 + (std::uint64_t{1} << 63));
  EXPECT_FALSE(equal(rand({9}), first));
}

TEST(Random, ThreadsNeverGetTheSameDraw) {
  std::vector<std::int64_t> draws(40000);
  const auto work = [&](int first) {
    for (int i = first; i < 40000; i += 2) draws[i] = randint(INT64_MAX, {}).item<std::int64_t>();
  };
  std::thread other(work, 0);
  work(1);
  other.join();
  EXPECT_EQ(std::set(draws.begin(), draws.end()).size(), draws.size());
}

TEST(Dropout, ZeroesItsShareAndScalesTheRest) {
  const Tensor x = ones({100000}, {.requires_grad = true});
  const Tensor y = dropout(x, 0.2);
  EXPECT_NEAR(sum(y == 0).item<int>(), 20000, 5 * std::sqrt(16000));
  EXPECT_TRUE(all((y == 0) | (y == 1.25)).item<bool>());
  EXPECT_FALSE(equal(dropout(x, 0.2), y));
  sum(y).backward();
  EXPECT_TRUE(identical(x.grad(), y)) << "backward drops what forward dropped, whatever was drawn since";
  EXPECT_TRUE(dropout(x, 0.2, false).is_same(x));
  EXPECT_TRUE(identical(dropout(x, 0), x));
  EXPECT_TRUE(identical(dropout(x, 1), zeros_like(x)));
  for (const double p : {-0.1, 1.5, std::nan("")}) EXPECT_TRUE(throws<ValueError>([&] { dropout(x, p); }, {"dropout"}));
}

}  // namespace
}  // namespace reel::test
