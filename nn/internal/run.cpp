#include <reel/nn/internal/run.h>

#include <reel/core/autocast.h>
#include <reel/core/grad_mode.h>
#include <reel/core/internal/clean_up.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/generator.h>
#include <reel/core/internal/per_thread.h>
#include <reel/core/internal/recording.h>
#include <reel/core/ops/random.h>
#include <reel/nn/internal/snapshot.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

namespace reel::nn::detail {
namespace {

using reel::detail::DrawMark;

thread_local Run* current_run = nullptr;

// A Setting, for a captured step that is called both inside `predict` and outside it.
const Setting& inferring() {
  struct Inferring {
    Setting setting;
  };
  return reel::detail::per_thread<Inferring>().setting;
}

class MakeCurrent {
 public:
  explicit MakeCurrent(Run* run) : outer_(current_run) { change_to(run); }
  MakeCurrent(const MakeCurrent&) = delete;
  MakeCurrent& operator=(const MakeCurrent&) = delete;
  ~MakeCurrent() { change_to(outer_); }

 private:
  static void change_to(Run* run) {
    const auto infers = [](const Run* each) { return each != nullptr && each->is_inference(); };
    if (infers(run) != infers(current_run)) inferring().set(infers(run) ? 1 : 0);
    current_run = run;
  }

  Run* outer_;
};

const LayerState* root_of(const LayerState* state) {
  while (state->parent != nullptr) state = state->parent;
  return state;
}

bool holds_weights(const Layer& layer) {
  const LayerState& state = layer.layer_state();
  return !state.initialized || !state.parameters.empty() || !state.buffers.empty() ||
         std::ranges::any_of(state.children, [](const Child& child) { return holds_weights(*child.layer); });
}

void follow_mode(Layer& layer, bool training) {
  LayerState& state = layer.layer_state();
  if (!state.mode_chosen && state.is_training() != training) state.set_training(training);
  for (const Child& child : state.children) follow_mode(*child.layer, training);
}

// Whether the inputs differ from ones that have worked in nothing but the size of the batch.
bool resembles(const std::vector<InputSpec>& example, Borrowed<Tensor> inputs) {
  return std::ranges::equal(example, inputs, [](const InputSpec& known, const Tensor& input) {
    const Shape& shape = input.shape();
    return known.dtype == input.dtype() && known.shape.size() == shape.size() &&
           (shape.empty() || std::equal(shape.begin() + 1, shape.end(), known.shape.begin() + 1));
  });
}

template <class T>
void truncate(std::vector<T>& items, std::size_t size) {
  while (items.size() > size) items.pop_back();
}

}  // namespace

// What it takes to put a model back. Ordinary calls go without, since it costs a copy of each buffer.
struct Run::Safeguard {
  Snapshot tensors;                   // buffers, and the generator of a device other than the CPU
  DrawMark start;                     // the CPU's generator
  DrawMark after_initialize = start;  // the same, had there been no draws but those that initialise
  std::vector<InputSpec> example;
};

Run::Run(Layer& model, Purpose purpose) : model_(model), purpose_(purpose) {}

Run::~Run() {
  if (!committed_) undo();
}

Run* Run::current() { return current_run; }
bool Run::is_inferring() { return inferring().get() != 0; }

void Run::safeguard() {
  if (safeguard_) return;
  std::optional<reel::detail::Unobserved> aside;  // the copies are no part of a call that is recomputed or captured
  if (!is_rehearsal()) aside.emplace();
  auto guard = std::make_unique<Safeguard>();
  guard->tensors.add_buffers(model_);
  const Device device = placement_of(model_).device.value_or(default_device_);
  if (!device.is_cpu()) guard->tensors.add(generator_state(device));
  safeguard_ = std::move(guard);
}

void Run::undo() noexcept {
  // Later ones come first, since they may be children that an earlier one added.
  for (; !built_.empty(); built_.pop_back()) {
    const Built& before = built_.back();
    truncate(before.state->children, before.children);
    truncate(before.state->parameters, before.parameters);
    truncate(before.state->buffers, before.buffers);
    before.state->placement = before.placement;
    before.state->initialized = false;
  }
  if (!safeguard_) return;
  safeguard_->start.go_back();
  reel::detail::clean_up([&] { safeguard_->tensors.restore(); });
}

void Run::commit() {
  if (safeguard_) {
    if (is_rehearsal()) {
      safeguard_->tensors.restore();
      safeguard_->after_initialize.go_back();
    }
    static std::mutex example_mutex;
    const std::scoped_lock lock(example_mutex);
    LayerState& state = model_.layer_state();
    if (!state.has_example && !safeguard_->example.empty()) {
      state.example = std::move(safeguard_->example);
      state.has_example = true;
    }
  }
  committed_ = true;
}

void Run::begin(Borrowed<Tensor> inputs) {
  const LayerState& state = model_.layer_state();
  if (inputs.size() == 0) fail<ValueError>(type_name(model_), ": there is no input");
  // Unfamiliar inputs may fail halfway through the model, after earlier layers have updated their statistics.
  const bool may_need_undoing = is_rehearsal() || !state.has_example ||
                                (!is_inference() && state.is_training() && !resembles(state.example, inputs));
  if (may_need_undoing) [[unlikely]] {
    safeguard();
    if (safeguard_->example.empty()) {
      for (const Tensor& input : inputs) safeguard_->example.push_back({input.shape(), input.dtype(), input.device()});
    }
  }
}

Tensor Run::forward(Borrowed<Tensor> inputs) {
  begin(inputs);
  const MakeCurrent scope(this);
  return call(model_, inputs);
}

TensorDict Run::forward_all(Borrowed<Tensor> inputs) {
  begin(inputs);
  const MakeCurrent scope(this);
  return call_all(model_, inputs);
}

Tensor Run::call(Layer& layer, Borrowed<Tensor> inputs) {
  return enter(layer, inputs, [&] {
    if (inputs.size() == 1) return layer.forward(inputs[0]);
    return layer.forward(std::vector<Tensor>(inputs.begin(), inputs.end()));
  });
}

TensorDict Run::call_all(Layer& layer, Borrowed<Tensor> inputs) {
  return enter(layer, inputs, [&] { return layer.forward_all(std::vector<Tensor>(inputs.begin(), inputs.end())); });
}

void Run::check_membership(Layer& layer) const {
  if (root_of(&layer.layer_state()) == root_of(running_)) return;
  if (holds_weights(layer)) {
    fail<ValueError>("a ", type_name(layer), " is called inside a model but was never added to it, so it would be ",
                     "neither trained nor saved; make it a child with add(\"name\", ...)");
  }
  follow_mode(layer, running_->is_training());  // so that a Dropout that was not added still stops in evaluation
}

void Run::prepare(Layer& layer, Borrowed<Tensor> inputs) {
  if (inputs.size() == 0) fail<ValueError>(type_name(layer), ": there is no input");
  const Tensor& input = inputs[0];
  initialize(layer, input.shape(),
             {.device = input.device().is_meta() ? default_device_ : input.device(),
              .dtype = is_floating(input.dtype()) && input.dtype() != autocast_dtype() ? input.dtype() : float32});
}

void Run::initialize_for(Layer& layer, const TensorDict& stored) {
  safeguard();
  const Shape input = static_cast<LazyLayer&>(layer).input_shape_for(stored);
  const bool wide = std::ranges::any_of(stored, [](const auto& entry) { return entry.second.dtype() == float64; });
  const DrawMark before = safeguard_->after_initialize;
  initialize(layer, input, {.device = model_.device(), .dtype = wide ? float64 : float32});
  safeguard_->after_initialize = before;  // the values drawn are about to be overwritten
}

void Run::initialize(Layer& layer, const Shape& input, const Placement& inferred) {
  const NoGrad no_grad;
  LayerState& state = layer.layer_state();
  const Placement chosen = state.placement;
  const std::size_t earlier_children = state.children.size();
  built_.push_back({&state, earlier_children, state.parameters.size(), state.buffers.size(), chosen});
  if (!chosen.device) state.placement.device = inferred.device;
  if (!chosen.dtype) state.placement.dtype = inferred.dtype;

  if (is_rehearsal()) safeguard_->after_initialize.go_back();
  static_cast<LazyLayer&>(layer).initialize(input);
  state.initialized = true;
  if (is_rehearsal()) {
    safeguard_->after_initialize = DrawMark();
    for (const auto& [name, buffer] : state.buffers) safeguard_->tensors.add(buffer);
    for (std::size_t i = earlier_children; i < state.children.size(); ++i) {
      safeguard_->tensors.add_buffers(*state.children[i].layer);
    }
  }
}

void Run::finish(const Layer& layer, const Tensor& output) {
  if (!output.defined()) fail<ValueError>("forward returned an undefined tensor");
  outputs_.push_back({&layer, to_string(output.shape())});
}

bool Run::is_whole(const TensorDict& outputs) {
  return !outputs.empty() && std::ranges::all_of(outputs, &Tensor::defined, &TensorDict::Entry::second);
}

void Run::finish(const Layer& layer, const TensorDict& outputs) {
  if (outputs.empty()) fail<ValueError>("forward_all returned no output");
  if (outputs.size() == 1) return finish(layer, outputs.begin()->second);
  std::string shapes;
  for (const auto& [name, output] : outputs) {
    if (!output.defined()) fail<ValueError>("forward_all returned an undefined tensor for '", name, "'");
    shapes += message(shapes.empty() ? "" : ", ", name, " ", output.shape());
  }
  outputs_.push_back({&layer, std::move(shapes)});
}

void Run::show(const Layer& layer, const Tensor& output, const std::string& name) const {
  if (is_rehearsal()) return;
  const reel::detail::Unobserved aside;
  tell_probes(aside.observer(), &reel::detail::Probe::layer_gave, &layer, name, output);
}

void Run::show(const Layer& layer, const TensorDict& outputs) const {
  for (const auto& [name, output] : outputs) show(layer, output, outputs.size() == 1 ? "" : name);
}

void Run::locate(Error& error, const Layer& layer, Borrowed<Tensor> inputs) {
  if (std::exchange(located_, true)) return;
  std::string line = message("in ", describe(layer));
  const char* separator = ", given ";
  for (const Tensor& input : inputs) {
    if (input.defined()) line += message(std::exchange(separator, " and "), input.shape());
  }
  error.add_context(line);
}

}  // namespace reel::nn::detail
