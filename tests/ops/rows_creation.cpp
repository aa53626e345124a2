// Ops that make a tensor from nothing. A row's input only lends its shape, dtype and device.
#include <reel/core/internal/philox.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "tests/ops/table.h"

namespace reel::test {
namespace {

using T = const Tensor&;
using I = std::int64_t;

TensorOptions like(T model) { return {.dtype = model.dtype(), .device = model.device()}; }

Row& add_maker(Table& table, const std::string& name, Tensor (*make)(T), double (*element)(I position, I count)) {
  const auto reference = [=](A x, P) {
    return build(x[0].shape, [&](const Sizes& index) { return element(index[0], x[0].size(0)); });
  };
  Row& row = table.add(name, [=](X x, P) { return make(x[0]); }, reference);
  for (const I count : {5, 0, 2, 17, 40, 70001}) row.sample({in({count})});
  return row.within(kExact).without_gradient();
}

void add_fixed(Table& t) {
  add_maker(t, "full", [](T x) { return full(x.shape(), 1, like(x)); }, [](I, I) { return 1.0; });
  add_maker(t, "full_like", [](T x) { return zeros_like(x); }, [](I, I) { return 0.0; });
  add_maker(t, "empty then filled", [](T x) { return empty(x.shape(), like(x)).fill_(1); }, [](I, I) { return 1.0; });
  add_maker(
      t, "arange", [](T x) { return arange(5, 5 - 3 * x.size(0), -3, {.device = x.device()}); },
      [](I i, I) { return 5.0 - 3.0 * i; })
      .gives(always<int64>);
  add_maker(
      t, "arange of floats", [](T x) { return arange(0.5, 0.5 + 0.375 * x.size(0), 0.375, {.device = x.device()}); },
      [](I i, I) { return 0.5 + 0.375 * i; })
      .gives(always<float32>)
      .covers({});
  add_maker(
      t, "linspace", [](T x) { return linspace(-1, 2, x.size(0), {.dtype = float64, .device = x.device()}); },
      [](I i, I count) { return -1 + 3.0 * i / (count - 1.0); })
      .gives(always<float64>)
      .within({});
  const auto diagonal = [](A x, P) { return build(x[0].shape, [](const Sizes& i) { return i[0] == i[1] ? 1 : 0; }); };
  Row& row = t.add("eye", [](X x, P) { return eye(x[0].size(0), like(x[0])); }, diagonal);
  for (const I size : {3, 0, 1, 300}) row.within(kExact).without_gradient().sample({in({size, size})});
}

// The random rows make the first draw after seeding. A seed's values are the same on every device and in every release.
constexpr std::uint64_t kSeed = 0x123456789abcdef;

Shape after_seeding(T x) {
  manual_seed(kSeed);
  return x.shape();
}

std::uint64_t word(I position) {
  static std::vector<detail::PhiloxBlock> blocks;
  while (std::ssize(blocks) <= position / 4) blocks.push_back(detail::philox(kSeed, 0, blocks.size()));
  return blocks[position / 4][position % 4];
}

std::uint64_t wide_word(I position) { return word(2 * position + 1) << 32 | word(2 * position); }
double unit_float(I position) { return std::ldexp(word(position) >> 8, -24); }
double unit_double(I position) { return std::ldexp(wide_word(position) >> 11, -53); }

double normal(I position, double (*unit)(I)) {
  const double angle = 2 * std::numbers::pi * unit(position | 1);
  return std::sqrt(-2 * std::log(1 - unit(position & ~1))) * (position % 2 == 0 ? std::cos(angle) : std::sin(angle));
}

void add_random(Table& t) {
  add_maker(
      t, "rand", [](T x) { return rand(after_seeding(x), {.device = x.device()}); },
      [](I i, I) { return unit_float(i); })
      .gives(always<float32>)
      .covers({"rand", "next_key"});
  add_maker(
      t, "rand float64", [](T x) { return rand(after_seeding(x), {.dtype = float64, .device = x.device()}); },
      [](I i, I) { return unit_double(i); })
      .gives(always<float64>);
  add_maker(
      t, "randn", [](T x) { return randn(after_seeding(x), {.device = x.device()}); },
      [](I i, I) { return normal(i, unit_float); })
      .gives(always<float32>)
      .within({});
  add_maker(
      t, "randn float64", [](T x) { return randn(after_seeding(x), {.dtype = float64, .device = x.device()}); },
      [](I i, I) { return normal(i, unit_double); })
      .gives(always<float64>)
      .within({});
  add_maker(
      t, "randint", [](T x) { return randint(-5, 1000, after_seeding(x), {.device = x.device()}); },
      [](I i, I) { return std::floor(unit_double(i) * 1005) - 5; })
      .gives(always<int64>);

  const auto drop = [](X x, P) {
    manual_seed(kSeed);
    return dropout(x[0], 0.375);
  };
  const auto dropped = [](A x, P) {
    return build(x[0].shape,
                 [&](const Sizes& i) { return unit_float(x[0].position(i)) < 0.375 ? 0 : x[0].at(i) * 1.6; });
  };
  Row& row = t.add("dropout", drop, dropped).on(is_floating).covers({"rand"});
  for (const Sizes& shape : {Sizes{3, 4}, {}, {0}, {2, 3, 5, 7}, {263, 271}}) row.sample({in(shape)});
}

void add_scaled_draws(Table& t) {
  const auto add = [&](const std::string& name, Tensor (*make)(T), double (*element)(I, I)) {
    add_maker(t, name, make, element).gives(always<float32>).within({}).samples.pop_back();
  };
  add(
      "uniform", [](T x) { return uniform(-1, 3, after_seeding(x), {.device = x.device()}); },
      [](I i, I) { return 4 * unit_float(i) - 1; });
  add(
      "normal", [](T x) { return reel::normal(2, 0.5, after_seeding(x), {.device = x.device()}); },
      [](I i, I) { return 2 + normal(i, unit_float) / 2; });
  add(
      "exponential", [](T x) { return exponential(4, after_seeding(x), {.device = x.device()}); },
      [](I i, I) { return -std::log1p(-unit_float(i)) / 4; });
  add(
      "bernoulli", [](T x) { return bernoulli(0.375, after_seeding(x), {.device = x.device()}); },
      [](I i, I) { return unit_float(i) < 0.375 ? 1.0 : 0.0; });
}

// The positions of the `count` least of `keys`.
Values least_first(const Values& keys, I count) {
  Values order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](double at) { return keys[static_cast<std::size_t>(at)]; });
  return {order.begin(), order.begin() + count};
}

// The parameters are float32 whatever the dtype under test, since float64 takes other bits of the generator.
Arg parameters(const Sizes& shape, double low, double high) { return in(shape).over(low, high).as(always<float32>); }

Row& add_draw(Table& table, const std::string& name, Tensor (*draw)(T, P), Reference reference) {
  const auto seeded = [=](X x, P p) {
    after_seeding(x[0]);
    return draw(x[0], p);
  };
  return table.add(name, seeded, std::move(reference)).gives(always<float32>).without_gradient();
}

// The params are the count, and whether to draw with replacement.
Array multinomial_draws(A x, P p) {
  const I kinds = x[0].size(-1);
  Array drawn = {x[0].shape, {}};
  drawn.shape.back() = p[0];
  for (I start = 0; start < count_of(x[0].shape); start += kinds) {
    Values row(x[0].values.begin() + start, x[0].values.begin() + start + kinds);
    if (p[1] == 0 && p[0] > 1) {
      for (I i = 0; i < kinds; ++i) row[i] = -std::log1p(-unit_float(start + i)) / row[i];
      for (const double at : least_first(row, p[0])) drawn.values.push_back(at);
      continue;
    }
    std::partial_sum(row.begin(), row.end(), row.begin());
    for (I i = 0; i < p[0]; ++i) {
      const double target = (1 - unit_float(std::ssize(drawn.values))) * row.back();
      drawn.values.push_back(static_cast<double>(std::ranges::lower_bound(row, target) - row.begin()));
    }
  }
  return drawn;
}

void add_choices(Table& t) {
  const auto shuffled = [](A x, P) {
    Values order;
    for (I i = 0; i < x[0].size(0); ++i) {
      order.push_back(static_cast<double>(i));
      std::swap(order.back(), order[static_cast<I>(unit_double(i) * static_cast<double>(i + 1))]);
    }
    return Array{x[0].shape, order};
  };
  Row& row = add_draw(t, "randperm", [](T x, P) { return randperm(x.shape()[0], {.device = x.device()}); }, shuffled);
  row.covers({"permutation"});
  for (const I count : {5, 0, 1, 2, 300, 2500}) row.gives(always<int64>).sample({in({count})});

  const auto tossed = [](A x, P) {
    return build(x[0].shape, [&](const Sizes& i) { return unit_float(x[0].position(i)) < x[0].at(i) ? 1 : 0; });
  };
  add_draw(
      t, "bernoulli of probabilities", [](T x, P) { return bernoulli(x); }, tossed)
      .sample({parameters({5, 7}, 0, 1)})
      .sample({parameters({0}, 0, 1)})
      .refuses<ValueError>({exactly({2}, {0.5, 1.5})}, {}, {"bernoulli", "1.5"});
  add_draw(
      t, "multinomial", [](T x, P p) { return multinomial(x, p[0], p[1] != 0); }, multinomial_draws)
      .gives(always<int64>)
      .sample({parameters({3, 5}, 0, 2)}, {7, 1})
      .sample({parameters({3, 5}, 0, 2)}, {3, 0})
      .sample({parameters({2, 3, 40}, 0, 2)}, {1, 0})
      .sample({parameters({6}, 0, 2)}, {6, 0})
      .sample({parameters({0, 3}, 0, 2)}, {2, 1})
      .refuses<ValueError>({exactly({2}, {1, -0.5})}, {1, 1}, {"multinomial", "-0.5"})
      .refuses<ValueError>({exactly({2}, {1, kNaN}).as(always<float64>)}, {1, 1}, {"multinomial", "nan"})
      .refuses<ValueError>({exactly({2, 2}, {1, 1, 0, 0})}, {1, 1}, {"multinomial", "0 weights above 0"})
      .refuses<ValueError>({exactly({3}, {0, 1, 0})}, {2, 0}, {"multinomial", "at least 2"})
      .refuses<ValueError>({parameters({3}, 1, 2)}, {4, 0}, {"multinomial", "4", "[3]"})
      .refuses<ValueError>({in({2, 0})}, {1, 1}, {"multinomial", "[2, 0]"});
}

// With parameters this large, a draw has a relative spread of 1e-4 at most, so each must lie near its own mean.
// distributions_test.cpp checks the shapes of the distributions.
void add_narrow_draws(Table& t) {
  const auto add = [&](const std::string& name, Tensor (*draw)(T, P), Reference mean, const char* op) -> Row& {
    Row& row = add_draw(t, name, draw, std::move(mean)).covers({op}).within({.epsilons = 1e-3 * 0x1p23});
    for (const Sizes& shape : {Sizes{3, 4}, {0}, {7001}}) row.sample({parameters(shape, 1, 9)});
    return row;
  };
  const auto same = [](A x, P) { return x[0]; };
  add(
      "poisson", [](T x, P) { return poisson(x * 1e8) / 1e8; }, same, "rand_poisson")
      .refuses<ValueError>({exactly({1}, {-1})}, {}, {"poisson", "-1"});
  add(
      "rand_gamma", [](T x, P) { return rand_gamma(x * 1e8) / 1e8; }, same, "rand_log_gamma")
      .refuses<ValueError>({exactly({1}, {0})}, {}, {"gamma", "positive"});
  add("rand_beta", [](T x, P) { return 10 * rand_beta(x * 1e8, (10 - x) * 1e8); }, same, "rand_log_gamma");
  add("rand_dirichlet", [](T x, P) { return rand_dirichlet(x * 1e8) * sum(x, -1, true); }, same, "rand_log_gamma");
  add(
      "truncated_normal",
      [](T x, P) { return x + truncated_normal(0, 1, -1e-4, 1e-4, x.shape(), {.device = x.device()}); }, same,
      "rand_truncated_normal");
}

void add_transfer(Table& table) {
  const auto shape_on_meta = [](X x, P) {
    const Tensor moved = x[0].to("meta");
    return zeros(moved.shape(), {.dtype = moved.dtype(), .device = x[0].device()}).copy_(x[0]);
  };
  table.add("transfer", shape_on_meta, [](A x, P) { return x[0]; })
      .within(kExact)
      .sample({in({2, 3})})
      .sample({in({0})});
}

}  // namespace

void add_creation_rows(Table& table) {
  add_fixed(table);
  add_random(table);
  add_scaled_draws(table);
  add_choices(table);
  add_narrow_draws(table);
  add_transfer(table);
}

}  // namespace reel::test
