#include <reel/nn/internal/trainer.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/log.h>
#include <reel/core/internal/probe.h>
#include <reel/core/interrupt.h>
#include <reel/nn/internal/fit_checkpoint.h>
#include <reel/nn/internal/interrupt.h>
#include <reel/nn/internal/progress.h>
#include <reel/nn/internal/replica.h>
#include <reel/nn/internal/training_step.h>
#include <reel/nn/internal/unreached.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <filesystem>
#include <iostream>
#include <optional>
#include <utility>

namespace reel::nn::detail {
namespace {

namespace fs = std::filesystem;
using data::Position;
using reel::detail::Probed;

std::vector<const Checkpoint*> checkpoints_among(const std::vector<CallbackRef>& callbacks) {
  std::vector<const Checkpoint*> found;
  for (const CallbackRef& callback : callbacks) {
    if (const auto* checkpoint = dynamic_cast<const Checkpoint*>(callback.get())) found.push_back(checkpoint);
  }
  return found;
}

// The first start of a run that is to keep itself in the file. Any other missing file is more likely a slip.
bool is_yet_to_be_written(const std::string& path, const std::vector<const Checkpoint*>& checkpoints) {
  std::error_code ignored;
  if (fs::status(path, ignored).type() != fs::file_type::not_found) return false;
  const auto spelled_out = [&](const std::string& name) { return fs::absolute(name, ignored).lexically_normal(); };
  return std::ranges::any_of(
      checkpoints, [&](const Checkpoint* checkpoint) { return spelled_out(checkpoint->path()) == spelled_out(path); });
}

class Trainer {
 public:
  Trainer(Layer& model, Compiled& compiled, const FitData& data, const FitOptions& options)
      : compiled_(compiled),
        data_(data),
        options_(options),
        replicas_(replicas_of(model)),
        leads_(is_leading(model)),
        checkpoints_(checkpoints_among(options.callbacks)),
        log_names_(log_names(compiled, data.validation != nullptr)),
        training_{model, compiled.optimizer, history_, log_names_, options.epochs, data.training->count()},
        scores_(compiled, compiled.training_kinds),
        step_(training_, compiled, options, data.training->batch_size(), scores_),
        state_{training_, history_, options, *data.training, scores_, step_.scaler()} {}

  History run() {
    std::optional<Position> begun = begin();
    if (std::ranges::any_of(checkpoints_, &Checkpoint::keeps_latest)) interrupt_.emplace();
    const auto next_epoch = [&] { return static_cast<std::int64_t>(history_.epochs()); };
    while (next_epoch() < options_.epochs && !history_.interrupted() && (begun || !training_.stop)) {
      training_.epoch = next_epoch();
      run_epoch(std::exchange(begun, std::nullopt));
    }
    if (is_interrupted()) history_.mark_interrupted();  // as during the last save
    interrupt_.reset();
    notify(&Callback::on_train_end);
    if (!history_.interrupted()) save(std::nullopt);
    return std::move(history_);
  }

 private:
  template <class Event, class... Arguments>
  void notify(Event event, const Arguments&... arguments) {
    if (options_.callbacks.empty() && replicas_ == nullptr) return;
    const Probed region("callbacks");
    for (const CallbackRef& callback : options_.callbacks) (callback.get()->*event)(training_, arguments...);
    if (!options_.callbacks.empty()) step_.reconsider();
    if (replicas_ != nullptr) agree();
  }

  // All copies of the model stop, or save, if one of them would.
  void agree() {
    const auto vote = [](bool yes) { return yes ? 1.0 : 0.0; };
    const std::vector<double> votes = replicas_->sum(
        message("is in fit after ", training_.updates, " updates, with a learning rate of ", compiled_.optimizer.lr()),
        std::vector{vote(training_.stop), vote(interrupt_ && interrupt_->has_fired()),
                    vote(!training_.checkpoints_due.empty())});
    training_.stop = votes[0] != 0;
    is_any_interrupted_ = votes[1] != 0;
    is_any_saving_ = votes[2] != 0;
  }

  bool is_interrupted() const {
    return replicas_ != nullptr ? is_any_interrupted_ : interrupt_ && interrupt_->has_fired();
  }

  void start_together(bool resumes) {
    std::vector<Tensor> parameters = training_.model.parameters();
    for (const auto& [name, other] : other_parameters(training_.model, compiled_.optimizer))
      parameters.push_back(other);
    follow_leader(*replicas_,
                  message("starts a fit of ", options_.epochs, " epochs with ", compiled_.optimizer.name(),
                          " and accumulate = ", options_.accumulate,
                          resumes ? ", from a checkpoint" : ", with no checkpoint to resume from"),
                  training_.model, std::move(parameters));
    if (!resumes) follow_leading_optimizer(*replicas_, compiled_.optimizer);
  }

  // Returns how far the first epoch has come, if a checkpoint is from its middle.
  std::optional<Position> begin() {
    std::optional<Resumption> resumption;
    const bool resumes = !options_.resume.empty() && !is_yet_to_be_written(options_.resume, checkpoints_);
    if (replicas_ != nullptr) start_together(resumes);
    if (resumes) resumption.emplace(options_.resume, state_);
    notify(&Callback::on_train_begin);
    if (!resumption) return std::nullopt;
    const std::optional<Position> begun = resumption->finish();
    step_.track_layers();
    if (!leads_) scores_.reset();  // the checkpoint has the sums over all copies
    if (options_.verbose && leads_) {
      std::cout << "Resuming from '" << options_.resume << "' after " << training_.updates << " updates\n";
    }
    return begun;
  }

  void run_epoch(const std::optional<Position>& begun) {
    training_.batch = begun ? begun->batch - 1 : 0;
    if (!begun) {
      notify(&Callback::on_epoch_begin);
      if (training_.stop) return;
      scores_.reset();
    }
    if (replicas_ != nullptr) follow_leader(*replicas_, "starts an epoch", training_.model);
    data_.training->start(begun);
    std::optional<ProgressBar> bar;
    if (options_.verbose && leads_)
      bar.emplace(training_.epoch, options_.epochs, training_.batches, begun ? begun->batch : 0);
    const bool began_without_rate = !begun && has_no_rate();
    if (!run_batches(bar)) return;
    if (began_without_rate && has_no_rate() && leads_ && !std::exchange(has_warned_of_rate_, true)) {
      logging::warn(message("fit: the learning rate was 0 at both ends of epoch ", training_.epoch + 1,
                            "\n  a schedule leaves the optimizer at its last rate; call set_lr before training on"));
    }

    if (replicas_ != nullptr) {
      follow_leader(*replicas_, "ends an epoch", training_.model);
      add_up(*replicas_, scores_);
    }
    Logs logs = checked_logs();
    if (bar) bar->read_clock();
    if (data_.validation) {
      const Probed region("validation");
      for (const auto& [name, value] : score(training_.model, compiled_, *data_.validation)) {
        logs.set("val_" + name, value);
      }
    }
    history_.append(logs);
    if (bar) bar->finish(logs);
    if (leads_) unreached_.warn_once();
    notify(&Callback::on_epoch_end, logs);
    if (!stop_if_interrupted(std::nullopt)) save(std::nullopt);
  }

  bool has_no_rate() const {
    for (int group = 0; group < compiled_.optimizer.group_count(); ++group) {
      if (compiled_.optimizer.lr(group) != 0) return false;
    }
    return true;
  }

  // Returns false if Ctrl-C has ended the run. Nothing stops or saves between the batches of one update.
  bool run_batches(std::optional<ProgressBar>& bar) {
    Batches& batches = *data_.training;
    const auto is_over = [&] { return batches.position().batch == training_.batches || training_.stop; };
    std::deque<Batch> ahead;
    for (bool over = is_over(); !over;) {
      training_.batch = batches.position().batch - std::ssize(ahead);
      if (ahead.empty()) read_ahead(ahead);
      const Batch batch = std::move(ahead.front());
      ahead.pop_front();
      const Tensor loss = step_.run(batch);
      unreached_.note_step();
      if (bar && bar->advance(samples_in_batch())) bar->draw(checked_logs());
      notify(&Callback::on_batch_end, loss);
      if (!training_.updated) continue;

      over = is_over();
      if (stop_if_interrupted(batches.position())) return false;
      throw_if_interrupted();
      if (!over) save(batches.position());  // otherwise the epoch's end is a better moment
    }
    return true;
  }

  std::int64_t samples_in_batch() const {
    const Batches& batches = *data_.training;
    return std::min(batches.batch_size(), batches.samples() - training_.batch * batches.batch_size());
  }

  void read_ahead(std::deque<Batch>& ahead) {
    const Probed region("batches");
    const std::int64_t count =
        step_.looks_ahead() ? std::min<std::int64_t>(options_.accumulate, training_.batches - training_.batch) : 1;
    while (std::ssize(ahead) < count) ahead.push_back(data_.training->next());
    step_.look_at(ahead);
  }

  bool stop_if_interrupted(const std::optional<Position>& pass) {
    if (!is_interrupted()) return false;
    for (const Checkpoint* checkpoint : checkpoints_) {
      if (checkpoint->keeps_latest()) training_.checkpoints_due.push_back(checkpoint->path());
    }
    const std::string path = training_.checkpoints_due.empty() ? "" : training_.checkpoints_due.back();
    is_any_saving_ = true;
    save(pass);
    history_.mark_interrupted();
    if (options_.verbose && leads_) std::cout << "\nInterrupted, and saved to '" << path << "'\n" << std::flush;
    return true;
  }

  void save(const std::optional<Position>& pass) {
    if (replicas_ != nullptr ? !is_any_saving_ : training_.checkpoints_due.empty()) return;
    const Probed region("checkpoint");
    if (replicas_ != nullptr && pass) add_up(*replicas_, scores_);
    if (pass) checked_logs();  // a device may have met a bad loss, and the earlier checkpoint is then worth more
    const std::vector<std::string> paths = std::exchange(training_.checkpoints_due, {});
    for (auto path = paths.begin(); path != paths.end(); ++path) {
      if (std::find(paths.begin(), path, *path) == path) save_fit(*path, state_, pass);
    }
    if (replicas_ == nullptr) return;
    if (pass && !leads_) scores_.reset();  // so that they count once
    agree();                               // and so the file is there for all
  }

  Logs checked_logs() const {
    Logs logs = scores_.logs();
    if (!std::isfinite(logs["loss"])) {
      fail<ValueError>("fit: the loss was not finite by ", position_of(training_),
                       "; look for NaN in the data, or lower the learning rate");
    }
    return logs;
  }

  Compiled& compiled_;
  const FitData& data_;
  const FitOptions& options_;
  Replicas* replicas_;
  bool leads_;
  bool is_any_interrupted_ = false;
  bool is_any_saving_ = false;
  bool has_warned_of_rate_ = false;
  std::vector<const Checkpoint*> checkpoints_;
  History history_;
  std::vector<std::string> log_names_;
  Training training_;
  Scores scores_;
  TrainingStep step_;
  FitState state_;
  Unreached unreached_{training_};
  std::optional<InterruptWatch> interrupt_;
};

}  // namespace

History train(Layer& model, Compiled& compiled, const FitData& data, const FitOptions& options) {
  return Trainer(model, compiled, data, options).run();
}

}  // namespace reel::nn::detail
