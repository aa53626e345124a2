#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/ops/references.h"
#include "tests/ops/table.h"

namespace reel::test {
namespace {

using T = const Tensor&;
using Formula = double (*)(const Values&);

const Values kFewSpecials = {kNaN, kInf, -kInf, 0, 1, 1, 2, 2, -3, -3, 4, 4, -5, -5, 6, 6, 7, -8, 9, 10};

double largest(const Values& v) { return v[plain::first_extreme(v, 1)]; }
double smallest(const Values& v) { return v[plain::first_extreme(v, -1)]; }
double where_largest(const Values& v) { return static_cast<double>(plain::first_extreme(v, 1)); }
double where_smallest(const Values& v) { return static_cast<double>(plain::first_extreme(v, -1)); }
double has_nonzero(const Values& v) { return std::ranges::count(v, 0.0) < std::ssize(v) ? 1 : 0; }
double has_no_zero(const Values& v) { return std::ranges::count(v, 0.0) == 0 ? 1 : 0; }

// Each row and column has a single NaN, so that one comes at every place of a block, the first included.
Arg nans_on_diagonal(std::int64_t size) {
  Values values(size * size, 1);
  for (std::int64_t i = 0; i < size; ++i) values[i * size + i] = kNaN;
  return exactly({size, size}, values);
}

// The params are `keepdim`, then the axes.
Row& add_reduction(Table& table, const std::string& name, Function function, Formula formula) {
  Row& row =
      table.add(name, std::move(function), [=](A x, P p) { return reduce(x[0], from(p, 1), p[0] != 0, formula); });
  row.sample({in({3, 4})}, {0, 1}).sample({in({3, 4})}, {1, 0}).sample({in({0, 3})}, {0, 1});
  for (const std::int64_t axis : {0, 1, -2, -1}) row.sample({in({2, 3, 5, 4})}, {axis % 2 == 0 ? 1 : 0, axis});
  for (const std::int64_t length : {2, 7, 8, 9, 16, 17, 33, 65, 255, 257, 513, 1031}) {
    row.sample({in({3, length})}, {0, 1}).sample({in({length, 3})}, {0, 0}).sample({in({3, length})}, {0, 0});
  }
  for (const std::int64_t axis : {0, 1}) {
    row.sample({in({19, 37}).tied()}, {0, axis}).sample({in({263, 271})}, {0, axis});
    row.extreme({in({21, 19}).among(kFewSpecials)}, {0, axis}).extreme({in({9, 17}).among({-kInf})}, {0, axis});
    row.extreme({nans_on_diagonal(70)}, {0, axis});
  }
  return row.sample({in({70001})}, {0, 0})
      .sample({in({23003, 3})}, {0, 0})
      .sample({in({5, 131, 109})}, {0, 1})
      .refuses<ShapeError>({in({2, 3})}, {0, 2}, {"axis 2"})
      .refuses<ShapeError>({in({2, 3})}, {0, -3}, {"axis -3"});
}

Row& along_axis(Table& table, const std::string& name, Tensor (*function)(T, std::int64_t, bool), Formula formula) {
  return add_reduction(
             table, name, [=](X x, P p) { return function(x[0], p[1], p[0] != 0); }, formula)
      .within(kExact)
      .sample({in({3, 1})}, {0, 1})
      .sample({in({70001}).tied()}, {0, 0})
      .refuses<ShapeError>({in({0, 3})}, {0, 0}, {"[0, 3]"});
}

Row& along_axes(Table& table, const std::string& name, Tensor (*function)(T, const Ints&, bool), Formula formula) {
  return add_reduction(
             table, name, [=](X x, P p) { return function(x[0], from(p, 1), p[0] != 0); }, formula)
      .sample({in({2, 3})}, {0})
      .sample({in({2, 3})}, {1})
      .sample({in({2, 3, 4})}, {0, 2, 0})
      .sample({in({2, 3, 2, 3, 2})}, {1, 1, -2})
      .sample({in({3, 5, 7, 9})}, {0, 0, 2, 3})
      .sample({in({8, 17, 23, 25})}, {0, 0, 2, 3})
      .sample({in({2, 70, 530})}, {0, 1})
      .refuses<ShapeError>({in({2, 3})}, {0, 1, -1}, {"axis"});
}

void add_samples_of_one(Row& row) { row.sample({in({})}, {0}).sample({in({3, 1})}, {0, 1}); }
void add_samples_of_none(Row& row) { row.sample({in({0, 3})}, {0, 0}).sample({in({2, 0})}, {0}); }

Row& of_whole(Table& table, const std::string& name, Tensor (*function)(T), Formula formula) {
  Row& row = table.add(
      name + " of all", [=](X x, P) { return function(x[0]); },
      [=](A x, P) { return reduce(x[0], Sizes{}, false, formula); });
  for (const Sizes& shape : {Sizes{2, 3}, {}, {17}, {2, 3, 5, 7}, {263, 271}}) row.sample({in(shape)});
  return row.within(kExact)
      .sample({in({19, 37}).tied()})
      .extreme({in({67}).among(kFewSpecials)})
      .refuses<ShapeError>({in({2, 0})}, {}, {"[2, 0]"});
}

void add_totals(Table& t) {
  Row* const rows[] = {
      &along_axes(t, "sum", sum, plain::total).gives(integers_to_int64),
      &along_axes(t, "mean", mean, plain::average).on(is_floating),
      &along_axes(t, "any", any, has_nonzero).gives(always<bool_>).sample({in({9, 70}).among({0, 0, 0, 0, 1})}, {0, 0}),
      &along_axes(t, "all", all, has_no_zero).gives(always<bool_>).sample({in({9, 70}).among({0, 1, 1, 1, 1})}, {0, 0}),
  };
  for (Row* row : rows) {
    add_samples_of_one(*row);
    add_samples_of_none(*row);
  }
  along_axes(
      t, "var", [](T x, const Ints& axes, bool keepdim) { return var(x, axes, {.keepdim = keepdim}); },
      [](const Values& v) { return plain::variance(v, 1); })
      .on(is_floating)
      .extreme({in({3, 1})}, {0, 1})
      .extreme({in({0, 3})}, {0, 0});
  along_axes(
      t, "var of population",
      [](T x, const Ints& axes, bool keepdim) { return var(x, axes, {.correction = 0, .keepdim = keepdim}); },
      [](const Values& v) { return plain::variance(v, 0); })
      .on(is_floating);
}

// One that is composed of others, whose own rows cover the sizes at which kernels change their ways.
Row& composed(Table& table, const std::string& name, Tensor (*function)(T, const Ints&, bool),
              const std::function<double(const Values&)>& formula) {
  return table
      .add(
          name, [=](X x, P p) { return function(x[0], from(p, 1), p[0] != 0); },
          [=](A x, P p) { return reduce(x[0], from(p, 1), p[0] != 0, formula); })
      .sample({in({3, 4})}, {0, 1})
      .sample({in({2, 3})}, {1})
      .sample({in({2, 3, 2})}, {0, 2, 0})
      .sample({in({2, 3, 4})}, {1, -2})
      .sample({in({0, 3})}, {0, 1})
      .sample({in({9, 4}).tied()}, {0, 1})
      .extreme({in({40, 3}).among(kFewSpecials)}, {0, 1})
      .refuses<ShapeError>({in({2, 3})}, {0, 2}, {name.substr(0, name.find(' ')), "axis 2"})
      .refuses<ShapeError>({in({2, 3})}, {0, 1, -1}, {"twice"});
}

double norm_of(const Values& v, double p) {
  double total = 0;
  for (const double value : v) total += p == 0 ? (value != 0 ? 1 : 0) : std::pow(std::abs(value), p);
  return p == 0 ? total : std::pow(total, 1 / p);
}

template <int Halves>
Row& add_norm(Table& table, const std::string& name) {
  return composed(
             table, name, [](T x, const Ints& axes, bool keepdim) { return norm(x, Halves / 2.0, axes, keepdim); },
             [](const Values& v) { return norm_of(v, Halves / 2.0); })
      .on(is_floating);
}

void add_composed(Table& t) {
  const auto product = [](const Values& v) { return std::accumulate(v.begin(), v.end(), 1.0, std::multiplies()); };
  const auto log_of_total = [](Values v) {
    const double shift = v.empty() || std::isinf(largest(v)) ? 0 : largest(v);
    for (double& value : v) value = std::exp(value - shift);
    return shift + std::log(plain::total(v));
  };
  const auto nonzeros = [](const Values& v) { return norm_of(v, 0); };
  Row* const rows[] = {
      &composed(t, "prod", prod, product)
           .gives(integers_to_int64)
           .sample({exactly({2, 3}, {0, 2, 3, 0, 2, 0})}, {0, 1}),
      &composed(t, "logsumexp", logsumexp, log_of_total)
           .gives(integers_to_float)
           .extreme({in({40, 2}).among({-kInf, -1000, 1000})}, {0, 1}),
      &composed(t, "count_nonzero", count_nonzero, nonzeros).gives(always<int64>),
      &add_norm<4>(t, "norm")
           .covers({"sum_of_squares"})
           .sample({in({131, 600})}, {0, 0})
           .sample({in({3, 2100})}, {0, 1})
           .sample({in({3, 2}).among({0})}, {0, 1}),
      &add_norm<0>(t, "norm of order 0"),
      &add_norm<1>(t, "norm of order half"),
      &add_norm<2>(t, "norm of order 1"),
      &add_norm<6>(t, "norm of order 3"),
  };
  for (Row* row : rows) {
    add_samples_of_one(*row);
    add_samples_of_none(*row);
  }
  add_norm<-2>(t, "norm of order minus 1");
  const auto greatest_size = [](Values v) {
    for (double& value : v) value = std::abs(value);
    return largest(v);
  };
  composed(
      t, "norm of order infinity", [](T x, const Ints& axes, bool keepdim) { return norm(x, kInf, axes, keepdim); },
      greatest_size)
      .on(is_floating);
  composed(
      t, "stddev", [](T x, const Ints& axes, bool keepdim) { return stddev(x, axes, {.keepdim = keepdim}); },
      [](const Values& v) { return std::sqrt(plain::variance(v, 1)); })
      .on(is_floating)
      .sample({in({3, 2}).among({1})}, {0, 1});

  const auto normalized = [](A x, P p) {
    const Array norms =
        reduce(x[0], {p[1]}, true, [&](const Values& v) { return norm_of(v, static_cast<double>(p[0])); });
    return each_element({x[0], norms}, [](const Values& v) { return v[0] / std::fmax(v[1], 1e-12); });
  };
  t.add(
       "normalize", [](X x, P p) { return normalize(x[0], static_cast<double>(p[0]), p[1]); }, normalized)
      .on(is_floating)
      .sample({in({3, 4})}, {2, 1})
      .sample({in({3, 2, 2})}, {1, 0})
      .sample({in({0, 3})}, {2, 1})
      .extreme({in({2, 3}).among({0})}, {2, 1});
}

void add_extremes(Table& t) {
  for (Row* row : {&along_axes(t, "amax", amax, largest), &along_axes(t, "amin", amin, smallest)}) {
    add_samples_of_one(row->within(kExact).refuses<ShapeError>({in({0, 3})}, {0, 0}, {"[0, 3]"}));
  }
  along_axis(t, "max", [](T x, std::int64_t axis, bool keep) { return max(x, axis, keep).values; }, largest);
  along_axis(t, "min", [](T x, std::int64_t axis, bool keep) { return min(x, axis, keep).values; }, smallest);
  along_axis(
      t, "max indices", [](T x, std::int64_t axis, bool keep) { return max(x, axis, keep).indices; }, where_largest)
      .gives(always<int64>);
  along_axis(
      t, "min indices", [](T x, std::int64_t axis, bool keep) { return min(x, axis, keep).indices; }, where_smallest)
      .gives(always<int64>);
  along_axis(t, "argmax", argmax, where_largest).gives(always<int64>);
  along_axis(t, "argmin", argmin, where_smallest).gives(always<int64>);
  of_whole(t, "amax", max, largest);
  of_whole(t, "amin", min, smallest);
  of_whole(t, "argmax", argmax, where_largest).gives(always<int64>);
  of_whole(t, "argmin", argmin, where_smallest).gives(always<int64>);
}

void add_sum_to(Table& table) {
  const auto reference = [](A x, P shape) {
    Array result = {shape, Values(count_of(shape), 0)};
    each_index(x[0].shape, [&](const Sizes& index) { result.values[result.position(index)] += x[0].at(index); });
    return result;
  };
  table.add(
           "sum to shape", [](X x, P shape) { return sum_to(x[0], shape); }, reference)
      .gives(integers_to_int64)
      .sample({in({2, 3, 4})}, {3, 1})
      .sample({in({2, 3, 4})}, {2, 1, 4})
      .sample({in({2, 3})}, {})
      .sample({in({0, 3})}, {1, 3})
      .refuses<ShapeError>({in({2, 3})}, {2}, {"[2, 3]", "[2]"})
      .refuses<ShapeError>({in({3})}, {2, 3}, {"[2, 3]", "[3]"});
}

// The param is the axis.
void add_softmax_samples(Row& row) {
  row.on(is_floating).sample({in({2, 5})}, {-1}).sample({in({4, 3})}, {0}).sample({in({2, 3, 4})}, {1});
  for (const std::int64_t length : {1, 2, 7, 8, 9, 10, 16, 17, 33, 257, 1000}) {
    row.sample({in({5, length}).over(-4, 4)}, {1}).sample({in({length, 5}).over(-4, 4)}, {0});
  }
  row.sample({in({0, 3})}, {1})
      .sample({in({3, 0})}, {1})
      .sample({in({263, 271})}, {1})
      .sample({in({7, 101, 97})}, {1})
      .extreme({in({9, 11}).among({-kInf, -1000, 0, 1, 1000})}, {1})
      .extreme({in({40, 3}).among(kFewSpecials)}, {1})
      .extreme({exactly({2, 2}, {-kInf, -kInf, 60000, 60000})}, {1})
      .refuses<ShapeError>({in({2, 3})}, {2}, {"axis 2"});
}

}  // namespace

void add_reduction_rows(Table& table) {
  add_totals(table);
  add_composed(table);
  add_extremes(table);
  add_sum_to(table);
  add_softmax_samples(table.add(
      "log_softmax", [](X x, P p) { return log_softmax(x[0], p[0]); },
      [](A x, P p) { return plain::log_softmax(x[0], p[0]); }));
  const auto probabilities = [](A x, P p) {
    return each_element({plain::log_softmax(x[0], p[0])}, [](const Values& v) { return std::exp(v[0]); });
  };
  add_softmax_samples(
      table.add("softmax", [](X x, P p) { return softmax(x[0], p[0]); }, probabilities).within({.floor = 0}));
}

}  // namespace reel::test
