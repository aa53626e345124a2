// Work that need not be done at each run.
#include <reel/core/internal/allocator.h>
#include <reel/core/internal/builtin.h>
#include <reel/graph/internal/passes/passes.h>

#include <algorithm>
#include <numeric>
#include <ranges>

namespace reel::graph::detail {
namespace {

// Whether the node's outputs are temporaries that nothing else writes to.
bool has_own_outputs(const Program& program, const Usage& usage, const Node& node) {
  return node.is_pure() && std::ranges::all_of(node.outputs, [&](int value) {
           return program.buffer_of(value).role == Role::temporary &&
                  usage.writers[program.values[value].buffer].size() == 1;
         });
}

// A constant is kept for good, so one that is far larger than its sources is better made anew in the arena.
bool is_worth_folding(const Program& program, const Node& node) {
  constexpr std::size_t kAlways = std::size_t{1} << 20;
  std::size_t read = 0;
  std::size_t written = 0;
  for (const int buffer : program.reads(node)) {
    if (program.buffers[buffer].role != Role::constant) return false;
    read += program.buffers[buffer].bytes;
  }
  for (const int buffer : program.writes(node)) written += program.buffers[buffer].bytes;
  return written <= std::max(kAlways, 2 * read);
}

std::vector<Tensor> evaluate(const Program& program, const Node& node) {
  std::vector<Tensor> inputs;
  inputs.reserve(node.inputs.size());
  for (const int value : node.inputs) inputs.push_back(program.tensor_of(value));
  Outputs outputs;
  for (const int value : node.outputs)
    outputs.push_back(new_tensor(program.values[value], program.buffer_of(value).device));
  outputs.place_on(outputs[0].device());
  const std::vector<TensorRef> refs = reel::detail::refs(inputs);
  KernelCall call{{*node.op, refs, node.attrs.list()}, outputs};
  Tensor scratch;
  if (node.kernel().scratch != nullptr) {
    scratch = new_tensor({.dtype = uint8, .shape = {node.kernel().scratch(call)}, .strides = {1}}, node.device);
    call.scratch = scratch.impl().storage->handle;
  }
  node.kernel().run(call);
  return {outputs.begin(), outputs.end()};
}

}  // namespace

void drop_dead_work(Program& program) {
  std::vector<bool> is_needed;
  is_needed.reserve(program.buffers.size());
  for (const Buffer& buffer : program.buffers) is_needed.push_back(buffer.role != Role::temporary);
  for (Node& node : std::views::reverse(program.nodes)) {
    const std::vector<int> written = program.writes(node);
    // An op that writes nothing can only be a check.
    if (!written.empty() && std::ranges::none_of(written, [&](int buffer) { return is_needed[buffer]; })) {
      node.op = nullptr;
      continue;
    }
    for (const int buffer : program.reads(node)) is_needed[buffer] = true;
    for (const int buffer : written) is_needed[buffer] = true;
  }
  sweep(program);
}

void fold_constants(Program& program, ConstantPool& pool) {
  const Usage usage(program);
  for (Node& node : program.nodes) {
    if (!has_own_outputs(program, usage, node) || !is_worth_folding(program, node)) continue;
    const std::vector<Buffer> results =
        pool.get(Key(program, node), program, node.inputs, [&] { return evaluate(program, node); });
    for (std::size_t i = 0; i < results.size(); ++i) program.buffer_of(node.outputs[i]) = results[i];
    node.op = nullptr;
  }
  sweep(program);
}

void drop_repeated_work(Program& program) {
  const Usage usage(program);
  std::vector<int> replacement(program.buffers.size());
  std::iota(replacement.begin(), replacement.end(), 0);
  std::vector<int> versions(program.buffers.size());
  std::unordered_map<std::string, const Node*> earlier;
  for (Node& node : program.nodes) {
    for (const int value : node.inputs) {
      if (value != kAbsent) program.values[value].buffer = replacement[program.values[value].buffer];
    }
    const std::vector<int> written = program.writes(node);
    const auto is_final = [&](int buffer) { return usage.writers[buffer].size() == 1; };
    if (node.is_pure() && std::ranges::all_of(written, is_final)) {
      Key key(program, node);
      for (const int value : node.inputs) key.add(program, value);
      for (const int buffer : program.reads(node)) key.add(versions[buffer]);
      const auto [twin, is_new] = earlier.try_emplace(key.bytes(), &node);
      if (!is_new && has_own_outputs(program, usage, node)) {
        for (std::size_t i = 0; i < written.size(); ++i)
          replacement[written[i]] = program.values[twin->second->outputs[i]].buffer;
        node.op = nullptr;
        continue;
      }
    }
    for (const int buffer : written) ++versions[buffer];
  }
  sweep(program);
}

}  // namespace reel::graph::detail
