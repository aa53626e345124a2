#include <reel/optim/adam.h>

#include <reel/core/ops/creation.h>
#include <reel/core/ops/updates.h>
#include <reel/optim/internal/algorithm.h>
#include <reel/optim/internal/checks.h>

namespace reel::optim {
namespace {

class AdamUpdate final : public detail::Update {
 public:
  explicit AdamUpdate(const AdamUpdateOptions& rule) : rule_(rule) {}

  void add(const Tensor& parameter, const TensorDict& state) override {
    slots_.push_back({parameter, Tensor(), state.at("exp_avg"), state.at("exp_avg_sq"), state.at("step")});
  }
  Tensor& gradient(std::size_t position) override { return slots_[position].gradient; }
  void run(const Tensor& lr, bool /*may_skip*/) override { adam_update(slots_, lr, rule_); }

 private:
  AdamUpdateOptions rule_;
  std::vector<AdamSlot> slots_;
};

class AdamAlgorithm final : public detail::Algorithm {
 public:
  explicit AdamAlgorithm(bool decoupled) : Algorithm(decoupled ? "AdamW" : "Adam"), decoupled_(decoupled) {}

  void check(const Options& options) const override {
    detail::expect(name(), options, {"beta1", "beta2"}, detail::Range::below_one);
    detail::expect(name(), options, {"eps", "weight_decay"}, detail::Range::not_negative);
  }
  TensorDict initial_state(const Tensor& parameter, const Options& /*options*/) const override {
    const Tensor nothing = zeros_like(parameter);
    return {{"exp_avg", nothing}, {"exp_avg_sq", nothing}, {"step", zeros({}, {.dtype = int64})}};
  }
  std::unique_ptr<detail::Update> new_update(const Options& options) const override {
    return std::make_unique<AdamUpdate>(
        AdamUpdateOptions{options["beta1"], options["beta2"], options["eps"], options["weight_decay"], decoupled_});
  }

 private:
  bool decoupled_;
};

template <class Given>
Options by_name(const Given& options) {
  return {{"lr", options.lr},
          {"beta1", options.beta1},
          {"beta2", options.beta2},
          {"eps", options.eps},
          {"weight_decay", options.weight_decay}};
}

}  // namespace

Adam::Adam(const AdamOptions& options) : Optimizer(std::make_unique<AdamAlgorithm>(false), by_name(options)) {}

Adam::Adam(const Parameters& parameters, const AdamOptions& options) : Adam(options) { set_parameters(parameters); }

AdamW::AdamW(const AdamWOptions& options) : Optimizer(std::make_unique<AdamAlgorithm>(true), by_name(options)) {}

AdamW::AdamW(const Parameters& parameters, const AdamWOptions& options) : AdamW(options) { set_parameters(parameters); }

}  // namespace reel::optim
