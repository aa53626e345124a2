// What `fit` does before its first step: it checks its arguments, divides the samples and tries the model on them.
#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/nn/internal/arguments.h>
#include <reel/nn/internal/replica.h>
#include <reel/nn/internal/run.h>
#include <reel/nn/internal/scores.h>
#include <reel/nn/internal/targets.h>
#include <reel/nn/internal/trainer.h>
#include <reel/nn/internal/training_step.h>
#include <reel/nn/layer.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace reel::nn {
namespace {

using detail::Batch;
using detail::Batches;
using detail::batches_of;
using detail::Compiled;
using detail::FitData;
using detail::LayerState;
using detail::Run;

constexpr const char* kValidation = "fit: validation_data";

// Null if there is none.
std::unique_ptr<Batches> validation_data(const Layer& model, const FitOptions& options, std::int64_t batch_size) {
  const auto& [samples, loader] = options.validation_data;
  if (!loader && samples.x.list().empty() && samples.y.list().empty()) return nullptr;
  if (options.validation_split != 0) fail<ValueError>("fit: give validation_split or validation_data, not both");
  return loader ? batches_of(kValidation, model, *loader)
                : batches_of(kValidation, model, samples, {.batch_size = batch_size, .many_passes = true});
}

FitData divide(const Layer& model, const Batch& samples, const FitOptions& options) {
  detail::Cut cut{.batch_size = options.batch_size, .shuffle = options.shuffle, .many_passes = true};
  FitData data{batches_of("fit", model, samples, cut), validation_data(model, options, options.batch_size)};
  detail::expect_samples("fit", *data.training);
  detail::expect_fraction("fit", "validation_split", options.validation_split);
  if (options.validation_split == 0) return data;

  const double share = options.validation_split * static_cast<double>(samples.size());
  const std::int64_t held_out = std::max<std::int64_t>(std::llround(share), 1);
  const std::int64_t kept = samples.size() - held_out;
  if (kept == 0) {
    fail<ValueError>("fit: a validation_split of ", options.validation_split, " leaves none of the ", samples.size(),
                     " samples to train on");
  }
  cut.count = kept;
  return {batches_of("fit", model, samples, cut),
          batches_of("fit", model, samples,
                     {.batch_size = options.batch_size, .many_passes = true, .first = kept, .count = held_out})};
}

void expect_left_to_loader(const FitOptions& options, const data::LoaderOptions& loader) {
  if (options.validation_split != 0) {
    fail<ValueError>("fit: a loader cannot be split; give a second one, over a Subset, as validation_data");
  }
  if (options.sample_weight.defined()) fail<ValueError>("fit: with a loader, each Sample carries its own weight");
  const bool other_size = options.batch_size != FitOptions().batch_size && options.batch_size != loader.batch_size;
  if (other_size || (!options.shuffle && loader.shuffle)) {
    fail<ValueError>("fit: with a loader, batch_size and shuffle are the loader's options");
  }
}

// Puts a model in training mode, and gives each layer its own mode back at the end of the scope.
class TrainingScope {
 public:
  TrainingScope(Layer& model, Compiled& compiled)
      : state_(model.layer_state()), compiled_(compiled), replicas_(replicas_of(model)) {
    if (compiled.fitting) fail<ValueError>("fit: the model is already being trained");
    detail::for_each_layer(model, [&](const Layer& layer, const std::string& /*prefix*/) {
      modes_.emplace(&layer.layer_state(), layer.layer_state().is_training());
    });
    model.train();
    compiled.fitting = true;
    if (replicas_ != nullptr) replicas_->set_fitting(true);
  }
  TrainingScope(const TrainingScope&) = delete;
  TrainingScope& operator=(const TrainingScope&) = delete;
  ~TrainingScope() {
    compiled_.fitting = false;
    if (replicas_ != nullptr) replicas_->set_fitting(false);
    restore(state_, true);
  }

 private:
  // A layer that was added meanwhile takes its parent's mode.
  void restore(LayerState& state, bool inherited) const {
    const auto found = modes_.find(&state);
    state.set_training(found != modes_.end() ? found->second : inherited);
    for (const detail::Child& child : state.children) restore(child.layer->layer_state(), state.is_training());
  }

  LayerState& state_;
  Compiled& compiled_;
  Replicas* replicas_;
  std::unordered_map<const LayerState*, bool> modes_;
};

// With `rows`, as they would be for that many samples.
std::string shapes_of(const std::vector<Tensor>& tensors, std::optional<std::int64_t> rows = std::nullopt) {
  std::string text;
  for (const Tensor& tensor : tensors) {
    Shape shape = tensor.shape();
    if (rows) shape[0] = *rows;
    text += message(text.empty() ? "" : " and ", tensor.dtype(), " ", shape);
  }
  return text;
}

struct Rehearsed {
  Tensor loss;
  std::vector<OutputKind> kinds;
  Batch batch;
  std::vector<Tensor> outputs;
};

Rehearsed rehearse_on(Run& run, const char* who, Compiled& compiled, Batches& batches, const Tensor& class_weight) {
  detail::expect_samples(who, batches);
  const Batch batch = batches.example();
  detail::ActivationWatch watch;
  const std::vector<Tensor> outputs = detail::scored_outputs(compiled, run.forward_all(batch.x.list()));
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    detail::expect_logits(who, compiled.objectives[i].loss, watch.source_of(outputs[i]));
  }
  detail::check_targets(who, compiled, outputs, batches);
  if (class_weight.defined()) detail::check_class_weight(compiled, outputs, class_weight);
  try {
    const detail::BatchLoss loss = detail::loss_of(
        compiled, outputs, batch, class_weight.defined() ? class_weight.to(outputs[0].device()) : class_weight);
    const std::vector<OutputKind> kinds = watch.kinds_of(compiled, outputs, batch);
    detail::Scores(compiled, kinds).add(loss, outputs, batch);
    return {loss.total, kinds, batch, outputs};
  } catch (Error& error) {
    error.add_context(message("in ", who, ", where the model gives ", shapes_of(outputs), " for a batch and y is ",
                              shapes_of(batch.y.list(), batches.samples())));
    throw;
  }
}

// Tries a batch of each set, so that a bad shape or label is found while the model can still be left as it was.
void rehearse(Layer& model, Compiled& compiled, const FitData& data, const FitOptions& options) {
  const reel::detail::Probed region("checks");
  Run run(model, Run::Purpose::rehearsal);
  const auto [loss, kinds, batch, outputs] = rehearse_on(run, "fit", compiled, *data.training, options.class_weight);
  if (!loss.requires_grad()) fail<GradientError>("fit: the loss depends on no parameter that can be trained");
  if (replicas_of(model) != nullptr) detail::expect_mean_losses("fit", compiled, outputs, batch, options.class_weight);
  if (data.validation) rehearse_on(run, kValidation, compiled, *data.validation, {});
  compiled.training_kinds = kinds;
  run.commit();
}

History fit_to(Layer& model, Compiled& compiled, const FitData& data, const FitOptions& options) {
  detail::expect_at_least("fit", "epochs", options.epochs, 0);
  detail::check_step_options(options, compiled.optimizer);
  for (const CallbackRef& callback : options.callbacks) {
    if (callback.get() == nullptr) fail<ValueError>("fit: a callback is null");
  }
  if (Replicas* replicas = replicas_of(model)) {
    detail::take_own_part(*replicas, "fit", *data.training);
    if (data.validation) detail::take_own_part(*replicas, kValidation, *data.validation);
  }
  const GradMode recording(true);
  const TrainingScope scope(model, compiled);
  rehearse(model, compiled, data, options);
  return detail::train(model, compiled, data, options);
}

}  // namespace

History Layer::fit(const Tensors& x, const Tensors& y, const FitOptions& options) {
  const std::shared_ptr<Compiled> compiled = detail::compiled_of(*this, "fit");
  return fit_to(*this, *compiled, divide(*this, {x, y, options.sample_weight}, options), options);
}

History Layer::fit(const data::DataLoader& loader, const FitOptions& options) {
  const std::shared_ptr<Compiled> compiled = detail::compiled_of(*this, "fit");
  expect_left_to_loader(options, loader.options());
  const FitData data{batches_of("fit", *this, loader), validation_data(*this, options, loader.options().batch_size)};
  return fit_to(*this, *compiled, data, options);
}

}  // namespace reel::nn
