// evaluate and predict.
#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/core/interrupt.h>
#include <reel/core/ops/joining.h>
#include <reel/nn/internal/replica.h>
#include <reel/nn/internal/run.h>
#include <reel/nn/internal/scores.h>
#include <reel/nn/layer.h>

#include <optional>
#include <utility>

namespace reel::nn {
namespace {

using detail::Batch;
using detail::Batches;
using detail::batches_of;
using detail::Run;

Logs score_apart(Layer& model, detail::Compiled& compiled, Batches& batches) {
  if (!compiled.fitting) return detail::score(model, compiled, batches, "evaluate");

  // A callback is asking, so the metrics hold an epoch in progress.
  detail::Compiled separate = compiled;
  for (Objective& objective : separate.objectives) {
    for (Metric& metric : objective.metrics) metric = metric.fresh();
  }
  return detail::score(model, separate, batches, "evaluate");
}

std::vector<Tensor> try_on(Layer& model, const detail::Compiled& compiled, const Batch& batch) {
  const NoGrad no_grad;
  Run run(model, Run::Purpose::inference);
  std::vector<Tensor> outputs = detail::scored_outputs(compiled, run.forward_all(batch.x.list()));
  run.commit();
  return outputs;
}

Logs evaluate_on(Layer& model, detail::Compiled& compiled, Batches& batches) {
  detail::expect_samples("evaluate", batches);
  Replicas* const replicas = replicas_of(model);
  if (replicas == nullptr) return score_apart(model, compiled, batches);

  detail::take_own_part(*replicas, "evaluate", batches);
  if (!model.built()) try_on(model, compiled, batches.example());
  std::vector<Tensor> parameters;  // which are alike already during a fit
  for (const auto& [name, parameter] : detail::built_parameters(model)) {
    if (!compiled.fitting) parameters.push_back(parameter);
  }
  detail::follow_leader(*replicas, "starts to evaluate", model, std::move(parameters));
  Logs logs = score_apart(model, compiled, batches);         // first, since it says more about bad targets
  detail::follow_leader(*replicas, "has evaluated", model);  // a copy with no samples has drawn less
  const Batch batch = batches.example();
  detail::expect_mean_losses("evaluate", compiled, try_on(model, compiled, batch), batch);
  return logs;
}

TensorDict predict_on(Layer& model, Batches& batches, bool takes_several) {
  const NoGrad no_grad;
  std::optional<detail::PrivateDraws> draws;
  if (const Replicas* replicas = replicas_of(model); replicas != nullptr && model.built())
    draws.emplace(*replicas, model.device());
  Run run(model, Run::Purpose::inference);
  TensorDict all;
  std::vector<std::vector<Tensor>> pieces;
  batches.start(std::nullopt);
  for (std::int64_t i = 0; i < batches.count(); ++i) {
    throw_if_interrupted();
    const Batch batch = batches.next();
    const TensorDict outputs = run.forward_all(batch.x.list());
    if (outputs.size() > 1 && !takes_several) {
      fail<ValueError>("predict: the model has the outputs ", detail::quoted_names(outputs), "; use predict_all");
    }
    if (i == 0) all = outputs;
    pieces.resize(all.size());
    for (std::size_t k = 0; k < all.size(); ++k) {
      const Tensor& output = pieces[k].emplace_back(outputs.at(all.begin()[k].first));
      if (output.ndim() == 0 || output.size(0) != batch.size()) {
        fail<ShapeError>("predict: axis 0 must count the samples, but the model turns ", batch.x.list()[0].shape(),
                         " into ", output.shape());
      }
    }
  }
  for (std::size_t k = 0; k < all.size(); ++k) all.set(std::string(all.begin()[k].first), cat(pieces[k]));
  run.commit();
  return all;
}

std::unique_ptr<Batches> in_order(const Layer& model, const data::DataLoader& loader) {
  if (loader.options().shuffle || loader.options().drop_last) {
    fail<ValueError>("predict: the loader has shuffle or drop_last, so the outputs would not line up with the samples");
  }
  return batches_of("predict", model, loader);
}

}  // namespace

Logs Layer::evaluate(const Tensors& x, const Tensors& y, const EvaluateOptions& options) {
  const std::shared_ptr<detail::Compiled> compiled = detail::compiled_of(*this, "evaluate");
  return evaluate_on(*this, *compiled,
                     *batches_of("evaluate", *this, {x, y, options.sample_weight}, {options.batch_size}));
}

Logs Layer::evaluate(const data::DataLoader& loader) {
  const std::shared_ptr<detail::Compiled> compiled = detail::compiled_of(*this, "evaluate");
  return evaluate_on(*this, *compiled, *batches_of("evaluate", *this, loader));
}

Tensor Layer::predict(const Tensors& x, const PredictOptions& options) {
  return predict_on(*this, *batches_of("predict", *this, {x}, {options.batch_size}), false).begin()->second;
}

Tensor Layer::predict(const data::DataLoader& loader) {
  return predict_on(*this, *in_order(*this, loader), false).begin()->second;
}

TensorDict Layer::predict_all(const Tensors& x, const PredictOptions& options) {
  return predict_on(*this, *batches_of("predict", *this, {x}, {options.batch_size}), true);
}

TensorDict Layer::predict_all(const data::DataLoader& loader) {
  return predict_on(*this, *in_order(*this, loader), true);
}

}  // namespace reel::nn
