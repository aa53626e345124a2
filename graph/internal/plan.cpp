#include <reel/graph/internal/plan.h>

#include <reel/core/internal/builtin.h>
#include <reel/graph/internal/listing.h>
#include <reel/graph/internal/passes/passes.h>

#include <algorithm>
#include <iterator>

namespace reel::graph::detail {
namespace {

// A device's kept launches have addresses built in. So each batch is first copied to one fixed place, by the nodes that
// this puts in front and counts.
int stage_arguments(Program& program) {
  const Usage usage(program);
  std::vector<Node> copies;
  for (int& argument : program.arguments) {
    if (argument == kAbsent) continue;
    const Value given = program.values[argument];
    const Device device = program.buffers[given.buffer].device;
    const std::size_t bytes = numel(given.shape) * size_of(given.dtype);
    if (device.is_cpu() || bytes == 0 || usage.readers[given.buffer].empty() || !usage.writers[given.buffer].empty() ||
        !program.tensor_of(argument).impl().dense) {
      continue;
    }
    const int staged = program.add(Buffer{.device = device, .bytes = bytes});
    for (Value& value : program.values) {
      if (value.buffer == given.buffer) value.buffer = staged;
    }
    const int copy = std::exchange(argument, program.add(given));
    copies.push_back({&reel::detail::op<"copy">(), {given.dtype, 0}, {argument}, {copy}, false, device});
  }
  program.nodes.insert(program.nodes.begin(), copies.begin(), copies.end());
  return static_cast<int>(copies.size());
}

// A number from the CPU is built into a launch as well, which is right only if it never changes.
bool can_be_kept(const Program& program, const Node& node) {
  return !node.device.is_cpu() && !node.op->transfers && std::ranges::all_of(program.reads(node), [&](int buffer) {
    return program.buffers[buffer].device == node.device || program.buffers[buffer].role == Role::constant;
  });
}

}  // namespace

Plan::Plan(Program recorded, ConstantPool* pool) : program(std::move(recorded)) {
  if (pool != nullptr && !Aliasing(program).among_externals()) {
    const NoGrad no_grad;
    optimize(program, *pool);
    constants_ = pool->lease(program);
  }
  find_sections(stage_arguments(program));
  memory = plan_memory(program);
  aliasing = Aliasing(program);

  const Usage usage(program);
  for (int i = 0; i < std::ssize(program.buffers); ++i) {
    if (usage.last(i) < 0) program.buffers[i].memory = Tensor();
  }
}

void Plan::find_sections(int staged) {
  for (int i = 0; i < std::ssize(program.nodes); ++i) {
    const Node& node = program.nodes[i];
    const bool keep = can_be_kept(program, node);
    if (i == 0 || i == staged || sections.back().device != node.device || sections.back().can_be_kept != keep)
      sections.push_back({i, i, node.device, keep});
    Section& section = sections.back();
    section.end = i + 1;
    for (const std::vector<int>& touched : {program.reads(node), program.writes(node)}) {
      std::ranges::copy_if(touched, std::back_inserter(section.given), [&](int buffer) {
        const Role role = program.buffers[buffer].role;
        return (role == Role::argument || role == Role::result) && std::ranges::count(section.given, buffer) == 0;
      });
    }
  }
}

std::string Plan::explain() const {
  const Listing listing(program, true);
  std::string text;
  for (const Node& node : program.nodes) text += listing.line(node) + "\n";
  for (const Arena& arena : memory.arenas) text += message("arena on ", arena.device, ": ", arena.bytes, " bytes\n");
  return text;
}

}  // namespace reel::graph::detail
