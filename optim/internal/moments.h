// What reel's own rules have in common.
#pragma once

#include <reel/core/ops/arithmetic.h>
#include <reel/optim/rule.h>

#include <string>

namespace reel::optim::detail {

/// The gradient, with the option "weight_decay" times the parameter added.
inline Tensor decayed_gradient(const Rule::Step& step) {
  const double decay = step.options["weight_decay"];
  return decay == 0 ? step.gradient : step.gradient + decay * step.parameter;
}

/// Sets the state `name` to `kept` times itself plus `added`, and returns that.
inline Tensor advance(Rule::Step& step, const std::string& name, double kept, const Tensor& added) {
  const Tensor& old = step.state.at(name);
  Tensor value = (kept == 1 ? old : kept * old) + added;
  step.state.set(name, value);
  return value;
}

/// The same for a running mean of `value`.
inline Tensor average_in(Rule::Step& step, const std::string& name, double kept, const Tensor& value) {
  return advance(step, name, kept, (1 - kept) * value);
}

/// Raises the state "step", and returns it in the parameter's dtype.
inline Tensor count_step(Rule::Step& step) {
  step.state.set("step", step.state.at("step") + 1);
  return step.state.at("step").to(step.parameter.dtype());
}

}  // namespace reel::optim::detail
