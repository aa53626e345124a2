#include <reel/optim/clipping.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/creation.h>
#include <reel/core/ops/math.h>
#include <reel/core/ops/reductions.h>
#include <reel/optim/internal/algorithm.h>
#include <reel/optim/internal/gradients.h>

#include <cmath>

namespace reel::optim {
namespace {

void expect_limit(const char* who, const char* name, double value) {
  if (std::isnan(value) || value < 0) fail<ValueError>(who, ": ", name, " must not be negative, but is ", value);
}

Tensor joint_norm(const std::vector<Tensor>& gradients, double power) {
  Tensor total;
  for (const Tensor& gradient : gradients) {
    if (gradient.numel() == 0) continue;
    const Tensor x = detail::at_least_float32(gradient);
    const Tensor part = std::isinf(power) ? max(abs(x)) : sum(power == 2 ? square(x) : pow(abs(x), power));
    if (!total.defined()) {
      total = part;
    } else {
      total = std::isinf(power) ? maximum(total, part.to(total.device())) : total + part.to(total.device());
    }
  }
  if (!total.defined()) return zeros({});
  if (std::isinf(power)) return total;
  return power == 2 ? sqrt(total) : pow(total, 1 / power);
}

}  // namespace

Tensor clip_grad_norm_(const Parameters& parameters, double max_norm, double norm_type) {
  expect_limit("clip_grad_norm_", "max_norm", max_norm);
  if (std::isnan(norm_type) || norm_type <= 0) {
    fail<ValueError>("clip_grad_norm_: norm_type must be above 0, but is ", norm_type);
  }
  const NoGrad no_grad;
  const std::vector<Tensor> gradients = detail::gradients_of(parameters.named());
  Tensor norm = joint_norm(gradients, norm_type);
  const Tensor factor = minimum(max_norm / (norm + 1e-6), 1);
  for (const Tensor& gradient : gradients) gradient *= factor.to(gradient.device());
  return norm;
}

void clip_grad_value_(const Parameters& parameters, double limit) {
  expect_limit("clip_grad_value_", "the limit", limit);
  const NoGrad no_grad;
  for (const Tensor& gradient : detail::gradients_of(parameters.named()))
    gradient.copy_(clamp(gradient, -limit, limit));
}

}  // namespace reel::optim
