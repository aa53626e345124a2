// Ops that share their input's memory, and the two that scatter their gradients.
#include <reel/core/internal/axes.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/geometry.h>

#include <algorithm>

namespace reel {

using detail::axis_of;
using detail::op;

namespace {

void check_sizes(const Call& call) {
  for (const Dim size : call.attrs[0].shape()) {
    if (!size.is_symbolic() && size < 0) {
      fail<ShapeError>(call.op.name, ": cannot make ", call.input(0).shape(), " into ", call.attrs[0].shape(),
                       ", which has a negative size");
    }
  }
}

void infer_reshape(const Call& call, Outputs& out) {
  check_sizes(call);
  const Tensor& x = call.input(0);
  out.add(call.attrs[0].shape(), x.dtype());
  const std::int64_t count = out[0].impl().numel;
  if (count != x.impl().numel || (count < 0 && numel(out[0].shape()) != numel(x.shape()))) {
    fail<ShapeError>("reshape: cannot make ", x.shape(), " into ", out[0].shape(), "\n  it has ", numel(x.shape()),
                     " elements, not ", numel(out[0].shape()));
  }
}

void view_reshape(const Call& call, const Shape& shape, ViewGeometry view) {
  if (!detail::reshaped_strides(call.input(0).impl(), shape, view.strides)) {
    fail<ShapeError>("reshape: the strides ", call.input(0).strides(), " allow no view of shape ", shape);
  }
}

void infer_permute(const Call& call, Outputs& out) {
  const Tensor& x = call.input(0);
  const Strides& axes = call.attrs[0].ints();
  Shape shape;
  std::uint64_t seen = 0;
  for (const std::int64_t axis : axes) {
    seen |= std::uint64_t{1} << axis_of("permute", axis, x.shape());
    shape.push_back(x.shape()[axis]);
  }
  if (axes.size() != x.ndim() || seen + 1 != std::uint64_t{1} << x.ndim()) {
    fail<ShapeError>("permute: ", axes, " must name each axis of ", x.shape(), " once");
  }
  out.add(shape, x.dtype());
}

void view_permute(const Call& call, const Shape& /*shape*/, ViewGeometry view) {
  std::int64_t* stride = view.strides.begin();
  for (const std::int64_t axis : call.attrs[0].ints()) *stride++ = call.input(0).strides()[axis];
}

void infer_expand(const Call& call, Outputs& out) {
  check_sizes(call);
  const Shape& from = call.input(0).shape();
  const Shape& to = call.attrs[0].shape();
  for (int axis = -1; axis >= -from.size(); --axis) {
    if (from.size() > to.size() || (from[axis] != to[axis] && from[axis] != 1)) {
      fail<ShapeError>("expand: cannot make ", from, " into ", to,
                       "\n  only axes of size 1 can grow, and new axes go in front");
    }
  }
  out.add(to, call.input(0).dtype());
}

void view_expand(const Call& call, const Shape& shape, ViewGeometry view) {
  const Tensor& x = call.input(0);
  view.strides.clear();
  for (int axis = -shape.size(); axis < 0; ++axis) {
    view.strides.push_back(axis >= -x.ndim() && x.shape()[axis] == shape[axis] ? x.strides()[axis] : 0);
  }
}

// The attributes of slice and unslice begin with axis, start, count and step.
Shape sliced_shape(const Call& call, const Shape& whole) {
  const std::int64_t axis = call.attrs[0].integer();
  const Dim start = call.attrs[1].dim();
  const Dim count = call.attrs[2].dim();
  const Dim last = start + (count - 1) * call.attrs[3].integer();
  const Dim size = whole[axis];
  if (count != 0 && !start.is_symbolic() && !last.is_symbolic() && !size.is_symbolic() &&
      (count < 0 || std::min(start.code(), last.code()) < 0 || std::max(start.code(), last.code()) >= size)) {
    fail<IndexError>("slice: ", count, " elements from position ", start, " are out of range for axis ", axis, " of ",
                     whole);
  }
  Shape shape = whole;
  shape[axis] = count;
  return shape;
}

void view_slice(const Call& call, const Shape& /*shape*/, ViewGeometry view) {
  std::int64_t& stride = view.strides[call.attrs[0].integer()];
  if (call.attrs[2].integer() > 0) view.offset += call.attrs[1].integer() * stride;
  if (call.attrs[2].integer() > 1) stride *= call.attrs[3].integer();  // otherwise nothing has bounded the step
}

Tensor slice_of(const Tensor& x, Attrs attrs) {
  return apply(op<"slice">(), {x}, {attrs[0], attrs[1], attrs[2], attrs[3]});
}

void slice_gradient(Backward& b) {
  const Attrs attrs = b.attrs();
  b.set(0, apply(op<"unslice">(), {b.grad()}, {attrs[0], attrs[1], attrs[2], attrs[3], b.input_shape(0)}));
}

void infer_unslice(const Call& call, Outputs& out) {
  detail::expect_shape("unslice", "the input", call.input(0), sliced_shape(call, call.attrs[4].shape()));
  out.add(call.attrs[4].shape(), call.input(0).dtype());
}

Outputs decompose_unslice(const Call& call) {
  const Tensor& part = call.input(0);
  Tensor whole = zeros(call.attrs[4].shape(), {.dtype = part.dtype(), .device = part.device()});
  slice_of(whole, call.attrs).copy_(part);
  return whole;
}

// strided_view and strided_write address the elements of a vector by strides and an offset of their own.
void check_region(const Call& call, const Shape& shape, const Strides& strides, std::int64_t offset) {
  const char* who = call.op.name.c_str();
  const Tensor& flat = call.input(0);
  detail::expect_rank(who, "the input", flat, 1, "a vector");
  if (strides.size() != shape.size())
    fail<ShapeError>(who, ": the strides ", strides, " do not match the shape ", shape);
  if (numel(shape) == 0) return;
  const auto [lowest, highest] = detail::reach(shape, strides);
  if (offset < -lowest || offset >= flat.numel() - highest) {
    fail<IndexError>(who, ": shape ", shape, " with strides ", strides, " from ", offset, " reaches outside ",
                     flat.shape());
  }
}

void infer_strided_view(const Call& call, Outputs& out) {
  out.add(call.attrs[0].shape(), call.input(0).dtype());
  check_region(call, call.attrs[0].shape(), call.attrs[1].ints(), call.attrs[2].integer());
}

// The shape rule has bounded only the strides that lead to an element.
void view_strided(const Call& call, const Shape& shape, ViewGeometry view) {
  const std::int64_t spacing = numel(shape) == 0 ? 0 : view.strides[0];
  view.strides = call.attrs[1].ints();
  for (int axis = 0; axis < shape.size(); ++axis)
    view.strides[axis] = (shape[axis] == 1 ? 1 : view.strides[axis]) * spacing;
  view.offset += call.attrs[2].integer() * spacing;
}

void strided_view_gradient(Backward& b) {
  const Strides& strides = b.attrs()[1].ints();
  Shape distinct = b.grad().shape();  // views overlap only by expanding
  for (int axis = 0; axis < strides.size(); ++axis) {
    if (strides[axis] == 0 && distinct[axis] != 0) distinct[axis] = 1;
  }
  const Tensor flat = zeros(b.input_shape(0), {.dtype = b.grad().dtype(), .device = b.grad().device()});
  b.set(0, apply(op<"strided_write">(), {flat, sum_to(b.grad(), distinct)}, {strides, b.attrs()[2]}));
}

void infer_strided_write(const Call& call, Outputs& out) {
  check_region(call, call.input(1).shape(), call.attrs[0].ints(), call.attrs[1].integer());
  detail::expect_same_dtype("strided_write", call.input(0), call.input(1));
  out.add(call.input(0).shape(), call.input(0).dtype());
}

Tensor region_of(const Tensor& flat, const Shape& shape, Attrs attrs) {
  return apply(op<"strided_view">(), {flat}, {shape, attrs[0], attrs[1]});
}

void strided_write_gradient(Backward& b) {
  const Tensor region = region_of(b.grad(), b.input_shape(1), b.attrs());
  if (b.needs(0)) b.set(0, apply(op<"strided_write">(), {b.grad(), zeros_like(region)}, b.attrs()));
  if (b.needs(1)) b.set(1, region.clone());  // a view would keep the whole gradient alive
}

Outputs decompose_strided_write(const Call& call) {
  Tensor flat = call.input(0).clone();
  region_of(flat, call.input(1).shape(), call.attrs).copy_(call.input(1));
  return flat;
}

}  // namespace

std::vector<Op> detail::view_ops() {
  const AttrSpec shape{"shape", kShape};
  const AttrSpec axis{"axis", kInteger};
  const AttrSpec start{"start", kInteger};
  const AttrSpec count{"count", kInteger};
  const AttrSpec step{"step", kInteger};
  const AttrSpec strides{"strides", kInts};
  const AttrSpec offset{"offset", kInteger};
  return {
      {.name = "detach",
       .inputs = 1,
       .infer = [](const Call& call, Outputs& out) { out.add_like(call.input(0), call.input(0).dtype()); },
       .view = [](const Call& /*call*/, const Shape& /*shape*/, ViewGeometry /*view*/) {},
       .constant_outputs = bit(0)},
      {.name = "reshape",
       .inputs = 1,
       .attrs = {shape},
       .infer = infer_reshape,
       .view = view_reshape,
       .gradient = [](Backward& b) { b.set(0, b.grad().reshape(b.input_shape(0))); }},
      {.name = "permute",
       .inputs = 1,
       .attrs = {{"axes", kInts}},
       .infer = infer_permute,
       .view = view_permute,
       .gradient = [](Backward& b) { b.set(0, b.grad().permute(inverse_permutation(b.attrs()[0].ints()))); }},
      {.name = "expand",
       .inputs = 1,
       .attrs = {shape},
       .infer = infer_expand,
       .view = view_expand,
       .gradient = [](Backward& b) { b.set(0, sum_to(b.grad(), b.input_shape(0))); }},
      {.name = "slice",
       .inputs = 1,
       .attrs = {axis, start, count, step},
       .infer = [](const Call& call,
                   Outputs& out) { out.add(sliced_shape(call, call.input(0).shape()), call.input(0).dtype()); },
       .view = view_slice,
       .gradient = slice_gradient},
      {.name = "unslice",
       .inputs = 1,
       .attrs = {axis, start, count, step, shape},
       .infer = infer_unslice,
       .gradient = [](Backward& b) { b.set(0, slice_of(b.grad(), b.attrs())); },
       .decompose = decompose_unslice},
      {.name = "strided_view",
       .inputs = 1,
       .attrs = {shape, strides, offset},
       .infer = infer_strided_view,
       .view = view_strided,
       .gradient = strided_view_gradient},
      {.name = "strided_write",
       .inputs = 2,
       .attrs = {strides, offset},
       .infer = infer_strided_write,
       .updates_first = true,
       .gradient = strided_write_gradient,
       .decompose = decompose_strided_write},
  };
}

Tensor Tensor::detach() const { return apply(op<"detach">(), {*this}); }

Tensor Tensor::reshape(const Shape& wanted) const {
  Shape resolved = wanted;
  if (Dim* unknown = std::ranges::find(resolved, Dim(-1)); unknown != resolved.end()) {
    *unknown = 1;
    // A batch with no rows keeps what each row would hold.
    const bool is_empty_batch = ndim() > 0 && shape()[0].code() == Dim(0).code() && wanted[0].code() == Dim(0).code();
    Shape own = is_empty_batch ? shape() : Shape();
    if (is_empty_batch) own[0] = resolved[0] = 1;
    const Dim known = reel::numel(resolved);
    const Dim total = reel::numel(is_empty_batch ? own : shape());
    const auto is_bad = [](Dim size) { return !size.is_symbolic() && size <= 0; };
    if (std::ranges::any_of(resolved, is_bad) || total / known * known != total) {
      fail<ShapeError>("reshape: cannot make ", shape(), " into ", wanted,
                       "\n  one size may be -1, if the others divide the ", total, " elements");
    }
    *unknown = total / known;
    if (is_empty_batch) resolved[0] = 0;
  }
  Strides unused;
  const bool copies = !is_contiguous() && reel::numel(resolved) == numel() &&
                      std::ranges::min(resolved, {}, &Dim::code) > 0 &&
                      !detail::reshaped_strides(impl(), resolved, unused);
  return apply(op<"reshape">(), {copies ? contiguous() : *this}, {resolved});
}

Tensor Tensor::flatten(std::int64_t first, std::int64_t last) const {
  const int from = axis_of("flatten", first, shape());
  const int to = axis_of("flatten", last, shape());
  if (from > to) fail<ShapeError>("flatten: axis ", first, " comes after axis ", last, " of ", shape());
  Shape flat = ndim() == 0 ? Shape{1} : Shape{};
  for (int axis = 0; axis < ndim(); ++axis) {
    if (axis > from && axis <= to) {
      flat[-1] = flat[-1] * shape()[axis];
    } else {
      flat.push_back(shape()[axis]);
    }
  }
  return reshape(flat);
}

Tensor Tensor::unsqueeze(std::int64_t axis) const {
  if (axis < -ndim() - 1 || axis > ndim()) {
    fail<ShapeError>("unsqueeze: axis ", axis, " is out of range for shape ", shape(), "; use ", -ndim() - 1, " to ",
                     ndim());
  }
  Shape wider = shape();
  wider.push_back(1);
  std::rotate(&wider[axis], wider.end() - 1, wider.end());
  return reshape(wider);
}

Tensor Tensor::squeeze(const Ints& axes) const {
  std::uint32_t dropped = axes.empty() ? ~0U : 0U;
  for (const std::int64_t axis : axes) dropped |= bit(axis_of("squeeze", axis, shape()));
  Shape narrower;
  for (int axis = 0; axis < ndim(); ++axis) {
    if (shape()[axis] != 1 || (dropped & bit(axis)) == 0) narrower.push_back(shape()[axis]);
  }
  return reshape(narrower);
}

Tensor Tensor::permute(const Ints& axes) const { return apply(op<"permute">(), {*this}, {axes}); }

Tensor Tensor::transpose(std::int64_t a, std::int64_t b) const {
  const int first = axis_of("transpose", a, shape());
  const int second = axis_of("transpose", b, shape());
  Ints axes;
  for (int axis = 0; axis < ndim(); ++axis) axes.push_back(axis);
  if (first != second) std::swap(axes[first], axes[second]);
  return permute(axes);
}

Tensor Tensor::expand(const Shape& wanted) const {
  Shape resolved = wanted;
  for (int axis = -1; axis >= -std::min(ndim(), wanted.size()); --axis) {
    if (wanted[axis] == -1) resolved[axis] = shape()[axis];
  }
  return apply(op<"expand">(), {*this}, {resolved});
}

Tensor Tensor::narrow(std::int64_t axis, Dim start, Dim length) const {
  const int at = axis_of("narrow", axis, shape());
  if (ndim() == 0) fail<ShapeError>("narrow: a tensor of shape [] has no axis");
  const Dim size = shape()[at];
  const Dim from = detail::is_negative(start) ? start + size : start;
  const Dim spare = size - from - length;
  const auto is_negative = [](Dim value) { return !value.is_symbolic() && value < 0; };
  if (is_negative(from) || is_negative(length) || is_negative(spare)) {
    fail<IndexError>("narrow: ", length, " elements from position ", start, " are out of range for axis ", at, " of ",
                     shape());
  }
  return apply(op<"slice">(), {*this}, {at, from, length, 1});
}

Tensor Tensor::select(std::int64_t axis, std::int64_t position) const {
  const int at = axis_of("select", axis, shape());
  if (ndim() == 0) fail<ShapeError>("select: a tensor of shape [] has no axis");
  const Dim size = shape()[at];
  if (!size.is_symbolic() && (position < -size || position >= size)) {
    fail<IndexError>("index ", position, " is out of range for axis ", at, " of ", shape(), ", which has size ", size);
  }
  return narrow(at, position, 1).squeeze(at);
}

}  // namespace reel
