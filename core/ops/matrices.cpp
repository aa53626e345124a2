#include <reel/core/ops/matrices.h>

#include <reel/core/internal/axes.h>
#include <reel/core/internal/builtin.h>

#include <algorithm>

namespace reel {

using detail::expect_rank;

namespace {

void expect_matrices(const char* who, const Tensor& x) {
  if (x.ndim() < 2) fail<ShapeError>(who, ": needs a matrix or a batch of them, but got ", x.shape());
}

// The number of the diagonal that each element of a matrix lies on.
Tensor diagonal_numbers(Dim rows, Dim columns, Device device) {
  return arange(columns, {.device = device}) - arange(rows, {.device = device}).unsqueeze(1);
}

void infer_triangle(const Call& call, Outputs& out) {
  expect_matrices(call.attrs[1].flag() ? "triu" : "tril", call.input(0));
  out.add(call.input(0).shape(), call.input(0).dtype());
}

Outputs decompose_triangle(const Call& call) {
  const Tensor& x = call.input(0);
  const Tensor numbers = diagonal_numbers(x.shape()[-2], x.shape()[-1], x.device());
  const Dim offset = call.attrs[0].dim();
  return masked_fill(x, call.attrs[1].flag() ? numbers < offset : numbers > offset, 0);
}

// Matrices that are zero but for one diagonal.
Tensor on_diagonal(const Tensor& x, std::int64_t offset, Dim rows, Dim columns) {
  // Above the main diagonal an element's row is its position, and below it its column is.
  const int last = x.ndim() - 1;
  const Tensor along = detail::padded(x, last, 0, (offset >= 0 ? rows : columns) - x.shape()[last], 0);
  return masked_fill(along.unsqueeze(offset >= 0 ? -1 : -2), diagonal_numbers(rows, columns, x.device()) != offset, 0);
}

// The op works on the last two axes.
void infer_diagonal(const Call& call, Outputs& out) {
  const Tensor& x = call.input(0);
  expect_matrices("diagonal", x);
  const std::int64_t offset = call.attrs[0].integer();
  const Dim rows = x.shape()[-2] + std::min<std::int64_t>(offset, 0);
  const Dim columns = x.shape()[-1] - std::max<std::int64_t>(offset, 0);
  if ((rows - columns).is_symbolic())
    fail<NoDataError>("diagonal: cannot tell which side of ", x.shape(), " is the shorter; fix its sizes");
  const Dim length = rows - columns < 0 ? rows : columns;
  Shape shape;
  for (int axis = 0; axis < x.ndim() - 2; ++axis) shape.push_back(x.shape()[axis]);
  shape.push_back(detail::is_negative(length) ? Dim(0) : length);
  out.add(shape, x.dtype());
}

void view_diagonal(const Call& call, const Shape& shape, ViewGeometry view) {
  const Strides& strides = call.input(0).strides();
  const std::int64_t offset = call.attrs[0].integer();
  if (shape[-1] != 0) view.offset += offset >= 0 ? offset * strides[-1] : -offset * strides[-2];
  view.strides.clear();
  for (int axis = 0; axis < shape.size(); ++axis) view.strides.push_back(strides[axis]);
  view.strides[-1] += strides[-1];
}

void diagonal_gradient(Backward& b) {
  b.set(0, on_diagonal(b.grad(), b.attrs()[0].integer(), b.input_shape(0)[-2], b.input_shape(0)[-1]));
}

}  // namespace

std::vector<Op> detail::matrix_ops() {
  return {{.name = "diagonal",
           .inputs = 1,
           .attrs = {{"offset", kInteger}},
           .infer = infer_diagonal,
           .view = view_diagonal,
           .gradient = diagonal_gradient},
          {.name = "triangle",
           .inputs = 1,
           .attrs = {{"offset", kInteger}, {"upper", kInteger}},
           .infer = infer_triangle,
           .gradient = [](Backward& b) { b.set(0, reel::apply(op<"triangle">(), {b.grad()}, b.attrs())); },
           .decompose = decompose_triangle}};
}

Tensor tril(const Tensor& x, Dim offset) { return apply(detail::op<"triangle">(), {x}, {offset, false}); }
Tensor triu(const Tensor& x, Dim offset) { return apply(detail::op<"triangle">(), {x}, {offset, true}); }

Tensor diagonal(const Tensor& x, std::int64_t offset, std::int64_t rows, std::int64_t columns) {
  expect_matrices("diagonal", x);
  const int first = detail::axis_of("diagonal", rows, x.shape());
  const int second = detail::axis_of("diagonal", columns, x.shape());
  if (first == second) fail<ShapeError>("diagonal: ", rows, " and ", columns, " are the same axis of ", x.shape());
  Ints order;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (axis != first && axis != second) order.push_back(axis);
  }
  for (const int axis : {first, second}) order.push_back(axis);
  return apply(detail::op<"diagonal">(), {x.permute(order)}, {offset});
}

Tensor diag_embed(const Tensor& x, std::int64_t offset) {
  const Dim size = x.shape()[detail::existing_axis("diag_embed", -1, x)] + (offset < 0 ? Dim(0) - offset : Dim(offset));
  return on_diagonal(x, offset, size, size);
}

Tensor diag(const Tensor& x, std::int64_t offset) {
  if (x.ndim() == 1) return diag_embed(x, offset);
  expect_rank("diag", "the input", x, 2, "a vector or a matrix");
  return diagonal(x, offset).clone();
}

Tensor trace(const Tensor& x) {
  expect_rank("trace", "the input", x, 2, "a matrix");
  return sum(diagonal(x));
}

Tensor outer(const Tensor& a, const Tensor& b) {
  for (const Tensor* x : {&a, &b}) expect_rank("outer", "each input", *x, 1, "a vector");
  return a.unsqueeze(1) * b;
}

}  // namespace reel
