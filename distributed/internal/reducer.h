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
  bool has_been_summed = false;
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

  // For a loop of one's own.
  void set_rows(std::int64_t rows) { rows_ = rows; }
  void set_weight(const Tensor& weight) { weight_ = weight; }

  /// See nn::Replicas::backward.
  void backward_for_fit(const Trained& model, const Tensor& term, const std::vector<Tensor>& parameters,
                        nn::Replicas::Summing summing);

  Tensor begin(const std::vector<Tensor>& leaves, bool has_divisor) override;
  void take(const Tensor& leaf, const Tensor& gradient) override { buckets_->take(leaf, gradient); }
  void poll() override { buckets_->poll(); }
  std::vector<std::pair<Tensor, Tensor>> finish() override;

  void check_update(const std::vector<Tensor>& parameters) override;
  Tensor whole_loss(const std::vector<Tensor>& parameters, const Tensor& loss) override;
  Tensor common_weight(const std::vector<Tensor>& parameters, const Tensor& weight) override;

 private:
  std::unordered_set<const void*> all_parameters() const;
  bool has_any(const std::vector<Tensor>& parameters);
  Buckets::Plan plan_for_own_loop(bool has_divisor);

  std::mutex mutex_;  // other threads may be training models of their own
  std::vector<Trained*> models_;
  std::unordered_set<const void*> strays_;  // leaves of the latest summed pass that are in no model
  std::optional<std::int64_t> rows_;
  Tensor weight_;
  bool was_for_fit_ = false;
  std::unique_ptr<Buckets> buckets_;
};

}  // namespace reel::distributed::detail
