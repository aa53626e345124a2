// Saving and restoring an optimizer.
#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/recording.h>
#include <reel/core/ops/creation.h>
#include <reel/optim/internal/arrangement.h>
#include <reel/optim/internal/checks.h>
#include <reel/optim/internal/optimizer_state.h>

#include <algorithm>
#include <functional>
#include <iterator>

namespace reel::optim {
namespace {

using detail::Group;
using detail::OptimizerState;
using detail::overlaid;
using detail::Range;
using detail::Tracked;
using reel::detail::expect_not_recording;

bool differ_beyond_rates(const Group& a, const Group& b) {
  const auto is_same = [](const Options::Entry& x, const Options::Entry& y) {
    return x.name == y.name && x.value == y.value;
  };
  return !std::ranges::equal(overlaid({{"lr", 0}}, overlaid(a.own, {{"lr", 0}})),
                             overlaid({{"lr", 0}}, overlaid(b.own, {{"lr", 0}})), is_same);
}

std::string lr_name(std::size_t group) { return group == 0 ? "lr" : message("lr.", group); }

}  // namespace

TensorDict Optimizer::state_dict() const {
  OptimizerState& self = *state_;
  expect_parameters(self);
  const NoGrad no_grad;
  const reel::detail::Unobserved once;
  drop_plan(self);  // preparing the state may move it
  TensorDict state;
  for (int group = 0; group < group_count(); ++group)
    state.set(lr_name(group), full({}, lr(group), {.dtype = float64}));
  for (Tracked& tracked : self.tracked) {
    prepare_state(self, tracked);
    for (const auto& [name, tensor] : tracked.state) state.set(message(tracked.name, ".", name), tensor);
  }
  if (const detail::Search* search = self.algorithm->search()) {
    for (const auto& [name, tensor] : search->state_dict(parameters_of(self))) state.set(name, tensor);
  }
  return state;
}

void Optimizer::load_state_dict(const TensorDict& state) {
  expect_not_recording("load_state_dict");
  const NoGrad no_grad;
  const std::string who = message(name(), "::load_state_dict");
  const TensorDict own = state_dict();
  detail::expect_same_names(who, own, state);
  std::vector<double> rates;
  for (int group = 0; group < group_count(); ++group) {
    const std::string key = lr_name(group);
    rates.push_back(detail::stored_like(who, key, own.at(key), state.at(key)).item<double>());
    detail::expect(who, key, rates.back(), Range::not_negative);
  }
  for (const auto& [key, value] : own) {
    if (!key.ends_with(".step") || value.dtype() != int64 || state.at(key).numel() != 1) continue;
    detail::expect(who, key, state.at(key).item<double>(), Range::count);
  }
  if (detail::Search* search = state_->algorithm->search()) {
    search->load_state_dict(parameters_of(*state_), state);
  } else {
    for (const auto& [name, value] : detail::stored_like(who, own, state)) own.at(name).copy_(value);
  }
  detail::set_rates(*this, rates);
  state_->is_state_compared = false;
}

detail::Arrangement detail::Arrangement::of(const Optimizer& optimizer) {
  Arrangement arrangement;
  for (const Group& group : optimizer.state_->groups) arrangement.groups.push_back(group.own);
  for (const Tracked& each : optimizer.state_->tracked) {
    arrangement.members.push_back({each.name, each.parameter, each.group});
  }
  return arrangement;
}

bool detail::Arrangement::has_state(const Optimizer& optimizer) {
  return optimizer.needs_closure() ||
         std::ranges::any_of(optimizer.state_->tracked, [](const Tracked& each) { return !each.state.empty(); });
}

void detail::Arrangement::restore(Optimizer& optimizer, const TensorDict& state) const {
  expect_not_recording("load_checkpoint");
  OptimizerState& self = *optimizer.state_;
  if (optimizer.needs_closure() && groups.size() > 1) fail<ValueError>(optimizer.name(), ": it has no groups");
  drop_plan(self);
  std::vector<Group> new_groups;
  for (const Options& own : groups) {
    for (const Options::Entry& option : own) expect_option(self, option.name);
    check_options(self, overlaid(groups[0], own));
    const std::size_t group = new_groups.size();
    new_groups.push_back(group < self.groups.size() ? self.groups[group] : Group{own, Setting()});
    new_groups.back().own = own;
  }
  std::vector<Tracked> tracked = self.tracked;
  for (std::size_t i = 0; i < members.size(); ++i) {
    if (i == tracked.size()) tracked.push_back({members[i].name, members[i].parameter});
    tracked[i].group = members[i].group;
  }
  const bool changes = !std::ranges::equal(new_groups, self.groups, std::not_fn(differ_beyond_rates)) ||
                       !std::ranges::equal(tracked, self.tracked, {}, &Tracked::group, &Tracked::group);
  // The earlier state waits aside, since other options may have no use for it.
  const auto exchange = [&] {
    self.groups.swap(new_groups);
    self.tracked.swap(tracked);
    publish_rates(self);
    if (changes) revise(self);
  };
  exchange();
  try {
    optimizer.load_state_dict(state);
  } catch (...) {
    exchange();
    throw;
  }
}

void detail::set_rates(Optimizer& optimizer, const std::vector<double>& rates) {
  for (int group = 0; group < std::ssize(rates); ++group) {
    if (optimizer.lr(group) != rates[group]) optimizer.set_lr(rates[group], group);
  }
}

}  // namespace reel::optim
