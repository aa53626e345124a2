#include <reel/graph/internal/runner.h>

#include <reel/core/internal/allocator.h>
#include <reel/core/internal/poison.h>
#include <reel/core/internal/probe.h>
#include <reel/core/internal/recording.h>
#include <reel/core/internal/registry.h>

#include <algorithm>

namespace reel::graph::detail {
namespace {

using reel::detail::kAddressSanitizer;

constexpr std::size_t kMostKept = 16;

Tensor new_anchor(Device device) {
  Tensor anchor = tensor_on({}, device, nullptr);
  anchor.impl().storage = reel::detail::wrap_storage(nullptr, 0, device, nullptr, nullptr);
  return anchor;
}

Storage& storage_of(const Tensor& tensor) { return *tensor.impl().storage; }

// A workspace on the CPU is poisoned, but for the temporaries and the scratch of the kernel that is running.
class Exposed {
 public:
  Exposed(const Plan& plan, std::size_t node, const KernelCall& call) {
    if constexpr (kAddressSanitizer) expose(plan, plan.program.nodes[node], call);
  }
  Exposed(const Exposed&) = delete;
  Exposed& operator=(const Exposed&) = delete;
  ~Exposed() {
    for (const Range& range : ranges_) reel::detail::poison(range.block, range.offset, range.bytes);
  }

 private:
  struct Range {
    const void* block;
    std::size_t offset;
    std::size_t bytes;
  };

  void expose(const Plan& plan, const Node& node, const KernelCall& call) {
    const auto add = [&](int value, const Tensor& tensor) {
      if (value == kAbsent) return;
      const int number = plan.program.values[value].buffer;
      const Buffer& buffer = plan.program.buffers[number];
      if (buffer.role == Role::temporary && buffer.device.is_cpu())
        ranges_.push_back({storage_of(tensor).handle, plan.memory.offsets[number], buffer.bytes});
    };
    for (int i = 0; i < std::ssize(node.inputs); ++i) add(node.inputs[i], call.input(i));
    for (int i = 0; i < std::ssize(node.outputs); ++i) add(node.outputs[i], call.outputs[i]);
    if (node.kernel().scratch != nullptr && node.device.is_cpu())
      ranges_.push_back({call.scratch, 0, node.kernel().scratch(call)});
    for (const Range& range : ranges_) reel::detail::unpoison(range.block, range.offset, range.bytes);
    // An exchange among ranks goes on writing after its kernel returns. The next op to use the buffer covers it again.
    if (node.op->transfers && node.op->mutates != nullptr) ranges_.clear();
  }

  std::vector<Range> ranges_;
};

}  // namespace

void* Workspace::grow(Use use, Device device, std::size_t bytes) {
  std::erase_if(blocks_, [&](const Block& block) { return block.use == use && block.device == device; });
  const Tensor memory = new_tensor({.dtype = uint8, .shape = {bytes}, .strides = {1}}, device);
  blocks_.push_back({use, device, bytes, storage_of(memory).handle, memory});
  if (device.is_cpu()) reel::detail::poison(blocks_.back().handle, 0, bytes);
  return blocks_.back().handle;
}

Runner::Runner(std::shared_ptr<const Plan> plan) : plan_(std::move(plan)), given_(plan_->program.buffers.size()) {
  const Program& program = plan_->program;
  for (const Arena& arena : plan_->memory.arenas) {
    arenas_.push_back({new_anchor(arena.device)});
    storage_of(arenas_.back().anchor).bytes = arena.bytes;
  }
  std::unordered_map<std::string, const Tensor*> known;
  launches_.reserve(program.nodes.size());
  for (const Node& node : program.nodes) {
    std::vector<TensorRef>& inputs = inputs_.emplace_back();
    for (const int value : node.inputs) inputs.emplace_back(tensor_for(value, known));
    Outputs& outputs = outputs_.emplace_back();
    for (const int value : node.outputs) outputs.push_back(tensor_for(value, known));
    outputs.place_on(outputs.size() > 0 ? outputs[0].device() : node.device);
    launches_.push_back({{{*node.op, inputs, node.attrs.list()}, outputs}, node.kernel().run, node.kernel().scratch});
  }
  for (const Plan::Section& section : plan_->sections) {
    const std::size_t count = 2 * section.given.size() + arenas_.size() + 1;
    addresses_.reserve(count);
    for (Kept& kept : kept_.emplace_back(section.can_be_kept ? kMostKept : 0)) kept.addresses.reserve(count);
  }
}

const Tensor& Runner::tensor_for(int value, std::unordered_map<std::string, const Tensor*>& known) {
  const Program& program = plan_->program;
  const auto [entry, is_new] = known.try_emplace(Key().add(program, value).bytes());
  if (!is_new) return *entry->second;
  if (value == kAbsent || program.buffer_of(value).memory.defined())
    return *(entry->second = &tensors_.emplace_back(program.tensor_of(value)));

  Value placed = program.values[value];
  const Buffer& buffer = program.buffers[placed.buffer];
  Movable* memory = &given_[placed.buffer];
  if (buffer.role == Role::temporary) {
    const std::vector<Arena>& arenas = plan_->memory.arenas;
    memory = &arenas_[std::ranges::find(arenas, buffer.device, &Arena::device) - arenas.begin()];
    placed.offset += static_cast<std::int64_t>(plan_->memory.offsets[placed.buffer] / size_of(placed.dtype));
  } else if (!memory->anchor.defined()) {
    memory->anchor = new_anchor(buffer.device);
  }
  entry->second = &tensors_.emplace_back(tensor_on(placed, buffer.device, &storage_of(memory->anchor)));
  memory->tensors.push_back(&entry->second->impl());
  return *entry->second;
}

void Runner::run(std::span<const Tensor* const> arguments, std::span<const Tensor* const> results,
                 Workspace& workspace) {
  const Plan& plan = *plan_;
  for (std::size_t i = 0; i < arenas_.size(); ++i) {
    const Arena& arena = plan.memory.arenas[i];
    storage_of(arenas_[i].anchor).handle = workspace.reserve(Workspace::Use::arena, arena.device, arena.bytes);
  }
  bind(plan.program.arguments, arguments);
  bind(plan.program.results, results);
  plan.aliasing.note_writes(arguments);
  if (reel::detail::thread_state.observer != nullptr) [[unlikely]]
    return launch_probed(workspace);
  for (std::size_t i = 0; i < plan.sections.size(); ++i) {
    if (plan.sections[i].can_be_kept) {
      launch_kept(i, workspace);
    } else {
      launch(plan.sections[i], workspace);
    }
  }
}

inline void Runner::bind(const std::vector<int>& values, std::span<const Tensor* const> tensors) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] == kAbsent) continue;
    Movable& memory = given_[plan_->program.values[values[i]].buffer];
    if (!memory.anchor.defined()) continue;  // no kernel touches it
    const TensorImpl& given = tensors[i]->impl();
    storage_of(memory.anchor).handle = given.storage->handle;
    storage_of(memory.anchor).bytes = given.storage->bytes;
    if (given.offset == memory.offset) continue;
    for (TensorImpl* tensor : memory.tensors) tensor->offset += given.offset - memory.offset;
    memory.offset = given.offset;
  }
}

inline void Runner::launch(const Plan::Section& section, Workspace& workspace) {
  for (Launch& each : std::span(launches_).subspan(section.first, section.end - section.first)) {
    if (each.scratch != nullptr)
      each.call.scratch = workspace.reserve(Workspace::Use::scratch, section.device, each.scratch(each.call));
    const Exposed exposed(*plan_, &each - launches_.data(), each.call);
    each.run(each.call);
  }
}

// One kernel at a time, so that each can be timed.
[[gnu::noinline]] void Runner::launch_probed(Workspace& workspace) {
  using reel::detail::Probe;
  const reel::detail::Probed region("replay");
  const reel::detail::Unobserved aside;
  for (const Plan::Section& section : plan_->sections) {
    for (Launch& each : std::span(launches_).subspan(section.first, section.end - section.first)) {
      KernelCall& call = each.call;
      if (each.scratch != nullptr)
        call.scratch = workspace.reserve(Workspace::Use::scratch, section.device, each.scratch(call));
      const Exposed exposed(*plan_, &each - launches_.data(), call);
      tell_probes(aside.observer(), &Probe::will_launch, call, call.outputs, section.device);
      each.run(call);
      tell_probes(aside.observer(), &Probe::launched, call, call.outputs, section.device);
    }
  }
}

void Runner::launch_kept(std::size_t number, Workspace& workspace) {
  const Plan::Section& section = plan_->sections[number];
  const auto note = [&](const void* handle) { addresses_.push_back(reinterpret_cast<std::intptr_t>(handle)); };
  addresses_.clear();
  note(workspace.reserve(Workspace::Use::scratch, section.device, 0));
  for (const Movable& arena : arenas_) note(storage_of(arena.anchor).handle);
  for (const int buffer : section.given) {
    note(storage_of(given_[buffer].anchor).handle);
    addresses_.push_back(given_[buffer].offset);
  }

  std::vector<Kept>& all = kept_[number];
  const auto found = std::ranges::find(all, addresses_, &Kept::addresses);
  Kept& kept = found != all.end() ? *found : *std::ranges::min_element(all, {}, &Kept::last_use);
  kept.last_use = ++clock_;
  if (found == all.end()) {
    kept.list = nullptr;
    kept.addresses = addresses_;
  } else if (kept.list == nullptr) {
    kept.list = reel::detail::backend_of(section.device).keep_launches(section.device.index(), [&] {
      launch(section, workspace);
    });
  }
  if (kept.list != nullptr) {
    kept.list->launch();
  } else {
    launch(section, workspace);
  }
}

}  // namespace reel::graph::detail
