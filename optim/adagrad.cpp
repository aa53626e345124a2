#include <reel/optim/adagrad.h>

#include <reel/core/ops/creation.h>
#include <reel/core/ops/math.h>
#include <reel/optim/internal/checks.h>
#include <reel/optim/internal/moments.h>

#include <memory>

namespace reel::optim {
namespace {

class AdagradRule final : public Rule {
 public:
  AdagradRule() : Rule("Adagrad") { declare_static(); }

  void check(const Options& options) const override {
    detail::expect(name(), options, {"lr_decay", "weight_decay", "initial_accumulator_value", "eps"},
                   detail::Range::not_negative);
  }

  TensorDict initial_state(const Tensor& parameter, const Options& options) const override {
    return {{"sum", full_like(parameter, options["initial_accumulator_value"])}, {"step", zeros({}, {.dtype = int64})}};
  }

  Tensor update(Step& step) const override {
    const Tensor gradient = detail::decayed_gradient(step);
    const Tensor lr = step.lr / (1 + (detail::count_step(step) - 1) * step.options["lr_decay"]);
    const Tensor total = detail::advance(step, "sum", 1, square(gradient));
    return step.parameter - lr * (gradient / (sqrt(total) + step.options["eps"]));
  }
};

}  // namespace

Adagrad::Adagrad(const AdagradOptions& options)
    : Optimizer(std::make_shared<AdagradRule>(), {{"lr", options.lr},
                                                  {"lr_decay", options.lr_decay},
                                                  {"weight_decay", options.weight_decay},
                                                  {"initial_accumulator_value", options.initial_accumulator_value},
                                                  {"eps", options.eps}}) {}

Adagrad::Adagrad(const Parameters& parameters, const AdagradOptions& options) : Adagrad(options) {
  set_parameters(parameters);
}

}  // namespace reel::optim
