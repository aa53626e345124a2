#include <reel/nn/internal/scores.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/reductions.h>
#include <reel/core/ops/selection.h>
#include <reel/nn/internal/run.h>

#include <optional>

namespace reel::nn::detail {
namespace {

// "10, in sample 3" for the first value outside `low` to `high`.
std::optional<std::string> first_outside(const Tensor& values, std::int64_t low, std::int64_t high) {
  if (values.numel() == 0 || values.dtype() == bool_) return std::nullopt;
  const auto is_inside = [&](const Tensor& extreme) {
    const auto value = extreme.item<double>();
    return value >= static_cast<double>(low) && value <= static_cast<double>(high);
  };
  if (is_inside(min(values)) && is_inside(max(values))) return std::nullopt;
  const Tensor flat = (is_floating(values.dtype()) ? values : values.to(int64)).flatten();
  const auto position = nonzero(~((flat >= low) & (flat <= high))).select(0, 0).item<std::int64_t>();
  const Tensor value = flat.select(0, position);
  return message(is_floating(value.dtype()) ? message(value.item<double>()) : message(value.item<std::int64_t>()),
                 ", in sample ", position / (values.numel() / values.size(0)));
}

}  // namespace

Scores::Scores(Compiled& compiled) : metrics_(compiled.metrics) {
  for (Metric& metric : metrics_) {
    metric.reset();
    metric.adapt_to(compiled.loss);  // the metric may also serve another model
  }
}

void Scores::add(const Tensor& loss, const Tensor& output, const Batch& batch) {
  loss_.add(loss, batch.size());
  for (Metric& metric : metrics_) metric.update(output, batch.y);
}

Logs Scores::logs() const {
  Logs logs;
  logs.set("loss", loss_.value());
  for (const Metric& metric : metrics_) logs.set(metric.name(), metric.result());
  return logs;
}

Logs score(Layer& model, Compiled& compiled, const Batches& batches) {
  const NoGrad no_grad;
  Run run(model, Run::Purpose::inference);
  Scores scores(compiled);
  for (std::int64_t i = 0; i < batches.count(); ++i) {
    const Batch batch = batches[i];
    const Tensor output = run.forward(batch.x);
    if (i == 0) check_targets("evaluate", compiled.loss, output, batches.samples().y);
    scores.add(compiled.loss(output, batch.y), output, batch);
  }
  Logs logs = scores.logs();
  run.commit();
  return logs;
}

void check_targets(const char* who, const Loss& loss, const Tensor& output, const Tensor& targets) {
  const OutputKind kind = loss.expects();
  if (kind == OutputKind::unknown || kind == OutputKind::values) return;
  const bool of_classes = kind == OutputKind::class_logits || kind == OutputKind::class_probabilities;
  if (of_classes && (output.ndim() < 2 || output.size(1) < 2)) {
    fail<ShapeError>(who, ": CrossEntropy needs an output [N, C, ...] with at least 2 classes, but the model gives ",
                     output.shape(), "; for yes-or-no answers use BinaryCrossEntropy");
  }
  if (of_classes && !is_floating(targets.dtype()) && targets.ndim() == output.ndim() - 1) {
    if (const auto label = first_outside(targets, 0, output.size(1) - 1)) {
      fail<IndexError>(who, ": y has the label ", *label, ", but the model's ", output.size(1), " classes are 0 to ",
                       output.size(1) - 1);
    }
  } else if (targets.ndim() == output.ndim() && (!of_classes || targets.size(1) == output.size(1))) {
    if (const auto value = first_outside(targets, 0, 1)) {
      fail<ValueError>(who, ": y has the value ", *value, ", but the loss needs targets between 0 and 1");
    }
  }  // any other shape is the loss's to refuse
  if (kind == OutputKind::class_probabilities || kind == OutputKind::binary_probabilities) {
    if (any((output < 0) | (output > 1)).item<bool>()) {
      fail<ValueError>(who, ": the loss takes probabilities, but the model's output is not between 0 and 1; ",
                       "leave out {.from_logits = false}");
    }
  }
}

}  // namespace reel::nn::detail
