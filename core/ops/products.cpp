#include <reel/core/ops/products.h>

#include <reel/core/internal/autocast.h>
#include <reel/core/internal/builtin.h>

#include <algorithm>

namespace reel {

using detail::op;
using detail::without_last;

namespace {

Shape followed_by(Shape shape, std::initializer_list<Dim> more) {
  for (const Dim size : more) shape.push_back(size);
  return shape;
}

void check_inner_sizes(const Tensor& a, const Tensor& b) {
  if (a.ndim() == 0 || b.ndim() == 0) {
    fail<ShapeError>("matmul: cannot multiply ", a.shape(), " by ", b.shape(), "\n  each needs an axis; scale with *");
  }
  const Dim rows = b.shape()[b.ndim() == 1 ? 0 : -2];
  if (a.shape()[-1] != rows) {
    fail<ShapeError>("matmul: cannot multiply ", a.shape(), " by ", b.shape(), "\n  the left has ", a.shape()[-1],
                     " columns and the right has ", rows, " rows, which must be equal");
  }
}

// The op takes matrices with equal leading axes; the function deals with vectors and broadcasting.
void infer_matmul(const Call& call, Outputs& out) {
  const Tensor& a = call.input(0);
  const Tensor& b = call.input(1);
  check_inner_sizes(a, b);
  if (a.ndim() < 2 || b.ndim() != a.ndim() ||
      (a.ndim() > 2 && without_last(a.shape(), 2) != without_last(b.shape(), 2))) {
    fail<ShapeError>("matmul: the op takes matrices with equal leading axes, but got ", a.shape(), " and ", b.shape());
  }
  detail::expect_same_dtype("matmul", a, b);
  if (a.dtype() == bool_) fail<DTypeError>("matmul: does not take bool tensors; convert them with to()");
  Shape shape = a.shape();
  shape[-1] = b.shape()[-1];
  out.add(shape, a.dtype());
}

void matmul_gradient(Backward& b) {
  if (b.needs(0)) b.set(0, matmul(b.grad(), b.input(1).transpose()));
  if (b.needs(1)) b.set(1, matmul(b.input(0).transpose(), b.grad()));
}

void check_linear(const Tensor& x, const Tensor& weight) {
  detail::expect_rank("linear", "the weight", weight, 2, "[out, in]");
  if (x.ndim() == 0 || x.shape()[-1] != weight.shape()[1]) {
    fail<ShapeError>("linear: the input ", x.shape(), " does not fit the weight ", weight.shape(),
                     "\n  its last axis must have size ", weight.shape()[1]);
  }
}

void infer_linear(const Call& call, Outputs& out) {
  const Tensor& x = call.input(0);
  const Tensor& weight = call.input(1);
  check_linear(x, weight);
  detail::expect_rank("linear", "the input", x, 2, "[rows, in]");
  detail::expect_floating("linear", x);
  detail::expect_same_dtype("linear", x, weight);
  detail::expect_activation("linear", call.attrs[0]);
  if (const Tensor& bias = call.input(2); bias.defined()) {
    detail::expect_shape("linear", "the bias", bias, {weight.shape()[0]});
    detail::expect_same_dtype("linear", x, bias);
  }
  out.add({x.shape()[0], weight.shape()[0]}, x.dtype());
}

void linear_gradient(Backward& b) {
  const Tensor grad = detail::before_activation(b, b.attrs()[0]);
  if (b.needs(0)) b.set(0, matmul(grad, b.input(1)));
  if (b.needs(1)) {
    // In the weight's own layout, so that the optimizer walks through both in step.
    const Tensor& x = b.input(0);
    b.set(1, b.input(1).is_contiguous() ? matmul(grad.transpose(), x) : matmul(x.transpose(), grad).transpose());
  }
  if (b.needs(2)) b.set(2, sum(grad, 0));
}

SavedValues linear_reads(const Call& call) {
  return {detail::each_for_the_other(call).inputs | bit(1), detail::read_for_activation(call.attrs[0])};
}

Outputs decompose_linear(const Call& call) {
  Tensor y = matmul(call.input(0), call.input(1).transpose());
  if (call.input(2).defined()) y = y + call.input(2);
  return call.attrs[0].flag() ? relu(y) : y;
}

Tensor as_rows(const Tensor& x) { return x.reshape({numel(without_last(x.shape(), 1)), x.shape()[-1]}); }

Tensor batched_matmul(const Tensor& a, const Tensor& b) {
  const Shape a_batch = without_last(a.shape(), 2);
  const Shape b_batch = without_last(b.shape(), 2);
  if (a_batch == b_batch) return apply(op<"matmul">(), {a, b});
  if (b.ndim() == 2)
    return apply(op<"matmul">(), {as_rows(a), b}).reshape(followed_by(a_batch, {a.shape()[-2], b.shape()[1]}));
  for (int axis = -1; axis >= -std::min(a_batch.size(), b_batch.size()); --axis) {
    if (a_batch[axis] != b_batch[axis] && a_batch[axis] != 1 && b_batch[axis] != 1) {
      fail<ShapeError>("matmul: cannot multiply ", a.shape(), " by ", b.shape(), "\n  the leading axes ", a_batch,
                       " and ", b_batch, " do not broadcast");
    }
  }
  const Shape batch = broadcast_shapes(a_batch, b_batch);
  return apply(op<"matmul">(), {a.expand(followed_by(batch, {-1, -1})), b.expand(followed_by(batch, {-1, -1}))});
}

Tensor plain_matmul(const Tensor& a, const Tensor& b) {
  if (a.ndim() == 2 && b.ndim() == 2) return apply(op<"matmul">(), {a, b});
  check_inner_sizes(a, b);
  Tensor product = batched_matmul(a.ndim() == 1 ? a.unsqueeze(0) : a, b.ndim() == 1 ? b.unsqueeze(1) : b);
  if (a.ndim() == 1) product = product.squeeze(-2);
  return b.ndim() == 1 ? product.squeeze(-1) : product;
}

Tensor plain_linear(const Tensor& x, const Tensor& weight, const Tensor& bias, Activation activation) {
  const int fused = static_cast<int>(activation);
  if (x.ndim() == 2) return apply(op<"linear">(), {x, weight, bias}, {fused});
  check_linear(x, weight);
  return apply(op<"linear">(), {as_rows(x), weight, bias}, {fused})
      .reshape(followed_by(without_last(x.shape(), 1), {weight.shape()[0]}));
}

}  // namespace

std::vector<Op> detail::product_ops() {
  return {
      {.name = "matmul",
       .inputs = 2,
       .infer = infer_matmul,
       .gradient = matmul_gradient,
       .saves_inputs = bit(0) | bit(1),
       .reads = each_for_the_other},
      {.name = "linear",
       .inputs = 3,
       .optional = bit(2),
       .attrs = {{"activation", kInteger}},
       .infer = infer_linear,
       .gradient = linear_gradient,
       .saves_inputs = bit(0) | bit(1),
       .saves_outputs = bit(0),
       .reads = linear_reads,
       .decompose = decompose_linear},
  };
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  return detail::autocasts() ? plain_matmul(detail::autocast(a), detail::autocast(b)) : plain_matmul(a, b);
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias, Activation activation) {
  if (!detail::autocasts()) return plain_linear(x, weight, bias, activation);
  return plain_linear(detail::autocast(x), detail::autocast(weight), detail::autocast(bias), activation);
}

}  // namespace reel
