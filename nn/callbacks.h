#pragma once

#include <reel/core/std_handles.h>
#include <reel/core/tensor_dict.h>
#include <reel/nn/history.h>
#include <reel/optim/optimizer.h>
#include <reel/optim/schedules.h>

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace reel::nn {

class Layer;

/// A `fit` in progress, as its callbacks see it.
struct Training {
  Layer& model;
  optim::Optimizer& optimizer;
  const History& history;                     ///< The epochs finished so far.
  const std::vector<std::string>& log_names;  ///< The figures that each epoch logs.
  std::int64_t epochs = 0;
  std::int64_t batches = 0;  ///< In one epoch.
  std::int64_t epoch = 0;    ///< Counted from 0.
  std::int64_t batch = 0;    ///< Counted from 0 in each epoch.
  std::int64_t updates = 0;  ///< The optimizer's steps so far.
  bool updated = false;      ///< Whether the latest batch ended in one, as each does unless gradients accumulate.
  bool captured = false;     ///< Whether the latest batch ran as a captured step.
  bool resumed = false;      ///< Whether the run began from a checkpoint.

  /// Set it to end training at the next update. An epoch that is cut short is still validated and logged.
  bool stop = false;
  /// Add a path to have a checkpoint written there, as soon as all callbacks have heard of an update or an epoch's end.
  std::vector<std::string> checkpoints_due = {};
};

/// Code that `fit` calls as it goes. Override the events that you need.
class Callback {
 public:
  virtual ~Callback();

  /// The model is built by now. In a resumed run the history and the counts are back too, and the rest follows.
  virtual void on_train_begin(Training& training);
  /// Before an epoch's first batch.
  virtual void on_epoch_begin(Training& training);
  /// After the update. Reading the batch's `loss` waits for the device.
  virtual void on_batch_end(Training& training, const Tensor& loss);
  /// After validation.
  virtual void on_epoch_end(Training& training, const Logs& logs);
  /// Not called if `fit` throws.
  virtual void on_train_end(Training& training);

  /// What a checkpoint keeps of it. A resumed run hands that back after `on_train_begin`, unless it is empty.
  virtual TensorDict state_dict() const;
  virtual void load_state_dict(const TensorDict& state);
};

/// A callback as `fit` takes it. A named one stays the caller's, and must outlive the call; a temporary is kept.
class CallbackRef {
 public:
  CallbackRef(Callback& named) : callback_(&named) {}
  template <std::derived_from<Callback> C>
  CallbackRef(C&& temporary)  // NOLINT(bugprone-forwarding-reference-overload): the constraint admits only rvalues
      : CallbackRef(std::make_shared<C>(std::forward<C>(temporary))) {}
  template <std::derived_from<Callback> C>
  CallbackRef(std::shared_ptr<C> shared) : owned_(std::move(shared)), callback_(owned_.get()) {}

  /// The callback, whoever owns it.
  Callback* get() const { return callback_; }

 private:
  std::shared_ptr<Callback> owned_;
  Callback* callback_;
};

/// Which way a logged figure improves.
enum class Goal : std::uint8_t {
  automatic,  ///< As the metric says; if it does not, up for a name that ends in "accuracy" and otherwise down.
  minimize,
  maximize
};

/// Options of EarlyStopping.
struct EarlyStoppingOptions {
  std::string monitor = "val_loss";
  double min_delta = 0;       ///< A smaller gain is no improvement.
  std::int64_t patience = 0;  ///< Stops after this many epochs in a row without improvement; 0 acts as 1.
  Goal goal = Goal::automatic;
  bool restore_best_weights = false;  ///< Ends with the best epoch's weights, whether or not it stopped early.
};

/// Stops training once a figure no longer improves: `EarlyStopping({.patience = 3})`.
class EarlyStopping : public Callback {
 public:
  explicit EarlyStopping(EarlyStoppingOptions options = {});

  /// The best epoch of the latest `fit`, counted from 0.
  std::optional<std::int64_t> best_epoch() const { return best_epoch_; }
  /// The epoch after which it stopped the latest `fit`, if it did.
  std::optional<std::int64_t> stopped_epoch() const { return stopped_epoch_; }

  void on_train_begin(Training& training) override;
  void on_epoch_end(Training& training, const Logs& logs) override;
  void on_train_end(Training& training) override;
  TensorDict state_dict() const override;
  void load_state_dict(const TensorDict& state) override;

 private:
  EarlyStoppingOptions options_;
  std::optional<double> best_;
  std::optional<std::int64_t> best_epoch_;
  std::optional<std::int64_t> stopped_epoch_;
  TensorDict best_weights_;
};

/// Options of Checkpoint.
struct CheckpointOptions {
  std::string monitor = "val_loss";
  Goal goal = Goal::automatic;
  bool save_best_only = false;     ///< Saves only when the monitored figure is the best that this callback has seen.
  bool save_weights_only = false;  ///< Writes what `save_weights` does, which cannot be resumed from.
  std::int64_t every = 0;          ///< Also saves whenever the number of updates is a multiple of this.
};

/// Saves the whole run after each epoch, for FitOptions::resume or `load_weights`. The file is replaced whole, or not
/// at all.
class Checkpoint : public Callback {
 public:
  explicit Checkpoint(std::string path, CheckpointOptions options = {});

  /// The file that it writes.
  const std::string& path() const { return path_; }
  /// Whether the file is always the latest whole run. If so, Ctrl-C has `fit` finish its update, save and return.
  bool keeps_latest() const { return !options_.save_best_only && !options_.save_weights_only; }

  void on_train_begin(Training& training) override;
  void on_batch_end(Training& training, const Tensor& loss) override;
  void on_epoch_end(Training& training, const Logs& logs) override;
  TensorDict state_dict() const override;
  void load_state_dict(const TensorDict& state) override;

 private:
  void save(Training& training) const;

  std::string path_;
  CheckpointOptions options_;
  std::optional<double> best_;
};

/// Options of Scheduler.
struct SchedulerOptions {
  bool each_epoch = false;           ///< Steps the schedule after each epoch instead of after each update.
  std::string monitor = "val_loss";  ///< For a schedule that needs a figure, which always steps after each epoch.
  Goal goal = Goal::automatic;       ///< The automatic one is up, too, for a schedule that was told to maximize.
};

/// Has the learning rate follow a schedule: `Scheduler(optim::StepLR({.step_size = 10}), {.each_epoch = true})`.
class Scheduler : public Callback {
 public:
  explicit Scheduler(const optim::Schedule& schedule, SchedulerOptions options = {});

  void on_train_begin(Training& training) override;
  void on_batch_end(Training& training, const Tensor& loss) override;
  void on_epoch_end(Training& training, const Logs& logs) override;
  TensorDict state_dict() const override;
  void load_state_dict(const TensorDict& state) override;

 private:
  optim::Schedule schedule_;
  SchedulerOptions options_;
};

}  // namespace reel::nn
