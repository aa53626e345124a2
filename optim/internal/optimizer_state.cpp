#include <reel/optim/internal/optimizer_state.h>

#include <reel/core/internal/fail.h>
#include <reel/optim/internal/checks.h>

#include <iterator>
#include <utility>

namespace reel::optim::detail {

void expect_parameters(const OptimizerState& self) {
  if (!self.tracked.empty()) return;
  fail<ValueError>(self.algorithm->name(),
                   ": there are no parameters yet; pass them to the constructor, or compile a built model with it\n"
                   "  a tensor in a layer of your own is a parameter only if it comes from add_parameter");
}

Options overlaid(Options options, const Options& own) {
  for (const auto& [name, value] : own) options.set(name, value);
  return options;
}

Options options_of(const OptimizerState& self, int group) {
  return overlaid(self.groups[0].own, self.groups[group].own);
}

void check_options(const OptimizerState& self, const Options& options) {
  expect(self.algorithm->name(), options, {"lr"}, Range::not_negative);
  self.algorithm->check(options);
}

void expect_option(const OptimizerState& self, const std::string& name) {
  try {
    self.groups[0].own[name];
  } catch (const ValueError& error) {
    fail<ValueError>(self.algorithm->name(), ": ", error.what());
  }
}

std::vector<Tensor> parameters_of(const OptimizerState& self) {
  std::vector<Tensor> parameters;
  parameters.reserve(self.tracked.size());
  for (const Tracked& tracked : self.tracked) parameters.push_back(tracked.parameter);
  return parameters;
}

void drop_plan(OptimizerState& self) {
  for (Tracked& tracked : self.tracked) tracked.gradient = nullptr;
  self.plan.clear();
}

void revise(OptimizerState& self) {
  drop_plan(self);
  for (Tracked& tracked : self.tracked) tracked.state_fits_options = false;
  self.revision.set(self.revision.get() + 1);
}

void publish_rate(Group& group, double lr) {
  for (const Tensor& copy : group.lr_on_devices) copy.fill_(lr);
  group.lr.set(lr);
}

void publish_rates(OptimizerState& self) {
  for (int group = 0; group < std::ssize(self.groups); ++group) {
    publish_rate(self.groups[group], options_of(self, group)["lr"]);
  }
}

void prepare_state(const OptimizerState& self, Tracked& tracked) {
  if (tracked.state_fits_options && !has_moved(tracked)) return;
  const Tensor value = at_least_float32(tracked.parameter.detach());
  TensorDict state;
  for (const auto& [name, initial] : self.algorithm->initial_state(value, options_of(self, tracked.group))) {
    // A copy, since a rule may give one tensor twice, or the parameter itself.
    const Tensor source = tracked.state.contains(name) ? tracked.state.at(name) : initial.clone();
    state.set(name, source.to(initial.dtype()).to(value.device()));
  }
  tracked.state = std::move(state);
  tracked.state_fits_options = true;
  tracked.device = tracked.parameter.device();
  tracked.dtype = tracked.parameter.dtype();
}

}  // namespace reel::optim::detail
