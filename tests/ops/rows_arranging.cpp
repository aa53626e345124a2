// Functions that are composed of views, joins and selections. Most references say where each element comes from.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/ops/table.h"

namespace reel::test {
namespace {

using I = std::int64_t;

I axis_of(const Array& x, I axis) { return axis < 0 ? axis + x.rank() : axis; }
I wrapped(I position, I size) { return (position % size + size) % size; }
I whole(double value) { return static_cast<I>(value); }
Array flat(const Array& x) { return {{count_of(x.shape)}, x.values}; }

// Along one axis, element i of `size` is element `source(i)` of x, or `fill` if that is negative.
Array picked(const Array& x, I axis, I size, const std::function<I(I)>& source, double fill = 0) {
  axis = axis_of(x, axis);
  Sizes shape = x.shape;
  shape[axis] = size;
  return build(shape, [&](Sizes at) { return (at[axis] = source(at[axis])) < 0 ? fill : x.at(at); });
}

Row& add(Table& table, const std::string& name, Function function, Reference reference) {
  return table.add(name, std::move(function), std::move(reference)).within(kExact);
}

void add_flip_and_roll(Table& t) {
  const auto flipped = [](A x, P axes) {
    Array y = x[0];
    for (const I axis : axes) y = picked(y, axis, y.size(axis), [&](I i) { return x[0].size(axis) - 1 - i; });
    return y;
  };
  add(
      t, "flip", [](X x, P axes) { return flip(x[0], axes); }, flipped)
      .sample({in({2, 3, 4})}, {0, -1})
      .sample({in({17})}, {0})
      .sample({in({2, 0})}, {0, 1})
      .refuses<ShapeError>({in({2, 3})}, {1, -1}, {"flip", "twice"});

  const auto rolled = [](const Array& x, I shift, I axis) {
    return picked(x, axis, x.size(axis), [&](I i) { return wrapped(i - shift, x.size(axis)); });
  };
  add(
      t, "roll", [](X x, P p) { return roll(x[0], {p[0], p[1]}, {p[2], p[3]}); },
      [=](A x, P p) { return rolled(rolled(x[0], p[0], p[2]), p[1], p[3]); })
      .sample({in({3, 5})}, {1, -2, 0, 1})
      .sample({in({2, 4, 3})}, {9, 3, 1, -1})
      .sample({in({3, 0})}, {1, 1, 0, 1})
      .refuses<ShapeError>({in({2, 3})}, {1, 1, 0, 2}, {"roll", "axis 2"});
  add(
      t, "roll flat", [](X x, P p) { return roll(x[0], p); },
      [=](A x, P p) { return Array{x[0].shape, rolled(flat(x[0]), p[0], 0).values}; })
      .sample({in({3, 4})}, {-5})
      .sample({in({})}, {1})
      .sample({in({0})}, {1})
      .refuses<ValueError>({in({2, 3})}, {1, 2}, {"roll", "[1, 2]"});
}

void add_repeats(Table& t) {
  const auto tiled = [](A x, P repeats) {
    Array y = x[0];
    while (y.rank() < std::ssize(repeats)) y.shape.insert(y.shape.begin(), 1);
    for (I axis = -std::ssize(repeats); axis < 0; ++axis) {
      const I size = y.size(axis);
      y = picked(y, axis, size * repeats.end()[axis], [&](I i) { return i % size; });
    }
    return y;
  };
  add(
      t, "tile", [](X x, P repeats) { return tile(x[0], repeats); }, tiled)
      .sample({in({2, 3})}, {2, 3})
      .sample({in({2, 1, 3})}, {2, 1})
      .sample({in({3})}, {2, 1, 2})
      .sample({in({2, 3})}, {0, 2})
      .sample({in({0})}, {3})
      .refuses<ValueError>({in({3})}, {-1}, {"tile", "-1"});
  add(
      t, "repeat_interleave", [](X x, P p) { return repeat_interleave(x[0], p[0], p[1]); },
      [](A x, P p) { return picked(x[0], p[1], x[0].size(p[1]) * p[0], [&](I i) { return i / p[0]; }); })
      .sample({in({2, 3})}, {2, 0})
      .sample({in({2, 3, 2})}, {3, -2})
      .sample({in({2, 3})}, {0, 1})
      .sample({in({0, 3})}, {2, 1})
      .refuses<ValueError>({in({3})}, {-2, 0}, {"repeat_interleave", "-2"});

  const auto by_counts = [](A x, P) {
    Sizes sources;
    for (I i = 0; i < count_of(x[0].shape); ++i) sources.insert(sources.end(), whole(x[1].at({i})), i);
    return picked(flat(x[0]), 0, std::ssize(sources), [&](I i) { return sources[i]; });
  };
  add(
      t, "repeat_interleave by counts", [](X x, P) { return repeat_interleave(x[0], x[1]); }, by_counts)
      .covers({"require"})
      .shaped_by_values()
      .sample({in({2, 3}), positions({6}, 0, 4)})
      .sample({in({4}), positions({1}, 2, 4)})
      .sample({in({0}), positions({0}, 0, 4)})
      .refuses<ValueError>({in({2}), exactly({2}, {3, -1}).as(always<int64>)}, {}, {"repeat_interleave", "-1"})
      .refuses<ShapeError>({in({3}), positions({2}, 0, 4)}, {}, {"repeat_interleave", "[3]", "[2]"})
      .refuses<DTypeError>({in({2}), in({2})}, {}, {"repeat_interleave", "float32"});
}

// The params are the widths. `source` takes a position that may lie outside the axis.
Row& add_pad(Table& table, const std::string& name, PadMode mode, I (*source)(I position, I size)) {
  const I value = mode == PadMode::constant ? 1 : 0;
  const auto reference = [=](A x, P widths) {
    Array y = x[0];
    for (I k = 0; k < std::ssize(widths); k += 2) {
      const I size = y.size(-1 - k / 2);
      y = picked(y, -1 - k / 2, size + widths[k] + widths[k + 1], [&](I i) { return source(i - widths[k], size); }, 1);
    }
    return y;
  };
  return add(
             table, name, [=](X x, P widths) { return pad(x[0], widths, {mode, value}); }, reference)
      .covers(mode == PadMode::constant ? Words{"pad"} : Words{})
      .sample({in({2, 4})}, {1, 2})
      .sample({in({1, 2, 3, 4})}, {3, 0, 1, 2})
      .sample({in({1, 2, 2, 3})}, {0, 0, 1, 1, 0, 1})
      .sample({in({2, 5})}, {-1, -2})
      .sample({in({0, 2, 3})}, {1, 1})
      .refuses<ShapeError>({in({2, 3})}, {1}, {"pad", "[1]"})
      .refuses<ShapeError>({in({3})}, {1, 1, 1, 1}, {"pad", "[3]"})
      .refuses<ShapeError>({in({3})}, {-2, -2}, {"pad", "crop"});
}

void add_pads(Table& t) {
  add_pad(t, "pad", PadMode::constant, [](I i, I size) { return i < size ? i : -1; })
      .sample({in({2, 0})}, {1, 2})
      .sample({in({3, 263, 171})}, {19, 1, 2, 0})
      .sample({in({2, 3})}, {-1, 5});
  add_pad(t, "pad reflecting", PadMode::reflect, [](I i, I size) { return i < size ? std::abs(i) : 2 * size - 2 - i; })
      .sample({in({2, 4})}, {-2, 3})
      .refuses<ShapeError>({in({2, 3})}, {3, 0}, {"pad", "reflect 3"});
  add_pad(t, "pad replicating", PadMode::replicate, [](I i, I size) { return std::clamp<I>(i, 0, size - 1); })
      .sample({in({2, 3})}, {5, -1})
      .refuses<ShapeError>({in({2, 0})}, {1, 0}, {"pad", "[2, 0]"});
  add_pad(t, "pad circular", PadMode::circular, wrapped)
      .sample({in({2, 3})}, {3, 3})
      .refuses<ShapeError>({in({2, 3})}, {0, 4}, {"pad", "repeat 4"});
}

// Each row joins the pieces last to first, so that their bounds show. The params are the axis and the pieces' sizes.
Row& add_split(Table& table, const std::string& name, Tensors (*function)(const Tensor&, P)) {
  const auto rejoined = [=](X x, P p) {
    const Tensors pieces = function(x[0], p);
    return cat({pieces.rbegin(), pieces.rend()}, p[0]);
  };
  const auto reference = [](A x, P p) {
    Sizes sources;
    for (const I size : from(p, 1)) {
      sources.insert(sources.begin(), size, 0);
      std::iota(sources.begin(), sources.begin() + size, std::ssize(sources) - size);
    }
    return picked(x[0], p[0], std::ssize(sources), [&](I i) { return sources[i]; });
  };
  return add(table, name, rejoined, reference)
      .sample({in({2, 7})}, {-1, 3, 3, 1})
      .sample({in({4, 3})}, {0, 2, 2})
      .sample({in({0, 3})}, {1, 2, 1})
      .sample({in({2, 0})}, {1, 0})
      .refuses<ShapeError>({in({})}, {0, 1}, {"no axis"});
}

void add_splits(Table& t) {
  add_split(t, "split", [](const Tensor& x, P p) {
    return split(x, p[1], p[0]);
  }).refuses<ValueError>({in({3})}, {0, 0}, {"split", "size 0"});
  add_split(t, "split by sizes", [](const Tensor& x, P p) { return split(x, from(p, 1), p[0]); })
      .sample({in({5})}, {0, 1, 0, 4})
      .refuses<ShapeError>({in({5})}, {0, 1, 3}, {"split", "4", "[5]"})
      .refuses<ValueError>({in({5})}, {0, 6, -1}, {"split", "-1"});
  add_split(t, "chunk", [](const Tensor& x, P p) {
    return chunk(x, std::ssize(p) - 1, p[0]);
  }).refuses<ValueError>({in({3})}, {0}, {"chunk", "0"});
  add(
      t, "unbind", [](X x, P) { return cat(unbind(x[0], -1)); },
      [](A x, P) {
        return flat(build({x[0].size(1), x[0].size(0)}, [&](const Sizes& i) { return x[0].at({i[1], i[0]}); }));
      })
      .sample({in({2, 3})})
      .sample({in({0, 2})});
  const auto grid = [](A x, P) {
    return build({2, x[0].size(0), x[1].size(0)}, [&](const Sizes& i) { return x[i[0]].values[i[1 + i[0]]]; });
  };
  add(
      t, "meshgrid", [](X x, P) { return stack(meshgrid(x)); }, grid)
      .sample({in({2}), in({3})})
      .sample({in({0}), in({3})})
      .refuses<ShapeError>({in({2}), in({2, 3})}, {}, {"meshgrid", "[2, 3]"});
}

Array diagonal_of(const Array& x, I offset, I rows, I columns) {
  rows = axis_of(x, rows);
  columns = axis_of(x, columns);
  const I top = std::max<I>(-offset, 0);
  const I left = std::max<I>(offset, 0);
  Sizes shape;
  for (I axis = 0; axis < x.rank(); ++axis) {
    if (axis != rows && axis != columns) shape.push_back(x.size(axis));
  }
  shape.push_back(std::max<I>(std::min(x.size(rows) - top, x.size(columns) - left), 0));
  return build(shape, [&](const Sizes& i) {
    Sizes source;
    for (I axis = 0, next = 0; axis < x.rank(); ++axis)
      source.push_back(axis == rows ? top + i.back() : (axis == columns ? left + i.back() : i[next++]));
    return x.at(source);
  });
}

Array embedded(A x, P p) {
  Sizes shape = x[0].shape;
  shape.back() += std::abs(p[0]);
  shape.push_back(shape.back());
  return build(shape, [&](Sizes i) {
    const I column = i.back();
    i.pop_back();
    if (column - i.back() != p[0]) return 0.0;
    i.back() = std::min(i.back(), column);
    return x[0].at(i);
  });
}

// The first param is the offset.
void add_matrices(Table& t) {
  for (const I side : {1, -1}) {
    const auto kept = [=](A x, P p) {
      return build(x[0].shape,
                   [&](const Sizes& i) { return side * (i.back() - i.end()[-2] - p[0]) <= 0 ? x[0].at(i) : 0; });
    };
    add(
        t, side == 1 ? "tril" : "triu", [=](X x, P p) { return (side == 1 ? tril : triu)(x[0], p[0]); }, kept)
        .covers({"triangle"})
        .sample({in({3, 4})}, {0})
        .sample({in({2, 4, 3})}, {-1})
        .sample({in({2, 3})}, {9})
        .sample({in({2, 3})}, {-9})
        .sample({in({3, 101, 271})}, {-20})
        .sample({in({3, 19})}, {2})
        .sample({in({0, 3})}, {0})
        .extreme({in({4, 4}).among({kNaN, kInf})}, {0})
        .refuses<ShapeError>({in({3})}, {0}, {"matrix", "[3]"});
  }
  add(
      t, "diagonal", [](X x, P p) { return diagonal(x[0], p[0], p[1], p[2]); },
      [](A x, P p) { return diagonal_of(x[0], p[0], p[1], p[2]); })
      .sample({in({3, 4})}, {0, 0, 1})
      .sample({in({4, 2, 3})}, {1, -1, 0})
      .sample({in({2, 5, 3})}, {-1, 1, 2})
      .sample({in({3, 4})}, {5, 0, 1})
      .sample({in({0, 3})}, {0, 0, 1})
      .refuses<ShapeError>({in({3, 4})}, {0, 1, -1}, {"diagonal", "same axis"});
  add(
      t, "diag_embed", [](X x, P p) { return diag_embed(x[0], p[0]); }, embedded)
      .sample({in({2, 3})}, {0})
      .sample({in({3})}, {-2})
      .sample({in({0})}, {1})
      .refuses<ShapeError>({in({})}, {0}, {"diag_embed"});
  add(
      t, "diag", [](X x, P p) { return diag(x[0], p[0]); },
      [](A x, P p) { return x[0].rank() == 1 ? embedded(x, p) : diagonal_of(x[0], p[0], 0, 1); })
      .sample({in({3})}, {1})
      .sample({in({4, 3})}, {-1})
      .sample({in({0})}, {0})
      .refuses<ShapeError>({in({2, 2, 2})}, {0}, {"diag", "[2, 2, 2]"});
  const auto total = [](A x, P) {
    const Values values = diagonal_of(x[0], 0, 0, 1).values;
    return Array{{}, {std::accumulate(values.begin(), values.end(), 0.0)}};
  };
  t.add(
       "trace", [](X x, P) { return trace(x[0]); }, total)
      .gives(integers_to_int64)
      .sample({in({3, 4})})
      .sample({in({0, 0})})
      .refuses<ShapeError>({in({3})}, {}, {"trace", "[3]"});
  const auto products = [](A x, P) {
    return build({x[0].size(0), x[1].size(0)}, [&](const Sizes& i) { return x[0].values[i[0]] * x[1].values[i[1]]; });
  };
  t.add(
       "outer", [](X x, P) { return outer(x[0], x[1]); }, products)
      .sample({in({3}), in({4})})
      .sample({in({0}), in({4})})
      .refuses<ShapeError>({in({3}), in({2, 2})}, {}, {"outer", "[2, 2]"});
}

// The inputs are x, the positions and the values. The param is the axis.
Array scattered(A x, I axis, bool accumulate) {
  Array y = x[0];
  axis = axis_of(y, axis);
  each_index(x[1].shape, [&](const Sizes& i) {
    Sizes target = i;
    target[axis] = wrapped(whole(x[1].at(i)), y.size(axis));
    double& cell = y.values[y.position(target)];
    cell = x[2].at(i) + (accumulate ? cell : 0);
  });
  return y;
}

Arg position(const Sizes& shape, double value) { return exactly(shape, {value}).as(always<int64>); }

void add_scattering(Table& t) {
  for (const bool adds : {false, true}) {
    const auto function = [=](X x, P p) {
      return adds ? scatter_add(x[0], p[0], x[1], x[2]) : scatter(x[0], p[0], x[1], x[2]);
    };
    t.add(adds ? "scatter_add" : "scatter", function, [=](A x, P p) { return scattered(x, p[0], adds); })
        .within(adds ? Accuracy{} : kExact)
        .sample({in({2, 4}), exactly({2, 2}, {3, 0, 1, 2}).as(always<int64>), in({2, 2})}, {1})
        .sample({in({3, 4}), positions({5, 3}, -3, 3), in({6, 4})}, {0})
        .sample({in({2, 3, 2}), positions({2, 4, 2}, 0, 3), in({2, 4, 2})}, {-2})
        .sample({in({3, 4}), positions({3, 0}, 0, 4), in({3, 0})}, {1})
        .sample({in({131, 140}), positions({129, 139}, -140, 140), in({129, 139})}, {1})
        .sample({in({40, 600}), positions({31, 599}, 0, 40), in({31, 599})}, {0})
        .refuses<IndexError>({in({1, 4}), position({1, 1}, 4), in({1, 1})}, {1}, {"4"})
        .refuses<ShapeError>({in({3, 4}), positions({3}, 0, 3), in({3})}, {0}, {"scatter", "[3, 4]", "[3]"})
        .refuses<ShapeError>({in({3}), positions({3}, 0, 3), in({2})}, {0}, {"scatter", "[2]", "[3]"})
        .refuses<DTypeError>({in({3}), positions({3}, 0, 3), in({3}).as(always<float64>)}, {0}, {"scatter", "float64"});
  }
  add(
      t, "scatter number", [](X x, P p) { return scatter(x[0], p[0], x[1], 1); },
      [](A x, P p) { return scattered({x[0], x[1], {{}, {1}}}, p[0], false); })
      .sample({in({3, 4}), positions({3, 2}, 0, 4)}, {1})
      .sample({in({3}), positions({0}, 0, 3)}, {0});

  const auto slices_added = [](A x, P p) {
    const Array everywhere = build(x[2].shape, [&](const Sizes& i) { return x[1].values[i[axis_of(x[0], p[0])]]; });
    return scattered({x[0], everywhere, x[2]}, p[0], true);
  };
  t.add(
       "index_add", [](X x, P p) { return index_add(x[0], p[0], x[1], x[2]); }, slices_added)
      .sample({in({3, 2}), positions({5}, -3, 3), in({5, 2})}, {0})
      .sample({in({2, 2, 3}), positions({4}, 0, 3).as(always<int32>), in({2, 2, 4})}, {-1})
      .sample({in({3, 2}), positions({0}, 0, 3), in({0, 2})}, {0})
      .sample({in({131, 600}), positions({120}, -131, 131), in({120, 600})}, {0})
      .refuses<IndexError>({in({3}), position({1}, 3), in({1})}, {0}, {"3"})
      .refuses<ShapeError>({in({3, 2}), positions({4}, 0, 3), in({4, 3})}, {0}, {"index_add", "[4, 2]", "[4, 3]"});
}

void add_masking(Table& t) {
  add(
      t, "masked_fill", [](X x, P) { return masked_fill(x[0], x[1], 2.5); },
      [](A x, P) { return each_element(x, [](const Values& v) { return v[1] != 0 ? 2.5 : v[0]; }); })
      .sample({in({3, 4}), mask({3, 4})})
      .sample({in({2, 1, 4}), mask({3, 1})})
      .sample({in({}), mask({})})
      .sample({in({0}), mask({1})})
      .extreme({in({20}).among({kNaN, kInf}), mask({20})})
      .refuses<ShapeError>({in({3}), mask({2})}, {}, {"masked_fill", "[3]", "[2]"})
      .refuses<DTypeError>({in({3}), in({3})}, {}, {"masked_fill", "bool"});
  const auto selected = [](A x, P) {
    Values kept;
    each_index(broadcast_sizes(x[0].shape, x[1].shape), [&](const Sizes& i) {
      if (x[1].at(i) != 0) kept.push_back(x[0].at(i));
    });
    return Array{{std::ssize(kept)}, kept};
  };
  add(
      t, "masked_select", [](X x, P) { return masked_select(x[0], x[1]); }, selected)
      .shaped_by_values()
      .sample({in({3, 4}), mask({3, 4})})
      .sample({in({3, 1}), mask({5})})
      .sample({in({0}), mask({0})})
      .refuses<DTypeError>({in({3}), in({3})}, {}, {"masked_select", "bool"});

  const auto encoded = [](A x, P classes) {
    Sizes shape = x[0].shape;
    shape.push_back(classes[0]);
    return build(shape, [&](const Sizes& i) { return x[0].at({i.begin(), i.end() - 1}) == i.back() ? 1 : 0; });
  };
  add(
      t, "one_hot", [](X x, P classes) { return one_hot(x[0], classes[0]); }, encoded)
      .on([](DType dtype) { return !is_floating(dtype); })
      .gives(always<int64>)
      .sample({in({2, 3}).over(0, 4, 1)}, {4})
      .sample({in({}).over(0, 4, 1)}, {300})
      .sample({in({2100}).over(0, 33, 1)}, {33})
      .sample({in({0})}, {4})
      .refuses<IndexError>({exactly({2}, {3, 10})}, {10}, {"one_hot", "class 10", "10 classes"})
      .refuses<IndexError>({exactly({2}, {-1, 3})}, {10}, {"one_hot", "class -1"})
      .refuses<ValueError>({in({0})}, {0}, {"one_hot", "0 classes"});
}

double cubic_weight(double distance) {
  const double d = std::abs(distance);
  return d <= 1 ? 1.25 * d * d * d - 2.25 * d * d + 1 : (d < 2 ? -0.75 * (d - 1) * (d - 2) * (d - 2) : 0);
}

// `step` is the size of a new cell in old ones. Cells beyond the ends repeat the last.
Array resized(const Array& x, I axis, I size, double step, Interpolation mode, bool align_corners) {
  const I old = x.size(axis);
  Sizes shape = x.shape;
  shape[axis] = size;
  return build(shape, [&](Sizes at) {
    const auto i = static_cast<double>(at[axis]);
    const auto cell = [&](I k) {
      at[axis] = std::clamp<I>(k, 0, old - 1);
      return x.at(at);
    };
    if (mode == Interpolation::nearest) return cell(whole(i * step));
    if (mode == Interpolation::nearest_exact) return cell(whole((i + 0.5) * step));
    const double place = align_corners ? i * (old - 1.0) / std::max(size - 1.0, 1.0) : (i + 0.5) * step - 0.5;
    double total = 0;
    for (I k = whole(place) - 3; k <= whole(place) + 3; ++k)
      total +=
          cell(k) * (mode == Interpolation::cubic ? cubic_weight(place - k) : std::fmax(1 - std::abs(place - k), 0));
    return total;
  });
}

// The params are whether to align corners, then a scale factor in quarters, or else 0 and the sizes.
Row& add_interpolation(Table& table, const std::string& name, Interpolation mode) {
  const auto function = [=](X x, P p) {
    const ScaleFactors factor = p[1] != 0 ? p[1] / 4.0 : ScaleFactors();
    return interpolate(x[0], {.size = from(p, 2), .scale_factor = factor, .mode = mode, .align_corners = p[0] != 0});
  };
  const auto reference = [=](A x, P p) {
    Array y = x[0];
    for (I axis = 2; axis < y.rank(); ++axis) {
      const I size = p[1] != 0 ? y.size(axis) * p[1] / 4 : p[axis];
      y = resized(y, axis, size, p[1] != 0 ? 4.0 / p[1] : y.size(axis) / (1.0 * size), mode, p[0] != 0);
    }
    return y;
  };
  Row& row = table.add(name, function, reference);
  const bool blends = mode == Interpolation::linear || mode == Interpolation::cubic;
  for (I align = 0; align <= (blends ? 1 : 0); ++align) {
    row.sample({in({1, 2, 3, 4})}, {align, 0, 5, 3})
        .sample({in({2, 1, 2, 3})}, {align, 8})
        .sample({in({1, 1, 5, 7})}, {align, 7})
        .sample({in({1, 2, 7, 1})}, {align, 0, 1, 3})
        .sample({in({1, 1, 3, 5})}, {align, 0, 3, 5});
    if (mode != Interpolation::cubic)
      row.sample({in({2, 2, 9})}, {align, 2}).sample({in({1, 1, 2, 3, 2})}, {align, 0, 3, 2, 5});
  }
  // The tape takes the decomposition, so only this form shows the op itself.
  table.add(
           name + " with no gradient", [=](X x, P p) { return function({x[0].detach()}, p); }, reference)
      .covers({"resize_axis"})
      .on(blends ? is_floating : any_dtype)
      .without_gradient()
      .sample({in({2, 3, 5, 4})}, {0, 0, 3, 7})
      .sample({in({1, 17, 6, 20})}, {0, 0, 12, 32})
      .sample({in({0, 2, 3, 3})}, {0, 8})
      .sample({in({2, 3, 64, 64})}, {0, 8});
  if (!blends) row.within(kExact).refuses<ValueError>({in({1, 1, 3})}, {1, 8}, {"interpolate", "align_corners"});
  return row.on(blends ? is_floating : any_dtype)
      .sample({in({0, 2, 3, 3})}, {0, 8})
      .refuses<ShapeError>({in({3, 3})}, {0, 8}, {"interpolate", "[3, 3]"})
      .refuses<ShapeError>({in({1, 1, 3})}, {0, 0, 4, 4}, {"interpolate", "1 axes"})
      .refuses<ShapeError>({in({1, 1, 3})}, {0, 1}, {"interpolate", "to 0"})
      .refuses<ShapeError>({in({1, 1, 0})}, {0, 0, 4}, {"interpolate", "[1, 1, 0]"})
      .refuses<ValueError>({in({1, 1, 3})}, {0, 0}, {"interpolate", "size"})
      .refuses<ValueError>({in({1, 1, 3})}, {0, -4}, {"interpolate", "-1"});
}

}  // namespace

void add_arranging_rows(Table& table) {
  add_flip_and_roll(table);
  add_repeats(table);
  add_pads(table);
  add_splits(table);
  add_matrices(table);
  add_scattering(table);
  add_masking(table);
  add_interpolation(table, "interpolate nearest", Interpolation::nearest);
  add_interpolation(table, "interpolate nearest_exact", Interpolation::nearest_exact);
  add_interpolation(table, "interpolate linear", Interpolation::linear);
  add_interpolation(table, "interpolate cubic", Interpolation::cubic);
}

}  // namespace reel::test
