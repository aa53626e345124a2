// Scans, sorting and searching. The first param is the axis.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/ops/table.h"

namespace reel::test {
namespace {

using T = const Tensor&;
using I = std::int64_t;
using OfLane = std::function<Values(const Values&)>;

const Values kSpecials = {kNaN, kInf, -kInf, 0, -0.0, 1, 1, 2, -3, -3, 6e-8, -6e-8, 4, -5, 6, 7};

// Replaces each line of elements along an axis with what `change` makes of it.
Array along(const Array& x, I axis, const OfLane& change) {
  if (x.rank() == 0) return {{}, change(x.values)};
  if (axis < 0) axis += x.rank();
  Array result = {x.shape, {}};
  result.shape[axis] = std::ssize(change(Values(x.size(axis))));
  result.values.resize(count_of(result.shape));
  Sizes starts = x.shape;
  starts[axis] = 1;
  each_index(starts, [&](Sizes at) {
    Values lane;
    for (at[axis] = 0; at[axis] < x.size(axis); ++at[axis]) lane.push_back(x.at(at));
    lane = change(lane);
    for (at[axis] = 0; at[axis] < std::ssize(lane); ++at[axis]) result.values[result.position(at)] = lane[at[axis]];
  });
  return result;
}

Array without_axis(Array x, I axis) {
  if (x.rank() > 0) x.shape.erase(x.shape.begin() + (axis < 0 ? axis + x.rank() : axis));
  return x;
}

Values at_positions(const Values& lane, Values positions) {
  for (double& at : positions) at = lane[static_cast<std::size_t>(at)];
  return positions;
}

// So many elements that some are closer than the step of a finite difference.
Arg crowded(const Sizes& shape) {
  Arg arg = in(shape);
  arg.is_smooth = false;
  return arg;
}

// Lengths on both sides of a GPU's segments and runs, and of the CPU's choices of sort.
Row& add_lanes(Row& row, Arg (*values)(const Sizes&), bool with_large) {
  row.sample({values({3, 4})}, {1}).sample({values({4, 2, 3})}, {0}).sample({values({2, 5, 3})}, {-2});
  for (const I length : {1, 32, 33, 97, 1100}) row.sample({values({2, length})}, {-1});
  row.sample({values({})}, {0}).sample({values({0, 3})}, {1}).sample({values({70, 3})}, {0});
  if (with_large) row.sample({values({263, 271})}, {1}).sample({values({3, 37, 601})}, {1});
  return row.refuses<ShapeError>({values({2, 3})}, {2}, {"axis 2"});
}

Row& add_selecting(Table& table, const std::string& name, Function function, Reference reference, bool with_large) {
  return add_lanes(table.add(name, std::move(function), std::move(reference)), crowded, with_large)
      .within(kExact)
      .sample({in({3, 5})}, {1})
      .sample({in({5, 2})}, {0})
      .sample({in({3, 130}).tied()}, {1})
      .extreme({in({40, 5}).among(kSpecials)}, {1})
      .extreme({in({150, 2}).among(kSpecials)}, {0})
      .extreme({in({300}).any_magnitude()}, {0});
}

// A row for the values and one for the indices. `order` gives the positions that are chosen from a lane.
void add_values_and_indices(Table& table, const std::string& name, ValuesAndIndices (*function)(T, I),
                            const OfLane& order, const std::function<void(Row&)>& finish, bool drops_axis = false) {
  const auto reference = [=](const OfLane& change) {
    return [=](A x, P p) {
      return drops_axis ? without_axis(along(x[0], p[0], change), p[0]) : along(x[0], p[0], change);
    };
  };
  finish(add_selecting(
      table, name, [=](X x, P p) { return function(x[0], p[0]).values; },
      reference([=](const Values& lane) { return at_positions(lane, order(lane)); }), false));
  finish(add_selecting(
             table, name + " indices", [=](X x, P p) { return function(x[0], p[0]).indices; }, reference(order), true)
             .gives(always<int64>));
}

template <class Step>
Reference running(Step step) {
  return [=](A x, P p) {
    return along(x[0], p[0], [&](Values lane) {
      long double so_far = 0;
      for (std::size_t i = 0; i < lane.size(); ++i)
        lane[i] = static_cast<double>(so_far = i == 0 ? lane[0] : step(so_far, lane[i]));
      return lane;
    });
  };
}

Values running_positions(const Values& lane, double sign) {
  Values positions;
  for (std::size_t i = 0, best = 0; i < lane.size(); ++i) {
    if (std::isnan(lane[i]) || sign * lane[i] >= sign * lane[best]) best = i;
    positions.push_back(static_cast<double>(best));
  }
  return positions;
}

void add_scans(Table& t) {
  add_lanes(t.add(
                "cumsum", [](X x, P p) { return cumsum(x[0], p[0]); }, running(std::plus())),
            in, true)
      .gives(integers_to_int64)
      .within({.epsilons = 32})
      .sample({in({3, 0})}, {1})
      .sample({in({40003}).over(-1, 2, 0.25)}, {0})
      .extreme({in({9, 70}).among({kInf, -kInf, 0, 1, 2, 3, 4, 5})}, {1});

  // Long products of these stay exact in every dtype, also where -1 wraps around.
  const auto factors = [](const Sizes& shape) {
    return count_of(shape) <= 30 ? in(shape) : in(shape).among({1, 1, 1});
  };
  add_lanes(t.add(
                "cumprod", [](X x, P p) { return cumprod(x[0], p[0]); }, running(std::multiplies())),
            factors, false)
      .gives(integers_to_int64)
      .sample({in({3, 0})}, {1})
      .sample({exactly({3, 4}, {0, 2, 3, 4, 2, 0, 3, 0, 2, 3, 4, 0})}, {1})
      .extreme({in({3, 1100}).among({1, -1})}, {1})
      .extreme({in({70, 9}).among({2, 0.5, -1})}, {0})
      .extreme({in({40, 3}).among(kSpecials)}, {1});

  add_values_and_indices(
      t, "cummax", cummax, [](const Values& lane) { return running_positions(lane, 1); },
      [](Row& row) { row.covers({"running_max"}).sample({in({3, 0})}, {1}); });
  add_values_and_indices(
      t, "cummin", cummin, [](const Values& lane) { return running_positions(lane, -1); },
      [](Row& row) { row.covers({"running_min"}); });
}

void add_linear_scan(Table& table) {
  const auto reference = [](A x, P p) {
    Array y = each_element(x, [](const Values& v) { return v[1]; });
    const I axis = p[0] < 0 ? p[0] + y.rank() : p[0];
    each_index(y.shape, [&](const Sizes& at) {
      Sizes before = at;
      if (before[axis]-- > 0) y.values[y.position(at)] += x[0].at(at) * y.at(before);
    });
    return y;
  };
  Row& row = table.add("linear_scan", [](X x, P p) { return linear_scan(x[0], x[1], p[0]); }, reference);
  for (const Sizes& shape : {Sizes{3, 4}, {2, 5, 3}, {2, 0}, {2, 33}, {2, 70, 3}, {1, 1100}, {263, 271}})
    row.sample({in(shape).over(-0.9, 0.9), in(shape)}, {1});
  row.on(is_floating)
      .sample({in({3}), in({4, 1})}, {0})
      .sample({in({}).over(0, 0.9), in({2, 6})}, {-1})
      .extreme({in({1, 1100}).among({1, -1}), in({1, 1100}).tied()}, {1})
      .extreme({exactly({2}, {kNaN, 2}), exactly({2}, {3, 1})}, {0})
      .refuses<ShapeError>({in({2}), in({3})}, {0}, {"linear_scan", "[2]", "[3]"})
      .refuses<ShapeError>({in({}), in({})}, {0}, {"linear_scan", "no axis"});
}

bool goes_before(double a, double b) { return !std::isnan(a) && (std::isnan(b) || a < b); }

Values order_of(const Values& lane, bool descending, std::size_t most = SIZE_MAX) {
  Values positions(lane.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::ranges::sort(positions, [&](double first, double second) {
    const double a = lane[static_cast<std::size_t>(descending ? second : first)];
    const double b = lane[static_cast<std::size_t>(descending ? first : second)];
    return goes_before(a, b) || (!goes_before(b, a) && first < second);
  });
  positions.resize(std::min(most, lane.size()));
  return positions;
}

Values middle_of(const Values& lane) {
  const auto nan = std::ranges::find_if(lane, [](double value) { return std::isnan(value); });
  return {nan != lane.end() ? static_cast<double>(nan - lane.begin()) : order_of(lane, false)[(lane.size() - 1) / 2]};
}

void add_topk(Table& table) {
  // The params are the axis, k, and whether to take the largest.
  const auto chosen = [](const Values& lane, P p) { return order_of(lane, p[2] != 0, p[1]); };
  Row& values = table.add(
      "topk", [](X x, P p) { return topk(x[0], p[1], p[0], p[2] != 0).values; },
      [=](A x, P p) { return along(x[0], p[0], [&](const Values& v) { return at_positions(v, chosen(v, p)); }); });
  Row& indices = table.add(
      "topk indices", [](X x, P p) { return topk(x[0], p[1], p[0], p[2] != 0).indices; },
      [=](A x, P p) { return along(x[0], p[0], [&](const Values& v) { return chosen(v, p); }); });
  for (Row* row : {&values, &indices.gives(always<int64>)}) {
    row->within(kExact)
        .sample({in({3, 5})}, {1, 2, 1})
        .sample({in({5, 2})}, {0, 5, 0})
        .sample({in({})}, {0, 1, 1})
        .sample({in({3, 5})}, {1, 0, 1})
        .sample({in({0, 5})}, {1, 2, 1})
        .sample({in({3, 130}).tied()}, {-1, 7, 1})
        .sample({in({2, 700})}, {1, 16, 0})
        .sample({in({2, 700}).tied()}, {1, 30, 1})
        .sample({in({2, 96}).tied()}, {1, 96, 0})
        .sample({crowded({130, 3})}, {0, 40, 0})
        .extreme({in({5, 70}).among(kSpecials)}, {1, 4, 1})
        .refuses<ValueError>({in({3, 5})}, {1, 6, 1}, {"topk", "5", "6"})
        .refuses<ValueError>({in({3, 5})}, {1, -1, 1}, {"topk", "-1"})
        .refuses<ShapeError>({in({3, 5})}, {2, 1, 1}, {"topk", "axis 2"});
  }
}

void add_sorts(Table& t) {
  add_values_and_indices(
      t, "sort", [](T x, I axis) { return sort(x, axis); }, [](const Values& lane) { return order_of(lane, false); },
      [](Row& row) { row.covers({"argsort"}).sample({in({3, 0})}, {1}); });
  add_selecting(
      t, "argsort descending", [](X x, P p) { return argsort(x[0], p[0], true); },
      [](A x, P p) { return along(x[0], p[0], [](const Values& lane) { return order_of(lane, true); }); }, false)
      .gives(always<int64>);
  add_topk(t);
  add_values_and_indices(
      t, "median", [](T x, I axis) { return median(x, axis); }, middle_of,
      [](Row& row) { row.refuses<ShapeError>({in({3, 0})}, {1}, {"median", "[3, 0]"}); }, true);
  t.add(
       "median of all", [](X x, P) { return median(x[0]); },
       [](A x, P) { return Array{{}, at_positions(x[0].values, middle_of(x[0].values))}; })
      .within(kExact)
      .sample({in({2, 3})})
      .sample({in({})})
      .sample({in({5, 7}).tied()})
      .extreme({exactly({3}, {1, kNaN, 2})})
      .extreme({exactly({3}, {kInf, 1, kInf})})
      .refuses<ShapeError>({in({2, 0})}, {}, {"median", "[2, 0]"});
}

// The param says whether a value goes after its equals.
void add_searchsorted(Table& table) {
  const auto reference = [](A x, P p) {
    const I length = x[0].size(-1);
    return build(x[1].shape, [&](const Sizes& at) {
      const auto row = x[0].values.begin() + (x[0].rank() == 1 ? 0 : x[1].position(at) / x[1].size(-1) * length);
      const auto is_passed = [&](double met) {
        return p[0] != 0 ? !goes_before(x[1].at(at), met) : goes_before(met, x[1].at(at));
      };
      return static_cast<double>(std::count_if(row, row + length, is_passed));
    });
  };
  Row& row =
      table.add("searchsorted", [](X x, P p) { return searchsorted(sort(x[0]).values, x[1], p[0] != 0); }, reference);
  for (const I right : {0, 1}) {
    row.sample({in({7}).tied(), in({2, 5}).tied()}, {right})
        .sample({in({2, 3, 37}), in({2, 3, 4})}, {right})
        .extreme({in({30}).among(kSpecials), in({60}).among(kSpecials)}, {right});
  }
  row.gives(always<int64>)
      .sample({in({5}), in({})}, {0})
      .sample({in({5}), in({4}).as(always<float64>)}, {0})
      .sample({in({0}), in({3})}, {0})
      .sample({in({3}), in({0})}, {0})
      .sample({in({9}), in({9001})}, {1})
      .refuses<ShapeError>({in({2, 3}), in({3, 3})}, {0}, {"searchsorted", "[2, 3]", "[3, 3]"})
      .refuses<ShapeError>({in({2, 3}), in({3})}, {0}, {"searchsorted", "[2, 3]", "[3]"});
}

Values distinct(const Array& x) {
  Values values = at_positions(x.values, order_of(x.values, false));
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

void add_unique(Table& t) {
  const auto add = [&](const std::string& name, Function function, Reference reference) -> Row& {
    Row& row = t.add(name, std::move(function), std::move(reference));
    for (const Sizes& shape : {Sizes{3, 4}, {}, {2, 0}, {300}}) row.sample({in(shape).tied()});
    return row.within(kExact).shaped_by_values().without_gradient().sample({in({40})});
  };
  add(
      "unique", [](X x, P) { return unique(x[0]); },
      [](A x, P) { return Array{{std::ssize(distinct(x[0]))}, distinct(x[0])}; })
      .extreme({in({50}).among(kSpecials)});
  const auto inverse = [](A x, P) {
    const Values values = distinct(x[0]);
    return each_element(x, [&](const Values& v) { return std::ranges::find(values, v[0]) - values.begin(); });
  };
  add("unique_all inverse", [](X x, P) { return unique_all(x[0]).inverse; }, inverse).gives(always<int64>);
  const auto counts = [](A x, P) {
    Values values = distinct(x[0]);
    for (double& value : values) value = static_cast<double>(std::ranges::count(x[0].values, value));
    return Array{{std::ssize(values)}, values};
  };
  add("unique_all counts", [](X x, P) { return unique_all(x[0]).counts; }, counts).gives(always<int64>);
}

}  // namespace

void add_ordering_rows(Table& table) {
  add_scans(table);
  add_linear_scan(table);
  add_sorts(table);
  add_searchsorted(table);
  add_unique(table);
}

}  // namespace reel::test
