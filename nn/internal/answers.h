// How metrics read a classifier's output.
#pragma once

#include <reel/nn/internal/metric_state.h>

#include <optional>

namespace reel::nn::detail {

struct MetricBatch {
  const Tensor& output;
  const Tensor& target;
  const Tensor& sample_weight;
};

/// The right answers for a batch, with the scores that the model gave them.
struct Answers {
  bool of_classes;
  Tensor scores;     ///< [N, C, ...] for classes; otherwise shaped as `truth`.
  Tensor truth;      ///< int64 classes [N, ...], or bools. An ignored label has become class 0.
  Tensor weights;    ///< Shaped as `truth`, in the dtype of Totals; undefined if all are 1.
  double threshold;  ///< Above which a score says yes.

  /// Shaped as `truth`.
  Tensor predicted() const;
  Tensor weights_or_ones() const;
};

/// With a `threshold`, each output is a yes-or-no answer.
Answers read_answers(const MetricState& metric, const MetricBatch& batch, std::optional<double> threshold);

/// Refuses classes that the scores do not have.
void check_truth(const MetricState& metric, const Answers& answers);

/// A weight for each element of `like`, in the dtype of Totals.
Tensor spread_weights(const MetricState& metric, const Tensor& sample_weight, const Tensor& like);

void expect_same_shape(const MetricState& metric, const Tensor& output, const Tensor& target);

}  // namespace reel::nn::detail
