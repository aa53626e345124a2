#include <reel/optim/adam.h>

#include <reel/core/internal/fail.h>
#include <reel/core/ops/updates.h>
#include <reel/optim/internal/algorithm.h>

namespace reel::optim {
namespace {

class AdamUpdate final : public detail::Update {
 public:
  explicit AdamUpdate(const AdamRule& rule) : rule_(rule) {}

  void add(const Tensor& parameter, const std::vector<Tensor>& state) override {
    slots_.push_back({parameter, Tensor(), state[0], state[1], state[2]});
  }
  Tensor& gradient(std::size_t position) override { return slots_[position].gradient; }
  void run(const Tensor& lr) override { adam_update(slots_, lr, rule_); }

 private:
  AdamRule rule_;
  std::vector<AdamSlot> slots_;
};

class AdamAlgorithm final : public detail::Algorithm {
 public:
  template <class Options>
  AdamAlgorithm(const Options& options, bool decoupled)
      : rule_{options.beta1, options.beta2, options.eps, options.weight_decay, decoupled} {
    expect_decay_rate("beta1", rule_.beta1);
    expect_decay_rate("beta2", rule_.beta2);
    detail::expect_not_negative(name(), "eps", rule_.eps);
    detail::expect_not_negative(name(), "weight_decay", rule_.weight_decay);
  }

  const char* name() const override { return rule_.decoupled ? "AdamW" : "Adam"; }
  std::vector<detail::StateSpec> state() const override {
    return {{.name = "exp_avg"}, {.name = "exp_avg_sq"}, {.name = "step", .is_counter = true}};
  }
  std::unique_ptr<detail::Update> new_update() const override { return std::make_unique<AdamUpdate>(rule_); }

 private:
  void expect_decay_rate(const char* option, double value) const {
    if (value >= 0 && value < 1) return;
    fail<ValueError>(name(), ": ", option, " must be at least 0 and below 1, but is ", value);
  }

  AdamRule rule_;
};

}  // namespace

Adam::Adam(const AdamOptions& options) : Optimizer(std::make_unique<AdamAlgorithm>(options, false), options.lr) {}

Adam::Adam(const Parameters& parameters, const AdamOptions& options) : Adam(options) { set_parameters(parameters); }

AdamW::AdamW(const AdamWOptions& options) : Optimizer(std::make_unique<AdamAlgorithm>(options, true), options.lr) {}

AdamW::AdamW(const Parameters& parameters, const AdamWOptions& options) : AdamW(options) { set_parameters(parameters); }

}  // namespace reel::optim
