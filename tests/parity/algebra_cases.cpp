// Products, linear algebra and ml.
#include <reel/ml/ml.h>

#include "tests/parity/cases.h"

namespace reel::test {
namespace {

// On general matrices, which the op table's rows do not have. Vectors are squared, since their signs are free.
void add_linalg_cases(Cases& cases) {
  for (const Sizes& shape : {Sizes{6, 4}, Sizes{2, 3, 5}}) {
    cases.function("lu with pivoting", {in(shape)}, [](X x) -> Tensors {
      const auto [p, l, u] = linalg::lu(x[0].to(float64));
      return {p, l, u};
    });
    cases.function("qr in general", {in(shape)}, [](X x) -> Tensors {
      const auto [q, r] = linalg::qr(x[0].to(float64));
      return {q, r};
    });
    cases.function("svd in general", {in(shape)}, [](X x) -> Tensors {
      const auto [u, s, vh] = linalg::svd(x[0].to(float64));
      return {square(u), s, square(vh)};
    });
  }
  cases.function("eigh of a triangle", {in({2, 4, 4})}, [](X x) -> Tensors {
    const auto [values, vectors] = linalg::eigh(x[0].to(float64), true);
    return {values, square(vectors)};
  });
  cases.function("cholesky of a triangle", {in({3, 3})},
                 [](X x) -> Tensors { return {linalg::cholesky(x[0] + 6 * eye(3, {.device = x[0].device()}), true)}; });
  cases.function("slogdet in general", {in({3, 4, 4})}, [](X x) -> Tensors {
    const auto [sign, logabsdet] = linalg::slogdet(x[0].to(float64));
    return {sign, logabsdet, linalg::det(x[0].to(float64))};
  });
  cases.function("lstsq of deficient rank", {in({9, 2}), in({9, 3})}, [](X x) -> Tensors {
    const Tensor a = cat({x[0], x[0]}, 1).to(float64);
    const linalg::LeastSquares fit = linalg::lstsq(a, x[1].to(float64), 1e-10);
    return {fit.solution, fit.rank};
  });
}

void add_ml_cases(Cases& cases) {
  for (const Sizes& shape : {Sizes{200, 6}, Sizes{7, 12}}) {
    for (const auto& [name, options] : {std::pair{"PCA", ml::PCAOptions{.components = 3}},
                                        {"PCA whitened, by variance", {.variance = 0.7, .whiten = true}}}) {
      cases.function(name, {in(shape).constant()}, [options](X x) -> Tensors {
        ml::PCA pca(options);
        const Tensor points = pca.fit_transform(x[0]);
        return {points,
                pca.inverse_transform(points),
                pca.components(),
                pca.mean(),
                pca.explained_variance(),
                pca.explained_variance_ratio(),
                pca.singular_values()};
      });
    }
  }
  // From the same centers, of which the second set leaves clusters empty. In float32, rounding could move a sample.
  for (const Arg& init : {in({5, 3}), exactly({3, 3}, {0, 0, 0, 1, 1, 1, 50, 50, 50})}) {
    cases.function("KMeans", {in({300, 3}).constant(), init.constant(), in({20, 3}).constant()}, [](X x) -> Tensors {
      ml::KMeans kmeans({.clusters = x[1].size(0), .init = x[1]});
      kmeans.fit(x[0].to(float64));
      return {kmeans.centers(),
              kmeans.labels(),
              tensor(kmeans.inertia(), {.dtype = float64}),
              tensor(kmeans.iterations()),
              kmeans.predict(x[2]),
              kmeans.transform(x[2])};
    });
  }
}

}  // namespace

void add_algebra_cases(Cases& cases) {
  cases.function("matmul with itself", {in({4, 3})}, [](X x) -> Tensors { return {matmul(x[0], x[0].transpose())}; });
  add_linalg_cases(cases);
  add_ml_cases(cases);
}

}  // namespace reel::test
