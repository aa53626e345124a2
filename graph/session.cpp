#include <reel/graph/session.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/allocator.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/geometry.h>
#include <reel/core/internal/probe.h>
#include <reel/core/internal/recording.h>
#include <reel/graph/internal/interpreter.h>
#include <reel/graph/internal/plan_cache.h>
#include <reel/graph/internal/runner.h>

#include <algorithm>
#include <array>
#include <optional>

namespace reel::graph {
namespace detail {
namespace {

constexpr const char* kWho = "Session::run";

[[noreturn]] void refuse_names(const char* what, const std::vector<Port>& ports, const TensorDict& given) {
  std::string problem;
  for (const auto& [name, tensor] : given) {
    if (std::ranges::find(ports, name, &Port::name) == ports.end()) {
      problem = message("the graph has no ", what, " '", name, "'");
    } else if (!tensor.defined()) {
      problem = message("the ", what, " '", name, "' is an undefined tensor");
    }
  }
  std::string expected;
  for (const Port& port : ports) {
    if (problem.empty() && !given.contains(port.name)) problem = message("the ", what, " '", port.name, "' is missing");
    expected += message(expected.empty() ? "" : ", ", port);
  }
  fail<ValueError>(kWho, ": ", problem, "\n  its ", what, "s are ", expected.empty() ? "none" : expected);
}

// Puts named tensors in the order of the ports.
void gather(const char* what, const std::vector<Port>& ports, const TensorDict& given,
            std::vector<const Tensor*>& into) {
  if (given.size() != ports.size()) refuse_names(what, ports, given);
  into.resize(ports.size());
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const std::string& name = ports[i].name;
    const bool in_order = given.begin()[i].first == name;
    if (!in_order && !given.contains(name)) refuse_names(what, ports, given);
    into[i] = in_order ? &given.begin()[i].second : &given.at(name);
    if (!into[i]->defined()) refuse_names(what, ports, given);
  }
}

void check_output(const Port& port, const Tensor& given, const Shape& shape, DType dtype) {
  if (given.shape() != shape)
    fail<ShapeError>(kWho, ": the output '", port.name, "' must be ", shape, " for these inputs, but is ",
                     given.shape());
  if (given.dtype() != dtype)
    fail<DTypeError>(kWho, ": the output '", port.name, "' must be ", dtype, ", but is ", given.dtype());
}

void take_in_order(const char* what, const std::vector<Port>& ports, const Tensor* const* given,
                   std::vector<const Tensor*>& into) {
  into.assign(given, given + ports.size());
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (!given[i]->defined()) fail<ValueError>(kWho, ": the ", what, " '", ports[i].name, "' is an undefined tensor");
  }
}

// In a traced program a view's output shares its input's buffer, and is not a write.
std::vector<bool> find_written_inputs(const Program& program) {
  std::vector<bool> is_written(program.buffers.size());
  for (const Node& node : program.nodes) {
    if (!node.into && node.op->mutates == nullptr) continue;
    for (const int buffer : program.writes(node)) is_written[buffer] = true;
  }
  std::vector<bool> inputs;
  inputs.reserve(program.arguments.size());
  for (const int value : program.arguments) inputs.push_back(is_written[program.values[value].buffer]);
  return inputs;
}

// All that a run needs to itself. Each has its own cache lines, so that threads never write to a shared one.
struct alignas(128) Lane {
  struct Entry {
    std::shared_ptr<const Specialization> specialization;
    std::optional<Runner> runner;
  };

  std::atomic<bool> is_busy = false;
  Workspace workspace;
  std::list<Entry> entries;  // the latest first
  std::vector<const Tensor*> inputs;
  std::vector<const Tensor*> outputs;  // the caller's
  std::vector<const Tensor*> made;     // new ones, where those cannot be written to directly
};

thread_local std::size_t usual_lane = 0;

}  // namespace

class SessionState {
 public:
  SessionState(const Graph& source, const SessionOptions& chosen)
      : graph(source.builder().definition()), options(chosen), plans(graph, chosen) {
    if (graph.outputs.empty()) fail<ValueError>("Session: the graph has no outputs; name some with Graph::output");
    if (options.device.is_meta()) fail<DeviceError>("Session: cannot run on meta, which has no values");
    if (options.max_plans < 1) fail<ValueError>("Session: max_plans must be at least 1, but is ", options.max_plans);
    const reel::detail::Unobserved unobserved;
    for (Buffer& buffer : graph.program.buffers) {
      if (buffer.role == Role::constant && !buffer.memory.impl().is_number)
        buffer.memory = buffer.memory.to(options.device);
    }
    written_inputs = find_written_inputs(graph.program);
  }

  /// `choose` puts the tensors in the lane. Gives the outputs, or none if it has chosen tensors for those too.
  template <class Choose>
  std::vector<Tensor> run(bool has_outputs, const Choose& choose) {
    Hold hold(*this);
    Lane& lane = hold.lane();
    choose(lane);
    std::vector<Tensor> results = run(lane, has_outputs);
    if (!has_outputs || results.empty()) return results;
    for (std::size_t i = 0; i < results.size(); ++i)
      check_output(graph.outputs[i], *lane.outputs[i], results[i].shape(), results[i].dtype());
    const NoGrad no_grad;
    for (std::size_t i = 0; i < results.size(); ++i) lane.outputs[i]->copy_(results[i]);
    return {};
  }

  Definition graph;
  SessionOptions options;
  PlanCache plans;
  std::vector<bool> written_inputs;

 private:
  // Takes a lane that is free, the thread's usual one if it can. With more threads than lanes, some make their own.
  class Hold {
   public:
    explicit Hold(SessionState& session) {
      const auto take = [&](std::size_t i) {
        Lane& lane = session.lanes_[i];
        if (lane.is_busy.load(std::memory_order_relaxed) || lane.is_busy.exchange(true, std::memory_order_acquire))
          return false;
        lane_ = &lane;
        usual_lane = i;
        return true;
      };
      if (take(usual_lane)) return;
      for (std::size_t i = 0; i < session.lanes_.size(); ++i) {
        if (take(i)) return;
      }
      own_ = std::make_unique<Lane>();
      lane_ = own_.get();
    }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() { lane_->is_busy.store(false, std::memory_order_release); }

    Lane& lane() { return *lane_; }

   private:
    Lane* lane_ = nullptr;
    std::unique_ptr<Lane> own_;
  };

  // Gives the outputs, or none if it could write them straight into the lane's.
  std::vector<Tensor> run(Lane& lane, bool has_outputs) {
    // Inside a trace or a recording, the graph's ops become part of that.
    const bool traced = std::ranges::any_of(lane.inputs, [](const Tensor* x) { return x->device().is_meta(); });
    if (traced || !reel::detail::may_take(reel::detail::Shortcut::session)) return run_ops(lane, traced);

    std::vector<Tensor> outputs;
    Runner* const runner = runner_for(lane, outputs);
    if (!outputs.empty()) return outputs;
    if (runner == nullptr || runner->plan().aliasing.with(lane.inputs, lane.inputs.size())) return run_ops(lane, false);

    const Program& program = runner->plan().program;
    lane.made.clear();
    if (!has_outputs || !can_write_directly(lane, program)) {
      for (const int value : program.results) outputs.push_back(new_tensor(program.values[value], options.device));
      for (const Tensor& output : outputs) lane.made.push_back(&output);
    }
    const std::vector<const Tensor*>& targets = outputs.empty() ? lane.outputs : lane.made;
    for (const Tensor* output : targets) reel::detail::note_write(output->impl().storage);
    runner->run(lane.inputs, targets, lane.workspace);
    return outputs;
  }

  Runner* runner_for(Lane& lane, std::vector<Tensor>& outputs) {
    const auto fits = [&](const Lane::Entry& entry) { return entry.specialization->fits(lane.inputs); };
    if (const auto found = std::ranges::find_if(lane.entries, fits); found != lane.entries.end()) {
      lane.entries.splice(lane.entries.begin(), lane.entries, found);
    } else {
      const std::shared_ptr<const Specialization> shared = plans.get(lane.inputs, outputs);
      if (shared == nullptr) return nullptr;
      std::list<Lane::Entry> entry(1);
      entry.front().specialization = shared;
      if (shared->plan != nullptr) entry.front().runner.emplace(shared->plan);
      lane.entries.splice(lane.entries.begin(), entry);
      if (std::ssize(lane.entries) > options.max_plans) lane.entries.pop_back();
    }
    std::optional<Runner>& runner = lane.entries.front().runner;
    return runner ? &*runner : nullptr;
  }

  std::vector<Tensor> run_ops(const Lane& lane, bool traced) const {
    const NoGrad no_grad;
    std::vector<Tensor> outputs =
        interpret(graph, handles_of(lane.inputs), traced ? Device(DeviceType::meta) : options.device);
    for (Tensor& output : outputs) output = output.contiguous().clone();  // it may be an input or a constant
    return outputs;
  }

  bool can_write_directly(const Lane& lane, const Program& program) const {
    bool direct = true;
    for (std::size_t i = 0; i < lane.outputs.size(); ++i) {
      const Tensor& output = *lane.outputs[i];
      const Value& wanted = program.values[program.results[i]];
      check_output(graph.outputs[i], output, wanted.shape, wanted.dtype);
      const auto overlaps = [&](const Tensor* other) {
        return reel::detail::may_overlap(output.impl(), other->impl());
      };
      direct &= output.is_contiguous() && output.device() == options.device &&
                std::ranges::none_of(lane.inputs, overlaps) &&
                std::ranges::none_of(std::span(lane.outputs).first(i), overlaps);
    }
    return direct;
  }

  std::array<Lane, 256> lanes_;
};

}  // namespace detail

namespace {

std::vector<std::string> names_of(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

}  // namespace

Session::Session(const Graph& graph, const SessionOptions& options)
    : state_(std::make_shared<detail::SessionState>(graph, options)) {}
Session::Session(const Session& other) = default;
Session& Session::operator=(const Session& other) = default;
Session::~Session() = default;

const std::vector<Port>& Session::inputs() const { return state_->graph.inputs; }
const std::vector<Port>& Session::outputs() const { return state_->graph.outputs; }
std::vector<std::string> Session::input_names() const { return names_of(inputs()); }
std::vector<std::string> Session::output_names() const { return names_of(outputs()); }
Device Session::device() const { return state_->options.device; }
std::int64_t Session::plans_made() const { return state_->plans.plans_made(); }

bool Session::writes_to_input(std::size_t index) const {
  if (index >= inputs().size()) fail<IndexError>("Session: there is no input ", index, " among ", inputs().size());
  return state_->written_inputs[index];
}

TensorDict Session::run(const TensorDict& inputs) const {
  std::vector<Tensor> results =
      state_->run(false, [&](detail::Lane& lane) { detail::gather("input", this->inputs(), inputs, lane.inputs); });
  TensorDict named;
  for (std::size_t i = 0; i < results.size(); ++i) named.set(outputs()[i].name, std::move(results[i]));
  return named;
}

void Session::run(const TensorDict& inputs, const TensorDict& outputs) const {
  state_->run(true, [&](detail::Lane& lane) {
    detail::gather("input", this->inputs(), inputs, lane.inputs);
    detail::gather("output", this->outputs(), outputs, lane.outputs);
  });
}

void Session::run_in_order(const Tensor* const* inputs, const Tensor* const* outputs) const {
  state_->run(true, [&](detail::Lane& lane) {
    detail::take_in_order("input", this->inputs(), inputs, lane.inputs);
    detail::take_in_order("output", this->outputs(), outputs, lane.outputs);
  });
}

std::string Session::explain(const TensorDict& inputs) const {
  if (!reel::detail::may_take(reel::detail::Shortcut::session))
    fail<ValueError>("Session::explain: cannot make a plan while ops are observed or recorded");
  std::vector<const Tensor*> given;
  detail::gather("input", state_->graph.inputs, inputs, given);
  const NoGrad no_grad;
  std::list<Tensor> copies;  // making a plan runs the graph, which may write to its inputs
  for (const Tensor*& input : given) {
    if (input->device().is_meta()) fail<NoDataError>("Session::explain: a plan is made from inputs that have values");
    input = &copies.emplace_back(input->clone());
  }
  std::vector<Tensor> unused;
  std::shared_ptr<const detail::Specialization> found = state_->plans.get(given, unused);
  if (found == nullptr) found = state_->plans.get(given, unused);  // the first run may have made state
  return found != nullptr && found->plan != nullptr ? found->plan->explain() : "no plan: the graph runs op by op\n";
}

}  // namespace reel::graph
