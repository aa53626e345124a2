#include <reel/core/internal/trace.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/allocator.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/recording.h>

#include <algorithm>
#include <atomic>
#include <new>
#include <utility>

namespace reel::detail {

// What a tensor shares with its views.
struct TracedMemory {
  TraceLink last_write = nullptr;
  bool is_real = false;  // it is that of a tensor with values
};

struct Origin {
  int references = 1;
  TraceLink node;
  int output = 0;
  std::shared_ptr<TracedMemory> memory;
};

namespace {

std::uint64_t next_number() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

void give_origin(const Tensor& tensor, const TraceLink& node, std::shared_ptr<TracedMemory> memory = nullptr) {
  if (memory == nullptr) memory = std::make_shared<TracedMemory>();
  node->outputs.push_back({tensor.shape(), tensor.dtype()});
  tensor.impl().origin =
      new Origin{.node = node, .output = static_cast<int>(node->outputs.size()) - 1, .memory = std::move(memory)};
}

Tensor source(const TraceLink& node, const Shape& shape, DType dtype) {
  Outputs out;
  out.add(shape, dtype);
  out[0].impl().device = Device(DeviceType::meta);
  give_origin(out[0], node);
  return out[0];
}

std::shared_ptr<TracedMemory> memory_of(const Tensor& tensor) {
  const Origin* origin = tensor.impl().origin;
  return origin != nullptr ? origin->memory : std::make_shared<TracedMemory>(TracedMemory{.is_real = true});
}

void note_traced_write(const Tensor& target, const TraceLink& node) {
  const std::shared_ptr<TracedMemory> memory = memory_of(target);
  if (memory->is_real && node->in_graph) {
    fail<NoDataError>(node->op->name, ": a graph cannot write to the tensor ", target.shape(), ", which has values",
                      "\n  make it with {.device = x.device()}, where x is in the graph, or compute a new tensor");
  }
  memory->last_write = node;
}

}  // namespace

TraceNode::TraceNode() : number(next_number()) {}

// A loop, since a chain of nodes can be far deeper than the stack.
TraceNode::~TraceNode() {
  std::vector<TraceOperand> pending = std::move(inputs);
  while (!pending.empty()) {
    TraceOperand operand = std::move(pending.back());
    pending.pop_back();
    for (TraceLink* link : {&operand.producer, &operand.last_write}) {
      const TraceLink node = std::move(*link);
      if (node.use_count() != 1) continue;
      try {
        for (TraceOperand& input : node->inputs) pending.push_back(std::move(input));
      } catch (const std::bad_alloc&) {
        // The rest go by recursion.
      }
      node->inputs.clear();
    }
  }
}

TraceOperand operand_of(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  const TensorImpl& self = tensor.impl();
  if (self.origin == nullptr) return {.constant = tensor, .version = version_of(self.storage)};
  return {.producer = self.origin->node, .output = self.origin->output, .last_write = self.origin->memory->last_write};
}

bool is_in_graph(const Tensor& tensor) {
  const TraceOperand operand = operand_of(tensor);
  return (operand.producer != nullptr && operand.producer->in_graph) ||
         (operand.last_write != nullptr && operand.last_write->in_graph);
}

void trace_call(const Call& call, const Outputs& outputs, bool into) {
  const auto node = std::make_shared<TraceNode>();
  node->op = &call.op;
  node->attrs = call.attrs;
  node->has_target = into;
  for (const TensorRef input : call.inputs) node->inputs.push_back(operand_of(*input));
  if (into) node->inputs.push_back(operand_of(outputs[0]));
  node->in_graph = std::ranges::any_of(call.inputs, [](TensorRef input) { return is_in_graph(*input); }) ||
                   (into && is_in_graph(outputs[0]));

  for (TraceOperand& input : node->inputs) {
    if (!node->in_graph || !input.constant.defined() || !input.constant.impl().storage->foreign) continue;
    // A caller's memory may be gone by the time that the graph is finished.
    const Unobserved unobserved;
    const NoGrad no_grad;
    input = operand_of(input.constant.clone());
  }

  for (int i = 0; call.op.mutates != nullptr && i < call.inputs.size(); ++i) {
    if (call.op.mutates(i) && call.input(i).defined()) note_traced_write(call.input(i), node);
  }
  if (into) {
    note_traced_write(outputs[0], node);
    return;
  }
  const bool shares_memory = call.op.view != nullptr || keeps_if_laid_out(call.op, call.attrs);
  for (const Tensor& output : outputs) give_origin(output, node, shares_memory ? memory_of(call.input(0)) : nullptr);
}

Tensor traced_input(const std::string& name, const Shape& shape, DType dtype) {
  const auto node = std::make_shared<TraceNode>();
  node->kind = TraceNode::Kind::input;
  node->name = name;
  node->in_graph = true;
  return source(node, shape, dtype);
}

Tensor traced_size(Dim size, DType dtype) {
  const auto node = std::make_shared<TraceNode>();
  node->kind = TraceNode::Kind::size;
  node->size = size;
  node->in_graph = true;
  Tensor number = source(node, {}, dtype);
  number.impl().is_number = true;
  return number;
}

Tensor traced_generator() {
  const auto node = std::make_shared<TraceNode>();
  node->kind = TraceNode::Kind::generator;
  return source(node, {2}, int64);
}

bool keeps_if_laid_out(const Op& op, Attrs attrs) {
  return op.name == "copy" && attrs[1].integer() != static_cast<int>(Layout::any);
}

void add_reference(Origin* origin) noexcept { add_reference(origin->references); }

void release(Origin* origin) noexcept {
  if (drop_reference(origin->references)) delete origin;
}

}  // namespace reel::detail
