#include <reel/cpu/blas.h>

#include <cblas.h>
#include <reel/cpu/openmp.h>

#include <algorithm>
#include <climits>

namespace reel::cpu {
namespace {

struct Operand {
  CBLAS_TRANSPOSE transpose;
  std::int64_t leading;  // 0 if BLAS cannot take the strides
};

template <class T>
Operand operand(const simd::Matrix<T>& matrix, std::int64_t rows, std::int64_t columns) {
  if (matrix.columns.stride == 1 && matrix.rows.stride >= columns) return {CblasNoTrans, matrix.rows.stride};
  if (matrix.rows.stride == 1 && matrix.columns.stride >= rows) return {CblasTrans, matrix.columns.stride};
  return {CblasNoTrans, 0};
}

}  // namespace

// The system can swap one build of OpenBLAS for another under a finished program.
BlasThreads::BlasThreads(int count) {
  if (openblas_get_parallel() == OPENBLAS_OPENMP) {
    previous_ = omp_get_max_threads();  // that build asks OpenMP, whose setting belongs to this thread
    omp_set_num_threads(count);
  } else if (openblas_get_parallel() == OPENBLAS_SEQUENTIAL) {
    static std::mutex mutex;  // that build is not safe across threads
    lock_ = std::unique_lock(mutex);
  } else if (openblas_get_num_threads() != 1) {
    openblas_set_num_threads(1);  // for the whole process, so never more
  }
}

BlasThreads::~BlasThreads() {
  if (previous_ != 0) omp_set_num_threads(previous_);
}

template <class T>
bool blas_accepts(const simd::Product<T>& p) {
  const Operand c = operand(p.c, p.m, p.n);
  const auto [least, most] =
      std::minmax({p.m, p.n, p.k, operand(p.a, p.m, p.k).leading, operand(p.b, p.k, p.n).leading, c.leading});
  return least > 0 && most <= INT_MAX && c.transpose == CblasNoTrans;
}

template <class T>
void blas_multiply(const simd::Product<T>& p) {
  const Operand a = operand(p.a, p.m, p.k);
  const Operand b = operand(p.b, p.k, p.n);
  const auto narrow = [](std::int64_t value) { return static_cast<blasint>(value); };
  const auto call = [&](auto gemm) {
    gemm(CblasRowMajor, a.transpose, b.transpose, narrow(p.m), narrow(p.n), narrow(p.k), 1, p.a.data, narrow(a.leading),
         p.b.data, narrow(b.leading), 0, p.c.data, narrow(p.c.rows.stride));
  };
  const BlasThreads serial(1);
  if constexpr (std::is_same_v<T, float>) {
    call(cblas_sgemm);
  } else {
    call(cblas_dgemm);
  }
}

template bool blas_accepts(const simd::Product<float>&);
template bool blas_accepts(const simd::Product<double>&);
template void blas_multiply(const simd::Product<float>&);
template void blas_multiply(const simd::Product<double>&);

std::string blas_description() {
  const std::string config = openblas_get_config();  // begins with the name and the version
  return config.substr(0, config.find(' ', config.find(' ') + 1)) + " with the " + openblas_get_corename() + " kernel";
}

}  // namespace reel::cpu
