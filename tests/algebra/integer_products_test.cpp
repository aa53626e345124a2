#include <reel/core/core.h>

#include <random>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

using Values = std::vector<std::int64_t>;

void expect_product(const Values& a, const Values& b, std::int64_t k) {
  const std::int64_t m = std::ssize(a) / k;
  const std::int64_t n = std::ssize(b) / k;
  Values sums(m * n);
  const std::int64_t* const left = a.data();
  const std::int64_t* const right = b.data();
  for (std::int64_t i = 0; i < m * n; ++i) {
    std::uint64_t sum = 0;
    for (std::int64_t step = 0; step < k; ++step)
      sum += static_cast<std::uint64_t>(left[i / n * k + step]) * static_cast<std::uint64_t>(right[step * n + i % n]);
    sums[i] = static_cast<std::int64_t>(sum);
  }
  for (const DType dtype : {int64, int32, int8}) {
    const Tensor x = tensor(a).reshape({m, k}).to(dtype);
    const Tensor y = tensor(b).reshape({k, n}).to(dtype);
    const Tensor want = tensor(sums).reshape({m, n}).to(dtype);
    EXPECT_TRUE(identical(matmul(x, y), want)) << dtype;
    EXPECT_TRUE(identical(matmul(y.transpose(), x.transpose()), want.transpose())) << dtype;
  }
}

// Past one block along each axis, on several threads, with values that take each width of multiplication.
TEST(IntegerProducts, WrapAroundAtAnyMagnitude) {
  const int threads = num_threads();
  set_num_threads(3);
  std::mt19937_64 random;
  for (const int bits : {8, 12, 32, 33, 64}) {
    SCOPED_TRACE(bits);
    Values a(43 * 263);
    Values b(263 * 197);
    for (Values* values : {&a, &b}) {
      for (std::int64_t& value : *values) value = static_cast<std::int64_t>(random()) >> (64 - bits);
    }
    expect_product(a, b, 263);
  }
  set_num_threads(threads);
}

// The largest sums that each width may be given, and the least that it may not.
TEST(IntegerProducts, AreExactAtTheLimitsOfEachWidth) {
  constexpr std::int64_t kBig = std::int64_t{1} << 31;
  for (const auto& [left, right] : std::vector<std::pair<std::int64_t, std::int64_t>>{
           {-2048, -2048}, {-2048, 2047}, {-4096, -2048}, {-kBig, -kBig}, {kBig - 1, -3}, {kBig, -3}, {3, -kBig - 1}}) {
    SCOPED_TRACE(left);
    Values a(16 * 256, left);
    expect_product(a, Values(256 * 16, right), 256);
    a.assign(a.size(), 1);
    a.back() = left;
    expect_product(a, Values(256 * 16, right), 256);
  }
}

}  // namespace
}  // namespace reel::test
