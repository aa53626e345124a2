// What defines each factorisation, on general matrices. The op table has values and gradients on well-behaved ones.
#include <reel/autograd/grad.h>
#include <reel/autograd/gradcheck.h>
#include <reel/core/core.h>
#include <reel/graph/capture.h>
#include <reel/graph/session.h>

#include <cmath>

#include "tests/support/checks.h"
#include "tests/support/device.h"

namespace reel::test {
namespace {

using namespace linalg;

const TensorOptions kExact{.dtype = float64};
const TensorOptions kVariable{.dtype = float64, .requires_grad = true};

Tensor t(const Tensor& x) { return x.transpose(); }

testing::AssertionResult is_orthonormal(const Tensor& columns) {
  const Tensor product = matmul(t(columns), columns);
  return near(product, eye(columns.size(-1), kExact).expand(product.shape()), 0, 1e-12);
}

// The largest is past LAPACK's block sizes and the start of threading.
TEST(Linalg, FactorsMultiplyBack) {
  for (const Shape& shape : {Shape{2, 5, 5}, {7, 3}, {3, 3, 7}, {190, 170}, {3, 0}, {0, 3}}) {
    SCOPED_TRACE(to_string(shape));
    const Tensor a = t(t(randn(shape, kExact)).contiguous());
    const std::int64_t side = std::min(a.size(-2), a.size(-1));
    for (const bool full : {false, true}) {
      const auto [q, r] = qr(a, full);
      EXPECT_EQ(q.size(-1), full ? a.size(-2) : side);
      EXPECT_TRUE(near(matmul(q, triu(r)), a, 0, 1e-12) && equal(r, triu(r)));
      EXPECT_TRUE(is_orthonormal(q));
      const auto [u, s, vh] = svd(a, full);
      EXPECT_TRUE(near(matmul(u.narrow(-1, 0, side) * s.unsqueeze(-2), vh.narrow(-2, 0, side)), a, 0, 1e-12));
      EXPECT_TRUE(is_orthonormal(u) && is_orthonormal(t(vh)) && equal(s, sort(abs(s), -1, true).values));
      EXPECT_EQ(u.size(-1) + vh.size(-2), full ? a.size(-2) + a.size(-1) : 2 * side);
    }
    const auto [p, l, u] = lu(a);
    EXPECT_TRUE(near(matmul(p, matmul(tril(l), triu(u))), a, 0, 1e-12));
    EXPECT_TRUE(is_orthonormal(p) && all(abs(l) <= 1).item<bool>());

    const Tensor gram = matmul(t(a), a) + eye(a.size(-1), kExact);
    const Tensor spoilt = tril(gram) + triu(full_like(gram, std::nan("")), 1);
    const auto [values, vectors] = eigh(spoilt);
    EXPECT_TRUE(near(matmul(gram, vectors), vectors * values.unsqueeze(-2), 0, 1e-10));
    EXPECT_TRUE(is_orthonormal(vectors) && equal(values, sort(values).values));
    EXPECT_TRUE(identical(eigh(t(spoilt), true).eigenvalues, values));
    EXPECT_TRUE(near(matmul(cholesky(spoilt), cholesky(t(spoilt), true)), gram, 0, 1e-10));
  }
}

TEST(Linalg, SolvesWithPivotingInEveryFloatingDType) {
  for (const DType dtype : {float16, bfloat16, float32, float64}) {
    const Tensor a = tensor({{0, 2}, {4, 1}}, {.dtype = dtype});
    EXPECT_TRUE(identical(solve(a, tensor({2, 9}, {.dtype = dtype})), tensor({2, 1}, {.dtype = dtype})));
    EXPECT_TRUE(identical(det(a), tensor(-8, {.dtype = dtype})));
  }
  const Tensor a = randn({4, 6, 6}, kExact);
  const Tensor vectors = randn({4, 6}, kExact);
  EXPECT_TRUE(near(matmul(a, solve(a, vectors).unsqueeze(-1)).squeeze(-1), vectors, 0, 1e-10));
  EXPECT_TRUE(throws<DTypeError>([&] { solve(a, vectors.to(float32)); }, {"solve", "float32", "float64"}));
  const auto wanted = [](const std::vector<Tensor>& x) { return lu(x[0]).l * det(x[0]); };
  EXPECT_TRUE(autograd::gradcheck(wanted, {tensor({{0., 2., 1.}, {1., -1., 5.}, {4., 1., 3.}}, kVariable)}));
}

TEST(Linalg, TellsSingularFromBadlyScaled) {
  const Tensor counting = arange(1, 10, 1, kExact).reshape({3, 3});
  for (const Tensor& a : {counting, counting / 10, counting.to(float32), (counting / 10).to(float32), zeros({3, 3})})
    EXPECT_TRUE(throws<ValueError>([&] { inv(a); }, {"inv", "singular", "pinv"}));
  const Tensor scales = tensor({1e-200, 1.0, 1e200}, kExact);
  EXPECT_TRUE(near(inv(diag(scales)), diag(1 / scales), 1e-15, 0));
  const Tensor hilbert = 1 / (arange(10, kExact).unsqueeze(1) + arange(10, kExact) + 1);
  EXPECT_TRUE(near(inv(hilbert)[{0, 0}], tensor(100, kExact), 1e-3));
  EXPECT_TRUE(isnan(inv(full({1, 1}, std::nan("")))).item<bool>());
}

TEST(Linalg, DeterminantsOfExtremeAndSingularMatrices) {
  EXPECT_TRUE(near(det(diag(tensor({1e200, 1e200, -1e-200}, kExact))), tensor(-1e200, kExact), 1e-14));
  EXPECT_TRUE(near(slogdet(eye(400, kExact) * 10).logabsdet, tensor(400 * std::log(10), kExact), 1e-14));
  const Tensor a = tensor({{1, 2}, {2, 4}}, kVariable);
  EXPECT_TRUE(identical(stack({det(a), slogdet(a).sign, slogdet(a).logabsdet}), tensor({0., 0., -HUGE_VAL}, kExact)));
  EXPECT_TRUE(near(autograd::grad(det(a), {a})[0], tensor({{4, -2}, {-2, 1}}, kExact), 0, 1e-14));
}

TEST(Linalg, LeastSquaresOfDeficientRank) {
  for (const DType dtype : {float32, float64}) {
    // Twice the same column, so the shortest solution shares its weight evenly.
    const Tensor a = tensor({{1, 1, 0}, {1, 1, 1}, {1, 1, 2}, {1, 1, 3}}, {.dtype = dtype});
    const LeastSquares fit = lstsq(a, tensor({3, 2, 3, 6}, {.dtype = dtype}));
    EXPECT_TRUE(near(fit.solution, tensor({1, 1, 1}, {.dtype = dtype})));
    EXPECT_TRUE(near(fit.residuals, tensor(4, {.dtype = dtype})));
    EXPECT_TRUE(identical(fit.rank, tensor(2)));
    EXPECT_TRUE(identical(fit.singular_values, svd(a).s));
    EXPECT_TRUE(near(matmul(a, matmul(pinv(a), a)), a, 0, 1e-5));
    EXPECT_EQ(lstsq(a, a, 0.5).rank.item<int>(), 1);
  }
  EXPECT_TRUE(identical(pinv(zeros({2, 3})), zeros({3, 2})));
  EXPECT_TRUE(identical(lstsq(zeros({0, 2}), zeros({0})).solution, zeros({2})));
  EXPECT_TRUE(throws<ValueError>([] { pinv(eye(2), -1); }, {"rtol", "-1"}));
  const auto of_rank_two = [](const std::vector<Tensor>& x) { return lstsq(matmul(x[0], x[1]), x[2], 1e-9).solution; };
  EXPECT_TRUE(
      autograd::gradcheck(of_rank_two, {randn({4, 2}, kVariable), randn({2, 3}, kVariable), randn({4}, kVariable)}));
}

TEST(Linalg, GradientsWhereValuesRepeat) {
  const Tensor a = eye(3, kVariable);
  const auto gradient = [&](const Tensor& y) { return autograd::grad(sum(y), {a})[0]; };
  EXPECT_TRUE(near(gradient(eigh(a).eigenvalues), a));
  EXPECT_TRUE(near(gradient(svd(a.narrow(1, 0, 2), true).s), diag(tensor({1, 1, 0}, kExact))));
  EXPECT_TRUE(near(gradient(pinv(a)), -ones_like(a)));
  EXPECT_TRUE(throws<GradientError>([&] { gradient(svd(a.narrow(1, 0, 2), true).u); }, {"full_matrices"}));
  EXPECT_TRUE(throws<GradientError>([&] { gradient(qr(a.narrow(1, 0, 2), true).q); }, {"complete"}));
}

TEST(Linalg, Float32LeastSquaresKeepsColumnsAndDigits) {
  const Tensor times = rand({10000}) * 1000;
  EXPECT_TRUE(near(lstsq(stack({times, ones_like(times)}, 1), 2 * times + 50).solution, tensor({2.F, 50.F}), 1e-4));
  const Tensor a = matmul(qr(randn({6, 3})).q * tensor({1.F, 1e-2F, 1e-4F}), qr(randn({3, 3})).q);
  const Tensor b = matmul(a, randn({3}));
  const auto gradient = [&](DType dtype) {
    const Tensor x = a.to(dtype).clone().requires_grad_();
    return autograd::grad(sum(lstsq(x, b.to(dtype)).solution), {x})[0];
  };
  EXPECT_TRUE(near(gradient(float32), gradient(float64), 1e-6, 0));
}

TEST(Linalg, ATriangularSystemTakesAMatrixForAMatrix) {
  EXPECT_TRUE(identical(solve_triangular(eye(3).expand({3, 3, 3}) * 2, eye(3)), eye(3).expand({3, 3, 3}) / 2));
}

TEST(Linalg, GradientsBesideZeroAndRepeatedValues) {
  const auto gradient = [](const Tensor& values, const auto& function) {
    const Tensor a = diag(values).requires_grad_();
    return autograd::grad(function(a), {a})[0];
  };
  const Tensor last = tensor({0, 0, 1}, kExact);
  const auto overlap = [](const Tensor& vector) { return vector[0] * vector[2]; };
  const Tensor corner = outer(tensor({1, 0, 0}, kExact), last);
  EXPECT_TRUE(near(gradient(last, [&](const Tensor& a) { return overlap(eigh(a).eigenvectors.select(1, 2)); }),
                   (corner + t(corner)) / 2));
  EXPECT_TRUE(near(gradient(last, [&](const Tensor& a) { return overlap(svd(a).u.select(1, 0)); }), corner));
  EXPECT_TRUE(near(gradient(tensor({1e10, 1.0, 0.0}, kExact), det), diag(last * 1e10), 1e-14, 1e-30));
  EXPECT_TRUE(
      throws<ValueError>([&] { gradient(last, [](const Tensor& a) { return slogdet(a).logabsdet; }); }, {"slogdet"}));
}

TEST(Linalg, RefusesWhatLapackCannotCount) {
  EXPECT_TRUE(throws<ShapeError>([] { det(ones({1, 1}).expand({50000, 50000})); }, {"det", "too large"}));
}

TEST(Linalg, OnTheDeviceRunsInASessionAndIsCapturedOnlyOnTheCpu) {
  const Device device = test_device();
  const auto function = [](const Tensor& a) { return solve(a * 2, a) + pinv(a) * 4; };
  graph::Graph g;
  g.output("y", function(g.input("a", {Dim("batch"), 2, 2})));
  const graph::Session session(g, {.device = device});
  auto step = graph::capture(function);
  for (const float scale : {1, 2, 4, 8}) {
    const Tensor a = (eye(2) * scale).expand({3, 2, 2}).contiguous().to(device);
    const Tensor want = (eye(2) * (0.5 + 4 / scale)).expand({3, 2, 2});
    EXPECT_TRUE(near(session.run({{"a", a}}).at("y"), want));
    EXPECT_TRUE(device.is_cpu() ? near(step(a), want)
                                : throws<ValueError>([&] { step(a); }, {"cannot be replayed", "host"}));
  }
  EXPECT_EQ(session.plans_made(), 1);
  EXPECT_TRUE(throws<ValueError>([&] { session.run({{"a", zeros({3, 2, 2})}}); }, {"singular"}));
}

}  // namespace
}  // namespace reel::test
