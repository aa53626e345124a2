// What the rows of the op table leave out of the tensor ops.
#include "tests/parity/cases.h"

namespace reel::test {
namespace {

// The 10th to the 90th percentile of many draws.
void add_deciles(Cases& cases, const std::string& name, Tensor (*draw)(const Shape&)) {
  cases.function(name + " deciles", {}, [=](X) -> Tensors {
    return {sort(draw({200000})).values.reshape({10, -1}).select(1, 0).narrow(0, 1, 9)};
  });
}

void add_draws(Cases& cases) {
  using S = const Shape&;
  add_deciles(cases, "uniform", [](S shape) { return uniform(-1, 3, shape); });
  add_deciles(cases, "normal", [](S shape) { return normal(2, 3, shape); });
  add_deciles(cases, "truncated_normal", [](S shape) { return truncated_normal(1, 2, 0, 5, shape); });
  add_deciles(cases, "exponential", [](S shape) { return exponential(0.5, shape); });
  add_deciles(cases, "bernoulli", [](S shape) { return bernoulli(0.35, shape); });
  add_deciles(cases, "poisson", [](S shape) { return poisson(full(shape, 90.0)); });
  add_deciles(cases, "rand_gamma", [](S shape) { return rand_gamma(full(shape, 0.7)); });
  add_deciles(cases, "rand_beta", [](S shape) { return rand_beta(full(shape, 2.0), tensor(0.5)); });
  add_deciles(cases, "multinomial", [](S shape) { return multinomial(tensor({1.0, 0.0, 2.0, 5.0}), shape[0], true); });
}

}  // namespace

void add_op_cases(Cases& cases) {
  add_draws(cases);
  // Sizes and factors at which rounding decides the nearest cell.
  cases.function("interpolate at odd ratios", {in({1, 1, 49, 14})}, [](X x) {
    Tensors results;
    for (const Interpolation mode : {Interpolation::nearest, Interpolation::nearest_exact, Interpolation::bilinear}) {
      for (const int size : {7, 21, 46, 82}) results.push_back(interpolate(x[0], {.size = {size}, .mode = mode}));
      for (const double factor : {0.3, 1.1, 1.7})
        results.push_back(interpolate(x[0], {.scale_factor = factor, .mode = mode}));
    }
    return results;
  });
  cases.function("pad circular and cropping", {in({1, 2, 5})},
                 [](X x) -> Tensors { return {pad(x[0], {-1, 2}, {PadMode::circular})}; });
  cases.function("nan_to_num by default", {exactly({4}, {kNaN, kInf, -kInf, 1})},
                 [](X x) -> Tensors { return {nan_to_num(x[0]) / 4}; });
  cases.function("chunk into fewer", {in({2, 6})}, [](X x) { return chunk(x[0], 4, 1); });
}

}  // namespace reel::test
