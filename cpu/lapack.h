// LAPACK's routines, on column-major doubles without gaps. They are called in OpenBLAS itself and not through LAPACKE,
// which allocates, and which a system may bind to a second BLAS.
#pragma once

#include <cstdint>
#include <span>

namespace reel::cpu::lapack {

using Int = std::int32_t;

/// Overwrites `a` with its factors, even if it is singular. Row i changed places with row `pivots[i] - 1`.
void factor_lu(Int rows, Int columns, double* a, Int* pivots);
/// These two overwrite `b` with the solution.
void solve_lu(Int size, const double* factors, const Int* pivots, Int columns, double* b);
void solve_triangular(Int size, const double* a, bool upper, bool unit_diagonal, Int columns, double* b);
/// Works on the lower triangle. Returns 0, or the order of the first leading minor that is not positive.
Int factor_cholesky(Int size, double* a);

// Each of these only asks for the size of its `work` if that has one element, into which it then writes the answer.

/// Leaves r in the upper triangle, and the reflections that make q below it and in `scales`.
void factor_qr(Int rows, Int columns, double* a, double* scales, std::span<double> work);
/// Overwrites the first `reflections` columns of those, and any after them, with q.
void form_q(Int rows, Int columns, Int reflections, double* a, const double* scales, std::span<double> work);

// These return whether they converged.

/// Reads the lower triangle, and overwrites `a` with the eigenvectors.
bool eigh(Int size, double* a, double* values, std::span<double> work, std::span<Int> integer_work);
bool svd(Int rows, Int columns, bool full, double* a, double* u, double* s, double* vh, std::span<double> work,
         Int* integer_work);

}  // namespace reel::cpu::lapack
