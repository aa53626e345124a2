// The CPU picks among several routines for a product by its sizes, strides and zeros. This sweeps across those choices.
#include <reel/core/core.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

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

TEST(ProductSweep, IsExactForEveryChoiceOfRoutine) {
  const std::vector<std::int64_t> sizes = {1, 2, 3, 5, 8, 13, 24, 33, 50, 64, 65, 100, 130, 300, 600, 1100, 4200};
  std::mt19937 random(1);
  const int threads = num_threads();
  set_memory_checks(true);
  for (int trial = 0; trial < 500;) {
    const std::int64_t m = sizes[random() % sizes.size()];
    const std::int64_t n = sizes[random() % sizes.size()];
    const std::int64_t k = sizes[random() % sizes.size()];
    if (m * n * k > 6'000'000 || std::max({m * n, m * k, n * k}) > 200'000) continue;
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

}  // namespace
}  // namespace reel::test
