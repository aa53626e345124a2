#include <reel/graph/internal/plan.h>

#include <reel/core/internal/allocator.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/geometry.h>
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

bool overlap(const Storage& a, const Storage& b) {
  if (a.handle == b.handle) return true;
  const auto start = [](const Storage& storage) { return reinterpret_cast<std::uintptr_t>(storage.handle); };
  return a.device.is_cpu() && b.device.is_cpu() && start(a) < start(b) + b.bytes && start(b) < start(a) + a.bytes;
}

}  // namespace

Plan::Plan(Program recorded, ConstantPool* pool) : program(std::move(recorded)) {
  if (pool != nullptr) {
    const NoGrad no_grad;
    optimize(program, *pool);
    constants_ = pool->lease();
  }
  find_sections(stage_arguments(program));
  memory = plan_memory(program);

  const Usage usage(program);
  for (int i = 0; i < std::ssize(program.arguments); ++i) {
    const int argument = program.arguments[i];
    if (argument != kAbsent && !usage.writers[program.values[argument].buffer].empty()) written_arguments_.push_back(i);
  }
  for (int i = 0; i < std::ssize(program.buffers); ++i) {
    Buffer& buffer = program.buffers[i];
    if (usage.last(i) < 0) {
      buffer.memory = Tensor();
    } else if (buffer.role == Role::external) {
      externals_.push_back(buffer.memory.impl().storage);
      if (!usage.writers[i].empty()) written_externals_.push_back(externals_.back());
    }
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

bool Plan::has_side_effects() const { return !written_arguments_.empty() || !written_externals_.empty(); }

bool Plan::is_aliased(std::span<const Tensor* const> arguments) const {
  const auto meets = [&](std::size_t i, const std::vector<Storage*>& storages) {
    const Storage& own = *arguments[i]->impl().storage;
    return std::ranges::any_of(storages, [&](const Storage* other) { return overlap(own, *other); });
  };
  for (std::size_t i = 0; i < arguments.size() && !written_externals_.empty(); ++i) {
    if (program.arguments[i] != kAbsent && meets(i, written_externals_)) return true;
  }
  for (const std::size_t written : written_arguments_) {
    if (meets(written, externals_)) return true;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (i != written && program.arguments[i] != kAbsent &&
          reel::detail::may_overlap(arguments[i]->impl(), arguments[written]->impl())) {
        return true;
      }
    }
  }
  return false;
}

void Plan::note_writes(std::span<const Tensor* const> arguments) const {
  for (const int i : written_arguments_) reel::detail::note_write(arguments[i]->impl().storage);
  for (Storage* storage : written_externals_) reel::detail::note_write(storage);
}

std::string Plan::explain() const {
  const Listing listing(program, true);
  std::string text;
  for (const Node& node : program.nodes) text += listing.line(node) + "\n";
  for (const Arena& arena : memory.arenas) text += message("arena on ", arena.device, ": ", arena.bytes, " bytes\n");
  return text;
}

}  // namespace reel::graph::detail
