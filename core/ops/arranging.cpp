#include <reel/core/ops/arranging.h>

#include <reel/core/internal/axes.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/more_ops.h>
#include <reel/core/internal/requirements.h>

#include <algorithm>
#include <cmath>

namespace reel {

using detail::axis_of;
using detail::exceeds;
using detail::existing_axis;
using detail::is_negative;
using detail::resized;
using detail::reversed;

namespace {

// Repeats each axis of `x` as a whole, or else each of its elements.
Tensor repeated(const char* who, const Tensor& x, const Shape& repeats, bool as_a_whole) {
  Shape apart;
  Shape expanded;
  Shape joined;
  const auto add_axis = [&](Dim from, Dim to) {
    if (to == 1) return;
    apart.push_back(from);
    expanded.push_back(to);
  };
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (is_negative(repeats[axis]))
      fail<ValueError>(who, ": the repeats must not be negative, but one is ", repeats[axis]);
    const Dim size = x.shape()[axis];
    if (as_a_whole) add_axis(1, repeats[axis]);
    add_axis(size, size);
    if (!as_a_whole) add_axis(1, repeats[axis]);
    joined.push_back(size * repeats[axis]);
  }
  return x.reshape(apart).expand(expanded).clone().reshape(joined);
}

Dim added(Dim width) { return is_negative(width) ? Dim(0) : width; }

Tensor cropped(const Tensor& x, int axis, Dim before, Dim after) {
  const Dim start = added(before) - before;
  return x.narrow(axis, start, x.shape()[axis] - start - (added(after) - after));
}

Tensor bordered(const Tensor& x, int axis, Dim before, Dim after, const PadOptions& options) {
  if (options.mode == PadMode::constant) return detail::padded(x, axis, before, after, options.value);
  const Dim size = x.shape()[axis];
  const auto border = [&](Dim width, bool at_end) {
    if (options.mode == PadMode::replicate && size != 0)
      return x.narrow(axis, at_end ? size - 1 : Dim(0), 1).expand(resized(x.shape(), axis, width));
    const bool reflects = options.mode == PadMode::reflect;
    if (exceeds(width + (reflects ? 1 : 0), size)) {
      fail<ShapeError>("pad: axis ", axis, " of ", x.shape(), " is too short to ", reflects ? "reflect " : "repeat ",
                       width, " of its elements");
    }
    if (reflects) return reversed(x.narrow(axis, at_end ? size - 1 - width : Dim(1), width), axis);
    return x.narrow(axis, at_end ? Dim(0) : size - width, width);
  };
  std::vector<Tensor> parts = {x};
  if (before != 0) parts.insert(parts.begin(), border(before, false));
  if (after != 0) parts.push_back(border(after, true));
  return cat(parts, axis);
}

Tensor pad_axis(const Tensor& x, int axis, Dim before, Dim after, const PadOptions& options) {
  if (is_negative(x.shape()[axis] + before + after - added(before) - added(after))) {
    fail<ShapeError>("pad: the widths ", before, " and ", after, " crop more than axis ", axis, " of ", x.shape(),
                     " has");
  }
  // As in PyTorch, only a circular border comes from what is left after cropping.
  if (options.mode == PadMode::circular)
    return bordered(cropped(x, axis, before, after), axis, added(before), added(after), options);
  const Tensor whole = bordered(x, axis, added(before), added(after), options);
  return is_negative(before) || is_negative(after) ? cropped(whole, axis, before, after) : whole;
}

// The op adds a constant border to all axes at once. Its attributes are the widths before, those after, and the value.
void infer_pad(const Call& call, Outputs& out) {
  Shape shape = call.input(0).shape();
  for (const int side : {0, 1}) {
    const Shape& widths = call.attrs[side].shape();
    if (widths.size() != shape.size() || std::ranges::any_of(widths, is_negative))
      fail<ShapeError>("pad: the op cannot add the widths ", widths, " to ", call.input(0).shape());
    for (int axis = 0; axis < shape.size(); ++axis) shape[axis] = shape[axis] + widths[axis];
  }
  out.add(shape, call.input(0).dtype());
}

void pad_gradient(Backward& b) {
  const Shape& shape = b.input_shape(0);
  Tensor inside = b.grad();
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (inside.shape()[axis] != shape[axis]) inside = inside.narrow(axis, b.attrs()[0].shape()[axis], shape[axis]);
  }
  b.set(0, inside);
}

Outputs decompose_pad(const Call& call) {
  Tensor result = call.input(0);
  for (int axis = result.ndim() - 1; axis >= 0; --axis) {
    const Dim before = call.attrs[0].shape()[axis];
    const Dim after = call.attrs[1].shape()[axis];
    if (before != 0 || after != 0) result = detail::padded(result, axis, before, after, call.attrs[2].real());
  }
  return result.is_same(call.input(0)) ? result.clone() : result;
}

// Whether the op can do it: nothing is cropped, and a double holds the value.
bool only_adds_a_constant(const Shape& widths, const PadOptions& options) {
  const Scalar value = options.value;
  return options.mode == PadMode::constant && std::ranges::none_of(widths, is_negative) && !value.is_symbolic() &&
         (is_floating(value.dtype()) || std::abs(value.real()) < 0x1p53);
}

Tensor roll_axis(const Tensor& x, int axis, std::int64_t shift) {
  const Dim size = x.shape()[axis];
  if (size == 0) return x.clone();
  const Dim moved = shift - shift / size * size;
  return cat({x.narrow(axis, size - moved, moved), x.narrow(axis, 0, size - moved)}, axis);
}

}  // namespace

std::vector<Op> detail::arranging_ops() {
  return {{.name = "pad",
           .inputs = 1,
           .attrs = {{"before", kShape}, {"after", kShape}, {"value", kReal}},
           .infer = infer_pad,
           .gradient = pad_gradient,
           .decompose = decompose_pad}};
}

Tensor flip(const Tensor& x, const Ints& axes) {
  Tensor view = x;
  std::uint32_t seen = 0;
  for (const std::int64_t axis : axes) {
    const int at = axis_of("flip", axis, x.shape());
    if ((seen & bit(at)) != 0) fail<ShapeError>("flip: axis ", axis, " of ", x.shape(), " is given twice in ", axes);
    seen |= bit(at);
    if (x.ndim() > 0) view = reversed(view, at);
  }
  return view.clone();
}

Tensor roll(const Tensor& x, const Ints& shifts, const Ints& axes) {
  if (axes.empty() && shifts.size() == 1) return roll_axis(x.flatten(), 0, shifts[0]).reshape(x.shape());
  if (shifts.empty() || shifts.size() != axes.size())
    fail<ValueError>("roll: needs a shift for each axis, but got the shifts ", shifts, " and the axes ", axes);
  Tensor result = x;
  for (int i = 0; i < axes.size(); ++i) result = roll_axis(result, existing_axis("roll", axes[i], x), shifts[i]);
  return result;
}

Tensor tile(const Tensor& x, const Shape& repeats) {
  Tensor source = x;
  while (source.ndim() < repeats.size()) source = source.unsqueeze(0);
  Shape each;
  for (int axis = -source.ndim(); axis < 0; ++axis) each.push_back(axis < -repeats.size() ? Dim(1) : repeats[axis]);
  return repeated("tile", source, each, true);
}

Tensor repeat_interleave(const Tensor& x, Dim repeats, std::optional<std::int64_t> axis) {
  const Tensor source = axis ? x : x.flatten();
  const int at = existing_axis("repeat_interleave", axis.value_or(0), source);
  Shape each;
  for (int i = 0; i < source.ndim(); ++i) each.push_back(i == at ? repeats : Dim(1));
  return repeated("repeat_interleave", source, each, false);
}

Tensor repeat_interleave(const Tensor& x, const Tensor& repeats, std::optional<std::int64_t> axis, SourceLine line) {
  const Tensor source = axis ? x : x.flatten();
  const int at = existing_axis("repeat_interleave", axis.value_or(0), source);
  const Shape slices = {source.shape()[at]};
  if (is_floating(repeats.dtype()))
    fail<DTypeError>("repeat_interleave: the repeats must be integers, but are ", repeats.dtype());
  if (repeats.ndim() > 1 || numel(repeats.shape()) != 1)
    detail::expect_shape("repeat_interleave", "the repeats", repeats, slices);
  detail::require(repeats >= 0, repeats, detail::Requirement::repeats);
  const Tensor counts = repeats.expand(slices);
  if (const auto total = sum(counts.to(float32)).item<double>(line); total > 0x1p62)  // where integers may wrap around
    fail<ShapeError>("repeat_interleave: the repeats add up to ", total, ", which is too large for a tensor");
  const Tensor places = arange(sum(counts).item<std::int64_t>(line), {.device = repeats.device()});
  return index_select(source, at, searchsorted(cumsum(counts, 0), places, true));
}

Tensor pad(const Tensor& x, const Shape& widths, const PadOptions& options) {
  if (widths.size() % 2 != 0 || widths.size() > 2 * x.ndim()) {
    fail<ShapeError>("pad: the widths ", widths, " do not fit ", x.shape(),
                     "\n  give two for the last axis, then two for the one before it, and so on");
  }
  if (options.mode == PadMode::constant) {
    detail::expect_fits("pad", options.value, x.dtype());
  } else if (options.value.real() != 0) {
    fail<ValueError>("pad: only PadMode::constant takes a value");
  }
  if (only_adds_a_constant(widths, options)) {
    Shape sides[2];
    for (int i = 2 * x.ndim() - 1; i >= 0; --i) sides[i % 2].push_back(i < widths.size() ? widths[i] : Dim(0));
    return apply(detail::op<"pad">(), {x}, {sides[0], sides[1], options.value.real()});
  }
  Tensor result = x;
  for (int i = 0; i < widths.size(); i += 2) {
    if (widths[i] != 0 || widths[i + 1] != 0)
      result = pad_axis(result, x.ndim() - 1 - i / 2, widths[i], widths[i + 1], options);
  }
  return result.is_same(x) ? x.clone() : result;
}

std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors) {
  Shape grid;
  Shape single;
  for (const Tensor& vector : vectors) {
    if (vector.ndim() != 0) detail::expect_rank("meshgrid", "each tensor", vector, 1, "a vector");
    grid.push_back(numel(vector.shape()));
    single.push_back(1);
  }
  std::vector<Tensor> result;
  result.reserve(vectors.size());
  for (int axis = 0; axis < grid.size(); ++axis)
    result.push_back(vectors[axis].reshape(resized(single, axis, grid[axis])).expand(grid));
  return result;
}

}  // namespace reel
