// The gradient rules of the ops in core/ops/linalg.cpp.
#pragma once

#include <reel/core/op.h>

namespace reel::detail {

void solve_gradient(Backward& b);
void solve_triangular_gradient(Backward& b);
void lstsq_gradient(Backward& b);
void inv_gradient(Backward& b);
void pinv_gradient(Backward& b);
void det_gradient(Backward& b);
void cofactors_gradient(Backward& b);
void slogdet_gradient(Backward& b);
void cholesky_gradient(Backward& b);
void qr_gradient(Backward& b);
void lu_gradient(Backward& b);
void eigh_gradient(Backward& b);
void svd_gradient(Backward& b);

/// In float64 on the host, and back. A pseudo-inverse and its gradient lose too many digits in float32.
Tensor precise(const Tensor& x);
Tensor rounded_like(const Tensor& x, const Tensor& model);

/// The derivative of `det`, which a singular matrix has too.
Tensor cofactors(const Tensor& a);

}  // namespace reel::detail
