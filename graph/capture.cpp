#include <reel/graph/capture.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/block_pool.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/log.h>
#include <reel/graph/internal/recorder.h>
#include <reel/graph/internal/replay.h>

#include <algorithm>
#include <list>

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
    // An observer, such as an outer recording, must see each op.
    if (reel::detail::thread_state.observer != nullptr) return false;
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
    ++recordings;
    Tensors given;
    given.reserve(arguments.size());
    for (const Tensor* argument : arguments) given.push_back(*argument);
    const auto is_meta = [](const Tensor& tensor) { return tensor.defined() && tensor.device().is_meta(); };
    if (!std::exchange(is_aliased_, false) && reel::detail::thread_state.observer == nullptr &&
        std::ranges::none_of(given, is_meta)) {
      record(function, given);
      return;
    }
    results = function(given);
    for (Tensor& result : results) {
      if (result.defined()) result = result.detach();
    }
  }

  std::string explain() const { return replays_.empty() ? "" : replays_.front().plan().explain(); }

  void reset() {
    replays_.clear();
    switched_.clear();
    failures_ = 0;
  }

  std::vector<const Tensor*> arguments;
  Tensors results;
  std::int64_t recordings = 0;

 private:
  void record(const Function& function, const Tensors& given) {
    Replay::Entry entry(given);
    std::vector<bool> were_trained;
    were_trained.reserve(switched_.size());
    for (const Tensor& leaf : switched_) were_trained.push_back(leaf.requires_grad());

    Recorded recorded = [&] {
      Recorder recorder(Recorder::Purpose::step, where_);
      Tensors stand_ins;
      for (const Tensor& argument : given) stand_ins.push_back(recorder.argument(argument));
      Tensors returned = function(stand_ins);
      stand_ins.clear();
      return recorder.finish(std::move(returned));
    }();
    results = std::move(recorded.results);

    // A step that freezes or unfreezes what it has used can be replayed only if it leaves that as it found it.
    for (const Tensor& leaf : recorded.switched) {
      const auto before = std::ranges::find_if(switched_, [&](const Tensor& other) { return other.is_same(leaf); });
      if (before == switched_.end() || were_trained[before - switched_.begin()] != leaf.requires_grad())
        recorded.obstacle = message("it changes whether a tensor ", leaf.shape(), " requires a gradient");
    }
    if (!recorded.obstacle.empty()) {
      switched_ = std::move(recorded.switched);
      put_off(recorded.obstacle);
      return;
    }
    failures_ = 0;
    switched_.clear();
    ConstantPool pool;
    replays_.emplace_front(
        std::move(entry), std::move(recorded.conditions),
        std::make_shared<const Plan>(std::move(recorded.program), options_.optimize ? &pool : nullptr), results.size());
    if (std::ssize(replays_) > options_.max_plans) replays_.pop_back();
  }

  // A first step makes state, such as an optimizer's, that later ones find. A step that goes on doing so is at fault.
  void put_off(const std::string& obstacle) {
    constexpr int kMostFailures = 3;
    const std::string text = message("the step that is captured at ", where_.file, ":", where_.line,
                                     " has run, but cannot be replayed: ", obstacle);
    logging::debug(text);
    if (++failures_ < kMostFailures) return;
    results.clear();
    fail<ValueError>(text, "\n  pass tensors in as arguments and out as results, or update them in place with copy_");
  }

  CaptureOptions options_;
  SourceLine where_;
  Workspace workspace_;
  std::list<Replay> replays_;  // the latest first
  Tensors switched_;
  int failures_ = 0;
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
