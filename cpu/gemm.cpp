#include <reel/cpu/gemm.h>

#include <reel/core/threads.h>
#include <reel/cpu/blas.h>
#include <reel/cpu/parallel.h>

#include <algorithm>
#include <cmath>
#include <utility>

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
  return {p.n,    p.m,          p.k,     transposed(p.b), transposed(p.a), transposed(p.c), transposed(p.bias),
          p.relu, p.accumulate, nullptr, p.wanted};
}

template <class T>
Matrix<T> from(Matrix<T> matrix, std::int64_t row, std::int64_t column) {
  if (matrix.data == nullptr) return matrix;
  for (const auto& [axis, skipped] : {std::pair(&matrix.rows, row), std::pair(&matrix.columns, column)}) {
    if (axis->table != nullptr) {
      axis->table += skipped;
    } else {
      matrix.data += skipped * axis->stride;
    }
  }
  return matrix;
}

template <class T>
Product<T> part(const Product<T>& p, std::int64_t row, std::int64_t rows, std::int64_t column, std::int64_t columns) {
  Product<T> piece = p;
  piece.m = std::min(rows, p.m - row);
  piece.n = std::min(columns, p.n - column);
  piece.a = from(p.a, row, 0);
  piece.b = from(p.b, 0, column);
  piece.c = from(p.c, row, column);
  piece.bias = from(p.bias, row, column);
  return piece;
}

template <class T>
bool has_tables(const Matrix<T>& matrix) {
  return matrix.rows.table != nullptr || matrix.columns.table != nullptr;
}

template <class T>
using Routine = void (*)(const Product<T>&);

// A way to compute a product, with a rough count of its cycles.
template <class T>
struct Method {
  Routine<T> routine = nullptr;
  double cost = HUGE_VAL;
};

// Cycles for each element that is copied between a matrix and a flat buffer.
template <class T>
double copy_cost(const Matrix<T>& matrix) {
  const auto lanes = static_cast<double>(simd::routines<std::remove_const_t<T>>().lanes);
  if (matrix.columns.table != nullptr) return 1.5 / lanes + 4.0 / static_cast<double>(matrix.columns.run);
  if (matrix.columns.stride == 1) return 1.5 / lanes;
  return matrix.rows.stride == 1 && sizeof(T) == 4 ? 0.6 : 1.5;
}

// That routine packs `b` and spreads each value of `a`, which only enough rows and columns repay.
template <class T>
bool is_shallow(const Product<T>& p) {
  if (p.k == 0 || p.k > simd::kShallowDepth || p.m < 16 || p.n < 2 * simd::routines<T>().lanes) return false;
  const bool has_flat_bias = p.bias.data == nullptr || (p.bias.rows.stride == 0 && p.bias.columns.stride == 1);
  return has_flat_bias && p.c.columns.stride == 1 && !p.accumulate && !has_tables(p.a) && !has_tables(p.c);
}

template <class T>
Method<T> dense_method(const Product<T>& p) {
  if (has_tables(p.b)) return {};
  const simd::Routines<T>& routines = simd::routines<T>();
  const auto m = static_cast<double>(p.m);
  const auto n = static_cast<double>(p.n);
  const auto k = static_cast<double>(p.k);
  const auto vectors = static_cast<double>(ceil_div(p.n, routines.lanes));  // idle lanes count
  if (p.m == 1 && p.b.columns.stride == 1 && p.k > 0 && !has_tables(p.a)) return {routines.multiply_row, k * vectors};
  const bool is_transposed = p.a.rows.stride == 1 && p.a.columns.stride > 1;
  const auto passes = static_cast<double>(1 + ceil_div(p.k, is_transposed ? 256 : 512));
  const double tiles =
      m * k * (vectors * 0.55 + (is_transposed ? 0.25 : 0)) + n * k * copy_cost(p.b) + passes * m * n * copy_cost(p.c);
  if (p.a.columns.stride == 1 && p.b.rows.stride == 1 && p.k > 0 && !has_tables(p.a)) {
    // For four columns at a time, which are quickest if they fit in L1 and meet several rows at once.
    const double step = p.k * sizeof(T) > 6144 ? 3 : 2.2;
    const double dots = static_cast<double>(ceil_div(p.n, 4)) *
                        (static_cast<double>(ceil_div(p.k, routines.lanes)) * std::max(m * step, 4.0) + m * 10);
    if (dots < tiles) return {routines.multiply_by_dots, dots};
  }
  return {is_shallow(p) ? routines.multiply_shallow : routines.multiply, tiles};
}

// The share of a matrix that is not zero, from a sample that is spread evenly and is the same each time.
template <class T>
double density(const Matrix<const T>& matrix, std::int64_t rows, std::int64_t columns) {
  constexpr int kSamples = 128;
  constexpr int kGlance = 16;  // enough to tell a matrix that has no zeros to speak of
  const auto scaled = [](std::uint64_t fraction, std::int64_t size) {
    return static_cast<std::int64_t>(__uint128_t{fraction} * size >> 64);
  };
  int nonzero = 0;
  for (std::uint64_t i = 1; i <= kSamples; ++i) {
    const std::int64_t at =
        matrix.rows[scaled(i * 0xC13FA9A902A6328F, rows)] + matrix.columns[scaled(i * 0x91E10DA5C79E7B1C, columns)];
    nonzero += matrix.data[at] != 0 ? 1 : 0;
    if (i == kGlance && nonzero == kGlance) return 1;
  }
  return static_cast<double>(nonzero) / kSamples;
}

// Looks at the values only if sparsity could beat the cost `rival`.
template <class T>
Method<T> sparse_method(const Product<T>& p, double rival) {
  constexpr double kWorthSampling = 30000;
  if (rival < kWorthSampling || has_tables(p.a) || p.m == 0 || p.k == 0) return {};
  const simd::Routines<T>& routines = simd::routines<T>();
  const auto m = static_cast<double>(p.m);
  const auto n = static_cast<double>(p.n);
  const auto k = static_cast<double>(p.k);
  const auto vectors =
      static_cast<double>(std::max<std::int64_t>(ceil_div(p.n, routines.lanes), 6));  // fewer wait on each other
  const double listing =
      (copy_cost(p.a) + 0.2) * m * k * static_cast<double>(ceil_div(p.n, simd::sparse_columns<T>(p.m)));
  const double packing = 1.5 * n * k * copy_cost(p.b) * static_cast<double>(ceil_div(p.m, simd::kSparseRows));
  const double fixed =
      listing + packing + m * vectors * 3 * static_cast<double>(ceil_div(p.k, 64)) + m * n * copy_cost(p.c);
  if (fixed > 0.8 * rival) return {};
  return {routines.multiply_sparse, fixed + density(p.a, p.m, p.k) * m * k * vectors * 0.7};
}

// Threads share the longer side. But a result that outweighs the operands, as a weight's gradient does, is cut where
// the next op will cut it, so that its parts stay in the caches that hold them.
template <class T>
bool is_cut_by_rows(const Product<T>& p) {
  const bool rows_lie_apart = p.c.columns.stride == 1;
  const bool is_heavy = p.m * p.n >= p.k * (p.m + p.n) && !has_tables(p.b) && !has_tables(p.c);
  return is_heavy && (rows_lie_apart ? p.m : p.n) >= 64 * std::int64_t{num_threads()} ? rows_lie_apart : p.m >= p.n;
}

// In whole tiles.
template <class T>
void run_in_parts(Routine<T> routine, const Product<T>& p) {
  if (p.m * p.n * p.k < kProductGrain) return routine(p);
  const bool by_rows = is_cut_by_rows(p);
  const std::int64_t tile_rows = routine == simd::routines<T>().multiply_sparse ? 2 : 12;
  std::int64_t unit = by_rows ? tile_rows : 4 * simd::routines<T>().lanes;
  if (!by_rows && p.b.columns.table != nullptr) unit = p.b.columns.run;
  const std::int64_t work = std::max<std::int64_t>(unit * (by_rows ? p.n : p.m) * p.k, 1);
  parallel_for(ceil_div(by_rows ? p.m : p.n, unit), ceil_div(kProductGrain, work),
               [&](std::int64_t begin, std::int64_t end) {
                 const std::int64_t length = (end - begin) * unit;
                 routine(by_rows ? part(p, begin * unit, length, 0, p.n) : part(p, 0, p.m, begin * unit, length));
               });
}

// OpenBLAS packs both sides, which pays once all three sizes are large, but not against the float tiles of AVX-512.
template <class T>
bool suits_blas(const Product<T>& p) {
  if (simd::routines<T>().lanes == 16) return false;
  constexpr std::int64_t kLeast = sizeof(T) == 4 ? simd::kLargeSide : 48;
  return std::min({p.m, p.n, p.k}) >= kLeast && !p.accumulate && !has_tables(p.a) && blas_accepts(p);
}

// By tiles that the sizes fix, since OpenBLAS's own threading would change the order of its sums.
template <class T>
void multiply_with_blas(const Product<T>& p) {
  const std::int64_t bands = p.m >= 256 ? std::max<std::int64_t>(ceil_div(p.m, 512), 2) : 1;  // for a second thread
  const std::int64_t rows = ceil_div(ceil_div(p.m, bands), 16) * 16;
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
  if (tiny || product.k == 0) {
    simd::routines<T>().multiply(product);
    return;
  }
  // The transposed product gives the same values, with the two sides' parts exchanged.
  const Product<T> other = transposed(product);
  const Product<T>* form = &product;
  Method<T> best = dense_method(product);
  const auto consider = [&](const Method<T>& method, const Product<T>& of) {
    if (method.cost >= best.cost) return;
    best = method;
    form = &of;
  };
  consider(dense_method(other), other);
  consider(sparse_method(product, best.cost), product);
  consider(sparse_method(other, best.cost), other);
  if (best.routine != simd::routines<T>().multiply_sparse && suits_blas(product)) {
    multiply_with_blas(product);
  } else {
    run_in_parts(best.routine, *form);
  }
}

template <class T>
bool is_sparse_enough(const Product<T>& product, const Product<T>& rival) {
  const double dense = dense_method(rival).cost;
  return sparse_method(product, dense).cost < dense;
}

template bool is_sparse_enough(const Product<float>&, const Product<float>&);
template bool is_sparse_enough(const Product<double>&, const Product<double>&);
template void gemm(const Product<float>&);
template void gemm(const Product<double>&);

}  // namespace reel::cpu
