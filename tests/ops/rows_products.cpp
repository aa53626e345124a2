#include "tests/ops/references.h"
#include "tests/ops/table.h"

namespace reel::test {
namespace {

// Sums of several hundred products, each added in turn.
constexpr Accuracy kLongSum = {.epsilons = 16};

struct Product {
  std::int64_t rows;
  std::int64_t inner;
  std::int64_t columns;
};

// Around the edges of register tiles and cache blocks, with each size 1 in turn, and past the start of threading.
const std::vector<Product> kProducts = {
    {2, 3, 4},     {1, 1, 1},     {1, 5, 3},      {4, 1, 3},      {3, 5, 1},     {1, 9, 1},      {0, 3, 2},
    {3, 0, 2},     {2, 3, 0},     {4, 8, 8},      {5, 7, 9},      {6, 16, 16},   {7, 17, 15},    {12, 3, 17},
    {13, 33, 31},  {8, 10, 32},   {25, 9, 33},    {3, 19, 65},    {64, 32, 10},  {2, 257, 7},    {1, 513, 300},
    {300, 513, 1}, {257, 1, 129}, {64, 784, 128}, {129, 257, 97}, {5, 1031, 70}, {1031, 19, 23},
};

// With inputs in steps of 1/4 and a bias off those steps, every dtype agrees on which sums relu cuts off.
Arg operand(const Sizes& shape, bool relu) { return relu ? in(shape).over(-1, 1.25, 0.25) : in(shape); }
Arg offset(std::int64_t size, bool relu) { return relu ? in({size}).over(-31.0 / 32, 1, 0.25) : in({size}); }
// Makes relu cut off nearly every sum of a few hundred terms, which leaves a gradient that is mostly zero.
Arg low_offset(std::int64_t size) { return in({size}).over(-12 - 1.0 / 32, -10, 0.25); }
Activation activation_of(bool relu) { return relu ? Activation::relu : Activation::none; }

// Ones, but for one value that a product must not skip even where it meets a zero.
Arg with_one(const Sizes& shape, double value) {
  Values values(count_of(shape), 1);
  values[values.size() - 5] = value;
  return exactly(shape, values);
}

void add_matmul(Table& table) {
  Row& row =
      table.add("matmul", [](X x, P) { return matmul(x[0], x[1]); }, [](A x, P) { return plain::matmul(x[0], x[1]); });
  for (const auto [m, k, n] : kProducts) row.sample({in({m, k}), in({k, n})});
  row.on(is_number)
      .within(kLongSum)
      .sample({in({5}), in({5})})
      .sample({in({3}), in({3, 4})})
      .sample({in({2, 3}), in({3})})
      .sample({in({3}), in({2, 3, 4})})
      .sample({in({2, 4, 3}), in({3})})
      .sample({in({2, 2, 3}), in({2, 3, 4})})
      .sample({in({2, 2, 3}), in({3, 4})})
      .sample({in({4, 3}), in({2, 3, 2})})
      .sample({in({2, 1, 2, 3}), in({3, 3, 2})})
      .sample({in({10, 12}), in({2, 12, 14})})
      .sample({in({3, 2, 0}), in({3, 0, 3})})
      .sample({in({0, 2, 3}), in({1, 3, 2})})
      .sample({in({37, 19, 33}), in({37, 33, 21})})
      .sample({in({521, 601}), in({601, 530})})
      .sample({in({131, 197}).mostly_zero(), in({197, 203})})
      .sample({in({203, 197}), in({197, 131}).mostly_zero()})
      .extreme({in({131, 197}).mostly_zero(), with_one({197, 203}, kInf)})
      .extreme({with_one({203, 197}, kNaN), in({197, 131}).mostly_zero()})
      .extreme({in({9, 5}).among({kNaN, kInf, 0, 0, 1, 1, 2, 2, 3, 3}), in({5, 19}).among({0, 1, 2, -1})})
      .refuses<ShapeError>({in({2, 3}), in({4, 5})}, {}, {"matmul", "[2, 3]", "[4, 5]"})
      .refuses<ShapeError>({in({3}), in({4})}, {}, {"matmul", "[3]", "[4]"})
      .refuses<ShapeError>({in({}), in({3})}, {}, {"matmul", "[]"})
      .refuses<ShapeError>({in({2, 2, 3}), in({3, 3, 2})}, {}, {"matmul", "[2, 2, 3]", "[3, 3, 2]"})
      .refuses<DTypeError>({in({2, 3}), in({3, 2}).as(always<float64>)}, {}, {"matmul", "float32", "float64"});
}

void add_linear(Table& table, const std::string& name, bool relu) {
  Row& row = table.add(
      name, [=](X x, P) { return linear(x[0], x[1], x[2], activation_of(relu)); },
      [=](A x, P) { return relu ? plain::relu(plain::linear(x[0], x[1], x[2])) : plain::linear(x[0], x[1], x[2]); });
  for (const auto [m, k, n] : kProducts) row.sample({operand({m, k}, relu), operand({n, k}, relu), offset(n, relu)});
  row.on(is_floating)
      .within(kLongSum)
      .sample({operand({133, 259}, relu), operand({131, 259}, relu), low_offset(131)})
      .sample({operand({67, 515}, relu).mostly_zero(), operand({131, 515}, relu), offset(131, relu)})
      .sample({in({2, 3}), in({4, 3}), absent()})
      .sample({in({3}), in({4, 3}), in({4})})
      .sample({in({2, 3, 5}), in({4, 5}), in({4})})
      .extreme({in({9, 3}).among({kNaN, -kInf, 0, 1, 1, 2, 2, 3}), in({19, 3}).tied(), in({19})})
      .refuses<ShapeError>({in({2, 3}), in({4, 5}), absent()}, {}, {"linear", "[2, 3]", "[4, 5]"})
      .refuses<ShapeError>({in({2, 3}), in({4, 3}), in({5})}, {}, {"linear", "[5]"})
      .refuses<ShapeError>({in({2, 3}), in({3}), absent()}, {}, {"linear", "[3]"})
      .refuses<DTypeError>({in({2, 3}), in({4, 3}), in({4}).as(always<float64>)}, {}, {"linear", "float64"});
}

struct Convolution {
  Sizes image;
  Sizes filters;
  Params params = {1, 1, 0, 0, 1, 1, 1};  // stride, padding and dilation, each twice, then groups
};

const std::vector<Convolution> kConvolutions = {
    {{1, 2, 4, 3}, {3, 2, 2, 2}},
    {{2, 1, 3, 4}, {2, 1, 3, 3}, {1, 1, 1, 1, 1, 1, 1}},
    {{1, 2, 5, 4}, {2, 2, 2, 3}, {2, 1, 0, 2, 1, 1, 1}},
    {{1, 1, 6, 5}, {2, 1, 2, 2}, {2, 3, 1, 0, 3, 2, 1}},
    {{1, 4, 3, 3}, {6, 2, 2, 1}, {1, 1, 0, 0, 1, 1, 2}},
    {{2, 3, 2, 2}, {2, 3, 1, 1}},
    {{1, 1, 2, 2}, {1, 1, 1, 1}, {1, 1, 2, 2, 1, 1, 1}},  // some windows see only padding
    {{1, 1, 5, 6}, {1, 1, 2, 2}, {3, 3, 0, 0, 1, 1, 1}},  // some cells are under no window
    {{0, 2, 4, 4}, {3, 2, 3, 3}},
    {{2, 3, 5, 5}, {17, 3, 5, 5}},
    {{2, 1, 12, 13}, {32, 1, 3, 3}},
    {{2, 7, 7, 9}, {9, 7, 3, 3}, {1, 1, 1, 1, 1, 1, 1}},
    {{1, 16, 6, 7}, {16, 16, 3, 3}, {2, 2, 1, 1, 1, 1, 1}},
    {{2, 17, 5, 4}, {33, 17, 1, 1}, {2, 2, 0, 0, 1, 1, 1}},
    {{2, 9, 8, 7}, {18, 1, 3, 3}, {1, 2, 2, 1, 2, 1, 9}},
    {{2, 15, 6, 6}, {21, 5, 3, 2}, {1, 1, 1, 0, 1, 2, 3}},
    {{16, 1, 28, 28}, {32, 1, 3, 3}},
    {{6, 32, 13, 13}, {64, 32, 3, 3}},
    {{5, 10, 21, 19}, {14, 5, 5, 3}, {2, 1, 2, 2, 1, 2, 2}},
    // The input's gradient is itself a convolution, unless the output is much smaller or the padding too wide.
    {{2, 3, 14, 15}, {5, 3, 3, 2}},
    {{2, 6, 6, 7}, {4, 3, 3, 2}, {1, 1, 3, 1, 2, 1, 2}},
    {{2, 6, 6, 7}, {4, 3, 3, 2}, {1, 1, 1, 2, 1, 1, 2}},
    {{3, 2, 37, 41}, {5, 2, 3, 3}, {1, 1, 1, 1, 1, 1, 1}},  // a small weight's gradient is summed in stretches
    {{3, 19, 29, 28}, {25, 19, 3, 3}},                      // and a larger one's in two
    // A filter for each channel.
    {{1, 3, 3, 4}, {3, 1, 2, 2}, {1, 1, 0, 0, 1, 1, 3}},
    {{0, 3, 3, 4}, {3, 1, 2, 2}, {1, 1, 1, 1, 1, 1, 3}},
    {{2, 8, 5, 5}, {8, 1, 3, 3}, {1, 1, 1, 1, 1, 1, 8}},
    {{2, 19, 9, 7}, {19, 1, 3, 2}, {2, 1, 1, 0, 1, 2, 19}},
    {{7, 43, 21, 19}, {43, 1, 3, 3}, {1, 1, 1, 1, 1, 1, 43}},
    // So many groups that threads share them.
    {{5, 36, 13, 11}, {45, 4, 3, 3}, {1, 1, 1, 1, 1, 1, 9}},
};

void add_conv2d(Table& table, const std::string& name, bool relu) {
  const auto function = [=](X x, P p) {
    return conv2d(x[0], x[1], x[2],
                  {.stride = {p[0], p[1]},
                   .padding = {p[2], p[3]},
                   .dilation = {p[4], p[5]},
                   .groups = p[6],
                   .activation = activation_of(relu)});
  };
  const auto reference = [=](A x, P p) {
    const plain::Window window = {from(x[1].shape, 2), {p[0], p[1]}, {p[2], p[3]}, {p[4], p[5]}};
    const Array sums = plain::conv2d(x[0], x[1], x[2], window, p[6]);
    return relu ? plain::relu(sums) : sums;
  };
  Row& row = table.add(name, function, reference);
  for (const auto& [image, filters, params] : kConvolutions) {
    row.sample({operand(image, relu), operand(filters, relu), offset(filters[0], relu)}, params);
  }
  const Params usual = Convolution{}.params;
  const std::vector<Arg> fitting = {in({1, 2, 4, 4}), in({3, 2, 3, 3}), absent()};
  row.on(is_floating)
      .within(kLongSum)
      .covers({"conv2d", "conv2d_input_gradient", "conv2d_weight_gradient"})
      .sample(fitting, usual)
      .sample({operand({7, 32, 13, 13}, relu), operand({64, 32, 3, 3}, relu), low_offset(64)}, usual)
      .sample({operand({3, 66, 11, 9}, relu), operand({70, 33, 3, 3}, relu), low_offset(70)}, {1, 2, 1, 1, 1, 1, 2})
      .extreme({in({1, 1, 9, 9}).among({kNaN, 0, 1, 1, 2, 2, 3, 3, 4}), in({9, 1, 2, 2}).tied(), in({9})}, usual)
      .refuses<ShapeError>({in({1, 3, 4, 4}), in({3, 2, 3, 3}), absent()}, usual, {"[1, 3, 4, 4]", "[3, 2, 3, 3]"})
      .refuses<ShapeError>({in({1, 2, 2, 4}), in({3, 2, 3, 3}), absent()}, usual, {"conv2d", "[1, 2, 2, 4]"})
      .refuses<ShapeError>({in({4, 4}), in({3, 2, 3, 3}), absent()}, usual, {"conv2d", "[4, 4]"})
      .refuses<ShapeError>({in({1, 2, 4, 4}), in({3, 2, 0, 3}), absent()}, usual, {"conv2d"})
      .refuses<ShapeError>({in({1, 2, 4, 4}), in({3, 2, 3, 3}), in({2})}, usual, {"conv2d", "[2]"})
      .refuses<ShapeError>({in({1, 4, 4, 4}), in({3, 2, 3, 3}), absent()}, {1, 1, 0, 0, 1, 1, 2}, {"groups"})
      .refuses<ShapeError>(fitting, {1, 1, 0, 0, 2, 2, 1}, {"conv2d"})
      .refuses<ValueError>(fitting, {0, 1, 0, 0, 1, 1, 1}, {"conv2d", "stride"})
      .refuses<ValueError>(fitting, {1, 1, 0, -1, 1, 1, 1}, {"conv2d", "padding"})
      .refuses<ValueError>(fitting, {1, 1, 0, 0, 0, 1, 1}, {"conv2d", "dilation"})
      .refuses<ValueError>(fitting, {1, 1, 0, 0, 1, 1, 0}, {"conv2d", "groups"})
      .refuses<DTypeError>({in({1, 2, 4, 4}), in({3, 2, 3, 3}).as(always<float64>), absent()}, usual, {"float64"});
}

// The params are the window, the stride and the padding, each twice.
Row& add_pooling(Table& table, const std::string& name,
                 Tensor (*function)(const Tensor&, const Ints&, const PoolOptions&),
                 double (*formula)(const Values& cells, double area)) {
  const auto reference = [=](A x, P p) {
    const auto of_window = [&](const Values& cells) { return formula(cells, static_cast<double>(p[0] * p[1])); };
    return plain::pool2d(x[0], {{p[0], p[1]}, {p[2], p[3]}, {p[4], p[5]}}, of_window);
  };
  Row& row = table.add(
      name, [=](X x, P p) { return function(x[0], {p[0], p[1]}, {.stride = {p[2], p[3]}, .padding = {p[4], p[5]}}); },
      reference);
  const Params halving = {2, 2, 2, 2, 0, 0};
  const Params overlapping = {3, 3, 2, 2, 1, 1};
  row.sample({in({1, 2, 4, 4})}, halving).sample({in({1, 2, 4, 5})}, overlapping);
  for (const std::int64_t channels : {1, 3, 4, 7, 8, 9, 16, 17, 33}) {
    row.sample({in({2, channels, 7, 9})}, halving).sample({in({2, channels, 5, 6}).tied()}, overlapping);
    row.sample({in({2, channels, 6, 4}).tied()}, {3, 2, 3, 2, 0, 0});  // the windows cover the image exactly
  }
  return row.on(is_floating)
      .covers({name, name + "_backward"})
      .sample({in({2, 1, 4, 5})}, {2, 3, 1, 2, 1, 0})
      .sample({in({1, 1, 7, 7})}, {1, 2, 3, 3, 0, 0})
      .sample({in({1, 2, 17, 18})}, {17, 18, 1, 1, 0, 0})
      .sample({in({0, 2, 4, 4})}, halving)
      .sample({in({5, 32, 26, 26})}, halving)
      .sample({in({7, 19, 23, 25})}, overlapping)
      .extreme({in({2, 11, 6, 6}).among({kNaN, kInf, -kInf, -kInf, 1, 2, 3, 4, 5, 6, 7, 8})}, halving)
      .extreme({in({1, 9, 4, 4}).among({-kInf})}, overlapping)
      .refuses<ShapeError>({in({1, 1, 1, 4})}, halving, {name, "[1, 1, 1, 4]"})
      .refuses<ShapeError>({in({4, 4})}, halving, {name, "[4, 4]"})
      .refuses<ShapeError>({in({1, 1, 0, 4})}, {2, 2, 2, 2, 1, 1}, {name})
      .refuses<ValueError>({in({1, 1, 4, 4})}, {0, 2, 2, 2, 0, 0}, {name, "window"})
      .refuses<ValueError>({in({1, 1, 4, 4})}, {2, 2, 2, 0, 0, 0}, {name, "stride"})
      .refuses<ValueError>({in({1, 1, 4, 4})}, {2, 2, 2, 2, 2, 0}, {name, "padding"});
}

}  // namespace

void add_product_rows(Table& table) {
  add_matmul(table);
  add_linear(table, "linear", false);
  add_linear(table, "linear with relu", true);
  add_conv2d(table, "conv2d", false);
  add_conv2d(table, "conv2d with relu", true);
  add_pooling(table, "max_pool2d", max_pool2d, [](const Values& v, double) {
    return v[plain::first_extreme(v, 1)];
  }).within(kExact);
  add_pooling(table, "avg_pool2d", avg_pool2d, [](const Values& v, double area) { return plain::total(v) / area; });
}

}  // namespace reel::test
