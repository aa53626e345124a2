#include <reel/core/core.h>

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <random>
#include <sstream>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

using namespace indexing;

TEST(Creation, InfersShapeAndDTypeFromBraces) {
  const Tensor x = tensor({{1, 2, 3}, {4, 5, 6}});
  EXPECT_EQ(x.shape(), (Shape{2, 3}));
  EXPECT_EQ(x.strides(), (Strides{3, 1}));
  EXPECT_EQ(x.dtype(), int64);
  EXPECT_EQ(x.to_vector<int>(), (std::vector<int>{1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(tensor(2.5).shape(), Shape{});
  EXPECT_EQ(tensor({2.5}).shape(), Shape{1});
  EXPECT_EQ(tensor({{1}, {2}}).shape(), (Shape{2, 1}));
  EXPECT_EQ(tensor({{1, 2}}).shape(), (Shape{1, 2}));
  EXPECT_EQ(tensor({1, 2.5, true}).to_vector<float>(), (std::vector<float>{1, 2.5, 1}));
  EXPECT_EQ(tensor({true, false}).dtype(), bool_);
  EXPECT_EQ(tensor(std::vector<double>{0.1}).item<double>(), 0.1);
  EXPECT_EQ(tensor(std::vector<bool>{true, false}).to_vector<bool>(), (std::vector<bool>{true, false}));
  EXPECT_EQ(tensor(std::vector<float>{}).shape(), Shape{0});
  EXPECT_TRUE(throws<ShapeError>([] { tensor({{1, 2}, {3}}); }));
  EXPECT_TRUE(throws<ShapeError>([] { tensor({1, {2, 3}}); }));
  EXPECT_TRUE(throws<ShapeError>([] { tensor({{2, 3}, 1}); }));
}

TEST(Creation, Ranges) {
  EXPECT_TRUE(identical(arange(3), tensor({0, 1, 2})));
  EXPECT_TRUE(identical(arange(5, 0, -2), tensor({5, 3, 1})));
  EXPECT_TRUE(identical(arange(0, 1, 0.25), tensor({0.0, 0.25, 0.5, 0.75})));
  EXPECT_TRUE(identical(arange(2.5), tensor({0.0, 1.0, 2.0})));
  EXPECT_EQ(arange(0, 1, 0.1).numel(), 10);
  EXPECT_EQ(arange(3, 3).numel(), 0);
  EXPECT_TRUE(identical(linspace(3, 9, 1), tensor({3.0})));
  EXPECT_EQ(linspace(0.1, 0.7, 38, {.dtype = float64})[-1].item<double>(), 0.7);
  EXPECT_TRUE(throws<ValueError>([] { arange(0, 1, 0); }, {"step"}));
  EXPECT_TRUE(throws([] { arange(0.0, INFINITY); }, {"arange"}));
  EXPECT_TRUE(throws([] { arange(NAN); }, {"arange"}));
  EXPECT_TRUE(throws([] { arange(INT64_MIN, INT64_MAX); }));
  EXPECT_TRUE(throws([] { linspace(0, 1, -1); }, {"-1"}));
}

TEST(Creation, RefusesImpossibleSizes) {
  constexpr std::int64_t kHuge = std::int64_t{1} << 32;
  EXPECT_TRUE(throws<ShapeError>([] { zeros({2, -3}); }, {"-3"}));
  EXPECT_TRUE(throws<ShapeError>([] { zeros({-2, -3}); }));
  EXPECT_TRUE(throws<ShapeError>([] { zeros({INT64_MIN}); }));
  EXPECT_TRUE(throws<ShapeError>([] { empty({kHuge, kHuge}); }));
  EXPECT_TRUE(throws([] { empty({kHuge, kHuge / 4}); })) << "the count fits in 64 bits, and the bytes do not";
  EXPECT_TRUE(throws<ShapeError>([] { ones({1}).expand({kHuge, kHuge}); }));
  EXPECT_TRUE(throws<ShapeError>([] { ones({0}).reshape({kHuge, kHuge}); }));
  EXPECT_TRUE(throws([] { ones({1}).expand({kHuge, 1}) + ones({1}).expand({kHuge}); }));
}

TEST(Tensor, IsASharedHandle) {
  const Tensor x = zeros({2});
  Tensor same = x;
  const Tensor copy = x.clone();
  same += 1;
  EXPECT_TRUE(same.is_same(x) && x.to(float32).is_same(x) && x.to("cpu").is_same(x) && x.contiguous().is_same(x));
  same = copy;
  EXPECT_TRUE(identical(x, ones({2})));
  EXPECT_TRUE(identical(same, zeros({2})));
}

TEST(Tensor, SetDataRebindsEveryHandleAndLeavesOldViews) {
  const Tensor x = ones({2}, {.requires_grad = true});
  const std::vector<Tensor> handles = {x};
  const Tensor view = x.detach()[0];
  x.set_grad(ones({2}));
  x.set_data(zeros({3, 1}, {.dtype = float64}));
  EXPECT_TRUE(identical(handles[0], zeros({3, 1}, {.dtype = float64})));
  EXPECT_TRUE(x.requires_grad());
  EXPECT_FALSE(x.grad().defined());
  EXPECT_EQ(view.item<float>(), 1);
  EXPECT_TRUE(throws([&] { x.set_data(arange(3)); }));
  EXPECT_TRUE(throws([&] { (x * 2).set_data(ones({2})); }));
  const Tensor y = arange(4);
  y.set_data(y[slice(2, 4)]);
  EXPECT_TRUE(identical(y, tensor({2, 3})));
}

TEST(Tensor, RefusesReadsThatMakeNoSense) {
  EXPECT_TRUE(throws<ShapeError>([] { ones({2}).item<float>(); }, {"[2]"}));
  EXPECT_TRUE(throws<ShapeError>([] { ones({0}).item<float>(); }, {"[0]"}));
  EXPECT_TRUE(throws<ShapeError>([] { ones({2}).size(1); }, {"axis 1"}));
  EXPECT_TRUE(throws<DTypeError>([] { ones({2}).data<double>(); }, {"float32", "float64"}));
  EXPECT_TRUE(throws([] { Tensor().shape(); }, {"undefined"}));
  EXPECT_TRUE(throws([] { cat({}); }, {"cat"}));
  EXPECT_TRUE(throws([] { stack({}); }, {"stack"}));
  EXPECT_TRUE(throws<ValueError>([] { clamp(ones({2}), std::nullopt); }, {"clamp"}));
}

TEST(Tensor, Comparisons) {
  EXPECT_TRUE(allclose(tensor({100.0, INFINITY}), tensor({100.0005, INFINITY})));
  EXPECT_FALSE(allclose(tensor({100.0}), tensor({100.002})));
  EXPECT_FALSE(allclose(tensor({1.0}), tensor({INFINITY})));
  EXPECT_FALSE(allclose(tensor({-INFINITY}), tensor({INFINITY})));
  EXPECT_FALSE(allclose(tensor({NAN}), tensor({NAN})));
  EXPECT_TRUE(allclose(tensor({NAN}), tensor({NAN}), {.equal_nan = true}));
  EXPECT_TRUE(allclose(tensor({1}, {.dtype = uint8}), tensor({2}, {.dtype = uint8}), {.atol = 1}));
  EXPECT_TRUE(allclose(ones({2, 3}), ones({3})));
  EXPECT_FALSE(equal(ones({2, 3}), ones({3})));
  EXPECT_TRUE(equal(ones({0}), zeros({0})));
}

TEST(Views, ShareMemoryAndKeepItAlive) {
  Tensor x = arange(1000).reshape({10, 1, 100});
  const void* start = x.raw_data();
  const std::vector<Tensor> views = {x.flatten(),
                                     x.squeeze(),
                                     x.unsqueeze(0),
                                     x.permute({2, 0, 1}),
                                     x.transpose(),
                                     x.select(1, 0),
                                     x.expand({10, 5, 100}),
                                     x.narrow(2, 0, 3),
                                     x.detach(),
                                     x.reshape({-1}),
                                     x[slice(_, _, 2)].reshape({5, 10, 10})};
  x = Tensor();
  for (const Tensor& view : views) EXPECT_EQ(view.raw_data(), start);
  EXPECT_EQ(views[0][999].item<int>(), 999);
  EXPECT_EQ(views[1].shape(), (Shape{10, 100}));
  EXPECT_EQ(views[6].strides()[1], 0);
}

TEST(Views, AreContiguousWhateverTheStridesOfUnitAxes) {
  EXPECT_TRUE(ones({1, 3}).transpose().is_contiguous());
  EXPECT_TRUE(ones({4, 3})[slice(1, 2, 5)].is_contiguous());
  EXPECT_FALSE(ones({2, 3}).transpose().is_contiguous());
  EXPECT_FALSE(ones({3})[slice(_, _, -1)].is_contiguous());
  EXPECT_FALSE(ones({1}).expand({3}).is_contiguous());
}

TEST(Views, ReshapingAnyViewKeepsRowMajorOrder) {
  std::mt19937 engine(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same views on every run
  const auto below = [&](std::int64_t count) { return static_cast<std::int64_t>(engine() % count); };
  for (int trial = 0; trial < 2000; ++trial) {
    Tensor x = arange(96).reshape({4, 1, 6, 4});
    for (int i = 0; i < 3; ++i) {
      const std::int64_t choice = below(5);
      if (choice == 0) x = x.transpose(below(4), below(4));
      if (choice == 1) x = x[{ellipsis, slice(_, _, below(2) == 0 ? -1 : 2)}];
      if (choice == 2) x = x[slice(_, _, below(2) == 0 ? -1 : 2)];
      if (choice == 3 && x.size(1) == 1) x = x.expand({-1, 2, -1, -1});
    }
    Shape shape;
    for (std::int64_t left = x.numel(); left > 1 && shape.size() < 8;) {
      if (const std::int64_t size = 1 + below(6); left % size == 0) {
        shape.push_back(size);
        left /= size;
      }
    }
    shape.push_back(-1);
    ASSERT_EQ(x.reshape(shape).to_vector<int>(), x.to_vector<int>()) << x.shape() << x.strides() << shape;
  }
}

TEST(Layouts, AreKeptByPointwiseOpsAndLikeFunctions) {
  const Tensor x = with_layout(randn({2, 3, 4, 5}), Layout::channels_last);
  EXPECT_EQ(x.strides(), (Strides{60, 1, 15, 3}));
  EXPECT_EQ(with_layout(x, Layout::filters_last).strides(), (Strides{1, 2, 30, 6}));
  EXPECT_TRUE(with_layout(x, Layout::channels_last).is_same(x));
  EXPECT_FALSE(has_layout(x, Layout::contiguous));
  for (const Tensor& y : {relu(x), x + x, 2 * x, zeros_like(x), conv2d(x.contiguous(), ones({3, 3, 1, 1}))}) {
    EXPECT_TRUE(has_layout(y, Layout::channels_last));
  }
  EXPECT_NO_THROW(zeros_like(ones({1}).expand({3})) += 1);
}

TEST(Ranks, GoUpTo32) {
  Shape shape;
  Ints reversed;
  for (int axis = 0; axis < kMaxRank; ++axis) {
    shape.push_back(axis % 3 == 0 ? 2 : 1);
    reversed.push_back(kMaxRank - 1 - axis);
  }
  const Tensor x = arange(2048.0).reshape(shape).requires_grad_();
  const Tensor y = x.permute(reversed) + 1;
  const std::vector<int> values = y.to_vector<int>();
  for (int i = 0; i < 2048; ++i) {
    int mirrored = 0;
    for (int bit = 0; bit < 11; ++bit) mirrored |= (i >> bit & 1) << (10 - bit);
    ASSERT_EQ(values[i], mirrored + 1);
  }
  EXPECT_EQ(sum(y, {1, 31}).ndim(), 30);
  sum(y * 2).backward();
  EXPECT_TRUE(identical(x.grad(), full(shape, 2.0)));
  EXPECT_TRUE(throws<ShapeError>([&] { x.unsqueeze(0); }, {"32"}));
  EXPECT_TRUE(throws<ShapeError>([&] { stack({x, x}); }, {"32"}));
  EXPECT_TRUE(throws<ShapeError>([&] { x[newaxis]; }, {"32"}));
}

TEST(FromBlob, SharesTheCallersMemoryAndReleasesItOnce) {
  float memory[] = {0, 1, 2, 3, 4, 5};
  int releases = 0;
  Tensor view;
  {
    const Tensor x = from_blob(memory, {3, 2}, {.strides = {1, 3}, .release = [&] { ++releases; }});
    EXPECT_TRUE(near(x, tensor({{0, 3}, {1, 4}, {2, 5}})));
    view = x[2];
  }
  view += 10;
  EXPECT_EQ(memory[5], 15);
  EXPECT_EQ(releases, 0);
  view = Tensor();
  EXPECT_EQ(releases, 1);
  EXPECT_TRUE(near(from_blob(memory + 4, {3}, {.strides = {-2}}) * 1, tensor({4, 12, 0})));
}

TEST(FromBlob, RefusesBadMemoryWithoutReleasingIt) {
  double memory[4] = {};
  int releases = 0;
  const auto release = [&] { ++releases; };
  void* unaligned = reinterpret_cast<char*>(memory) + 1;
  EXPECT_TRUE(throws([&] { from_blob(unaligned, {2}, float32, {.release = release}); }, {"align"}));
  EXPECT_TRUE(throws([&] { from_blob(nullptr, {2}, float32, {.release = release}); }, {"null"}));
  EXPECT_TRUE(throws([&] { from_blob(memory, {2, 2}, {.strides = {1}, .release = release}); }, {"strides"}));
  EXPECT_TRUE(throws([&] { from_blob(memory, {-1}, {.release = release}); }));
  EXPECT_TRUE(throws([&] { from_blob(memory, {3, 3}, {.strides = {INT64_MAX, 1}, .release = release}); }));
  EXPECT_EQ(releases, 0);
  EXPECT_EQ(from_blob(nullptr, {0, 3}, float32).numel(), 0);
}

TEST(Printing, ShowsValuesShapeAndWhatIsNotTheDefault) {
  EXPECT_TRUE(mentions(to_string(tensor({{1, -20}, {300, 4}})), {"-20", "300", "[2, 2]"}));
  EXPECT_TRUE(mentions(to_string(tensor({1.5, NAN, -INFINITY})), {"1.5", "nan", "-inf"}));
  EXPECT_TRUE(mentions(to_string(tensor({1e-10, 2e20})), {"e-10", "e+20"}));
  EXPECT_TRUE(mentions(to_string(tensor({true, false})), {"true", "false"}));
  EXPECT_TRUE(mentions(to_string(tensor({65}, {.dtype = uint8})), {"65", "uint8"}));
  EXPECT_TRUE(mentions(to_string(ones({}, {.dtype = float16, .requires_grad = true})), {"1", "float16", "grad"}));
  EXPECT_TRUE(mentions(to_string(ones({2, 0})), {"[2, 0]"}));
  EXPECT_TRUE(mentions(to_string(empty({Dim("n"), 2}, {.device = "meta"})), {"[n, 2]", "meta"}));
  EXPECT_TRUE(mentions(to_string(Tensor()), {"undefined"}));
}

TEST(Printing, LeavesTheStreamAsItWas) {
  std::ostringstream out;
  out << std::setprecision(3) << tensor({1e-10, 0.5}) << ' ' << 1.23456;
  EXPECT_TRUE(out.str().ends_with(" 1.23")) << out.str();
}

TEST(Fault, Flood) {
  const std::vector<Shape> shapes = {
      {1000, 784}, {100000}, {999, 1}, {64, 3, 32, 32}, {6, 6, 6, 6, 6, 6}, std::vector<int>(20, 2), {1000000, 0}};
  for (const Shape& shape : shapes) {
    std::istringstream text(to_string(randn(shape) * 1000));
    int lines = 0;
    for (std::string line; std::getline(text, line); ++lines) ASSERT_LE(line.size(), 120U) << shape << ": " << line;
    EXPECT_LE(lines, 60) << shape;
  }
}

TEST(Dims, AreEqualWhenAlgebraSaysSo) {
  const Dim n("n");
  const Dim m("m");
  EXPECT_EQ((n + m) * (n - m), n * n - m * m);
  EXPECT_EQ(n * m * 12 / (m * 4), n * 3);
  EXPECT_EQ(n - n, 0);
  EXPECT_NE(n / 2 * 2, n);
  EXPECT_NE(n, m);
  EXPECT_EQ(Dim(-7) / 2, -4);
  EXPECT_EQ(to_string(n * 4 + 1), "4*n + 1");
  EXPECT_TRUE(throws<NoDataError>([&] { return static_cast<std::int64_t>(n); }, {"'n'"}));
  EXPECT_TRUE(throws<ValueError>([] { return Dim("2n"); }, {"2n"}));
  EXPECT_TRUE(throws<ShapeError>([&] { return n / 0; }));
}

TEST(MetaDevice, CarriesSymbolicDimsThroughANetwork) {
  const Dim n("n");
  const auto meta = [](const Shape& shape) { return empty(shape, {.device = "meta"}); };
  const Tensor images = meta({n, 1, 28, 28});
  const Tensor pooled = max_pool2d(relu(conv2d(images / 255, meta({8, 1, 3, 3}), meta({8}))), 2);
  EXPECT_EQ(batch_norm(pooled, meta({8}), meta({8}), {}, {}, {.training = true}).shape(), (Shape{n, 8, 13, 13}));
  const Tensor logits = linear(dropout(pooled.flatten(1)), meta({10, 1352}));
  EXPECT_EQ(softmax(layer_norm(logits, {10})).shape(), (Shape{n, 10}));
  EXPECT_EQ(cross_entropy(logits, argmax(logits, 1)).shape(), Shape{});
  EXPECT_EQ(logits.reshape({-1, 5}).shape(), (Shape{2 * n, 5}));
  EXPECT_EQ(cat({logits, logits, meta({1, 10})}).shape(), (Shape{2 * n + 1, 10}));
  EXPECT_EQ(matmul(logits, logits.transpose()).shape(), (Shape{n, n}));
  EXPECT_EQ((logits[{_, slice(2, 5), newaxis}].shape()), (Shape{n, 3, 1}));
  EXPECT_EQ((logits - mean(logits, 0) / var(logits, 1, {.keepdim = true})).shape(), (Shape{n, 10}));
  EXPECT_TRUE(throws<ShapeError>([&] { logits + meta({Dim("m"), 10}); }, {"[n, 10]", "[m, 10]"}));
}

TEST(MetaDevice, HasNoValues) {
  const Tensor x = ones({1}).to("meta");
  EXPECT_TRUE(throws<NoDataError>([&] { x.item<float>(); }));
  EXPECT_TRUE(throws<NoDataError>([&] { x.to("cpu"); }));

  EXPECT_TRUE(throws<NoDataError>([&] { x[x > 0]; }));
  EXPECT_TRUE(throws([&] { x.raw_data(); }));
  EXPECT_TRUE(zeros({Dim("n")}).device().is_meta());
  EXPECT_EQ(zeros({1 << 30, 1 << 20}, {.device = "meta"}).numel(), std::int64_t{1} << 50);
}

TEST(TensorDict, KeepsOrderAndNamesWhatItHas) {
  TensorDict dict = {{"b", tensor(1)}, {"a", tensor(2)}};
  const TensorDict copy = dict;
  dict.set("b", tensor(3));
  dict.set("c", tensor(4));
  std::string entries;
  for (const auto& [name, value] : dict) entries += name + std::to_string(value.item<int>());
  EXPECT_EQ(entries, "b3a2c4");
  EXPECT_FALSE(copy.contains("c"));
  EXPECT_TRUE(throws<ValueError>([&] { copy.at("weight"); }, {"weight", "a", "b"}));
  EXPECT_TRUE(dict["c"].is_same(dict.at("c")));
  EXPECT_TRUE(throws<ValueError>([&] { dict["weight"]; }, {"weight"}));
}

TEST(Numbers, PastInt64DoNotWrapAround) {
  EXPECT_EQ((zeros({}, {.dtype = float64}) + (std::uint64_t{1} << 63)).item<double>(), 0x1p63);
  EXPECT_EQ(full({}, std::uint64_t{INT64_MAX}).item<std::int64_t>(), INT64_MAX);
  EXPECT_TRUE(throws([] { ones({6}).reshape({SIZE_MAX, 2}); }));  // is not -1
}

// Mistakes that C++ would otherwise accept with another meaning. Each stands beside the right spelling.
#define COMPILES(...) ([]<class T = Tensor>() { return requires(T x) { __VA_ARGS__; }; }())

template <class T>
constexpr bool kPrints = requires(std::ostream& out, const T& value) { out << value; };
template <class From>
constexpr bool kMakesNoList = !std::is_convertible_v<From, Shape> && !std::is_convertible_v<From, Strides> &&
                              !std::is_convertible_v<From, Ints> && !std::is_constructible_v<Ints, From>;

static_assert(kPrints<Shape> && kPrints<Ints> && !kPrints<std::vector<float>> && !kPrints<std::vector<bool>>);
static_assert(kMakesNoList<std::vector<float>> && kMakesNoList<std::vector<double>> && kMakesNoList<std::vector<bool>>);
static_assert(kMakesNoList<bool> && kMakesNoList<double> && std::is_convertible_v<int, Ints>);
static_assert(std::is_convertible_v<std::vector<int>, Shape> && std::is_convertible_v<std::vector<std::size_t>, Ints>);
static_assert(std::is_convertible_v<std::vector<Dim>, Shape> && std::is_convertible_v<std::vector<Dim>, Ints>);
static_assert(COMPILES(sum(x, 1)) && !COMPILES(sum(x, true)));
static_assert(COMPILES(x.reshape({2, 1})) && !COMPILES(x.reshape({2, true})));
static_assert(COMPILES(x[{1}]) && !COMPILES(x[{true}]) && !COMPILES(x[true]) && !COMPILES(x[0.5]));
static_assert(COMPILES(x.to("cpu")) && !COMPILES(x.to(0)));
static_assert(COMPILES(T(x)) && !COMPILES(T(0)));
static_assert(COMPILES(dropout(x, 0)) && COMPILES(dropout(x, 0.5, true)) && !COMPILES(dropout(x, true)));
static_assert(COMPILES(linalg::eigh(x, true)) && !COMPILES(linalg::eigh(x, "L")));
static_assert(COMPILES(linalg::qr(x, true)) && !COMPILES(linalg::qr(x, "reduced")));
static_assert(COMPILES(searchsorted(x, x, true)) && !COMPILES(searchsorted(x, x, "left")));

template <class Dict>
constexpr bool kOnlyReadsByName = requires(Dict dict) { dict["a"]; } &&
                                  !requires(Dict dict) { dict["a"] = Tensor(); } && !requires(Dict dict) { dict[0]; };
static_assert(kOnlyReadsByName<TensorDict>);

TEST(Device, RefusesAnIndexThatWouldWrap) {
  EXPECT_EQ(Device(DeviceType::cuda, 255).index(), 255);
  EXPECT_TRUE(throws<DeviceError>([] { (void)Device(DeviceType::cuda, 256); }, {"256"}));
  EXPECT_TRUE(throws<DeviceError>([] { (void)Device(DeviceType::cpu, -256); }, {"-256"}));
}

}  // namespace
}  // namespace reel::test
