// What a model does because it is one of several copies: see nn/replicas.h.
#pragma once

#include <reel/core/op.h>
#include <reel/nn/internal/layer_state.h>
#include <reel/nn/internal/scores.h>
#include <reel/nn/replicas.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace reel::nn::detail {

/// The layer, or the model that it is in, that has replicas; null if there is none.
inline const LayerState* replicated_part(const Layer& layer) {
  const LayerState* state = &layer.layer_state();
  while (state != nullptr && !state->replicas) state = state->parent;
  return state;
}

/// Has each copy draw numbers of its own, such as dropout masks, for a step of `fit`, which realigns the generators.
class OwnDraws {
 public:
  OwnDraws(const Replicas& replicas, Device device);
  OwnDraws(const OwnDraws&) = delete;
  OwnDraws& operator=(const OwnDraws&) = delete;
  ~OwnDraws();

 private:
  std::int64_t shift_;
  std::vector<Tensor> seeds_;
};

/// The same for calls that the other copies may not make: it leaves the generators as they were.
class PrivateDraws {
 public:
  PrivateDraws(const Replicas& replicas, Device device);
  PrivateDraws(const PrivateDraws&) = delete;
  PrivateDraws& operator=(const PrivateDraws&) = delete;
  ~PrivateDraws();

 private:
  std::vector<std::pair<Tensor, Tensor>> generators_;  // each with what it held
};

/// How many draws this process has made on a device within PrivateDraws. It is updated in place.
Tensor private_draws(Device device);
void reset_private_draws(Device device);

/// The user's call of a layer that has replicas.
class AnnouncedCall {
 public:
  AnnouncedCall(const Replicas& replicas, const Tensor& input);
  /// Lets backward know how many samples an output stands for.
  void note(const Tensor& output) const;

 private:
  std::int64_t rows_;
  PrivateDraws draws_;
};

/// Tells the replicas of `layer`, which has some, that the user calls it. The result must outlast the call.
std::unique_ptr<AnnouncedCall> announce_call(const Layer& layer, Borrowed<Tensor> inputs);

/// Throws unless each loss is a mean over its samples or has a divisor, so that the copies' losses can be combined.
void expect_mean_losses(const char* who, const Compiled& compiled, const std::vector<Tensor>& outputs,
                        const Batch& batch, const Tensor& class_weight = {});

/// Gives this copy's optimizer the state and the rates of copy 0's. It is an error if their other options differ.
void follow_leading_optimizer(Replicas& replicas, optim::Optimizer& optimizer);

/// Keeps `batches` to this copy's part of each. It is an error if the copies were given different samples.
void take_own_part(Replicas& replicas, const char* who, Batches& batches);

/// Gives this copy the buffers and generators of copy 0, and its values of `more`.
void follow_leader(Replicas& replicas, const std::string& occasion, const Layer& model, std::vector<Tensor> more = {});

/// Gives each copy the scores of all.
void add_up(Replicas& replicas, Scores& scores);

/// One copy's part in the updates of `fit`. Its loss is a mean over its own samples, and so counts by their share.
class ReplicaStep {
 public:
  /// `unit` is the batch size, if one process would use a GradientAccumulator; otherwise 0.
  ReplicaStep(Replicas& replicas, const Layer& model, const Compiled& compiled, std::int64_t unit);

  const Replicas& replicas() const { return replicas_; }

  /// Sees the batches of an update before they run.
  void look_at(const std::deque<Batch>& batches);
  void start_batch();

  /// This copy's terms of the update's loss and of the batch's. These two and `backward` can be captured.
  Tensor term_of_update(const BatchLoss& loss) const { return term(loss, 0); }
  Tensor term_of_batch(const BatchLoss& loss) const { return term(loss, 1); }
  /// `term` is undefined if this copy has no samples.
  void backward(const Tensor& term, bool starts_update, bool ends_update);

  /// Makes the gradients those of the update's loss.
  void average() const;

  /// The loss of the whole batch, from `term_of_batch`.
  Tensor whole_loss(const Tensor& term);

 private:
  Tensor term(const BatchLoss& loss, int row) const;

  Replicas& replicas_;
  const Layer& model_;
  const Compiled& compiled_;
  std::int64_t unit_;
  double excess_ = 1;                       // by which the gradients are too large
  std::deque<std::vector<double>> coming_;  // the values of `shares_` for each batch
  Tensor shares_;                           // [of the update or the batch, objective]; updated in place, for replays
};

}  // namespace reel::nn::detail
