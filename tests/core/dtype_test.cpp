#include <reel/core/core.h>

#include <cmath>
#include <cstring>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

constexpr DType kAll[] = {bool_, uint8, int8, int32, int64, float16, bfloat16, float32, float64};

// PyTorch's results for a vector (down) with a vector (across), but for int32 in place of its int16.
constexpr DType kWithVector[9][9] = {
    {bool_, uint8, int8, int32, int64, float16, bfloat16, float32, float64},
    {uint8, uint8, int32, int32, int64, float16, bfloat16, float32, float64},
    {int8, int32, int8, int32, int64, float16, bfloat16, float32, float64},
    {int32, int32, int32, int32, int64, float16, bfloat16, float32, float64},
    {int64, int64, int64, int64, int64, float16, bfloat16, float32, float64},
    {float16, float16, float16, float16, float16, float16, float32, float32, float64},
    {bfloat16, bfloat16, bfloat16, bfloat16, bfloat16, float32, bfloat16, float32, float64},
    {float32, float32, float32, float32, float32, float32, float32, float32, float64},
    {float64, float64, float64, float64, float64, float64, float64, float64, float64},
};

// The same for a vector with a tensor that has no axes.
constexpr DType kWithoutAxes[9][9] = {
    {bool_, uint8, int8, int32, int64, float16, bfloat16, float32, float64},
    {uint8, uint8, uint8, uint8, uint8, float16, bfloat16, float32, float64},
    {int8, int8, int8, int8, int8, float16, bfloat16, float32, float64},
    {int32, int32, int32, int32, int32, float16, bfloat16, float32, float64},
    {int64, int64, int64, int64, int64, float16, bfloat16, float32, float64},
    {float16, float16, float16, float16, float16, float16, float16, float16, float16},
    {bfloat16, bfloat16, bfloat16, bfloat16, bfloat16, bfloat16, bfloat16, bfloat16, bfloat16},
    {float32, float32, float32, float32, float32, float32, float32, float32, float32},
    {float64, float64, float64, float64, float64, float64, float64, float64, float64},
};

Tensor of(DType dtype, const NestedList& values) { return tensor(values, {.dtype = dtype}); }

TEST(Promotion, FollowsPyTorch) {
  for (int i = 0; i < 9; ++i) {
    for (int j = 0; j < 9; ++j) {
      SCOPED_TRACE(to_string(kAll[i]) + " with " + to_string(kAll[j]));
      const Tensor a = of(kAll[i], {1, 0});
      const Tensor b = of(kAll[j], {1, 1});
      EXPECT_EQ(promote_types(kAll[i], kAll[j]), kWithVector[i][j]);
      EXPECT_TRUE(identical(a * b, of(kWithVector[i][j], {1, 0})));
      EXPECT_TRUE(identical(where(a == b, a, b), of(kWithVector[i][j], {1, 1})));
      EXPECT_TRUE(identical(cat({a, b}), of(kWithVector[i][j], {1, 0, 1, 1})));
      EXPECT_TRUE(identical(a * b[0], of(kWithoutAxes[i][j], {1, 0})));
      EXPECT_TRUE(identical(minimum(b[0], a), of(kWithoutAxes[i][j], {1, 0})));
      EXPECT_EQ((a[0] * b[0]).dtype(), kWithVector[i][j]);
    }
  }
}

TEST(Promotion, NumbersCountOnlyByTheirKind) {
  for (const DType dtype : kAll) {
    for (const Tensor& x : {of(dtype, {1}), of(dtype, 1)}) {
      EXPECT_EQ((x * true).dtype(), dtype);
      EXPECT_EQ((x * 2).dtype(), dtype == bool_ ? int64 : dtype);
      EXPECT_EQ((2.5 * x).dtype(), is_floating(dtype) ? dtype : float32);
      EXPECT_EQ((x / 2).dtype(), is_floating(dtype) ? dtype : float32);
    }
  }
  EXPECT_EQ(where(tensor(true), 1, 2).dtype(), int64);
  EXPECT_EQ(where(tensor(true), 1, 2.5).dtype(), float32);
  EXPECT_EQ((tensor({1}) + tensor(2.5)).dtype(), float32);
}

TEST(Promotion, NumbersKeepTheirPrecision) {
  EXPECT_EQ((of(float64, {1}) * 0.1).item<double>(), 0.1);
  EXPECT_EQ(full({1}, 0.1, {.dtype = float64}).item<double>(), 0.1);
  EXPECT_EQ(clamp(of(float64, {0}), 0.1).item<double>(), 0.1);
  EXPECT_EQ(where(tensor(true), 0.1, of(float64, 0)).item<double>(), 0.1);
  EXPECT_EQ((of(float16, {0.0009765625}) * 131072).item<float>(), 128) << "the number does not fit in float16";
  EXPECT_EQ((of(float16, {32768}) / 131072).item<float>(), 0.25);
  EXPECT_EQ((of(uint8, {150}) / 300).item<float>(), 0.5);
  EXPECT_TRUE((tensor({0.1}) == 0.1).item<bool>());
  EXPECT_TRUE((of(float16, {0.1}) == 0.1).item<bool>());
}

TEST(Promotion, NumbersOutOfRangeDoNotWrapInComparisons) {
  const Tensor x = of(uint8, {44, 200});
  EXPECT_TRUE(identical(x == 300, tensor({false, false})));
  EXPECT_TRUE(identical(x > -1, tensor({true, true})));
  EXPECT_TRUE(identical(clamp(x, -5, 300), x));
  EXPECT_TRUE(throws<ValueError>([] { of(uint8, {300}); }, {"300", "uint8"}));
}

TEST(Promotion, InPlaceKeepsTheTargetsDType) {
  const Tensor x = of(float16, {1, 2});
  x += of(float64, {0.5, 0.25});
  EXPECT_TRUE(identical(x, of(float16, {1.5, 2.25})));
  const Tensor counts = of(int32, {1, 2});
  counts += tensor({1, 1});
  EXPECT_TRUE(throws<DTypeError>([&] { counts += 0.5; }, {"int32"}));
  EXPECT_TRUE(throws<DTypeError>([&] { counts /= 2; }, {"int32"}));
  EXPECT_TRUE(throws<DTypeError>([&] { counts[tensor({0})] *= 0.5; }, {"int32"}));
  EXPECT_TRUE(throws<DTypeError>([] { tensor({true}) += 1; }, {"bool"}));
  EXPECT_TRUE(identical(counts, of(int32, {2, 3})));
}

TEST(Integers, AreExactBeyondDoublePrecision) {
  constexpr std::int64_t kBig = (std::int64_t{1} << 62) + 1;
  const Tensor x = tensor({kBig - 1, kBig});
  const auto last = [](const Tensor& result) { return result.to_vector<std::int64_t>().back(); };
  EXPECT_EQ(last(x + 2), kBig + 2);
  EXPECT_EQ(last(full({1}, kBig)), kBig);
  EXPECT_EQ(last(x.clone().fill_(kBig)), kBig);
  EXPECT_EQ(last(arange(kBig, kBig + 3)), kBig + 2);
  EXPECT_EQ(last(sum(tensor({kBig, 2}))), kBig + 2);
  EXPECT_EQ(last(max(x)), kBig);
  EXPECT_EQ(last(argmax(x)), 1);
  EXPECT_EQ(last(clamp(x - 9, kBig)), kBig);
  EXPECT_EQ(last(matmul(x, tensor({0, 1}))), kBig);
  EXPECT_EQ(last(pow(tensor({3}), 39)), 4052555153018976267);
  EXPECT_TRUE(identical(x == kBig, tensor({false, true})));
  EXPECT_FALSE(equal(x[0], x[1]));
  EXPECT_TRUE(mentions(to_string(x), {"4611686018427387905"}));
}

TEST(Integers, Wrap) {
  EXPECT_TRUE(identical(of(uint8, {200, 0}) + of(uint8, {100, 255}), of(uint8, {44, 255})));
  EXPECT_TRUE(identical(abs(of(int8, {-128})), of(int8, {-128})));
  EXPECT_TRUE(identical(tensor({INT64_MAX}) + 1, tensor({INT64_MIN})));
  EXPECT_TRUE(identical(tensor({257, -1}).to(uint8), of(uint8, {1, 255})));
  EXPECT_TRUE(identical(tensor({256, 0}).to(bool_), tensor({true, false})));
  EXPECT_EQ(sum(full({1000}, 255, {.dtype = uint8})).item<std::int64_t>(), 255000);
}

// Every finite value converts exactly, and every point between two neighbours goes to the nearer, or the even one.
void expect_rounds_to_nearest_even(DType dtype, int fraction_bits, int least_exponent) {
  const int finite = 0x7fff >> fraction_bits << fraction_bits;
  const auto value_of = [&](int bits) {
    const int field = bits >> fraction_bits;
    const int significand = (bits & ((1 << fraction_bits) - 1)) + (field > 0 ? 1 << fraction_bits : 0);
    return std::ldexp(static_cast<double>(significand), least_exponent + (field > 0 ? field - 1 : 0) - fraction_bits);
  };
  std::vector<float> inputs;
  std::vector<std::uint16_t> wanted;
  for (int bits = 0; bits < finite; ++bits) {
    const auto middle = static_cast<float>((value_of(bits) + value_of(bits + 1)) / 2);
    inputs.insert(inputs.end(), {static_cast<float>(value_of(bits)), std::nextafter(middle, 0.0F), middle,
                                 -std::nextafter(middle, INFINITY)});
    for (const int rounded : {bits, bits, bits + bits % 2, (bits + 1) | 0x8000}) wanted.push_back(rounded);
  }
  const Tensor rounded = tensor(inputs).to(dtype);
  const std::vector<float> widened = rounded.to(float32).to_vector<float>();
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    ASSERT_EQ(static_cast<const std::uint16_t*>(rounded.raw_data())[i], wanted[i]) << "from " << inputs[i];
    ASSERT_TRUE(i % 4 != 0 || widened[i] == inputs[i]) << inputs[i] << " came back as " << widened[i];
  }
}

TEST(HalfPrecision, Float16RoundsToNearestEven) { expect_rounds_to_nearest_even(float16, 10, -14); }
TEST(HalfPrecision, BFloat16RoundsToNearestEven) { expect_rounds_to_nearest_even(bfloat16, 7, -126); }

TEST(HalfPrecision, KeepsEveryNaN) {
  std::uint32_t bits[] = {0x7f800001, 0xff800001, 0x7fffffff, 0xffffffff, 0x7fc00000};
  for (const DType dtype : {float16, bfloat16}) {
    for (const float value : from_blob(bits, {5}, float32).to(dtype).to_vector<float>()) EXPECT_TRUE(std::isnan(value));
  }
}

TEST(HalfPrecision, AccumulatesInFloat32) {
  for (const DType dtype : {float16, bfloat16}) {
    const Tensor x = ones({4096, 2}, {.dtype = dtype});
    EXPECT_TRUE(identical(sum(x, 0), of(dtype, {4096, 4096})));
    EXPECT_TRUE(identical(mean(x * 1024), of(dtype, 1024)));
    EXPECT_TRUE(identical(matmul(x.transpose(), x), full({2, 2}, 4096, {.dtype = dtype})));
    EXPECT_TRUE(identical(var(of(dtype, {-256, 256, 0, 0, 0})), of(dtype, 32768)));
  }
}

TEST(DTypes, HaveNames) {
  std::string names;
  for (const DType dtype : kAll) names += to_string(dtype) + " ";
  EXPECT_EQ(names, "bool uint8 int8 int32 int64 float16 bfloat16 float32 float64 ");
}

}  // namespace
}  // namespace reel::test
