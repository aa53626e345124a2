// Recording nodes, and freeing them.
#include <reel/core/internal/tape.h>

#include <reel/autograd/internal/node.h>
#include <reel/autograd/internal/segment.h>
#include <reel/core/internal/aliasing.h>
#include <reel/core/internal/allocator.h>
#include <reel/core/internal/geometry.h>

#include <algorithm>
#include <new>
#include <utility>

namespace reel::detail {
namespace {

static_assert(sizeof(Shape) == sizeof(Strides));

bool is_list(const Attr& attr) { return attr.kind() == Attr::Kind::ints || attr.kind() == Attr::Kind::shape; }

void save(Saved& saved, const Tensor& tensor) {
  const TensorImpl& self = tensor.impl();
  // These two can never gain a node, and so are safe to hold as they are.
  const bool stays_plain = self.is_number || (self.requires_grad && self.node == nullptr);
  saved.value = stays_plain ? tensor : alias_of(self);
  saved.version = version_of(self.storage);
}

void copy_attrs(Node& node, Attrs attrs) {
  auto* list = reinterpret_cast<std::byte*>(node.attrs() + attrs.size());
  for (const Attr& attr : attrs) {
    Attr* copy = new (node.attrs() + node.attr_count) Attr(attr);
    if (attr.kind() == Attr::Kind::ints) *copy = *new (list) Strides(attr.ints());
    if (attr.kind() == Attr::Kind::shape) *copy = *new (list) Shape(attr.shape());
    if (is_list(attr)) list += sizeof(Shape);
    ++node.attr_count;
  }
}

struct ReleaseNode {
  void operator()(Node* node) const noexcept { release(node); }
};

}  // namespace

void connect(Edge& edge, const Tensor& tensor) {
  TensorImpl& self = tensor.impl();
  if (is_stale_view(self)) [[unlikely]]
    refresh_view(self);
  edge.dtype = self.dtype;
  edge.device = self.device;
  edge.shape = self.shape;
  if (self.node != nullptr) {
    add_reference(self.node->references);
    edge.node = self.node;
    edge.output = self.output;
  } else if (self.requires_grad) {
    edge.leaf = tensor;
  }
}

void disconnect(Edge& edge) noexcept {
  if (edge.node != nullptr) release(std::exchange(edge.node, nullptr));
}

void attach(TensorImpl& tensor, Node* node, std::uint32_t output) {
  if (node != nullptr) add_reference(node->references);
  if (Node* old = std::exchange(tensor.node, node)) release(old);
  tensor.output = output;
  tensor.requires_grad = node != nullptr;
}

void take_history(TensorImpl& tensor, const TensorImpl& source) { attach(tensor, source.node, source.output); }

// `recompute` runs a function twice, and both runs must save the same even if a weight is frozen in between.
SavedValues values_to_save(const Call& call) {
  const Op& op = call.op;
  if (op.reads == nullptr || (thread_state.observer != nullptr && is_segment_running()))
    return {op.saves_inputs, op.saves_outputs};
  const SavedValues read = op.reads(call);
  return {op.saves_inputs & read.inputs, op.saves_outputs & read.outputs};
}

[[gnu::flatten]] void record(const Call& call, Outputs& outputs) {
  const Op& op = call.op;
  const std::size_t bytes = sizeof(Node) + call.inputs.size() * sizeof(Edge) + outputs.size() * sizeof(Result) +
                            call.attrs.size() * sizeof(Attr) +
                            std::ranges::count_if(call.attrs, is_list) * sizeof(Shape);
  std::unique_ptr<Node, ReleaseNode> node(new (take_block(bytes)) Node);
  node->references = 1;
  node->block_bytes = static_cast<std::uint32_t>(bytes);
  node->op = &op;
  node->edge_count = call.inputs.size();
  node->result_count = outputs.size();
  std::uninitialized_default_construct(node->edges().begin(), node->edges().end());
  std::uninitialized_default_construct(node->results().begin(), node->results().end());
  copy_attrs(*node, call.attrs);

  const SavedValues saves = values_to_save(call);
  // Numbers rise along every path, also one that crosses threads, with no counter that threads share.
  std::uint64_t latest = 0;
  for (int i = 0; i < call.inputs.size(); ++i) {
    if (!call.input(i).defined()) continue;
    Edge& edge = node->edges()[i];
    connect(edge, call.input(i));
    if (edge.node != nullptr) latest = std::max(latest, edge.node->number);
    if ((saves.inputs & bit(i)) != 0) save(edge.saved, call.input(i));
  }
  node->number = thread_state.last_node = std::max(latest, thread_state.last_node) + 1;
  for (int i = 0; saves.outputs != 0 && i < outputs.size(); ++i) {
    if ((saves.outputs & bit(i)) != 0) save(node->results()[i].saved, outputs[i]);
  }
  if (thread_state.observer != nullptr) [[unlikely]]
    offer_to_segment(*node);

  // No other thread can see the node yet, so its count needs no atomics.
  --node->references;
  Node* const shared = node.release();
  for (int i = 0; i < outputs.size(); ++i) {
    if (!is_differentiable(op, outputs, i)) continue;
    TensorImpl& output = outputs[i].impl();
    output.node = shared;
    output.output = i;
    output.requires_grad = true;
    ++shared->references;
  }
}

// A loop, since a chain of nodes can be far deeper than the stack.
void release(Node* node) noexcept {
  if (!drop_reference(node->references)) return;
  node->next_dead = nullptr;
  for (Node* dead = node; dead != nullptr;) {
    node = std::exchange(dead, dead->next_dead);
    for (Edge& edge : node->edges()) {
      if (edge.node != nullptr && drop_reference(edge.node->references))
        edge.node->next_dead = std::exchange(dead, edge.node);
      edge.~Edge();
    }
    for (Result& result : node->results()) result.~Result();
    if (node->segment != nullptr) [[unlikely]]
      leave_segment(*node);
    for (const Attr& attr : Attrs(node->attrs(), node->attr_count)) {
      if (attr.kind() == Attr::Kind::ints) std::destroy_at(&attr.ints());
      if (attr.kind() == Attr::Kind::shape) std::destroy_at(&attr.shape());
    }
    give_block(node, node->block_bytes);
  }
}

void release(Leaf* leaf) noexcept { delete leaf; }

}  // namespace reel::detail
