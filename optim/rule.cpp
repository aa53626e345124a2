// Runs a Rule, and stores the values that it gives.
#include <reel/optim/rule.h>

#include <reel/core/autocast.h>
#include <reel/core/grad_mode.h>
#include <reel/core/internal/allocator.h>
#include <reel/core/internal/fail.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/creation.h>
#include <reel/core/ops/updates.h>
#include <reel/optim/internal/algorithm.h>

#include <algorithm>
#include <cstdint>
#include <utility>

namespace reel::optim {
namespace {

// Whether a step goes ahead. Only a fused update can see that a GPU has met a bad label, so one is tried on a probe.
Tensor goes_ahead(const Tensor& lr) {
  const Tensor probe = zeros_like(lr);
  sgd_update({{probe, ones_like(lr)}}, lr + 1);
  return probe != 0;
}

std::uint64_t count_writes(const std::vector<Tensor>& tensors) {
  std::uint64_t writes = 0;
  for (const Tensor& tensor : tensors) writes += reel::detail::version_of(tensor.impl().storage);
  return writes;
}

class RuleUpdate final : public detail::Update {
 public:
  RuleUpdate(const Rule& rule, const Options& options) : rule_(rule) {
    for (const auto& [name, value] : options) {
      if (name != "lr") options_.set(name, value);  // which changes without a new plan
    }
  }

  void add(const Tensor& parameter, const TensorDict& state) override { slots_.push_back({parameter, {}, state}); }
  Tensor& gradient(std::size_t position) override { return slots_[position].gradient; }

  void run(const Tensor& lr, bool may_skip) override {
    const NoGrad no_grad;
    const Autocast exact(std::nullopt);
    const Tensor proceed = may_skip || !lr.device().is_cpu() ? goes_ahead(lr) : Tensor();
    const Tensor rate = lr.to(slots_[0].parameter.dtype() == float64 ? float64 : float32);
    for (const Slot& slot : slots_) update(slot, rate, proceed);
  }

 private:
  struct Slot {
    Tensor parameter;
    Tensor gradient;
    TensorDict state;
  };

  void update(const Slot& slot, const Tensor& lr, const Tensor& proceed) const {
    Rule::Step step{detail::at_least_float32(slot.parameter.detach()), detail::at_least_float32(slot.gradient), lr,
                    options_, slot.state};
    std::vector<Tensor> targets{slot.parameter};
    for (const auto& [name, tensor] : slot.state) targets.push_back(tensor);
    const std::uint64_t writes = count_writes(targets);

    std::vector<Tensor> values{rule_.update(step)};
    if (count_writes(targets) != writes) {
      fail<ValueError>(rule_.name(), ": update wrote in place; return the new parameter, and set the new state");
    }
    expect_like("parameter", values[0], slot.parameter);
    for (const auto& [name, value] : step.state) {
      if (!slot.state.contains(name)) fail<ValueError>(rule_.name(), ": '", name, "' is not in initial_state");
      expect_like(name, value, slot.state.at(name));
      values.push_back(value);
    }

    // All values are settled before any is stored, since one may be the old value of another.
    for (std::size_t i = 0; i < values.size(); ++i) {
      const auto shares_memory = [&](const Tensor& old) { return old.impl().storage == values[i].impl().storage; };
      if (proceed.defined()) {
        values[i] = where(proceed, values[i], targets[i]);
      } else if (std::ranges::any_of(targets, shares_memory)) {
        values[i] = values[i].clone();
      }
    }
    for (std::size_t i = 0; i < values.size(); ++i) targets[i].copy_(values[i]);
  }

  void expect_like(const std::string& name, const Tensor& value, const Tensor& old) const {
    if (value.defined() && value.shape() == old.shape()) return;
    fail<ShapeError>(rule_.name(), ": the new ", name, " must be ", old.shape(), ", but is ",
                     value.defined() ? to_string(value.shape()) : "undefined");
  }

  const Rule& rule_;
  Options options_;
  std::vector<Slot> slots_;
};

class RuleAlgorithm final : public detail::Algorithm {
 public:
  explicit RuleAlgorithm(std::shared_ptr<const Rule> rule) : Algorithm(rule->name()), rule_(std::move(rule)) {}

  bool is_static() const override { return rule_->is_static(); }
  void check(const Options& options) const override { rule_->check(options); }
  TensorDict initial_state(const Tensor& parameter, const Options& options) const override {
    return rule_->initial_state(parameter, options);
  }
  std::unique_ptr<detail::Update> new_update(const Options& options) const override {
    return std::make_unique<RuleUpdate>(*rule_, options);
  }

 private:
  std::shared_ptr<const Rule> rule_;
};

}  // namespace

Rule::Rule(std::string name) : name_(std::move(name)) {}
Rule::~Rule() = default;

TensorDict Rule::initial_state(const Tensor& /*parameter*/, const Options& /*options*/) const { return {}; }
void Rule::check(const Options& /*options*/) const {}

std::unique_ptr<detail::Algorithm> detail::algorithm_of(std::shared_ptr<const Rule> rule) {
  if (!rule) fail<ValueError>("Optimizer: the rule is null");
  return std::make_unique<RuleAlgorithm>(std::move(rule));
}

}  // namespace reel::optim
