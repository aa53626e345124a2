#include <reel/nn/internal/scores.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/core/interrupt.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/reductions.h>
#include <reel/core/ops/selection.h>
#include <reel/nn/internal/replica.h>
#include <reel/nn/internal/run.h>
#include <reel/nn/internal/stored.h>
#include <reel/nn/internal/targets.h>

#include <optional>
#include <utility>

namespace reel::nn::detail {
namespace {

// The weight of each target's class, times that of its sample.
Tensor weights_by_class(const Loss& loss, const Tensor& output, const Batch& batch, const Tensor& class_weight) {
  const Tensor& target = batch.y.list().front();
  Tensor classes;
  if (has_answers(loss)) {
    classes = target > 0.5;
  } else {
    classes = target.ndim() == output.ndim() ? argmax(target, 1) : counted_labels(loss, target);
  }
  Tensor weights = index_select(class_weight, 0, classes.to(int64).flatten()).reshape(classes.shape());
  if (!batch.weight.defined()) return weights;
  Tensor of_samples = batch.weight;
  while (of_samples.ndim() < weights.ndim()) of_samples = of_samples.unsqueeze(-1);
  return weights * of_samples;
}

}  // namespace

BatchLoss loss_of(const Compiled& compiled, const std::vector<Tensor>& outputs, const Batch& batch,
                  const Tensor& class_weight) {
  const reel::detail::Probed region("loss");
  BatchLoss loss;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Objective& objective = compiled.objectives[i];
    const Tensor weights =
        class_weight.defined() ? weights_by_class(objective.loss, outputs[i], batch, class_weight) : batch.weight;
    try {
      Tensor part = objective.loss(outputs[i], batch.y.list()[i], weights);
      loss.parts.push_back(part);
      loss.divisors.push_back(objective.loss.divisor(batch.y.list()[i]));
      if (objective.weight != 1) part = part * objective.weight;
      loss.total = loss.total.defined() ? loss.total + part : part;
    } catch (Error& error) {
      if (compiled.names_outputs()) error.add_context(message("in the loss of the output '", objective.output, "'"));
      throw;
    }
  }
  return loss;
}

Scores::Scores(Compiled& compiled, std::vector<OutputKind> kinds)
    : compiled_(compiled), kinds_(std::move(kinds)), parts_(compiled.objectives.size()) {
  reset();
}

template <class Self, class Visit>
void Scores::for_each_figure(Self& self, const Visit& visit) {
  for (std::size_t i = 0; i < self.compiled_.objectives.size(); ++i) {
    Objective& objective = self.compiled_.objectives[i];
    visit(log_name(objective, "loss"), self.parts_[i]);
    for (Metric& metric : objective.metrics) visit(log_name(objective, metric.name()), metric);
  }
}

void Scores::reset() {
  for_each_figure(*this, [](const std::string& /*name*/, auto& figure) { figure.reset(); });
  for (std::size_t i = 0; i < kinds_.size(); ++i) {
    const Objective& objective = compiled_.objectives[i];
    for (const Metric& metric : objective.metrics) metric.adapt_to(objective.loss, kinds_[i]);  // others use it too
  }
}

void Scores::add(const BatchLoss& loss, const std::vector<Tensor>& outputs, const Batch& batch) {
  const reel::detail::Probed region("metrics");
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (loss.divisors[i].defined()) {
      parts_[i].add(loss.parts[i], loss.divisors[i]);
    } else {
      parts_[i].add(loss.parts[i], batch.size());
    }
    for (Metric& metric : compiled_.objectives[i].metrics) metric.update(outputs[i], batch.y.list()[i], batch.weight);
  }
}

Logs Scores::logs() const {
  Logs logs;
  logs.set("loss", 0);  // it comes first
  for_each_figure(*this, [&](const std::string& name, const auto& figure) {
    if constexpr (requires { figure.result(); }) {
      logs.set(name, figure.result());
    } else {
      logs.set(name, figure.value(/*if_empty=*/0));
    }
  });
  double total = 0;
  for (const Objective& objective : compiled_.objectives) total += objective.weight * logs[log_name(objective, "loss")];
  logs.set("loss", total);
  return logs;
}

TensorDict Scores::state_dict() const {
  TensorDict state;
  for_each_figure(
      *this, [&](const std::string& name, const auto& figure) { add_under(name + "/", figure.state_dict(), state); });
  return state;
}

void Scores::load_state_dict(const TensorDict& state) {
  for_each_figure(*this,
                  [&](const std::string& name, auto& figure) { figure.load_state_dict(under(name + "/", state)); });
}

Logs score(Layer& model, Compiled& compiled, Batches& batches, const char* who) {
  const NoGrad no_grad;
  Run run(model, Run::Purpose::inference);
  std::optional<Scores> scores;
  batches.start(std::nullopt);
  for (std::int64_t i = 0; i < batches.count(); ++i) {
    throw_if_interrupted();
    const Batch batch = batches.next();
    if (batch.size() == 0) continue;  // other copies of the model have all its samples
    std::optional<ActivationWatch> watch;
    if (i == 0) watch.emplace();
    const std::vector<Tensor> outputs = scored_outputs(compiled, run.forward_all(batch.x.list()));
    if (i == 0) {
      if (who != nullptr) check_targets(who, compiled, outputs, batches);
      scores.emplace(compiled, watch->kinds_of(compiled, outputs, batch));
    }
    scores->add(loss_of(compiled, outputs, batch), outputs, batch);
  }
  if (!scores) scores.emplace(compiled, std::vector<OutputKind>());
  if (Replicas* replicas = replicas_of(model)) add_up(*replicas, *scores);
  Logs logs = scores->logs();
  run.commit();
  return logs;
}

}  // namespace reel::nn::detail
