// Each rule comes from differentiating what the outputs satisfy, such as a x = b or q' q = 1. A prime transposes.
#include <reel/core/internal/linalg_gradients.h>

#include <reel/core/internal/builtin.h>

namespace reel::detail {
namespace {

using linalg::solve_triangular;

Tensor t(const Tensor& x) { return x.transpose(); }
Tensor as_matrices(const Tensor& scalars) { return scalars.unsqueeze(-1).unsqueeze(-1); }
Tensor skew(const Tensor& x) { return x - t(x); }
Tensor grad_or_zeros(Backward& b, int output) {
  return b.grad(output).defined() ? b.grad(output) : zeros_like(b.output(output));
}

// x inv(u)', for an upper triangular u.
Tensor times_inverse_transpose(const Tensor& x, const Tensor& u) {
  return t(solve_triangular(u, t(x), {.upper = true}));
}

// Which vectors no gradient has reached, as a row. That these are not unique does no harm.
Tensor idle_among(const Tensor& grad) { return all(grad == 0, -2, true); }
Tensor unless_harmless(const Tensor& divisor, const Tensor& idle) { return where((divisor == 0) & idle, 1, divisor); }

// A divisor for each pair of vectors. On the diagonal it only divides zeros.
Tensor for_pairs(const Tensor& divisor, const Tensor& grad) {
  const Tensor idle = idle_among(grad);
  return unless_harmless(divisor, (idle & t(idle)) | (eye(divisor.shape()[-1], {.device = divisor.device()}) != 0));
}

Tensor gaps_between(const Tensor& values, const Tensor& grad) {
  return for_pairs(values.unsqueeze(-2) - values.unsqueeze(-1), grad);
}

// Golub and Pereyra's derivative of y = pinv(a) at a constant rank. No product is as large as the longer side squared.
Tensor through_pinv(const Tensor& a, const Tensor& y, const Tensor& grad) {  // NOLINT(misc-no-recursion): once
  if (a.size(-2) < a.size(-1)) return t(through_pinv(t(a), t(y), t(grad)));
  const Tensor left = matmul(t(grad), matmul(y, t(y)));
  const Tensor right = matmul(t(y), matmul(y, t(grad)));
  return left - matmul(a, matmul(y, left)) + right - matmul(right, matmul(y, a)) - matmul(t(y), matmul(grad, t(y)));
}

[[noreturn]] void fail_extra_vectors(const char* who, const Shape& shape, const char* option) {
  fail<GradientError>(who, ": the extra vectors that '", option, "' gives for ", shape,
                      " are not unique, and so have no gradient; leave that option out");
}

}  // namespace

void solve_gradient(Backward& b) {
  const Tensor to_b = linalg::solve(t(b.input(0)), b.grad());
  if (b.needs(0)) b.set(0, -matmul(to_b, t(b.output())));
  if (b.needs(1)) b.set(1, to_b);
}

void solve_triangular_gradient(Backward& b) {
  const bool upper = b.attrs()[0].flag();
  const bool unit = b.attrs()[1].flag();
  const Tensor to_b = solve_triangular(t(b.input(0)), b.grad(), {!upper, unit});
  if (b.needs(0)) {
    const Tensor to_a = -matmul(to_b, t(b.output()));
    b.set(0, upper ? triu(to_a, unit ? 1 : 0) : tril(to_a, unit ? -1 : 0));
  }
  if (b.needs(1)) b.set(1, to_b);
}

Tensor precise(const Tensor& x) { return (x.device().is_meta() ? x : x.to(Device())).to(float64); }
Tensor rounded_like(const Tensor& x, const Tensor& model) { return x.to(model.dtype()).to(model.device()); }

void lstsq_gradient(Backward& b) {
  const Tensor a = precise(b.input(0));
  const Tensor y = linalg::pinv(a, b.attrs()[0].real());
  const Tensor grad = precise(b.grad());
  if (b.needs(0)) b.set(0, rounded_like(through_pinv(a, y, matmul(grad, t(precise(b.input(1))))), b.grad()));
  if (b.needs(1)) b.set(1, rounded_like(matmul(t(y), grad), b.grad()));
}

void pinv_gradient(Backward& b) {
  const Tensor a = precise(b.input(0));
  b.set(0, rounded_like(through_pinv(a, linalg::pinv(a, b.attrs()[0].real()), precise(b.grad())), b.grad()));
}

void inv_gradient(Backward& b) { b.set(0, -matmul(t(b.output()), matmul(b.grad(), t(b.output())))); }
void det_gradient(Backward& b) { b.set(0, as_matrices(b.grad()) * cofactors(b.input(0))); }

void slogdet_gradient(Backward& b) {
  try {
    b.set(0, as_matrices(b.grad(1)) * t(linalg::inv(b.input(0))));
  } catch (ValueError& error) {
    error.add_context("in the gradient of slogdet, which is the inverse");
    throw;
  }
}

// From cofactors = det(a) inv(a)'.
void cofactors_gradient(Backward& b) {
  const Tensor inverse = t(linalg::inv(b.input(0)));
  b.set(0, sum(b.grad() * b.output(), {-2, -1}, true) * inverse - matmul(b.output(), matmul(t(b.grad()), inverse)));
}

// This and eigh's are symmetric, as the input is taken to be.
void cholesky_gradient(Backward& b) {
  const Tensor u = t(b.output());
  const Tensor inner = matmul(u, b.grad());
  const Tensor symmetric = (tril(inner) + t(tril(inner, -1))) * 0.5;
  b.set(0, times_inverse_transpose(solve_triangular(u, symmetric, {.upper = true}), u));
}

void qr_gradient(Backward& b) {
  const Shape& shape = b.input_shape(0);
  if (b.attrs()[0].flag() && shape[-2] > shape[-1]) fail_extra_vectors("qr", shape, "complete");
  const Tensor q = b.output(0);
  const Tensor r = b.output(1);
  const Tensor to_q = grad_or_zeros(b, 0);
  const Tensor to_r = grad_or_zeros(b, 1);
  const Tensor inner = matmul(to_r, t(r)) - matmul(t(q), to_q);
  if (shape[-2] >= shape[-1]) {
    b.set(0, times_inverse_transpose(matmul(q, triu(inner) + t(triu(inner, 1))) + to_q, r));
    return;
  }
  // Only the leading square of a wide matrix decides q.
  const Tensor leading = times_inverse_transpose(matmul(q, tril(skew(-inner))), r.narrow(-1, 0, shape[-2]));
  b.set(0, matmul(q, to_r) + cat({leading, zeros_like(r.narrow(-1, shape[-2], shape[-1] - shape[-2]))}, -1));
}

// Beside the leading square, a wide matrix has more columns of u and a tall one more rows of l. Each is a solution.
void lu_gradient(Backward& b) {
  const std::int64_t rows = b.input_shape(0)[-2];
  const std::int64_t columns = b.input_shape(0)[-1];
  const std::int64_t side = std::min(rows, columns);
  const auto square = [&](const Tensor& x) { return x.narrow(-2, 0, side).narrow(-1, 0, side); };
  const Tensor l = square(b.output(1));
  const Tensor u = square(b.output(2));
  const auto through_l = [&](const Tensor& x) { return solve_triangular(t(l), x, {.upper = true}); };
  Tensor to_l = square(grad_or_zeros(b, 1));
  Tensor to_u = square(grad_or_zeros(b, 2));
  Tensor rest;
  if (columns > side) {
    rest = through_l(grad_or_zeros(b, 2).narrow(-1, side, columns - side));
    to_l = to_l - matmul(rest, t(b.output(2).narrow(-1, side, columns - side)));
  } else if (rows > side) {
    rest = times_inverse_transpose(grad_or_zeros(b, 1).narrow(-2, side, rows - side), u);
    to_u = to_u - matmul(t(b.output(1).narrow(-2, side, rows - side)), rest);
  }
  const Tensor leading = times_inverse_transpose(through_l(tril(matmul(t(l), to_l), -1) + triu(matmul(to_u, t(u)))), u);
  b.set(0, matmul(b.output(0), rest.defined() ? cat({leading, rest}, columns > side ? -1 : -2) : leading));
}

// Equal values make the vectors' part infinite, so it is left out where no gradient has reached them.
void eigh_gradient(Backward& b) {
  const Tensor vectors = b.output(1);
  Tensor scaled = vectors * grad_or_zeros(b, 0).unsqueeze(-2);
  if (b.grad(1).defined())
    scaled = scaled + matmul(vectors, 0.5 * skew(matmul(t(vectors), b.grad(1))) / gaps_between(b.output(0), b.grad(1)));
  b.set(0, matmul(scaled, t(vectors)));
}

void svd_gradient(Backward& b) {
  const Shape& shape = b.input_shape(0);
  const Tensor s = b.output(1);
  const Tensor u = b.output(0).narrow(-1, 0, s.shape()[-1]);
  const Tensor v = t(b.output(2)).narrow(-1, 0, s.shape()[-1]);
  const Tensor across = s.unsqueeze(-2);
  Tensor total = matmul(u * grad_or_zeros(b, 1).unsqueeze(-2), t(v));
  // The two sides are alike, but for a transpose. One that is not square can also turn out of its own span.
  const auto through_side = [&](const Tensor& own, const Tensor& grad, const Tensor& other) {
    if (grad.shape() != own.shape()) fail_extra_vectors("svd", shape, "full_matrices");
    const Tensor overlap = matmul(t(own), grad);
    const Tensor sums = for_pairs(across + s.unsqueeze(-1), grad);
    Tensor turned = matmul(own, skew(overlap) / gaps_between(s, grad) * (across / sums));
    if (own.shape()[-2] != own.shape()[-1])
      turned = turned + (grad - matmul(own, overlap)) / unless_harmless(across, idle_among(grad));
    return matmul(turned, t(other));
  };
  if (b.grad(0).defined()) total = total + through_side(u, b.grad(0), v);
  if (b.grad(2).defined()) total = total + t(through_side(v, t(b.grad(2)), u));
  b.set(0, total);
}

}  // namespace reel::detail
