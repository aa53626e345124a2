#pragma once

#include <reel/autograd/reducer.h>
#include <reel/distributed/internal/buckets.h>
#include <reel/nn/replicas.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_set>
#include <vector>

namespace reel::distributed::detail {

/// What the reducer knows of one distributed model.
struct Trained {
  std::vector<Tensor> parameters;
  std::int64_t bucket_bytes;
  std::optional<std::int64_t> rows = std::nullopt;  ///< Of its latest input.
  bool is_fitting = false;
};

/// Decides which backward passes are summed across the ranks, and what each rank counts for. One serves all models,
/// since a pass may reach several.
class Reducer final : public autograd::Reducer {
 public:
  /// It is never destroyed, and is installed for as long as it has a model.
  static Reducer& get();

  void add(Trained& model);
  void remove(const Trained& model);
  void set_parameters(Trained& model, std::vector<Tensor> parameters);

  /// For a loop of one's own.
  void set_weight(const Tensor& weight) { weight_ = weight; }

  /// See nn::Replicas::backward.
  void backward_for_fit(const Trained& model, const Tensor& term, const std::vector<Tensor>& parameters,
                        nn::Replicas::Summing summing);

  Tensor begin(const std::vector<Tensor>& leaves, const autograd::LossForm& form) override;
  void take(const Tensor& leaf, const Tensor& gradient) override { buckets_->take(leaf, gradient); }
  void poll() override { buckets_->poll(); }
  std::vector<std::pair<Tensor, Tensor>> finish() override;

  bool check_update(const std::vector<Tensor>& parameters, const std::vector<Tensor>& state) override;
  Tensor whole_loss(const std::vector<Tensor>& parameters, const Tensor& loss) override;
  Tensor common_weight(const std::vector<Tensor>& parameters, const Tensor& weight) override;

 private:
  std::unordered_set<const void*> all_parameters() const;
  bool has_any(const std::vector<Tensor>& parameters);
  Buckets::Plan plan_for_own_loop(const std::vector<Tensor>& leaves, const autograd::LossForm& form);

  std::mutex mutex_;  // other threads may be training models of their own
  std::vector<Trained*> models_;
  Tensor weight_;
  bool was_for_fit_ = false;
  std::unique_ptr<Buckets> buckets_;
};

}  // namespace reel::distributed::detail
