#pragma once

#include <reel/core/tensor.h>
#include <reel/core/tensor_dict.h>

#include <cstdint>

namespace reel::ml {

/// Options of KMeans.
struct KMeansOptions {
  std::int64_t clusters = 8;
  /// The centers to start from, [clusters, features]. Without them, k-means++ draws some; see `manual_seed`.
  Tensor init = {};
  /// How many draws are tried. The one that ends with the least inertia is kept.
  std::int64_t runs = 1;
  std::int64_t max_iterations = 300;
  /// It stops once the centers' squared movement is at most this times the features' mean variance.
  double tolerance = 1e-4;
};

/// Lloyd's k-means on samples [N, features], on their device.
///
///     ml::KMeans kmeans({.clusters = 3});
///     Tensor labels = kmeans.fit_predict(x);
class KMeans {
 public:
  explicit KMeans(KMeansOptions options = {});

  /// Finds the centers.
  KMeans& fit(const Tensor& x);
  /// The nearest center of each sample, as int64 [N].
  Tensor predict(const Tensor& x) const;
  /// `fit`, and then its samples' clusters.
  Tensor fit_predict(const Tensor& x);
  /// The distance of each sample from each center, as [N, clusters].
  Tensor transform(const Tensor& x) const;

  /// [clusters, features].
  const Tensor& centers() const;
  /// These three describe the last `fit`: its samples' clusters, and the sum of their squared distances from them.
  const Tensor& labels() const;
  double inertia() const;
  std::int64_t iterations() const;

  /// The centers, to be saved and loaded.
  TensorDict state_dict() const;
  void load_state_dict(const TensorDict& state);

 private:
  KMeansOptions options_;
  Tensor centers_;
  Tensor labels_;
  double inertia_ = 0;
  std::int64_t iterations_ = 0;
};

}  // namespace reel::ml
