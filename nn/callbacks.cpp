#include <reel/nn/callbacks.h>

#include <reel/core/internal/fail.h>
#include <reel/nn/internal/arguments.h>
#include <reel/nn/internal/checkpoint_file.h>
#include <reel/nn/internal/compiled.h>
#include <reel/nn/layer.h>
#include <reel/nn/replicas.h>

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <filesystem>
#include <system_error>

namespace reel::nn {
namespace {

// The optimizer's parameters that are not the model's, under names that no layer's tensor can have.
TensorDict outside_parameters(const Training& training) {
  detail::update_optimizer(training.model);  // which names any that add_group has brought
  TensorDict named;
  detail::add_under(".", detail::other_parameters(training.model, training.optimizer), named);
  return named;
}

void expect_logged(const char* who, const Training& training, const std::string& monitor) {
  if (std::ranges::find(training.log_names, monitor) != training.log_names.end()) return;
  const bool lacks_validation = monitor.starts_with("val_") && !training.log_names.back().starts_with("val_");
  fail<ValueError>(who, ": it monitors '", monitor, "', but fit logs only ", detail::quoted_names(training.log_names),
                   lacks_validation ? "; give fit a validation_split or validation_data" : "");
}

bool should_rise(const Training& training, const std::string& monitor, Goal goal) {
  if (goal != Goal::automatic) return goal == Goal::maximize;
  return detail::should_rise(*detail::compiled_of(training.model, "fit"), monitor)
      .value_or(monitor.ends_with("accuracy"));
}

bool improves(double value, std::optional<double> best, bool rising, double min_delta = 0) {
  if (!best) return !std::isnan(value);
  return (rising ? value - *best : *best - value) > min_delta;
}

template <class Number>
void keep(TensorDict& state, const char* name, std::optional<Number> value) {
  if (value) state.set(name, detail::stored_number(*value));
}

template <class Number>
std::optional<Number> kept(const TensorDict& state, const char* name) {
  if (!state.contains(name)) return std::nullopt;
  return state.at(name).item<Number>();
}

// "StepLR.gamma" and so on: what a stored schedule must have in common with the one that takes it up.
TensorDict definition_of(const optim::Schedule& schedule) {
  TensorDict definition{{schedule.name(), detail::stored_number(0.0)}};
  for (const auto& [name, value] : schedule.options()) {
    definition.set(message(schedule.name(), ".", name), detail::stored_number(value));
  }
  return definition;
}

}  // namespace

Callback::~Callback() = default;
void Callback::on_train_begin(Training& /*training*/) {}
void Callback::on_epoch_begin(Training& /*training*/) {}
void Callback::on_batch_end(Training& /*training*/, const Tensor& /*loss*/) {}
void Callback::on_epoch_end(Training& /*training*/, const Logs& /*logs*/) {}
void Callback::on_train_end(Training& /*training*/) {}
TensorDict Callback::state_dict() const { return {}; }
void Callback::load_state_dict(const TensorDict& /*state*/) {}

EarlyStopping::EarlyStopping(EarlyStoppingOptions options) : options_(std::move(options)) {
  detail::expect_at_least("EarlyStopping", "patience", options_.patience, 0);
  detail::expect_at_least("EarlyStopping", "min_delta", options_.min_delta, 0);
}

void EarlyStopping::on_train_begin(Training& training) {
  expect_logged("EarlyStopping", training, options_.monitor);
  best_.reset();
  best_epoch_.reset();
  stopped_epoch_.reset();
  best_weights_ = {};
}

void EarlyStopping::on_epoch_end(Training& training, const Logs& logs) {
  const double value = logs[options_.monitor];
  if (improves(value, best_, should_rise(training, options_.monitor, options_.goal), options_.min_delta)) {
    best_ = value;
    best_epoch_ = training.epoch;
    if (!options_.restore_best_weights) return;
    best_weights_ = {};
    for (const auto& [name, tensor] : detail::weights_of(training.model)) best_weights_.set(name, tensor.clone());
    for (const auto& [name, tensor] : outside_parameters(training)) best_weights_.set(name, tensor.clone());
  } else if (training.epoch - best_epoch_.value_or(-1) >= options_.patience) {
    stopped_epoch_ = training.epoch;
    training.stop = true;
  }
}

void EarlyStopping::on_train_end(Training& training) {
  if (best_weights_.empty()) return;
  training.model.load_state_dict(detail::weights_in(best_weights_));
  for (const auto& [name, tensor] : outside_parameters(training)) {
    if (best_weights_.contains(name)) tensor.copy_(best_weights_.at(name));
  }
  best_weights_ = {};
}

TensorDict EarlyStopping::state_dict() const {
  TensorDict state;
  keep(state, "best", best_);
  keep(state, "best_epoch", best_epoch_);
  keep(state, "stopped_epoch", stopped_epoch_);
  detail::add_under("weights.", best_weights_, state);
  return state;
}

void EarlyStopping::load_state_dict(const TensorDict& state) {
  best_ = kept<double>(state, "best");
  best_epoch_ = kept<std::int64_t>(state, "best_epoch");
  stopped_epoch_ = kept<std::int64_t>(state, "stopped_epoch");
  if (options_.restore_best_weights) best_weights_ = detail::under("weights.", state);
}

Checkpoint::Checkpoint(std::string path, CheckpointOptions options)
    : path_(std::move(path)), options_(std::move(options)) {
  if (path_.empty()) fail<ValueError>("Checkpoint: the path is empty");
  detail::expect_at_least("Checkpoint", "every", options_.every, 0);
  if (options_.every > 0 && options_.save_best_only) {
    fail<ValueError>("Checkpoint: give every or save_best_only, not both; a second Checkpoint can do the other");
  }
}

// A bad path is better found now than after an epoch's work.
void Checkpoint::on_train_begin(Training& training) {
  if (options_.save_best_only) expect_logged("Checkpoint", training, options_.monitor);
  if (!is_leading(training.model)) return;
  std::error_code ignored;
  if (std::filesystem::is_directory(path_, ignored)) fail<IOError>("Checkpoint: '", path_, "' is a folder");
  const std::filesystem::path folder = std::filesystem::path(path_).parent_path() / ".";
  if (access(folder.c_str(), W_OK | X_OK) != 0) {
    fail<IOError>("Checkpoint: cannot write '", path_, "': ", std::generic_category().message(errno));
  }
}

void Checkpoint::on_batch_end(Training& training, const Tensor& /*loss*/) {
  if (options_.every > 0 && training.updated && training.updates % options_.every == 0) save(training);
}

void Checkpoint::on_epoch_end(Training& training, const Logs& logs) {
  if (options_.save_best_only) {
    if (!improves(logs[options_.monitor], best_, should_rise(training, options_.monitor, options_.goal))) return;
    best_ = logs[options_.monitor];
  }
  save(training);
}

void Checkpoint::save(Training& training) const {
  if (options_.save_weights_only) return detail::write_weights_checkpoint(path_, training.model);
  // The best goes first: a run that resumes from the latest takes it as written.
  std::vector<std::string>& due = training.checkpoints_due;
  due.insert(options_.save_best_only ? due.begin() : due.end(), path_);
}

TensorDict Checkpoint::state_dict() const {
  TensorDict state;
  keep(state, "best", best_);
  return state;
}

void Checkpoint::load_state_dict(const TensorDict& state) { best_ = kept<double>(state, "best"); }

Scheduler::Scheduler(const optim::Schedule& schedule, SchedulerOptions options)
    : schedule_(schedule), options_(std::move(options)) {
  if (!schedule.needs_figure()) return;
  options_.each_epoch = true;
  if (options_.goal == Goal::automatic && schedule.options()["maximize"] != 0) options_.goal = Goal::maximize;
}

void Scheduler::on_train_begin(Training& training) {
  if (schedule_.needs_figure()) {
    expect_logged("Scheduler", training, options_.monitor);
    schedule_.set_maximize(should_rise(training, options_.monitor, options_.goal));
  }
  schedule_.attach(training.optimizer);
}

void Scheduler::on_batch_end(Training& training, const Tensor& /*loss*/) {
  if (!options_.each_epoch && training.updated) schedule_.step();
}

void Scheduler::on_epoch_end(Training& /*training*/, const Logs& logs) {
  if (schedule_.needs_figure()) {
    schedule_.step(logs[options_.monitor]);
  } else if (options_.each_epoch) {
    schedule_.step();
  }
}

TensorDict Scheduler::state_dict() const {
  TensorDict state = definition_of(schedule_);
  detail::add_under("state.", schedule_.state_dict(), state);
  return state;
}

void Scheduler::load_state_dict(const TensorDict& state) {
  for (const auto& [name, value] : definition_of(schedule_)) {
    if (!state.contains(name)) fail<ValueError>("Scheduler: the stored schedule is no ", schedule_.name());
    if (state.at(name).item<double>() == value.item<double>()) continue;
    fail<ValueError>("Scheduler: ", name, " is stored as ", state.at(name).item<double>(), ", but is now ",
                     value.item<double>());
  }
  schedule_.load_state_dict(detail::under("state.", state));
}

}  // namespace reel::nn
