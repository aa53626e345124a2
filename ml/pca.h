#pragma once

#include <reel/core/tensor.h>
#include <reel/core/tensor_dict.h>

#include <cstdint>

namespace reel::ml {

/// With neither `components` nor `variance`, all components are kept.
struct PCAOptions {
  std::int64_t components = 0;
  /// Keeps the fewest components that explain more than this share of the variance.
  double variance = 0;
  /// Scales each of `transform`'s columns to a variance of 1.
  bool whiten = false;
};

/// Principal component analysis of samples [N, features]. What it learns has their dtype and device.
///
///     ml::PCA pca({.components = 2});
///     Tensor points = pca.fit_transform(x);
class PCA {
 public:
  explicit PCA(const PCAOptions& options = {});

  /// Finds the components.
  PCA& fit(const Tensor& x);
  /// The coordinates of samples along the components. This and its inverse have gradients, and trace into graphs.
  Tensor transform(const Tensor& x) const;
  Tensor inverse_transform(const Tensor& coordinates) const;
  /// `fit`, and then `transform`.
  Tensor fit_transform(const Tensor& x);

  /// [components, features], with the most variance first. The largest element of each is positive.
  const Tensor& components() const;
  /// The samples' mean, as [features].
  const Tensor& mean() const;
  /// For each component: the variance along it, its share of the whole, and its singular value.
  const Tensor& explained_variance() const;
  const Tensor& explained_variance_ratio() const;
  const Tensor& singular_values() const;

  /// What `fit` has learnt, to be saved and loaded. The options are not part of it.
  TensorDict state_dict() const;
  void load_state_dict(const TensorDict& state);

 private:
  Tensor scales() const;

  PCAOptions options_;
  Tensor components_;
  Tensor mean_;
  Tensor explained_variance_;
  Tensor explained_variance_ratio_;
  Tensor singular_values_;
};

}  // namespace reel::ml
