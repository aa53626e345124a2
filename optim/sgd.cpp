#include <reel/optim/sgd.h>

#include <reel/core/internal/fail.h>
#include <reel/core/ops/creation.h>
#include <reel/core/ops/updates.h>
#include <reel/optim/internal/algorithm.h>
#include <reel/optim/internal/checks.h>

namespace reel::optim {
namespace {

class SgdUpdate final : public detail::Update {
 public:
  explicit SgdUpdate(const SGDUpdateOptions& rule) : rule_(rule) {}

  void add(const Tensor& parameter, const TensorDict& state) override {
    slots_.push_back({parameter, Tensor(), state.empty() ? Tensor() : state.at("momentum_buffer")});
  }
  Tensor& gradient(std::size_t position) override { return slots_[position].gradient; }
  void run(const Tensor& lr, bool /*may_skip*/) override { sgd_update(slots_, lr, rule_); }

 private:
  SGDUpdateOptions rule_;
  std::vector<SGDSlot> slots_;
};

class SgdAlgorithm final : public detail::Algorithm {
 public:
  SgdAlgorithm() : Algorithm("SGD") {}

  void check(const Options& options) const override {
    detail::expect(name(), options, {"momentum", "weight_decay"}, detail::Range::not_negative);
    detail::expect(name(), options, {"nesterov"}, detail::Range::flag);
    if (options["nesterov"] != 0 && options["momentum"] == 0)
      fail<ValueError>("SGD: nesterov needs a momentum above 0");
  }
  TensorDict initial_state(const Tensor& parameter, const Options& options) const override {
    if (options["momentum"] == 0) return {};
    return {{"momentum_buffer", zeros_like(parameter)}};
  }
  std::unique_ptr<detail::Update> new_update(const Options& options) const override {
    return std::make_unique<SgdUpdate>(
        SGDUpdateOptions{options["momentum"], options["weight_decay"], options["nesterov"] != 0});
  }
};

}  // namespace

SGD::SGD(const SGDOptions& options)
    : Optimizer(std::make_unique<SgdAlgorithm>(), {{"lr", options.lr},
                                                   {"momentum", options.momentum},
                                                   {"weight_decay", options.weight_decay},
                                                   {"nesterov", options.nesterov}}) {}

SGD::SGD(const Parameters& parameters, const SGDOptions& options) : SGD(options) { set_parameters(parameters); }

}  // namespace reel::optim
