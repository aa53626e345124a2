// Each matrix of a batch is copied into the scratch as LAPACK wants it, which overwrites it. That copy also widens
// float32, so results are rounded once.
#include <reel/core/threads.h>
#include <reel/cpu/blas.h>
#include <reel/cpu/kernels/kernels.h>
#include <reel/cpu/lapack.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

namespace reel::cpu {
namespace {

using lapack::Int;

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
// Past these, LAPACK's 32-bit counts of elements and of working memory overflow.
constexpr std::int64_t kMostElements = (std::int64_t{1} << 31) - 1;
constexpr std::int64_t kLongestShorterSide = 20000;
constexpr std::int64_t kLeastWorkForThreads = 1 << 22;

// Column-major.
struct Matrix {
  double* data;
  Int rows;
  Int columns;

  double& operator()(std::int64_t i, std::int64_t j) const { return data[i + j * rows]; }
  std::int64_t count() const { return std::int64_t{rows} * columns; }

  template <class Element>
  void fill(const Element& element) const {
    for (Int j = 0; j < columns; ++j) {
      for (Int i = 0; i < rows; ++i) (*this)(i, j) = element(i, j);
    }
  }
  void set_identity() const {
    fill([](Int i, Int j) { return i == j ? 1 : 0; });
  }
};

// A kernel's function is called twice: to measure the scratch, and then to run.
class Job {
 public:
  Job(const Call& of, const Outputs* outputs, void* scratch)
      : call(of), outputs_(outputs), scratch_(static_cast<std::byte*>(scratch)) {
    const Shape& shape = of.input(0).shape();
    if (std::min<std::int64_t>(shape[-2], shape[-1]) > kLongestShorterSide) fail_too_large();
    a = matrix(shape[-2], shape[-1]);
    side = std::min(a.rows, a.columns);
  }

  template <class T>
  std::span<T> take(std::int64_t count) {
    if (count > kMostElements) fail_too_large();
    const std::size_t start = std::exchange(used_, used_ + ceil_div(count * sizeof(T), 64) * 64);
    return scratch_ == nullptr ? std::span<T>() : std::span(reinterpret_cast<T*>(scratch_ + start), count);
  }
  Matrix matrix(std::int64_t rows, std::int64_t columns) {
    if (std::max(rows, columns) > kMostElements) fail_too_large();
    return {take<double>(rows * columns).data(), static_cast<Int>(rows), static_cast<Int>(columns)};
  }
  /// As much as LAPACK has asked for, and never the one element that would be another question.
  std::span<double> work(double wanted) { return take<double>(std::max<std::int64_t>(std::llround(wanted), 2)); }
  std::size_t scratch_bytes() const { return used_; }

  /// Calls `body` for each matrix of the batch, with that of the first input in `a`.
  template <class Body>
  void for_each(const Body& body) {
    if (outputs_ == nullptr) return;
    const BlasThreads threads(a.count() * side >= kLeastWorkForThreads ? num_threads() : 1);
    std::int64_t count = 1;
    for (int axis = 0; axis < call.input(0).ndim() - 2; ++axis) count *= call.input(0).size(axis);
    for (position_ = 0; position_ < count; ++position_) {
      read(0, a);
      body();
    }
  }

  void read(int input, const Matrix& to) const {
    if (to.count() != 0) elements_of(call.input(input)).copy_to(to.data, float64, 0, to.count());
  }
  void write(int output, const Matrix& from) const {
    if (from.count() != 0) elements_of((*outputs_)[output]).copy_from(from.data, float64, 0, from.count());
  }
  void write(int output, std::span<const double> values) const {
    const std::int64_t count = std::ssize(values);
    if (count != 0) Elements((*outputs_)[output]).copy_from(values.data(), float64, position_ * count, count);
  }
  void write(int output, double value) const { write(output, std::span(&value, 1)); }

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    const Shape& shape = call.input(0).shape();
    fail<ValueError>(call.op.name, ": ",
                     shape.size() > 2 ? message("matrix ", position_, " of the batch ") : "the matrix ", shape, " ",
                     parts...);
  }

  const Call& call;
  Matrix a = {};
  Int side = 0;  ///< The shorter.

 private:
  [[noreturn]] void fail_too_large() const {
    fail<ShapeError>(call.op.name, ": ", call.input(0).shape(),
                     " is too large for LAPACK, which takes matrices of under ",
                     "2^31 elements with a side of at most ", kLongestShorterSide);
  }

  Elements elements_of(const Tensor& x) const {
    Elements elements(x, x.shape(), {x.ndim() - 1, x.ndim() - 2});
    elements.move_to(address_of(x) + batch_offset(x, position_) * static_cast<std::int64_t>(size_of(x.dtype())));
    return elements;
  }

  const Outputs* outputs_;
  std::byte* scratch_;
  std::size_t used_ = 0;
  std::int64_t position_ = 0;
};

constexpr const char* kSingularAdvice = "\n  linalg::lstsq and linalg::pinv take singular matrices";

// Rounding seldom leaves a pivot at exactly zero. One that is no larger than the rounding in the terms which were
// subtracted from it could be anything, and a small one that no cancellation has made is sound.
void expect_regular(const Job& job) {
  const Matrix& lu = job.a;
  const double of_elements = job.call.input(0).dtype() == float64 ? 0 : 4 * std::numeric_limits<float>::epsilon();
  for (Int k = 0; k < job.side; ++k) {
    double subtracted = 0;
    for (Int j = 0; j < k; ++j) subtracted += std::abs(lu(k, j) * lu(j, k));
    if (std::isfinite(subtracted) && std::abs(lu(k, k)) <= std::max(k * kEpsilon, of_elements) * subtracted)
      job.refuse("is singular: its column ", +k, k == 0 ? " is zero" : " depends on those before it", kSingularAdvice);
  }
}

void expect_finite(const Job& job, bool only_lower) {
  for (Int j = 0; j < job.a.columns; ++j) {
    for (Int i = only_lower ? j : 0; i < job.a.rows; ++i) {
      if (!std::isfinite(job.a(i, j))) job.refuse("has ", job.a(i, j), " at [", +i, ", ", +j, "]; it must be finite");
    }
  }
}

// Serves `inv` too, whose right side is the identity.
void solve(Job& job) {
  const bool inverts = job.call.inputs.size() == 1;
  const Matrix b = job.matrix(job.side, inverts ? job.side : job.call.input(1).size(-1));
  Int* const pivots = job.take<Int>(job.side).data();
  job.for_each([&] {
    lapack::factor_lu(job.side, job.side, job.a.data, pivots);
    expect_regular(job);
    inverts ? b.set_identity() : job.read(1, b);
    lapack::solve_lu(job.side, job.a.data, pivots, b.columns, b.data);
    job.write(0, b);
  });
}

void solve_triangular(Job& job) {
  const bool unit = job.call.attrs[1].flag();
  const Matrix b = job.matrix(job.side, job.call.input(1).size(-1));
  job.for_each([&] {
    for (Int k = 0; k < job.side && !unit; ++k) {
      if (job.a(k, k) == 0) job.refuse("is singular: element ", +k, " of its diagonal is zero");
    }
    job.read(1, b);
    lapack::solve_triangular(job.side, job.a.data, job.call.attrs[0].flag(), unit, b.columns, b.data);
    job.write(0, b);
  });
}

// fraction * 2^exponent, which no partial product can overflow.
struct Determinant {
  Determinant(const Matrix& lu, const Int* pivots) {
    for (Int k = 0; k < lu.rows; ++k) {
      int more = 0;
      fraction = std::frexp(fraction * lu(k, k) * (pivots[k] == k + 1 ? 1 : -1), &more);
      if (std::isfinite(fraction)) exponent += more;
    }
    if (fraction == 0) fraction = 0;  // never -0
  }

  double fraction = 1;
  int exponent = 0;
};

// Serves `slogdet` too.
template <bool AsLogarithm>
void det(Job& job) {
  Int* const pivots = job.take<Int>(job.side).data();
  job.for_each([&] {
    lapack::factor_lu(job.side, job.side, job.a.data, pivots);
    const auto [fraction, exponent] = Determinant(job.a, pivots);
    if constexpr (AsLogarithm) {
      job.write(0, fraction == 0 || std::isnan(fraction) ? fraction : std::copysign(1, fraction));
      job.write(1, std::log(2 * std::abs(fraction)) + (exponent - 1) * std::log(2));
    } else {
      job.write(0, std::ldexp(fraction, exponent));
    }
  });
}

// det(a) inv(a)'. It is smooth in a, so a zero pivot may be replaced by one that is too small to matter.
void cofactors(Job& job) {
  const Matrix inverse = job.matrix(job.side, job.side);
  Int* const pivots = job.take<Int>(job.side).data();
  job.for_each([&] {
    lapack::factor_lu(job.side, job.side, job.a.data, pivots);
    double largest = 1e-100;
    int zeros = 0;
    for (Int k = 0; k < job.side; ++k) {
      for (Int i = 0; i <= k; ++i) largest = std::max(largest, std::abs(job.a(i, k)));
      zeros += job.a(k, k) == 0 ? 1 : 0;
    }
    for (Int k = 0; k < job.side; ++k) {
      if (job.a(k, k) == 0)
        job.a(k, k) = std::ldexp(largest, -std::clamp(600 / zeros, 52, 300));  // the inverse stays finite
    }
    const Determinant scale(job.a, pivots);
    inverse.set_identity();
    lapack::solve_lu(job.side, job.a.data, pivots, job.side, inverse.data);
    job.a.fill([&](Int i, Int j) { return std::ldexp(scale.fraction * inverse(j, i), scale.exponent); });
    job.write(0, job.a);
  });
}

void cholesky(Job& job) {
  job.for_each([&] {
    expect_finite(job, true);
    if (const Int order = lapack::factor_cholesky(job.side, job.a.data))
      job.refuse("is not positive definite: its leading ", order, " x ", order, " block is not");
    job.a.fill([&](Int i, Int j) { return i >= j ? job.a(i, j) : 0; });
    job.write(0, job.a);
  });
}

void qr(Job& job) {
  const Matrix& a = job.a;
  const Matrix q = job.matrix(a.rows, job.call.attrs[0].flag() ? a.rows : job.side);
  const Matrix r = job.matrix(q.columns, a.columns);
  double* const scales = job.take<double>(job.side).data();
  double wanted[2] = {};
  lapack::factor_qr(a.rows, a.columns, a.data, scales, {wanted, 1});
  lapack::form_q(q.rows, q.columns, job.side, q.data, scales, {wanted + 1, 1});
  const std::span<double> work = job.work(std::max({wanted[0], wanted[1], static_cast<double>(a.columns)}));
  job.for_each([&] {
    lapack::factor_qr(a.rows, a.columns, a.data, scales, work);
    r.fill([&](Int i, Int j) { return i <= j ? a(i, j) : 0; });
    q.fill([&](Int i, Int j) { return j < job.side ? a(i, j) : 0; });
    lapack::form_q(q.rows, q.columns, job.side, q.data, scales, work);
    job.write(0, q);
    job.write(1, r);
  });
}

void lu(Job& job) {
  const Matrix& a = job.a;
  const Matrix p = job.matrix(a.rows, a.rows);
  const Matrix l = job.matrix(a.rows, job.side);
  const Matrix u = job.matrix(job.side, a.columns);
  Int* const pivots = job.take<Int>(job.side).data();
  const std::span<Int> sources = job.take<Int>(a.rows);
  job.for_each([&] {
    lapack::factor_lu(a.rows, a.columns, a.data, pivots);
    std::iota(sources.begin(), sources.end(), 0);
    for (Int k = 0; k < job.side; ++k) std::swap(sources[k], sources[pivots[k] - 1]);
    p.fill([&](Int i, Int j) { return sources[j] == i ? 1 : 0; });
    l.fill([&](Int i, Int j) { return i > j ? a(i, j) : i == j ? 1 : 0; });
    u.fill([&](Int i, Int j) { return i <= j ? a(i, j) : 0; });
    job.write(0, p);
    job.write(1, l);
    job.write(2, u);
  });
}

void eigh(Job& job) {
  const std::span<double> values = job.take<double>(job.side);
  double wanted = 0;
  Int wanted_integers = 0;
  lapack::eigh(job.side, job.a.data, values.data(), {&wanted, 1}, {&wanted_integers, 1});
  const std::span<double> work = job.work(wanted);
  const std::span<Int> integers = job.take<Int>(std::max(wanted_integers, 2));
  job.for_each([&] {
    expect_finite(job, true);
    if (!lapack::eigh(job.side, job.a.data, values.data(), work, integers)) job.refuse("did not let LAPACK converge");
    job.write(0, values);
    job.write(1, job.a);
  });
}

void svd(Job& job) {
  const Matrix& a = job.a;
  const bool full = job.call.attrs[0].flag();
  const Matrix u = job.matrix(a.rows, full ? a.rows : job.side);
  const Matrix vh = job.matrix(full ? a.columns : job.side, a.columns);
  const std::span<double> s = job.take<double>(job.side);
  Int* const integers = job.take<Int>(8 * job.side).data();
  const auto decompose = [&](std::span<double> work) {
    return lapack::svd(a.rows, a.columns, full, a.data, u.data, s.data(), vh.data, work, integers);
  };
  double wanted = 0;
  decompose({&wanted, 1});
  const std::span<double> work = job.work(wanted);
  job.for_each([&] {
    expect_finite(job, false);
    if (job.side == 0) {
      u.set_identity();
      vh.set_identity();
    } else if (!decompose(work)) {
      job.refuse("did not let LAPACK converge");
    }
    job.write(0, u);
    job.write(1, s);
    job.write(2, vh);
  });
}

template <void (*Function)(Job&)>
void add(const char* op) {
  add_kernel(op, {.run =
                      [](const KernelCall& call) {
                        Job job(call, &call.outputs, call.scratch);
                        Function(job);
                      },
                  .scratch =
                      [](const Call& call) {
                        Job job(call, nullptr, nullptr);
                        Function(job);
                        return job.scratch_bytes();
                      }});
}

}  // namespace

void register_linalg() {
  add<solve>("solve");
  add<solve>("inv");
  add<solve_triangular>("solve_triangular");
  add<det<false>>("det");
  add<det<true>>("slogdet");
  add<cofactors>("cofactors");
  add<cholesky>("cholesky");
  add<qr>("qr");
  add<lu>("lu");
  add<eigh>("eigh");
  add<svd>("svd");
}

}  // namespace reel::cpu
