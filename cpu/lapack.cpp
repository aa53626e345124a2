#include <reel/cpu/lapack.h>

#include <cblas.h>

#include <algorithm>
#include <cstddef>
#include <type_traits>

using reel::cpu::lapack::Int;
static_assert(std::is_same_v<Int, blasint>, "reel needs the build of OpenBLAS with 32-bit integers");

// Fortran takes everything by address, and then the length of each string.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
void dgetrf_(const Int* m, const Int* n, double* a, const Int* lda, Int* pivots, Int* info);
void dgetrs_(const char* transposed, const Int* n, const Int* columns, const double* a, const Int* lda,
             const Int* pivots, double* b, const Int* ldb, Int* info, std::size_t);
void dpotrf_(const char* triangle, const Int* n, double* a, const Int* lda, Int* info, std::size_t);
void dgeqrf_(const Int* m, const Int* n, double* a, const Int* lda, double* tau, double* work, const Int* lwork,
             Int* info);
void dorgqr_(const Int* m, const Int* n, const Int* k, double* a, const Int* lda, const double* tau, double* work,
             const Int* lwork, Int* info);
void dsyevd_(const char* job, const char* triangle, const Int* n, double* a, const Int* lda, double* w, double* work,
             const Int* lwork, Int* iwork, const Int* liwork, Int* info, std::size_t, std::size_t);
void dgesdd_(const char* job, const Int* m, const Int* n, double* a, const Int* lda, double* s, double* u,
             const Int* ldu, double* vt, const Int* ldvt, double* work, const Int* lwork, Int* iwork, Int* info,
             std::size_t);
}
// NOLINTEND(readability-identifier-naming)

namespace reel::cpu::lapack {
namespace {

// A value whose address lasts to the end of the call.
class At {
 public:
  explicit At(Int value) : value_(value) {}
  operator const Int*() const { return &value_; }

 private:
  Int value_;
};

At leading(Int rows) { return At(std::max(rows, 1)); }

template <class T>
At length(std::span<T> work) {
  return At(work.size() == 1 ? -1 : static_cast<Int>(work.size()));
}

}  // namespace

void factor_lu(Int rows, Int columns, double* a, Int* pivots) {
  Int info = 0;
  dgetrf_(&rows, &columns, a, leading(rows), pivots, &info);
}

void solve_lu(Int size, const double* factors, const Int* pivots, Int columns, double* b) {
  Int info = 0;
  dgetrs_("N", &size, &columns, factors, leading(size), pivots, b, leading(size), &info, 1);
}

void solve_triangular(Int size, const double* a, bool upper, bool unit_diagonal, Int columns, double* b) {
  cblas_dtrsm(CblasColMajor, CblasLeft, upper ? CblasUpper : CblasLower, CblasNoTrans,
              unit_diagonal ? CblasUnit : CblasNonUnit, size, columns, 1, a, std::max(size, 1), b, std::max(size, 1));
}

Int factor_cholesky(Int size, double* a) {
  Int info = 0;
  dpotrf_("L", &size, a, leading(size), &info, 1);
  return info;
}

void factor_qr(Int rows, Int columns, double* a, double* scales, std::span<double> work) {
  Int info = 0;
  dgeqrf_(&rows, &columns, a, leading(rows), scales, work.data(), length(work), &info);
}

void form_q(Int rows, Int columns, Int reflections, double* a, const double* scales, std::span<double> work) {
  Int info = 0;
  dorgqr_(&rows, &columns, &reflections, a, leading(rows), scales, work.data(), length(work), &info);
}

bool eigh(Int size, double* a, double* values, std::span<double> work, std::span<Int> integer_work) {
  Int info = 0;
  dsyevd_("V", "L", &size, a, leading(size), values, work.data(), length(work), integer_work.data(),
          length(integer_work), &info, 1, 1);
  return info == 0;
}

bool svd(Int rows, Int columns, bool full, double* a, double* u, double* s, double* vh, std::span<double> work,
         Int* integer_work) {
  Int info = 0;
  dgesdd_(full ? "A" : "S", &rows, &columns, a, leading(rows), s, u, leading(rows), vh,
          leading(full ? columns : std::min(rows, columns)), work.data(), length(work), integer_work, &info, 1);
  return info == 0;
}

}  // namespace reel::cpu::lapack
