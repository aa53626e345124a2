#include <reel/nn/callbacks.h>

#include <reel/core/internal/fail.h>
#include <reel/nn/internal/arguments.h>
#include <reel/nn/layer.h>

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <filesystem>
#include <system_error>

namespace reel::nn {
namespace {

void expect_logged(const char* who, const Training& training, const std::string& monitor) {
  if (std::ranges::find(training.log_names, monitor) != training.log_names.end()) return;
  std::string names;
  for (const std::string& name : training.log_names) names += message(names.empty() ? "'" : ", '", name, "'");
  const bool lacks_validation = monitor.starts_with("val_") && !training.log_names.back().starts_with("val_");
  fail<ValueError>(who, ": it monitors '", monitor, "', but fit logs only ", names,
                   lacks_validation ? "; give fit a validation_split or validation_data" : "");
}

bool improves(double value, std::optional<double> best, const std::string& monitor, Goal goal, double min_delta = 0) {
  if (!best) return !std::isnan(value);
  const bool rising = goal == Goal::automatic ? monitor.ends_with("accuracy") : goal == Goal::maximize;
  return (rising ? value - *best : *best - value) > min_delta;
}

}  // namespace

Callback::~Callback() = default;
void Callback::on_train_begin(Training& /*training*/) {}
void Callback::on_epoch_begin(Training& /*training*/) {}
void Callback::on_batch_end(Training& /*training*/, const Tensor& /*loss*/) {}
void Callback::on_epoch_end(Training& /*training*/, const Logs& /*logs*/) {}
void Callback::on_train_end(Training& /*training*/) {}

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
  if (improves(value, best_, options_.monitor, options_.goal, options_.min_delta)) {
    best_ = value;
    best_epoch_ = training.epoch;
    if (!options_.restore_best_weights) return;
    for (const auto& [name, tensor] : training.model.state_dict()) best_weights_.set(name, tensor.clone());
  } else if (training.epoch - best_epoch_.value_or(-1) >= options_.patience) {
    stopped_epoch_ = training.epoch;
    training.stop = true;
  }
}

void EarlyStopping::on_train_end(Training& training) {
  if (!best_weights_.empty()) training.model.load_state_dict(best_weights_);
  best_weights_ = {};
}

Checkpoint::Checkpoint(std::string path, CheckpointOptions options)
    : path_(std::move(path)), options_(std::move(options)) {
  if (path_.empty()) fail<ValueError>("Checkpoint: the path is empty");
}

// A bad path is better found now than after an epoch's work.
void Checkpoint::on_train_begin(Training& training) {
  if (options_.save_best_only) expect_logged("Checkpoint", training, options_.monitor);
  std::error_code ignored;
  if (std::filesystem::is_directory(path_, ignored)) fail<IOError>("Checkpoint: '", path_, "' is a folder");
  const std::filesystem::path folder = std::filesystem::path(path_).parent_path() / ".";
  if (access(folder.c_str(), W_OK | X_OK) != 0) {
    fail<IOError>("Checkpoint: cannot write '", path_, "': ", std::generic_category().message(errno));
  }
}

void Checkpoint::on_epoch_end(Training& training, const Logs& logs) {
  if (options_.save_best_only && !improves(logs[options_.monitor], best_, options_.monitor, options_.goal)) return;
  training.model.save_weights(path_);
  if (options_.save_best_only) best_ = logs[options_.monitor];
}

}  // namespace reel::nn
