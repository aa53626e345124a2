// Ops that make, move and pick elements.
#include <reel/io/internal/onnx/use.h>

#include <algorithm>

namespace reel::io::onnx {
namespace {

using reel::detail::existing_axis;
using reel::detail::is_negative;
using reel::detail::resized;

[[noreturn]] void cannot_tell(const char* what, Dim size) { fail<NoDataError>("cannot tell ", what, ": ", size); }

// Like `is_at_most`, if no symbol stands for 0. Where one does, the op that takes the size finds it out of range.
bool is_usually_at_most(Dim a, Dim b) { return is_at_most(a, b) || is_negative(a - b - 1); }

Shape sizes_from(const Use& u, int input) {
  const Shape shape = u.dims(input);
  if (std::ranges::any_of(shape, is_negative)) fail<ShapeError>("the sizes ", shape, " must not be negative");
  return shape;
}

Tensor constant(const Use& u) {
  if (u.has("value_float")) return tensor(u.get<float>("value_float"));
  if (u.has("value_floats")) return tensor(u.get<std::vector<float>>("value_floats"));
  if (u.has("value_int")) return tensor(u.get<std::int64_t>("value_int"));
  return u.has("value_ints") ? tensor(u.get<Integers>("value_ints")) : u.get<Tensor>("value");
}

Tensor filled(const Use& u) {
  if (!u.has("value")) return zeros(sizes_from(u, 0), u.options(float32));
  return u.get<Tensor>("value").to(u.options().device).reshape({}).expand(sizes_from(u, 0));
}

Tensor range(const Use& u) {
  const DType dtype = u[0].dtype();
  if (is_floating(dtype))
    return arange(u.number(0), u.number(1), u.number(2), u.options(reel::detail::widened(dtype))).to(dtype);
  const Dim start = u.dim(0);
  const Dim stop = u.dim(1);
  const std::int64_t step = u.dim(2);
  const Dim distance = step > 0 ? stop - start : start - stop;
  if (distance.is_symbolic() && !is_usually_at_most(0, distance)) cannot_tell("whether the range is empty", distance);
  return arange(start, stop, step, u.options(dtype));
}

// These two give codes of dims on the CPU, of which the evaluator makes a value.
Tensor sizes_of(const Use& u) {
  const Shape shape = u[0].shape();
  const auto bound = [&](std::int64_t axis) {
    return static_cast<int>(std::clamp<std::int64_t>(axis < 0 ? axis + shape.size() : axis, 0, shape.size()));
  };
  const Shape part = part_of(shape, bound(u.integer("start", 0)), bound(u.integer("end", shape.size())));
  return codes_of({part.begin(), part.end()});
}

Tensor count_of(const Use& u) { return codes_of({numel(u[0].shape())}).reshape({}); }

Tensor reshaped(const Use& u) {
  Shape shape = u.dims(1);
  for (int axis = 0; axis < shape.size() && !u.flag("allowzero"); ++axis) {
    if (shape[axis] == 0) shape[axis] = u[0].shape()[axis];
  }
  return u[0].reshape(shape);
}

Tensor flattened(const Use& u) {
  const Shape shape = u[0].shape();
  const int axis = u.integer("axis", 1) == shape.size() ? shape.size() : u.axis(1);
  return u[0].reshape({numel(part_of(shape, 0, axis)), numel(part_of(shape, axis, shape.size()))});
}

Tensor squeezed(const Use& u) {
  const Tensor x = u[0];
  const Ints axes = u.dims(1, "axes");
  for (const Dim size : x.shape()) {
    if (axes.empty() && size.is_symbolic()) cannot_tell("whether this size is 1", size);
  }
  for (const std::int64_t axis : axes) {
    if (x.shape()[axis] != 1) fail<ShapeError>("axis ", axis, " of ", x.shape(), " does not have size 1");
  }
  return x.squeeze(axes);
}

Tensor unsqueezed(const Use& u) {
  const Ints axes = u.dims(1, "axes");
  Ints is_new;
  for (int axis = 0; axis < u[0].ndim() + axes.size(); ++axis) is_new.push_back(0);
  for (const std::int64_t axis : axes) {
    if (is_new[axis]++ != 0) fail<ShapeError>("an axis is given twice in ", axes);
  }
  Shape shape;
  int next = 0;
  for (const std::int64_t added : is_new) shape.push_back(added != 0 ? Dim(1) : u[0].shape()[next++]);
  return u[0].reshape(shape);
}

Tensor transposed(const Use& u) {
  if (u.has("perm")) return u[0].permute(u.get<Integers>("perm"));
  Ints axes;
  for (int axis = u[0].ndim() - 1; axis >= 0; --axis) axes.push_back(axis);
  return u[0].permute(axes);
}

Tensor tiled(const Use& u) {
  const Shape repeats = sizes_from(u, 1);
  if (repeats.size() != u[0].ndim()) fail<ShapeError>("the repeats ", repeats, " do not match ", u[0].shape());
  return tile(u[0], repeats);
}

Tensors pieces(const Use& u) {
  const int axis = u.axis(0);
  const Dim whole = u[0].shape()[axis];
  const int count = u.output_count();
  std::vector<Dim> sizes = u.dims(1, "split");
  if (sizes.empty()) {
    const Dim size = whole / count * count == whole ? whole / count : Dim(std::int64_t{whole} / count + 1);
    sizes.assign(count, size);
    if (u.has("num_outputs")) sizes.back() = whole - size * (count - 1);
  }
  Tensors parts;
  Dim start = 0;
  for (const Dim size : sizes) {
    parts.push_back(u[0].narrow(axis, start, size));
    start = start + size;
  }
  if (start != whole || std::ssize(parts) != count || u.integer("num_outputs", count) != count)
    fail<ShapeError>("axis ", axis, " of ", u[0].shape(), " does not split into ", count, " pieces as asked");
  return parts;
}

// A start or an end of a slice, counted from the front and held from `low` to `high`.
Dim slice_bound(Dim bound, Dim size, Dim low, Dim high) {
  if (!bound.is_symbolic() && size.is_symbolic() && std::abs(bound.code()) >= INT32_MAX) return bound < 0 ? low : high;
  if (is_at_most(bound, -1)) {  // not -n, which counts from the front when n is 0
    bound = bound + size;
  } else if (bound.is_symbolic() && !is_usually_at_most(0, bound)) {
    cannot_tell("the sign of this bound", bound);
  }
  if (is_at_most(high, bound)) return high;
  if (is_at_most(bound, low)) return low;
  // A table that is cut to the length of an input is taken to be long enough.
  if (is_usually_at_most(low, bound) && (!size.is_symbolic() || is_usually_at_most(bound, high))) return bound;
  cannot_tell("whether this bound is in range", bound);
}

Tensor slice_along(const Tensor& x, int axis, Dim start, Dim end, std::int64_t step) {
  if (step == 0) fail<ValueError>("a step is 0");
  const Dim size = x.shape()[axis];
  const Dim last = step > 0 ? size : size - 1;
  const Dim first = slice_bound(start, size, 0, last);
  const Dim stop = slice_bound(end, size, step > 0 ? 0 : -1, last);
  const Dim distance = step > 0 ? stop - first : first - stop;
  if (size == 0 || is_at_most(distance, 0)) return x.narrow(axis, 0, 0);
  if (!is_usually_at_most(0, distance)) cannot_tell("whether the slice is empty", distance);
  const std::int64_t stride = std::abs(step);
  const Dim count = distance / stride * stride == distance ? distance / stride : (distance - 1) / stride + 1;
  return reel::apply(reel::detail::op<"slice">(), {x}, {axis, first, count, count == 1 ? 1 : step});
}

Tensor sliced(const Use& u) {
  const Shape starts = u.dims(1, "starts");
  const Shape ends = u.dims(2, "ends");
  const Ints axes = u.dims(3, "axes");
  const Ints steps = u.dims(4);
  const auto fits = [&](const Ints& list) { return list.empty() || list.size() == starts.size(); };
  if (ends.size() != starts.size() || !fits(axes) || !fits(steps))
    fail<ShapeError>("the starts ", starts, ", ends ", ends, ", axes ", axes, " and steps ", steps, " do not match");
  Tensor x = u[0];
  for (int i = 0; i < starts.size(); ++i) {
    const int axis = existing_axis("Slice", axes.empty() ? i : axes[i], x);
    x = slice_along(x, axis, starts[i], ends[i], steps.empty() ? 1 : steps[i]);
  }
  return x;
}

Tensor pad_along(const Use& u, Tensor x, int axis, Dim before, Dim after) {
  const auto cropped = [](Dim& width) {
    if (is_at_most(0, width)) return Dim(0);
    if (!is_at_most(width, 0)) cannot_tell("whether this width pads or crops", width);
    return 0 - std::exchange(width, 0);
  };
  const Dim start = cropped(before);
  const Dim size = x.shape()[axis] - start - cropped(after);
  if (size != x.shape()[axis]) x = x.narrow(axis, start, size);
  if (before == 0 && after == 0) return x;

  const std::string mode = u.text("mode", "constant");
  if (mode == "constant") {
    const Tensor value = u[2].defined() ? u[2].reshape({}) : full({}, u.real("value", 0), u.options(x.dtype()));
    const auto border = [&](Dim width) { return value.expand(resized(x.shape(), axis, width)); };
    return cat({border(before), x, border(after)}, axis);
  }
  const Tensor places = arange(before + size + after, u.options()) - before;
  if (mode == "edge" || size == 1) return index_select(x, axis, minimum(maximum(places, 0), size - 1));
  if (mode == "wrap") return index_select(x, axis, remainder(places, size));
  const Dim period = 2 * size - 2;
  const Tensor phase = remainder(places, period);
  return index_select(x, axis, minimum(phase, Scalar(period) - phase));
}

Tensor bordered(const Use& u) {
  const std::vector<Dim> widths = u.dims(1, "pads");
  Tensor x = u[0];
  Ints axes = u.dims(3);
  for (int axis = 0; axis < x.ndim() && !u[3].defined(); ++axis) axes.push_back(axis);
  if (std::ssize(widths) != 2 * axes.size())
    fail<ShapeError>("the axes ", axes, " need two pads each, but there are ", widths.size());
  for (int i = 0; i < axes.size(); ++i)
    x = pad_along(u, x, existing_axis("Pad", axes[i], x), widths[i], widths[axes.size() + i]);
  return x;
}

Tensor triangle(const Use& u) {
  const Tensor x = u[0];
  const Tensor diagonals = arange(x.shape()[-1], u.options()) - arange(x.shape()[-2], u.options()).unsqueeze(1);
  const Tensor offset = u[1].defined() ? u[1].reshape({}) : zeros({}, u.options());
  return masked_fill(x, u.flag("upper", true) ? diagonals < offset : diagonals > offset, 0);
}

Tensor gathered(const Use& u) {
  const int axis = u.axis(0);
  return index_select(u[0], axis, u[1].flatten()).reshape(spliced(u[0].shape(), axis, u[1].shape()));
}

// Sorts the updates by place, and combines each with those before it in strides that double. The last one for a place
// then stands for all of them, and is the one that `scatter` keeps.
Tensor scatter_combined(const Use& u, int axis, Tensor (*combine)(const Tensor&, const Tensor&)) {
  const auto [places, order] = sort(where(u[1] < 0, u[1] + u[0].shape()[axis], u[1]), axis);
  Tensor updates = gather(u[2], axis, order);
  const std::int64_t count = places.size(axis);
  for (std::int64_t stride = 1; stride < count; stride += std::min(stride, count - stride)) {
    const auto early = [&](const Tensor& x) { return x.narrow(axis, 0, count - stride); };
    const auto late = [&](const Tensor& x) { return x.narrow(axis, stride, count - stride); };
    const Tensor joined = where(early(places) == late(places), combine(early(updates), late(updates)), late(updates));
    updates = cat({updates.narrow(axis, 0, stride), joined}, axis);
  }
  const Tensor given = gather(u[1], axis, order);  // so that one which is out of range is still refused
  return scatter(u[0], axis, given, combine(gather(u[0], axis, given), updates));
}

Tensor scattered(const Use& u) {
  const int axis = u.axis(0);
  const std::string reduction = u.text("reduction", "none");
  reel::detail::expect_shape("ScatterElements", "the updates", u[2], u[1].shape());
  if (reduction == "none") return scatter(u[0], axis, u[1], u[2]);
  if (reduction == "add") return scatter_add(u[0], axis, u[1], u[2]);
  if (reduction == "mul") return scatter_combined(u, axis, reel::operator*);
  return reduction == "max" ? scatter_combined(u, axis, maximum) : scatter_combined(u, axis, minimum);
}

}  // namespace

std::vector<Rule> shaping_rules() {
  using U = const Use&;
  return {
      {"Concat", 4, 1, kAnyNumber, "axis", +[](U u) { return cat(u.inputs(), u.get<std::int64_t>("axis")); }},
      {"Constant", 1, 0, 0, "value value_float value_floats value_int value_ints", constant},
      {"ConstantOfShape", 9, 1, 1, "value", filled},
      {"Expand", 8, 2, 2, "", +[](U u) { return u[0].expand(broadcast_shapes(u[0].shape(), sizes_from(u, 1))); }},
      {"Flatten", 1, 1, 1, "axis", flattened},
      {"Gather", 1, 2, 2, "axis", gathered},
      {"GatherElements", 11, 2, 2, "axis", +[](U u) { return gather(u[0], u.axis(0), u[1]); }},
      {"Identity", 1, 1, 1, "", +[](U u) { return u[0]; }},
      {"Pad", 2, 1, 4, "pads value mode=constant|reflect|edge|wrap", bordered},
      {"Range", 11, 3, 3, "stash_type=1", range},
      {"Reshape", 5, 2, 2, "allowzero", reshaped},
      {"ScatterElements", 11, 3, 3, "axis reduction=none|add|mul|max|min", scattered},
      {"Shape", 1, 1, 1, "start end", sizes_of},
      {"Size", 1, 1, 1, "", count_of},
      {"Slice", 1, 1, 5, "starts ends axes", sliced},
      {"Split", 2, 1, 2, "axis split num_outputs", {pieces, kAnyNumber}},
      {"Squeeze", 1, 1, 2, "axes", squeezed},
      {"Tile", 6, 2, 2, "", tiled},
      {"Transpose", 1, 1, 1, "perm", transposed},
      {"Trilu", 14, 1, 2, "upper", triangle},
      {"Unsqueeze", 1, 1, 2, "axes", unsqueezed},
  };
}

}  // namespace reel::io::onnx
