#include <reel/distributed/internal/reducer.h>

#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/creation.h>
#include <reel/distributed/distributed.h>
#include <reel/distributed/internal/agreement.h>
#include <reel/distributed/internal/world.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace reel::distributed::detail {
namespace {

// For the pass that `fit` is about to run on this thread: its plan, or none if it is not summed.
thread_local const std::optional<Buckets::Plan>* plan_of_fit = nullptr;

Tensor number(double value) { return full({}, value, {.dtype = float64}); }

std::unordered_set<const void*> identities(const std::vector<Tensor>& tensors) {
  std::unordered_set<const void*> all;
  for (const Tensor& each : tensors) all.insert(&each.impl());
  return all;
}

bool has_one_of(const Trained& model, const std::unordered_set<const void*>& tensors) {
  return std::ranges::any_of(model.parameters, [&](const Tensor& own) { return tensors.contains(&own.impl()); });
}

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
  if (summing != Summing::nothing) plan = {parameters, model.bucket_bytes, {number(1)}, summing == Summing::all_passes};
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

Buckets::Plan Reducer::plan_for_own_loop(const std::vector<Tensor>& leaves, const autograd::LossForm& form) {
  Buckets::Plan plan{{}, models_[0]->bucket_bytes, {std::exchange(weight_, {})}};
  for (const Trained* model : models_) {
    plan.parameters.insert(plan.parameters.end(), model->parameters.begin(), model->parameters.end());
  }
  plan.may_not_count = true;
  if (plan.claim.weight.defined()) return plan;

  std::vector<std::int64_t> rows = form.rows;
  if (rows.empty()) {  // the loss is made from the parameters, and not from an output
    const std::unordered_set<const void*> reached = identities(leaves);
    for (const Trained* model : models_) {
      if (model->rows && has_one_of(*model, reached)) rows.push_back(*model->rows);
    }
  }
  const std::int64_t first = rows.empty() ? 0 : rows.front();
  plan.claim = {number(static_cast<double>(first)), rows.empty() ? kNoRows : std::reduce(rows.begin(), rows.end()),
                form.kind};
  plan.may_not_count = first == 0;
  return plan;
}

Tensor Reducer::begin(const std::vector<Tensor>& leaves, const autograd::LossForm& form) {
  const bool is_for_fit = plan_of_fit != nullptr;
  std::optional<Buckets::Plan> plan;
  if (is_for_fit) {
    plan = *std::exchange(plan_of_fit, nullptr);
  } else if (has_any(leaves)) {
    const std::scoped_lock lock(mutex_);
    plan = plan_for_own_loop(leaves, form);
  }
  if (!plan) return {};
  was_for_fit_ = is_for_fit;
  buckets_ = std::make_unique<Buckets>(*plan, leaves);
  return is_for_fit ? plan->claim.weight : buckets_->share();  // fit has weighted its terms
}

std::vector<std::pair<Tensor, Tensor>> Reducer::finish() {
  std::vector<std::pair<Tensor, Tensor>> from_others = buckets_->finish();
  buckets_.reset();
  return from_others;
}

// Whatever has made the ranks differ, be it a gradient set by hand or a file that one of them loaded, shows here.
bool Reducer::check_update(const std::vector<Tensor>& parameters, const std::vector<Tensor>& state) {
  bool is_shared = false;
  {
    const std::scoped_lock lock(mutex_);
    if (was_for_fit_ && std::ranges::any_of(models_, &Trained::is_fitting)) return true;
    const std::unordered_set<const void*> stepped = identities(parameters);
    is_shared = std::ranges::any_of(models_, [&](const Trained* model) { return has_one_of(*model, stepped); });
  }
  if (!is_shared && std::ranges::none_of(parameters, autograd::has_met_reducer)) return false;
  expect_agreement(parameters, state);
  return true;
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
