#include <reel/optim/rmsprop.h>

#include <reel/core/ops/creation.h>
#include <reel/core/ops/math.h>
#include <reel/optim/internal/checks.h>
#include <reel/optim/internal/moments.h>

#include <memory>

namespace reel::optim {
namespace {

class RMSpropRule final : public Rule {
 public:
  RMSpropRule() : Rule("RMSprop") { declare_static(); }

  void check(const Options& options) const override {
    detail::expect(name(), options, {"alpha"}, detail::Range::below_one);
    detail::expect(name(), options, {"eps", "weight_decay", "momentum"}, detail::Range::not_negative);
    detail::expect(name(), options, {"centered"}, detail::Range::flag);
  }

  TensorDict initial_state(const Tensor& parameter, const Options& options) const override {
    const Tensor nothing = zeros_like(parameter);
    TensorDict state{{"square_avg", nothing}};
    if (options["momentum"] != 0) state.set("momentum_buffer", nothing);
    if (options["centered"] != 0) state.set("grad_avg", nothing);
    return state;
  }

  Tensor update(Step& step) const override {
    const double alpha = step.options["alpha"];
    const double momentum = step.options["momentum"];
    const Tensor gradient = detail::decayed_gradient(step);
    Tensor spread = detail::average_in(step, "square_avg", alpha, square(gradient));
    if (step.options["centered"] != 0) {
      // Rounding can take the variance of a steady gradient below zero.
      spread = clamp(spread - square(detail::average_in(step, "grad_avg", alpha, gradient)), 0);
    }
    Tensor direction = gradient / (sqrt(spread) + step.options["eps"]);
    if (momentum != 0) direction = detail::advance(step, "momentum_buffer", momentum, direction);
    return step.parameter - step.lr * direction;
  }
};

}  // namespace

RMSprop::RMSprop(const RMSpropOptions& options)
    : Optimizer(std::make_shared<RMSpropRule>(), {{"lr", options.lr},
                                                  {"alpha", options.alpha},
                                                  {"eps", options.eps},
                                                  {"weight_decay", options.weight_decay},
                                                  {"momentum", options.momentum},
                                                  {"centered", options.centered}}) {}

RMSprop::RMSprop(const Parameters& parameters, const RMSpropOptions& options) : RMSprop(options) {
  set_parameters(parameters);
}

}  // namespace reel::optim
