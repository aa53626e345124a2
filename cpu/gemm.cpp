#include <reel/cpu/gemm.h>

#include <reel/cpu/blas.h>
#include <reel/cpu/parallel.h>

#include <algorithm>

namespace reel::cpu {
namespace {

using simd::Matrix;
using simd::Product;

template <class T>
Matrix<T> transposed(const Matrix<T>& matrix) {
  return {matrix.data, matrix.columns, matrix.rows};
}

template <class T>
Product<T> transposed(const Product<T>& p) {
  return {p.n, p.m, p.k, transposed(p.b), transposed(p.a), transposed(p.c), transposed(p.bias), p.relu, p.accumulate};
}

template <class T>
Matrix<T> from(Matrix<T> matrix, std::int64_t row, std::int64_t column) {
  if (matrix.data == nullptr) return matrix;
  if (matrix.rows.table != nullptr) {
    matrix.rows.table += row;
  } else {
    matrix.data += row * matrix.rows.stride;
  }
  matrix.data += column * matrix.columns.stride;
  return matrix;
}

template <class T>
Product<T> part(const Product<T>& p, std::int64_t row, std::int64_t rows, std::int64_t column, std::int64_t columns) {
  return {std::min(rows, p.m - row), std::min(columns, p.n - column), p.k,    from(p.a, row, 0), from(p.b, 0, column),
          from(p.c, row, column),    from(p.bias, row, column),       p.relu, p.accumulate};
}

template <class T>
bool has_tables(const Product<T>& p) {
  return p.a.rows.table != nullptr || p.a.columns.table != nullptr || p.c.rows.table != nullptr;
}

template <class T>
bool is_matrix_times_vector(const Product<T>& p) {
  return p.n == 1 && p.a.columns.stride == 1 && p.b.rows.stride == 1 && p.k >= 4 * simd::routines<T>().lanes;
}

// Roughly, in cycles: the multiply-adds with idle lanes counted, and the elements that move one at a time.
template <class T>
double direct_cost(const Product<T>& p) {
  const std::int64_t lanes = simd::routines<T>().lanes;
  const auto m = static_cast<double>(p.m);
  const auto n = static_cast<double>(p.n);
  const auto k = static_cast<double>(p.k);
  if (is_matrix_times_vector(p)) return m * (k / static_cast<double>(lanes) + 4);
  return m * k * static_cast<double>(ceil_div(p.n, lanes)) / 2 + (p.b.columns.stride != 1 ? n * k : 0) +
         (p.c.columns.stride != 1 ? 2 * m * n : 0);
}

template <class T>
void multiply_directly(const Product<T>& p) {
  const simd::Routines<T>& routines = simd::routines<T>();
  const auto multiply = is_matrix_times_vector(p) ? routines.multiply_vector : routines.multiply;
  // Whole tiles along the longer side.
  const bool by_rows = p.m >= p.n;
  const std::int64_t unit = by_rows ? 12 : 4 * routines.lanes;
  const std::int64_t work = std::max<std::int64_t>(unit * std::min(p.m, p.n) * p.k, 1);
  parallel_for(ceil_div(std::max(p.m, p.n), unit), ceil_div(kProductGrain, work),
               [&](std::int64_t begin, std::int64_t end) {
                 const std::int64_t length = (end - begin) * unit;
                 multiply(by_rows ? part(p, begin * unit, length, 0, p.n) : part(p, 0, p.m, begin * unit, length));
               });
}

// OpenBLAS packs both sides, which pays once all three sizes are large.
template <class T>
bool suits_blas(const Product<T>& p) {
  constexpr std::int64_t kLeast = sizeof(T) == 4 ? 384 : 48;
  return std::min({p.m, p.n, p.k}) >= kLeast && !p.accumulate && blas_accepts(p);
}

// By tiles that the sizes fix, since OpenBLAS's own threading would change the order of its sums.
template <class T>
void multiply_with_blas(const Product<T>& p) {
  const std::int64_t rows = ceil_div(ceil_div(p.m, ceil_div(p.m, 512)), 16) * 16;
  const std::int64_t columns = ceil_div(ceil_div(p.n, ceil_div(p.n, 1024)), 16) * 16;
  const std::int64_t across = ceil_div(p.n, columns);
  parallel_for(ceil_div(p.m, rows) * across, 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      Product<T> tile = part(p, i / across * rows, rows, i % across * columns, columns);
      blas_multiply(tile);
      if (p.bias.data == nullptr && !p.relu) continue;
      tile.k = 0;  // leaves only the direct kernel's way out
      tile.accumulate = true;
      simd::routines<T>().multiply(tile);
    }
  });
}

}  // namespace

template <class T>
void gemm(const Product<T>& product) {
  const bool tiny = product.m * product.n <= 64 && product.k <= 16;
  if (tiny) {
    simd::routines<T>().multiply(product);
  } else if (has_tables(product)) {
    multiply_directly(product);
  } else if (suits_blas(product)) {
    multiply_with_blas(product);
  } else {
    const Product<T> other = transposed(product);
    multiply_directly(direct_cost(other) < direct_cost(product) ? other : product);
  }
}

template void gemm(const Product<float>&);
template void gemm(const Product<double>&);

}  // namespace reel::cpu
