#include <reel/core/internal/builtin.h>
#include <reel/graph/internal/builder.h>

#include <unordered_map>

namespace reel::graph::detail {

using reel::detail::TraceNode;
using reel::detail::TraceOperand;

class Flattener {
 public:
  explicit Flattener(const Builder& builder) : builder_(builder) {}

  Program run() {
    find_writes();
    for (const Tensor& input : builder_.input_tensors_) {
      const TraceNode& node = *reel::detail::operand_of(input).producer;
      program_.arguments.push_back(add_source(node, {.role = Role::argument, .name = node.name}));
    }
    for (const auto& [number, node] : builder_.nodes_) {
      add_results_before(number);
      switch (node->kind) {
        case TraceNode::Kind::input: break;
        case TraceNode::Kind::size: add_source(*node, {.role = Role::size, .size = node->size}); break;
        case TraceNode::Kind::generator: add_source(*node, {.role = Role::generator}); break;
        case TraceNode::Kind::call: add_call(*node);
      }
    }
    add_results_before(UINT64_MAX);
    return std::move(program_);
  }

 private:
  static bool is_view(const TraceNode& node) {
    return node.kind == TraceNode::Kind::call && !node.has_target &&
           (node.op->view != nullptr || reel::detail::keeps_if_laid_out(*node.op, node.attrs.list()));
  }

  // Notes the last write to the memory that each node's outputs own.
  void find_writes() {
    for (const auto& [number, node] : builder_.nodes_) {
      owners_[node.get()] = is_view(*node) ? owners_[node->inputs[0].producer.get()] : node.get();
      for (int i = 0; i < std::ssize(node->inputs); ++i) {
        const bool is_written =
            node->has_target ? i + 1 == std::ssize(node->inputs) : node->op->mutates != nullptr && node->op->mutates(i);
        const TraceOperand& input = node->inputs[i];
        if (!is_written || (input.producer == nullptr && !input.constant.defined())) continue;
        const TraceNode* owner = owners_[input.producer.get()];
        if (owner == nullptr) fail<NoDataError>(node->op->name, ": a graph cannot write to a tensor that has values");
        last_writes_[owner] = number;
      }
    }
  }

  int add_value(const TraceNode::Type& type, int buffer) {
    return program_.add(Value{.buffer = buffer,
                              .dtype = type.dtype,
                              .is_number = program_.buffers[buffer].role == Role::size,
                              .shape = type.shape});
  }

  int add_source(const TraceNode& node, Buffer buffer) {
    return first_output_[&node] = add_value(node.outputs[0], program_.add(std::move(buffer)));
  }

  int value_for(const TraceOperand& operand, const std::string& name = "") {
    if (operand.producer != nullptr) return first_output_.at(operand.producer.get()) + operand.output;
    if (!operand.constant.defined()) return kAbsent;
    const auto [known, is_new] = constants_.try_emplace(&operand.constant.impl());
    if (is_new) {
      known->second = program_.add_constant(operand.constant);
      const auto named = builder_.names_.find(known->first);
      program_.buffers.back().name = named != builder_.names_.end() ? named->second.first : name;
    }
    return known->second;
  }

  int add_copy(int source) {
    const TraceNode::Type type{program_.values[source].shape, program_.values[source].dtype};
    const int copy = add_value(type, program_.add(Buffer{}));
    program_.nodes.push_back({&reel::detail::op<"copy">(), {type.dtype, 0}, {source}, {copy}});
    return copy;
  }

  void add_call(const TraceNode& node) {
    if (node.op->transfers) {  // of a constant to meta
      const int constant = value_for(node.inputs[0], node.name);
      first_output_[&node] = last_writes_.contains(&node) ? add_copy(constant) : constant;
      return;
    }
    Node call{.op = node.op, .attrs = node.attrs, .into = node.has_target};
    for (const TraceOperand& input : node.inputs) call.inputs.push_back(value_for(input));
    if (node.has_target) {
      call.outputs.push_back(call.inputs.back());
      call.inputs.pop_back();
    }
    first_output_[&node] = static_cast<int>(program_.values.size());
    if (node.op->name == "detach" && program_.buffer_of(call.inputs[0]).role == Role::argument) {
      first_output_[&node] = call.inputs[0];
      return;
    }
    for (const TraceNode::Type& type : node.outputs) {
      const int buffer = is_view(node) ? program_.values[call.inputs[0]].buffer : program_.add(Buffer{});
      call.outputs.push_back(add_value(type, buffer));
    }
    program_.nodes.push_back(std::move(call));
  }

  // A result that is overwritten later is copied first.
  void add_results_before(std::uint64_t number) {
    while (program_.results.size() < builder_.results_.size()) {
      const auto& [operand, named_at] = builder_.results_[program_.results.size()];
      if (named_at > number) return;
      const auto written = last_writes_.find(owners_[operand.producer.get()]);
      const int value = value_for(operand);
      program_.results.push_back(written != last_writes_.end() && written->second > named_at ? add_copy(value) : value);
    }
  }

  const Builder& builder_;
  Program program_;
  std::unordered_map<const TraceNode*, const TraceNode*> owners_;  // null for the memory of a constant
  std::unordered_map<const TraceNode*, std::uint64_t> last_writes_;
  std::unordered_map<const TraceNode*, int> first_output_;
  std::unordered_map<const TensorImpl*, int> constants_;
};

Program flatten(const Builder& builder) { return Flattener(builder).run(); }

}  // namespace reel::graph::detail
