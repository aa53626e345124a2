#include <reel/optim/schedules.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/recording.h>
#include <reel/core/ops/creation.h>
#include <reel/optim/internal/algorithm.h>
#include <reel/optim/internal/checks.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <numbers>
#include <optional>
#include <utility>

namespace reel::optim {

/// A schedule is either a curve or a watch for plateaus.
struct detail::ScheduleState {
  using Curve = std::function<double(double first_rate, std::int64_t step)>;

  /// At any one step, a curve is a straight line in the first rate.
  struct Line {
    double slope = 1;
    double offset = 0;

    bool operator==(const Line& other) const = default;
  };

  std::string name;
  Options options;
  Curve curve = nullptr;
  std::optional<Optimizer> optimizer = std::nullopt;

  std::int64_t steps = 0;
  std::vector<double> first_rates = {};  // of each group
  std::vector<double> own_rates = {};    // what the curve makes of those at this step
  Line line = {};

  double best = 0;
  std::int64_t bad_steps = 0;
  std::int64_t cooldown = 0;
};

namespace {

using detail::Range;
using detail::ScheduleState;

void notice_groups(ScheduleState& self) {
  if (!self.optimizer)
    fail<ValueError>(self.name, ": it has no optimizer yet; pass one to the constructor or to attach");
  // A group that was added since, and that has group 0's rate, is taken to follow it.
  for (auto group = static_cast<int>(self.first_rates.size()); group < self.optimizer->group_count(); ++group) {
    const double rate = self.optimizer->lr(group);
    const bool follows = group > 0 && rate == self.optimizer->lr();
    self.first_rates.push_back(follows ? self.first_rates[0] : rate);
    self.own_rates.push_back(follows ? self.own_rates[0] : self.line.slope * rate + self.line.offset);
  }
}

std::vector<double> present_rates(const ScheduleState& self) {
  std::vector<double> rates(self.optimizer->group_count());
  for (int group = 0; group < std::ssize(rates); ++group) rates[group] = self.optimizer->lr(group);
  return rates;
}

ScheduleState::Line line_at(const ScheduleState& self, std::int64_t step) {
  const double offset = self.curve(0, step);
  return {self.curve(1, step) - offset, offset};
}

// Sets `rates`, or if there are none, the curve's. An error leaves the schedule and the rates as they were.
void go_to(ScheduleState& self, std::vector<double> first_rates, std::int64_t step, std::vector<double> rates = {}) {
  const ScheduleState::Line line = line_at(self, step);
  std::vector<double> own_rates = first_rates;
  for (double& rate : own_rates) rate = self.curve(rate, step);
  if (rates.empty()) rates = own_rates;
  rates.resize(self.optimizer->group_count());
  for (const double rate : rates) detail::expect(self.name, "the rate", rate, Range::not_negative);
  detail::set_rates(*self.optimizer, rates);
  self.first_rates = std::move(first_rates);
  self.own_rates = std::move(own_rates);
  self.line = line;
  self.steps = step;
}

// Where something else has changed a rate, the curve goes on as from the first rate that would have led there.
void advance(ScheduleState& self) {
  const std::vector<double> rates = present_rates(self);
  std::vector<double> first_rates = self.first_rates;
  for (std::size_t group = 0; group < rates.size(); ++group) {
    if (rates[group] == self.own_rates[group] || self.line.slope == 0) continue;
    first_rates[group] = (rates[group] - self.line.offset) / self.line.slope;
  }
  const bool is_level = line_at(self, self.steps + 1) == self.line;
  go_to(self, std::move(first_rates), self.steps + 1, is_level ? rates : std::vector<double>());
}

// The state may have groups that the optimizer is yet to get from its own checkpoint.
void load_curve(ScheduleState& self, const std::string& who, const TensorDict& state) {
  const auto stored_groups = state.contains("base_lrs") ? state.at("base_lrs").numel() : 0;
  const Tensor rates =
      zeros({std::max<std::int64_t>(stored_groups, self.optimizer->group_count())}, {.dtype = float64});
  TensorDict own{{"step", tensor(self.steps)}, {"base_lrs", rates}};
  if (state.contains("lrs")) own.set("lrs", rates);
  const TensorDict values = detail::stored_like(who, own, state);
  detail::expect(who, "step", state.at("step").item<double>(), Range::count);
  go_to(self, values.at("base_lrs").to_vector<double>(), values.at("step").item<std::int64_t>(),
        values.contains("lrs") ? values.at("lrs").to_vector<double>() : std::vector<double>());
}

void watch_for_plateau(ScheduleState& self, double figure) {
  const Options& options = self.options;
  const bool is_better = options["maximize"] != 0 ? figure > self.best * (1 + options["threshold"])
                                                  : figure < self.best * (1 - options["threshold"]);
  ++self.steps;
  if (is_better) self.best = figure;
  self.bad_steps = is_better || self.cooldown > 0 ? 0 : self.bad_steps + 1;
  if (self.cooldown > 0) --self.cooldown;
  if (static_cast<double>(self.bad_steps) <= options["patience"]) return;

  self.bad_steps = 0;
  self.cooldown = static_cast<std::int64_t>(options["cooldown"]);
  std::vector<double> rates;
  for (int group = 0; group < self.optimizer->group_count(); ++group) {
    const double rate = self.optimizer->lr(group);
    const double lower = std::max(rate * options["factor"], options["min_lr"]);
    rates.push_back(rate - lower > 1e-8 ? lower : rate);
  }
  detail::set_rates(*self.optimizer, rates);
}

double ratio(std::int64_t a, std::int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

double along_cosine(double from, double to, double share) {
  return to + (from - to) * (1 + std::cos(std::numbers::pi * std::min(share, 1.0))) / 2;
}

std::shared_ptr<ScheduleState> make_state(const char* name, const Options& options, ScheduleState::Curve curve) {
  return std::make_shared<ScheduleState>(ScheduleState{name, options, std::move(curve)});
}

std::shared_ptr<ScheduleState> after_warmup(const char* name, const Options& options, ScheduleState::Curve curve) {
  detail::expect(name, options, {"warmup_steps"}, Range::count);
  const auto warmup = static_cast<std::int64_t>(options["warmup_steps"]);
  return make_state(name, options, [warmup, rest = std::move(curve)](double rate, std::int64_t step) {
    return step < warmup ? rate * ratio(step + 1, warmup + 1) : rest(rate, step - warmup);
  });
}

}  // namespace

Schedule::Schedule(std::shared_ptr<ScheduleState> state) : state_(std::move(state)) {}
Schedule::Schedule(const Schedule& other) = default;
Schedule& Schedule::operator=(const Schedule& other) = default;
Schedule::~Schedule() = default;

const std::string& Schedule::name() const { return state_->name; }
bool Schedule::needs_figure() const { return !state_->curve; }
std::int64_t Schedule::steps() const { return state_->steps; }
Options Schedule::options() const { return state_->options; }

void Schedule::set_maximize(bool maximize) {
  if (!needs_figure()) fail<ValueError>(name(), ": it watches no figure");
  if (maximize == (state_->options["maximize"] != 0)) return;
  state_->options.set("maximize", maximize ? 1 : 0);
  state_->best = maximize ? -HUGE_VAL : HUGE_VAL;
}

void Schedule::attach(const Optimizer& optimizer) {
  ScheduleState& self = *state_;
  if (self.optimizer) {
    if (self.optimizer->is_same(optimizer)) return;
    fail<ValueError>(name(), ": it already serves another optimizer; give each one a schedule of its own");
  }
  self.optimizer = optimizer;
  notice_groups(self);
  if (self.curve) go_to(self, self.first_rates, 0);
}

void Schedule::step() {
  if (needs_figure()) fail<ValueError>(name(), ": step needs the figure to watch, such as the validation loss");
  step(0);
}

void Schedule::step(double figure) {
  reel::detail::expect_not_recording("Schedule::step");
  ScheduleState& self = *state_;
  notice_groups(self);
  if (self.curve) {
    advance(self);
  } else {
    watch_for_plateau(self, figure);
  }
}

TensorDict Schedule::state_dict() const {
  ScheduleState& self = *state_;
  notice_groups(self);
  if (self.curve) {
    const std::vector<double> rates = present_rates(self);
    const std::vector<double> first_rates(self.first_rates.begin(), self.first_rates.begin() + std::ssize(rates));
    return {{"step", tensor(self.steps)}, {"base_lrs", tensor(first_rates)}, {"lrs", tensor(rates)}};
  }
  return {{"step", tensor(self.steps)},
          {"best", full({}, self.best, {.dtype = float64})},
          {"bad_steps", tensor(self.bad_steps)},
          {"cooldown", tensor(self.cooldown)}};
}

void Schedule::load_state_dict(const TensorDict& state) {
  ScheduleState& self = *state_;
  const std::string who = name() + "::load_state_dict";
  notice_groups(self);
  if (self.curve) return load_curve(self, who, state);
  const TensorDict values = detail::stored_like(who, state_dict(), state);
  for (const auto& [key, value] : values) {
    if (value.dtype() == int64) detail::expect(who, key, value.item<double>(), Range::count);
  }
  const auto count = [&](const char* key) { return values.at(key).item<std::int64_t>(); };
  self.steps = count("step");
  self.best = values.at("best").item<double>();
  self.bad_steps = count("bad_steps");
  self.cooldown = count("cooldown");
}

WarmupLR::WarmupLR(const WarmupLROptions& options)
    : Schedule(after_warmup("WarmupLR", {{"warmup_steps", options.warmup_steps}},
                            [](double rate, std::int64_t /*step*/) { return rate; })) {}

StepLR::StepLR(const StepLROptions& options)
    : Schedule(after_warmup(
          "StepLR",
          {{"step_size", options.step_size}, {"gamma", options.gamma}, {"warmup_steps", options.warmup_steps}},
          [options](double rate, std::int64_t step) {
            const std::int64_t decays = step / options.step_size;
            return rate * std::pow(options.gamma, static_cast<double>(decays));
          })) {
  detail::expect(name(), this->options(), {"step_size"}, Range::positive_count);
  detail::expect(name(), this->options(), {"gamma"}, Range::not_negative);
}

CosineAnnealingLR::CosineAnnealingLR(const CosineAnnealingLROptions& options)
    : Schedule(after_warmup(
          "CosineAnnealingLR",
          {{"total_steps", options.total_steps}, {"min_lr", options.min_lr}, {"warmup_steps", options.warmup_steps}},
          [options](double rate, std::int64_t step) {
            return along_cosine(rate, options.min_lr, ratio(step, options.total_steps - options.warmup_steps));
          })) {
  detail::expect(name(), this->options(), {"min_lr"}, Range::not_negative);
  if (options.total_steps <= options.warmup_steps) {
    fail<ValueError>(name(), ": total_steps must be above the ", options.warmup_steps, " of the warm-up, but is ",
                     options.total_steps);
  }
}

OneCycleLR::OneCycleLR(const OneCycleLROptions& options)
    : Schedule(make_state("OneCycleLR",
                          {{"total_steps", options.total_steps},
                           {"pct_start", options.pct_start},
                           {"div_factor", options.div_factor},
                           {"final_div_factor", options.final_div_factor}},
                          [options](double peak, std::int64_t step) {
                            const auto now = static_cast<double>(step);
                            const auto total = static_cast<double>(options.total_steps);
                            const double turn = options.pct_start * total - 1;
                            const double first = peak / options.div_factor;
                            if (now < turn) return along_cosine(first, peak, now / turn);
                            return along_cosine(peak, first / options.final_div_factor,
                                                (now - turn) / (total - 1 - turn));
                          })) {
  detail::expect(name(), this->options(), {"total_steps"}, Range::positive_count);
  detail::expect(name(), this->options(), {"pct_start"}, Range::below_one);
  detail::expect(name(), this->options(), {"div_factor", "final_div_factor"}, Range::positive);
}

ReduceLROnPlateau::ReduceLROnPlateau(const ReduceLROnPlateauOptions& options)
    : Schedule(std::make_shared<ScheduleState>(ScheduleState{.name = "ReduceLROnPlateau",
                                                             .options = {{"factor", options.factor},
                                                                         {"patience", options.patience},
                                                                         {"threshold", options.threshold},
                                                                         {"cooldown", options.cooldown},
                                                                         {"min_lr", options.min_lr},
                                                                         {"maximize", options.maximize}},
                                                             .best = options.maximize ? -HUGE_VAL : HUGE_VAL})) {
  detail::expect(name(), this->options(), {"factor", "threshold"}, Range::below_one);
  detail::expect(name(), this->options(), {"patience", "cooldown"}, Range::count);
  detail::expect(name(), this->options(), {"min_lr"}, Range::not_negative);
}

LambdaLR::LambdaLR(const Function& factor)
    : Schedule(make_state("LambdaLR", {}, [factor](double rate, std::int64_t step) { return rate * factor(step); })) {
  if (!factor) fail<ValueError>("LambdaLR: the function is empty");
}

WarmupLR::WarmupLR(const Optimizer& optimizer, const WarmupLROptions& options) : WarmupLR(options) {
  attach(optimizer);
}

StepLR::StepLR(const Optimizer& optimizer, const StepLROptions& options) : StepLR(options) { attach(optimizer); }

CosineAnnealingLR::CosineAnnealingLR(const Optimizer& optimizer, const CosineAnnealingLROptions& options)
    : CosineAnnealingLR(options) {
  attach(optimizer);
}

OneCycleLR::OneCycleLR(const Optimizer& optimizer, const OneCycleLROptions& options) : OneCycleLR(options) {
  attach(optimizer);
}

ReduceLROnPlateau::ReduceLROnPlateau(const Optimizer& optimizer, const ReduceLROnPlateauOptions& options)
    : ReduceLROnPlateau(options) {
  attach(optimizer);
}

LambdaLR::LambdaLR(const Optimizer& optimizer, const Function& factor) : LambdaLR(factor) { attach(optimizer); }

}  // namespace reel::optim
