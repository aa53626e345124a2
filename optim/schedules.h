// Schedules of the learning rate. Each can be made without an optimizer, for `fit`, which attaches the model's.
#pragma once

#include <reel/optim/optimizer.h>

#include <cstdint>
#include <string>

namespace reel::optim {

namespace detail {
struct ScheduleState;
}

/// What all schedules share. It is a handle. A step goes on from the rate that each group has by then, so several
/// schedules can serve one optimizer.
class Schedule {
 public:
  Schedule(const Schedule& other);
  Schedule& operator=(const Schedule& other);
  ~Schedule();

  /// Such as "StepLR".
  const std::string& name() const;
  /// Sets the optimizer's first rates. Attaching it again does nothing, and attaching another is an error.
  void attach(const Optimizer& optimizer);

  /// Sets the next rates. Call it after the optimizer's step, and outside a captured step, which follows it.
  void step();
  /// The same with a figure such as the validation loss, which only a schedule that `needs_figure` looks at.
  void step(double figure);
  bool needs_figure() const;
  /// Says whether that figure should rise. A change forgets the best one so far.
  void set_maximize(bool maximize);
  /// How often `step` has been called.
  std::int64_t steps() const;

  /// Those that it was made with, by name.
  Options options() const;
  /// These two need the optimizer, whose own state is to be loaded too. An error changes nothing.
  TensorDict state_dict() const;
  void load_state_dict(const TensorDict& state);

 protected:
  explicit Schedule(std::shared_ptr<detail::ScheduleState> state);

 private:
  std::shared_ptr<detail::ScheduleState> state_;
};

/// Options of WarmupLR.
struct WarmupLROptions {
  std::int64_t warmup_steps = 0;
};

/// Rises evenly from 1 / (warmup_steps + 1) of the rate to all of it, and stays there.
class WarmupLR : public Schedule {
 public:
  explicit WarmupLR(const WarmupLROptions& options);
  WarmupLR(const Optimizer& optimizer, const WarmupLROptions& options);
};

/// Options of StepLR.
struct StepLROptions {
  std::int64_t step_size = 0;  ///< Must be given.
  double gamma = 0.1;
  std::int64_t warmup_steps = 0;  ///< Of a WarmupLR that comes first.
};

/// Multiplies the rate by `gamma` after every `step_size` steps.
class StepLR : public Schedule {
 public:
  explicit StepLR(const StepLROptions& options);
  StepLR(const Optimizer& optimizer, const StepLROptions& options);
};

/// Options of CosineAnnealingLR.
struct CosineAnnealingLROptions {
  std::int64_t total_steps = 0;  ///< Must be given; includes the warm-up.
  double min_lr = 0;
  std::int64_t warmup_steps = 0;  ///< Of a WarmupLR that comes first.
};

/// Falls along half a cosine to `min_lr`, and stays there.
class CosineAnnealingLR : public Schedule {
 public:
  explicit CosineAnnealingLR(const CosineAnnealingLROptions& options);
  CosineAnnealingLR(const Optimizer& optimizer, const CosineAnnealingLROptions& options);
};

/// Options of OneCycleLR.
struct OneCycleLROptions {
  std::int64_t total_steps = 0;   ///< Must be given.
  double pct_start = 0.3;         ///< The share of the steps in which the rate rises.
  double div_factor = 25;         ///< The peak over the first rate.
  double final_div_factor = 1e4;  ///< The first rate over the last.
};

/// Rises to the optimizer's own rate and then falls far below it, each along half a cosine.
class OneCycleLR : public Schedule {
 public:
  explicit OneCycleLR(const OneCycleLROptions& options);
  OneCycleLR(const Optimizer& optimizer, const OneCycleLROptions& options);
};

/// Options of ReduceLROnPlateau.
struct ReduceLROnPlateauOptions {
  double factor = 0.1;
  std::int64_t patience = 10;  ///< How many steps without improvement are put up with.
  double threshold = 1e-4;     ///< An improvement is more than this share of the best figure.
  std::int64_t cooldown = 0;   ///< Steps after a reduction that do not count.
  double min_lr = 0;
  bool maximize = false;  ///< For a figure that should rise.
};

/// Multiplies the rate by `factor` whenever the figure given to `step` has stopped improving.
class ReduceLROnPlateau : public Schedule {
 public:
  explicit ReduceLROnPlateau(const ReduceLROnPlateauOptions& options = {});
  explicit ReduceLROnPlateau(const Optimizer& optimizer, const ReduceLROnPlateauOptions& options = {});
};

/// Multiplies the first rate by a function of the number of steps so far.
class LambdaLR : public Schedule {
 public:
  /// Gives the factor after so many steps.
  using Function = std::function<double(std::int64_t step)>;

  explicit LambdaLR(const Function& factor);
  LambdaLR(const Optimizer& optimizer, const Function& factor);
};

}  // namespace reel::optim
