#include <reel/optim/sgd.h>

#include <reel/core/internal/fail.h>
#include <reel/core/ops/updates.h>
#include <reel/optim/internal/algorithm.h>

namespace reel::optim {
namespace {

class SgdUpdate final : public detail::Update {
 public:
  explicit SgdUpdate(const SgdRule& rule) : rule_(rule) {}

  void add(const Tensor& parameter, const std::vector<Tensor>& state) override {
    slots_.push_back({parameter, Tensor(), state.empty() ? Tensor() : state[0]});
  }
  Tensor& gradient(std::size_t position) override { return slots_[position].gradient; }
  void run(const Tensor& lr) override { sgd_update(slots_, lr, rule_); }

 private:
  SgdRule rule_;
  std::vector<SgdSlot> slots_;
};

class SgdAlgorithm final : public detail::Algorithm {
 public:
  explicit SgdAlgorithm(const SGDOptions& options) : rule_{options.momentum, options.weight_decay, options.nesterov} {
    detail::expect_not_negative("SGD", "momentum", options.momentum);
    detail::expect_not_negative("SGD", "weight_decay", options.weight_decay);
    if (options.nesterov && options.momentum == 0) fail<ValueError>("SGD: nesterov needs a momentum above 0");
  }

  const char* name() const override { return "SGD"; }
  std::vector<detail::StateSpec> state() const override {
    if (rule_.momentum == 0) return {};
    return {{.name = "momentum_buffer"}};
  }
  std::unique_ptr<detail::Update> new_update() const override { return std::make_unique<SgdUpdate>(rule_); }

 private:
  SgdRule rule_;
};

}  // namespace

SGD::SGD(const SGDOptions& options) : Optimizer(std::make_unique<SgdAlgorithm>(options), options.lr) {}

SGD::SGD(const Parameters& parameters, const SGDOptions& options) : SGD(options) { set_parameters(parameters); }

}  // namespace reel::optim
