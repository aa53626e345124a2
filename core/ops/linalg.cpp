// The ops take float32 or float64 matrices with equal leading axes. The functions deal with vectors, broadcasting and
// 16-bit floats.
#include <reel/core/ops/linalg.h>

#include <reel/core/autocast.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/linalg_gradients.h>
#include <reel/core/internal/probe.h>
#include <reel/core/internal/recording.h>

#include <algorithm>
#include <limits>

namespace reel {

using detail::op;

namespace {

// The leading axes of `shape`, and then others.
Shape batch_of(const Shape& shape, std::initializer_list<Dim> more = {}) {
  Shape result;
  for (int axis = 0; axis < shape.size() - 2; ++axis) result.push_back(shape[axis]);
  for (const Dim size : more) result.push_back(size);
  return result;
}

void expect_matrices(const char* who, const Tensor& a) {
  if (a.ndim() < 2) fail<ShapeError>(who, ": needs a matrix or a batch of them, but got ", a.shape());
  detail::expect_floating(who, a);
}

// The first input of a call, once it has been checked.
struct Matrices {
  explicit Matrices(const Call& call, bool square = false) : who(call.op.name.c_str()), a(call.input(0)) {
    expect_matrices(who, a);
    if (is_half(a.dtype())) fail<DTypeError>(who, ": the op takes float32 or float64, not ", a.dtype());
    rows = a.shape()[-2];
    columns = a.shape()[-1];
    if (square && rows != columns) fail<ShapeError>(who, ": needs square matrices, but got ", a.shape());
  }

  Dim shorter_side() const {
    if (rows != columns && (rows.is_symbolic() || columns.is_symbolic()))
      fail<NoDataError>(who, ": cannot tell which side of ", a.shape(), " is the shorter; fix its sizes");
    return rows.code() < columns.code() ? rows : columns;
  }

  void add(Outputs& out, std::initializer_list<Dim> last_axes) const {
    out.add(batch_of(a.shape(), last_axes), a.dtype());
  }

  void add_solution(const Tensor& b, Outputs& out) const {
    detail::expect_same_dtype(who, a, b);
    if (b.ndim() != a.ndim() || batch_of(b.shape(), {b.shape()[-2]}) != batch_of(a.shape(), {rows}))
      fail<ShapeError>(who, ": the op takes equal leading axes and rows, but got ", a.shape(), " and ", b.shape());
    add(out, {columns, b.shape()[-1]});
  }

  const char* who;
  const Tensor& a;
  Dim rows;
  Dim columns;
};

void infer_solve(const Call& call, Outputs& out) { Matrices(call, true).add_solution(call.input(1), out); }

void infer_square(const Call& call, Outputs& out) {
  const Matrices x(call, true);
  x.add(out, {x.rows, x.rows});
}

void infer_det(const Call& call, Outputs& out) { Matrices(call, true).add(out, {}); }

void infer_slogdet(const Call& call, Outputs& out) {
  for (int i = 0; i < 2; ++i) infer_det(call, out);
}

void infer_eigh(const Call& call, Outputs& out) {
  const Matrices x(call, true);
  x.add(out, {x.rows});
  x.add(out, {x.rows, x.rows});
}

void infer_qr(const Call& call, Outputs& out) {
  const Matrices x(call);
  const Dim inner = call.attrs[0].flag() ? x.rows : x.shorter_side();
  x.add(out, {x.rows, inner});
  x.add(out, {inner, x.columns});
}

void infer_lu(const Call& call, Outputs& out) {
  const Matrices x(call);
  x.add(out, {x.rows, x.rows});
  x.add(out, {x.rows, x.shorter_side()});
  x.add(out, {x.shorter_side(), x.columns});
}

void infer_svd(const Call& call, Outputs& out) {
  const Matrices x(call);
  const bool full = call.attrs[0].flag();
  x.add(out, {x.rows, full ? x.rows : x.shorter_side()});
  x.add(out, {x.shorter_side()});
  x.add(out, {full ? x.columns : x.shorter_side(), x.columns});
}

void expect_rtol(const Call& call) {
  if (!(call.attrs[0].real() >= 0))
    fail<ValueError>(call.op.name, ": rtol must be 0 or more, not ", call.attrs[0].real());
}

void infer_pinv(const Call& call, Outputs& out) {
  const Matrices x(call);
  expect_rtol(call);
  x.add(out, {x.columns, x.rows});
}

void infer_lstsq(const Call& call, Outputs& out) {
  const Matrices x(call);
  expect_rtol(call);
  x.add_solution(call.input(1), out);
  out.add(batch_of(x.a.shape()), int64);
  x.add(out, {x.shorter_side()});
}

// a's pseudo-inverse is v u', with the values too small to count left out.
struct InverseFactors {
  explicit InverseFactors(const Call& call) {
    const Outputs parts = apply_all(op<"svd">(), {detail::precise(call.input(0))}, {false});
    s = parts[1];
    counts = s > s.narrow(-1, 0, std::min<std::int64_t>(s.size(-1), 1)) * call.attrs[0].real();
    const detail::Probed may_divide_by_zero(detail::Region::lenient);
    v = parts[2].transpose() * where(counts, 1 / s, 0).unsqueeze(-2);
    u_transposed = parts[0].transpose();
  }

  Tensor s, counts, v, u_transposed;
};

Outputs decompose_pinv(const Call& call) {
  const InverseFactors factors(call);
  return detail::rounded_like(matmul(factors.v, factors.u_transposed), call.input(0));
}

Outputs decompose_lstsq(const Call& call) {
  const InverseFactors factors(call);
  const Tensor& a = call.input(0);
  const Tensor solution = matmul(factors.v, matmul(factors.u_transposed, detail::precise(call.input(1))));
  return {detail::rounded_like(solution, a), sum(factors.counts, -1).to(a.device()),
          detail::rounded_like(factors.s, a)};
}

// Only the CPU has kernels.
Outputs through_host(const Call& call) {
  std::vector<Tensor> inputs;
  for (const TensorRef input : call.inputs) inputs.push_back(input->to(Device()));
  Outputs out = apply_all(call.op, detail::refs(inputs), call.attrs);
  for (int i = 0; i < out.size(); ++i) out[i] = out[i].to(call.input(0).device());
  return out;
}

Outputs run(const Op& which, std::vector<Tensor> inputs, Attrs attrs = {}) {
  const char* who = which.name.c_str();
  const DType dtype = inputs[0].dtype();
  if (const Device device = inputs[0].device(); !device.is_cpu() && !device.is_meta()) {
    detail::expect_not_recording(who, "linalg on a GPU copies through the host; run this step eagerly, or on the CPU");
  }
  detail::expect_same_dtype(who, inputs[0], inputs.back());
  for (Tensor& x : inputs) x = x.to(detail::widened(dtype));
  Outputs out = apply_all(which, detail::refs(inputs), attrs);
  for (int i = 0; i < out.size(); ++i) {
    if (is_floating(out[i].dtype())) out[i] = out[i].to(dtype);
  }
  return out;
}

// The two sides of a x = b, as matrices with equal leading axes.
struct System {
  System(const char* who, const Tensor& left, const Tensor& right, bool takes_batch_of_vectors = true) {
    expect_matrices(who, left);
    is_vector =
        right.ndim() == 1 || (takes_batch_of_vectors && right.shape() == batch_of(left.shape(), {left.shape()[-2]}));
    b = is_vector ? right.unsqueeze(-1) : right;
    if (b.ndim() < 2 || b.shape()[-2] != left.shape()[-2]) {
      fail<ShapeError>(who, ": the right side ", right.shape(), " does not fit the matrix ", left.shape(),
                       "\n  it must have ", left.shape()[-2], " rows");
    }
    Shape shape = broadcast_shapes(batch_of(left.shape()), batch_of(b.shape()), who);
    for (int i = 0; i < 2; ++i) shape.push_back(-1);
    a = left.expand(shape);
    b = b.expand(shape);
  }

  Tensor as_given(const Tensor& x) const { return is_vector ? x.squeeze(-1) : x; }

  Tensor a, b;
  bool is_vector;
};

double rtol_for(const char* who, const Tensor& a, std::optional<double> given) {
  expect_matrices(who, a);
  if (given) return *given;
  if (a.shape()[-2].is_symbolic() || a.shape()[-1].is_symbolic())
    fail<NoDataError>(who, ": the default rtol depends on the sizes of ", a.shape(), "; give one");
  // Rounding the elements moves a singular value by less than the first, and the computation by less than the second.
  const auto [shorter, longer] = std::minmax({a.size(-2), a.size(-1)});
  return std::max(a.dtype() == float64 ? 0.0 : std::numeric_limits<float>::epsilon() * static_cast<double>(shorter),
                  std::numeric_limits<double>::epsilon() * static_cast<double>(longer));
}

}  // namespace

std::vector<Op> detail::linalg_ops() {
  const auto declared = [](const char* name, int inputs, std::vector<AttrSpec> attrs,
                           void (*infer)(const Call&, Outputs&), void (*gradient)(Backward&),
                           std::uint32_t constant_outputs = 0, Outputs(*decompose)(const Call&) = through_host) {
    return Op{.name = name,
              .inputs = inputs,
              .attrs = std::move(attrs),
              .infer = infer,
              .gradient = gradient,
              .saves_inputs = ~0U,
              .saves_outputs = ~0U,
              .constant_outputs = constant_outputs,
              .decompose = decompose};
  };
  return {
      declared("solve", 2, {}, infer_solve, solve_gradient),
      declared("solve_triangular", 2, {{"upper", kInteger}, {"unit_diagonal", kInteger}}, infer_solve,
               solve_triangular_gradient),
      declared("lstsq", 2, {{"rtol", kReal}}, infer_lstsq, lstsq_gradient, bit(2), decompose_lstsq),
      declared("inv", 1, {}, infer_square, inv_gradient),
      declared("pinv", 1, {{"rtol", kReal}}, infer_pinv, pinv_gradient, 0, decompose_pinv),
      declared("det", 1, {}, infer_det, det_gradient),
      declared("cofactors", 1, {}, infer_square, cofactors_gradient),
      declared("slogdet", 1, {}, infer_slogdet, slogdet_gradient, bit(0)),
      declared("cholesky", 1, {}, infer_square, cholesky_gradient),
      declared("qr", 1, {{"complete", kInteger}}, infer_qr, qr_gradient),
      declared("lu", 1, {}, infer_lu, lu_gradient, bit(0)),
      declared("eigh", 1, {}, infer_eigh, eigh_gradient),
      declared("svd", 1, {{"full_matrices", kInteger}}, infer_svd, svd_gradient),
  };
}

Tensor detail::cofactors(const Tensor& a) { return run(op<"cofactors">(), {a})[0]; }

namespace linalg {

Tensor solve(const Tensor& a, const Tensor& b) {
  const System system("solve", a, b);
  return system.as_given(run(op<"solve">(), {system.a, system.b})[0]);
}

Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options) {
  const System system("solve_triangular", a, b, false);
  return system.as_given(
      run(op<"solve_triangular">(), {system.a, system.b}, {options.upper, options.unit_diagonal})[0]);
}

LeastSquares lstsq(const Tensor& a, const Tensor& b, std::optional<double> rtol) {
  const System system("lstsq", a, b);
  const Outputs out = run(op<"lstsq">(), {system.a, system.b}, {rtol_for("lstsq", a, rtol)});
  const Autocast exact(std::nullopt);
  const Tensor residuals = sum(square(matmul(system.a, out[0]) - system.b), -2);
  return {system.as_given(out[0]), system.as_given(residuals), out[1], out[2]};
}

Tensor inv(const Tensor& a) { return run(op<"inv">(), {a})[0]; }
Tensor pinv(const Tensor& a, std::optional<double> rtol) {
  return run(op<"pinv">(), {a}, {rtol_for("pinv", a, rtol)})[0];
}
Tensor det(const Tensor& a) { return run(op<"det">(), {a})[0]; }

SignAndLog slogdet(const Tensor& a) {
  const Outputs out = run(op<"slogdet">(), {a});
  return {out[0], out[1]};
}

Tensor cholesky(const Tensor& a, bool upper) {
  expect_matrices("cholesky", a);
  const Tensor lower = run(op<"cholesky">(), {upper ? a.transpose() : a})[0];
  return upper ? lower.transpose() : lower;
}

QR qr(const Tensor& a, bool complete) {
  const Outputs out = run(op<"qr">(), {a}, {complete});
  return {out[0], out[1]};
}

LU lu(const Tensor& a) {
  const Outputs out = run(op<"lu">(), {a});
  return {out[0], out[1], out[2]};
}

Eigenpairs eigh(const Tensor& a, bool upper) {
  expect_matrices("eigh", a);
  const Outputs out = run(op<"eigh">(), {upper ? a.transpose() : a});
  return {out[0], out[1]};
}

SVD svd(const Tensor& a, bool full_matrices) {
  const Outputs out = run(op<"svd">(), {a}, {full_matrices});
  return {out[0], out[1], out[2]};
}

}  // namespace linalg
}  // namespace reel
