#include <reel/graph/capture.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/block_pool.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/probe.h>
#include <reel/graph/internal/fingerprint.h>
#include <reel/graph/internal/recorder.h>
#include <reel/graph/internal/replay.h>

#include <algorithm>
#include <list>
#include <optional>

namespace reel::graph {
namespace detail {

class StepState {
 public:
  using Tensors = std::vector<Tensor>;
  using Function = std::function<Tensors(const Tensors&)>;

  StepState(const CaptureOptions& options, SourceLine where) : options_(options), where_(where) {
    if (options.max_plans < 1) fail<ValueError>("capture: max_plans must be at least 1, but is ", options.max_plans);
  }

  /// Replays a recording that fits. Otherwise the function must be given to `run`.
  bool replay() {
    if (!may_replay()) return false;
    for (auto each = replays_.begin(); each != replays_.end();) {
      const Verdict verdict = each->check(arguments);
      if (verdict != Verdict::holds) {
        each = verdict == Verdict::lost ? replays_.erase(each) : std::next(each);
        continue;
      }
      replays_.splice(replays_.begin(), replays_, each);
      is_aliased_ = !each->run(arguments, results, workspace_);
      return !is_aliased_;
    }
    return false;
  }

  void run(const Function& function) {
    Tensors given;
    given.reserve(arguments.size());
    for (const Tensor* argument : arguments) given.push_back(*argument);
    const auto is_meta = [](const Tensor& tensor) { return tensor.defined() && tensor.device().is_meta(); };
    if (!std::exchange(is_aliased_, false) && may_replay() && std::ranges::none_of(given, is_meta)) {
      record(function, given);
      return;
    }
    ++recordings;
    results = function(given);
    for (Tensor& result : results) {
      if (result.defined()) result = result.detach();
    }
  }

  std::string explain() const { return replays_.empty() ? "" : replays_.front().plan().explain(); }

  void reset() {
    replays_.clear();
    candidates_.clear();
  }

  std::vector<const Tensor*> arguments;
  Tensors results;
  std::int64_t recordings = 0;

 private:
  // A recording is trusted once the next call in the same conditions has given the same one. That lets a first call
  // make state, and finds out a function that counts its calls or swaps its variables.
  struct Candidate {
    Conditions conditions;
    std::string fingerprint;  // empty if it could not be replayed at all
    int attempts;
  };

  static bool may_replay() { return reel::detail::may_take(reel::detail::Shortcut::captured_step); }

  void record(const Function& function, const Tensors& given) {
    std::optional<Candidate> earlier = take_candidate();
    Conditions call;
    call.note_call(given);
    ++recordings;
    Recorded recorded = [&] {
      Recorder recorder(Recorder::Purpose::step, where_);
      Tensors stand_ins;
      for (const Tensor& argument : given) stand_ins.push_back(recorder.argument(argument));
      Tensors returned = function(stand_ins);
      stand_ins.clear();
      return recorder.finish(std::move(returned));
    }();
    recorded.conditions.arguments = std::move(call.arguments);
    recorded.conditions.grad_enabled = call.grad_enabled;
    recorded.conditions.autocast = call.autocast;

    std::string fingerprint = recorded.obstacle.empty() ? "=" + fingerprint_of(recorded.program) : "";
    if (earlier && !fingerprint.empty() && fingerprint == earlier->fingerprint &&
        earlier->conditions.check_tensors() == Verdict::holds) {
      --recordings;
      ConstantPool pool;
      replays_.emplace_front(
          std::move(recorded.conditions),
          std::make_shared<const Plan>(std::move(recorded.program), options_.optimize ? &pool : nullptr),
          recorded.results.size());
      if (std::ssize(replays_) > options_.max_plans) replays_.pop_back();
    } else {
      const int attempts = earlier ? earlier->attempts + 1 : 1;
      if (attempts == kMostAttempts) give_up(recorded.obstacle);
      candidates_.push_front({std::move(recorded.conditions), std::move(fingerprint), attempts});
      if (std::ssize(candidates_) > options_.max_plans) candidates_.pop_back();
    }
    results = std::move(recorded.results);
  }

  std::optional<Candidate> take_candidate() {
    std::optional<Candidate> found;
    candidates_.remove_if([&](Candidate& each) {
      const Verdict verdict = found ? Verdict::differs : each.conditions.check(arguments);
      if (verdict == Verdict::holds) found = std::move(each);
      return verdict != Verdict::differs;
    });
    return found;
  }

  [[noreturn]] void give_up(const std::string& obstacle) const {
    const std::string start =
        message("the step that is captured at ", where_.file, ":", where_.line, " has run, but cannot be replayed: ");
    if (obstacle.empty()) {
      fail<ValueError>(start, "it used other ops, numbers or tensors at each of ", kMostAttempts, " calls",
                       "\n  pass what changes as an argument, or keep it in a tensor that is updated in place");
    }
    fail<ValueError>(start, obstacle,
                     "\n  pass tensors in as arguments and out as results, or update them in place with copy_");
  }

  static constexpr int kMostAttempts = 4;

  CaptureOptions options_;
  SourceLine where_;
  Workspace workspace_;
  std::list<Replay> replays_;        // the latest first
  std::list<Candidate> candidates_;  // likewise
  bool is_aliased_ = false;
};

}  // namespace detail

namespace {

detail::StepState& checked(const std::unique_ptr<detail::StepState>& state) {
  if (!state) fail<ValueError>("a captured step was used after it had been moved");
  return *state;
}

}  // namespace

Step::Step(const CaptureOptions& options, SourceLine where)
    : state_(std::make_unique<detail::StepState>(options, where)) {}
Step::Step(Step&& other) noexcept = default;
Step& Step::operator=(Step&& other) noexcept = default;
Step::~Step() = default;

std::int64_t Step::recordings() const { return checked(state_).recordings; }
std::string Step::explain() const { return checked(state_).explain(); }
void Step::reset() { checked(state_).reset(); }

Step::Tensors& Step::call(Inputs arguments, Invoke invoke) {
  detail::StepState& state = checked(state_);
  state.arguments.clear();
  for (const TensorRef argument : arguments) state.arguments.push_back(&*argument);
  return call(invoke);
}

Step::Tensors& Step::call(const Tensors& arguments, Invoke invoke) {
  detail::StepState& state = checked(state_);
  state.arguments.clear();
  for (const Tensor& argument : arguments) state.arguments.push_back(&argument);
  return call(invoke);
}

Step::Tensors& Step::call(Invoke invoke) {
  if (!state_->replay()) state_->run([&](const Tensors& arguments) { return invoke(*this, arguments); });
  return state_->results;
}

}  // namespace reel::graph
