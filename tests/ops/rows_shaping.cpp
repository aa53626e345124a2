// Ops that move elements without computing: views, copies, joining and selection.
#include <algorithm>

#include "tests/ops/table.h"

namespace reel::test {
namespace {

using namespace indexing;

std::int64_t wrapped(double position, std::int64_t size) {
  return static_cast<std::int64_t>(position) + (position < 0 ? size : 0);
}
std::int64_t axis_of(const Array& x, std::int64_t axis) { return axis < 0 ? axis + x.rank() : axis; }

Sizes replaced(Sizes sizes, std::int64_t axis, std::int64_t value) {
  sizes[axis] = value;
  return sizes;
}
Sizes inserted(Sizes sizes, std::int64_t axis, std::int64_t value) {
  sizes.insert(sizes.begin() + axis, value);
  return sizes;
}
Sizes erased(Sizes sizes, std::int64_t axis) {
  sizes.erase(sizes.begin() + axis);
  return sizes;
}

Array permuted(const Array& x, const Sizes& axes) {
  Sizes shape;
  for (const std::int64_t axis : axes) shape.push_back(x.size(axis));
  Sizes source(axes.size());
  return build(shape, [&](const Sizes& index) {
    for (std::size_t k = 0; k < axes.size(); ++k) source[axis_of(x, axes[k])] = index[k];
    return x.at(source);
  });
}

Array stepped(const Array& x, std::int64_t axis, std::int64_t first, std::int64_t step, std::int64_t count) {
  return build(replaced(x.shape, axis, count),
               [&](const Sizes& i) { return x.at(replaced(i, axis, first + step * i[axis])); });
}

Array joined(const Arrays& parts, std::int64_t axis) {
  std::int64_t length = 0;
  for (const Array& part : parts) length += part.size(axis);
  return build(replaced(parts[0].shape, axis, length), [&](Sizes index) {
    std::size_t k = 0;
    for (; index[axis] >= parts[k].size(axis); ++k) index[axis] -= parts[k].size(axis);
    return parts[k].at(index);
  });
}

Row& add(Table& table, const std::string& name, Function function, Reference reference) {
  return table.add(name, std::move(function), std::move(reference)).within(kExact);
}

Row& add_copy(Table& table, const std::string& name, Tensor (*copy)(const Tensor&), const std::vector<Sizes>& shapes) {
  Row& row = add(table, name, [=](X x, P) { return copy(x[0]); }, [](A x, P) { return x[0]; });
  for (const Sizes& shape : shapes) row.sample({in(shape)});
  return row;
}

void add_copies(Table& t) {
  const std::vector<Sizes> images = {{2, 3, 2, 2}, {0, 3, 2, 2}, {1, 1, 3, 3}, {2, 17, 3, 11}, {8, 17, 23, 25}};
  std::vector<Sizes> shapes = images;
  shapes.insert(shapes.end(), {{}, {17}, {8, 8}, {33, 65}, {2, 1, 2, 1, 2, 1, 2, 1, 2, 3}, {263, 271}});
  add_copy(t, "clone", [](const Tensor& x) { return x.clone(); }, shapes);
  add_copy(t, "detach", [](const Tensor& x) { return x.detach(); }, shapes).without_gradient();
  add_copy(t, "contiguous", [](const Tensor& x) { return x.contiguous(); }, shapes);
  add_copy(
      t, "with_layout channels last", [](const Tensor& x) { return with_layout(x, Layout::channels_last); }, images);
  add_copy(t, "with_layout filters last", [](const Tensor& x) { return with_layout(x, Layout::filters_last); }, images);
}

void add_reshaping(Table& t) {
  const auto reshaped = [](A x, Params shape) {
    if (const auto unknown = std::ranges::find(shape, -1); unknown != shape.end()) {
      *unknown = count_of(x[0].shape) / -count_of(shape);
    }
    return Array{shape, x[0].values};
  };
  add(
      t, "reshape", [](X x, P shape) { return x[0].reshape(shape); }, reshaped)
      .sample({in({2, 3, 4})}, {6, 4})
      .sample({in({2, 3, 4})}, {2, -1})
      .sample({in({4, 6})}, {2, 1, 2, 3, 2})
      .sample({in({4, 6})}, {3, 8})
      .sample({in({1, 1})}, {})
      .sample({in({})}, {1, 1})
      .sample({in({2, 0})}, {0, 5})
      .sample({in({8, 17, 23, 25})}, {8, -1})
      .refuses<ShapeError>({in({2, 3})}, {4, 2}, {"reshape", "[2, 3]", "[4, 2]"})
      .refuses<ShapeError>({in({2, 3})}, {4, -1}, {"reshape", "[2, 3]"})
      .refuses<ShapeError>({in({2, 3})}, {-1, -1}, {"reshape"})
      .refuses<ShapeError>({in({2, 3})}, {-2, -3}, {"reshape"})
      .refuses<ShapeError>({in({3, 0})}, {0, -1}, {"reshape"});

  // In these the params end with the shape to expect.
  add(
      t, "flatten", [](X x, P p) { return x[0].flatten(p[0], p[1]); },
      [](A x, P p) { return Array{from(p, 2), x[0].values}; })
      .sample({in({2, 3, 4})}, {0, -1, 24})
      .sample({in({2, 3, 4, 2})}, {1, 2, 2, 12, 2})
      .sample({in({})}, {0, -1, 1})
      .sample({in({0, 3, 4})}, {1, -1, 0, 12})
      .refuses<ShapeError>({in({2, 3})}, {1, 0}, {"flatten"})
      .refuses<ShapeError>({in({2, 3})}, {0, 2}, {"axis 2"});
  add(
      t, "squeeze", [](X x, P p) { return x[0].squeeze(p[0]); },
      [](A x, P p) { return Array{from(p, 1), x[0].values}; })
      .sample({in({2, 1, 3, 1})}, {1, 2, 3, 1})
      .sample({in({2, 1, 3})}, {-1, 2, 1, 3})
      .sample({in({0, 1})}, {-1, 0})
      .refuses<ShapeError>({in({2, 1})}, {2}, {"axis 2"});
  add(
      t, "unsqueeze", [](X x, P p) { return x[0].unsqueeze(p[0]); },
      [](A x, P p) { return Array{from(p, 1), x[0].values}; })
      .sample({in({2, 3})}, {1, 2, 1, 3})
      .sample({in({2, 3})}, {-1, 2, 3, 1})
      .sample({in({})}, {0, 1})
      .sample({in({0})}, {-2, 1, 0})
      .refuses<ShapeError>({in({2, 3})}, {3}, {"axis 3"});
}

void add_views(Table& t) {
  add(
      t, "permute", [](X x, P axes) { return x[0].permute(axes); }, [](A x, P axes) { return permuted(x[0], axes); })
      .sample({in({2, 3, 4})}, {2, 0, 1})
      .sample({in({2, 3, 4, 2})}, {1, -1, 0, 2})
      .sample({in({0, 3})}, {1, 0})
      .refuses<ShapeError>({in({2, 3})}, {0, 0}, {"permute"})
      .refuses<ShapeError>({in({2, 3})}, {0}, {"permute"});
  add(
      t, "transpose", [](X x, P) { return x[0].transpose(); }, [](A x, P) { return permuted(x[0], {0, 2, 1}); })
      .sample({in({2, 3, 4})})
      .sample({in({2, 0, 4})})
      .refuses<ShapeError>({in({3})}, {}, {"axis -2"});

  const auto expanded = [](A x, Params shape) {
    std::ranges::replace(shape, -1, 1);
    return build(broadcast_sizes(shape, x[0].shape), [&](const Sizes& index) { return x[0].at(index); });
  };
  add(
      t, "expand", [](X x, P shape) { return x[0].expand(shape); }, expanded)
      .sample({in({3, 1})}, {2, -1, 4})
      .sample({in({})}, {2, 3})
      .sample({in({1, 3})}, {0, 3})
      .sample({in({0, 1})}, {0, 3})
      .refuses<ShapeError>({in({3, 2})}, {3, 4}, {"expand", "[3, 2]", "[3, 4]"})
      .refuses<ShapeError>({in({1, 2})}, {2}, {"expand"})
      .refuses<ShapeError>({in({2})}, {-1, 2}, {"expand"});

  const auto narrowed = [](A x, P p) {
    return stepped(x[0], axis_of(x[0], p[0]), p[1] + (p[1] < 0 ? x[0].size(p[0]) : 0), 1, p[2]);
  };
  add(
      t, "narrow", [](X x, P p) { return x[0].narrow(p[0], p[1], p[2]); }, narrowed)
      .sample({in({3, 5})}, {1, 1, 3})
      .sample({in({4, 2})}, {-2, -3, 2})
      .sample({in({4, 2})}, {0, 4, 0})
      .sample({in({0, 2})}, {1, 1, 1})
      .refuses<IndexError>({in({3, 5})}, {1, 3, 3}, {"narrow"});

  const auto selected = [](A x, P p) {
    const std::int64_t axis = axis_of(x[0], p[0]);
    const std::int64_t at = p[1] + (p[1] < 0 ? x[0].size(axis) : 0);
    return build(erased(x[0].shape, axis), [&](const Sizes& i) { return x[0].at(inserted(i, axis, at)); });
  };
  add(
      t, "select", [](X x, P p) { return x[0].select(p[0], p[1]); }, selected)
      .sample({in({2, 3, 4})}, {1, 2})
      .sample({in({4})}, {-1, -4})
      .sample({in({0, 3})}, {1, 0})
      .refuses<IndexError>({in({2, 3})}, {1, 3}, {"3"})
      .refuses<IndexError>({in({2, 3})}, {0, -3}, {"-3"});

  // The params are start, stop and step, then the first position and the count that NumPy gives for them.
  add(
      t, "slice", [](X x, P p) -> Tensor { return x[0][{_, slice(p[0], p[1], p[2])}]; },
      [](A x, P p) { return stepped(x[0], 1, p[3], p[2], p[4]); })
      .covers({"slice", "unslice"})
      .sample({in({2, 7})}, {1, 6, 2, 1, 3})
      .sample({in({2, 7})}, {-2, -99, -3, 5, 2})
      .sample({in({2, 7, 2})}, {99, 1, -1, 6, 5})
      .sample({in({2, 7})}, {5, 2, 1, 0, 0})
      .sample({in({2, 0})}, {0, 9, 2, 0, 0})
      .refuses<ValueError>({in({2, 7})}, {0, 7, 0}, {"step"});
}

void add_joining(Table& t) {
  add(
      t, "cat", [](X x, P p) { return cat(x, p[0]); }, [](A x, P p) { return joined(x, axis_of(x[0], p[0])); })
      .sample({in({2, 3}), in({1, 3})}, {0})
      .sample({in({2, 1, 2}), in({2, 3, 2}).constant(), in({2, 2, 2})}, {-2})
      .sample({in({3, 7}), in({3, 0}), in({3, 17})}, {1})
      .sample({in({4})}, {0})
      .sample({in({0, 2}), in({0, 3})}, {1})
      .sample({in({263, 200}), in({263, 71})}, {1})
      .refuses<ShapeError>({in({2, 3}), in({2, 4})}, {0}, {"cat", "[2, 3]", "[2, 4]"})
      .refuses<ShapeError>({in({2, 3}), in({3})}, {0}, {"cat", "[2, 3]", "[3]"})
      .refuses<ShapeError>({in({}), in({})}, {0}, {"cat"});

  const auto stacked = [](Arrays parts, P p) {
    const std::int64_t axis = p[0] < 0 ? p[0] + parts[0].rank() + 1 : p[0];
    for (Array& part : parts) part.shape = inserted(part.shape, axis, 1);
    return joined(parts, axis);
  };
  add(
      t, "stack", [](X x, P p) { return stack(x, p[0]); }, stacked)
      .sample({in({2, 3}), in({2, 3})}, {1})
      .sample({in({}), in({}), in({})}, {0})
      .sample({in({5}), in({5})}, {-1})
      .sample({in({0}), in({0})}, {0})
      .sample(std::vector<Arg>(35, in({2})), {0})
      .refuses<ShapeError>({in({2}), in({3})}, {0}, {"stack", "[2]", "[3]"});
}

Arg position(const Sizes& shape, double value) { return exactly(shape, {value}).as(always<int64>); }

void add_gathering(Table& t) {
  const auto slices = [](A x, P p) {
    const std::int64_t axis = axis_of(x[0], p[0]);
    return build(replaced(x[0].shape, axis, x[1].size(0)), [&](const Sizes& i) {
      return x[0].at(replaced(i, axis, wrapped(x[1].values[i[axis]], x[0].size(axis))));
    });
  };
  add(
      t, "index_select", [](X x, P p) { return index_select(x[0], p[0], x[1]); }, slices)
      .covers({"index_select", "take", "put"})
      .sample({in({3, 4}), positions({5}, -3, 3)}, {0})
      .sample({in({2, 3, 2}), positions({4}, 0, 3).as(always<int32>)}, {1})
      .sample({in({9, 33}), positions({40}, 0, 33)}, {-1})
      .sample({in({3, 4}), positions({0}, 0, 3)}, {0})
      .sample({in({263, 271}), positions({300}, 0, 263)}, {0})
      .sample({in({263, 271}), positions({300}, -271, 271)}, {1})
      .sample({in({3, 9, 301}), positions({80}, 0, 9)}, {1})
      .refuses<IndexError>({in({3, 4}), position({1}, 7)}, {1}, {"7"})
      .refuses<IndexError>({in({3, 4}), position({1}, -4)}, {0}, {"-4"})
      .refuses<IndexError>({in({0, 4}), position({1}, 0)}, {0}, {"0"})
      .refuses<IndexError>({in({263, 271}), positions({999}, 0, 290)}, {0}, {"263"})
      .refuses<ShapeError>({in({3, 4}), positions({2, 2}, 0, 3)}, {0}, {"index_select", "[2, 2]"})
      .refuses<DTypeError>({in({3, 4}), in({2}).over(0, 2, 1)}, {0}, {"float32"});

  const auto gathered = [](A x, P p) {
    const std::int64_t axis = axis_of(x[0], p[0]);
    return build(x[1].shape,
                 [&](const Sizes& i) { return x[0].at(replaced(i, axis, wrapped(x[1].at(i), x[0].size(axis)))); });
  };
  add(
      t, "gather", [](X x, P p) { return gather(x[0], p[0], x[1]); }, gathered)
      .sample({in({3, 4}), positions({3, 6}, -4, 4)}, {1})
      .sample({in({3, 4}), positions({5, 2}, 0, 3)}, {0})
      .sample({in({2, 3, 4}), positions({2, 2, 4}, 0, 3)}, {-2})
      .sample({in({3, 4}), positions({3, 0}, 0, 4)}, {1})
      .sample({in({263, 271}), positions({263, 200}, 0, 271)}, {1})
      .refuses<IndexError>({in({263, 271}), positions({263, 200}, -272, -271)}, {1}, {"-272", "271"})
      .refuses<IndexError>({in({1, 4}), position({1, 1}, 4)}, {1}, {"4"})
      .refuses<ShapeError>({in({3, 4}), positions({3}, 0, 3)}, {0}, {"gather", "[3, 4]", "[3]"})
      .refuses<ShapeError>({in({3, 4}), positions({4, 4}, 0, 3)}, {1}, {"gather", "[3, 4]", "[4, 4]"});

  const auto coordinates = [](A x, P) {
    Array result = {{0, x[0].rank()}, {}};
    each_index(x[0].shape, [&](const Sizes& index) {
      if (x[0].at(index) == 0) return;
      ++result.shape[0];
      for (const std::int64_t i : index) result.values.push_back(static_cast<double>(i));
    });
    return result;
  };
  Row& row = add(t, "nonzero", [](X x, P) { return nonzero(x[0]); }, coordinates);
  for (const Sizes& shape : {Sizes{3, 4}, {}, {33}, {2, 0}, {2, 3, 5}, {263, 271}}) row.sample({in(shape).tied()});
  row.sample({in({5, 1, 49})});  // 49 times its rounded inverse is less than 1
  row.gives(always<int64>).shaped_by_values().extreme({exactly({4}, {kNaN, -0.0, kInf, 6e-8})});
}

// The inputs are x, the values, and then the positions.
Array put(A x, bool accumulate) {
  Array result = x[0];
  const Arrays indices(x.begin() + 2, x.end());
  Sizes picks;
  for (const Array& index : indices) picks = broadcast_sizes(picks, index.shape);
  Sizes shape = picks;
  shape.insert(shape.end(), x[0].shape.begin() + std::ssize(indices), x[0].shape.end());
  each_index(shape, [&](const Sizes& i) {
    const Sizes pick(i.begin(), i.begin() + std::ssize(picks));
    Sizes target;
    for (const Array& index : indices) target.push_back(wrapped(index.at(pick), x[0].shape[target.size()]));
    target.insert(target.end(), i.begin() + std::ssize(picks), i.end());
    double& cell = result.values[result.position(target)];
    cell = x[1].at(i) + (accumulate ? cell : 0);
  });
  return result;
}

void add_index_put(Table& table, const std::string& name, bool accumulate) {
  const auto function = [=](X x, P) { return index_put(x[0], {x.begin() + 2, x.end()}, x[1], accumulate); };
  table.add(name, function, [=](A x, P) { return put(x, accumulate); })
      .within(accumulate ? Accuracy{} : kExact)
      .sample({in({4, 3}), in({2, 3}), exactly({2}, {3, -4}).as(always<int64>)})
      .sample({in({3, 2}), in({6, 2}), positions({6}, -3, 3)})
      .sample({in({3, 4, 2}), in({2}), positions({2, 1}, 0, 3), positions({3}, 0, 4)})
      .sample({in({5}), in({}), positions({2, 2}, 0, 5)})
      .sample({in({3, 2}), in({0, 2}), positions({0}, 0, 3)})
      .sample({in({163, 171}), in({300, 171}), positions({300}, 0, 163)})
      .refuses<IndexError>({in({3}), in({1}), position({1}, 3)}, {}, {"3"})
      .refuses<ShapeError>({in({3, 2}), in({3}), positions({2}, 0, 3)}, {}, {"[3]"})
      .refuses<IndexError>({in({3}), in({}), positions({2}, 0, 3), positions({2}, 0, 3)}, {}, {"[3]"});
}

void add_assignment(Table& table) {
  const auto assign = [](X x, P) {
    x[0][x[2]] = x[1];
    return x[0];
  };
  add(table, "index_put in place", assign, [](A x, P) { return put(x, false); })
      .without_gradient()
      .sample({in({5, 3}).written(), in({4, 3}), positions({4}, -5, 5)})
      .sample({in({5, 3}).written(), in({3}), positions({0}, 0, 5)})
      .refuses<IndexError>({in({3}), in({2}), exactly({2}, {0, 3}).as(always<int64>)}, {}, {"3"});

  // Writing into a view of a recorded tensor.
  const auto overwrite = [](X x, P) {
    Tensor result = x[0].clone();
    result[{slice(1, _), slice(_, _, -2)}] = x[1];
    return result;
  };
  const auto overwritten = [](A x, P) {
    return build(x[0].shape, [&](const Sizes& i) {
      const std::int64_t from_end = x[0].size(1) - 1 - i[1];
      return i[0] >= 1 && from_end % 2 == 0 ? x[1].at({i[0] - 1, from_end / 2}) : x[0].at(i);
    });
  };
  add(table, "slice assignment", overwrite, overwritten)
      .covers({"strided_write", "strided_view"})
      .sample({in({3, 5}), in({2, 3})})
      .sample({in({3, 4}), in({2})})
      .sample({in({1, 4}), in({0, 2})})
      .refuses<ShapeError>({in({3, 5}), in({2, 2})}, {}, {"[2, 3]", "[2, 2]"});
}

}  // namespace

void add_shaping_rows(Table& table) {
  add_copies(table);
  add_reshaping(table);
  add_views(table);
  add_joining(table);
  add_gathering(table);
  add_index_put(table, "index_put", false);
  add_index_put(table, "index_put accumulating", true);
  add_assignment(table);
}

}  // namespace reel::test
