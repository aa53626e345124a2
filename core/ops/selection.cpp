#include <reel/core/ops/selection.h>

#include <reel/core/internal/axes.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/geometry.h>
#include <reel/core/internal/requirements.h>
#include <reel/core/internal/selection.h>

namespace reel {

using detail::existing_axis;
using detail::op;

namespace {

// What the positions, which are the inputs from `first` on, select from `whole`.
Shape selected_shape(const char* who, const Shape& whole, Inputs inputs, int first) {
  const int indexed = inputs.size() - first;
  if (indexed > whole.size()) fail<IndexError>(who, ": too many indices: ", indexed, " for a tensor of shape ", whole);
  Shape shape = inputs[first]->shape();
  for (int i = first; i < inputs.size(); ++i) {
    if (inputs[i]->dtype() != int64) fail<DTypeError>(who, ": positions must be int64, but are ", inputs[i]->dtype());
    detail::expect_shape(who, "each tensor of positions", *inputs[i], shape);
  }
  for (int axis = indexed; axis < whole.size(); ++axis) shape.push_back(whole[axis]);
  return shape;
}

void infer_take(const Call& call, Outputs& out) {
  out.add(selected_shape("take", call.input(0).shape(), call.inputs, 1), call.input(0).dtype());
}

void infer_put(const Call& call, Outputs& out) {
  const Tensor& x = call.input(0);
  const Shape selected = selected_shape("put", x.shape(), call.inputs, 2);
  detail::expect_shape("put", "the values", call.input(1), selected);
  detail::expect_same_dtype("put", x, call.input(1));
  if (call.attrs[0].flag() && is_half(x.dtype()))
    fail<DTypeError>("put: does not accumulate in ", x.dtype(), "; use index_put");
  if (x.impl().numel == 0 && numel(selected) != 0)
    fail<IndexError>("put: every index is out of range for the empty shape ", x.shape());
  out.add_like(x, x.dtype());
}

std::vector<Tensor> saved_positions(Backward& b, int first) {
  std::vector<Tensor> positions;
  for (int i = first; i < b.input_count(); ++i) positions.push_back(b.input(i));
  return positions;
}

std::vector<TensorRef> joined(std::initializer_list<TensorRef> leading, const std::vector<Tensor>& positions) {
  std::vector<TensorRef> inputs = leading;
  inputs.insert(inputs.end(), positions.begin(), positions.end());
  return inputs;
}

Tensor put(const Tensor& x, const std::vector<Tensor>& positions, const Tensor& values, bool accumulate) {
  // A half-precision sum stops growing after a few thousand terms.
  const DType dtype = accumulate ? detail::widened(x.dtype()) : x.dtype();
  return apply(op<"put">(), joined({x.to(dtype), values.to(dtype)}, positions), {accumulate}).to(x.dtype());
}

void take_gradient(Backward& b) {
  const Tensor nothing = zeros(b.input_shape(0), {.dtype = b.grad().dtype(), .device = b.grad().device()});
  b.set(0, put(nothing, saved_positions(b, 1), b.grad(), true));
}

// Which of the written values are still there, as opposed to overwritten by a later one at the same position.
Tensor survivors(const Shape& whole, const std::vector<Tensor>& positions) {
  const TensorOptions ids{.dtype = int64, .device = positions[0].device()};
  Shape indexed;
  for (std::size_t axis = 0; axis < positions.size(); ++axis) indexed.push_back(whole[static_cast<int>(axis)]);
  const Tensor writers = arange(numel(positions[0].shape()), ids).reshape(positions[0].shape());
  Tensor survived = detail::take(put(zeros(indexed, ids), positions, writers, false), positions) == writers;
  for (int axis = indexed.size(); axis < whole.size(); ++axis) survived = survived.unsqueeze(-1);
  return survived;
}

void put_gradient(Backward& b) {
  const std::vector<Tensor> positions = saved_positions(b, 2);
  const bool accumulated = b.attrs()[0].flag();
  const Tensor selected = detail::take(b.grad(), positions);
  if (b.needs(0)) b.set(0, accumulated ? b.grad() : put(b.grad(), positions, zeros_like(selected), false));
  if (b.needs(1)) b.set(1, accumulated ? selected : where(survivors(b.input_shape(0), positions), selected, 0));
}

void infer_nonzero(const Call& call, Outputs& out) {
  if (call.input(0).dtype() != bool_)
    fail<DTypeError>("nonzero: the op takes a bool tensor, but got ", call.input(0).dtype());
  out.add({call.attrs[0].dim(), call.input(0).ndim()}, int64);
}

void infer_one_hot(const Call& call, Outputs& out) {
  const Tensor& labels = call.input(0);
  const Dim classes = call.attrs[0].dim();
  if (labels.dtype() != int64) fail<DTypeError>("one_hot: the op takes int64 labels, but got ", labels.dtype());
  if (classes == 0 || detail::is_negative(classes)) fail<ValueError>("one_hot: cannot have ", classes, " classes");
  Shape shape = labels.shape();
  shape.push_back(classes);
  out.add(shape, int64);
}

Outputs decompose_one_hot(const Call& call) {
  const Tensor& labels = call.input(0);
  const Dim classes = call.attrs[0].dim();
  detail::require((labels >= 0) & (labels < classes), labels, detail::Requirement::class_in_range, classes);
  return (labels.unsqueeze(-1) == arange(classes, {.device = labels.device()})).to(int64);
}

void expect_mask(const char* who, const Tensor& mask) {
  if (mask.dtype() != bool_) fail<DTypeError>(who, ": the mask must be bool, but is ", mask.dtype());
}

// The number that `dtype` would store, of a kind that does not promote it.
Scalar as_element(const char* who, Scalar value, DType dtype) {
  detail::expect_fits(who, value, dtype);
  if (dtype == bool_) return value.real() != 0;
  return is_floating(value.dtype()) && !is_floating(dtype) ? static_cast<std::int64_t>(value.real()) : value;
}

}  // namespace

std::vector<Op> detail::selection_ops() {
  return {
      {.name = "take",
       .inputs = 2,
       .variadic = true,
       .infer = infer_take,
       .gradient = take_gradient,
       .saves_inputs = ~bit(0)},
      {.name = "put",
       .inputs = 3,
       .variadic = true,
       .attrs = {{"accumulate", kInteger}},
       .infer = infer_put,
       .updates_first = true,
       .gradient = put_gradient,
       .saves_inputs = ~(bit(0) | bit(1))},
      // The caller has counted, since a shape rule sees no values.
      {.name = "nonzero", .inputs = 1, .attrs = {{"count", kInteger}}, .infer = infer_nonzero},
      {.name = "one_hot",
       .inputs = 1,
       .attrs = {{"classes", kInteger}},
       .infer = infer_one_hot,
       .decompose = decompose_one_hot},
  };
}

std::vector<Tensor> detail::broadcast_positions(const char* who, const std::vector<Tensor>& positions, Device device) {
  Shape shape;
  for (const Tensor& at : positions) {
    if (is_floating(at.dtype()) || at.dtype() == bool_) {
      fail<DTypeError>(who, ": positions must be integers, but are ", at.dtype(), "; convert them with to(int64)");
    }
    shape = broadcast_shapes(shape, at.shape(), who);
  }
  std::vector<Tensor> result;
  for (const Tensor& at : positions) {
    const Tensor moved = at.device().is_meta() ? at.to(int64) : at.to(int64).to(device);
    result.push_back(moved.shape() == shape ? moved : moved.expand(shape));
  }
  return result;
}

Tensor detail::take(const Tensor& x, const std::vector<Tensor>& positions) {
  return reel::apply(op<"take">(), joined({x}, positions));
}

void detail::put_into(const Tensor& x, const std::vector<Tensor>& positions, const Tensor& values) {
  apply_into(x, op<"put">(), joined({x, values}, positions), {false});
}

Tensor index_add(const Tensor& x, std::int64_t axis, const Tensor& positions, const Tensor& values) {
  const int at = existing_axis("index_add", axis, x);
  detail::expect_rank("index_add", "the positions", positions, 1, "a vector");
  detail::expect_shape("index_add", "the values", values, detail::resized(x.shape(), at, positions.shape()[0]));
  detail::expect_same_dtype("index_add", x, values);
  const std::vector<Tensor> ids = detail::broadcast_positions("index_add", {positions}, x.device());
  return put(x.transpose(0, at), ids, values.transpose(0, at), true).transpose(0, at);
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, Scalar value) {
  expect_mask("masked_fill", mask);
  broadcast_shapes(x.shape(), mask.shape(), "masked_fill");
  return where(mask, as_element("masked_fill", value, x.dtype()), x);
}

Tensor masked_select(const Tensor& x, const Tensor& mask, SourceLine line) {
  expect_mask("masked_select", mask);
  const Shape shape = broadcast_shapes(x.shape(), mask.shape(), "masked_select");
  return index_select(x.expand(shape).flatten(), 0, nonzero(mask.expand(shape).flatten(), line).squeeze(1));
}

Tensor one_hot(const Tensor& labels, Dim classes) {
  if (is_floating(labels.dtype()))
    fail<DTypeError>("one_hot: labels must be integers, but are ", labels.dtype(), "; convert them with to(int64)");
  return apply(op<"one_hot">(), {labels.to(int64)}, {classes});
}

Tensor index_put(const Tensor& x, const std::vector<Tensor>& positions, const Tensor& values, bool accumulate) {
  if (positions.empty()) fail<ValueError>("index_put: needs at least one tensor of positions");
  const std::vector<Tensor> ids = detail::broadcast_positions("index_put", positions, x.device());
  const Shape selected = selected_shape("index_put", x.shape(), detail::refs(ids), 0);
  if (broadcast_shapes(values.shape(), selected, "index_put") != selected) {
    fail<ShapeError>("index_put: cannot write values of shape ", values.shape(), " into a selection of shape ",
                     selected);
  }
  return put(x, ids, values.expand(selected), accumulate);
}

Tensor nonzero(const Tensor& x, SourceLine line) {
  const Tensor mask = x.to(bool_);
  return apply(op<"nonzero">(), {mask}, {sum(mask).item<std::int64_t>(line)});
}

}  // namespace reel
