#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/reductions.h>
#include <reel/nn/internal/arguments.h>
#include <reel/nn/internal/progress.h>
#include <reel/nn/internal/run.h>
#include <reel/nn/internal/scores.h>
#include <reel/nn/internal/snapshot.h>
#include <reel/nn/layer.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <unordered_map>

namespace reel::nn {
namespace {

using detail::Batch;
using detail::Batches;
using detail::Compiled;
using detail::LayerState;
using detail::Run;
using detail::Scores;

struct Data {
  Batches training;
  std::optional<Batches> validation;
  Tensor targets;  // as the caller gave them, with any that a split holds out
};

Data divide(const Layer& model, const Tensors& x, const Tensor& y, const FitOptions& options) {
  const Batch samples = detail::checked_samples("fit", x, y);
  const Device device = detail::device_for(model, samples);
  const auto batched = [&](const Batch& part) { return Batches("fit", part, options.batch_size, device); };

  const auto& [validation_x, validation_y] = options.validation_data;
  if (!validation_x.list().empty() || validation_y.defined()) {
    if (options.validation_split != 0) fail<ValueError>("fit: give validation_split or validation_data, not both");
    return {batched(samples), batched(detail::checked_samples("fit: validation_data", validation_x, validation_y)),
            samples.y};
  }
  detail::expect_fraction("fit", "validation_split", options.validation_split);
  if (options.validation_split == 0) return {batched(samples), std::nullopt, samples.y};

  const double share = options.validation_split * static_cast<double>(samples.size());
  const std::int64_t held_out = std::max<std::int64_t>(std::llround(share), 1);
  const std::int64_t kept = samples.size() - held_out;
  if (kept == 0) {
    fail<ValueError>("fit: a validation_split of ", options.validation_split, " leaves none of the ", samples.size(),
                     " samples to train on");
  }
  return {batched(samples.narrow(0, kept)), batched(samples.narrow(kept, held_out)), samples.y};
}

std::vector<std::string> log_names(const Compiled& compiled, bool validates) {
  std::vector<std::string> names{"loss"};
  for (const Metric& metric : compiled.metrics) names.push_back(metric.name());
  const std::size_t count = names.size();
  for (std::size_t i = 0; validates && i < count; ++i) names.push_back("val_" + names[i]);
  return names;
}

bool is_finite(const Tensor& values) { return all(isfinite(values)).item<bool>(); }

// Puts a model in training mode, and gives each layer its own mode back at the end of the scope.
class TrainingScope {
 public:
  TrainingScope(Layer& model, Compiled& compiled) : state_(model.layer_state()), compiled_(compiled) {
    if (compiled.fitting) fail<ValueError>("fit: the model is already being trained");
    detail::for_each_layer(model, [&](const Layer& layer, const std::string& /*prefix*/) {
      modes_.emplace(&layer.layer_state(), layer.layer_state().is_training());
    });
    model.train();
    compiled.fitting = true;
  }
  TrainingScope(const TrainingScope&) = delete;
  TrainingScope& operator=(const TrainingScope&) = delete;
  ~TrainingScope() {
    compiled_.fitting = false;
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
  std::unordered_map<const LayerState*, bool> modes_;
};

class Trainer {
 public:
  Trainer(Layer& model, Compiled& compiled, Data data, const FitOptions& options)
      : model_(model),
        compiled_(compiled),
        data_(std::move(data)),
        options_(options),
        log_names_(log_names(compiled, data_.validation.has_value())),
        training_{model, compiled.optimizer, history_, log_names_, options.epochs, data_.training.count()} {}

  History run() {
    rehearse();
    notify(&Callback::on_train_begin);
    for (std::int64_t epoch = 0; epoch < options_.epochs && !training_.stop; ++epoch) run_epoch(epoch);
    notify(&Callback::on_train_end);
    return std::move(history_);
  }

 private:
  template <class Event, class... Arguments>
  void notify(Event event, const Arguments&... arguments) {
    for (const CallbackRef& callback : options_.callbacks) (callback.get()->*event)(training_, arguments...);
  }

  // Tries a batch of each set, so that a bad shape or label is found while the model can still be left as it was.
  void rehearse() {
    Run run(model_, Run::Purpose::rehearsal);
    const Tensor loss = rehearse_on(run, "fit", data_.training[0], data_.targets);
    if (!loss.requires_grad()) fail<GradientError>("fit: the loss depends on no parameter that can be trained");
    if (data_.validation) {
      rehearse_on(run, "fit: validation_data", (*data_.validation)[0], data_.validation->samples().y);
    }
    run.commit();
    track_built_layers();
  }

  Tensor rehearse_on(Run& run, const char* who, const Batch& batch, const Tensor& targets) {
    detail::ActivationWatch watch;
    const Tensor output = run.forward(batch.x);
    detail::expect_logits(who, compiled_.loss, watch.source_of(output));
    detail::check_targets(who, compiled_.loss, output, targets);
    try {
      Tensor loss = compiled_.loss(output, batch.y);
      Scores(compiled_).add(loss, output, batch);
      return loss;
    } catch (Error& error) {
      error.add_context(message("in ", who, ", where the model gives ", output.shape(), " for a batch and y is ",
                                targets.dtype(), " ", targets.shape()));
      throw;
    }
  }

  void track_built_layers() {
    detail::update_optimizer(model_);
    buffers_ = {};
    buffers_.add_buffers(model_);
  }

  void run_epoch(std::int64_t epoch) {
    training_.epoch = epoch;
    training_.batch = 0;
    notify(&Callback::on_epoch_begin);
    if (training_.stop) return;
    data_.training.keep_on_device();
    if (data_.validation) data_.validation->keep_on_device();
    if (options_.shuffle) data_.training.shuffle();

    std::optional<detail::ProgressBar> bar;
    if (options_.verbose) bar.emplace(epoch, options_.epochs, training_.batches);
    Scores scores(compiled_);
    for (std::int64_t i = 0; i < training_.batches && !training_.stop; ++i) {
      training_.batch = i;
      const Batch batch = data_.training[i];
      const Tensor loss = step(batch, scores);
      if (bar && bar->advance(batch.size())) bar->draw(checked_logs(scores));
      if (!options_.callbacks.empty()) notify(&Callback::on_batch_end, loss.detach());
    }
    Logs logs = checked_logs(scores);
    if (bar) bar->read_clock();
    if (data_.validation) {
      for (const auto& [name, value] : detail::score(model_, compiled_, *data_.validation)) {
        logs.set("val_" + name, value);
      }
    }
    history_.append(logs);
    if (bar) bar->finish(logs);
    notify(&Callback::on_epoch_end, logs);
  }

  Tensor step(const Batch& batch, Scores& scores) {
    buffers_.refresh();
    compiled_.optimizer.zero_grad();
    Run run(model_, Run::Purpose::call);
    Tensor loss;
    try {
      const Tensor output = run.forward(batch.x);
      loss = compiled_.loss(output, batch.y);
      // Other devices are checked only when the logs are read, so that a step need not wait for them.
      if (loss.device().is_cpu() && !std::isfinite(loss.item<double>())) refuse_loss(loss.item<double>(), batch);
      scores.add(loss, output, batch);
      loss.backward();
    } catch (...) {
      buffers_.restore();
      throw;
    }
    run.commit();
    if (run.has_built_layers()) track_built_layers();  // forward took a branch that it had not taken before
    compiled_.optimizer.step();
    return loss;
  }

  std::string position() const { return message("batch ", training_.batch + 1, " of epoch ", training_.epoch + 1); }

  [[noreturn]] void refuse_loss(double loss, const Batch& batch) const {
    std::string cause = message("the data in that batch is finite, so try a learning rate below ",
                                compiled_.optimizer.lr(), ", or scale the inputs");
    if (!is_finite(batch.y)) cause = "y holds NaN or infinity in that batch";
    if (!std::ranges::all_of(batch.x, is_finite)) cause = "x holds NaN or infinity in that batch";
    fail<ValueError>("fit: the loss is not finite (", std::isnan(loss) ? "NaN" : message(loss), ") in ", position(),
                     ", so training stopped before that update\n  ", cause);
  }

  Logs checked_logs(const Scores& scores) const {
    Logs logs = scores.logs();
    if (!std::isfinite(logs["loss"])) {
      fail<ValueError>("fit: the loss was not finite by ", position(),
                       "; look for NaN in the data, or lower the learning rate");
    }
    return logs;
  }

  Layer& model_;
  Compiled& compiled_;
  Data data_;
  const FitOptions& options_;
  History history_;
  std::vector<std::string> log_names_;
  Training training_;
  detail::Snapshot buffers_;  // as they were before the step, which may turn out to be bad
};

}  // namespace

History Layer::fit(const Tensors& x, const Tensor& y, const FitOptions& options) {
  const std::shared_ptr<Compiled> compiled = detail::compiled_of(*this, "fit");
  detail::expect_at_least("fit", "epochs", options.epochs, 0);
  for (const CallbackRef& callback : options.callbacks) {
    if (callback.get() == nullptr) fail<ValueError>("fit: a callback is null");
  }
  Trainer trainer(*this, *compiled, divide(*this, x, y, options), options);
  const GradMode recording(true);
  const TrainingScope scope(*this, *compiled);
  return trainer.run();
}

}  // namespace reel::nn
