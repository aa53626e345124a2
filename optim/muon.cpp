#include <reel/optim/muon.h>

#include <reel/core/ops/creation.h>
#include <reel/core/ops/math.h>
#include <reel/core/ops/products.h>
#include <reel/core/ops/reductions.h>
#include <reel/optim/internal/checks.h>
#include <reel/optim/internal/moments.h>

#include <algorithm>
#include <cmath>
#include <memory>

namespace reel::optim {
namespace {

// Brings each singular value near 1. Jordan et al. (2024) chose the polynomial to be steep at 0, and not to converge.
Tensor orthogonalized(const Tensor& matrix, const Options& options) {
  const bool is_tall = matrix.size(0) > matrix.size(1);
  Tensor x = is_tall ? matrix.transpose() : matrix;  // so that the Gram matrix is the small one
  x = x / clamp(sqrt(sum(square(x))), options["eps"]);
  for (auto left = static_cast<std::int64_t>(options["ns_steps"]); left > 0; --left) {
    const Tensor gram = matmul(x, x.transpose());
    x = 3.4445 * x + matmul(2.0315 * matmul(gram, gram) - 4.775 * gram, x);
  }
  return is_tall ? x.transpose() : x;
}

Tensor muon_direction(Rule::Step& step) {
  const double momentum = step.options["momentum"];
  Tensor direction = detail::average_in(step, "momentum_buffer", momentum, step.gradient);
  if (step.options["nesterov"] != 0) direction = momentum * direction + (1 - momentum) * step.gradient;
  const Tensor matrix = direction.flatten(1);
  const auto rows = static_cast<double>(matrix.size(0));
  const auto columns = static_cast<double>(matrix.size(1));
  const double size = step.options["match_rms_adamw"] != 0 ? 0.2 * std::sqrt(std::max(rows, columns))
                                                           : std::sqrt(std::max(1.0, rows / columns));
  return size * orthogonalized(matrix, step.options).reshape(direction.shape());
}

Tensor adam_direction(Rule::Step& step) {
  const Tensor steps = detail::count_step(step);
  const auto unbiased_mean = [&](const char* name, double beta, const Tensor& value) {
    return detail::average_in(step, name, beta, value) / -expm1(steps * std::log(beta));
  };
  const Tensor first = unbiased_mean("exp_avg", step.options["adamw_beta1"], step.gradient);
  const Tensor second = unbiased_mean("exp_avg_sq", step.options["adamw_beta2"], square(step.gradient));
  return first / (sqrt(second) + step.options["adamw_eps"]);
}

class MuonRule final : public Rule {
 public:
  MuonRule() : Rule("Muon") { declare_static(); }

  void check(const Options& options) const override {
    detail::expect(name(), options, {"momentum", "adamw_beta1", "adamw_beta2"}, detail::Range::below_one);
    detail::expect(name(), options, {"weight_decay", "adamw_eps"}, detail::Range::not_negative);
    detail::expect(name(), options, {"eps"}, detail::Range::positive);
    detail::expect(name(), options, {"ns_steps"}, detail::Range::count);
    detail::expect(name(), options, {"nesterov", "match_rms_adamw", "orthogonalize"}, detail::Range::flag);
  }

  TensorDict initial_state(const Tensor& parameter, const Options& options) const override {
    const Tensor nothing = zeros_like(parameter);
    if (parameter.ndim() >= 2 && options["orthogonalize"] != 0) return {{"momentum_buffer", nothing}};
    return {{"exp_avg", nothing}, {"exp_avg_sq", nothing}, {"step", zeros({}, {.dtype = int64})}};
  }

  Tensor update(Step& step) const override {
    const Tensor direction = step.state.contains("momentum_buffer") ? muon_direction(step) : adam_direction(step);
    return step.parameter * (1 - step.lr * step.options["weight_decay"]) - step.lr * direction;
  }
};

}  // namespace

Muon::Muon(const MuonOptions& options)
    : Optimizer(std::make_shared<MuonRule>(), {{"lr", options.lr},
                                               {"weight_decay", options.weight_decay},
                                               {"momentum", options.momentum},
                                               {"nesterov", options.nesterov},
                                               {"ns_steps", options.ns_steps},
                                               {"eps", options.eps},
                                               {"match_rms_adamw", options.match_rms_adamw},
                                               {"orthogonalize", options.orthogonalize},
                                               {"adamw_beta1", options.adamw_beta1},
                                               {"adamw_beta2", options.adamw_beta2},
                                               {"adamw_eps", options.adamw_eps}}) {}

Muon::Muon(const Parameters& parameters, const MuonOptions& options) : Muon(options) { set_parameters(parameters); }

}  // namespace reel::optim
