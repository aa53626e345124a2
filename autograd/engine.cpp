// The backward pass: nodes run in falling order of number, so each has its whole gradient when its turn comes.
#include <reel/autograd/internal/engine.h>

#include <reel/autograd/internal/node_set.h>
#include <reel/autograd/internal/pending.h>
#include <reel/autograd/internal/reduction.h>
#include <reel/autograd/internal/segment.h>
#include <reel/core/autocast.h>
#include <reel/core/core.h>
#include <reel/core/internal/aliasing.h>
#include <reel/core/internal/allocator.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/geometry.h>
#include <reel/core/internal/owning_backward.h>
#include <reel/core/internal/per_thread.h>
#include <reel/core/internal/probe.h>
#include <reel/core/internal/recording.h>

#include <algorithm>
#include <forward_list>
#include <unordered_map>

namespace reel::detail {
namespace {

// Whether nothing else can see this tensor's memory, so that the engine may overwrite it or give it away.
bool is_exclusive(const Tensor& tensor) {
  const TensorImpl& self = tensor.impl();
  if (!is_sole_reference(self.references) || !self.dense || self.requires_grad || self.storage == nullptr ||
      self.storage->foreign)
    return false;
  if (self.base == nullptr) return is_sole_reference(self.storage->references);
  return is_sole_reference(self.base->references) && self.base->numel == self.numel && !self.base->requires_grad &&
         __atomic_load_n(&self.storage->references, __ATOMIC_ACQUIRE) == 2;
}

// A captured step fuses a small sum into the ops around it, which a write in place would prevent.
bool is_better_fused(const Tensor& total) {
  constexpr std::int64_t kLargest = 256;
  return thread_state.recording != nullptr && total.impl().numel <= kLargest;
}

// A gradient in memory of its own, laid out like `model`.
Tensor settled(Tensor gradient, const Tensor& model) {
  if (gradient.device().is_meta()) return gradient;
  if (is_exclusive(gradient) && (!model.impl().dense || same_strides(gradient.impl(), model.impl()))) {
    forget_base(gradient.impl());
    return gradient;
  }
  return zeros_like(model).copy_(gradient);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a hook may remove itself
Tensor through_hooks(const Hooks hooks, Tensor gradient) {
  for (const Hook& hook : hooks) {
    // A copy, since other edges may share this gradient and the hook may write to it.
    const Tensor own = gradient.clone();
    const Tensor result = hook.function(own);
    if (result.defined() &&
        (result.shape() != own.shape() || result.dtype() != own.dtype() || result.device() != own.device())) {
      fail<GradientError>("backward: a hook was given ", own.dtype(), " ", own.shape(), " on ", own.device(),
                          ", and returned ", result.dtype(), " ", result.shape(), " on ", result.device());
    }
    gradient = result.defined() ? result : own;
  }
  return gradient;
}

// A node with a copy of its number, so that sorting a long queue does not have to fetch the nodes.
struct Turn {
  explicit Turn(Node* of) : number(of->number), node(of) {}
  bool operator<(const Turn& other) const {
    return number != other.number ? number < other.number : std::less()(node, other.node);
  }

  std::uint64_t number;
  Node* node;
};

// The gradients of adjacent slices of one tensor, from the end of an axis back to `start`. Joining them takes one pass,
// where adding each to zeros would take three.
struct HeldSlices {
  const Edge* whole = nullptr;
  std::int64_t axis = 0;
  std::int64_t start = 0;
  std::vector<Tensor> gradients;
};

struct Workspace {
  PendingGradients pending;
  std::vector<Turn> queue;  // a heap
  HeldSlices held;
  std::vector<std::pair<Tensor, Tensor>> leaves;  // each with its gradient, once that is complete
};

// Kept from one pass to the next, so that a training step allocates nothing. A nested pass makes its own.
Workspace& spare_workspace() { return per_thread<Workspace>(); }

class Pass final : public OwningBackward {
 public:
  Pass(const char* who, const Tensor& root, bool retain_graph, bool create_graph)
      : who_(who),
        mode_(create_graph),
        create_graph_(create_graph),
        retain_graph_(retain_graph || create_graph),
        space_(std::exchange(spare_workspace(), {})) {
    if (!root.requires_grad()) {
      fail<GradientError>(
          who, ": the tensor ", root.shape(),
          " does not require a gradient\n  call requires_grad_() on an input, and compute outside NoGrad");
    }
    connect(root_, root);
  }
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;
  ~Pass() { disconnect(root_); }

  // Limits the pass to the edges that lead to the targets, and keeps the targets' gradients.
  void aim_at(const std::vector<Destination>& targets) {
    aimed_ = true;
    for (const Destination target : targets) captured_[target];
    for (Node* node : nodes_behind(root_.node)) {
      if (std::ranges::any_of(node->edges(), [&](const Edge& edge) { return wants(edge); })) on_path_.insert(node);
    }
  }

  void run(const Tensor& root, const Tensor& upstream) {
    if (wants(root_)) send(root_, offered(seed(root, upstream)));
    for (const Node* previous = nullptr; !space_.queue.empty(); previous = node_) {
      std::ranges::pop_heap(space_.queue, std::less());
      node_ = space_.queue.back().node;
      space_.queue.pop_back();
      if (node_ != previous) run_node();  // it is queued once for each of its outputs
      if (space_.held.whole != nullptr) [[unlikely]]
        send_held_slices_if_due();
    }
    if (reduction_) [[unlikely]]
      finish_reduction();
    for (auto& [leaf, gradient] : space_.leaves) {
      const TensorImpl& self = leaf.impl();
      gradient = complete(&self, self.leaf != nullptr ? &self.leaf->hooks : nullptr);
      if (gradient.shape() != self.shape || gradient.dtype() != self.dtype || gradient.device() != self.device) {
        fail<GradientError>(who_, ": a leaf was ", gradient.dtype(), " ", gradient.shape(), " on ", gradient.device(),
                            " when it was used, and has been given other data since");
      }
    }
  }

  // Last, so that an error in a rule or a hook leaves every gradient as it was.
  void add_to_leaves() {
    for (auto& [leaf, gradient] : space_.leaves) gradient = settled(std::move(gradient), leaf);  // may allocate
    for (auto& [leaf, gradient] : space_.leaves) {
      if (thread_state.recording != nullptr) thread_state.recording->reads_gradient(leaf);
      Leaf& state = *leaf.impl().leaf;
      const std::scoped_lock lock(state.mutex);
      if (state.grad.defined()) {
        state.grad += gradient;
      } else {
        state.grad = std::move(gradient);
      }
    }
  }

  std::unordered_map<Destination, Tensor>& captured() { return captured_; }

  void finish() {
    space_.leaves.clear();
    spare_workspace() = std::move(space_);
  }

  const Tensor& grad(int output) const override { return grads_[output]; }
  bool owns_grad() const override {
    return !create_graph_ && thread_state.observer == nullptr && grads_[0].defined() && is_exclusive(grads_[0]);
  }
  bool needs(int input) const override { return wants(edge(input)); }
  int input_count() const override { return node_->edge_count; }
  const Shape& input_shape(int i) const override { return edge(i).shape; }
  Device input_device(int i) const override { return edge(i).device; }
  Attrs attrs() const override { return {node_->attrs(), node_->attr_count}; }

  const Tensor& input(int i) override {
    const Edge& from = edge(i);
    const bool absent = (node_->op->optional & bit(i)) != 0 && !from.saved.value.defined() && !node_->spent;
    return absent ? from.saved.value : restore(from.saved, "input", i, from.node, from.output);
  }

  const Tensor& output(int i) override {
    if (i < 0 || i >= node_->result_count)
      fail<GradientError>(name(), ": its gradient rule asks for output ", i, " of ", node_->result_count);
    const Saved& saved = node_->results()[i].saved;
    const bool tracked =
        saved.value.defined() && is_floating(saved.value.dtype()) && (node_->op->constant_outputs & bit(i)) == 0;
    return restore(saved, "output", i, tracked ? node_ : nullptr, i);
  }

  void set(int input, Tensor gradient) override {
    const Edge& to = edge(input);
    if (!wants(to)) return;
    if (!gradient.defined())
      fail<GradientError>(name(), ": its gradient rule gave an undefined gradient for input ", input);
    if (gradient.shape() != to.shape) [[unlikely]] {
      if (!node_->op->pointwise) {
        fail<GradientError>(name(), ": its gradient rule gave ", gradient.shape(), " for input ", input, ", which is ",
                            to.shape);
      }
      gradient = sum_to(gradient, to.shape);
    }
    if (gradient.dtype() != to.dtype) gradient = gradient.to(to.dtype);
    if (gradient.device() != to.device) gradient = gradient.to(to.device);
    send(to, std::move(gradient));
    delivered_ |= bit(input);
  }

 private:
  const std::string& name() const { return node_->op->name; }

  const Edge& edge(int i) const {
    if (i < 0 || i >= node_->edge_count)
      fail<GradientError>(name(), ": its gradient rule asks for input ", +i, " of ", node_->edge_count);
    return node_->edges()[i];
  }

  bool wants(const Edge& edge) const {
    if (edge.node == nullptr && !leads_to_leaf(edge)) return false;
    return !aimed_ || on_path_.contains(edge.node) || captured_.contains(destination_of(edge));
  }

  Tensor seed(const Tensor& root, const Tensor& upstream) const {
    if (!upstream.defined()) {
      if (root.impl().numel != 1) {
        fail<GradientError>(
            who_, ": the tensor is ", root.shape(),
            ", not a scalar with one element\n  reduce it with sum or mean, or give an upstream gradient");
      }
      return ones_like(root);
    }
    if (upstream.shape() != root.shape())
      fail<ShapeError>(who_, ": the upstream gradient is ", upstream.shape(), ", but the tensor is ", root.shape());
    if (upstream.device() != root.device())
      fail<DeviceError>(who_, ": the upstream gradient is on ", upstream.device(), ", but the tensor is on ",
                        root.device());
    return upstream.to(root.dtype());
  }

  // Lets a Reducer take part in the pass.
  Tensor offered(Tensor upstream) {
    if (installed_reducer.load(std::memory_order_relaxed) == nullptr || aimed_) [[likely]]
      return upstream;
    reduction_ = Reduction::begin(root_);
    return reduction_ ? upstream * reduction_->factor.to(upstream.dtype()) : std::move(upstream);
  }

  [[gnu::noinline]] void reduce_leaves_after(const Node* node) {
    for (Tensor leaf = reduction_->next_after(node); leaf.defined(); leaf = reduction_->next_after(node)) {
      Tensor& total = space_.pending[&leaf.impl()];
      total = settled(std::move(total), leaf);
      reduction_->reducer.take(leaf, total);
    }
    reduction_->reducer.poll();
  }

  [[gnu::noinline]] void finish_reduction() {
    reduce_leaves_after(nullptr);
    for (auto& [leaf, gradient] : reduction_->reducer.finish()) {
      space_.pending[&leaf.impl()] = std::move(gradient);
      space_.leaves.emplace_back(leaf, Tensor());
    }
  }

  [[gnu::always_inline]] void send(const Edge& to, Tensor&& gradient) {
    Tensor& total = space_.pending[destination_of(to)];
    if (!total.defined()) {
      total = std::move(gradient);
      if (to.node == nullptr) {
        space_.leaves.emplace_back(to.leaf, Tensor());
      } else {
        space_.queue.emplace_back(to.node);
        // Reading the new turn back whole must wait for its stores, which a plain chain is spared.
        if (space_.queue.size() > 1) std::ranges::push_heap(space_.queue, std::less());
      }
    } else if (!create_graph_ && is_exclusive(total) && !is_better_fused(total)) {
      total += gradient;
    } else {
      total = total + gradient;
    }
  }

  // The whole gradient of a destination, once nothing more can reach it.
  [[gnu::always_inline]] Tensor complete(Destination destination, const Hooks* hooks) {
    Tensor gradient = space_.pending.take(destination);
    if (!gradient.defined()) return gradient;
    if (hooks != nullptr && !hooks->empty()) [[unlikely]]
      gradient = through_hooks(*hooks, std::move(gradient));
    if (aimed_ && captured_.contains(destination)) captured_[destination] = gradient;
    return gradient;
  }

  void run_node() {
    for (int i = 0; i < node_->result_count; ++i)
      grads_[i] = complete(&node_->results()[i], node_->results()[i].hooks.get());
    if (!aimed_ || on_path_.contains(node_)) probed_.is_observed() ? run_probed_rule() : run_rule();
    for (int i = 0; i < node_->result_count; ++i) grads_[i] = Tensor();
    if (reduction_) [[unlikely]]
      reduce_leaves_after(node_);
  }

  [[gnu::noinline, gnu::cold]] void run_probed_rule() {
    const Probed rule(Region::rule, node_);
    run_rule();
    std::vector<Tensor> sums;
    for (const Edge& each : node_->edges())
      sums.push_back(wants(each) ? space_.pending[destination_of(each)] : Tensor());
    const Unobserved aside;
    tell_probes(aside.observer(), &Probe::rule_ran, Borrowed<Tensor>(grads_, node_->result_count), sums);
  }

  [[gnu::always_inline]] void run_rule() {
    if (node_->op->gradient == nullptr) {
      fail<GradientError>(who_, ": the op ", name(),
                          " has no gradient\n  detach its inputs to treat its result as a constant");
    }
    if (node_->segment != nullptr) [[unlikely]]
      restore_saved_values(*node_);
    if (Recording* recording = thread_state.recording) [[unlikely]] {
      if (node_->number <= recording->earlier_nodes && node_->op->view == nullptr)
        recording->refuse("backward through an op that ran before the step",
                          "detach its result, or compute it in the step");
    }
    delivered_ = 0;
    if (node_->op->view == nullptr || !takes_slice()) node_->op->gradient(*this);
    if (create_graph_) restored_.clear();
    const bool gave_all = node_->edge_count < 31 && delivered_ == bit(node_->edge_count) - 1;
    for (int i = 0; !gave_all && i < node_->edge_count; ++i) {
      if ((delivered_ & bit(i)) == 0 && needs(i))
        fail<GradientError>(name(), ": its gradient rule gave no gradient for input ", +i);
    }
    if (retain_graph_) return;
    node_->spent = true;
    for (Edge& each : node_->edges()) each.saved.value = Tensor();
    for (Result& each : node_->results()) each.saved.value = Tensor();
  }

  // Each of many slices of one tensor would otherwise make a gradient as large as the whole, to be added to the others.
  bool takes_slice() {
    if (node_->op != &op<"slice">() || !needs(0) || !(hold_slice() || add_in_place(edge(0), attrs(), grads_[0])))
      return false;
    delivered_ = bit(0);
    return true;
  }

  bool add_in_place(const Edge& whole, Attrs slice, const Tensor& gradient) {
    if (create_graph_) return false;
    const Tensor& total = space_.pending[destination_of(whole)];  // `send` fills the place if this leaves it empty
    if (!total.defined() || !is_exclusive(total)) return false;
    reel::apply(op<"slice">(), {total}, slice) += gradient;
    return true;
  }

  // A reducer takes a leaf's gradient as soon as its last rule has run.
  bool hold_slice() {
    const Attrs slice = attrs();
    const std::int64_t axis = slice[0].integer();
    if (reduction_ || grads_[0].device().is_meta() || slice[3].integer() != 1 || axis < 0) return false;
    const std::int64_t start = slice[1].integer();
    const std::int64_t end = start + slice[2].integer();
    HeldSlices& held = space_.held;
    if (held.whole == nullptr) {
      if (end != edge(0).shape[axis]) return false;
      held.whole = &edge(0);
      held.axis = axis;
    } else if (destination_of(*held.whole) != destination_of(edge(0)) || held.axis != axis || held.start != end ||
               held.whole->shape != edge(0).shape || held.whole->dtype != edge(0).dtype ||
               held.whole->device != edge(0).device) {
      return false;
    }
    held.start = start;
    // Views of many larger tensors would keep them all alive.
    const Tensor& gradient = grads_[0];
    const Storage* storage = gradient.impl().storage;
    const bool costs_little = held.gradients.empty() || storage == held.gradients[0].impl().storage ||
                              storage->bytes <= 2 * gradient.numel() * size_of(gradient.dtype());
    held.gradients.push_back(costs_little ? gradient : gradient.clone());
    return true;
  }

  // That is once they fill the axis, or nothing is left to run before the tensor's own node.
  [[gnu::noinline]] void send_held_slices_if_due() {
    HeldSlices& held = space_.held;
    const Edge& whole = *held.whole;
    const bool can_wait = !space_.queue.empty() && (whole.node == nullptr || Turn(whole.node) < space_.queue.front());
    if (held.start != 0 && can_wait) return;
    std::ranges::reverse(held.gradients);
    Tensor joined = held.gradients.size() == 1 ? held.gradients[0] : cat(held.gradients, held.axis);
    held.gradients.clear();
    held.whole = nullptr;
    const Attr slice[] = {held.axis, held.start, joined.size(held.axis), 1, whole.shape};
    if (held.start == 0) {
      send(whole, std::move(joined));
    } else if (!add_in_place(whole, {slice, 4}, joined)) {
      send(whole, reel::apply(op<"unslice">(), {joined}, {slice, 5}));
    }
  }

  // A saved value, checked against later writes. When the pass is itself recorded, the value gets its history back.
  const Tensor& restore(const Saved& saved, const char* what, int i, Node* producer, std::uint32_t output) {
    if (!saved.value.defined()) {
      if (!node_->spent)
        fail<GradientError>(name(), ": its gradient rule reads ", what, " ", +i, ", which the op does not save");
      fail<GradientError>(who_, ": the values that ", name(),
                          " saved were freed by an earlier backward pass\n  pass {.retain_graph = true} to that one");
    }
    if (version_of(saved.value.impl().storage) != saved.version) {
      fail<GradientError>(
          who_, ": ", what, " ", +i, " of ", name(), ", ", saved.value.shape(), ", was overwritten in place after ",
          name(),
          " ran, and its gradient needs the old values\n  write to a clone, or use x = x + y instead of x += y");
    }
    if (!create_graph_ || producer == nullptr) return saved.value;
    restored_.push_front(alias_of(saved.value.impl()));
    attach(restored_.front().impl(), producer, output);
    return restored_.front();
  }

  Probed probed_{Region::backward};
  const char* who_;
  GradMode mode_;
  Autocast exact_{std::nullopt};  // a gradient has the precision of its op
  bool create_graph_;
  bool retain_graph_;
  Workspace space_;
  Edge root_;
  std::unique_ptr<Reduction> reduction_;

  bool aimed_ = false;
  std::unordered_map<Destination, Tensor> captured_;
  NodeSet on_path_;  // nodes with an edge that leads to a target

  Node* node_ = nullptr;  // the one that is running
  Tensor grads_[kMaxOutputs];
  std::forward_list<Tensor> restored_;
  std::uint32_t delivered_ = 0;
};

}  // namespace

void backward_to_leaves(const Tensor& root, const Tensor& upstream, bool retain_graph) {
  Pass pass("backward", root, retain_graph, false);
  pass.run(root, upstream);
  pass.add_to_leaves();
  pass.finish();
}

std::vector<Tensor> backward_to(const Tensor& root, const std::vector<Tensor>& targets,
                                const autograd::GradOptions& options) {
  std::vector<Destination> destinations;
  for (const Tensor& target : targets) {
    Edge edge;
    connect(edge, target);
    destinations.push_back(destination_of(edge));
    disconnect(edge);
  }
  Pass pass("grad", root, options.retain_graph, options.create_graph);
  pass.aim_at(destinations);
  pass.run(root, options.upstream);
  pass.finish();

  std::vector<Tensor> gradients;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    Tensor& gradient = pass.captured()[destinations[i]];
    if (gradient.defined() && !gradient.requires_grad()) gradient = settled(std::move(gradient), targets[i]);
    gradients.push_back(gradient);
  }
  return gradients;
}

}  // namespace reel::detail
