// A chain grows while the nodes are read in order, and will run where its last member stood. It is closed as soon as
// another node touches what it writes, or writes what it reads.
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/fused.h>
#include <reel/core/internal/geometry.h>
#include <reel/graph/internal/passes/passes.h>

#include <algorithm>
#include <iterator>
#include <optional>
#include <unordered_map>

namespace reel::graph::detail {
namespace {

using reel::detail::FusedStep;

struct Chain {
  DType arithmetic;
  std::vector<int> members;  // in order
  bool is_open = true;
};

class ChainFinder {
 public:
  explicit ChainFinder(Program& program)
      : program_(program), usage_(program), writer_(program.buffers.size(), -1), readers_(program.buffers.size()) {}

  void run() {
    for (int i = 0; i < std::ssize(program_.nodes); ++i) visit(i);
    for (const Chain& chain : chains_) {
      if (chain.members.size() < 2) continue;
      Node fused = *build(chain);  // NOLINT(bugprone-unchecked-optional-access): it was built when it last grew
      for (const int member : chain.members) program_.nodes[member].op = nullptr;
      program_.nodes[chain.members.back()] = std::move(fused);
    }
    sweep(program_);
  }

 private:
  // The dtype that the node computes in, if a chain would give the same bits.
  std::optional<DType> arithmetic_of(const Node& node) const {
    const int number = reel::detail::fusable_number(*node.op);
    if (number < 0 || reel::detail::op<"fused">().kernels[static_cast<int>(node.device.type())].run == nullptr)
      return std::nullopt;
    const Tensor output = program_.tensor_of(node.outputs[0]);
    std::vector<Tensor> inputs;
    inputs.reserve(node.inputs.size());
    for (const int value : node.inputs) inputs.push_back(program_.tensor_of(value));
    const DType dtype = number == 0 ? output.dtype() : reel::detail::result_type(reel::detail::refs(inputs));
    if (dtype < float32 || !output.impl().dense || (output.dtype() != dtype && output.dtype() != bool_))
      return std::nullopt;
    return dtype;
  }

  void visit(int position) {
    const Node& node = program_.nodes[position];
    const std::vector<int> reads = program_.reads(node);
    const std::vector<int> writes = program_.writes(node);
    std::vector<int> producers;
    for (const int buffer : reads) {
      const int chain = writer_[buffer];
      if (chain >= 0 && chains_[chain].is_open && std::ranges::find(producers, chain) == producers.end())
        producers.push_back(chain);
    }
    const std::optional<DType> arithmetic = arithmetic_of(node);
    Chain grown{arithmetic.value_or(float32), {position}, !node.into};
    for (const int producer : producers) {
      Chain& chain = chains_[producer];
      chain.is_open = false;
      if (arithmetic != chain.arithmetic) continue;
      Chain joined{chain.arithmetic, {}, grown.is_open};
      std::ranges::merge(chain.members, grown.members, std::back_inserter(joined.members));
      if (!build(joined)) continue;
      grown = std::move(joined);
      chain.members.clear();
    }
    for (const int buffer : writes) {
      if (writer_[buffer] >= 0) chains_[writer_[buffer]].is_open = false;
      for (const int reader : std::exchange(readers_[buffer], {})) chains_[reader].is_open = false;
    }
    if (!arithmetic) return;
    const int number = static_cast<int>(chains_.size());
    for (const int member : grown.members) {
      for (const int buffer : program_.reads(program_.nodes[member])) readers_[buffer].push_back(number);
      writer_[program_.values[program_.nodes[member].outputs[0]].buffer] = number;
    }
    chains_.push_back(std::move(grown));
  }

  bool lie_alike(int a, int b) const {
    const Value& first = program_.values[a];
    const Value& second = program_.values[b];
    for (int axis = 0; axis < first.shape.size() && first.shape == second.shape; ++axis) {
      if (first.shape[axis] != 1 && first.strides[axis] != second.strides[axis]) return false;
    }
    return first.shape == second.shape;
  }

  bool are_same(int a, int b) const {
    const Value& first = program_.values[a];
    const Value& second = program_.values[b];
    return first.buffer == second.buffer && first.offset == second.offset && lie_alike(a, b);
  }

  // The chain as one node, unless it is past a limit or its members see each other's results through views.
  std::optional<Node> build(const Chain& chain) const {
    const Node& last = program_.nodes[chain.members.back()];
    Node fused{.op = &reel::detail::op<"fused">(), .into = last.into, .device = last.device};
    std::unordered_map<int, int> step_of;  // by buffer
    for (int i = 0; i < std::ssize(chain.members); ++i) {
      const Node& member = program_.nodes[chain.members[i]];
      for (const int input : member.inputs) {
        if (const auto step = step_of.find(program_.values[input].buffer); step != step_of.end()) {
          if (!are_same(input, program_.nodes[chain.members[step->second]].outputs[0])) return std::nullopt;
        } else if (std::ranges::none_of(fused.inputs, [&](int known) { return are_same(known, input); })) {
          fused.inputs.push_back(input);
        }
      }
      if (member.device != last.device || !lie_alike(member.outputs[0], last.outputs[0])) return std::nullopt;
      if (!step_of.emplace(program_.values[member.outputs[0]].buffer, i).second) return std::nullopt;
    }
    const auto is_clobbered = [&](int input) {
      return program_.values[input].buffer == program_.values[last.outputs[0]].buffer &&
             !are_same(input, last.outputs[0]);
    };
    if (std::ssize(fused.inputs) > reel::detail::kMostFusedInputs ||
        std::ssize(chain.members) > reel::detail::kMostFusedSteps || std::ranges::any_of(fused.inputs, is_clobbered)) {
      return std::nullopt;
    }

    std::vector<FusedStep> steps;
    for (const int position : chain.members) {
      const Node& member = program_.nodes[position];
      FusedStep step{.op = static_cast<std::uint16_t>(reel::detail::fusable_number(*member.op))};
      for (std::size_t k = 0; k < member.inputs.size(); ++k) {
        const int input = member.inputs[k];
        const auto own = std::ranges::find_if(fused.inputs, [&](int known) { return are_same(known, input); });
        const int earlier = own != fused.inputs.end() ? 0 : step_of.at(program_.values[input].buffer);
        step.operands.at(k) = static_cast<std::uint8_t>(own - fused.inputs.begin() + earlier);
      }
      const Value& result = program_.values[member.outputs[0]];
      if (&member == &last || program_.buffers[result.buffer].role != Role::temporary ||
          usage_.last(result.buffer) > chain.members.back()) {
        step.output = static_cast<std::int8_t>(fused.outputs.size());
        step.dtype = result.dtype;
        fused.outputs.push_back(member.outputs[0]);
      }
      steps.push_back(step);
    }
    if (std::ssize(fused.outputs) > (last.into ? 1 : kMaxOutputs)) return std::nullopt;
    fused.attrs = reel::detail::fused_attrs(chain.arithmetic, static_cast<int>(fused.inputs.size()), std::move(steps));
    return fused;
  }

  Program& program_;
  Usage usage_;
  std::vector<Chain> chains_;
  std::vector<int> writer_;                // by buffer: the chain that has written it
  std::vector<std::vector<int>> readers_;  // by buffer: the chains that have read it
};

}  // namespace

void fuse_pointwise(Program& program) { ChainFinder(program).run(); }

}  // namespace reel::graph::detail
