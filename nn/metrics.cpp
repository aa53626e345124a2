#include <reel/nn/metrics.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/reductions.h>
#include <reel/nn/internal/metric_state.h>

#include <limits>
#include <utility>

namespace reel::nn {
namespace detail {

void RunningMean::add(const Tensor& values, std::int64_t samples) {
  const NoGrad no_grad;
  const Tensor wide = values.to(values.device().is_cpu() ? float64 : float32);
  const bool is_mean = values.ndim() == 0;
  Tensor part = is_mean ? wide * samples : sum(wide);
  total_ = total_.defined() ? total_ + part : std::move(part);
  count_ += is_mean ? samples : values.numel();
}

double RunningMean::value() const {
  return count_ > 0 ? total_.item<double>() / static_cast<double>(count_) : std::numeric_limits<double>::quiet_NaN();
}

}  // namespace detail

namespace {

void expect_same_shape(const char* who, const Tensor& output, const Tensor& target) {
  if (output.shape() == target.shape()) return;
  fail<ShapeError>(who, ": the output ", output.shape(), " and the target ", target.shape(), " must have one shape");
}

Tensor right_classes(const Tensor& output, const Tensor& target) {
  const int class_axis = output.ndim() > 1 ? 1 : 0;
  const Tensor chosen = argmax(output, class_axis);
  if (target.shape() == output.shape()) return chosen == argmax(target, class_axis);
  if (target.shape() != chosen.shape()) {
    fail<ShapeError>("Accuracy: for the output ", output.shape(), " the target must be classes ", chosen.shape(),
                     " or have the output's shape, but is ", target.shape());
  }
  return chosen == target;
}

Tensor right_answers(const Tensor& output, const Tensor& target, double threshold) {
  expect_same_shape("Accuracy", output, target);
  return (output > threshold) == (target > 0.5);
}

Tensor accuracy(const Tensor& output, const Tensor& target, OutputKind kind) {
  const bool several = output.ndim() > 1 && output.size(1) > 1;
  switch (kind) {
    case OutputKind::class_logits:
    case OutputKind::class_probabilities: return right_classes(output, target);
    case OutputKind::binary_logits: return right_answers(output, target, 0);
    case OutputKind::binary_probabilities: return right_answers(output, target, 0.5);
    default:
      return several ? right_classes(output, target)
                     : right_answers(output, target, kind == OutputKind::values ? 0.5 : 0);
  }
}

Tensor absolute_error(const Tensor& output, const Tensor& target) {
  expect_same_shape("MeanAbsoluteError", output, target);
  return abs(output - target);
}

}  // namespace

Metric::Metric(std::string name, Function function)
    : state_(std::make_shared<detail::MetricState>(detail::MetricState{std::move(name), std::move(function)})) {
  if (state_->name.empty() || !state_->function) fail<ValueError>("Metric: it needs both a name and a function");
}

Metric::Metric(const Metric& other) = default;
Metric& Metric::operator=(const Metric& other) = default;
Metric::~Metric() = default;

const std::string& Metric::name() const { return state_->name; }

void Metric::reset() { state_->mean = {}; }

void Metric::update(const Tensor& output, const Tensor& target) {
  const NoGrad no_grad;
  state_->mean.add(state_->function(output, target), output.ndim() > 0 ? output.size(0) : 1);
}

double Metric::result() const { return state_->mean.value(); }

Accuracy::Accuracy(const AccuracyOptions& options)
    : Metric("accuracy", [options](const Tensor& output, const Tensor& target) {
        return right_answers(output, target, options.threshold.value_or(0));
      }) {
  if (options.threshold) return;
  state().function = [self = &state()](const Tensor& output, const Tensor& target) {
    return accuracy(output, target, self->output_kind);
  };
}

MeanAbsoluteError::MeanAbsoluteError() : Metric("mae", absolute_error) {}

}  // namespace reel::nn
