#include <reel/distributed/internal/reducer.h>

#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/creation.h>
#include <reel/distributed/distributed.h>
#include <reel/distributed/internal/world.h>

#include <algorithm>
#include <utility>

namespace reel::distributed::detail {
namespace {

// For the pass that `fit` is about to run on this thread: its plan, or none if it is not summed.
thread_local const std::optional<Buckets::Plan>* plan_of_fit = nullptr;

Tensor number(double value) { return full({}, value, {.dtype = float64}); }

}  // namespace

Reducer& Reducer::get() {
  static auto* const only = new Reducer;
  return *only;
}

void Reducer::add(Trained& model) {
  const std::scoped_lock lock(mutex_);
  if (autograd::reducer() != nullptr && autograd::reducer() != this) {
    throw ValueError("distribute: the process has another autograd::Reducer");
  }
  models_.push_back(&model);
  autograd::set_reducer(this);
}

void Reducer::remove(const Trained& model) {
  const std::scoped_lock lock(mutex_);
  std::erase(models_, &model);
  if (!models_.empty()) return;
  autograd::set_reducer(nullptr);
  strays_.clear();
  rows_.reset();
  weight_ = Tensor();
}

void Reducer::set_parameters(Trained& model, std::vector<Tensor> parameters) {
  const std::scoped_lock lock(mutex_);
  model.parameters = std::move(parameters);
}

std::unordered_set<const void*> Reducer::all_parameters() const {
  std::unordered_set<const void*> all;
  for (const Trained* model : models_) {
    for (const Tensor& parameter : model->parameters) all.insert(&parameter.impl());
  }
  return all;
}

bool Reducer::has_any(const std::vector<Tensor>& parameters) {
  const std::scoped_lock lock(mutex_);
  const std::unordered_set<const void*> all = all_parameters();
  return std::ranges::any_of(parameters, [&](const Tensor& parameter) { return all.contains(&parameter.impl()); });
}

void Reducer::backward_for_fit(const Trained& model, const Tensor& term, const std::vector<Tensor>& parameters,
                               nn::Replicas::Summing summing) {
  using Summing = nn::Replicas::Summing;
  std::optional<Buckets::Plan> plan;
  if (summing != Summing::nothing) plan = {parameters, model.bucket_bytes, number(1), summing == Summing::all_passes};
  // A rank with no samples takes part through a pass that reaches no parameter.
  const Tensor root = term.defined() ? term : zeros({}).requires_grad_();
  plan_of_fit = &plan;
  try {
    root.backward();
  } catch (...) {
    plan_of_fit = nullptr;
    throw;
  }
}

Buckets::Plan Reducer::plan_for_own_loop(bool has_divisor) {
  Buckets::Plan plan{{}, models_[0]->bucket_bytes, std::exchange(weight_, {})};
  for (const Trained* model : models_) {
    plan.parameters.insert(plan.parameters.end(), model->parameters.begin(), model->parameters.end());
  }
  plan.may_not_count = plan.weight.defined() || rows_ == 0;
  if (plan.weight.defined()) return plan;
  if (has_divisor) {
    throw GradientError(
        "backward: the loss is divided by a tensor, as it is with class weights or ignored labels, so the ranks cannot "
        "be weighted by their rows\n  give that divisor to distributed::set_loss_weight first");
  }
  if (!rows_) {
    throw GradientError(
        "backward: the distributed model has not been called, so what this rank counts for is not known\n  give its "
        "number of samples to distributed::set_loss_weight first");
  }
  plan.weight = number(static_cast<double>(*rows_));
  return plan;
}

Tensor Reducer::begin(const std::vector<Tensor>& leaves, bool has_divisor) {
  std::optional<Buckets::Plan> plan;
  const bool is_for_fit = plan_of_fit != nullptr;
  {
    const std::scoped_lock lock(mutex_);
    for (const Tensor& leaf : leaves) strays_.erase(&leaf.impl());
    if (is_for_fit) {
      plan = *std::exchange(plan_of_fit, nullptr);
    } else {
      const std::unordered_set<const void*> all = all_parameters();
      std::unordered_set<const void*> strays;
      for (const Tensor& leaf : leaves) {
        if (!all.contains(&leaf.impl())) strays.insert(&leaf.impl());
      }
      if (strays.size() == leaves.size()) return {};
      plan = plan_for_own_loop(has_divisor);
      strays_ = std::move(strays);
    }
    if (!plan) return {};
    for (Trained* model : models_) model->has_been_summed = true;
  }
  was_for_fit_ = is_for_fit;
  buckets_ = std::make_unique<Buckets>(*plan, leaves);
  return is_for_fit ? plan->weight : buckets_->share();  // fit has weighted its terms
}

std::vector<std::pair<Tensor, Tensor>> Reducer::finish() {
  std::vector<std::pair<Tensor, Tensor>> from_others = buckets_->finish();
  buckets_.reset();
  return from_others;
}

void Reducer::check_update(const std::vector<Tensor>& parameters) {
  const std::scoped_lock lock(mutex_);
  for (const Tensor& parameter : parameters) {
    if (!strays_.contains(&parameter.impl()) || !parameter.grad().defined()) continue;
    throw GradientError("step: the parameter " + to_string(parameter.shape()) +
                        " is in no distributed model, so its gradient is only this rank's\n  give it to distribute, "
                        "in {.parameters = ...}");
  }
  for (const Trained* model : models_) {
    if (model->has_been_summed) continue;
    for (const Tensor& own : model->parameters) {
      const auto is_own = [&](const Tensor& parameter) { return parameter.is_same(own); };
      if (!own.grad().defined() || std::ranges::none_of(parameters, is_own)) continue;
      throw GradientError(
          "step: the distributed model's gradients did not come from backward, so they are only this rank's\n  "
          "autograd::grad sums nothing across ranks");
    }
  }
}

Tensor Reducer::whole_loss(const std::vector<Tensor>& parameters, const Tensor& loss) {
  if (!has_any(parameters) || was_for_fit_) return loss;
  return full_like(loss.detach(), average(loss, latest_share()));
}

// The mean keeps the batches' proportions, whether the weights count samples or are all alike.
Tensor Reducer::common_weight(const std::vector<Tensor>& parameters, const Tensor& weight) {
  return has_any(parameters) ? all_reduce(weight) / world_size() : weight;
}

}  // namespace reel::distributed::detail
