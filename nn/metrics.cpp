// The handle, and the metrics that are means. Those that count answers are in counting_metrics.cpp.
#include <reel/nn/metrics.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/creation.h>
#include <reel/core/ops/reductions.h>
#include <reel/nn/internal/answers.h>

#include <functional>
#include <memory>
#include <utility>

namespace reel::nn {
namespace {

using detail::Answers;
using detail::MetricBatch;
using detail::MetricState;

struct Values {
  Tensor values;
  Tensor weights;  // undefined if all are 1
};

class MeanState final : public MetricState {
 public:
  using Measure = std::function<Values(const MetricState&, const MetricBatch&)>;

  MeanState(std::string metric_name, Measure measure)
      : MetricState(std::move(metric_name)), measure_(std::move(measure)) {}

  std::shared_ptr<MetricState> fresh() const override {
    auto copy = std::make_shared<MeanState>(*this);
    copy->mean_ = detail::RunningMean();
    return copy;
  }
  void update(const Tensor& output, const Tensor& target, const Tensor& sample_weight) override {
    const auto [values, weights] = measure_(*this, {output, target, sample_weight});
    if (weights.defined()) {
      mean_.add(values, weights);
    } else {
      mean_.add(values, output.ndim() > 0 ? output.size(0) : 1);
    }
  }
  void reset() override { mean_.reset(); }
  double result() const override { return mean_.value(); }
  TensorDict state_dict() const override { return mean_.state_dict(); }
  void load_state_dict(const TensorDict& state) override { mean_.load_state_dict(state); }

 private:
  Measure measure_;
  detail::RunningMean mean_;
};

MeanState::Measure measure_with(Metric::Function function) {
  return [given = std::move(function)](const MetricState& self, const MetricBatch& batch) -> Values {
    const Tensor values = given(batch.output, batch.target);
    if (batch.sample_weight.defined() && values.ndim() == 0) {
      fail<ShapeError>(self.name, ": to weight samples, its function must give a value for each, and not their mean");
    }
    return {values, spread_weights(self, batch.sample_weight, values)};
  };
}

Values absolute_errors(const MetricState& self, const MetricBatch& batch) {
  expect_same_shape(self, batch.output, batch.target);
  const Tensor errors = abs(batch.output - batch.target);
  return {errors, spread_weights(self, batch.sample_weight, errors)};
}

Values top_k_hits(const MetricState& self, const MetricBatch& batch, std::int64_t k) {
  const Answers answers = read_answers(self, batch, std::nullopt);
  if (!answers.of_classes) {
    fail<ShapeError>(self.name, ": needs the scores of several classes, but the output ", batch.output.shape(),
                     " holds yes-or-no answers");
  }
  check_truth(self, answers);
  const Tensor scores = answers.scores.transpose(1, -1);
  const Tensor truth = answers.truth.unsqueeze(1).transpose(1, -1);
  const Tensor classes = arange(scores.size(-1), {.device = scores.device()});
  const Tensor own = sum(where(classes == truth, scores, 0), -1, true);
  // Counts the classes that are behind, so that a score of NaN is never a hit.
  const Tensor behind = sum((scores < own) | ((scores == own) & (classes > truth)), -1, true);
  return {(behind >= scores.size(-1) - k).transpose(1, -1).squeeze(1), answers.weights};
}

}  // namespace

Metric::Metric(std::shared_ptr<MetricState> state) : state_(std::move(state)) {}

Metric::Metric(std::string name, Function function) {
  if (name.empty() || !function) fail<ValueError>("Metric: it needs both a name and a function");
  state_ = std::make_shared<MeanState>(std::move(name), measure_with(std::move(function)));
  state_->is_static = false;
  state_->should_rise = std::nullopt;
}

Metric::Metric(const Metric& other) = default;
Metric& Metric::operator=(const Metric& other) = default;
Metric::~Metric() = default;

const std::string& Metric::name() const { return state_->name; }
std::optional<bool> Metric::should_rise() const { return state_->should_rise; }
bool Metric::is_static() const { return state_->is_static; }

Metric& Metric::declare_static() {
  state_->is_static = true;
  return *this;
}

Metric Metric::fresh() const {
  Metric copy(state_->fresh());
  copy.state_->revision = Setting();
  return copy;
}

void Metric::reset() { state_->reset(); }

void Metric::update(const Tensor& output, const Tensor& target, const Tensor& sample_weight) {
  if (output.device().is_meta() || target.device().is_meta()) return;
  const NoGrad no_grad;
  state_->update(output, target, sample_weight);
}

double Metric::result() const { return state_->result(); }

void Metric::adapt_to(const Loss& loss) const { adapt_to(loss, loss.expects()); }

void Metric::adapt_to(const Loss& loss, OutputKind output) const {
  MetricState& self = *state_;
  if (self.output_kind == output && self.ignore_index == loss.ignore_index()) return;
  self.output_kind = output;
  self.ignore_index = loss.ignore_index();
  self.revision.set(self.revision.get() + 1);
}

TensorDict Metric::state_dict() const { return state_->state_dict(); }

void Metric::load_state_dict(const TensorDict& state) {
  try {
    state_->load_state_dict(state);
  } catch (Error& error) {
    error.add_context(message("in the metric '", name(), "'"));
    throw;
  }
}

MeanAbsoluteError::MeanAbsoluteError() : Metric(std::make_shared<MeanState>("mae", absolute_errors)) {
  state().should_rise = false;
}

Accuracy::Accuracy(const AccuracyOptions& options)
    : Metric(std::make_shared<MeanState>("accuracy", [options](const MetricState& self, const MetricBatch& batch) {
        const Answers answers = read_answers(self, batch, options.threshold);
        return Values{answers.predicted() == answers.truth, answers.weights};
      })) {}

TopKAccuracy::TopKAccuracy(std::int64_t k)
    : Metric(std::make_shared<MeanState>(
          message("top_", k, "_accuracy"),
          [k](const MetricState& self, const MetricBatch& batch) { return top_k_hits(self, batch, k); })) {
  if (k < 1) fail<ValueError>("TopKAccuracy: k must be at least 1, but is ", k);
}

}  // namespace reel::nn
