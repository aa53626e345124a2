// Linear algebra on floating-point matrices, which are the last two axes. Leading axes are a batch, and broadcast.
// LAPACK does the work, on the CPU: tensors on a GPU are copied there and back, which `graph::capture` refuses.
#pragma once

#include <reel/core/tensor.h>

#include <optional>

namespace reel::linalg {

/// The x for which `a x = b`. `b` is a matrix, or a vector if it has one axis or the shape of `a` without its last.
/// A singular `a` is a ValueError.
Tensor solve(const Tensor& a, const Tensor& b);

/// Options of `solve_triangular`.
struct TriangularOptions {
  bool upper = false;
  bool unit_diagonal = false;  ///< Takes the diagonal to be ones, whatever it holds.
};
/// The same, reading only one triangle of `a`.
Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options = {});

/// What `lstsq` gives.
struct LeastSquares {
  Tensor solution;
  Tensor residuals;  ///< The sum of squared errors for each column of `b`.
  Tensor rank;
  Tensor singular_values;  ///< Of `a`, with no gradient.
};
/// The shortest x among those that minimise `|a x - b|`. Singular values up to `rtol` times the largest count as zero;
/// by default that is float64's epsilon times the longer side, or for narrower dtypes float32's times the shorter.
LeastSquares lstsq(const Tensor& a, const Tensor& b, std::optional<double> rtol = std::nullopt);

/// A singular matrix is a ValueError.
Tensor inv(const Tensor& a);
/// The Moore-Penrose pseudo-inverse, with `rtol` as in `lstsq`.
Tensor pinv(const Tensor& a, std::optional<double> rtol = std::nullopt);

/// The determinant.
Tensor det(const Tensor& a);

/// What `slogdet` gives.
struct SignAndLog {
  Tensor sign;
  Tensor logabsdet;
};
/// The determinant in a form that does not overflow. A singular matrix gives 0 and minus infinity.
SignAndLog slogdet(const Tensor& a);

/// The lower triangular L with `a = L L^T`, or with `upper` its transpose. It reads that triangle of `a`, and a matrix
/// that is not positive definite is a ValueError.
Tensor cholesky(const Tensor& a, bool upper = false);

/// What `qr` gives.
struct QR {
  Tensor q;
  Tensor r;
};
/// `a = q r`, with orthonormal columns in `q` and an upper triangular `r`. With `complete`, `q` is square.
QR qr(const Tensor& a, bool complete = false);
/// Stops NumPy's `"reduced"`, which would be taken for true.
QR qr(const Tensor& a, const char* mode) = delete;

/// What `lu` gives.
struct LU {
  Tensor p;
  Tensor l;
  Tensor u;
};
/// `a = p l u`, with a permutation `p`, a lower triangular `l` that has ones on its diagonal, and an upper `u`.
LU lu(const Tensor& a);

/// What `eigh` gives.
struct Eigenpairs {
  Tensor eigenvalues;   ///< In rising order.
  Tensor eigenvectors;  ///< As columns.
};
/// Of a symmetric matrix, of which it reads the lower triangle, or the `upper`.
Eigenpairs eigh(const Tensor& a, bool upper = false);
/// Stops NumPy's `"L"`, which would be taken for true.
Eigenpairs eigh(const Tensor& a, const char* triangle) = delete;

/// What `svd` gives.
struct SVD {
  Tensor u;
  Tensor s;  ///< In falling order.
  Tensor vh;
};
/// `a = matmul(u * s, vh)`. With `full_matrices`, `u` and `vh` are square.
SVD svd(const Tensor& a, bool full_matrices = false);

}  // namespace reel::linalg
