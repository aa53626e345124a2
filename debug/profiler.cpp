// Measuring. Each stretch of time is charged to the innermost region, so the parts add up to the whole.
#include <reel/debug/profiler.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/recording.h>
#include <reel/core/memory.h>
#include <reel/debug/internal/clock.h>
#include <reel/debug/internal/measurements.h>

#include <algorithm>
#include <optional>
#include <unordered_map>

namespace reel::debug {
namespace detail {
namespace {

constexpr double kNanosecond = 1e-9;

std::string inputs_of(const Call& call) {
  constexpr int kMostShown = 8;
  std::string text;
  for (int i = 0; i < std::min(call.inputs.size(), kMostShown); ++i) {
    const Tensor& input = call.input(i);
    text += message(i == 0 ? "" : ", ", input.defined() ? message(input.dtype(), " ", input.shape()) : "none");
  }
  return call.inputs.size() > kMostShown ? text + ", ..." : text;
}

// Each place with all inside it, and followed by those.
std::vector<Cost> as_tree(const std::vector<Place>& places, std::vector<Cost> costs) {
  std::vector<std::vector<int>> children(places.size());  // the latest first
  for (int i = static_cast<int>(places.size()) - 1; i > 0; --i) {
    add_to(costs[places[i].parent], costs[i]);
    children[places[i].parent].push_back(i);
  }
  std::vector<Cost> tree;
  for (std::vector<int> next = children[0]; !next.empty();) {
    const int i = next.back();
    next.pop_back();
    costs[i].name = places[i].name;
    costs[i].type = places[i].type;
    costs[i].depth = places[i].parent == 0 ? 0 : costs[places[i].parent].depth + 1;
    tree.push_back(costs[i]);
    next.insert(next.end(), children[i].begin(), children[i].end());
  }
  return tree;
}

}  // namespace

class Meter final : public Probe {
 public:
  explicit Meter(const ProfilerOptions& options) : options_(options) {}

  bool allows(Shortcut shortcut) override {
    if (shortcut != Shortcut::captured_step) return true;
    (options_.replay ? measured_->has_replayed : measured_->ran_eagerly) = true;
    return options_.replay;
  }

  void enter(const void* token, Region region, const void* subject) override {
    const Pause pause(*this);
    trail_.enter(token, region, subject);
    own_.resize(trail_.places().size());
    const Frame& frame = trail_.top();
    Event event{.kind = Event::Kind::scope, .place = frame.place, .op = frame.rule, .start = time_};
    if (region == Region::backward) event.kind = Event::Kind::backward;
    if (region == Region::rule) event.kind = Event::Kind::rule;
    if (region == Region::named || region == Region::layer) ++own_[frame.place].calls;
    const bool is_shown = region != Region::lenient && has_room();
    open_.push_back(is_shown ? std::optional(measured_->events.size()) : std::nullopt);
    if (is_shown) measured_->events.push_back(event);
  }

  void leave(const void* token) noexcept override {
    const Pause pause(*this);
    trail_.leave(token);
    close_events(trail_.depth());
  }

  // A device only queues a kernel, so it must be idle when the clock is read, both before and after.
  void will_launch(const Call& /*call*/, const Outputs& outputs, Device device) override {
    if (!device.is_cpu()) synchronize(device);
    const Pause pause(*this);
    start_ = time_;
    allocated_ = 0;
    for (const Tensor& output : outputs) {
      if (output.impl().storage != nullptr) continue;
      allocated_ += output.impl().numel * static_cast<std::int64_t>(size_of(output.dtype()));
    }
  }

  void launched(const Call& call, const Outputs& outputs, Device device) override {
    if (!device.is_cpu()) synchronize(device);
    const Pause pause(*this);
    if (outputs.size() > 0) device = outputs[0].device();  // which differs for a transfer to the host
    const auto in_use = static_cast<std::int64_t>(memory_stats(device).in_use);
    Cost& op = ops_[&call.op];
    ++op.calls;
    charge(op, time_ - start_);
    for (Cost* cost : {&op, &own_[trail_.top().place]}) {
      ++cost->kernels;
      cost->allocated += allocated_;
      cost->peak = std::max(cost->peak, in_use);
    }
    if (!has_room()) return;
    const std::string& inputs = *measured_->inputs.insert(inputs_of(call)).first;
    measured_->events.push_back(
        {Event::Kind::kernel, device, trail_.top().place, &call.op, &inputs, start_, time_, allocated_, in_use});
  }

  std::shared_ptr<const Measurements> finish() {
    const Pause pause(*this);
    close_events(0);
    Measurements& all = *measured_;
    all.seconds = static_cast<double>(time_) * kNanosecond;
    all.places = trail_.places();
    all.outside = own_[0];
    all.scopes = as_tree(all.places, own_);
    for (const auto& [op, cost] : ops_) all.ops.emplace_back(cost).name = op->name;
    std::ranges::sort(all.ops, std::greater(), [](const Cost& cost) { return cost.forward + cost.backward; });
    return measured_;
  }

 private:
  // Stops the clock for a scope, so that bookkeeping is charged to no one.
  class Pause {
   public:
    explicit Pause(Meter& meter) : meter_(meter) {
      const std::int64_t passed = timed_nanoseconds() - meter.resumed_;
      meter.time_ += passed;
      meter.charge(meter.own_[meter.trail_.top().place], passed);
    }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() { meter_.resumed_ = timed_nanoseconds(); }

   private:
    Meter& meter_;
  };

  void charge(Cost& cost, std::int64_t nanoseconds) const {
    (trail_.top().is_backward ? cost.backward : cost.forward) += static_cast<double>(nanoseconds) * kNanosecond;
  }

  bool has_room() {
    if (std::ssize(measured_->events) < options_.max_events) return true;
    ++measured_->dropped_events;
    return false;
  }

  void close_events(std::size_t depth) noexcept {
    for (; open_.size() > depth; open_.pop_back()) {
      if (open_.back()) measured_->events[*open_.back()].end = time_;
    }
  }

  ProfilerOptions options_;
  Trail trail_;
  std::shared_ptr<Measurements> measured_ = std::make_shared<Measurements>();
  std::vector<Cost> own_ = std::vector<Cost>(1);  // by place, without the places inside
  std::unordered_map<const Op*, Cost> ops_;
  std::vector<std::optional<std::size_t>> open_;  // each open region's event

  std::int64_t start_ = 0;  // of the kernel that is running
  std::int64_t allocated_ = 0;
  std::int64_t time_ = 0;
  std::int64_t resumed_ = timed_nanoseconds();
};

}  // namespace detail

Profiler::Profiler() : Profiler(ProfilerOptions()) {}

Profiler::Profiler(const ProfilerOptions& options) {
  reel::detail::expect_not_recording("a Profiler", "start it outside the captured step");
  if (options.max_events < 0) fail<ValueError>("Profiler: max_events must be at least 0, but is ", options.max_events);
  meter_ = std::make_unique<detail::Meter>(options);
}

Profiler::~Profiler() = default;

Profile Profiler::stop() {
  if (meter_) measured_ = std::exchange(meter_, nullptr)->finish();
  return Profile(measured_);
}

}  // namespace reel::debug
