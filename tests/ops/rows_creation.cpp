// Ops that make a tensor from nothing. A row's input only lends its shape, dtype and device.
#include <reel/core/internal/philox.h>

#include <cmath>
#include <numbers>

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
  add_transfer(table);
}

}  // namespace reel::test
