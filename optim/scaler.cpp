#include <reel/optim/scaler.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/probe.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/creation.h>
#include <reel/core/ops/reductions.h>
#include <reel/optim/internal/algorithm.h>
#include <reel/optim/internal/checks.h>
#include <reel/optim/internal/device_number.h>
#include <reel/optim/internal/gradients.h>

#include <limits>
#include <memory>

namespace reel::optim {

struct detail::ScalerState {
  GradScalerOptions options;
  DeviceNumber scale{full({}, options.init_scale)};
  DeviceNumber good_steps{zeros({}, {.dtype = int64})};  // in a row, since the scale last changed
};

namespace {

using detail::Range;

void adjust_scale(detail::ScalerState& self, const Tensor& overflow) {
  const Tensor& scale = self.scale.on(overflow.device());
  const Tensor& good_steps = self.good_steps.on(overflow.device());
  const Tensor count = good_steps + 1;
  const Tensor is_due = count >= self.options.growth_interval;
  const Tensor grown = scale * self.options.growth_factor;
  // A scale of zero could never grow again.
  const Tensor shrunk = maximum(scale * self.options.backoff_factor, std::numeric_limits<float>::min());
  scale.copy_(where(overflow, shrunk, where(is_due & isfinite(grown), grown, scale)));
  good_steps.copy_(where(overflow | is_due, 0, count));
}

}  // namespace

GradScaler::GradScaler(const GradScalerOptions& options) {
  const reel::detail::Unobserved once;
  state_ = std::make_shared<detail::ScalerState>(detail::ScalerState{options});
  detail::expect("GradScaler", "init_scale", current_scale(), Range::positive);
  detail::expect("GradScaler", this->options(), {"growth_factor", "backoff_factor"}, Range::positive);
  detail::expect("GradScaler", this->options(), {"backoff_factor"}, Range::below_one);
  detail::expect("GradScaler", this->options(), {"growth_interval"}, Range::positive_count);
  if (options.growth_factor < 1) {
    fail<ValueError>("GradScaler: growth_factor must be at least 1, but is ", options.growth_factor);
  }
}

GradScaler::GradScaler(const GradScaler& other) = default;
GradScaler& GradScaler::operator=(const GradScaler& other) = default;
GradScaler::~GradScaler() = default;

Tensor GradScaler::scale(const Tensor& loss) const {
  return detail::at_least_float32(loss) * state_->scale.on(loss.device());
}

Tensor GradScaler::step(Optimizer& optimizer, const std::function<void()>& before_update) {
  if (optimizer.needs_closure()) fail<ValueError>("GradScaler: ", optimizer.name(), " cannot work with a scaled loss");
  const std::vector<Tensor> gradients = detail::gradients_of(optimizer.named_parameters());
  for (const Tensor& gradient : gradients) {
    if (gradient.dtype() != float16) continue;
    fail<DTypeError>("GradScaler: a float16 gradient would lose its small values when it is scaled back\n  keep the ",
                     "parameters in float32, and use Autocast");
  }
  const NoGrad no_grad;
  const reel::detail::Probed may_overflow(reel::detail::Region::lenient);
  const Tensor scale = state_->scale.get();
  Tensor finite = ones({}, {.dtype = bool_, .device = scale.device()});
  for (const Tensor& gradient : gradients) {
    gradient /= scale.to(gradient.device());
    finite = finite & all(isfinite(gradient)).to(scale.device());
  }
  Tensor overflow = ~finite;
  if (before_update) before_update();
  optimizer.step_unless(overflow);
  adjust_scale(*state_, overflow);
  return overflow;
}

double GradScaler::current_scale() const { return state_->scale.get().item<double>(); }

Options GradScaler::options() const {
  const GradScalerOptions& given = state_->options;
  return {{"init_scale", given.init_scale},
          {"growth_factor", given.growth_factor},
          {"backoff_factor", given.backoff_factor},
          {"growth_interval", given.growth_interval}};
}

TensorDict GradScaler::state_dict() const {
  return {{"scale", state_->scale.get()}, {"growth_tracker", state_->good_steps.get()}};
}

void GradScaler::load_state_dict(const TensorDict& state) {
  const std::string who = "GradScaler::load_state_dict";
  const TensorDict own = state_dict();
  const TensorDict values = detail::stored_like(who, own, state);
  detail::expect(who, "scale", values.at("scale").item<double>(), Range::positive);
  detail::expect(who, "growth_tracker", values.at("growth_tracker").item<double>(), Range::count);
  for (const auto& [name, value] : values) own.at(name).copy_(value);
}

}  // namespace reel::optim
