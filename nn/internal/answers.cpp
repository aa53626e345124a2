#include <reel/nn/internal/answers.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/requirements.h>
#include <reel/core/internal/targets.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/creation.h>
#include <reel/core/ops/reductions.h>

namespace reel::nn::detail {
namespace {

bool holds_classes(OutputKind kind, const Tensor& output) {
  if (kind == OutputKind::class_logits || kind == OutputKind::class_probabilities) return true;
  return (kind == OutputKind::unknown || kind == OutputKind::values) && output.ndim() > 1 && output.size(1) > 1;
}

Answers read_classes(const MetricState& metric, const Tensor& output, const Tensor& target, const Tensor& weights) {
  if (output.ndim() == 0) fail<ShapeError>(metric.name, ": the output [] has no classes");
  if (output.ndim() == 1) return read_classes(metric, output.unsqueeze(0), target.unsqueeze(0), weights);
  Shape samples;
  for (int axis = 0; axis < output.ndim(); ++axis) {
    if (axis != 1) samples.push_back(output.shape()[axis]);
  }
  const bool has_labels = target.shape() == samples;
  if (!has_labels && target.shape() != output.shape()) {
    fail<ShapeError>(metric.name, ": for the output ", output.shape(), " the target must be classes ", samples,
                     " or have the output's shape, but is ", target.shape());
  }
  Answers answers{true, output, has_labels ? target.to(int64) : argmax(target, 1), {}, 0};
  answers.weights = spread_weights(metric, weights, answers.truth);
  if (has_labels && metric.ignore_index) {
    const Tensor kept = answers.truth != *metric.ignore_index;
    answers.weights = where(kept, answers.weights_or_ones(), 0);
    answers.truth = where(kept, answers.truth, 0);
  }
  return answers;
}

}  // namespace

Tensor Answers::predicted() const { return of_classes ? argmax(scores, 1) : scores > threshold; }

Tensor Answers::weights_or_ones() const {
  if (weights.defined()) return weights;
  return ones(truth.shape(), {.dtype = Totals::dtype_on(truth.device()), .device = truth.device()});
}

Answers read_answers(const MetricState& metric, const MetricBatch& batch, std::optional<double> threshold) {
  metric.revision.get();
  const OutputKind kind = metric.output_kind;
  if (const DType dtype = batch.output.dtype();
      !threshold && !is_floating(dtype) && (dtype != bool_ || holds_classes(kind, batch.output))) {
    fail<DTypeError>(metric.name, ": the output must be the model's scores, but is ", dtype, "; leave out argmax");
  }
  if (!threshold && holds_classes(kind, batch.output)) {
    return read_classes(metric, batch.output, batch.target, batch.sample_weight);
  }
  expect_same_shape(metric, batch.output, batch.target);
  // A no may be 0 or -1, but a target above 1 is a class or a quantity.
  reel::detail::require(batch.target <= 1, batch.target, reel::detail::Requirement::answer);
  const bool are_logits = kind == OutputKind::unknown || kind == OutputKind::binary_logits;
  return {false, batch.output, batch.target > 0.5, spread_weights(metric, batch.sample_weight, batch.target),
          threshold.value_or(are_logits ? 0 : 0.5)};
}

void check_truth(const MetricState& metric, const Answers& answers) {
  if (!answers.of_classes) return;
  reel::detail::check_classes(metric.name.c_str(), answers.truth.flatten(), answers.scores.shape()[1]);
}

Tensor spread_weights(const MetricState& metric, const Tensor& sample_weight, const Tensor& like) {
  if (!sample_weight.defined()) return {};
  const Tensor weights = sample_weight.to(Totals::dtype_on(like.device())).to(like.device());
  return reel::detail::along_first_axes(metric.name.c_str(), weights, like.shape()).expand(like.shape());
}

void expect_same_shape(const MetricState& metric, const Tensor& output, const Tensor& target) {
  if (output.shape() == target.shape()) return;
  fail<ShapeError>(metric.name, ": the output ", output.shape(), " and the target ", target.shape(),
                   " must have one shape");
}

}  // namespace reel::nn::detail
