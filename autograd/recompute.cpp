// The function is recorded as any other, and then its nodes drop their saved values. When a rule first needs them, the
// function is recorded again, and the old nodes take the values of the new. So the graph keeps its shape, and hooks,
// `grad` and higher orders work as they do elsewhere.
#include <reel/autograd/recompute.h>

#include <reel/autograd/internal/segment.h>
#include <reel/core/autocast.h>
#include <reel/core/dispatch.h>
#include <reel/core/grad_mode.h>
#include <reel/core/internal/allocator.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/generator.h>
#include <reel/core/internal/geometry.h>
#include <reel/core/internal/recording.h>
#include <reel/core/internal/tape.h>
#include <reel/core/internal/thread_state.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/reductions.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace reel::detail {
namespace {

using Tensors = std::vector<Tensor>;
using Function = std::function<Tensors(const Tensors&)>;

template <class Action>
void for_each_saved(Node& node, Action action) {
  std::size_t place = 0;
  for (Edge& edge : node.edges()) action(edge.saved, place++);
  for (Result& result : node.results()) action(result.saved, place++);
}

// A tensor from before the function ran, which it read or wrote.
struct Outside {
  Tensor tensor;  // without history
  std::uint64_t version;
};

// What a call's kernels took from outside, in order.
struct Operands {
  struct Use {
    std::size_t place;  // among all the tensors that they took
    Tensor tensor;
  };

  std::vector<Use> tensors;
  std::vector<std::uint64_t> numbers;  // their bits
};

bool is_same_view(const TensorImpl& a, const TensorImpl& b) {
  return a.storage == b.storage && a.offset == b.offset && a.shape == b.shape && same_strides(a, b);
}

// A tensor that the function makes from values on the host is another one each time.
bool has_same_values(const Tensor& a, const Tensor& b) {
  if (is_same_view(a.impl(), b.impl())) return true;
  if (a.shape() != b.shape() || a.dtype() != b.dtype() || a.device() != b.device()) return false;
  const Unobserved aside;
  const NoGrad no_grad;
  return all((a == b) | (isnan(a) & isnan(b))).item<bool>();
}

struct Overwritten {
  Tensor tensor;
  Tensor before;
  std::uint64_t version;  // at that time

  const Storage* memory() const { return tensor.impl().storage; }
  std::uint64_t writes_since() const { return version_of(memory()) - version; }
};

void put_back(const std::vector<Overwritten>& overwritten) {
  for (auto each = overwritten.rbegin(); each != overwritten.rend(); ++each) {
    each->tensor.copy_(each->before);
    each->tensor.impl().storage->version = each->version;  // so that what other nodes have saved stays good
  }
}

bool is_among(const Tensor& tensor, const std::vector<Overwritten>& overwritten) {
  return std::ranges::find(overwritten, tensor.impl().storage, &Overwritten::memory) != overwritten.end();
}

Overwritten snapshot(const Tensor& tensor) {
  const Tensor plain = alias_of(tensor.impl());
  return {plain, plain.clone(), version_of(plain.impl().storage)};
}

// Only draws that follow each other can be made again from the generator's earlier state.
void expect_undisturbed(const std::optional<DrawMark>& mark) {
  if (!mark || mark->is_undisturbed()) return;
  fail<GradientError>("recompute: another thread drew random numbers while the function ran, so its own draws cannot ",
                      "be repeated\n  draw outside the function, and pass the values in");
}

class Run;
thread_local Run* innermost = nullptr;

class MakeInnermost {
 public:
  explicit MakeInnermost(Run* run) : previous_(std::exchange(innermost, run)) {}
  MakeInnermost(const MakeInnermost&) = delete;
  MakeInnermost& operator=(const MakeInnermost&) = delete;
  ~MakeInnermost() { innermost = previous_; }

 private:
  Run* previous_;
};

// Watches one call of the function.
class Run final : public Observer {
 public:
  explicit Run(Run* around) : enclosing(around) {}
  ~Run() override {
    for (Node* node : nodes) release(node);
  }

  void observe(const Call& call, const Outputs& outputs) override {
    if (call.op.view != nullptr) return;
    for (const Tensor& output : outputs) {
      if (!read.contains(output.impl().storage)) made_.insert(output.impl().storage);
    }
  }

  void will_read(const Tensor& tensor) {
    const TensorImpl& self = tensor.impl();
    if (!self.is_number && !made_.contains(self.storage) && !read.contains(self.storage)) {
      read.emplace(self.storage, Outside{alias_of(self), version_of(self.storage)});
    }
  }

  void will_write(const Tensor& tensor) {
    const TensorImpl& self = tensor.impl();
    if (made_.contains(self.storage)) return;
    will_read(tensor);
    targets.push_back(tensor);
    const auto is_same = [&](const Overwritten& earlier) { return is_same_view(earlier.tensor.impl(), self); };
    if (std::ranges::none_of(overwritten, is_same)) overwritten.push_back(snapshot(tensor));
  }

  // State such as a device's generator, which may have been made on the spot.
  void will_mutate(const Tensor& tensor) {
    made_.erase(tensor.impl().storage);
    will_write(tensor);
  }

  // The first call lists what it takes from outside, and the second is held to that list.
  void note_operand(const Tensor& tensor) {
    const TensorImpl& self = tensor.impl();
    const std::size_t place = operand_count_++;
    if (self.is_number && self.device.is_cpu()) {
      std::memcpy(&operands.numbers.emplace_back(0), self.storage->handle, size_of(self.dtype));
    } else if (expected == nullptr) {
      if (!made_.contains(self.storage)) operands.tensors.push_back({place, alias_of(self)});
    } else if (matched_ < expected->tensors.size()) {
      const Operands::Use& use = expected->tensors[matched_];
      if (use.place == place && has_same_values(use.tensor, tensor)) ++matched_;
    }
  }

  void note_attributes(const Call& call) {
    for (const Attr& attr : call.attrs) {
      if (attr.kind() == Attr::Kind::real) operands.numbers.push_back(std::bit_cast<std::uint64_t>(attr.real()));
      if (attr.kind() == Attr::Kind::integer) operands.numbers.push_back(attr.dim().code());
    }
  }

  bool has_read_as_expected() const {
    return expected == nullptr || (matched_ == expected->tensors.size() && operands.numbers == expected->numbers);
  }

  void note_leaves(Node& node) {
    for (const Edge& edge : node.edges()) {
      has_made_a_leaf |= edge.leaf.defined() && made_.contains(edge.leaf.impl().storage);
    }
  }

  Run* enclosing;
  bool has_made_a_leaf = false;  // such as a parameter of a layer that is built by its first call
  std::vector<Node*> nodes;      // those that save values, in order
  std::unordered_map<const Storage*, Outside> read;
  std::vector<Overwritten> overwritten;
  Tensors targets;  // the same, with their history
  Operands operands;
  const Operands* expected = nullptr;
  std::optional<DrawMark> first_draw;  // on the CPU

 private:
  std::unordered_set<const Storage*> made_;
  std::size_t operand_count_ = 0;
  std::size_t matched_ = 0;
};

}  // namespace

class Segment {
 public:
  Segment(Function function, const Tensors& inputs, Run& run) : function_(std::move(function)) {
    // No history is kept, or freeing a long chain of segments would recurse.
    for (const Tensor& input : inputs) {
      const bool has_history = input.defined() && !input.is_leaf();
      inputs_.push_back(has_history ? alias_of(input.impl()) : input);
      had_history_.push_back(has_history);
    }
    draws_ = run.first_draw.has_value();
    operands_ = std::move(run.operands);
    overwritten_ = std::move(run.overwritten);
    for (const Overwritten& each : overwritten_) {
      run.read.erase(each.memory());
      writes_.push_back(each.writes_since());
    }
    for (auto& [storage, outside] : run.read) read_.push_back(std::move(outside));
    entries_.resize(run.nodes.size());
    for (std::size_t place = 0; place < run.nodes.size(); ++place) {
      Entry& entry = entries_[place];
      entry.op = run.nodes[place]->op;
      for (const Edge& edge : run.nodes[place]->edges()) entry.shapes.push_back(edge.shape);
    }
  }

  // A leaf stays, since it takes no room and its rule may need the very tensor.
  void take_over(Node& node, std::size_t place) noexcept {
    for_each_saved(node, [&](Saved& saved, std::size_t /*place*/) {
      if (saved.value.defined() && !saved.value.requires_grad()) saved.value = Tensor();
    });
    entries_[place].is_wanted = true;
    node.segment = this;
    node.place = static_cast<std::uint32_t>(place);
    ++owners_;
  }

  void restore(Node& node) {
    const std::scoped_lock lock(mutex_);
    Entry& entry = entries_[node.place];
    if (!entry.is_wanted) return;
    if (function_) run_again();
    for_each_saved(node, [&](Saved& saved, std::size_t place) {
      if (!saved.value.defined()) saved = std::move(entry.values[place]);
    });
    entry.values.clear();
    entry.is_wanted = false;
  }

  // Returns whether that was the last owner.
  bool let_go(std::size_t place) noexcept {
    {
      const std::scoped_lock lock(mutex_);
      entries_[place] = {entries_[place].op, std::move(entries_[place].shapes)};
    }
    return --owners_ == 0;
  }

 private:
  struct Entry {
    const Op* op = nullptr;
    std::vector<Shape> shapes;
    bool is_wanted = false;
    std::vector<Saved> values = {};
  };

  void run_again() {
    for (const Outside& each : read_) {
      if (version_of(each.tensor.impl().storage) == each.version) continue;
      fail<GradientError>("recompute: a tensor ", each.tensor.shape(), " that the function read was overwritten in ",
                          "place since\n  write to a clone, or use x = x + y instead of x += y");
    }
    const MakeInnermost aside(nullptr);
    std::optional<DrawMark> start;
    if (draws_) start.emplace();
    std::vector<Overwritten> present;
    present.reserve(overwritten_.size());
    for (const Overwritten& each : overwritten_) present.push_back(snapshot(each.tensor));
    put_back(overwritten_);
    try {
      record_again(start);
    } catch (...) {
      put_back(present);
      throw;
    }
    put_back(present);
    function_ = nullptr;
    inputs_.clear();
    read_.clear();
    operands_ = {};
    overwritten_.clear();
  }

  void record_again(const std::optional<DrawMark>& start) {
    const GradMode recording(true);
    const Autocast precision(autocast_);
    Tensors inputs = inputs_;
    bool keeps_layouts = true;  // or else other kernels may run
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (had_history_[i]) inputs[i] = alias_of(inputs[i].impl()).requires_grad_();
      // A captured step would otherwise see that the work is repeated, and keep the first results after all.
      if (thread_state.recording != nullptr && inputs[i].defined() && !is_among(inputs[i], overwritten_)) {
        inputs[i] = inputs[i].clone();
        keeps_layouts = keeps_layouts && same_strides(inputs[i].impl(), inputs_[i].impl());
      }
    }
    Run run(nullptr);
    if (keeps_layouts) run.expected = &operands_;
    {
      const MakeInnermost current(&run);
      function_(inputs);
    }
    expect_undisturbed(start);
    const auto matches = [](const Entry& entry, Node* node) {
      return entry.op == node->op && std::ranges::equal(entry.shapes, node->edges(), {}, {}, &Edge::shape);
    };
    if (!std::ranges::equal(entries_, run.nodes, matches) ||
        !std::ranges::equal(overwritten_, writes_, {}, &Overwritten::writes_since)) {
      fail<GradientError>("recompute: the function ran other ops in backward than in forward\n  leave modes such as ",
                          "train and eval, and whatever else it branches on, as they are until backward");
    }
    if (!run.has_read_as_expected()) {
      put_back(run.overwritten);
      fail<GradientError>("recompute: the function read other tensors or numbers in backward than in forward\n  ",
                          "capture them by value, or pass them as inputs, and return any that it should replace");
    }
    for (std::size_t place = 0; place < entries_.size(); ++place) {
      if (!entries_[place].is_wanted) continue;
      std::vector<Saved>& values = entries_[place].values;
      values.clear();
      for_each_saved(*run.nodes[place],
                     [&](Saved& saved, std::size_t /*place*/) { values.push_back(lasting(saved, run)); });
    }
    put_back(run.overwritten);  // which has buffers too that the first call made
  }

  // A saved value with no history, which stays when the buffers get their present values back.
  static Saved lasting(const Saved& saved, const Run& run) {
    if (!saved.value.defined() || saved.value.impl().is_number) return saved;
    const Tensor value = alias_of(saved.value.impl());
    if (version_of(value.impl().storage) != saved.version || !is_among(value, run.overwritten)) {
      return {value, saved.version};
    }
    const Tensor copy = value.clone();
    return {copy, version_of(copy.impl().storage)};
  }

  Function function_;  // until it has run again
  Tensors inputs_;
  std::vector<bool> had_history_;
  std::optional<DType> autocast_ = autocast_dtype();
  bool draws_ = false;
  std::vector<Outside> read_;
  Operands operands_;
  std::vector<Overwritten> overwritten_;
  std::vector<std::uint64_t> writes_;  // to each of those, in the first call

  std::vector<Entry> entries_;
  std::atomic<int> owners_ = 0;
  std::recursive_mutex mutex_;  // threads may share a graph, and the function may hold some of the nodes
};

void before_kernel(const Call& call, const Outputs& outputs) {
  Run* const first = innermost;
  if (first == nullptr) return;
  const MakeInnermost aside(nullptr);  // the copies made here are not the function's
  const bool draws = &call.op == &op<"next_key">() && call.input(0).device().is_cpu();
  for (Run* run = first; run != nullptr; run = run->enclosing) {
    if (draws && !run->first_draw) run->first_draw.emplace();
    run->note_attributes(call);
    for (int i = 0; i < call.inputs.size(); ++i) {
      if (!call.input(i).defined()) continue;
      run->will_read(call.input(i));
      run->note_operand(call.input(i));
      if (call.op.mutates != nullptr && call.op.mutates(i)) run->will_mutate(call.input(i));
    }
    for (const Tensor& output : outputs) {
      if (output.impl().storage != nullptr) run->will_write(output);
    }
  }
}

bool is_segment_running() { return innermost != nullptr; }

void offer_to_segment(Node& node) {
  for (Run* run = innermost; run != nullptr; run = run->enclosing) run->note_leaves(node);
  if (innermost == nullptr || (node.op->saves_inputs | node.op->saves_outputs) == 0) return;
  innermost->nodes.push_back(&node);
  ++node.references;
}

void restore_saved_values(Node& node) { node.segment->restore(node); }

void leave_segment(Node& node) noexcept {
  if (node.segment->let_go(node.place)) delete node.segment;
}

}  // namespace reel::detail

namespace reel::autograd {

std::vector<Tensor> recompute(detail::Function function, const std::vector<Tensor>& inputs) {
  if (!function) fail<ValueError>("recompute: the function is empty");
  if (!is_grad_enabled()) return function(inputs);
  detail::Run run(detail::innermost);
  const detail::MakeInnermost current(&run);
  std::vector<Tensor> outputs = function(inputs);
  for (const Tensor& target : run.targets) {
    if (target.is_leaf()) continue;
    fail<GradientError>("recompute: the function wrote in place to a tensor ", target.shape(), " from outside that is ",
                        "on the tape\n  write to a clone, and return that");
  }
  // A second call would not make the leaf again, nor draw its random values; so this once the values stay.
  if (run.has_made_a_leaf) return outputs;
  if (std::ranges::all_of(run.nodes, &detail::Node::spent)) return outputs;
  detail::expect_undisturbed(run.first_draw);

  auto* const segment = new detail::Segment(std::move(function), inputs, run);  // the nodes own it
  for (std::size_t place = 0; place < run.nodes.size(); ++place) {
    if (!run.nodes[place]->spent) segment->take_over(*run.nodes[place], place);
  }
  return outputs;
}

Tensor recompute(const std::function<Tensor(const Tensor&)>& function, const Tensor& x) {
  if (!function) fail<ValueError>("recompute: the function is empty");
  return recompute([function](const detail::Tensors& inputs) { return detail::Tensors{function(inputs[0])}; },
                   detail::Tensors{x})[0];
}

}  // namespace reel::autograd
