#include <reel/core/core.h>
#include <reel/nn/init.h>

#include <cmath>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

using namespace nn::init;

TEST(Init, DrawsWithTheStatedMomentsAndBounds) {
  // The fan-in is 200, and the fan-out 800.
  const auto weight = [] { return empty({200, 50, 2, 2}, {.requires_grad = true}); };
  const struct {
    Tensor values;
    double mean, stddev, reach;
  } cases[] = {
      {uniform_(weight(), 1, 4), 2.5, std::sqrt(0.75), 1.5},
      {normal_(weight(), 3, 2), 3, 2, HUGE_VAL},
      {xavier_uniform_(weight(), 3), 0, 3 * std::sqrt(0.002), 3 * std::sqrt(0.006)},
      {xavier_normal_(weight()), 0, std::sqrt(0.002), HUGE_VAL},
      {kaiming_uniform_(weight()), 0, 0.1, std::sqrt(0.03)},
      {kaiming_normal_(weight(), {.mode = Fan::out, .gain = calculate_gain("leaky_relu", 1)}), 0, std::sqrt(1.0 / 800),
       HUGE_VAL},
      {trunc_normal_(weight()), 0, 0.8796, 2},
      {trunc_normal_(weight(), 0, 1, 0, HUGE_VAL), 0.7979, 0.6028, HUGE_VAL},
      {trunc_normal_(weight(), 0, 1, 10, 11), 10.0981, 0.0971, 0.902},
  };
  for (const auto& [values, centre, stddev, reach] : cases) {
    EXPECT_TRUE(values.is_leaf() && values.requires_grad());
    EXPECT_NEAR(mean(values).item<double>(), centre, 0.025 * stddev);
    EXPECT_NEAR(std::sqrt(var(values).item<double>()), stddev, 0.03 * stddev);
    EXPECT_LE(max(abs(values - centre)).item<float>(), static_cast<float>(reach));
  }
}

TEST(Init, MakesOrthogonalRowsOrColumns) {
  const Tensor wide = orthogonal_(empty({5, 3, 4}), 2).flatten(1);
  EXPECT_TRUE(near(matmul(wide, wide.transpose()), 4 * eye(5), 0, 1e-5));
  const Tensor tall = orthogonal_(empty({40, 39}, {.dtype = float64}));
  EXPECT_TRUE(near(matmul(tall.transpose(), tall), eye(39), 0, 1e-13));
}

TEST(Init, FillsAParameterOrAViewOfOne) {
  const Tensor weight = empty({2, 3}, {.requires_grad = true});
  constant_(eye_(weight).narrow(1, 2, 1), 7);
  EXPECT_TRUE(near(weight, tensor({{1., 0., 7.}, {0., 1., 7.}})));
  EXPECT_TRUE(near(zeros_(weight).clone() - ones_(empty({3})), -ones({2, 3})));
}

TEST(Init, RefusesBadArguments) {
  EXPECT_TRUE(throws<ShapeError>([] { xavier_uniform_(ones({3})); }, {"xavier_uniform_", "[3]"}));
  EXPECT_TRUE(throws<DTypeError>([] { normal_(arange(3)); }, {"normal_", "int64"}));
  EXPECT_TRUE(throws<ValueError>([] { uniform_(ones({3}), 2, 1); }, {"low"}));
  EXPECT_TRUE(throws<ValueError>([] { normal_(ones({3}), 0, -1); }, {"stddev"}));
  EXPECT_TRUE(throws<ValueError>([] { calculate_gain("rleu"); }, {"'rleu'"}));
}

}  // namespace
}  // namespace reel::test
