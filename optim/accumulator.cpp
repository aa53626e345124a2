#include <reel/optim/accumulator.h>

#include <reel/autograd/reducer.h>
#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/creation.h>
#include <reel/optim/internal/algorithm.h>
#include <reel/optim/internal/checks.h>
#include <reel/optim/internal/device_number.h>
#include <reel/optim/internal/gradients.h>

#include <memory>

namespace reel::optim {

struct detail::AccumulatorState {
  Optimizer optimizer;
  DeviceNumber weight{zeros({})};
};

GradientAccumulator::GradientAccumulator(const Optimizer& optimizer) {
  const reel::detail::Unobserved once;
  state_ = std::make_shared<detail::AccumulatorState>(detail::AccumulatorState{optimizer});
}

GradientAccumulator::GradientAccumulator(const GradientAccumulator& other) = default;
GradientAccumulator& GradientAccumulator::operator=(const GradientAccumulator& other) = default;
GradientAccumulator::~GradientAccumulator() = default;

void GradientAccumulator::backward(const Tensor& loss, double weight) {
  detail::expect("GradientAccumulator", "the weight", weight, detail::Range::not_negative);
  // Rounded as the sum is, so that the two agree for float64 gradients too.
  const auto rounded = static_cast<float>(weight);
  if (autograd::Reducer* reducer = autograd::reducer()) {
    std::vector<Tensor> parameters;
    for (const auto& [name, parameter] : state_->optimizer.named_parameters()) parameters.push_back(parameter);
    const Tensor common = reducer->common_weight(parameters, full({}, rounded));
    (detail::at_least_float32(loss) * common).backward();
    state_->weight.on(loss.device()) += common;
    return;
  }
  (detail::at_least_float32(loss) * rounded).backward();
  state_->weight.on(loss.device()) += rounded;
}

void GradientAccumulator::average() {
  const NoGrad no_grad;
  const std::vector<Tensor> gradients = detail::gradients_of(state_->optimizer.named_parameters());
  const Tensor& weight = state_->weight.get();
  const Tensor divisor = where(weight > 0, weight, 1);
  for (const Tensor& gradient : gradients) gradient /= divisor.to(gradient.device());
  weight.zero_();
}

TensorDict GradientAccumulator::state_dict() const {
  TensorDict state{{"weight", state_->weight.get()}};
  for (const auto& [name, parameter] : state_->optimizer.named_parameters()) {
    if (parameter.grad().defined()) state.set(name + ".grad", parameter.grad());
  }
  return state;
}

void GradientAccumulator::load_state_dict(const TensorDict& state) {
  const std::string who = "GradientAccumulator::load_state_dict";
  const TensorDict parameters = state_->optimizer.named_parameters();
  TensorDict own{{"weight", state_->weight.get()}};
  for (const auto& [name, parameter] : parameters) {
    if (state.contains(name + ".grad")) own.set(name + ".grad", parameter);
  }
  const TensorDict values = detail::stored_like(who, own, state);
  detail::expect(who, "weight", values.at("weight").item<double>(), detail::Range::not_negative);
  const NoGrad no_grad;
  state_->weight.get().copy_(values.at("weight"));
  for (const auto& [name, parameter] : parameters) {
    // In the parameter's layout, as backward leaves it, so that sums over it keep their order.
    const std::string key = name + ".grad";
    parameter.set_grad(values.contains(key) ? zeros_like(parameter).copy_(values.at(key)) : Tensor());
  }
}

}  // namespace reel::optim
