#pragma once

#include <reel/core/setting.h>
#include <reel/graph/capture.h>
#include <reel/nn/internal/replica.h>
#include <reel/nn/internal/scores.h>
#include <reel/nn/internal/snapshot.h>
#include <reel/optim/accumulator.h>
#include <reel/optim/scaler.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <vector>

namespace reel::nn::detail {

/// A ValueError for options of the step that make no sense, alone or with this optimizer.
void check_step_options(const FitOptions& options, const optim::Optimizer& optimizer);

/// What `fit` does with one batch: forward, loss, scores, backward and update, eagerly or as a replay.
class TrainingStep {
 public:
  /// `training` has the position, and is told what was done. The model must be built.
  TrainingStep(Training& training, Compiled& compiled, const FitOptions& options, std::int64_t batch_size,
               Scores& scores);
  TrainingStep(const TrainingStep&) = delete;
  TrainingStep& operator=(const TrainingStep&) = delete;

  /// Whether it must see all the batches of an update before it runs the first, to know each one's share in each loss.
  bool looks_ahead() const { return !divisor_sums_.empty() || replica_; }
  void look_at(const std::deque<Batch>& batches);

  /// Returns the batch's loss. If it throws, the model's buffers are as they were.
  Tensor run(const Batch& batch);

  /// Takes note of layers that were built or added meanwhile.
  void track_layers();
  /// To be called once callbacks have run, since they may have changed what can be captured.
  void reconsider() { can_capture_.reset(); }

  /// Null unless the loss is scaled.
  optim::GradScaler* scaler() { return scaler_ ? &*scaler_ : nullptr; }

 private:
  using Function = std::function<Tensor(const std::vector<Tensor>&)>;

  bool should_capture();
  bool is_capturable() const;
  Tensor replay(const Batch& batch);
  Tensor record(const std::vector<Tensor>& arguments);
  Tensor search(const Batch& batch);
  Tensor compute_gradients(const Batch& batch, bool checks_loss, bool is_scored);
  Tensor sit_out();
  Tensor share_in_update(const BatchLoss& loss, const Batch& batch) const;
  void update();
  void check_loss(const Tensor& loss, const Batch& batch);

  Training& training_;
  Compiled& compiled_;
  const FitOptions& options_;
  std::int64_t batch_size_;
  Scores& scores_;
  Tensor class_weight_;
  std::optional<optim::GradientAccumulator> accumulator_;
  std::vector<Tensor> divisor_sums_;    // instead of that: for each loss, over the batches of this update
  std::optional<ReplicaStep> replica_;  // instead of both, if the model is one of several copies
  std::optional<optim::GradScaler> scaler_;
  Snapshot buffers_;  // as they were before the step, which may turn out to be bad
  bool has_built_layers_ = false;

  // What a recording depends on, besides its arguments.
  Setting starts_update_;
  Setting ends_update_;
  Setting is_weighted_;

  graph::Captured<Function> captured_;
  std::optional<bool> can_capture_;
  std::int64_t steps_ = 0;
};

/// "batch 3 of epoch 1".
std::string position_of(const Training& training);

}  // namespace reel::nn::detail
