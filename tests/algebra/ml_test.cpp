// On data whose answer is known by construction. scripts/check-parity compares with scikit-learn.
#include <reel/core/core.h>
#include <reel/graph/session.h>
#include <reel/ml/ml.h>

#include <cmath>

#include "tests/support/checks.h"
#include "tests/support/device.h"

namespace reel::test {
namespace {

using ml::KMeans;
using ml::PCA;

// The second has too many samples to decompose at once.
TEST(Pca, FindsKnownAxesOnTheDevice) {
  const Tensor axes = tensor({{0.6, 0.8, 0.0}, {0.0, 0.0, 1.0}, {0.8, -0.6, 0.0}});
  for (const int copies : {1, 1000}) {
    const Tensor lengths = diag(tensor({4.F, 2.F, 1.F}));
    const Tensor coordinates = cat({lengths, -lengths}).expand({copies, 6, 3}).reshape({-1, 3});
    const Tensor x = (matmul(coordinates, axes) + 100).to(test_device());
    PCA pca({.variance = 0.9});
    EXPECT_TRUE(near(pca.fit_transform(x), coordinates.narrow(1, 0, 2), 0, 1e-4));
    EXPECT_EQ(pca.components().device(), x.device());
    EXPECT_TRUE(near(pca.components(), axes.narrow(0, 0, 2), 0, 1e-5));
    EXPECT_TRUE(near(pca.mean(), full({3}, 100.F)));
    EXPECT_TRUE(near(pca.explained_variance_ratio(), tensor({16.F, 4.F}) / 21));
    EXPECT_TRUE(near(pca.explained_variance(), tensor({32.F, 8.F}) * copies / (6 * copies - 1)));
    EXPECT_TRUE(near(square(pca.singular_values()), tensor({32.F, 8.F}) * copies));
  }
}

TEST(Pca, WhitensInvertsSavesAndTraces) {
  const Tensor x = matmul(randn({50, 4}, {.dtype = float64}), randn({4, 4}, {.dtype = float64})) + 3;
  PCA pca({.whiten = true});
  const Tensor white = pca.fit_transform(x);
  EXPECT_TRUE(near(matmul(white.transpose(), white) / 49, eye(4), 0, 1e-10));
  EXPECT_TRUE(near(pca.inverse_transform(white), x, 0, 1e-10));

  PCA loaded({.whiten = true});
  TensorDict state = pca.state_dict();
  loaded.load_state_dict(state);
  state.set("mean", zeros({5}));
  EXPECT_TRUE(throws<ShapeError>([&] { loaded.load_state_dict(state); }, {"mean", "[5]"}));
  graph::Graph g;
  g.output("y", loaded.transform(g.input("x", {Dim("batch"), 4}, float64)));
  EXPECT_TRUE(near(graph::Session(g).run({{"x", x}}).at("y"), white, 0, 1e-10));
  EXPECT_TRUE(near(PCA({.whiten = true}).fit_transform(ones({3, 2}, {.dtype = uint8})), zeros({3, 2})));
}

TEST(KMeans, FindsBlobsFarFromTheOriginOnTheDevice) {
  manual_seed(1);
  const Tensor truth = arange(300) / 100;
  const Tensor blobs = truth.to(int64);
  const Tensor x = index_select(tensor({{0.F, 0.F}, {30.F, 0.F}, {0.F, 30.F}}), 0, blobs) + randn({300, 2}) + 1e5;
  KMeans kmeans({.clusters = 3});
  const Tensor labels = kmeans.fit_predict(x.to(test_device())).to("cpu");
  const Tensor names = labels.reshape({3, 100}).select(1, 0);
  EXPECT_TRUE(identical(sort(names).values, arange(3)));
  EXPECT_TRUE(identical(labels, index_select(names, 0, blobs)));
  const Tensor groups = x.to(float64).reshape({3, 100, 2});
  EXPECT_TRUE(near(index_select(kmeans.centers().to("cpu"), 0, names), mean(groups, 1), 0, 0.01));
  EXPECT_NEAR(kmeans.inertia(), sum(square(groups - mean(groups, 1, true))).item<double>(), 0.01);

  KMeans loaded;
  loaded.load_state_dict(kmeans.state_dict());
  EXPECT_TRUE(identical(loaded.predict(x.to(test_device())), labels));
  EXPECT_TRUE(
      near(loaded.transform(x.to(test_device())), norm(x.unsqueeze(1) - kmeans.centers().to("cpu"), 2, 2), 0, 0.01));
}

TEST(KMeans, FillsEmptyClustersAndStopsWhenTold) {
  const Tensor x = tensor({0, 1, 10, 11, 30}).unsqueeze(1);
  const Tensor init = tensor({0, 10, 1000}).unsqueeze(1);
  KMeans kmeans({.clusters = 3, .init = init});
  EXPECT_TRUE(near(kmeans.fit(x).centers().flatten(), tensor({0.5, 10.5, 30.0}), 0, 1e-4));
  EXPECT_EQ(KMeans({.clusters = 3, .init = init, .max_iterations = 1}).fit(x).iterations(), 1);
  EXPECT_TRUE(identical(KMeans({.clusters = 3}).fit(ones({4, 2})).centers(), ones({3, 2})));
}

TEST(KMeans, KeepsTheBestOfSeveralRuns) {
  const Tensor x = rand({200, 2});
  manual_seed(5);
  std::vector<double> each(4);
  for (double& inertia : each) inertia = KMeans().fit(x).inertia();
  manual_seed(5);
  EXPECT_EQ(KMeans({.runs = 4}).fit(x).inertia(), min(tensor(each)).item<double>());
  EXPECT_GT(var(tensor(each)).item<double>(), 0);
}

TEST(Ml, Float32KeepsSmallScalesBesideLargeOnes) {
  const Tensor scales = tensor({1e9F, 1.F, 0.1F});
  EXPECT_TRUE(near(PCA().fit(randn({9000, 3}) * scales).explained_variance(), square(scales), 0.1, 0));
  const Tensor centers = tensor({{0.F}, {1.F}, {20000.F}});
  const Tensor x = repeat_interleave(centers, 50, 0) + 0.01 * randn({150, 1});
  KMeans kmeans({.clusters = 3, .init = centers});
  EXPECT_TRUE(identical(kmeans.fit_predict(x), repeat_interleave(arange(3), 50, 0)));
  EXPECT_TRUE(identical(kmeans.predict(tensor({{1.F}, {std::nanf("")}})), tensor({1, -1})));
  const Tensor on_centers = kmeans.centers().clone().requires_grad_();
  sum(kmeans.transform(on_centers)).backward();
  EXPECT_TRUE(all(isfinite(on_centers.grad())).item<bool>());
}

TEST(Ml, BadInputNamesItsFault) {
  const Tensor x = randn({5, 3});
  const Tensor spoilt = x.clone();
  spoilt[{3, 1}] = std::nan("");
  EXPECT_TRUE(throws<ValueError>([&] { PCA().fit(spoilt); }, {"PCA", "sample 3", "NaN"}));
  EXPECT_TRUE(throws<ValueError>([&] { PCA().transform(x); }, {"fit first"}));
  EXPECT_TRUE(throws<ValueError>([&] { KMeans().inertia(); }, {"fit first"}));
  EXPECT_TRUE(throws<ValueError>([&] { PCA({.components = 1, .variance = 0.5}); }, {"not both"}));
  EXPECT_TRUE(throws<ValueError>([&] { PCA({.variance = 95}); }, {"below 1"}));
  EXPECT_TRUE(throws<ValueError>([&] { KMeans({.clusters = 0}); }, {"clusters"}));
  EXPECT_TRUE(throws<ShapeError>([&] { PCA({.components = 4}).fit(x); }, {"4 components", "[5, 3]"}));
  EXPECT_TRUE(throws<ShapeError>([&] { PCA().fit(x).transform(ones({5, 2})); }, {"[samples, 3]", "[5, 2]"}));
  EXPECT_TRUE(throws<ShapeError>([&] { KMeans().fit(x); }, {"at least 8", "[5, 3]"}));
  EXPECT_TRUE(throws<ShapeError>([&] { KMeans({.clusters = 2, .init = x}).fit(x); }, {"[2, 3]", "[5, 3]"}));
}

}  // namespace
}  // namespace reel::test
