// The further forms of convolution, pooling and normalisation.
#include <algorithm>
#include <cmath>

#include "tests/ops/references.h"
#include "tests/ops/table.h"

namespace reel::test {
namespace {

using Index = const Sizes&;
using T = const Tensor&;

Sizes spatial(const Sizes& sizes) { return {sizes.begin() + 2, sizes.end()}; }

// A convolution's params are the groups, then the stride, padding and dilation, each with a number for each axis.
// A transposed one's go on with the output padding.
Params option(P p, std::int64_t axes, int which) {
  return {p.begin() + 1 + which * axes, p.begin() + 1 + (which + 1) * axes};
}

// Visits each product of a convolution from `wide` to `narrow`, with its index in each of them and in the weight.
void each_tap(const Sizes& wide, const Sizes& narrow, const Sizes& weight, P p,
              const std::function<void(Index, Index, Index)>& visit) {
  const std::int64_t axes = std::ssize(weight) - 2;
  each_index(narrow, [&](Index out) {
    each_index({weight.begin() + 1, weight.end()}, [&](Index tap) {
      Sizes at = {out[0], out[1] / (weight[0] / p[0]) * weight[1] + tap[0]};
      Sizes factor = {out[1], tap[0]};
      for (std::int64_t i = 0; i < axes; ++i) {
        at.push_back(out[2 + i] * p[1 + i] - p[1 + axes + i] + tap[1 + i] * p[1 + 2 * axes + i]);
        factor.push_back(tap[1 + i]);
        if (at.back() < 0 || at.back() >= wide[2 + i]) return;
      }
      visit(at, out, factor);
    });
  });
}

Array convolved(A x, P p, bool transposed) {
  const Sizes& weight = x[1].shape;
  const std::int64_t axes = x[0].rank() - 2;
  Sizes shape = {x[0].size(0), transposed ? weight[1] * p[0] : weight[0]};
  for (std::int64_t i = 0; i < axes; ++i) {
    const std::int64_t reach = p[1 + 2 * axes + i] * (weight[2 + i] - 1) + 1 - 2 * p[1 + axes + i];
    const std::int64_t size = x[0].size(2 + i);
    shape.push_back(transposed ? (size - 1) * p[1 + i] + reach + p[1 + 3 * axes + i] : (size - reach) / p[1 + i] + 1);
  }
  Array y = build(shape, [&](Index i) { return x[2].present ? x[2].values[i[1]] : 0; });
  each_tap(transposed ? shape : x[0].shape, transposed ? x[0].shape : shape, weight, p,
           [&](Index wide, Index narrow, Index factor) {
             y.values[y.position(transposed ? wide : narrow)] += x[0].at(transposed ? narrow : wide) * x[1].at(factor);
           });
  return y;
}

Row& add_convolution(Table& table, const std::string& name, decltype(&conv1d) function, std::int64_t axes) {
  const auto run = [=](X x, P p) {
    return function(
        x[0], x[1], x[2],
        {.stride = option(p, axes, 0), .padding = option(p, axes, 1), .dilation = option(p, axes, 2), .groups = p[0]});
  };
  return table.add(name, run, [](A x, P p) { return convolved(x, p, false); }).on(is_floating);
}

void add_convolutions(Table& table) {
  const Params line = {1, 1, 0, 1};
  add_convolution(table, "conv1d", conv1d, 1)
      .sample({in({2, 2, 5}), in({3, 2, 2}), in({3})}, line)
      .sample({in({1, 4, 7}), in({2, 2, 3}), absent()}, {2, 2, 1, 2})
      .sample({in({0, 2, 5}), in({3, 2, 2}), in({3})}, line)
      .refuses<ShapeError>({in({2, 5}), in({3, 2, 2}), absent()}, line, {"conv1d", "[N, C, L]", "[2, 5]"})
      .refuses<ShapeError>({in({1, 3, 5}), in({3, 2, 2}), absent()}, line, {"conv1d", "[1, 3, 5]", "[3, 2, 2]"})
      .refuses<ShapeError>({in({1, 2, 1}), in({3, 2, 2}), absent()}, line, {"conv1d", "too small"})
      .refuses<ValueError>({in({1, 2, 5}), in({3, 2, 2}), absent()}, {1, 0, 0, 1}, {"conv1d", "stride"});

  const Params box = {1, 1, 1, 1, 0, 0, 0, 1, 1, 1};
  add_convolution(table, "conv3d", conv3d, 3)
      .within({.half_epsilons = 2})
      .sample({in({2, 1, 3, 2, 3}), in({2, 1, 2, 1, 2}), in({2})}, box)
      .sample({in({2, 4, 6, 4, 5}), in({6, 2, 3, 2, 2}), absent()}, {2, 2, 1, 2, 1, 0, 1, 2, 2, 1})
      .sample({in({0, 1, 3, 2, 3}), in({2, 1, 2, 1, 2}), in({2})}, box)
      .refuses<ShapeError>({in({1, 1, 1, 3, 3}), in({2, 1, 2, 1, 2}), absent()}, box, {"conv3d", "axis 2"})
      .refuses<ShapeError>({in({1, 1, 3, 3, 3}), in({2, 1, 2, 2}), absent()}, box, {"conv3d", "[2, 1, 2, 2]"});

  const auto transposed = [](X x, P p) {
    return conv_transpose2d(x[0], x[1], x[2],
                            {.stride = option(p, 2, 0),
                             .padding = option(p, 2, 1),
                             .output_padding = option(p, 2, 3),
                             .dilation = option(p, 2, 2),
                             .groups = p[0]});
  };
  const Params plain = {1, 1, 1, 0, 0, 1, 1, 0, 0};
  const std::vector<Arg> small = {in({2, 2, 2, 3}), in({2, 1, 2, 2}), in({1})};
  table.add("conv_transpose2d", transposed, [](A x, P p) { return convolved(x, p, true); })
      .on(is_floating)
      .within({.half_epsilons = 2})
      .sample(small, plain)
      .sample(small, {1, 2, 1, 1, 0, 1, 3, 1, 2})
      .sample({in({2, 4, 5, 3}), in({4, 3, 3, 2}), in({6})}, {2, 2, 3, 1, 2, 2, 1, 1, 0})
      .sample({in({0, 2, 2, 3}), in({2, 1, 2, 2}), absent()}, plain)
      .refuses<ValueError>(small, {1, 2, 2, 0, 0, 1, 1, 2, 0}, {"conv_transpose2d", "output_padding"})
      .refuses<ShapeError>(small, {1, 1, 1, 2, 0, 1, 1, 0, 0}, {"conv_transpose2d", "too small"})
      .refuses<ShapeError>({in({1, 3, 2, 2}), in({2, 1, 2, 2}), absent()}, plain, {"[1, 3, 2, 2]", "[2, 1, 2, 2]"});
}

double largest(const Values& cells) { return cells[plain::first_extreme(cells, 1)]; }

// The params are the window, stride and padding.
void add_line_pool(Table& table, const std::string& name, decltype(&max_pool1d) function, bool averages) {
  const auto reference = [=](A x, P p) {
    const Array image{{x[0].size(0), x[0].size(1), 1, x[0].size(2)}, x[0].values};
    Array y = plain::pool2d(image, {{1, p[0]}, {1, p[1]}, {0, p[2]}}, [&](const Values& cells) {
      return averages ? plain::total(cells) / static_cast<double>(p[0]) : largest(cells);
    });
    y.shape.erase(y.shape.begin() + 2);
    return y;
  };
  table.add(
           name, [=](X x, P p) { return function(x[0], p[0], {.stride = p[1], .padding = p[2]}); }, reference)
      .on(is_floating)
      .sample({in({2, 3, 7})}, {3, 2, 1})
      .sample({in({0, 3, 4})}, {2, 2, 0})
      .refuses<ShapeError>({in({3, 7})}, {2, 2, 0}, {name, "[N, C, L]"})
      .refuses<ValueError>({in({1, 3, 7})}, {2, 2, 2}, {name, "padding"});
}

// The params are the output's size.
void add_adaptive_pool(Table& table, const std::string& name, Tensor (*function)(T, const Ints&), int axes,
                       double (*formula)(const Values&)) {
  const auto reference = [=](A x, P p) {
    Sizes shape = {x[0].size(0), x[0].size(1)};
    for (int i = 0; i < axes; ++i) shape.push_back(p[p.size() == 1 ? 0 : i]);
    return build(shape, [&](Index out) {
      Values cells;
      each_index(spatial(x[0].shape), [&](Index cell) {
        Sizes at = {out[0], out[1]};
        for (int i = 0; i < axes; ++i) {
          // A cell counts if it overlaps the window's exact share of the axis.
          const std::int64_t length = x[0].size(2 + i);
          const std::int64_t count = shape[2 + i];
          if ((cell[i] + 1) * count <= out[2 + i] * length || cell[i] * count >= (out[2 + i] + 1) * length) return;
          at.push_back(cell[i]);
        }
        cells.push_back(x[0].at(at));
      });
      return formula(cells);
    });
  };
  const auto first = [&](Sizes sizes, int more) {
    sizes.resize(axes + more);
    return sizes;
  };
  table.add(
           name, [=](X x, P p) { return function(x[0], p); }, reference)
      .on(is_floating)
      .sample({in(first({1, 2, 5, 4, 2}, 2))}, first({3, 2, 3}, 0))
      .sample({in(first({2, 1, 3, 2, 2}, 2))}, {1})
      .sample({in(first({2, 2, 4, 7, 3}, 2)).tied()}, first({2, 4, 2}, 0))
      .sample({in(first({0, 2, 3, 3, 3}, 2))}, {2})
      .extreme({in(first({9, 2, 5, 2, 1}, 2)).among({kNaN, kInf, 0, 1, 2, 3, 4, 5})}, first({3, 2, 1}, 0))
      .refuses<ShapeError>({in({2, 3})}, {1}, {name, "[2, 3]"})
      .refuses<ShapeError>({in(first({1, 2, 0, 3, 3}, 2))}, {1}, {name, "nothing"})
      .refuses<ValueError>({in(first({1, 2, 3, 3, 3}, 2))}, {0}, {name, "[0]"});
}

constexpr double kEps = 0.05;  // large enough to show in a result

void add_norms(Table& table) {
  const auto by_rms = [](A x, P shape) {
    Sizes axes;
    for (std::int64_t axis = -std::ssize(shape); axis < 0; ++axis) axes.push_back(axis);
    const Array squares = each_element({x[0]}, [](const Values& v) { return v[0] * v[0]; });
    return plain::standardise(x[0], {{}, {0}}, reduce(squares, axes, true, plain::average), x[1], {{}, {}, false},
                              kEps);
  };
  table.add(
           "rms_norm", [](X x, P p) { return rms_norm(x[0], p, x[1], kEps); }, by_rms)
      .covers({"row_norm", "row_norm_backward"})
      .on(is_floating)
      .sample({in({3, 4}), in({4})}, {4})
      .sample({in({2, 3, 3}), in({3, 3})}, {3, 3})
      .sample({in({2, 17}), absent()}, {17})
      .sample({in({0, 3}), in({3})}, {3})
      .sample({in({131, 519}), in({519})}, {519})
      .refuses<ShapeError>({in({2, 3}), absent()}, {4}, {"rms_norm", "[2, 3]", "[4]"});

  const auto by_group = [](A x, P p) {
    const std::int64_t channels = x[0].size(1);
    const Array rows{{x[0].size(0), p[0], channels / p[0] * count_of(spatial(x[0].shape))}, x[0].values};
    const Array none = {{}, {}, false};
    Array y = plain::standardise(rows, reduce(rows, {2}, true, plain::average),
                                 reduce(rows, {2}, true, [](const Values& v) { return plain::variance(v, 0); }), none,
                                 none, kEps);
    y.shape = x[0].shape;
    return build(y.shape, [&](Index i) {
      return y.at(i) * (x[1].present ? x[1].values[i[1]] : 1) + (x[2].present ? x[2].values[i[1]] : 0);
    });
  };
  table.add(
           "group_norm", [](X x, P p) { return group_norm(x[0], p[0], x[1], x[2], kEps); }, by_group)
      .on(is_floating)
      .sample({in({2, 4, 3}), in({4}), in({4})}, {2})
      .sample({in({2, 6}), absent(), absent()}, {2})
      .sample({in({2, 6, 5, 7}), in({6}), absent()}, {3})
      .sample({in({0, 4, 3}), in({4}), in({4})}, {4})
      .extreme({in({1, 2, 1031}).among({10000.1}), absent(), absent()}, {1})
      .refuses<ShapeError>({in({2, 4, 3}), absent(), absent()}, {3}, {"group_norm", "[2, 4, 3]", "3 groups"})
      .refuses<ShapeError>({in({2, 4, 3}), in({3}), absent()}, {2}, {"group_norm", "[3]"});
}

// The inputs are x, the edges, the weight, the bias and the edges' weights. The params are the two options.
Array over_adjacency(A x, P p) {
  const std::int64_t nodes = x[0].size(0);
  Array links{{nodes, nodes}, Values(nodes * nodes)};  // from column to row
  for (std::int64_t i = 0; i < nodes && p[0] != 0; ++i) links.values[i * nodes + i] = 1;
  for (std::int64_t edge = 0; edge < x[1].size(1); ++edge) {
    const auto end = [&](std::int64_t side) { return static_cast<std::int64_t>(x[1].at({side, edge})); };
    double& link = links.values[end(1) * nodes + end(0)];
    link = (p[0] != 0 && end(0) == end(1) ? 0 : link) + (x[4].present ? x[4].values[edge] : 1);
  }
  const Values degrees = reduce(links, {1}, false, plain::total).values;
  const Array scaled = build(links.shape, [&](Index i) {
    const double both = p[1] != 0 ? degrees[i[0]] * degrees[i[1]] : 1;
    return both == 0 ? 0 : links.at(i) / std::sqrt(both);
  });
  return plain::linear(plain::matmul(scaled, x[0]), x[2], x[3]);
}

void add_graph_conv(Table& table) {
  const auto run = [](X x, P p) { return graph_conv(x[0], x[1], x[2], x[3], {x[4], p[0] != 0, p[1] != 0}); };
  // With a loop, a repeated edge, and a node that nothing reaches.
  const Arg edges = exactly({2, 5}, {0, 1, 1, 3, 3, 1, 1, 2, 0, 0}).as(always<int64>);
  const std::vector<Arg> weighted = {in({4, 2}), edges, in({3, 2}), in({3}), in({5}).over(0.5, 2)};
  table.add("graph_conv", run, over_adjacency)
      .on(is_floating)
      .within({.half_epsilons = 2})
      .sample(weighted, {1, 1})
      .sample(weighted, {0, 1})
      .sample(weighted, {0, 0})
      .sample({in({9, 3}), positions({2, 30}, 0, 9), in({2, 3}), absent(), absent()}, {1, 1})
      .sample({in({3, 2}), positions({2, 0}, 0, 3), in({2, 2}), absent(), absent()}, {1, 1})
      .refuses<IndexError>({in({3, 2}), edges, in({3, 2}), absent(), absent()}, {1, 1}, {"index 3", "size 3"})
      .refuses<ShapeError>({in({4, 2}), positions({5, 2}, 0, 4), in({3, 2}), absent(), absent()}, {1, 1},
                           {"graph_conv", "[2, E]", "[5, 2]"});
}

}  // namespace

void add_layer_rows(Table& table) {
  add_convolutions(table);
  add_line_pool(table, "max_pool1d", max_pool1d, false);
  add_line_pool(table, "avg_pool1d", avg_pool1d, true);
  add_adaptive_pool(table, "adaptive_avg_pool1d", adaptive_avg_pool1d, 1, plain::average);
  add_adaptive_pool(table, "adaptive_avg_pool2d", adaptive_avg_pool2d, 2, plain::average);
  add_adaptive_pool(table, "adaptive_avg_pool3d", adaptive_avg_pool3d, 3, plain::average);
  add_adaptive_pool(table, "adaptive_max_pool1d", adaptive_max_pool1d, 1, largest);
  add_adaptive_pool(table, "adaptive_max_pool2d", adaptive_max_pool2d, 2, largest);
  add_adaptive_pool(table, "adaptive_max_pool3d", adaptive_max_pool3d, 3, largest);
  add_norms(table);
  add_graph_conv(table);
}

}  // namespace reel::test
