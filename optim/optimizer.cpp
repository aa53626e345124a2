#include <reel/optim/optimizer.h>

#include <reel/autograd/reducer.h>
#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/probe.h>
#include <reel/core/internal/recording.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/creation.h>
#include <reel/optim/internal/checks.h>
#include <reel/optim/internal/optimizer_state.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace reel::optim {
namespace {

using detail::Bucket;
using detail::Group;
using detail::OptimizerState;
using detail::overlaid;
using detail::Range;
using detail::Tracked;
using reel::detail::expect_not_recording;

Group& group_at(OptimizerState& self, int group) {
  if (group < 0 || group >= std::ssize(self.groups)) {
    fail<IndexError>(self.algorithm->name(), ": there is no group ", group, "; the groups are 0 to ",
                     self.groups.size() - 1);
  }
  return self.groups[group];
}

void check_parameters(const std::string& who, const Parameters& parameters) {
  if (parameters.named().empty()) fail<ValueError>(who, ": the list of parameters is empty");
  for (const auto& [name, parameter] : parameters.named()) {
    if (!parameter.defined()) fail<ValueError>(who, ": parameter '", name, "' is undefined");
    if (!is_floating(parameter.dtype())) {
      fail<DTypeError>(who, ": parameter '", name, "' must be floating-point, but is ", parameter.dtype());
    }
    if (!parameter.is_leaf()) {
      fail<ValueError>(who, ": parameter '", name, "' is the result of an op, so it gets no gradient of its own; ",
                       "use detach().requires_grad_()");
    }
  }
}

Tensor lr_on(Group& group, Device device) {
  for (const Tensor& lr : group.lr_on_devices) {
    if (lr.device() == device) return lr;
  }
  const DType dtype = device.is_cpu() ? float64 : float32;
  return group.lr_on_devices.emplace_back(full({}, group.lr.get(), {.dtype = dtype, .device = device}));
}

// Returns false if the plan no longer fits the parameters.
bool hand_over_gradients(OptimizerState& self) {
  for (Tracked& tracked : self.tracked) {
    Tensor gradient = tracked.parameter.grad();
    if (gradient.defined() != (tracked.gradient != nullptr)) return false;
    if (!gradient.defined()) continue;
    if (has_moved(tracked)) return false;
    *tracked.gradient = std::move(gradient);
  }
  return true;
}

void make_plan(OptimizerState& self) {
  const NoGrad no_grad;
  const reel::detail::Unobserved once;  // a replay must not make the state anew
  drop_plan(self);
  std::vector<Bucket> plan;
  for (Tracked& tracked : self.tracked) {
    if (!tracked.parameter.grad().defined()) continue;
    prepare_state(self, tracked);
    auto bucket = std::ranges::find_if(plan, [&](const Bucket& each) {
      const Tracked& other = *each.members[0];
      return other.group == tracked.group && other.device == tracked.device && other.dtype == tracked.dtype;
    });
    if (bucket == plan.end()) {
      bucket = plan.insert(bucket, {lr_on(self.groups[tracked.group], tracked.device),
                                    self.algorithm->new_update(options_of(self, tracked.group))});
    }
    bucket->update->add(tracked.parameter, tracked.state);
    bucket->members.push_back(&tracked);
  }
  self.plan = std::move(plan);
  for (Bucket& bucket : self.plan) {
    for (std::size_t i = 0; i < bucket.members.size(); ++i) bucket.members[i]->gradient = &bucket.update->gradient(i);
  }
}

void check_update(autograd::Reducer& reducer, OptimizerState& self) {
  std::vector<Tensor> state;
  for (const Tracked& tracked : self.tracked) {
    if (self.is_state_compared || tracked.gradient == nullptr) continue;
    for (const auto& [name, tensor] : tracked.state) state.push_back(tensor);
  }
  self.is_state_compared = reducer.check_update(parameters_of(self), state);
}

void update(OptimizerState& self, const Tensor* skip) {
  expect_parameters(self);
  if (self.algorithm->search() != nullptr) {
    fail<ValueError>(self.algorithm->name(), ": it evaluates the loss many times in a step; call step(closure)");
  }
  const reel::detail::Probed region("optimizer");
  self.revision.get();
  if (!hand_over_gradients(self)) {
    make_plan(self);
    hand_over_gradients(self);
  }
  if (autograd::Reducer* reducer = autograd::reducer()) check_update(*reducer, self);
  for (Bucket& bucket : self.plan) {
    if (skip == nullptr) {
      bucket.update->run(bucket.lr, false);
    } else {
      const reel::detail::Probed nan_means_skip(reel::detail::Region::lenient);
      bucket.update->run(where(skip->reshape({}).to(bucket.lr.device()), NAN, bucket.lr), true);
    }
    for (Tracked* member : bucket.members) *member->gradient = Tensor();
  }
}

}  // namespace

Parameters::Parameters(TensorDict named) : named_(std::move(named)) {}

Parameters::Parameters(const std::vector<Tensor>& tensors) {
  for (const Tensor& tensor : tensors) named_.set(std::to_string(named_.size()), tensor);
}

Parameters::Parameters(std::initializer_list<Tensor> tensors) : Parameters(std::vector<Tensor>(tensors)) {}

Optimizer::Optimizer(std::unique_ptr<detail::Algorithm> algorithm, const Options& options)
    : state_(std::make_shared<OptimizerState>()) {
  state_->algorithm = std::move(algorithm);
  if (!options.contains("lr")) fail<ValueError>(name(), ": the options need an \"lr\"");
  check_options(*state_, options);
  state_->groups.push_back({options, Setting(options["lr"])});
}

Optimizer::Optimizer(std::shared_ptr<const Rule> rule, const Options& options)
    : Optimizer(detail::algorithm_of(std::move(rule)), options) {}

Optimizer::Optimizer(std::shared_ptr<const Rule> rule, const Parameters& parameters, const Options& options)
    : Optimizer(std::move(rule), options) {
  set_parameters(parameters);
}

Optimizer::Optimizer(const Optimizer& other) = default;

Optimizer& Optimizer::operator=(const Optimizer& other) {
  if (this == &other) return *this;
  state_->revision.set(state_->revision.get() + 1);  // a step that was captured with this variable now means the other
  state_ = other.state_;
  return *this;
}

Optimizer::~Optimizer() = default;

const std::string& Optimizer::name() const { return state_->algorithm->name(); }
bool Optimizer::is_same(const Optimizer& other) const { return state_ == other.state_; }
bool Optimizer::is_static() const { return state_->algorithm->is_static(); }
bool Optimizer::needs_closure() const { return state_->algorithm->search() != nullptr; }

void Optimizer::zero_grad() {
  state_->revision.get();
  for (const Tracked& tracked : state_->tracked) tracked.parameter.set_grad({});
}

void Optimizer::step() { update(*state_, nullptr); }

Tensor Optimizer::step(const std::function<Tensor()>& closure) {
  expect_parameters(*state_);
  if (!closure) fail<ValueError>(name(), ": the closure is empty");
  const GradMode recording(true);
  if (detail::Search* search = state_->algorithm->search()) {
    const std::vector<Tensor> parameters = parameters_of(*state_);
    autograd::Reducer* reducer = autograd::reducer();
    if (reducer == nullptr) return search->step(parameters, options(), closure);
    return search->step(parameters, options(), [&] {
      const Tensor loss = closure();
      reducer->check_update(parameters, {});
      return loss.defined() && loss.numel() == 1 ? reducer->whole_loss(parameters, loss) : loss;
    });
  }
  Tensor loss = closure();
  step();
  return loss;
}

void Optimizer::step_unless(const Tensor& skip) {
  if (skip.dtype() != bool_ || skip.numel() != 1) {
    fail<ValueError>(name(), ": step_unless takes one bool, but got ", skip.dtype(), " ", skip.shape());
  }
  update(*state_, &skip);
}

TensorDict Optimizer::named_parameters() const {
  state_->revision.get();
  TensorDict named;
  for (const Tracked& tracked : state_->tracked) named.set(tracked.name, tracked.parameter);
  return named;
}

void Optimizer::set_parameters(const Parameters& parameters) {
  OptimizerState& self = *state_;
  check_parameters(name(), parameters);
  std::unordered_map<const void*, const Tracked*> earlier;
  for (const Tracked& tracked : self.tracked) earlier.emplace(&tracked.parameter.impl(), &tracked);

  std::vector<Tracked> tracked;
  std::unordered_set<const void*> seen;
  for (const auto& [name, parameter] : parameters.named()) {
    if (!seen.insert(&parameter.impl()).second) continue;
    const auto found = earlier.find(&parameter.impl());
    tracked.push_back(found != earlier.end() ? *found->second : Tracked{"", parameter});
    tracked.back().name = name;
  }
  const auto identity = [](const Tracked& each) { return &each.parameter.impl(); };
  const bool only_renamed = std::ranges::equal(tracked, self.tracked, {}, identity, identity);
  self.tracked = std::move(tracked);
  drop_plan(self);
  if (only_renamed) return;
  self.revision.set(self.revision.get() + 1);
  if (detail::Search* search = self.algorithm->search()) search->forget();
}

int Optimizer::add_group(const Parameters& parameters, const Options& options) {
  expect_not_recording("add_group");
  OptimizerState& self = *state_;
  if (needs_closure()) fail<ValueError>(name(), ": it treats all parameters as one vector, and so has no groups");
  check_parameters(name(), parameters);
  for (const Options::Entry& option : options) expect_option(self, option.name);
  const Options all = overlaid(self.groups[0].own, options);
  check_options(self, all);

  const int group = group_count();
  TensorDict named = named_parameters();
  std::unordered_set<const void*> members;
  for (const auto& [name, parameter] : parameters.named()) {
    members.insert(&parameter.impl());
    std::string unique = name;  // the positions in a plain list are likely to be taken
    while (named.contains(unique)) unique = message("group", group, ".", unique);
    named.set(unique, parameter);
  }
  set_parameters(named);
  self.groups.push_back({options, Setting(all["lr"])});
  for (Tracked& tracked : self.tracked) {
    if (members.contains(&tracked.parameter.impl())) tracked.group = group;
  }
  revise(self);
  return group;
}

int Optimizer::group_count() const { return static_cast<int>(state_->groups.size()); }

double Optimizer::lr(int group) const { return group_at(*state_, group).lr.get(); }

void Optimizer::set_lr(double lr, int group) {
  expect_not_recording("set_lr");
  detail::expect(name(), "lr", lr, Range::not_negative);
  Group& chosen = group_at(*state_, group);
  chosen.own.set("lr", lr);
  for (Group& each : state_->groups) {
    if (&each != &chosen && (group != 0 || each.own.contains("lr"))) continue;
    publish_rate(each, lr);
  }
}

Options Optimizer::options(int group) const {
  group_at(*state_, group).lr.get();
  state_->revision.get();
  return options_of(*state_, group);
}

void Optimizer::set_option(const std::string& name, double value, int group) {
  if (name == "lr") return set_lr(value, group);
  expect_not_recording("set_option");
  OptimizerState& self = *state_;
  expect_option(self, name);
  Group& chosen = group_at(self, group);
  const Options own = overlaid(chosen.own, {{name, value}});
  for (const Group& each : self.groups) {
    check_options(self, overlaid(group == 0 ? own : self.groups[0].own, &each == &chosen ? own : each.own));
  }
  const bool changes = options_of(self, group)[name] != value;
  chosen.own = own;
  if (changes) revise(self);
}

}  // namespace reel::optim
