#include <reel/optim/optimizer.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/recording.h>
#include <reel/core/ops/creation.h>
#include <reel/core/setting.h>
#include <reel/optim/internal/algorithm.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace reel::optim {
namespace detail {

struct Tracked {
  std::string name;
  Tensor parameter;
  std::vector<Tensor> state = {};  // empty until it is first needed

  // What the plan took for granted.
  Tensor* gradient = nullptr;  // its place in an update; none if it had no gradient
  Device device = {};
  DType dtype = float32;
};

/// The parameters of one device and dtype, which one op updates.
struct Group {
  Device device;
  DType dtype;
  Tensor lr;
  std::unique_ptr<Update> update;
  std::vector<Tracked*> members = {};
};

struct OptimizerState {
  std::unique_ptr<Algorithm> algorithm;
  double lr = 0;
  std::vector<Tensor> lr_on_devices;
  std::vector<Tracked> tracked;
  std::vector<Group> plan;
  Setting revision;  // of `tracked`, so that a captured step notices other parameters
};

void expect_not_negative(const char* who, const char* option, double value) {
  if (!std::isfinite(value) || value < 0) {
    fail<ValueError>(who, ": ", option, " must be finite and not negative, but is ", value);
  }
}

}  // namespace detail

namespace {

using detail::Group;
using detail::OptimizerState;
using detail::StateSpec;
using detail::Tracked;

void expect_parameters(const OptimizerState& self) {
  if (!self.tracked.empty()) return;
  fail<ValueError>(self.algorithm->name(),
                   ": there are no parameters yet; pass them to the constructor, or compile a built model with it");
}

void drop_plan(OptimizerState& self) {
  for (Tracked& tracked : self.tracked) tracked.gradient = nullptr;
  self.plan.clear();
}

Tensor lr_on(OptimizerState& self, Device device) {
  for (const Tensor& lr : self.lr_on_devices) {
    if (lr.device() == device) return lr;
  }
  const DType dtype = device.is_cpu() ? float64 : float32;
  return self.lr_on_devices.emplace_back(full({}, self.lr, {.dtype = dtype, .device = device}));
}

// Makes a parameter's state, or brings it to the parameter's present device and dtype.
void prepare_state(Tracked& tracked, const std::vector<StateSpec>& specs) {
  const Tensor& parameter = tracked.parameter;
  tracked.state.resize(specs.size());
  for (std::size_t i = 0; i < specs.size(); ++i) {
    Tensor& state = tracked.state[i];
    if (!state.defined()) state = specs[i].is_counter ? zeros({}, {.dtype = int64}) : zeros_like(parameter);
    if (!specs[i].is_counter) state = state.to(is_half(parameter.dtype()) ? float32 : parameter.dtype());
    state = state.to(parameter.device());
  }
}

// Returns false if the plan no longer fits the parameters.
bool hand_over_gradients(OptimizerState& self) {
  for (Tracked& tracked : self.tracked) {
    Tensor gradient = tracked.parameter.grad();
    if (gradient.defined() != (tracked.gradient != nullptr)) return false;
    if (!gradient.defined()) continue;
    if (tracked.parameter.device() != tracked.device || tracked.parameter.dtype() != tracked.dtype) return false;
    *tracked.gradient = std::move(gradient);
  }
  return true;
}

void make_plan(OptimizerState& self) {
  const NoGrad no_grad;
  drop_plan(self);
  const std::vector<StateSpec> specs = self.algorithm->state();
  std::vector<Group> plan;
  for (Tracked& tracked : self.tracked) {
    if (!tracked.parameter.grad().defined()) continue;
    prepare_state(tracked, specs);
    tracked.device = tracked.parameter.device();
    tracked.dtype = tracked.parameter.dtype();
    auto group = std::ranges::find_if(
        plan, [&](const Group& other) { return other.device == tracked.device && other.dtype == tracked.dtype; });
    if (group == plan.end()) {
      group = plan.insert(group,
                          {tracked.device, tracked.dtype, lr_on(self, tracked.device), self.algorithm->new_update()});
    }
    group->update->add(tracked.parameter, tracked.state);
    group->members.push_back(&tracked);
  }
  self.plan = std::move(plan);
  for (Group& group : self.plan) {
    for (std::size_t i = 0; i < group.members.size(); ++i) group.members[i]->gradient = &group.update->gradient(i);
  }
}

}  // namespace

Parameters::Parameters(TensorDict named) : named_(std::move(named)) {}

Parameters::Parameters(const std::vector<Tensor>& tensors) {
  for (const Tensor& tensor : tensors) named_.set(std::to_string(named_.size()), tensor);
}

Parameters::Parameters(std::initializer_list<Tensor> tensors) : Parameters(std::vector<Tensor>(tensors)) {}

Optimizer::Optimizer(std::unique_ptr<detail::Algorithm> algorithm, double lr)
    : state_(std::make_shared<OptimizerState>()) {
  state_->algorithm = std::move(algorithm);
  set_lr(lr);
}

Optimizer::Optimizer(const Optimizer& other) = default;
Optimizer& Optimizer::operator=(const Optimizer& other) = default;
Optimizer::~Optimizer() = default;

void Optimizer::zero_grad() {
  state_->revision.get();
  for (const Tracked& tracked : state_->tracked) tracked.parameter.set_grad({});
}

void Optimizer::step() {
  OptimizerState& self = *state_;
  expect_parameters(self);
  self.revision.get();
  if (!hand_over_gradients(self)) {
    make_plan(self);
    hand_over_gradients(self);
  }
  for (Group& group : self.plan) {
    group.update->run(group.lr);
    for (Tracked* member : group.members) *member->gradient = Tensor();
  }
}

double Optimizer::lr() const { return state_->lr; }

void Optimizer::set_lr(double lr) {
  reel::detail::expect_not_recording("set_lr");
  detail::expect_not_negative(state_->algorithm->name(), "lr", lr);
  for (const Tensor& copy : state_->lr_on_devices) copy.fill_(lr);
  state_->lr = lr;
}

TensorDict Optimizer::named_parameters() const {
  TensorDict named;
  for (const Tracked& tracked : state_->tracked) named.set(tracked.name, tracked.parameter);
  return named;
}

void Optimizer::set_parameters(const Parameters& parameters) {
  OptimizerState& self = *state_;
  const char* who = self.algorithm->name();
  if (parameters.named().empty()) fail<ValueError>(who, ": the list of parameters is empty");

  std::unordered_map<const void*, const Tracked*> earlier;
  for (const Tracked& tracked : self.tracked) earlier.emplace(&tracked.parameter.impl(), &tracked);

  std::vector<Tracked> tracked;
  std::unordered_set<const void*> seen;
  for (const auto& [name, parameter] : parameters.named()) {
    if (!parameter.defined()) fail<ValueError>(who, ": parameter '", name, "' is undefined");
    if (!is_floating(parameter.dtype())) {
      fail<DTypeError>(who, ": parameter '", name, "' must be floating-point, but is ", parameter.dtype());
    }
    if (!parameter.is_leaf()) {
      fail<ValueError>(who, ": parameter '", name, "' is the result of an op, so it gets no gradient of its own; ",
                       "use detach().requires_grad_()");
    }
    if (!seen.insert(&parameter.impl()).second) continue;
    tracked.push_back({name, parameter});
    if (const auto found = earlier.find(&parameter.impl()); found != earlier.end()) {
      tracked.back().state = found->second->state;
    }
  }
  drop_plan(self);
  self.tracked = std::move(tracked);
  self.revision.set(self.revision.get() + 1);
}

TensorDict Optimizer::state_dict() const {
  OptimizerState& self = *state_;
  expect_parameters(self);
  const NoGrad no_grad;
  drop_plan(self);  // preparing the state may move it
  const std::vector<StateSpec> specs = self.algorithm->state();
  TensorDict state{{"lr", full({}, self.lr, {.dtype = float64})}};
  for (Tracked& tracked : self.tracked) {
    prepare_state(tracked, specs);
    for (std::size_t i = 0; i < specs.size(); ++i)
      state.set(message(tracked.name, ".", specs[i].name), tracked.state[i]);
  }
  return state;
}

void Optimizer::load_state_dict(const TensorDict& state) {
  const NoGrad no_grad;
  const TensorDict own = state_dict();
  const std::string who = message(state_->algorithm->name(), "::load_state_dict: ");
  for (const auto& [name, stored] : state) {
    if (!own.contains(name)) fail<ValueError>(who, "this optimizer has no '", name, "'");
  }
  TensorDict values;
  for (const auto& [name, target] : own) {
    if (!state.contains(name)) fail<ValueError>(who, "'", name, "' is missing");
    const Tensor& stored = state.at(name);
    if (stored.shape() != target.shape()) {
      fail<ShapeError>(who, "'", name, "' is stored as ", stored.shape(), ", but must be ", target.shape());
    }
    values.set(name, stored.to(target.dtype()).to(target.device()));
  }
  set_lr(values.at("lr").item<double>());
  for (const auto& [name, target] : own) target.copy_(values.at(name));
}

}  // namespace reel::optim
