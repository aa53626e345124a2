// The CPU picks among several routines for a product by its sizes, strides and zeros. This sweeps across those choices.
#include <pthread.h>
#include <reel/core/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

using Sizes = std::array<std::int64_t, 3>;

// Small integers, so that every order of summing gives exactly the same result.
Tensor operand(std::mt19937& random, std::int64_t rows, std::int64_t columns, DType dtype) {
  Tensor values = randint(-3, 4, {rows, columns}, {.dtype = dtype});
  if (random() % 2 == 0) values = where(rand({rows, columns}) < 0.15, values, 0);
  if (random() % 8 == 0) values[{random() % rows, random() % columns}] = HUGE_VAL;
  return random() % 2 == 0 ? values : values.transpose().contiguous().transpose();
}

std::vector<double> plain_linear(const Tensor& x, const Tensor& weight, const Tensor& bias, bool rectified) {
  const std::vector<double> left = x.to_vector<double>();
  const std::vector<double> right = weight.to_vector<double>();
  const std::vector<double> shift = bias.defined() ? bias.to_vector<double>() : std::vector<double>(weight.size(0));
  const std::int64_t depth = x.size(1);
  std::vector<double> result;
  for (const double* row = left.data(); row != left.data() + left.size(); row += depth) {
    const double* column = right.data();
    for (double total : shift) {
      for (std::int64_t step = 0; step < depth; ++step) total += row[step] * *column++;
      result.push_back(rectified && total <= 0 ? 0 : total);
    }
  }
  return result;
}

// On both sides of each tile, band and block.
const std::vector<std::int64_t> kSizes = {1,  2,  3,  4,  5,  8,  9,   12,  13,  17,  24,  31,  33,  48,  49,   54,  55,
                                          64, 65, 72, 73, 96, 97, 128, 129, 192, 193, 257, 300, 512, 513, 1100, 4200};

Sizes random_sizes(std::mt19937& random, std::int64_t most_work) {
  for (;;) {
    const auto size = [&] { return kSizes[random() % kSizes.size()]; };
    const auto [m, n, k] = Sizes{size(), size(), size()};
    if (m * n * k <= most_work && std::max({m * n, m * k, n * k}) <= 200'000) return {m, n, k};
  }
}

TEST(ProductSweep, IsExactForEveryChoiceOfRoutine) {
  std::mt19937 random(1);
  const int threads = num_threads();
  set_memory_checks(true);
  for (int trial = 0; trial < 1500;) {
    const auto [m, n, k] = random_sizes(random, 6'000'000);
    const DType dtype = random() % 4 == 0 ? float64 : float32;
    const Tensor x = operand(random, m, k, dtype);
    const Tensor weight = operand(random, n, k, dtype);
    const Tensor bias = random() % 3 == 0 ? randint(-3, 4, {n}, {.dtype = dtype}) : Tensor();
    const bool rectified = random() % 3 == 0;
    set_num_threads(1 + ++trial % 3);
    const Tensor got = linear(x, weight, bias, rectified ? Activation::relu : Activation::none);
    EXPECT_TRUE(near(got, tensor(plain_linear(x, weight, bias, rectified)).reshape({m, n}), 0, 0))
        << "trial " << trial << ": " << x.shape() << " with strides " << x.strides() << " by " << weight.shape()
        << " with strides " << weight.strides();
  }
  set_memory_checks(false);
  set_num_threads(threads);
  EXPECT_EQ(damaged_guards(), 0U);
}

TEST(ProductSweep, IsExactWithFewTerms) {
  std::mt19937 random(3);
  const int threads = num_threads();
  set_memory_checks(true);
  for (std::int64_t k = 1; k <= 7; ++k) {
    for (const std::int64_t m : {15, 16, 17, 18, 19, 150}) {
      for (const std::int64_t n : {16, 31, 32, 33, 100, 2100}) {
        const DType dtype = random() % 3 == 0 ? float64 : float32;
        const Tensor x = operand(random, m, k, dtype);
        const Tensor weight = operand(random, n, k, dtype);
        const Tensor bias = random() % 2 == 0 ? randint(-3, 4, {n}, {.dtype = dtype}) : Tensor();
        const bool rectified = random() % 2 == 0;
        set_num_threads(1 + static_cast<int>(random() % 3));
        const Tensor got = linear(x, weight, bias, rectified ? Activation::relu : Activation::none);
        EXPECT_TRUE(near(got, tensor(plain_linear(x, weight, bias, rectified)).reshape({m, n}), 0, 0))
            << x.shape() << " with strides " << x.strides() << " by " << weight.shape() << " with strides "
            << weight.strides();
      }
    }
  }
  set_memory_checks(false);
  set_num_threads(threads);
  EXPECT_EQ(damaged_guards(), 0U);
}

TEST(ProductSweep, IsExactForOneRowOfAnyWidth) {
  for (const DType dtype : {float32, float64}) {
    for (std::int64_t n = 1; n <= 150; ++n) {
      for (const std::int64_t k : {23, 2051}) {
        const Tensor x = randint(-3, 4, {1, k}, {.dtype = dtype});
        const Tensor weight = randint(-3, 4, {k, n}, {.dtype = dtype}).transpose();
        const Tensor bias = randint(-3, 4, {n}, {.dtype = dtype});
        EXPECT_TRUE(near(linear(x, weight, bias, Activation::relu),
                         tensor(plain_linear(x, weight, bias, true)).reshape({1, n}), 0, 0))
            << weight.shape();
      }
    }
  }
}

// These go to OpenBLAS, or to the tiles with their largest blocks.
TEST(ProductSweep, IsExactWhenEverySideIsLong) {
  const int threads = num_threads();
  for (const auto& [m, n, k] : {Sizes{385, 784, 512}, Sizes{390, 400, 700}}) {
    const Tensor x = randint(-3, 4, {m, k}, {.dtype = float32});
    const Tensor weight = randint(-3, 4, {n, k}, {.dtype = float32});
    const Tensor bias = randint(-3, 4, {n}, {.dtype = float32});
    const Tensor want = tensor(plain_linear(x, weight, bias, true)).reshape({m, n});
    int count = 0;
    for (const Tensor& left : {x, x.transpose().contiguous().transpose()}) {
      for (const Tensor& right : {weight, weight.transpose().contiguous().transpose()}) {
        set_num_threads(1 + count++ % 3);
        EXPECT_TRUE(near(linear(left, right, bias, Activation::relu), want, 0, 0))
            << left.strides() << " by " << right.strides();
      }
    }
  }
  set_num_threads(threads);
}

TEST(ProductSweep, FitsTheStackThatThreadsAreToldToHave) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 20);
  pthread_t thread{};
  Tensor product;
  const auto multiply = [](void* result) -> void* {
    *static_cast<Tensor*>(result) = matmul(ones({1024, 512}), ones({512, 512}));
    return nullptr;
  };
  ASSERT_EQ(pthread_create(&thread, &attributes, multiply, &product), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  EXPECT_TRUE(near(product, full({1024, 512}, 512.0), 0, 0));
}

// So long a sum goes in several stretches even when zeros are skipped. The bias and relu belong only after the last.
TEST(ProductSweep, FinishesALongSumOnce) {
  constexpr std::int64_t kDepth = 33'000;
  const Tensor values = randint(-3, 4, {16, kDepth}, {.dtype = float32});
  const Tensor by_columns = randint(-3, 4, {kDepth, 64}, {.dtype = float32}).transpose();
  const Tensor bias = randint(1, 4, {64}, {.dtype = float32});
  for (const Tensor& x : {values, where(rand(values.shape()) < 0.05, values, 0)}) {
    const Tensor want = tensor(plain_linear(x, by_columns, bias, true)).reshape({16, 64});
    for (const Tensor& weight : {by_columns, by_columns.contiguous()})
      EXPECT_TRUE(near(linear(x, weight, bias, Activation::relu), want, 0, 0)) << weight.strides();
  }
}

TEST(ProductSweep, RoundsAlikeAtAnyThreadCount) {
  std::mt19937 random(2);
  const int threads = num_threads();
  const auto compare = [](const Tensor& a, const Tensor& b, int count) {
    set_num_threads(1);
    const Tensor alone = matmul(a, b);
    set_num_threads(count);
    EXPECT_TRUE(near(matmul(a, b), alone, 0, 0))
        << a.shape() << " with strides " << a.strides() << " by " << b.shape() << " with strides " << b.strides();
  };
  for (int trial = 0; trial < 150;) {
    const auto [m, n, k] = random_sizes(random, 20'000'000);
    if (m * n * k < 600'000) continue;  // one thread would do it all
    const Tensor a = random() % 2 == 0 ? randn({m, k}) : randn({k, m}).transpose();
    const Tensor b = random() % 2 == 0 ? randn({k, n}) : randn({n, k}).transpose();
    compare(a, b, 2 + ++trial % 4);
  }
  // Parts that are narrow or small enough for other loops or blocks than the whole.
  compare(randn({1, 4099}), randn({4099, 200}), 4);
  compare(randn({400, 600}), randn({600, 700}), 3);
  set_num_threads(threads);
}

}  // namespace
}  // namespace reel::test
